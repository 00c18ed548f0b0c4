"""Weighs the look-ahead by how well its model fits the event, and joins it with the ensemble."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from tsadaemon.arrays import Floats
from tsadaemon.assess.ensemble import probability_of
from tsadaemon.assess.evidence import Evidence
from tsadaemon.assess.message import Verdict
from tsadaemon.stability.look_ahead import LADDER

_ORDER = np.argsort(LADDER)
_BETWEEN_RUNS = np.convolve(LADDER[_ORDER], [0.5, 0.5], "valid")
# Beyond the ladder's ends, the worst is assumed above and the best below.
_CELL_EDGES = np.concatenate([[2 * LADDER.min()], _BETWEEN_RUNS, [1.2 * LADDER.max()]])
_MOST_LOG_ODDS = 16.0
_NEARLY_SLIPPED_RAD = np.radians(270.0)  # a slow slip gets this far, and is cut short only by the horizon
_SURE = 0.995  # two opinions conflict when each is this sure of the opposite
_SETTLED_S = 0.2  # of frames after a gap, from which on they make up for it more and more
_AGREES = 0.05  # under this, the networks bear out a look-ahead that is sure of stability
_NO_FIT = 4.0  # of `machine_residual`: the runs say nothing about this event
_POOR_FIT = 0.12  # of `Fusion.swing_error`: here the look-ahead has half its say


class Indicators(NamedTuple):
    """What the fusion reads of one event; or of many, each field with a further, first axis."""

    ladder: Floats  # 1 where the run slips, from the smallest swing to the largest
    drawn: Floats  # the share of the drawn runs that slip
    widest_drawn_rad: Floats
    # Reasons to doubt the look-ahead, each about 0 where all is well.
    parameter_error: Floats
    machine_residual: Floats
    network_residual: Floats
    unseen: Floats  # 1 where a machine that swings hard is known from its model alone
    terminal_sigma: Floats  # of the estimated terminal voltages during the fault
    gap_s: Floats  # the longest silence around a switching, beyond the usual
    ensemble: Floats  # its log odds; 0 where it did not run


class Judgement(NamedTuple):
    verdict: Verdict
    p_unstable: float
    lookahead: float
    doubts: list[str]


@dataclass(frozen=True)
class Fusion:
    """A bundle's `fusion` overrides these by name."""

    # The least error of the swing's size, and what each indicator adds to it.
    width: float = 0.0045
    per_parameter_error: float = 0.18
    per_machine_residual: float = 0.02
    per_network_residual: float = 0.02
    per_unseen: float = 0.15
    per_terminal_sigma: float = 0.4
    per_gap_s: float = 1.0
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

    def swing_error(self, indicators: Indicators) -> Floats:
        """By what share of itself the look-ahead's swing may be wrong."""
        parts = (
            self.per_parameter_error * indicators.parameter_error,
            self.per_machine_residual * indicators.machine_residual,
            self.per_network_residual * indicators.network_residual,
            self.per_unseen * indicators.unseen,
            self.per_terminal_sigma * indicators.terminal_sigma,
            self.per_gap_s * indicators.gap_s,
        )
        return np.sqrt(self.width**2 + sum(part**2 for part in parts))

    def log_odds(self, indicators: Indicators) -> tuple[Floats, Floats]:
        """Of the look-ahead alone, and of both together."""
        error = self.swing_error(indicators)
        below = probability_of(_CELL_EDGES / error[..., None])
        p = (np.diff(below) * indicators.ladder).sum(axis=-1) + (1 - below[..., -1])
        lookahead = log_odds_of(p) + self.drawn_weight * (2 * indicators.drawn - 1)
        trust = 1 / (1 + (error / _POOR_FIT) ** 4)
        trusting = self.lookahead_weight * lookahead + self.ensemble_weight * indicators.ensemble
        return lookahead, trust * trusting + (1 - trust) * indicators.ensemble

    def judge(self, indicators: Indicators, flaws: list[str], poor_fit: str) -> Judgement:
        """`flaws` in the data, like a conflict, rule out `stable`. `poor_fit` words that doubt."""
        lookahead, p, ensemble = map(
            float, probability_of(np.array([*self.log_odds(indicators), indicators.ensemble]))
        )
        doubts = list(flaws)
        if min(ensemble, lookahead) < 1 - _SURE and max(ensemble, lookahead) > _SURE:
            doubts.append("the networks and the look-ahead disagree")
        is_unlikely = p < self.stable_below or (lookahead < self.stable_below and ensemble < _AGREES)
        may_hold = not doubts and is_unlikely and bool(indicators.widest_drawn_rad < _NEARLY_SLIPPED_RAD)
        if self.swing_error(indicators) > _POOR_FIT / 2:
            # The networks know only the model's own world, so they cannot vouch for stability alone.
            may_hold &= lookahead < 10 * self.stable_below and bool(indicators.machine_residual < _NO_FIT)
            is_hidden = indicators.unseen + indicators.terminal_sigma > 0.3
            hidden = "the PMUs that report see too little of the machines at risk"
            in_gap = self.per_gap_s * indicators.gap_s > _POOR_FIT / 4
            doubts.append(
                "a switching fell in a gap in the data" if in_gap else hidden if is_hidden else poor_fit
            )
        # Under doubt, an alarm is critical only if it is near certain and the two opinions agree.
        will_slip = p > _SURE and min(lookahead, ensemble) >= 0.5 if doubts else p > self.unstable_above
        return Judgement(
            "unstable" if will_slip else "stable" if may_hold else "uncertain", p, lookahead, doubts
        )


def log_odds_of(p: Floats | float) -> Floats:
    least = np.exp(-_MOST_LOG_ODDS)
    return np.asarray(np.log((p + least) / (1 - p + least)))


def indicators_of(evidence: Evidence, ensemble: float | None) -> Indicators:
    outlook, seen = evidence.outlook, evidence.observation
    swinging = ~np.isnan(outlook.angles_rad[0])
    moved = (outlook.angles_rad - outlook.angles_rad[0])[:, swinging]
    swings = abs(moved - moved.mean(axis=1, keepdims=True)).max(axis=0)
    # What is wrong with a machine that hardly swings counts for less.
    at_stake = np.ones(len(swinging))
    at_stake[swinging] = np.minimum(swings / (swings.max() / 2 + 1e-6), 1)
    return Indicators(
        outlook.ladder[_ORDER].astype(float),
        *np.array(
            [
                outlook.drawn.mean(),
                outlook.widest_drawn_rad,
                np.max((evidence.fit.sigmas * at_stake)[swinging]),
                max(np.max(evidence.fit.residuals * at_stake) - 1.5, 0.0),
                max(np.sqrt(evidence.residual) - 1.0, 0.0),
                np.max((1 - evidence.observed[swinging].clip(0, 1)) ** 6 * swings) / (swings.max() + 1e-6),
                seen.explanation.terminal_sigma_pu,
                seen.gap_s * min(_SETTLED_S / max(seen.t_s[-1] - seen.edges_s[-1], 1e-3), 1.0),
                0.0 if ensemble is None else log_odds_of(ensemble),
            ]
        ),
    )
