"""Weighs the look-ahead by how well its model fits the event, and joins it with the ensemble."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from tsadaemon.arrays import Floats
from tsadaemon.assess.evidence import Evidence
from tsadaemon.assess.lookahead.copies import LADDER

_ORDER = np.argsort(LADDER)
_BETWEEN_RUNGS = np.convolve(LADDER[_ORDER], [0.5, 0.5], "valid")
# Beyond the ladder's ends, the worst is assumed above and the best below.
_CELL_EDGES = np.concatenate([[2 * LADDER.min()], _BETWEEN_RUNGS, [1.2 * LADDER.max()]])
_MOST_LOG_ODDS = 16.0
POOR_FIT = 0.12  # of `Fusion.doubt`: here the look-ahead has half its say, and nothing is called stable


class Signs(NamedTuple):
    """What the fusion reads of one event; or of many, each field with a further, first axis."""

    rungs: Floats  # 1 where the copy slips, from the smallest swing to the largest
    drawn: Floats  # the share of the drawn copies that slip
    # Reasons to doubt the look-ahead, each about 0 where all is well.
    parameter_error: Floats
    machine_misfit: Floats
    network_misfit: Floats
    unseen: Floats
    ensemble: Floats  # its log odds; 0 where it did not run


@dataclass(frozen=True)
class Fusion:
    """A bundle's `fusion` overrides these by name."""

    # The width of the doubt about the swing's size, and what each sign adds to it.
    width: float = 0.006
    per_parameter_error: float = 0.25
    per_machine_misfit: float = 0.02
    per_network_misfit: float = 0.02
    per_unseen: float = 0.12
    drawn_weight: float = 1.0
    # Of the two log odds. As trust in the look-ahead falls, they go to 0 and 1.
    lookahead_weight: float = 1.0
    ensemble_weight: float = 0.15
    # The verdict is `stable` below the one and `unstable` above the other.
    stable_below: float = 0.001
    unstable_above: float = 0.85

    @classmethod
    def of(cls, numbers: Mapping[str, float]) -> "Fusion":
        return cls(**{field.name: numbers[field.name] for field in fields(cls) if field.name in numbers})

    def doubt(self, signs: Signs) -> Floats:
        """By what share of itself the look-ahead's swing may be wrong."""
        parts = (
            self.per_parameter_error * signs.parameter_error,
            self.per_machine_misfit * signs.machine_misfit,
            self.per_network_misfit * signs.network_misfit,
            self.per_unseen * signs.unseen,
        )
        return np.sqrt(self.width**2 + sum(part**2 for part in parts))

    def log_odds(self, signs: Signs) -> tuple[Floats, Floats]:
        """Of the look-ahead alone, and of both together."""
        doubt = self.doubt(signs)
        below = expit(_CELL_EDGES / doubt[..., None])
        p = (np.diff(below) * signs.rungs).sum(axis=-1) + (1 - below[..., -1])
        lookahead = log_odds_of(p) + self.drawn_weight * (2 * signs.drawn - 1)
        trust = 1 / (1 + (doubt / POOR_FIT) ** 4)
        trusting = self.lookahead_weight * lookahead + self.ensemble_weight * signs.ensemble
        return lookahead, trust * trusting + (1 - trust) * signs.ensemble


def log_odds_of(p: Floats | float) -> Floats:
    least = np.exp(-_MOST_LOG_ODDS)
    return np.log((p + least) / (1 - p + least))


def signs_of(evidence: Evidence, ensemble: float | None) -> Signs:
    outlook, seen = evidence.outlook, evidence.observation
    return Signs(
        outlook.rungs[_ORDER].astype(float),
        *np.array(
            [
                outlook.drawn.mean(),
                evidence.fit.parameter_sigma,
                max(evidence.fit.misfit - 1.5, 0.0),
                max(np.sqrt(seen.misfit) - 1.0, 0.0),
                np.mean(1 - evidence.sight),
                0.0 if ensemble is None else log_odds_of(ensemble),
            ]
        ),
    )
