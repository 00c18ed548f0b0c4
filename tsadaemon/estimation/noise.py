"""How far each row of the measurement model may be off in one frame, while nothing is wrong.

    channel   σ² = (0.002 |z|)² + 0.002² + (0.02 Δ|z|)²     Δ: from the pre-fault value
    load      σ  = |y| (0.02 + k Δ|V|) + 0.004              k = 0.8 where it is measured, else 0.25
    EMF       σ  = 0.004 + 0.3 a + its own last step        a: how fast the voltages move, a frame

All in per unit. Calibration removes fixed errors at the pre-fault values, so they return only as a channel
leaves that value. Loads follow their voltage in ways that no file knows. An EMF cannot jump.
"""

from typing import NamedTuple

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors, kernel
from tsadaemon.estimation.measurement_model import NO_CURRENT_PU

CHANNEL_SHARE, CHANNEL_FLOOR_PU = 0.002, 0.002  # about twice a PMU's noise
_RATIO_ERROR = 0.02  # of instrument transformers and line data together
LOAD_SHARE, LOAD_FLOOR_PU = 0.02, 0.004
_MEASURED_LOAD_RESPONSE, _HIDDEN_LOAD_RESPONSE = 0.8, 0.25  # per unit of the voltage's deviation
EMF_FLOOR_PU, _EMF_RESPONSE = 0.004, 0.3
_FLUX_MEMORY = 0.75  # a frame: damper windings go on moving for a few cycles after the voltage has
_CLOSE_PU = 0.01


class Levels(NamedTuple):
    """What the pre-fault state says of each row."""

    gains: Phasors  # by channel: from a raw reading to calibrated per unit; NaN where it is of no use
    sizes: Floats  # by channel
    voltages: Ints  # the channels that are voltages
    voltage_of: Ints  # by channel: its PMU's voltage channel
    loads: Floats  # by bus: the size of its load's admittance
    load_floors: Floats
    load_is_measured: Flags
    own_voltage: Ints  # by bus: its PMU's voltage channel, or -1
    emf_floors: Floats  # by machine


@kernel
def size_of(value: complex) -> float:
    return float(np.sqrt(value.real**2 + value.imag**2))


@kernel
def read_frame(raw: Phasors, previous: Phasors, gains: Phasors, own_voltage: Ints, frame: Phasors) -> None:
    """Calibrate `raw` into `frame`, without what concentrators write for a reading that did not come.

    That is the `previous` reading repeated exactly, or zeros from a PMU whose voltage is exactly zero too.
    """
    for channel in range(len(gains)):
        value = raw[channel] * gains[channel]
        is_held = raw[channel] == previous[channel] and size_of(value) > NO_CURRENT_PU
        is_filled = raw[channel] == 0 and raw[own_voltage[channel]] == 0
        is_read = np.isfinite(value.real + value.imag) and not (is_held or is_filled)
        frame[channel] = value if is_read else complex(np.nan, np.nan)


@kernel
def remember(raw: Phasors, previous: Phasors) -> None:
    for channel in range(len(previous)):
        if raw[channel] == raw[channel]:
            previous[channel] = raw[channel]


@kernel
def motion(
    levels: Levels, frame: Phasors, last: Phasors, voltage_step: float
) -> tuple[complex, float, float]:
    """The voltages' common turn since the `last` frame, the new `voltage_step`, and their deviation.

    The last two are the second largest of any PMU's, so that one bad voltage does not set them.
    """
    turn = 1 + 0j
    for robust in range(2):
        total = 1e-12 * turn
        for channel in levels.voltages:
            now, then = frame[channel], last[channel]
            if now == now and then == then:
                total += now * np.conj(then) / (size_of(now - turn * then) + _CLOSE_PU if robust else 1.0)
        turn = total / size_of(total)
    largest, count = np.zeros((2, 2)), 0
    for channel in levels.voltages:
        now = frame[channel]
        if now == now:
            count += 1
            for k, value in enumerate(
                (size_of(now - turn * last[channel]), abs(size_of(now) - levels.sizes[channel]))
            ):
                if value > largest[k, 1]:
                    largest[k, 0], largest[k, 1] = max(largest[k, 0], value), min(largest[k, 0], value)
    step, deviation = largest[:, int(count > 2)]
    return turn, min(max(step, _FLUX_MEMORY * voltage_step), 1.0), min(deviation, 1.0)


@kernel
def weigh(
    levels: Levels, frame: Phasors, voltage_step: float, deviation: float, emf_steps: Floats, weights: Floats
) -> None:
    """Fill `weights` with each row's 1 / σ²."""
    channels, buses = len(frame), len(levels.loads)
    for channel in range(channels):
        size = size_of(frame[channel])
        moved = _RATIO_ERROR * (size - levels.sizes[channel])
        variance = (CHANNEL_SHARE * size) ** 2 + CHANNEL_FLOOR_PU**2 + moved**2
        weights[channel] = 1 / variance if size == size else 0.0
    for bus in range(buses):
        response, own = _HIDDEN_LOAD_RESPONSE * deviation, levels.own_voltage[bus]
        if levels.load_is_measured[bus]:
            moved = abs(size_of(frame[own]) - levels.sizes[own]) if own >= 0 else np.nan
            response = _MEASURED_LOAD_RESPONSE * (min(moved, 1.0) if moved == moved else deviation)
        weights[channels + bus] = (
            levels.loads[bus] * (LOAD_SHARE + response) + levels.load_floors[bus]
        ) ** -2
    for machine in range(len(emf_steps)):
        sigma = levels.emf_floors[machine] + _EMF_RESPONSE * voltage_step + emf_steps[machine]
        weights[channels + buses + machine] = 1 / sigma**2
