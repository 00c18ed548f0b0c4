"""How soon and how rightly the measured hazards are raised, and that routine operation raises none."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from benchmarks.report import Row, show
from tests.assess.hazardous import oscillating, routine_operations, splitting_branches
from tsadaemon.assess.bundle import Bundle, load_bundle
from tsadaemon.assess.message import EventMessage, time_ns
from tsadaemon.assess.monitor import Monitor
from tsadaemon.assess.pipeline import assess_recording
from tsadaemon.frames.degrade import degrade
from tsadaemon.frames.recording import MISSING, NS, Recording
from tsadaemon.grading.conditions import CONDITIONS
from tsadaemon.grid.pmu import EPOCH_NS, report
from tsadaemon.grid.scenarios import FIELD, draw
from tsadaemon.grid.simulator import simulate
from tsadaemon.grid.surprises import controls_off
from tsadaemon.grid.switching import open_line, timeline

_ISLANDS, _OSCILLATIONS, _SLIPS, _SLOW_SLIPS = 64, 100, 256, 40
_OPERATIONS, _IN_A_RUN, _APART_S = 300, 20, 12.0  # a busy day's, with the quiet between them left out


def measure() -> list[Row]:
    bundle = load_bundle()
    return [
        *islands(bundle),
        *oscillations(bundle),
        *slow_slips(bundle),
        *routine(bundle),
        *plain_slips(bundle),
    ]


def _messages(bundle: Bundle | None, recording: Recording) -> list[EventMessage]:
    monitor = Monitor(bundle)
    return [revision.message for revision in monitor.push(recording) + monitor.finish()]


def _raised(messages: Iterable[EventMessage], kind: str) -> tuple[float, float]:
    """When the hazard was first published, and its frequency then."""
    found = ((m.as_of, h.hz) for m in messages for h in m.hazards if h.kind == kind)
    as_of, hz = next(found, (None, None))
    return _seconds(as_of), hz or np.nan


def _seconds(stamp: str | None) -> float:
    return (time_ns(stamp) - EPOCH_NS) / NS if stamp else np.inf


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


def slow_slips(bundle: Bundle) -> Iterator[Row]:
    """Short faults near regulators in manual, after which a machine slips in 5 to 20 s."""
    case, rng = bundle.case, np.random.default_rng(0)
    drawn = draw(case, 100 * _SLOW_SLIPS, 4, replace(FIELD, duration_s=(0.05, 0.1), load_level=(0.95, 1.2)))
    drawn = controls_off(case, drawn, rng)
    late = drawn[np.flatnonzero(simulate(case, drawn, horizon_s=20).slip_s > drawn.start_s + 5)[:_SLOW_SLIPS]]
    runs = simulate(case, late, bundle.placement, 22.0, horizon_s=20)
    for condition in "clean", "generators-only":
        split, withdrawn, leads_s = 0, 0, []
        for phasors, slip_s in zip(runs.phasors, runs.slip_s, strict=True):
            recording = report(bundle.placement, phasors[: round((slip_s + 1) * 60)], rng)
            messages = _messages(bundle, _only(bundle, condition, recording))
            split += len({one.id for one in messages}) > 1
            withdrawn += any(a.severity and not b.severity for a, b in pairwise(messages))
            critical_s = (_seconds(one.as_of) for one in messages if one.severity == "critical")
            leads_s.append(slip_s - next(critical_s, np.inf))
        work = f"Of {len(late)} slow slips, {condition}"
        yield Row(f"{work}: in an event of their own", split, "events", target="0")
        yield Row(f"{work}: an alarm withdrawn before", withdrawn, "events", target="0")
        yield Row(f"{work}: critical before the slip by at least", min(leads_s), "s")
        yield Row(f"{work}: the same, median", np.median(leads_s), "s")


def routine(bundle: Bundle) -> Iterator[Row]:
    """Lines switched out and in again, tap changes, and steps in load and shunts."""
    rng, points = np.random.default_rng(0), draw(bundle.case, _OPERATIONS // _IN_A_RUN, 2)
    alarms = dict.fromkeys(("clean", "packet-loss", "generators-only"), 0)
    for run in range(len(points)):
        recording = routine_operations(points[run : run + 1], _IN_A_RUN, _APART_S, rng)
        for condition in alarms:
            seen = degrade(_only(bundle, condition, recording), CONDITIONS[condition].degradation(0), rng)
            alarms[condition] += len(
                {one.message.id for one in assess_recording(bundle, [seen]) if one.alarm}
            )
    for condition, count in alarms.items():
        yield Row(f"Alarms from {_OPERATIONS} routine operations, {condition}", count, "events", target="0")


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
