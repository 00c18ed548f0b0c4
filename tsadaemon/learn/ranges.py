"""Fits the field distribution to a grid, so that both stable and unstable faults are well represented."""

from dataclasses import replace

import numpy as np

from tsadaemon.arrays import Floats, Ints
from tsadaemon.errors import InputError
from tsadaemon.grid.case import Case
from tsadaemon.grid.graph import losable_lines
from tsadaemon.grid.placement import VOLTAGE, Placement
from tsadaemon.grid.scenarios import FIELD, Ranges, draw, line_fault, solvable_ranges
from tsadaemon.grid.simulator import simulate
from tsadaemon.learn.mixture import SeedUse

LEAST_DIP = 0.03
_TRIAL_FAULTS, _LINES_AT_ONCE = 600, 256
_ENOUGH, _TOO_FEW = 0.15, 0.02  # shares of all faults, for each class
_LONGER_S = (0.45, 0.6, 0.8, 1.0, 1.5)
_SHORTER_S = (0.25, 0.18, 0.12)


def fit_ranges(case: Case) -> Ranges:
    """A sturdy grid gets longer faults, and a frail one shorter."""
    ranges = solvable_ranges(case, replace(FIELD, unfaulted=_imperceptible_lines(case)))
    share = unstable_share(case, ranges)
    sturdy = share < 0.5
    for longest_s in _LONGER_S if sturdy else _SHORTER_S:
        if (share if sturdy else 1 - share) >= _ENOUGH:
            break
        ranges = replace(ranges, duration_s=(ranges.duration_s[0], longest_s))
        share = unstable_share(case, ranges)
    if min(share, 1 - share) < _TOO_FEW:
        outcome, advice = (
            ("stable", "inertias and reactances") if sturdy else ("unstable", "dispatch and controls")
        )
        raise InputError(
            f"{max(share, 1 - share):.0%} of faults of up to {ranges.duration_s[1]} s on {case.name} are "
            f"{outcome}, which leaves nothing to learn: check its {advice} with `tsadaemon screen`"
        )
    return ranges


def _imperceptible_lines(case: Case) -> tuple[str, ...]:
    """Those where a fault may move no bus's voltage: a reduced grid's equivalents, between stiff buses."""
    lines, everywhere = losable_lines(case), Placement(case)
    if not len(lines):
        raise InputError(f"{case.name} has no line whose loss leaves it in one piece, so none to fault")

    def dips_of(some: Ints) -> Floats:
        faults = line_fault(case, some, 0.1, x_fault=FIELD.x_fault[1], start_s=0.5)
        runs = simulate(case, faults, everywhere, 0.55, record_from_s=0.55 - 1 / case.nominal_hz)
        voltages = everywhere.kind == VOLTAGE
        return np.asarray(1 - abs(runs.phasors[:, -1, voltages] / runs.before[:, voltages]).min(axis=1))

    dips = np.concatenate([dips_of(some) for some in np.array_split(lines, len(lines) // _LINES_AT_ONCE + 1)])
    return tuple(map(case.branch_name, lines[dips < LEAST_DIP].tolist()))


def unstable_share(case: Case, ranges: Ranges) -> float:
    return float(simulate(case, draw(case, _TRIAL_FAULTS, [SeedUse.PILOT], ranges)).unstable.mean())
