"""Simulated faults as the networks will meet them: noisy, degraded, their clearing time a little off."""

from dataclasses import dataclass, replace

import numpy as np

from tsadaemon.arrays import Flags, Floats, Phasors
from tsadaemon.assess.features import Features
from tsadaemon.frames.degrade import Degradation, degrade_phasors
from tsadaemon.frames.recording import MISSING
from tsadaemon.grading.conditions import some_of
from tsadaemon.grid import pmu
from tsadaemon.grid.placement import VOLTAGE, Placement
from tsadaemon.grid.scenarios import Scenarios
from tsadaemon.grid.simulator import HORIZON_S, Runs, simulate

_CLEARING_ERROR_S = (0.002, 0.005)  # σ, usually and in one case of ten
_EARLIEST_S = 0.015  # before the true clearing, where the window may start
_REPAIRED_CLOCK_S = 2e-5  # what is left of a clock error that was found and turned back
_SUBSTATION_SHARES = (0.6, 0.27)  # that have a PMU, next to a machine and elsewhere


@dataclass(frozen=True)
class View:
    """One state of the PMU data, and its share of the training examples."""

    share: float
    degradation: Degradation
    pmus: str = "all"  # or `machines`, or `substations`
    errors: float = 1.0  # times the PMU model's


def views_for(placement: Placement) -> dict[str, View]:
    """The assessor sets late PMUs aside and turns clocks back, so few views keep those faults unrepaired."""
    some = some_of(len(placement.buses))
    repaired = Degradation(off_clock_pmus=some, clock_error_s=_REPAIRED_CLOCK_S)
    return {
        "clean": View(0.35, Degradation()),
        "poor-transformers": View(0.03, Degradation(), errors=4.0),
        "repaired-clocks": View(0.04, repaired),
        "missing-pmus": View(0.15, Degradation(missing_pmus=some)),
        "packet-loss": View(0.06, Degradation(packet_loss=0.1)),
        "all-at-once": View(
            0.08, replace(repaired, missing_pmus=min(2 * some, len(placement.buses) // 2), packet_loss=0.1)
        ),
        "half-rate": View(0.07, Degradation(rate_divisor=2)),
        "generators-only": View(0.06, Degradation(), "machines"),
        "substations-only": View(0.09, Degradation(), "substations"),
        "wrong-clocks": View(0.04, Degradation(off_clock_pmus=some)),
        "late-pmus": View(0.03, Degradation(late_pmus=some)),
    }


class WindowMaker:
    def __init__(self, placement: Placement, window_s: float, rate_fps: float, flows: bool = True) -> None:
        self.placement, self.rate_fps = placement, rate_fps
        self.features = Features(placement, window_s, flows)
        self.views = views_for(placement)
        self._late_frames = round(Degradation().time_offset_s * rate_fps)
        case, buses = placement.case, placement.bus[placement.kind == VOLTAGE]
        self._at_machine = np.isin(buses, case.machine_buses)
        self._by_machine = np.isin(buses, case.ends[np.isin(case.ends, case.machine_buses).any(axis=1)])

    def record(self, scenarios: Scenarios, labelled: bool = True) -> Runs:
        """With the exact phasors that any view of the window needs. Unless `labelled`, runs end there."""
        first_s = scenarios.clear_s - _EARLIEST_S - self._late_frames / self.rate_fps
        last_s = scenarios.clear_s + self.features.window_s + 2 / self.rate_fps + _EARLIEST_S / 3
        case, rate = self.placement.case, self.rate_fps
        return simulate(
            case,
            scenarios,
            self.placement,
            last_s,
            record_from_s=first_s,
            rate_fps=rate,
            workers=1,
            strict=False,
            horizon_s=HORIZON_S if labelled else 0,
        )

    def mixed(self, scenarios: Scenarios, runs: Runs, rng: np.random.Generator) -> Floats:
        """The features of each recorded fault, under a view drawn for it."""
        views = list(self.views.values())
        drawn = rng.choice(len(views), len(scenarios), p=[view.share for view in views])
        t_s = runs.frames_s - scenarios.clear_s[:, None]
        parts = [
            self.seen(t_s[drawn == k], runs.phasors[drawn == k], view, rng) for k, view in enumerate(views)
        ]
        return np.concatenate(parts)[np.argsort(np.argsort(drawn, kind="stable"))]

    def seen(self, t_s: Floats, phasors: Phasors, view: View, rng: np.random.Generator) -> Floats:
        """The features under one view, from exact phasors and their seconds after the true clearing."""
        layout, hz = self.placement.layout, self.placement.case.nominal_hz
        needed = slice(0 if view.degradation.late_pmus else self._late_frames, None)
        t_s, phasors = t_s[:, needed], phasors[:, needed]
        measured = pmu.with_errors(phasors, rng, pmu.NOISE_FLOOR / self.placement.base)
        phasors = measured if view.errors == 1 else phasors + view.errors * (measured - phasors)
        phasors = degrade_phasors(phasors, layout, view.degradation, rng, self.rate_fps, hz)
        if view.pmus != "all":
            absent = ~self._present(view.pmus, len(t_s), rng)[:, None, layout.pmu_of]
            phasors = np.where(absent, np.complex64(MISSING), phasors)
        sigma_s = rng.choice(_CLEARING_ERROR_S, (len(t_s), 1), p=(0.9, 0.1))
        t_s = t_s + rng.normal(0, sigma_s).clip(-_EARLIEST_S, _EARLIEST_S)
        t_s[:, np.arange(t_s.shape[1]) % view.degradation.rate_divisor > 0] = np.nan
        return self.features(t_s, phasors)

    def _present(self, which: str, count: int, rng: np.random.Generator) -> Flags:
        """[event, PMU]. Where the choice would leave none, all stay."""
        shape = (count, len(self._at_machine))
        if which == "machines":
            present = np.broadcast_to(self._at_machine, shape)
        else:
            present = ~self._at_machine & (
                rng.random(shape) < np.where(self._by_machine, *_SUBSTATION_SHARES)
            )
        result: Flags = present | ~present.any(axis=1, keepdims=True)
        return result
