"""From aligned instants to revisions of events. No I/O and no clock: all time is the data's own.

Three things watch the stream: a detector of disturbances, the out-of-step detector and the hazard watch. Any
of them opens an event, which a tracker then takes to its outcome.
"""

from itertools import pairwise

import numpy as np

from tsadaemon.arrays import Flags
from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.bundle_detector import BundleDetector
from tsadaemon.assess.event import SAME_SWITCHING_NS, Event, event_id
from tsadaemon.assess.event_tracker import NEVER, EventTracker
from tsadaemon.assess.plain_event_tracker import PlainEventTracker
from tsadaemon.assess.revisions import MessageBuilder, Revision
from tsadaemon.detection.disturbance import Findings
from tsadaemon.detection.hazard import DEFAULT_LIMITS, HazardLimits
from tsadaemon.detection.hazard_watch import HazardWatch
from tsadaemon.detection.out_of_step import OutOfStepDetector, is_calm
from tsadaemon.detection.plain_sags import PlainSagDetector
from tsadaemon.detection.plain_slips import PlainOutOfStepDetector
from tsadaemon.frames.recording import NS, Layout, Recording
from tsadaemon.grid.graph import losable_lines
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.pmu import report
from tsadaemon.grid.psse import shipped_case
from tsadaemon.grid.scenarios import line_fault
from tsadaemon.grid.simulator import simulate
from tsadaemon.stream.ring import Ring

__all__ = ["Monitor", "Revision", "warm_up"]

KEPT_S = 10.0
_BREAK_NS = 2 * NS  # a gap this long ends what was open
_STILL_NS, _CALM_STEP_NS = 3 * NS // 10, NS // 10  # together within the half second that arms the detector
# The grid is calm after a slip when no voltage moves by these shares: in that time or, later, in 0.5 s.
_STILL, _NEARLY_STILL = 0.02, 0.05
_LONGEST_REST_NS = 10 * NS  # after the last slip, so that noisy channels cannot keep the detector off
_BEFORE_SLIP_NS, _BEFORE_HAZARD_NS = 3 * NS, 8 * NS  # recorded of an event with no disturbance before it
_PIECE_ROWS = 512  # taken at once, so that the ring never drops a row that is still unread


class Monitor:
    """The same rows give the same revisions, however they are chunked."""

    def __init__(
        self, bundle: Bundle | None, run: str | None = None, limits: HazardLimits = DEFAULT_LIMITS
    ) -> None:
        self.bundle, self._run = bundle, run
        self.doubts: list[str] = []  # these two are the `DataChecks`, which the pipeline sets
        self.refusal: str | None = None
        self._ring = ring = Ring(bundle.placement.layout if bundle else Layout(()), KEPT_S)
        self.watch = HazardWatch(ring, bundle.placement if bundle else None, limits)
        self._detector = BundleDetector(bundle, ring, 0) if bundle else PlainSagDetector(ring, 0)
        self._out_of_step = (
            OutOfStepDetector(ring, bundle.placement) if bundle else PlainOutOfStepDetector(ring)
        )
        self._tracker: EventTracker | PlainEventTracker | None = None
        self._last_id, self._test = "", run is not None
        self._slipped_ns, self._calm_due_ns = 0, NEVER
        self._closed_ns = 0  # disturbances up to here belong to events that have ended

    @property
    def idle(self) -> bool:
        """No disturbance is being examined, and no event is open."""
        return self.slipping or not (self._tracker or self._detector.busy)

    @property
    def verdict_due(self) -> bool:
        """A fault is on, or a window is open: other work should keep out of the way."""
        return not self.slipping and (
            self._detector.busy or bool(self._tracker and self._tracker.verdict_due)
        )

    @property
    def slipping(self) -> bool:
        """A slip was measured, and the grid has not been calm since."""
        return self._calm_due_ns != NEVER

    @property
    def in_service(self) -> Flags | None:
        """By branch, as the measurements show it."""
        return self._detector.in_service

    def push(self, aligned: Recording) -> list[Revision]:
        """Take rows that are later than all before them."""
        if self.bundle:
            aligned = aligned.in_layout(self.bundle.placement.layout)
        if 0 < len(aligned) <= _PIECE_ROWS and aligned.t_ns.item(-1) - aligned.t_ns.item(0) <= _BREAK_NS:
            return self._take(aligned)
        breaks = np.flatnonzero(np.diff(aligned.t_ns) > _BREAK_NS) + 1
        cuts = sorted({*range(0, len(aligned), _PIECE_ROWS), *breaks.tolist(), len(aligned)})
        return [revision for a, b in pairwise(cuts) for revision in self._take(aligned[a:b])]

    def use_snapshot_of(self, bundle: Bundle) -> None:
        """For the next fit of the operating point. All else in the bundle must be the same."""
        assert isinstance(self._detector, BundleDetector)
        self.bundle = self._detector.bundle = bundle
        self._detector.residual.prior = bundle.prior

    def fill(self, late: Recording) -> None:
        """Take slow PMUs' values for rows already pushed."""
        ring, first_ns = self._ring, late.t_ns.item(0)
        ring.fill(late.in_layout(self.bundle.placement.layout) if self.bundle else late)
        if isinstance(self._detector, BundleDetector):
            self._detector.screen(len(ring.t_ns) - int(ring.t_ns.searchsorted(first_ns)))
        if self._tracker:
            self._tracker.fill(ring.between(first_ns, late.t_ns.item(-1)))

    def finish(self) -> list[Revision]:
        """The data has stopped: settle what is open on the frames it has. More may be pushed later."""
        revisions, newest_ns = self._advance(ended=True), self._ring.newest_ns
        if self._tracker:
            self._keep(self._tracker.close(newest_ns), revisions)
        if not self.slipping:
            self._arm(newest_ns)
        return revisions

    def recent(self, seconds: float) -> Recording:
        """The last rows, up to `KEPT_S` of them. Other threads may read them."""
        newest_ns = self._ring.newest_ns
        return self._ring.between(newest_ns - round(min(seconds, KEPT_S) * NS), newest_ns)

    def _take(self, rows: Recording) -> list[Revision]:
        broken = len(self._ring.t_ns) and rows.t_ns.item(0) - self._ring.newest_ns > _BREAK_NS
        revisions = self.finish() if broken else []
        self._test = rows.test or self._run is not None
        self._ring.extend(rows)
        try:
            if isinstance(self._detector, BundleDetector):
                self._detector.screen(len(rows))
            self.watch.update()
            revisions += self._advance(ended=False)
        except Exception:
            self._detector.rearm(self._ring.newest_ns)  # or it would fail on the same rows for ever
            self.watch.skip(self._ring.newest_ns)
            raise
        if self._tracker and not revisions:
            self._tracker.prepare(self._ring.newest_ns)
        return revisions

    def _arm(self, now_ns: int) -> None:
        self._detector.rearm(now_ns)
        self.watch.restart(now_ns)
        self._calm_due_ns = NEVER

    def _advance(self, ended: bool) -> list[Revision]:
        """Take findings, slips, samples and the tracker's appointments in the order of their frames."""
        revisions: list[Revision] = []
        ring, detector = self._ring, self._detector
        while not self.slipping or self._wait_for_calm():
            tracker = self._tracker
            sample_ns = self.watch.next_ns(tracker is not None)
            due_ns = min(tracker.due_ns if tracker else NEVER, sample_ns or NEVER)
            stop_ns = ring.first_from(max(due_ns, detector.now_ns))
            findings = detector.advance(stop_ns or ring.newest_ns, ended and not stop_ns)
            now_ns = detector.now_ns if findings else stop_ns or ring.newest_ns
            if self._watch_for_slip(now_ns, revisions):
                continue
            if findings:
                self._note(findings, now_ns, revisions)
            elif stop_ns:
                self._act(now_ns, sample_ns if sample_ns and sample_ns <= now_ns else None, revisions)
            else:
                break
        return revisions

    def _act(self, now_ns: int, sample_ns: int | None, revisions: list[Revision]) -> None:
        tracker = self._tracker
        if sample_ns and tracker and tracker.verdict_due:
            self.watch.skip(sample_ns)  # the verdict goes first
        elif sample_ns:
            self.watch.look(sample_ns, self._detector.in_service)
        if self.watch.hazards and not tracker:
            tracker = self._tracker = self._open(now_ns - _BEFORE_HAZARD_NS, now_ns)
        if tracker:
            self._keep(tracker.act(now_ns), revisions)

    def _watch_for_slip(self, until_ns: int, revisions: list[Revision]) -> bool:
        """Whether a slip has ended an event."""
        tracker = self._tracker
        following, fault_on = (
            bool(tracker and not tracker.is_settled),
            bool(tracker and tracker.event.fault_on),
        )
        while slip := self._out_of_step.advance(until_ns, following, fault_on):
            owner = tracker or self._open(slip.apart_ns - _BEFORE_SLIP_NS, slip.apart_ns)
            if revision := owner.slipped(slip):
                self._keep(revision, revisions)
                return True
        return False

    def _note(self, findings: Findings, now_ns: int, revisions: list[Revision]) -> None:
        told = tuple(one for one in findings.disturbances if one.t_ns > self._closed_ns)
        tracker = self._tracker
        if (
            told
            and isinstance(tracker, PlainEventTracker)
            and not (tracker.event.fault_on or self.watch.hazards)
        ):
            self._keep(tracker.close(now_ns), revisions)  # with no swing to follow, each sag stands alone
        if told and not self._tracker:
            self._tracker = self._open(told[0].t_ns, told[0].t_ns)
            self._out_of_step.restart()
            self.watch.skip(now_ns - 1)
        if not (tracker := self._tracker):
            return
        was_on, faults = tracker.event.fault_on, _count_faults(tracker.event)
        tracker.note(Findings(findings.from_ns, told), now_ns)
        if was_on or _count_faults(tracker.event) != faults:
            self._out_of_step.forget_dips()
        if tracker.is_void:
            self._tracker = None

    def _open(self, start_ns: int, named_ns: int) -> EventTracker | PlainEventTracker:
        name, event = event_id(named_ns, self._run), Event(self._ring, start_ns, named_ns)
        self._last_id = f"{self._last_id}b" if self._last_id.startswith(name) else name
        bundle, detector, out_of_step = self.bundle, self._detector, self._out_of_step
        messages = MessageBuilder(event, self._last_id, self._test, bundle)
        if bundle and isinstance(detector, BundleDetector) and isinstance(out_of_step, OutOfStepDetector):
            return EventTracker(self, self.watch, bundle, detector, out_of_step, event, messages)
        return PlainEventTracker(self._ring, self.watch, event, messages)

    def _keep(self, revision: Revision | None, revisions: list[Revision]) -> None:
        if not revision:
            return
        revisions.append(revision)
        now_ns = int(revision.recording.t_ns[-1])
        if revision.final:
            if self._tracker and (detected := self._tracker.event.sequence.disturbances):
                self._closed_ns = detected[-1].t_ns + SAME_SWITCHING_NS
            self._tracker = None
            if self.watch.hazards:  # out of sight; they must be measured anew to open another event
                self.watch.restart(now_ns)
        if revision.message.outcome == "slipped":
            self._out_of_step.restart()
            self._slipped_ns, self._calm_due_ns = now_ns, now_ns + _CALM_STEP_NS

    def _wait_for_calm(self) -> bool:
        """A slipping machine's dips are not new events, so the detector rests until the voltages are calm."""
        while now_ns := self._ring.first_from(self._calm_due_ns):
            if self._slips_again(now_ns):
                self._slipped_ns = now_ns
            rested_ns = now_ns - self._slipped_ns
            # The first frames after a gap are too few to show a swing.
            is_seen = (self._ring.first_from(now_ns - _STILL_NS) or 0) < now_ns - _STILL_NS + _CALM_STEP_NS
            if rested_ns > _LONGEST_REST_NS or (
                is_seen
                and (
                    is_calm(self._ring, now_ns, _STILL_NS, _STILL)
                    or (rested_ns >= NS and is_calm(self._ring, now_ns, NS // 2, _NEARLY_STILL))
                )
            ):
                self._arm(now_ns)
                self._out_of_step.restart()
                return True
            self._calm_due_ns = now_ns + _CALM_STEP_NS
        return False

    def _slips_again(self, until_ns: int) -> bool:
        slipped = False
        while self._out_of_step.advance(until_ns, following=True, fault_on=False):
            self._out_of_step.restart()
            slipped = True
        return slipped


def _count_faults(event: Event) -> int:
    return sum(one.kind == "fault" for one in event.sequence.disturbances)


def warm_up(bundle: Bundle | None) -> None:
    """Put one simulated fault through a monitor, so that the first real one finds every kernel loaded."""
    placement = bundle.placement if bundle else Placement(shipped_case())
    lines, rate_fps = losable_lines(placement.case), bundle.rate_fps if bundle else None
    scenario = line_fault(placement.case, int(lines[0]) if len(lines) else 0, 0.1)
    runs = simulate(placement.case, scenario, placement, 1.0, rate_fps=rate_fps)
    whole = report(placement, runs.phasors[0], np.random.default_rng(0), rate_fps=rate_fps)
    sparse = whole.copy()  # lines that no PMU sees are searched for by kernels of their own
    sparse.phasors[:, whole.layout.pmu_of < 3 * len(whole.layout.pmus) // 4] = np.nan
    for recording in whole, sparse:
        monitor = Monitor(bundle)
        monitor.push(recording)
        monitor.finish()
