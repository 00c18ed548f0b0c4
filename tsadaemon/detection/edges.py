"""Times a step in phasor magnitudes between frames, from the known shape of the PMU filter's step response.

Times are nanoseconds, and rows after `until` are never read, so the answers do not depend on how much later
data has already come. Lost values are stepped over.
"""

import numpy as np

from tsadaemon.arrays import Floats, Ints, Phasors, kernel

_REACH_NS = 2_500_000_000  # how far back a channel's previous value is looked for
_MIDWAY = 4e-4  # the weight of the guess that a step lay midway between the frames around it


@kernel
def _size(value: complex) -> float:
    return float(np.sqrt(np.float64(value.real) ** 2 + np.float64(value.imag) ** 2))


@kernel
def _rows_to(t: Ints, until: float) -> int:
    return int(np.searchsorted(t, np.int64(until), side="right"))


@kernel
def _earlier(t: Ints, z: Phasors, column: int, row: int, gap: float, floor: int) -> int:
    """The last row with a value that is at least `gap` before `row` and not before `floor`, or -1."""
    for other in range(row - 1, -1, -1):
        if t[other] < floor or t[row] - t[other] > _REACH_NS:
            break
        if t[row] - t[other] >= gap and z[other, column] == z[other, column]:
            return other
    return -1


@kernel
def _later(t: Ints, z: Phasors, column: int, row: int, gap: float, stop: int) -> int:
    for other in range(row + 1, stop):
        if t[other] - t[row] >= gap and z[other, column] == z[other, column]:
            return other
    return -1


@kernel
def weighted_median(values: Floats, weights: Floats) -> float:
    """NaN where nothing has weight."""
    usable = (weights > 0) & (values == values)
    if not usable.any():
        return np.nan
    order = np.argsort(values[usable])
    running = np.cumsum(weights[usable][order])
    return float(values[usable][order[np.searchsorted(running, running[-1] / 2)]])


@kernel
def _side(t: Ints, z: Phasors, column: int, near: int, far: int, at: int, sign: float) -> tuple[float, float]:
    """The line through two rows: its value at the instant `at`, and its slope if that runs with `sign`."""
    value = _size(z[near, column])
    slope = (value - _size(z[far, column])) / (t[near] - t[far]) if far >= 0 else 0.0
    slope = slope if sign * slope > 0 else 0.0
    return value + slope * (at - t[near]), slope


@kernel
def fit_steps(
    t: Ints, z: Phasors, columns: Ints, sign: float, guess: int, floor: int, until: int, cycle: int
) -> Floats:
    """[(time since `guess`, height, sharpness), column] of a step in the direction `sign`, on a slope.

    The filter's response to a step is a known S-curve, so each value on the step tells how long before or
    after it that value was taken. `sharpness` is how much those values tell: near 0 where none is on it.
    """
    found = np.zeros((3, len(columns)))
    stop, skirt = _rows_to(t, until), int(1.2 * cycle)
    first, last = min(_rows_to(t, guess - skirt), stop - 1), _rows_to(t, guess + skirt - 1) - 1
    for k, column in enumerate(columns):
        before, after = _earlier(t, z, column, first, 0, floor + cycle), _later(t, z, column, last, 0, stop)
        if before < 0:  # a short fault: its deepest value stands for the level that was never reached
            for row in range(_rows_to(t, floor), _rows_to(t, guess)):
                if z[row, column] == z[row, column] and (
                    before < 0 or sign * _size(z[row, column]) < sign * _size(z[before, column])
                ):
                    before = row
        if after < 0:  # the data ends on the step
            lost = z[stop - 1, column] != z[stop - 1, column]
            after = _earlier(t, z, column, stop - 1, 0, guess) if lost else stop - 1
        if before < 0 or after <= before:
            continue
        further = _earlier(t, z, column, before, 0.8 * cycle, floor + cycle)
        old, old_slope = _side(t, z, column, before, further, guess, sign)
        new, new_slope = _side(
            t, z, column, after, _later(t, z, column, after, 0.8 * cycle, stop), guess, sign
        )
        if new < 0.02 * old and old < 0.8 * _size(z[before, column]):  # that slope was the other end opening
            old, old_slope = _size(z[before, column]), 0.0
        height = sign * (new - old)
        if not height > 0:
            continue
        total = moment = 0.0
        last_low, first_high = t[before] - guess, t[after] - guess
        for row in range(before + 1, after):
            since = t[row] - guess
            low, high = old + old_slope * since, new + new_slope * since
            share = min(max((_size(z[row, column]) - low) / (high - low), 0.0), 1.0)
            if z[row, column] != z[row, column]:
                continue
            if share < 0.5:
                last_low = since
            else:
                first_high = min(first_high, since)
            # One side is known better: before the step, as after it things settle, unless it ends at zero.
            doubt = 1 + 5 * (1 - share if new < 0.02 * old else share)
            slope = np.sqrt(2 * min(share, 1 - share))
            weight = max(slope**2 - 0.02, 0.0) / doubt**2
            total += weight
            moment += weight * (since - np.sign(share - 0.5) * (1 - slope) * cycle)
        total, moment = total + _MIDWAY, moment + _MIDWAY * (last_low + first_high) / 2
        found[0, k], found[1, k], found[2, k] = moment / total, height, total
    return found


@kernel
def time_step(
    t: Ints,
    z: Phasors,
    columns: Ints,
    scale: Floats,
    sign: float,
    guess: int,
    floor: int,
    until: int,
    cycle: int,
) -> tuple[int, float]:
    """When the channels together stepped, near `guess`, and their summed height in units of `scale`."""
    for _ in range(2):
        found = fit_steps(t, z, columns, sign, guess, floor, until, cycle)
        shift = weighted_median(found[0], (found[1] / scale) ** 2 * found[2])
        if shift == shift:
            guess += int(shift)
    return guess, float((found[1] / scale).sum())
