"""Everything that is wrong at this moment, each in one sentence."""

from collections.abc import Iterator

from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.health import Health
from tsadaemon.service.delivery.outbox import Outbox
from tsadaemon.service.intake.intake import Intake
from tsadaemon.service.outputs.entry import LATE_MS
from tsadaemon.service.status.problems import Problem

Found = Iterator[tuple[str, Problem]]


def of_data(health: Health, age_s: float | None, intake: Intake, now_s: float) -> Found:
    if health.state == "blind":
        causes = (intake.counts.recent_cause(reason, now_s) for reason in ("malformed", "oversized"))
        unreadable = next(filter(None, causes), None)
        hint = f" Messages arrive that cannot be read: {unreadable}" if unreadable else ""
        back = "Usable frames arrive again, but have failed more than once in the last minutes"
        yield (
            "no-data",
            Problem(health.reason + hint, blind=True, urgent=not health.reporting, when_gone=back),
        )
    elif health.state == "degraded":
        yield "data", Problem(health.reason)
    if health.reporting and intake.live.pipeline.slipping:
        text = "A machine has slipped: no further fault is assessed until the grid is calm"
        yield "slip", Problem(text, blind=True, firm=True)
    if health.reporting and age_s is not None and abs(age_s) * 1e3 > LATE_MS:
        # No figure in the sentence, which would then change every second: `data_age_s` has it.
        if age_s > 0:
            text = "The data is old: it is held up on its way, or its clock or this host's is wrong"
        else:
            text = "The data is dated in the future: its clock or this host's is wrong"
        yield "data-age", Problem(text)


def of_intake(intake: Intake, now_s: float) -> Found:
    if cause := intake.live_link.problem:
        yield "broker", Problem(cause, blind=True, firm=True)
    elif cause := intake.test_link.problem:
        yield "test-link", Problem(f"Test runs are not served: {cause}")
    if cause := intake.live_link.shortfall:
        yield "broker-limits", Problem(cause, firm=True)
    if intake.runs.shedding:
        yield "backlog", Problem("The data is backlogged: it arrives faster than the daemon can take it")
    if cause := intake.counts.recent_cause("shed", now_s):
        yield "shedding", Problem(f"Test frames are being dropped: {cause}")
    if cause := intake.counts.recent_cause("error", now_s):
        text = f"An internal error may have cost a verdict; the log has the details: {cause}"
        yield "error", Problem(text, blind=not intake.working(now_s), firm=True)


def of_bundle(bundle: Bundle | None) -> Found:
    """A problem of its own: it lasts as long as the bundle, and must not hide the data's coming and going."""
    if bundle and (text := bundle.as_trained.unfitness):
        yield "unfit-bundle", Problem(text, firm=True)


def of_delivery(outbox: Outbox, now_s: float) -> Found:
    for name, queue in outbox.queues.items():
        if cause := queue.problem(now_s):
            yield name, Problem(f"Messages are not getting to {cause}")
