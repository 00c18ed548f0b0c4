"""Pole slips with no grid to know, seen as an out-of-step relay sees them: from one place.

As two groups of machines pass through 180°, the voltage between them dips smoothly, the current peaks, and
the swing-centre voltage V cos φ changes sign. A stable swing dips too, but turns back the way it came. Far
from the swing centre, or with no current, a slip shows as dips that are too deep or too fast for a swing, or
as a whole turn between two PMUs from one dip to the next.
"""

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors, kernel, widened
from tsadaemon.detection.out_of_step import PoleSlip
from tsadaemon.detection.plain_sags import EDGE_NS, SAG, SUDDEN
from tsadaemon.detection.rotor_angles import magnitude
from tsadaemon.frames.recording import NS
from tsadaemon.stream.ring import Ring

_DIP = 0.1  # of the level: the least fall and rebound that count
_LEVEL_S = 10.0  # the level follows the voltage within about this time: far slower than a slip
_NEAR_CENTRE, _TOO_DEEP = 0.6, 0.5  # of the level. At the swing centre, they are 106° and 120°
_REVERSED = 0.2  # the least cos φ to each side of the dip
_TURN_SLACK = np.radians(60.0)  # of a whole turn, since two dips are not timed exactly
_FRAMES_OF_A_STEP = 1.35  # a step that falls on a frame is shared between two
# A slip's dips come ever faster and stay as deep. A swing's keep their period, or grow shallower.
_FASTER, _AS_DEEP = 0.8, 0.9  # of the period before, and of the first dip's depth
_FASTEST_SWING_NS, _SLOWEST_SLIP_NS = 4 * NS // 10, 3 * NS  # periods: no rotor swings at over 2.5 Hz
_LEVEL, _TOP, _BOTTOM = range(3)  # rows of the state by channel; the bottom is NaN while no dip is on


@kernel
def _find_dip(t: Ints, z: Phasors, is_voltage: Flags, state: Floats, done: Flags, span: Ints) -> bool:
    """Read on from `span[0]` to `span[1]`. Stop where voltages rebound from a dip, and mark them `done`."""
    voltages = np.flatnonzero(is_voltage)
    for row in range(np.searchsorted(t, span[0], side="right"), np.searchsorted(t, span[1], side="right")):
        elapsed_s, span[0], found = (t[row] - t[max(row - 1, 0)]) / NS, t[row], False
        for column in voltages:
            size, level = magnitude(z[row, column]), state[_LEVEL, column]
            done[column] = False
            if not size > 0:
                continue
            if level != level:
                state[_LEVEL, column] = state[_TOP, column] = level = size
            state[_LEVEL, column] += (min(size, 2 * level) - level) * min(elapsed_s / _LEVEL_S, 1.0)
            if state[_BOTTOM, column] != state[_BOTTOM, column]:
                state[_TOP, column] = max(state[_TOP, column], size)
                if size < state[_TOP, column] - _DIP * level:
                    state[_BOTTOM, column] = size
            elif size > state[_BOTTOM, column] + _DIP * level:
                state[_TOP, column], state[_BOTTOM, column] = size, np.nan
                found = done[column] = True
            else:
                state[_BOTTOM, column] = min(state[_BOTTOM, column], size)
        if found:
            return True
    return False


class PlainOutOfStepDetector:
    """Takes the place of `OutOfStepDetector` for `--bundle none`."""

    def __init__(self, ring: Ring) -> None:
        self._ring, self._span = ring, np.zeros(2, np.int64)
        self._state, self._done = np.zeros((3, 0)), np.zeros(0, bool)
        self._dips = dict[int, list[tuple[int, float]]]()  # by channel, the last smooth ones: time and depth

    def advance(self, until_ns: int, following: bool, fault_on: bool) -> PoleSlip | None:
        """Read the rows up to `until_ns`, stopping at a slip."""
        ring, self._span[1] = self._ring, until_ns
        if len(self._done) < (width := len(ring.layout.channels)):
            self._state, self._done = widened(self._state, width), np.zeros(width, bool)
        while _find_dip(ring.t_ns, ring.phasors, ring.layout.is_voltage, self._state, self._done, self._span):
            for column in np.flatnonzero(self._done).tolist():
                if slipped_ns := self._judge(column, now_ns := int(self._span[0])):
                    self._dips.clear()
                    return PoleSlip(now_ns, slipped_ns, [], False, ring.layout.channels[column][0])
        return None

    def restart(self) -> None:
        """The dips are kept: at a slow rate, a slip's first ones may have been told as faults."""

    def forget_dips(self) -> None:
        """A fault's dip is told by its edges, so there is nothing to forget."""

    def _judge(self, column: int, now_ns: int) -> int | None:
        """When the dip that has just rebounded was deepest, if it was a slip."""
        layout, rows = self._ring.layout, self._ring.between(now_ns - _SLOWEST_SLIP_NS, now_ns)
        rows = rows[abs(rows.phasors[:, column]) > 0]
        t, v = rows.t_ns, abs(rows.phasors[:, column]) / self._state[_LEVEL, column]
        as_high = np.flatnonzero(v[:-1] >= v[-1])
        if not len(as_high) or as_high[-1] > len(v) - 3:
            return None
        entry = int(as_high[-1])
        bottom = entry + int(v[entry:].argmin())
        # Back to the top that it fell from.
        turned = np.flatnonzero(v[entry::-1] < np.maximum.accumulate(v[entry::-1]) - _DIP / 2)
        first = entry - int(turned[0]) if len(turned) else 0
        top = first + int(v[first : entry + 1].argmax())
        since_ns, back_ns = t[top:] - t[top], max(EDGE_NS, _FRAMES_OF_A_STEP * np.diff(t).min())
        steepest = (np.interp(since_ns - back_ns, since_ns, v[top:]) - v[top:]).max()
        if steepest > SUDDEN * (v[top] - v[bottom]) or np.diff(t[entry:]).max() > 3 * EDGE_NS:
            self._dips.pop(column, None)
            return None

        currents = rows.phasors[:, ~layout.is_voltage & (layout.pmu_of == layout.pmu_of[column])]
        if v[bottom] < _NEAR_CENTRE and (abs(currents[bottom]) > 0).any():
            current = currents[:, np.nanargmax(abs(currents[bottom]))]
            before, after = np.cos(np.angle(rows.phasors[[entry, -1], column] * current[[entry, -1]].conj()))
            if (
                before * after < 0
                and min(abs(before), abs(after)) > _REVERSED
                and abs(current[bottom]) > abs(current[top])
            ):
                return int(t[bottom])

        dips = [dip for dip in self._dips.get(column, []) if t[bottom] - dip[0] < 2 * _SLOWEST_SLIP_NS]
        self._dips[column] = dips = [*dips[-2:], (int(t[bottom]), float(v[bottom]))]
        periods = np.diff([t_ns for t_ns, _ in dips])
        if len(dips) >= 2 and periods[-1] < _SLOWEST_SLIP_NS:
            (first_ns, first_pu), (second_ns, second_pu) = dips[-2:]
            if max(first_pu, second_pu) < _TOO_DEEP or self._turned_once(first_ns, second_ns):
                return first_ns
        if len(dips) == 3 and 1 - dips[2][1] > _AS_DEEP * (1 - dips[0][1]) and dips[2][1] < SAG:
            return dips[0][0] if periods[1] < max(_FASTER * periods[0], _FASTEST_SWING_NS) else None
        return None

    def _turned_once(self, from_ns: int, to_ns: int) -> bool:
        """Whether any two voltages have turned a revolution against each other in that time."""
        voltages = self._ring.between(from_ns, to_ns).phasors[:, self._ring.layout.is_voltage]
        turns = [np.angle(v[1:] * v[:-1].conj()).sum() for v in (one[abs(one) > 0] for one in voltages.T)]
        return bool(abs(np.ptp(turns) - 2 * np.pi) < _TURN_SLACK)
