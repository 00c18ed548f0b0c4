"""Slow loss of synchronism: a rotor angle that keeps running away from the rest while its voltage sinks.

Means over whole seconds leave out the swings. Governors and regulators that settle move an angle too, but
ever more slowly; a machine that runs out of synchronising torque moves ever faster.
"""

from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints
from tsadaemon.detection.trends import Samples
from tsadaemon.frames.recording import NS

SPAN_NS = 4 * NS
_NOT_SLOWING = 0.8  # of its move in the second before
_SINKING, SUNK = 0.003, 0.03  # of the voltage's usual level: in each second, and in all
_SETTLED = 0.25  # of the rates that raise the warning: any less is no trend
_RUNAWAY_DEG_PER_S, _RUNAWAY_SUNK = 20.0, 0.15


@dataclass(frozen=True)
class Drift:
    """By machine."""

    seen: Flags
    drifting: Flags  # enough for a warning
    creeping: Flags  # too much for the grid to count as calm
    running_away: Flags  # so fast, and faster still, that it will slip
    deg_per_s: Floats


def drift_of(samples: Samples, voltages: Ints, least_deg_per_s: float) -> Drift:
    """From the last `SPAN_NS`. `voltages` [machine, source] are the places of its own and the next bus's."""
    angles = samples.angles_deg[:, : len(voltages)]
    means = means_by_time(samples.t_ns, angles, NS, 4)
    moves = _against_the_rest(np.diff(means, axis=0))
    shares = np.where(voltages >= 0, samples.share[:, voltages], np.nan)
    shares = np.where(np.isnan(shares[..., 0]).all(axis=0), shares[..., 1], shares[..., 0])
    levels = means_by_time(samples.t_ns, shares, NS, 3)
    falls = -np.diff(levels, axis=0)
    # The last thirds of a second show whether it is still going on.
    lately = _against_the_rest(np.diff(means_by_time(samples.t_ns, angles, 3 * NS // 10, 3), axis=0)) / 0.3
    sign = np.sign(moves[-1])
    (first, before, last), lately = moves * sign, lately * sign

    def exceeds(scale: float) -> Flags:
        runs = (before > scale * least_deg_per_s) & (last > _NOT_SLOWING * before)
        return np.asarray(runs & (falls > scale * _SINKING).all(axis=0))

    apart = _against_the_rest(angles - means[0]) * sign
    is_farthest = np.fmax.reduce(apart[-5:]) >= np.fmax.reduce(apart)  # a swing has been further before
    drifting = (
        exceeds(1.0) & (first > 0) & is_farthest & (levels[2] < 1 - SUNK) & (lately[1] > least_deg_per_s)
    )
    creeping = (last > _SETTLED * least_deg_per_s) & (falls[1] > _SETTLED * _SINKING) & (levels[2] < 1 - SUNK)
    gathering = (lately[1] > _RUNAWAY_DEG_PER_S) & (lately[1] > 1.2 * lately[0]) & (lately[0] > last)
    running_away = drifting & gathering & (shares[-1] < 1 - _RUNAWAY_SUNK)
    return Drift(
        np.isfinite(last + falls[1]), drifting, creeping | exceeds(_SETTLED), running_away, moves[-1]
    )


def means_by_time(t_ns: Ints, values: Floats, span_ns: int, count: int) -> Floats:
    """[span, column]: the mean of the measured values in each of the last `count` spans, the oldest first."""
    ages = (t_ns[-1] - t_ns + NS // 100) // span_ns
    members, known = (ages == np.arange(count)[::-1, None]).astype(float), np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return np.asarray(members @ np.where(known, values, 0) / (members @ known))


def _against_the_rest(moves: Floats) -> Floats:
    """Of [time, machine], against their median. With two machines, each is measured against the other."""
    known = np.isfinite(moves)
    seen = np.count_nonzero(known, axis=1)
    ordered, rows = np.sort(moves, axis=1), np.arange(len(moves))  # NaN goes last
    medians = (ordered[rows, (seen - 1) // 2] + ordered[rows, seen // 2]) / 2
    return np.asarray((moves - medians[:, None]) * np.where(seen == 2, 2, 1)[:, None])
