"""How soon and how rightly the measured hazards are raised, and that routine operation raises none."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from benchmarks.report import Row, show
from tests.assess.hazardous import oscillating, routine_operations, splitting_branches
from tsadaemon.assess.bundle import Bundle, load_bundle
from tsadaemon.assess.message import EventMessage, time_ns
from tsadaemon.assess.monitor import Monitor
from tsadaemon.assess.pipeline import assess_recording
from tsadaemon.frames.recording import MISSING, NS, Recording
from tsadaemon.grading.conditions import CONDITIONS
from tsadaemon.grid.pmu import EPOCH_NS, report
from tsadaemon.grid.scenarios import FIELD, draw
from tsadaemon.grid.simulator import simulate
from tsadaemon.grid.switching import open_line, timeline

_ISLANDS, _OSCILLATIONS, _SLIPS = 64, 100, 256
_OPERATIONS, _IN_A_RUN, _APART_S = 600, 20, 12.0  # a busy day's, with the quiet between them left out


def measure() -> list[Row]:
    bundle = load_bundle()
    return [*islands(bundle), *oscillations(bundle), *routine(bundle), *plain_slips(bundle)]


def _messages(bundle: Bundle | None, recording: Recording) -> list[EventMessage]:
    monitor = Monitor(bundle)
    return [revision.message for revision in monitor.push(recording) + monitor.finish()]


def _raised(messages: Iterable[EventMessage], kind: str) -> tuple[float, float]:
    """When the hazard was first published, and its frequency then."""
    found = ((m.as_of, h.hz) for m in messages for h in m.hazards if h.kind == kind)
    as_of, hz = next(found, (None, None))
    return (time_ns(as_of) - EPOCH_NS) / NS if as_of else np.inf, hz or np.nan


def _only(bundle: Bundle, condition: str, recording: Recording) -> Recording:
    placement, rows = bundle.placement, recording.copy()
    reporting = CONDITIONS[condition].reporting(placement)
    rows.phasors[:, ~np.isin(placement.case.bus_numbers[placement.bus], reporting)] = MISSING
    return rows


def islands(bundle: Bundle) -> Iterator[Row]:
    """A branch that holds the grid together opens: with no fault, or to clear one of 80 ms."""
    case, rng = bundle.case, np.random.default_rng(0)
    s = draw(case, _ISLANDS, 1, replace(FIELD, outage_share=0))
    ties = rng.choice(splitting_branches(case), len(s))
    cleared = s.faulted(case, ties, s.position, s.x_fault, s.start_s, s.start_s + 0.08)
    opened = replace(cleared, switchings=timeline(open_line(cleared.clear_s, ties)))
    runs = [simulate(case, one, bundle.placement, 2.5, horizon_s=0).phasors for one in (cleared, opened)]
    recordings = [report(bundle.placement, phasors, rng) for phasors in np.concatenate(runs)]
    for condition in "clean", "generators-only":
        raised_s = [
            _raised(_messages(bundle, _only(bundle, condition, one)), "island")[0] for one in recordings
        ]
        delays_s = np.array(raised_s) - np.tile(cleared.clear_s, 2)
        work = f"Of {len(delays_s)} islands, {condition}"
        yield Row(f"{work}: not critical within 0.5 s", np.sum(delays_s > 0.5), "events", target="0")
        yield Row(f"{work}: the median delay", np.median(delays_s), "s")


def oscillations(bundle: Bundle) -> Iterator[Row]:
    """Random groups of machines are swung against the others, at 0.1 to 2 Hz."""
    rng, periods, errors_hz, needless = np.random.default_rng(0), [], [], 0
    for seed in range(_OSCILLATIONS):
        hz, buses = np.exp(rng.uniform(np.log(0.1), np.log(2))), rng.choice(range(30, 40), rng.integers(1, 5))
        # The amplitude is the one that is left after seven periods.
        damping, amplitude_deg = rng.uniform(-0.01, 0.027), rng.uniform(3, 12)
        swing = (amplitude_deg * np.exp(max(damping, 0) * 14 * np.pi), 1 + 9 / hz)
        raised_s, said_hz = _raised(
            _messages(bundle, oscillating(hz, damping, *swing, buses=buses, seed=seed)), "oscillation"
        )
        periods.append((raised_s - 1) * hz)
        errors_hz.append(abs(said_hz - hz))
        harmless = (rng.uniform(0.035, 0.1), rng.uniform(5, 30)) if seed % 2 else (0, rng.uniform(0.5, 1.7))
        messages = _messages(bundle, oscillating(hz, *harmless, 1 + 10 / hz, buses=buses, seed=seed))
        needless += np.isfinite(_raised(messages, "oscillation")[0])
    work = f"Of {_OSCILLATIONS} oscillations"
    yield Row(f"{work}: the latest warning", max(periods), "periods", target="8")
    yield Row(f"{work}: the earliest", min(periods), "periods")
    yield Row(f"{work}: the largest error of frequency", np.nanmax(errors_hz), "Hz", target="0.03")
    yield Row(f"{work} that are small or damped: warnings", needless, "events", target="0")


def routine(bundle: Bundle) -> Iterator[Row]:
    rng, events, alarms = np.random.default_rng(0), set(), set()
    points = draw(bundle.case, _OPERATIONS // _IN_A_RUN, 2)
    for run in range(len(points)):
        recording = routine_operations(points[run : run + 1], _IN_A_RUN, _APART_S, rng)
        for revision in assess_recording(bundle, [recording]):
            events.add((run, revision.message.id))
            if revision.alarm:
                alarms.add((run, revision.message.id))
    yield Row(f"Events from {_OPERATIONS} routine operations", len(events), "events")
    yield Row("Alarms from them", len(alarms), "events", target="0")


def plain_slips(bundle: Bundle) -> Iterator[Row]:
    """Faults with no bundle, recorded until 1.5 s after any slip."""
    rng, scenarios = np.random.default_rng(0), draw(bundle.case, _SLIPS, 3)
    runs = simulate(bundle.case, scenarios, bundle.placement, 7.0, horizon_s=6.4)
    ends = np.nan_to_num((runs.slip_s + 1.5) * 60, nan=420).astype(int)
    recordings = [
        report(bundle.placement, rows[:end], rng) for rows, end in zip(runs.phasors, ends, strict=True)
    ]
    for condition in "clean", "generators-only", "substations-only":
        found = [_messages(None, _only(bundle, condition, one)) for one in recordings]
        slipped = np.array([any(one.outcome == "slipped" for one in messages) for messages in found])
        work = f"With no bundle, {condition}"
        yield Row(
            f"{work}: slips missed, of {runs.unstable.sum()}", np.sum(runs.unstable & ~slipped), "events"
        )
        yield Row(f"{work}: false slips", np.sum(slipped & ~runs.unstable), "events", target="0")


if __name__ == "__main__":
    show(measure())
