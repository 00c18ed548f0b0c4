"""A short trial fault on every line, from which any fault's severity is estimated without simulating it.

While a fault is on, a rotor gains angle on the others at a nearly constant acceleration a, so a fault of
duration t has the severity

    θ = a t² / 2,    a = (a_start + p (a_end − a_start)) / (1 + x / x_half)

Here a_start and a_end are measured for bolted faults at the line's ends, p is the position along it, x the
fault's reactance, and x_half the reactance that halves the effect, as in a voltage divider.
"""

from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Floats, Ints
from tsadaemon.errors import InputError
from tsadaemon.grid.graph import losable_lines
from tsadaemon.grid.placement import VOLTAGE, Placement
from tsadaemon.grid.scenarios import FIELD, Faults, Scenarios, line_fault
from tsadaemon.grid.simulator import simulate
from tsadaemon.grid.switching import BOLTED_PU

_START_S, _TRIAL_S = 0.5, 0.1  # a whole number of frames, at 50 and at 60 Hz
_LINES_AT_ONCE = 256
_FAINTEST_PU = FIELD.x_fault[1]
_NEGLIGIBLE = 1e-3  # keeps ratios and logarithms finite


@dataclass(frozen=True)
class LineSurvey:
    """One row a branch, and NaN for those that cannot be lost."""

    acceleration: Floats  # [branch, end], in degrees per second squared
    halving_pu: Floats
    dip: Floats  # the deepest at any bus, for the faintest fault in the middle of the line
    dip_at_pmus: Floats  # the same at the buses with a PMU

    def severity_deg(self, line: Ints, faults: Faults | Scenarios) -> Floats:
        start, end = self.acceleration[line].T
        bolted = start + faults.position * (end - start)
        duration_s = faults.clear_s - faults.start_s
        return np.asarray(bolted / (1 + faults.x_fault / self.halving_pu[line]) * duration_s**2 / 2)


def survey_lines(placement: Placement) -> LineSurvey:
    case = placement.case
    lines, everywhere = losable_lines(case), Placement(case)
    if not len(lines):
        raise InputError(f"{case.name} has no line whose loss leaves it in one piece, so none to fault")
    voltages = everywhere.kind == VOLTAGE
    has_pmu = np.isin(everywhere.bus[voltages], placement.bus)
    at_start, at_end, faint, dip, dip_at_pmus = np.full((5, len(case.branches)), np.nan)
    trials = ((at_start, FIELD.position[0], BOLTED_PU), (at_end, FIELD.position[1], BOLTED_PU))
    for some in np.array_split(lines, len(lines) // _LINES_AT_ONCE + 1):
        for acceleration, position, x_fault in (*trials, (faint, 0.5, _FAINTEST_PU)):
            runs = simulate(
                case,
                line_fault(case, some, 2 * _TRIAL_S, position, x_fault, _START_S),
                everywhere if acceleration is faint else None,
                _START_S + _TRIAL_S,
                record_from_s=_START_S,
                rate_fps=1 / _TRIAL_S,
                horizon_s=0,
                strict=False,
            )
            gained = (runs.angles_deg[:, -1] - runs.angles_deg[:, 0])[:, case.in_spread]
            widest = np.fmax.reduce(gained, axis=1) - np.fmin.reduce(gained, axis=1)
            acceleration[some] = np.fmax(widest, _NEGLIGIBLE) * 2 / _TRIAL_S**2
        dips = 1 - abs(runs.phasors[:, -1, voltages] / runs.before[:, voltages])
        dip[some], dip_at_pmus[some] = dips.max(axis=1), dips[:, has_pmu].max(axis=1)
    halving_pu = _FAINTEST_PU / np.maximum((at_start + at_end) / 2 / faint - 1, _NEGLIGIBLE)
    return LineSurvey(np.column_stack([at_start, at_end]), halving_pu, dip, dip_at_pmus)
