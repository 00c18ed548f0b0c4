"""The PMU model: the P-class reference filter of IEC/IEEE 60255-118-1, then a real device's errors.

    reported = filtered · e^(j (2π Δf t + φ)) · (1 + fixed error) + noise

The filter is a triangular window two cycles wide. Δf is the grid's offset from its nominal frequency, and φ
the arbitrary reference of the angles.
"""

import numpy as np

from tsadaemon.arrays import Floats, Phasors, kernel
from tsadaemon.frames.recording import NS, Recording
from tsadaemon.grid.placement import VOLTAGE, Placement

FIXED_ERROR, NOISE, NOISE_FLOOR = 2e-3, 1e-3, 0.2  # the floor is in volts or amperes
FREQUENCY_OFFSET_HZ, FREQUENCY_NOISE_HZ = 0.02, 1e-3
EPOCH_NS = 1_767_225_600 * NS  # 2026-01-01, where simulated time starts by default


def report(
    placement: Placement,
    phasors: Phasors,
    rng: np.random.Generator,
    start_ns: int = EPOCH_NS,
    rate_fps: float | None = None,
) -> Recording:
    """What PMUs send for one run's exact per-unit `phasors` [frame, column]."""
    nominal_hz = placement.case.nominal_hz
    rate = rate_fps or nominal_hz
    frames = np.arange(len(phasors))
    exact = _as_sent(placement, phasors, frames / rate, rng)
    voltages = exact[:, placement.kind == VOLTAGE]
    slope = np.angle(voltages[1:] * voltages[:-1].conj()) * np.float32(rate / (2 * np.pi))
    freq = nominal_hz + np.concatenate([slope[:1], slope])
    freq += rng.standard_normal(freq.shape, np.float32) * FREQUENCY_NOISE_HZ
    rocof = np.diff(freq, axis=0, prepend=freq[:1]) * rate
    t_ns = start_ns + np.round(frames * (NS / rate)).astype(np.int64)
    measured = with_errors(exact, rng, NOISE_FLOOR)
    return Recording(placement.layout, t_ns, measured, freq, rocof, np.zeros(freq.shape, np.uint16))


def measure(placement: Placement, phasors: Phasors, times_s: Floats, rng: np.random.Generator) -> Phasors:
    """The phasors alone of `report`, for many runs: [..., frame, column] at [..., frame] times."""
    return with_errors(_as_sent(placement, phasors, times_s, rng), rng, NOISE_FLOOR)


def _as_sent(placement: Placement, phasors: Phasors, times_s: Floats, rng: np.random.Generator) -> Phasors:
    """In volts and amperes, against an arbitrary reference, and a little off the nominal frequency."""
    runs = (*times_s.shape[:-1], 1)
    turning = np.exp(2j * np.pi * (rng.normal(0, FREQUENCY_OFFSET_HZ, runs) * times_s + rng.random(runs)))
    sent: Phasors = phasors * turning[..., None].astype(np.complex64) * placement.base.astype(np.float32)
    return sent


def with_errors(exact: Phasors, rng: np.random.Generator, floor: float | Floats = 0.0) -> Phasors:
    """[..., frame, column] with each column's fixed error, and noise."""

    def normal(shape: tuple[int, ...]) -> Phasors:
        return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0] * np.float32(0.5**0.5)

    fixed = 1 + FIXED_ERROR * normal((*exact.shape[:-2], 1, exact.shape[-1]))
    noise = np.sqrt((NOISE * abs(exact)) ** 2 + np.square(floor, dtype=np.float32))
    measured: Phasors = exact * fixed + noise * normal(exact.shape)
    return measured


@kernel
def _add_interpolation(
    weights: Floats, times: Floats, first: int, last: int, t: float, weight: float
) -> None:
    """Spread `weight` over up to four of steps `first` to `last`, as a cubic through them at `t` would."""
    low = max(first, min(int(np.searchsorted(times, t)) - 2, last - 3))
    high = min(last, low + 3)
    for i in range(low, high + 1):
        share = weight
        for j in range(low, high + 1):
            if j != i:
                share *= (t - times[j]) / (times[i] - times[j])
        weights[i] += share


@kernel
def filtered(
    bounds_s: Floats,
    times: Floats,
    trace: Floats,
    frames_s: Floats,
    half_s: float,
    sources: Phasors,
    states: Floats,
) -> None:
    """Fill `sources` [scenario, segment, frame, source] and `states` from the steps of a run.

    `states` [scenario, frame, machine, column] are the trace's columns after the EMF, not filtered.

    The filter is a triangle, `half_s` to either side. Within one network a phasor is linear in the sources,
    so each network gets its share of their average, and the filter sees a switching at its exact instant.
    """
    weights = np.zeros(times.shape[1])
    gauss = 0.5 / np.sqrt(3.0)
    for k in range(len(times)):
        t, bounds = times[k], bounds_s[k]
        steps = np.searchsorted(t, np.inf)
        for segment in range(len(bounds)):
            opens, closes = bounds[segment - 1] if segment else -np.inf, bounds[segment]
            last = int(min(np.searchsorted(t, closes - 1e-8), steps - 1))
            first = min(max(int(np.searchsorted(t, opens + 1e-8)) - 1, 0), last)
            for frame in range(frames_s.shape[1]):
                centre = frames_s[k, frame]
                if closes <= centre - half_s or opens >= centre + half_s:
                    continue
                for side in (centre - half_s, centre):
                    a, b = max(side, opens), min(side + half_s, closes)
                    for node in (0.5 - gauss, 0.5 + gauss):
                        at = a + (b - a) * node
                        if b > a:
                            weight = (b - a) / 2 * (1 - abs(at - centre) / half_s) / half_s
                            _add_interpolation(weights, t, first, last, at, weight)
                near = np.searchsorted(t, centre - half_s)
                span = range(max(first, near - 4), min(last, np.searchsorted(t, centre + half_s) + 4) + 1)
                for source in range(sources.shape[3]):
                    mean = 0j
                    for step in span:
                        mean += weights[step] * complex(trace[k, step, source, 0], trace[k, step, source, 1])
                    sources[k, segment, frame, source] = mean
                weights[span.start : span.stop] = 0
                if opens <= centre < closes:
                    _add_interpolation(weights, t, first, last, centre, 1.0)
                    for m in range(states.shape[2]):
                        for column in range(states.shape[3]):
                            value = 0.0
                            for step in span:
                                value += weights[step] * trace[k, step, m, 2 + column]
                            states[k, frame, m, column] = value
                    weights[span.start : span.stop] = 0
