"""Fits how much a bundle's look-ahead and ensemble each count, on faults run through the pipeline.

    log odds of instability = w₁ · the look-ahead's log odds + w₂ · the ensemble's

The weights are a logistic regression, with a Gaussian prior on their defaults.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain

import numpy as np
from scipy.optimize import minimize

from tsadaemon.arrays import Flags, Floats
from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.fusion import Fusion, log_odds_of
from tsadaemon.grading.conditions import conditions_named
from tsadaemon.grading.trials import Purpose
from tsadaemon.grading.workers import graded

_CONDITIONS = ("clean", "all-at-once", "30-fps", "wrong-model")
# Few faults are near the limit, hence the prior. The bounds keep a doubtful score from reading as sure.
_PRIOR_SIGMAS, _BOUNDS = np.array([0.2, 0.15]), [(0.3, 1.2), (0.0, 0.6)]


def fit_fusion(
    bundle: Bundle, count: int, seed: int, advance: Callable[[int], object] = lambda _: None
) -> dict[str, float]:
    """The bundle's `fusion`, from `count` faults that neither train nor grade it."""
    share, conditions = count // len(_CONDITIONS), conditions_named(_CONDITIONS, bundle.placement)
    work = [(one.name, range(k * share, (k + 1) * share)) for k, one in enumerate(conditions)]
    grades = chain.from_iterable(
        graded(replace(bundle, fusion={}), work, seed, Purpose.CALIBRATE, None, advance)
    )
    both = [grade for grade in grades if grade.lookahead is not None and grade.ensemble is not None]
    odds = log_odds_of(
        np.reshape([(grade.lookahead, grade.ensemble) for grade in both], (-1, 2)).astype(float)
    )
    lookahead, ensemble = fit_weights(odds, np.array([grade.unstable for grade in both], bool))
    return {"lookahead_weight": lookahead, "ensemble_weight": ensemble}


def fit_weights(odds: Floats, unstable: Flags) -> list[float]:
    """Logistic regression on [fault, (look-ahead, ensemble)] log odds."""
    prior = np.array([Fusion.lookahead_weight, Fusion.ensemble_weight])
    wrong_way = np.where(unstable[:, None], -odds, odds)

    def cost(weights: Floats) -> float:
        return float(
            np.logaddexp(0, wrong_way @ weights).sum() + np.sum(((weights - prior) / _PRIOR_SIGMAS) ** 2) / 2
        )

    return [round(float(weight), 3) for weight in minimize(cost, prior, bounds=_BOUNDS).x]
