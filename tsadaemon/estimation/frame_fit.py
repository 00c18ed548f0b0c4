"""One frame's weighted least squares, with the hypotheses that apply: the kernels of `LiveEstimate`.

Each freed direction is fitted to what the plain estimate leaves, so the gain matrix does not depend on them.
"""

from typing import NamedTuple

import numpy as np

from tsadaemon.arrays import Floats, Ints, Phasors, kernel
from tsadaemon.estimation import least_squares, noise
from tsadaemon.estimation.measurement_model import Rows
from tsadaemon.estimation.stepwise import CHANCE, LARGEST_CURRENT_PU

JUMP = 1.5  # times the usual J + 30: the least that a hypothesis must explain to earn its penalty
_FORGETTING = 0.9  # a frame, of the usual J
_STALE = 1.5  # the gain matrix is factored again once a weight has changed by this factor
_SWING_GROWTH = 3.0  # a frame: with nothing switched, the voltages cannot gather speed faster
IDLE_FRAMES = 2  # in a row, for a unit to count as tripped
# The places in `Past.numbers`.
RESIDUAL, USUAL, _VOLTAGE_STEP, NEXT_VOLTAGE_STEP, DEVIATION, _LAST_DEVIATION = range(6)


class Past(NamedTuple):
    """What the frames so far say of the next."""

    raw: Phasors  # by channel, its last reading
    last: Phasors  # the same, calibrated and turned with the grid
    emfs: Phasors
    emf_steps: Floats
    idle_below: Floats  # by machine
    idle_frames: Ints
    numbers: Floats


class Frame(NamedTuple):
    """The newest frame's estimate."""

    values: Phasors  # by channel, calibrated; NaN where lost or bad
    weights: Floats  # those that `factors` were made with
    factors: Phasors
    residuals: Phasors
    unknowns: Phasors
    turn: Phasors


class Applied(NamedTuple):
    """The network, and the hypotheses on it."""

    coefficients: Phasors
    bad: Ints  # channels
    directions: Ints  # [direction, 2], as in the table of hypotheses
    anomalies: Phasors  # by direction: its estimate in the newest frame
    covariance: Phasors


@kernel
def estimate(
    rows: Rows,
    levels: noise.Levels,
    applied: Applied,
    past: Past,
    frame: Frame,
    raw: Phasors,
    is_switching: bool,
) -> bool:
    values, numbers, count = frame.values, past.numbers, len(applied.directions)
    noise.read_frame(raw, past.raw, levels.gains, levels.voltage_of, values)
    for channel in applied.bad:
        values[channel] = np.nan
    turn, voltage_step, deviation = noise.motion(levels, values, past.last, numbers[_VOLTAGE_STEP])
    if not (count or is_switching):
        voltage_step = min(voltage_step, _SWING_GROWTH * numbers[_VOLTAGE_STEP] + noise.EMF_FLOOR_PU)
        deviation = min(deviation, numbers[_LAST_DEVIATION] + _SWING_GROWTH * voltage_step)
    frame.turn[0], numbers[NEXT_VOLTAGE_STEP], numbers[DEVIATION] = turn, voltage_step, deviation
    weights = np.empty(len(frame.weights))
    noise.weigh(levels, values, voltage_step, deviation, past.emf_steps, weights)
    for row in range(len(weights)):
        if not (weights[row] <= _STALE * frame.weights[row] and frame.weights[row] <= _STALE * weights[row]):
            frame.weights[:] = weights
            least_squares.factor_gain(rows, applied.coefficients, weights, frame.factors)
            break

    # Side 0 is the frame. Each further side is a freed direction, which is then fitted to what side 0 leaves.
    sides = np.zeros((len(weights), 1 + count), np.complex128)
    for channel in range(len(values)):
        sides[channel, 0] = values[channel] if weights[channel] else 0
    for machine in range(len(past.emfs)):
        sides[len(weights) - len(past.emfs) + machine, 0] = past.emfs[machine] * turn
    for k in range(count):
        sides[applied.directions[k, 1], 1 + k] = -1
        if applied.directions[k, 0] >= 0:
            sides[applied.directions[k, 0], 1 + k] = 1
    unknowns = least_squares.fit(rows, applied.coefficients, frame.weights, frame.factors, sides)
    _fit_anomalies(sides, applied.anomalies, applied.covariance)
    total = 0.0
    for row in range(len(weights)):
        value = frame.residuals[row] = _less_anomalies(sides[row], applied.anomalies)
        total += value.real**2 + value.imag**2
    for unknown in range(len(unknowns)):
        frame.unknowns[unknown] = _less_anomalies(unknowns[unknown], applied.anomalies)
    numbers[RESIDUAL] = total
    return bool(total + CHANCE > JUMP * (numbers[USUAL] + CHANCE))


@kernel
def _fit_anomalies(sides: Phasors, anomalies: Phasors, covariance: Phasors) -> None:
    count = len(anomalies)
    right = np.zeros(count, np.complex128)
    covariance[:] = 0
    for i in range(count):
        covariance[i, i] = LARGEST_CURRENT_PU**-2
        for row in range(len(sides)):
            own = np.conj(sides[row, 1 + i])
            right[i] += own * sides[row, 0]
            for j in range(count):
                covariance[i, j] += own * sides[row, 1 + j]
    least_squares.invert(covariance)
    for i in range(count):
        anomalies[i] = 0
        for j in range(count):
            anomalies[i] += covariance[i, j] * right[j]


@kernel
def _less_anomalies(sides: Phasors, anomalies: Phasors) -> complex:
    value = complex(sides[0])
    for k in range(len(anomalies)):
        value -= anomalies[k] * sides[1 + k]
    return value


@kernel
def accept(rows: Rows, applied: Applied, past: Past, frame: Frame, raw: Phasors) -> bool:
    """Returns whether a unit is idle."""
    numbers, turn, machines = past.numbers, frame.turn[0], len(past.emfs)
    noise.remember(raw, past.raw)
    reported = False
    for channel, value in enumerate(frame.values):
        past.last[channel] = value if value == value else past.last[channel] * turn
        reported |= value == value
    if not reported:
        return False
    numbers[USUAL] = max(numbers[RESIDUAL], _FORGETTING * numbers[USUAL])
    numbers[_VOLTAGE_STEP], numbers[_LAST_DEVIATION] = numbers[NEXT_VOLTAGE_STEP], numbers[DEVIATION]
    fell_idle = False
    for machine in range(machines):
        first = rows.first[len(rows.first) - 1 - machines + machine]
        voltage, current = frame.unknowns[rows.unknown[first]], frame.unknowns[rows.unknown[first + 1]]
        emf = voltage + applied.coefficients[first + 1] * current
        past.emf_steps[machine], past.emfs[machine] = noise.size_of(emf - past.emfs[machine] * turn), emf
        is_idle = noise.size_of(current) < past.idle_below[machine]
        past.idle_frames[machine] = past.idle_frames[machine] + 1 if is_idle else 0
        fell_idle |= past.idle_frames[machine] >= IDLE_FRAMES
    return fell_idle


@kernel
def follow(
    rows: Rows,
    levels: noise.Levels,
    applied: Applied,
    past: Past,
    frame: Frame,
    raw: Phasors,
    first: int,
    stop: int,
) -> tuple[int, bool]:
    is_switching = bool(len(applied.directions))
    for row in range(first, stop):
        if estimate(rows, levels, applied, past, frame, raw[row], is_switching):
            return row, False
        if accept(rows, applied, past, frame, raw[row]):
            return row, True
    return stop, False
