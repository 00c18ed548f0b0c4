"""Importance sampling: faults are drawn mostly near the stability limit, and weighted back to the true mix.

On a large grid hardly any random fault is unstable. A fault of severity θ is taken to be unstable with the
probability p = 1 / (1 + (θ_limit / θ)^steepness), and is drawn

    r = (1 − share) + share · p (1 − p) / mean(p (1 − p))

times as often as the ranges would draw it. Its weight is 1 / r. Every fault keeps a chance, so a poor
estimate of severity wastes simulations, but biases nothing.
"""

from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Floats
from tsadaemon.assess.ensemble import probability_of
from tsadaemon.grid.case import Case
from tsadaemon.grid.scenarios import Faults, Ranges, Scenarios, draw, draw_faults, faultable_lines
from tsadaemon.learn.survey import LineSurvey

_AIMED_SHARE = 0.8
_FAULTS_A_POINT = 16  # on a large grid a power flow costs as much as several runs
_CANDIDATES = 4096  # that each operating point's faults are picked from


@dataclass(frozen=True)
class ImportanceSampler:
    """The defaults are a first guess, with which a pilot is drawn to fit them."""

    survey: LineSurvey
    limit_deg: float = 60.0
    steepness: float = 3.0

    def chance_unstable(self, severity_deg: Floats) -> Floats:
        return probability_of(self.steepness * np.log(severity_deg / self.limit_deg))

    def draw(self, case: Case, count: int, seed: list[int], ranges: Ranges) -> tuple[Scenarios, Floats]:
        """Faults within `ranges`, and the weight of each. Weights average 1."""
        rng = np.random.default_rng([*seed, 1])
        points = draw(case, -(-count // _FAULTS_A_POINT), seed, ranges)
        picks = []
        for in_service in points.in_service:
            out = frozenset(np.flatnonzero(~in_service).tolist())
            lines = rng.choice(faultable_lines(case, ranges, out), _CANDIDATES)
            faults = draw_faults(case, _CANDIDATES, rng, ranges)
            p = self.chance_unstable(self.survey.severity_deg(lines, faults))
            nearness = p * (1 - p) + 1e-12
            rate = 1 - _AIMED_SHARE + _AIMED_SHARE * nearness / nearness.mean()
            rows = rng.choice(_CANDIDATES, _FAULTS_A_POINT, p=rate / rate.sum())
            picks.append([values[rows] for values in (lines, 1 / rate, *faults)])
        line, weight, *settings = (np.concatenate(values)[:count] for values in zip(*picks, strict=True))
        return points[np.arange(count) // _FAULTS_A_POINT].faulted(case, line, *Faults(*settings)), weight
