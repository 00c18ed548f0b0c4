"""Averages the frames before a fault into one set of phasors, with the off-nominal frequency taken out."""

from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Floats, Phasors
from tsadaemon.frames.recording import MISSING, NS, Recording
from tsadaemon.grid.placement import VOLTAGE, Placement

SPAN_S = 0.3  # long enough to average the noise, and short beside an ambient oscillation
_OUTLYING = 5.0  # times the median distance from the median


@dataclass(frozen=True)
class QuietPhasors:
    origin_ns: int
    drift: float  # radians a second, from the grid's being off its nominal frequency
    phasors: Phasors  # [column], per unit; NaN where nothing came

    def seconds(self, t_ns: int) -> float:
        return (t_ns - self.origin_ns) / NS

    def steadied(self, recording: Recording, placement: Placement) -> tuple[Floats, Phasors]:
        """Seconds from the origin, and per-unit phasors with the drift taken out."""
        t_s = (recording.t_ns - self.origin_ns) / NS
        return t_s, recording.phasors * (np.exp(-1j * self.drift * t_s)[:, None] / placement.base)


def quiet_phasors(recording: Recording, placement: Placement, end_ns: int) -> QuietPhasors:
    """From the rows in the `SPAN_S` before `end_ns`."""
    first, last = np.searchsorted(recording.t_ns, [end_ns - round(SPAN_S * NS), end_ns], "right")
    quiet = recording[first:last]
    t_s = (quiet.t_ns - end_ns) / NS
    drift = _drift(t_s, quiet.phasors[:, placement.kind == VOLTAGE])
    _, phasors = QuietPhasors(end_ns, drift, quiet.phasors[:0]).steadied(quiet, placement)
    return QuietPhasors(end_ns, drift, _robust_mean(phasors))


@np.errstate(invalid="ignore")
def _robust_mean(phasors: Phasors) -> Phasors:
    """Of each column, without the values that lie far from its median: a glitch must not shift it."""
    if not len(phasors):
        return np.full(phasors.shape[1], MISSING, complex)
    middle = np.count_nonzero(~np.isnan(phasors), axis=0)[None] // 2
    real, imag = (
        np.take_along_axis(np.sort(np.where(np.isnan(phasors), np.nan, part), axis=0), middle, 0)
        for part in (phasors.real, phasors.imag)
    )
    distance = abs(phasors - (real + 1j * imag))
    kept = distance <= _OUTLYING * np.take_along_axis(np.sort(distance, axis=0), middle, 0)
    mean: Phasors = np.where(kept, phasors, 0).sum(axis=0) / kept.sum(axis=0)
    return mean


def _drift(t_s: Floats, voltages: Phasors) -> float:
    """The median, over the PMUs, of the angle's slope."""
    present = ~np.isnan(voltages) & (voltages != 0)
    usable = present.sum(axis=0) >= 2
    if not usable.any():
        return 0.0
    voltages, present = voltages[:, usable], present[:, usable]
    # Lost rows repeat the one before, so that unwrapping steps over them.
    rows = np.maximum.accumulate(np.where(present, np.arange(len(t_s))[:, None], present.argmax(axis=0)))
    angles = np.unwrap(np.angle(np.take_along_axis(voltages, rows, 0)), axis=0)
    centred = (t_s[:, None] - (t_s @ present) / present.sum(axis=0)) * present
    return float(np.median((centred * angles).sum(axis=0) / (centred**2).sum(axis=0)))
