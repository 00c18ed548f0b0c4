"""Poorly damped oscillations of the rotor angles, found by complex demodulation.

A mode moves each angle as Re(a e^{(σ + jω)t}). Multiplied by e^{-jω₀t} and averaged over two periods, it
leaves c(t) = a e^{(σ + j(ω - ω₀))t}, so the slope of log c(t) gives the mode's frequency ω and its damping
ratio ζ = -σ / |σ + jω|. The trial frequency ω₀ is a peak of the angles' short-time spectrum.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tsadaemon.arrays import Floats, Ints, Phasors
from tsadaemon.detection.hazard import HazardLimits
from tsadaemon.detection.trends import STEP_NS, Samples
from tsadaemon.frames.recording import NS

LOWEST_HZ, HIGHEST_HZ = 0.1, 2.0
_TRIAL_HZ = np.geomspace(0.93 * LOWEST_HZ, 1.07 * HIGHEST_HZ, 48)
_STEP_S = STEP_NS / NS
_MARGIN = 1.75  # periods by which the window is longer, since its tapered ends count for little
_MOST_NODES, _STILL_NODES = 24, 4  # those that move most are analysed, with a few still ones to compare
_SLOWEST_PERIOD = round(NS / LOWEST_HZ / STEP_NS)  # in samples
_MOST_PEAKS = 3  # of the spectrum that are fitted
_BAND_HZ = (0.97 * LOWEST_HZ, 1.015 * HIGHEST_HZ)  # widened by the error of a fitted frequency
_LEAST_SHARE = 0.3  # of the movement along its shape: a weaker mode is a harmonic, or the leak of another
_MOST_SCATTER = 0.25  # of log c about its line; more, and it is no single steady mode
_ENDED = 0.75  # of the amplitude that raises the warning
_TAKES_PART = 0.3  # of the largest swing


@dataclass(frozen=True)
class Mode:
    hz: float
    damping: float
    amplitude_deg: float  # lately, between the two nodes that swing most against each other
    nodes: Ints  # those that take part, the widest first


def span_ns(limits: HazardLimits) -> int:
    """How much of the record the slowest mode needs."""
    return round((limits.oscillation_periods + _MARGIN) / float(_TRIAL_HZ[0]) * NS)


def poorly_damped_mode(samples: Samples, limits: HazardLimits) -> Mode | None:
    """The strongest mode that has swung too widely, with too little damping, for the limits' periods."""
    nodes, angles = _evenly_spaced(samples)
    if len(nodes) < 2:
        return None
    periods = limits.oscillation_periods + _MARGIN
    filters = _spectrum_filters(periods)
    has_record = periods / _TRIAL_HZ < len(angles) * _STEP_S
    angles = angles[-filters.shape[1] :]
    shapes = filters[has_record, -len(angles) :] @ angles
    sizes = abs(shapes).max(axis=1, initial=0)
    bordered = np.r_[0, sizes, 0]
    peaks = np.flatnonzero(
        (sizes >= np.maximum(bordered[:-2], bordered[2:])) & (sizes > limits.oscillation_deg / 4)
    )
    for peak in peaks[np.argsort(-sizes[peaks])][:_MOST_PEAKS]:
        mode = _fitted(
            angles, nodes, shapes[peak], _TRIAL_HZ[has_record][peak], periods, limits.oscillation_deg
        )
        in_band = mode and _BAND_HZ[0] <= mode.hz <= _BAND_HZ[1]
        if mode and in_band and mode.damping < limits.oscillation_damping:
            return mode
    return None


def has_ended(mode: Mode, samples: Samples, limits: HazardLimits) -> bool | None:
    """Whether the last two periods no longer show the mode. None if its widest node is out of sight."""
    nodes, angles = _evenly_spaced(samples)
    count = round(2 / mode.hz / _STEP_S)
    if mode.nodes[0] >= samples.angles_deg.shape[1] or len(nodes) < 2 or len(angles) < count:
        return None
    if np.isnan(samples.angles_deg[-count:, mode.nodes[0]]).mean() > 0.5:
        return None
    shape = _demodulator(mode.hz, count) @ angles[-count:]
    return bool(abs(shape[:, None] - shape).max() < _ENDED * limits.oscillation_deg)


def _evenly_spaced(samples: Samples) -> tuple[Ints, Floats]:
    """The nodes that have lately moved most, and their angles at even steps, against their mean."""
    recent = samples.angles_deg[-_SLOWEST_PERIOD:]
    moved = np.fmax.reduce(recent, axis=0) - np.fmin.reduce(recent, axis=0)
    seen = np.flatnonzero(np.isfinite(recent).mean(axis=0) > 0.5)
    nodes = seen[np.argsort(-moved[seen])]
    moving, others = np.split(nodes, [_MOST_NODES - _STILL_NODES])
    nodes = np.r_[moving, others[-_STILL_NODES:]]
    t_s = (samples.t_ns - samples.t_ns[-1]) / NS
    even_s = np.arange(-int(-t_s[0] / _STEP_S + 0.1), 1) * _STEP_S
    angles = np.empty((len(even_s), len(nodes)))
    for place, values in enumerate(samples.angles_deg[:, nodes].T):
        known = np.isfinite(values)
        angles[:, place] = np.interp(even_s, t_s[known], values[known])
    return nodes, angles - angles.mean(axis=1, keepdims=True) if len(nodes) else angles


def _demodulator(hz: float, count: int) -> Phasors:
    """Weights that give the complex amplitude at `hz` of the last `count` samples, and nothing for a ramp."""
    t_s, hann = (np.arange(count) - (count - 1) / 2) * _STEP_S, np.hanning(count + 2)[1:-1]
    wave = np.exp(-2j * np.pi * hz * t_s)
    weights = hann * (wave - hann @ wave / hann.sum() - t_s * ((hann * t_s) @ wave) / (hann @ t_s**2))
    return np.asarray(2 * weights / (weights @ wave.conj()))


@lru_cache(maxsize=4)
def _spectrum_filters(periods: float) -> Phasors:
    """[trial frequency, sample]: each reaches back its own number of periods."""
    counts = np.round(periods / _TRIAL_HZ / _STEP_S).astype(int)
    filters = np.zeros((len(counts), counts[0]), complex)
    for row, hz, count in zip(filters, _TRIAL_HZ, counts, strict=True):
        row[-count:] = _demodulator(hz, count)
    return filters


def _fitted(
    angles: Floats, nodes: Ints, shape: Phasors, hz: float, periods: float, least_deg: float
) -> Mode | None:
    # The angle between the two nodes that swing most against each other carries the mode best.
    ahead, behind = divmod(int(abs(shape[:, None] - shape).argmax()), len(shape))
    signal = (angles[:, ahead] - angles[:, behind])[-round(periods / hz / _STEP_S) :]
    t_s = np.arange(len(signal)) * _STEP_S
    wobble = signal - np.polynomial.Polynomial.fit(t_s, signal, 2)(t_s)
    if abs(shape[ahead] - shape[behind]) ** 2 / 2 < _LEAST_SHARE * np.mean(wobble**2):
        return None
    weights = _demodulator(hz, round(2 / hz / _STEP_S))
    amplitudes = np.correlate(signal, weights.conj(), "valid")
    if abs(amplitudes).min() < least_deg:
        return None
    t_s = t_s[: len(amplitudes)]
    logs = np.log(abs(amplitudes)) + 1j * np.unwrap(np.angle(amplitudes))
    slope, start = np.polyfit(t_s, logs, 1)
    if np.std(logs - slope * t_s - start) > _MOST_SCATTER:
        return None
    # A ringdown that began inside the window seems undamped, so its later part must agree.
    later = np.polyfit(t_s[len(t_s) // 3 :], logs.real[len(t_s) // 3 :], 1)[0]
    swings = abs(shape - np.median(shape.real) - 1j * np.median(shape.imag))
    order = np.argsort(-swings)
    taking_part = nodes[order[swings[order] > _TAKES_PART * swings.max()]]
    damping = -min(slope.real, later) / abs(slope)
    return Mode(float(slope.imag / (2 * np.pi)), float(damping), float(abs(amplitudes[-1])), taking_part)
