"""Kernels that find and time steps in phasor magnitudes.

Switching moves a magnitude within the two cycles of the PMU's filter; rotors move it smoothly. Every test
here rests on that difference. Times are nanoseconds, and rows after `until` are never read, so the answers do
not depend on how much later data has already come. Lost values are stepped over.
"""

import numpy as np

from tsadaemon.arrays import Floats, Ints, Phasors, kernel

NEVER = np.iinfo(np.int64).max
_REACH_NS = 2_500_000_000  # how far back a channel's previous value is looked for
_CALM_RATIO = 3.0  # of a drop to the channel's own wandering just before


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
def _calm(t: Ints, z: Phasors, column: int, row: int, floor: int, cycle: int) -> tuple[float, float]:
    """The mean and the range of the four cycles up to `row`. NaN where there are not two values."""
    low = high = total = _size(z[row, column])
    count, other = 1, _earlier(t, z, column, row, 0, floor)
    while other >= 0 and (count < 2 or t[row] - t[other] < 4.1 * cycle):
        value = _size(z[other, column])
        low, high, total, count = min(low, value), max(high, value), total + value, count + 1
        other = _earlier(t, z, column, other, 0, floor)
    return (total / count, high - low) if count > 1 else (np.nan, np.nan)


@kernel
def find_drop(
    t: Ints, z: Phasors, columns: Ints, after: int, until: int, floor: int, least: float, cycle: int
) -> int:
    """The first instant at which a calm channel has just dropped by the share `least`, or NEVER."""
    for row in range(_rows_to(t, after), _rows_to(t, until)):
        back = row - 1
        while back >= 0 and t[row] - t[back] < 2.4 * cycle:
            back -= 1
        if back < 0 or t[back] < floor:
            continue
        for column in columns:
            now, then = z[row, column], z[back, column]
            steady = now.real**2 + now.imag**2 >= (1 - least) ** 2 * (then.real**2 + then.imag**2)
            if steady or now != now:
                continue
            before = _earlier(t, z, column, row, 2.4 * cycle, floor)
            if before >= 0:
                level, wander = _calm(t, z, column, before, floor, cycle)
                if level - _size(now) > max(least * level, _CALM_RATIO * wander):
                    return int(t[row])
    return NEVER


@kernel
def survey(t: Ints, z: Phasors, onset: int, until: int, floor: int, cycle: int) -> Floats:
    """[(level, wander, lowest, highest, latest), column]: before a drop seen at `onset`, and since."""
    found = np.full((5, z.shape[1]), np.nan)
    row, stop = _rows_to(t, onset) - 1, _rows_to(t, until)
    for column in range(z.shape[1]):
        before = _earlier(t, z, column, row, 2.4 * cycle, floor)
        if before < 0:
            continue
        found[0, column], found[1, column] = _calm(t, z, column, before, floor, cycle)
        for other in range(before + 1, stop):
            value = _size(z[other, column])
            if value == value:
                if not value >= found[2, column]:
                    found[2, column] = value
                if not value <= found[3, column]:
                    found[3, column] = value
                found[4, column] = value
    return found


@kernel
def spans(t: Ints, z: Phasors, columns: Ints, since: int, until: int) -> Floats:
    """Each channel's highest magnitude less its lowest."""
    found = np.zeros(len(columns))
    first, stop = _rows_to(t, since - 1), _rows_to(t, until)
    for k, column in enumerate(columns):
        low, high = np.inf, 0.0
        for row in range(first, stop):
            value = _size(z[row, column])
            if value == value:
                low, high = min(low, value), max(high, value)
        found[k] = max(high - low, 0.0)
    return found


@kernel
def first_values(t: Ints, z: Phasors, since: int, until: int) -> Floats:
    """Each column's first magnitude from `since` on."""
    found = np.full(z.shape[1], np.nan)
    first, stop = _rows_to(t, since - 1), _rows_to(t, until)
    for column in range(z.shape[1]):
        for row in range(first, stop):
            found[column] = _size(z[row, column])
            if found[column] == found[column]:
                break
    return found


@kernel
def crossings(
    t: Ints, z: Phasors, columns: Ints, marks: Floats, sign: float, origin: int, until: int
) -> Floats:
    """[(row before, crossing, row after), column]: times since `origin` of passing `marks` towards `sign`."""
    found = np.full((3, len(columns)), np.nan)
    first, stop = _rows_to(t, origin - 1), _rows_to(t, until)
    for k, column in enumerate(columns):
        for row in range(first, stop):
            beyond = sign * (_size(z[row, column]) - marks[k])
            if beyond >= 0:
                before = _earlier(t, z, column, row, 0, 0)
                before = before if before >= 0 else row
                short = max(sign * (marks[k] - _size(z[before, column])), 1e-30)
                found[0, k], found[2, k] = t[before] - origin, t[row] - origin
                found[1, k] = found[0, k] + short / (short + beyond) * (t[row] - t[before])
                break
    return found


@kernel
def silence(t: Ints, z: Phasors, columns: Ints, at: int, until: int) -> int:
    """How long around the instant `at` none of the channels had a value."""
    row, stop = _rows_to(t, at), _rows_to(t, until)
    last, following = at - _REACH_NS, until
    for column in columns:
        before, after = (
            _earlier(t, z, column, min(row, stop - 1), 0, 0),
            _later(t, z, column, row - 1, 0, stop),
        )
        last = max(last, t[before]) if before >= 0 else last
        following = min(following, t[after]) if after >= 0 else following
    return following - last


@kernel
def find_stop(
    t: Ints, z: Phasors, columns: Ints, marks: Floats, floor: int, after: int, until: int, cycle: int
) -> int:
    """The first instant at which a strong current has just fallen below its mark, or NEVER."""
    for row in range(_rows_to(t, after), _rows_to(t, until)):
        for k, column in enumerate(columns):
            value = z[row, column]
            if 0 < value.real**2 + value.imag**2 < marks[k] ** 2:  # exact zeros stand for lost frames
                before = _earlier(t, z, column, row, 1.9 * cycle, floor)
                if before >= 0 and _size(z[before, column]) > 100 * marks[k]:
                    return int(t[row])
    return NEVER


@kernel
def _surge(t: Ints, z: Phasors, column: int, row: int, sign: float, start: int, cycle: int) -> float:
    """How far a channel went in the direction `sign` in the last two cycles, beyond its trend before them."""
    value = sign * _size(z[row, column])
    back = _earlier(t, z, column, row, 2.4 * cycle, start + cycle)
    if back < 0:  # the fault's first edge is too close to show a trend
        surge, other = 0.0, _earlier(t, z, column, row, 0, start)
        while other >= 0:
            surge = max(surge, value - sign * _size(z[other, column]))
            other = _earlier(t, z, column, other, 0, start)
        return surge
    surge = value - sign * _size(z[back, column])
    further = _earlier(t, z, column, back, 0.9 * cycle, start + cycle)
    if further >= 0:
        slope = sign * (_size(z[back, column]) - _size(z[further, column])) / (t[back] - t[further])
        surge -= max(slope, 0.0) * (t[row] - t[back])
    return max(surge, 0.0)


@kernel
def find_surge(
    t: Ints,
    z: Phasors,
    columns: Ints,
    steps: Floats,
    scale: Floats,
    share: float,
    start: int,
    after: int,
    until: int,
    cycle: int,
) -> int:
    """The first instant at which the channels have together made `share` of the signed `steps`, or NEVER.

    A channel's say goes with its step in units of `scale`.
    """
    says = np.abs(steps / scale)
    for row in range(_rows_to(t, after), _rows_to(t, until)):
        moved = present = 0.0
        for k, column in enumerate(columns):
            if z[row, column] == z[row, column]:
                moved += says[k] * _surge(t, z, column, row, np.sign(steps[k]), start, cycle) / abs(steps[k])
                present += says[k]
        if moved > share * max(present, 0.3 * says.sum()):
            return int(t[row])
    return NEVER


@kernel
def steepest(t: Ints, z: Phasors, columns: Ints, sign: float, since: int, until: int) -> Floats:
    """[(middle, change), column] of the fastest move in the direction `sign`, timed from `since`."""
    found = np.zeros((2, len(columns)))
    first, stop = _rows_to(t, since), _rows_to(t, until)
    for k, column in enumerate(columns):
        fastest = 0.0
        for row in range(first, stop):
            before = _earlier(t, z, column, row, 0, 0)
            if before >= 0:
                change = sign * (_size(z[row, column]) - _size(z[before, column]))
                if change / (t[row] - t[before]) > fastest:
                    fastest = change / (t[row] - t[before])
                    found[0, k], found[1, k] = (t[row] - since + t[before] - since) / 2, change
    return found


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
        total, moment = total + 2e-3, moment + 2e-3 * (last_low + first_high) / 2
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


@kernel
def time_each(
    t: Ints, z: Phasors, columns: Ints, sign: float, since: int, floor: int, until: int, cycle: int
) -> Floats:
    """How long after `since` each channel made its own steepest step. NaN where lost frames hide that."""
    found: Floats = steepest(t, z, columns, sign, since, until)[0]
    for k in range(len(columns)):
        guess = since + int(found[k])
        shift, height, sharpness = fit_steps(t, z, columns[k : k + 1], sign, guess, floor, until, cycle)[:, 0]
        hidden = silence(t, z, columns[k : k + 1], guess, until) > 2.5 * cycle and sharpness < 4e-3
        found[k] = found[k] + shift if height > 0 and not hidden else np.nan
    return found
