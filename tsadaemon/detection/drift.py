"""Slow loss of synchronism: a rotor angle that keeps running away from the rest while its voltage sinks.

With δₖ and Vₖ the means of a machine's angle and voltage over consecutive spans, it drifts when

    δₖ − δₖ₋₁ > rate · span,   δₖ₊₁ − δₖ > 0.8 (δₖ − δₖ₋₁)   and   Vₖ₊₁ < Vₖ < Vₖ₋₁

Governors and regulators that settle move an angle too, but ever more slowly; a machine that runs out of
synchronising torque moves ever faster. Spans of 1 s find it soonest, and spans of 2 s find it under a swing.
"""

from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints
from tsadaemon.detection.trends import Samples, means_by_time
from tsadaemon.frames.recording import NS

SHORTEST_RECORD_NS, RECORD_NS = 4 * NS, 8 * NS  # four spans of each length
SINKING_PER_S, SUNK = 0.003, 0.03  # of the voltage's usual level: less is noise, or a regulator's droop
NOT_SLOWING = 0.8  # of its move in the span before
_SETTLED = 0.25  # of the rates that raise the warning: any less is no trend
_LATELY_NS = 3 * NS // 10  # a span short enough to show what the angle is doing now
# Past these nothing brings a machine back: its speed, the growth of that in 0.3 s, and its voltage's fall.
_RUNAWAY_DEG_PER_S, _RUNAWAY_GROWTH, _RUNAWAY_SUNK = 20.0, 1.2, 0.15


@dataclass(frozen=True)
class Drift:
    """By machine."""

    seen: Flags
    drifting: Flags  # enough for a warning
    lasting: Flags  # enough for a warning to stand
    creeping: Flags  # too much for the grid to count as calm
    running_away: Flags  # so fast, and faster still, that it will slip
    deg_per_s: Floats


def machine_voltages(samples: Samples, places: Ints) -> Floats:
    """[sample, machine], as shares of their level. `places` are each one's own bus and the next."""
    shares = np.where(places >= 0, samples.share[:, places], np.nan)
    shares = np.where(np.isnan(shares[..., 0]).all(axis=0), shares[..., 1], shares[..., 0])
    is_running = np.isfinite(samples.angles_deg[-5:, : len(places)]).any(axis=0)
    return np.where(is_running, shares, np.nan)


def drift_of(samples: Samples, places: Ints, least_deg_per_s: float) -> Drift:
    """From the last `RECORD_NS`, or as much of it as there is."""
    t_ns, angles, shares = (
        samples.t_ns,
        samples.angles_deg[:, : len(places)],
        machine_voltages(samples, places),
    )
    quick, slow = (_drift_over(span_s, t_ns, angles, shares, least_deg_per_s) for span_s in (1, 2))
    has_tripped = (places[:, 0] >= 0) & (samples.share[-1, places[:, 0]] == 0)
    return Drift(
        quick.seen | has_tripped,
        quick.drifting | slow.drifting,
        (quick.creeping | slow.creeping) & ~has_tripped,
        quick.creeping & ~has_tripped,  # 5 s after a disturbance, the longer spans still hold its step
        quick.running_away | slow.running_away,
        np.where(quick.drifting | ~slow.drifting, quick.deg_per_s, slow.deg_per_s),
    )


def _drift_over(span_s: int, t_ns: Ints, angles: Floats, shares: Floats, least_deg_per_s: float) -> Drift:
    means = means_by_time(t_ns, angles, span_s * NS, 4)
    rates = _against_the_rest(np.diff(means, axis=0)) / span_s
    levels = means_by_time(t_ns, shares, span_s * NS, 3)
    falls, is_sunk = -np.diff(levels, axis=0) / span_s, levels[2] < 1 - SUNK
    lately = _against_the_rest(np.diff(means_by_time(t_ns, angles, _LATELY_NS, 3), axis=0)) * NS / _LATELY_NS
    sign = np.sign(rates[-1])
    (first, before, last), lately = rates * sign, lately * sign

    def exceeds(scale: float) -> Flags:
        runs = (before > scale * least_deg_per_s) & (last > NOT_SLOWING * before)
        return np.asarray(runs & (falls > scale * SINKING_PER_S).all(axis=0))

    apart = _against_the_rest(angles - means[0])[t_ns > t_ns[-1] - 4 * span_s * NS] * sign
    is_farthest = np.fmax.reduce(apart[-5:]) >= np.fmax.reduce(apart)  # a swing has been further before
    drifting = exceeds(1.0) & is_farthest & is_sunk & (lately[1] > least_deg_per_s)
    drifting &= (first > 0) | (span_s > 1)  # the longer spans may still reach back to the first swing
    creeping = (last > _SETTLED * least_deg_per_s) & (falls[1] > _SETTLED * SINKING_PER_S) & is_sunk
    creeping |= exceeds(_SETTLED)
    gathering = (
        (lately[1] > _RUNAWAY_DEG_PER_S) & (lately[1] > _RUNAWAY_GROWTH * lately[0]) & (lately[0] > last)
    )
    running_away = drifting & gathering & (shares[-1] < 1 - _RUNAWAY_SUNK)
    return Drift(np.isfinite(last + falls[1]), drifting, creeping, creeping, running_away, rates[-1])


def _against_the_rest(moves: Floats) -> Floats:
    """Of [time, machine], against their median. With two machines, each is measured against the other."""
    known = np.isfinite(moves)
    seen = np.count_nonzero(known, axis=1)
    ordered, rows = np.sort(moves, axis=1), np.arange(len(moves))  # NaN goes last
    medians = (ordered[rows, (seen - 1) // 2] + ordered[rows, seen // 2]) / 2
    return np.asarray((moves - medians[:, None]) * np.where(seen == 2, 2, 1)[:, None])
