"""Fresh faults as PMUs would report them under a condition, each with its truth."""

from collections.abc import Iterator
from dataclasses import replace
from enum import IntEnum
from functools import lru_cache

import numpy as np

from tsadaemon.arrays import Phasors
from tsadaemon.assess.bundle import Bundle
from tsadaemon.frames.degrade import Degradation, degrade
from tsadaemon.frames.recording import MISSING, NS, Recording
from tsadaemon.grading.conditions import Condition
from tsadaemon.grading.truth import Truth, truth_of
from tsadaemon.grid.case import Case
from tsadaemon.grid.placement import VOLTAGE, Placement
from tsadaemon.grid.pmu import EPOCH_NS, report
from tsadaemon.grid.scenarios import Ranges, Scenarios, draw
from tsadaemon.grid.simulator import simulate

BLOCK = 128  # faults are drawn this many at a time, so that the nth is the same whatever the count
CUT_S = 0.135  # after the last switching: no later frame can inform the verdict
_FILTER_REACH_S = 0.1


class Purpose(IntEnum):
    """Part of every seed, so that no fault which grades a bundle was used to train or tune one."""

    EVALUATE = 0xE7A10001
    CALIBRATE = 0xE7A10002
    TUNE = 0xE7A10003
    DRILL = 0xE7A10004


def trials(
    bundle: Bundle,
    condition: Condition,
    count: int,
    seed: int,
    purpose: Purpose = Purpose.TUNE,
    *,
    first: int = 0,
    after_s: float = CUT_S,
) -> Iterator[tuple[Truth, Recording]]:
    """Faults number `first` onwards, each recorded until `after_s` past its last switching.

    Conditions that differ only in their PMUs get the same faults, so that they can be compared closely.
    """
    case = condition.true_grid(bundle.placement.case)
    placement = bundle.placement if case is bundle.placement.case else Placement(case, bundle.placement.buses)
    ranges, degradation = condition.ranges(bundle.ranges[0]), condition.degradation(len(placement.buses))
    silent = ~np.isin(case.bus_numbers[placement.bus], condition.reporting(placement))
    for block in range(first // BLOCK, (first + count - 1) // BLOCK + 1):
        numbers = range(max(first, block * BLOCK), min(first + count, (block + 1) * BLOCK))
        drawn = _drawn(case, (seed, block, 0, purpose), ranges)
        drawn = condition.rework(case, drawn, np.random.default_rng([seed, block, 2, purpose]))
        scenarios = drawn[np.array(numbers) % BLOCK]
        first_s, last_s = scenarios.switchings["time_s"][:, 0], scenarios.last_s
        record_s = last_s + after_s + _FILTER_REACH_S
        runs = simulate(case, scenarios, placement, record_s, rate_fps=bundle.rate_fps, workers=1)
        for row, number in enumerate(numbers):
            rng = np.random.default_rng([seed, number, 1, purpose])
            truth = replace(truth_of(case, scenarios, runs, row), standing=condition.standing)
            if condition.strike:
                degradation = condition.strike(first_s[row], last_s[row], rng)
            recording = _degraded(
                bundle, runs.phasors[row, runs.frames_s[row] <= record_s[row]], degradation, rng
            )
            if silent.any():
                recording.phasors[:, silent] = MISSING
                silent_pmus = silent[placement.kind == VOLTAGE]
                recording.freq[:, silent_pmus] = recording.rocof[:, silent_pmus] = np.nan
            last_ns = EPOCH_NS + round((last_s[row] + after_s) * NS)
            start, stop = np.searchsorted(recording.t_ns, [EPOCH_NS - 1, last_ns], "right")
            yield truth, recording[start:stop]


@lru_cache(maxsize=2)
def _drawn(case: Case, seed: tuple[int, ...], ranges: Ranges) -> Scenarios:
    """Cached, since a large grid's power flows are slow and its blocks are graded a few faults at a time."""
    return draw(case, BLOCK, list(seed), ranges)


def _degraded(
    bundle: Bundle, exact: Phasors, degradation: Degradation, rng: np.random.Generator
) -> Recording:
    """Starts before the epoch if PMUs are late, so that they have old values to report from the first."""
    earlier = int(np.ceil(degradation.time_offset_s * bundle.rate_fps)) if degradation.late_pmus else 0
    exact = np.concatenate([exact[:1].repeat(earlier, axis=0), exact])
    recording = report(
        bundle.placement, exact, rng, EPOCH_NS - round(earlier * NS / bundle.rate_fps), bundle.rate_fps
    )
    if degradation == Degradation():
        return recording
    return degrade(recording, degradation, rng, bundle.placement.case.nominal_hz)
