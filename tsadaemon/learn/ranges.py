"""Fits the field distribution to a grid, so that both stable and unstable faults are well represented."""

from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from tsadaemon.arrays import Ints
from tsadaemon.errors import InputError
from tsadaemon.grid.case import Case
from tsadaemon.grid.graph import losable_lines
from tsadaemon.grid.scenarios import FIELD, Ranges, faultable_lines, solvable_ranges
from tsadaemon.grid.simulator import simulate
from tsadaemon.learn.importance_sampling import ImportanceSampler
from tsadaemon.learn.mixture import SeedUse
from tsadaemon.learn.survey import LineSurvey

LEAST_DIP = 0.03
_TRIAL_FAULTS = 640
_ENOUGH, _TOO_FEW = 0.15, 0.02  # shares of the faults drawn, for each class
_LONGER_S = (0.45, 0.6, 0.8, 1.0, 1.5)
_SHORTER_S = (0.25, 0.18, 0.12)
_MANY_PLANTS = 20  # with fewer, one that is off is an outage, and not the daily routine
_FEWEST_WEAK_LINES = 10


def fit_ranges(case: Case, survey: LineSurvey) -> tuple[Ranges, ImportanceSampler | None]:
    """Where most faults are unstable, they are shortened.

    Where few are, they are drawn by importance sampling, and lengthened if that is not enough.
    """
    many_plants = len(np.unique(case.machine_buses)) >= _MANY_PLANTS
    faint = _names(case, np.flatnonzero(survey.dip < LEAST_DIP))
    ranges = solvable_ranges(case, replace(FIELD, unfaulted=faint, commitment=many_plants))
    share, sampler = fit_sampler(case, survey, ranges)
    mostly_stable = share < 0.5 or sampler is not None
    for longest_s in _LONGER_S if mostly_stable else _SHORTER_S:
        if (share if mostly_stable else 1 - share) >= _ENOUGH:
            break
        ranges = replace(ranges, duration_s=(ranges.duration_s[0], longest_s))
        share, sampler = fit_sampler(case, survey, ranges)
    if min(share, 1 - share) < _TOO_FEW:
        outcome, advice = (
            ("stable", "inertias and reactances") if mostly_stable else ("unstable", "dispatch and controls")
        )
        raise InputError(
            f"{max(share, 1 - share):.0%} of faults of up to {ranges.duration_s[1]} s on {case.name} are "
            f"{outcome}, which leaves nothing to learn: check its {advice} with `tsadaemon screen`"
        )
    return ranges, sampler


def fit_sampler(case: Case, survey: LineSurvey, ranges: Ranges) -> tuple[float, ImportanceSampler | None]:
    """The share of drawn faults that are unstable; and the sampler, where they need one."""
    sampler = ImportanceSampler(survey)
    scenarios, weight = sampler.draw(case, _TRIAL_FAULTS, [SeedUse.PILOT], ranges)
    unstable = simulate(case, scenarios, strict=False).unstable
    share = float(np.average(unstable, weights=weight))
    if share >= _ENOUGH or not unstable.any():
        return share, None
    fitted = LogisticRegression().fit(
        np.log(survey.severity_deg(scenarios.line, scenarios))[:, None], unstable
    )
    steepness = max(float(fitted.coef_[0, 0]), 1.0)
    sampler = ImportanceSampler(survey, float(np.exp(-fitted.intercept_[0] / steepness)), steepness)
    scenarios, _ = sampler.draw(case, _TRIAL_FAULTS, [SeedUse.PILOT], ranges)
    return float(sampler.chance_unstable(survey.severity_deg(scenarios.line, scenarios)).mean()), sampler


def near_limit(case: Case, ranges: Ranges, sampler: ImportanceSampler) -> Ranges:
    """The part of `ranges` where instabilities are: long bolted faults on the weakest lines."""
    lines, (shortest_s, longest_s) = faultable_lines(case, ranges), ranges.duration_s
    worst_deg = sampler.survey.acceleration[lines].mean(axis=1) * longest_s**2 / 2
    weak = lines[np.argsort(-worst_deg)[: max(np.sum(worst_deg > sampler.limit_deg), _FEWEST_WEAK_LINES)]]
    others = _names(case, np.setdiff1d(losable_lines(case), weak))
    return replace(
        ranges, unfaulted=others, duration_s=((shortest_s + longest_s) / 2, longest_s), bolted_share=1
    )


def _names(case: Case, branches: Ints) -> tuple[str, ...]:
    return tuple(map(case.branch_name, branches.tolist()))
