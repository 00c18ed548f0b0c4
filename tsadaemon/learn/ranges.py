"""Fits the field distribution to a grid, so that both stable and unstable faults are well represented."""

from dataclasses import replace

from tsadaemon.errors import InputError
from tsadaemon.grid.case import Case
from tsadaemon.grid.scenarios import FIELD, Ranges, draw, solvable_ranges
from tsadaemon.grid.simulator import simulate
from tsadaemon.learn.examples import Stream

_TRIAL_FAULTS = 600
_ENOUGH, _TOO_FEW = 0.15, 0.02  # shares of all faults, for each class
_LONGER_S = (0.45, 0.6, 0.8, 1.0, 1.5)
_SHORTER_S = (0.25, 0.18, 0.12)


def fit_ranges(case: Case) -> Ranges:
    """A sturdy grid gets longer faults, and a frail one shorter."""
    ranges = solvable_ranges(case, FIELD)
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


def unstable_share(case: Case, ranges: Ranges) -> float:
    return float(simulate(case, draw(case, _TRIAL_FAULTS, [Stream.PILOT], ranges)).unstable.mean())
