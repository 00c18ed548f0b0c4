"""Garbled and zero-filled values, dropped as they arrive, before the detector or a verdict can read them.

What really happens in a grid shows in several channels. Only earlier rows are consulted, so no frame waits.
A value with two lost ones before it is kept unless it is absurd, so a true lone step costs two frames.
"""

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors, kernel
from tsadaemon.frames.recording import MISSING, NS

_LEAST_VOLTAGE_PU, _LEAST_CURRENT_PU, _LEAST_SHARE = 0.1, 0.5, 0.1
_ALONE = 8.0  # times the largest jump in any other channel of its kind
_SUDDEN = 3.0  # times the channel's own last step, which is large at a slipping machine
_ABSURD_VOLTAGE_PU, _ABSURD_CURRENT_PU = 3.0, 2e3  # more than any fault draws
_STIFF_TIE_PU, _WEAK_TIE_PU = 0.1, 1.0  # of impedance
_FILLING_NS = NS // 2  # zeros that last longer are the reading


@kernel
def _squared(value: complex) -> float:
    return value.real**2 + value.imag**2


@kernel
def _previous(z: Phasors, row: int, column: int, reach: int) -> int:
    """The last row with a value, of so many before `row`; or else the first of them."""
    back = max(row - 1, 0)
    while back > max(row - reach, 0) and z[back, column] != z[back, column]:
        back -= 1
    return back


@kernel
def drop_spikes(t: Ints, z: Phasors, first: int, base: Floats, is_voltage: Flags, pmu_of: Ints) -> None:
    """In place, from row `first` on."""
    jumps = np.empty(len(base))  # per unit, squared
    grew = np.empty(len(base), np.int64)  # 1 or -1, or 0 where the size has hardly changed
    may_go = np.empty(len(base), np.bool_)
    for row in range(max(first, 2), len(t)):
        suspect = False
        for column in range(len(base)):
            near = _previous(z, row, column, 2)
            far = _previous(z, near, column, 3)
            now, last = z[row, column], z[near, column]
            step, trend = now - last, (last - z[far, column]) * ((t[row] - t[near]) / (t[near] - t[far]))
            size, off_course = _squared(step), _squared(step - trend)
            jumps[column] = (off_course if off_course < size else size) / base[column] ** 2
            may_go[column] = size > _LEAST_SHARE**2 * _squared(last) and size > _SUDDEN**2 * _squared(trend)
            grew[column] = (_squared(now) > 1.1 * _squared(last)) - (_squared(last) > 1.1 * _squared(now))
            suspect |= may_go[column]
            limit = base[column] * (_ABSURD_VOLTAGE_PU if is_voltage[column] else _ABSURD_CURRENT_PU)
            if _squared(now) > limit**2 and _is_new_high(t, z, row, column):
                _drop_pmu(z[row], pmu_of, pmu_of[column])
            if is_voltage[column] and z[row, column] == 0:
                _drop_if_filled(t, z, row, column, pmu_of)
        while suspect:
            voltage, current = _lone(z[row], jumps, is_voltage, True), _lone(z[row], jumps, is_voltage, False)
            if voltage >= 0 and may_go[voltage] and not _is_felt(z[row], jumps, grew, pmu_of, voltage):
                _drop_pmu(z[row], pmu_of, pmu_of[voltage])  # the whole frame is in doubt
            elif current >= 0 and may_go[current]:
                z[row, current] = MISSING
            else:
                break


@kernel
def _is_new_high(t: Ints, z: Phasors, row: int, column: int) -> bool:
    """Whether it dwarfs all that the channel has lately read, as one that is only mis-scaled does not."""
    known = False
    for back in range(row - 1, np.searchsorted(t, t[row] - _FILLING_NS) - 1, -1):
        if 2 * abs(z[back, column]) > abs(z[row, column]):
            return False
        known |= z[back, column] == z[back, column]
    return known


@kernel
def _drop_if_filled(t: Ints, z: Phasors, row: int, voltage: int, pmu_of: Ints) -> None:
    """Concentrators write zeros for a frame that did not come."""
    for column in range(len(pmu_of)):
        if pmu_of[column] == pmu_of[voltage] and abs(z[row, column]) > 0:
            return
    for back in range(row - 1, np.searchsorted(t, t[row] - _FILLING_NS) - 1, -1):
        if abs(z[back, voltage]) > 0:
            _drop_pmu(z[row], pmu_of, pmu_of[voltage])
            return


@kernel
def _lone(values: Phasors, jumps: Floats, is_voltage: Flags, voltages: bool) -> int:
    """The voltage or the current that jumped far further than any other, or -1."""
    furthest, most, next_most = -1, -1.0, -1.0
    for column in range(len(values)):
        if is_voltage[column] == voltages and values[column] == values[column] and jumps[column] > next_most:
            next_most = min(most, jumps[column])
            if jumps[column] > most:
                furthest, most = column, jumps[column]
    least = _LEAST_VOLTAGE_PU if voltages else _LEAST_CURRENT_PU
    return furthest if next_most >= 0 and most > max(least**2, _ALONE**2 * next_most) else -1


@kernel
def _is_felt(values: Phasors, jumps: Floats, grew: Ints, pmu_of: Ints, voltage: int) -> bool:
    """Whether a current bears out this voltage: a stiff neighbour's, or its own going the opposite way."""
    for column in range(len(values)):
        if values[column] != values[column] or values[column] == 0:
            continue
        if pmu_of[column] != pmu_of[voltage]:
            if jumps[column] * _STIFF_TIE_PU**2 > jumps[voltage]:
                return True
        elif grew[column] * grew[voltage] < 0 and jumps[column] * _WEAK_TIE_PU**2 > jumps[voltage]:
            return True
    return False


@kernel
def _drop_pmu(values: Phasors, pmu_of: Ints, pmu: int) -> None:
    for column in range(len(values)):
        if pmu_of[column] == pmu:
            values[column] = MISSING
