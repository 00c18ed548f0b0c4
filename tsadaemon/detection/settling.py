"""Whether the grid has settled after a disturbance. Each test gives a clause that says why not, or None.

They compare the means, or the swings, of consecutive spans of the newest samples.
"""

import numpy as np

from tsadaemon.arrays import Floats, Ints
from tsadaemon.detection.drift import NOT_SLOWING, SINKING_PER_S
from tsadaemon.detection.hazard import HazardLimits
from tsadaemon.detection.trends import Samples, means_by_time, median_of
from tsadaemon.frames.recording import NS

RECORD_NS = 9 * NS  # the most that any test reads
_NEAR_LEVEL = 0.1  # of a voltage's level: the band that grid codes allow
# A regulator brings its machine back within this share of its level. One that stays lower is in manual or at
# its limit, and can sink for half a minute before it slips, so it must not fall in three long spans.
_REGULATED, _STILL, _LONG_SPAN_NS = 0.02, 0.001, RECORD_NS // 3
_PROJECTED_S = 10.0  # about as long as governors take to arrest the frequency
# The newest two spans after a disturbance's 5 s. Swings that halve in one have 3% damping at 1.5 Hz.
_SWING_NS, _DIES_AWAY = 19 * NS // 8, 0.5


def voltage_trend(samples: Samples, limits: HazardLimits) -> str | None:
    share, v_pu = (np.where(values > 0, values, np.nan) for values in (samples.share, samples.v_pu))
    levels = means_by_time(samples.t_ns, share, NS, 3)
    before, last = -np.diff(levels, axis=0)
    is_low = (v_pu[-1] < limits.low_voltage_pu) & (share[-1] < 1 - limits.low_voltage_drop)
    if is_low.any() or (abs(levels[2] - 1) > _NEAR_LEVEL).any():
        return "the voltages have not come back to their level"
    is_sinking = (before > SINKING_PER_S) & (last > NOT_SLOWING * before) & (levels[2] < 1 - SINKING_PER_S)
    return "the voltages are still sinking" if is_sinking.any() else None


def unregulated_voltage(t_ns: Ints, shares: Floats, are_machines: bool) -> str | None:
    """`shares` are by [sample, voltage]. Machines' count against each other: all dip with the frequency."""
    shares = np.where(shares > 0, shares, np.nan)
    levels = means_by_time(t_ns, shares, _LONG_SPAN_NS, 3)
    lately = np.fmax(levels[2], means_by_time(t_ns, shares, NS, 1)[0])  # the long span may hold a swing's dip
    usual = np.fmin(median_of(lately), 1) if are_machines else 1
    is_adrift = (lately < usual - _REGULATED) & ~(np.diff(levels, axis=0) > -_STILL).all(axis=0)
    return "a voltage is below its level, and has not come to rest" if is_adrift.any() else None


def frequency_trend(samples: Samples, limits: HazardLimits) -> str | None:
    """Means of 2 s leave out the swings."""
    before, last = map(median_of, means_by_time(samples.t_ns, samples.off_hz, 2 * NS, 2))
    is_leaving = (
        abs(last) > abs(before) and abs(last + (last - before) / 2 * _PROJECTED_S) > limits.frequency_hz
    )
    return "the frequency is heading out of its band" if is_leaving else None


def lasting_swings(samples: Samples, limits: HazardLimits) -> str | None:
    angles = samples.angles_deg[samples.t_ns >= samples.t_ns[-1] - 2 * _SWING_NS]
    earlier, later = map(_swing_deg, np.array_split(angles, 2))
    # The hazard's amplitude is between two machines, and each may have half of it.
    is_lasting = later > limits.oscillation_deg / 2 and later > _DIES_AWAY * earlier
    return "the swings are not dying away" if is_lasting else None


def _swing_deg(angles: Floats) -> float:
    """The widest swing of any node about its own straight line, as an amplitude."""
    if len(angles) < 3:
        return 0.0
    t = np.linspace(-1, 1, len(angles))[:, None]
    known = np.isfinite(angles)
    with np.errstate(invalid="ignore"):
        t = np.where(known, t - (t * known).sum(axis=0) / known.sum(axis=0), 0)
        about = angles - t * np.nansum(t * angles, axis=0) / (t * t).sum(axis=0)
    return float(np.fmax.reduce(np.fmax.reduce(about) - np.fmin.reduce(about), initial=0.0)) / 2
