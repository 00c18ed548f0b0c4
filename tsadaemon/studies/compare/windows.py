"""Faults of the field distribution as PMUs report them, from before the fault to the end of the window."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise

import numpy as np

from tsadaemon.arrays import Flags, Floats, Phasors
from tsadaemon.frames.degrade import Degradation, degrade_phasors
from tsadaemon.grid import pmu
from tsadaemon.grid.case import Case
from tsadaemon.grid.engine.dynamics import dynamics_of
from tsadaemon.grid.placement import MACHINE_CURRENT, VOLTAGE, Placement
from tsadaemon.grid.scenarios import draw
from tsadaemon.grid.simulator import simulate
from tsadaemon.studies.common.faults import CHUNK
from tsadaemon.studies.common.signals import Signals, columns_of, unwrapped_angle

RATE_FPS, FRAMES, WINDOW_S = 60, 32, 0.1  # the frames reach back beyond the longest fault's start


@dataclass(frozen=True)
class Windows:
    """Every method is told when the fault started and when it was cleared, and nothing else about it."""

    placement: Placement
    t_s: Floats  # [event, frame], after clearing
    phasors: Phasors  # [event, frame, column], per unit, NaN where lost
    faulted: Flags  # [event, frame]

    @cached_property
    def signals(self) -> Signals:
        """The least that the papers' inputs need: no gaps, a fixed angle reference, and rotor angles."""
        placement, case, phasors = self.placement, self.placement.case, held(self.phasors)
        voltages = columns_of(placement, VOLTAGE)
        turn = np.nansum(phasors[:, 0, voltages] * case.voltage.conj(), axis=1)
        phasors *= (turn.conj() / abs(turn)).astype(np.complex64)[:, None, None]
        current = phasors[..., columns_of(placement, MACHINE_CURRENT)]
        emf = phasors[..., voltages[case.machine_buses]] + _source_impedance(case) * current
        return Signals(placement, phasors, unwrapped_angle(emf), RATE_FPS, self.faulted)


@cache
def _source_impedance(case: Case) -> Phasors:
    dynamics, flat = dynamics_of(case), np.ones((1, len(case.machines)), complex)
    return np.asarray(1 / dynamics.start(flat, flat * dynamics.ratings).admittance[0], np.complex64)


def held(phasors: Phasors) -> Phasors:
    """A lost value repeats the one before it. At the start it takes the first that arrives."""
    phasors, frames = phasors.copy(), list(range(phasors.shape[1]))
    for order in (frames, frames[::-1]):
        for source, frame in pairwise(order):
            np.copyto(phasors[:, frame], phasors[:, source], where=np.isnan(phasors[:, frame].real))
    return phasors


def field_faults(placement: Placement, count: int, seed: int) -> Iterator[tuple[Windows, Flags]]:
    """A chunk at a time, with ordinary PMU errors, and which are unstable."""
    case = placement.case
    for first in range(0, count, CHUNK):
        scenarios = draw(case, min(CHUNK, count - first), [seed, first])
        last_s = np.ceil((scenarios.clear_s + WINDOW_S) * RATE_FPS) / RATE_FPS
        from_s = last_s - (FRAMES - 1) / RATE_FPS
        runs = simulate(
            case, scenarios, placement, last_s, record_from_s=from_s, rate_fps=RATE_FPS, workers=1
        )
        reported = pmu.measure(
            placement, runs.phasors, runs.frames_s, np.random.default_rng([seed, first, 1])
        )
        t_s = runs.frames_s - scenarios.clear_s[:, None]
        faulted = (runs.frames_s > scenarios.start_s[:, None]) & (t_s < 0)
        yield Windows(placement, t_s, reported / placement.base.astype(np.float32), faulted), runs.unstable


def degraded(windows: Windows, degradations: Sequence[Degradation], rng: np.random.Generator) -> Windows:
    """The events take the degradations in turn."""
    phasors, layout, step = np.empty_like(windows.phasors), windows.placement.layout, len(degradations)
    for first, degradation in enumerate(degradations):
        phasors[first::step] = degrade_phasors(
            windows.phasors[first::step], layout, degradation, rng, RATE_FPS
        )
    return replace(windows, phasors=phasors)
