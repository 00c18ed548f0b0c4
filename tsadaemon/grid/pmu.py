"""The PMU model: the P-class reference filter of IEC/IEEE 60255-118-1, then a real device's errors."""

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
    turning = np.exp(2j * np.pi * (rng.normal(0, FREQUENCY_OFFSET_HZ) * frames / rate + rng.random()))
    exact = (phasors * turning[:, None].astype(np.complex64)) * placement.base.astype(np.float32)
    voltages = exact[:, placement.kind == VOLTAGE]
    slope = np.angle(voltages[1:] * voltages[:-1].conj()) * np.float32(rate / (2 * np.pi))
    freq = nominal_hz + np.concatenate([slope[:1], slope])
    freq += rng.standard_normal(freq.shape, np.float32) * FREQUENCY_NOISE_HZ
    rocof = np.diff(freq, axis=0, prepend=freq[:1]) * rate
    t_ns = start_ns + np.round(frames * (NS / rate)).astype(np.int64)
    measured = with_errors(exact, rng, NOISE_FLOOR)
    return Recording(placement.layout, t_ns, measured, freq, rocof, np.zeros(freq.shape, np.uint16))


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
    step = int((t - times[first]) / (times[first + 1] - times[first])) if last > first else 0
    low = max(first, min(first + step - 1, last - 3))
    high = min(last, low + 3)
    for i in range(low, high + 1):
        share = weight
        for j in range(low, high + 1):
            if j != i:
                share *= (t - times[j]) / (times[i] - times[j])
        weights[i] += share


@kernel
def filtered(
    transfers: Phasors,
    bounds_s: Floats,
    times: Floats,
    trace: Floats,
    frames_s: Floats,
    cycle_s: float,
    phasors: Phasors,
    angles: Floats,
) -> None:
    """Fill `phasors` [scenario, frame, column] and the rotor `angles` from the steps of a run.

    The filter is a triangle two cycles wide. Within one network a phasor is linear in the EMFs, so those are
    averaged, and the filter sees each switching at its exact instant. Frames after the run's end stay NaN.
    """
    machines, columns = trace.shape[2], phasors.shape[2]
    weights = np.zeros(times.shape[1])
    edges = np.zeros(bounds_s.shape[1], np.int64)
    gauss = 0.5 / np.sqrt(3.0)
    for k in range(len(times)):
        t, bounds = times[k], bounds_s[k]
        steps = np.searchsorted(t, np.inf)
        for bound in range(len(bounds)):
            edges[bound] = min(np.searchsorted(t, bounds[bound] - 1e-8), steps - 1)
        for frame in range(frames_s.shape[1]):
            centre, out = frames_s[k, frame], phasors[k, frame]
            if centre + cycle_s > t[steps - 1] + 1e-8:
                break
            if frame and centre + cycle_s <= bounds[0]:
                for column in range(columns):
                    out[column] = phasors[k, 0, column]
                for m in range(machines):
                    angles[k, frame, m] = trace[k, 0, m, 2]
                continue
            out[:] = 0
            for segment in range(len(bounds)):
                opens = bounds[segment - 1] if segment else -np.inf
                first, last = edges[max(segment - 1, 0)], edges[segment]
                if bounds[segment] <= centre - cycle_s or opens >= centre + cycle_s:
                    continue
                for side in (centre - cycle_s, centre):
                    a, b = max(side, opens), min(side + cycle_s, bounds[segment])
                    for node in (0.5 - gauss, 0.5 + gauss):
                        at = a + (b - a) * node
                        if b > a:
                            weight = (b - a) / 2 * (1 - abs(at - centre) / cycle_s) / cycle_s
                            _add_interpolation(weights, t, first, last, at, weight)
                near = np.searchsorted(t, centre - cycle_s)
                span = range(max(first, near - 4), min(last, np.searchsorted(t, centre + cycle_s) + 4) + 1)
                for m in range(machines):
                    emf = 0j
                    for step in span:
                        emf += weights[step] * complex(trace[k, step, m, 0], trace[k, step, m, 1])
                    mean, row = np.complex64(emf), transfers[k, segment, m, machines:]
                    for column in range(columns):
                        out[column] += mean * row[column]
                weights[span.start : span.stop] = 0
                if opens <= centre < bounds[segment]:
                    _add_interpolation(weights, t, first, last, centre, 1.0)
                    for m in range(machines):
                        angle = 0.0
                        for step in span:
                            angle += weights[step] * trace[k, step, m, 2]
                        angles[k, frame, m] = angle
                    weights[span.start : span.stop] = 0
