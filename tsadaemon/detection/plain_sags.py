"""Voltage sags on any PMUs, with no grid to know: the dips of IEC 61000-4-30, on a sliding reference.

A sag begins when a voltage falls under 0.9 of its own level, and is over when that voltage is back above it.
It also ends when the current that fed it stops, or when a step of recovery is followed by a swing, since
neither a line-side transformer nor a swinging grid need come back to its level.
"""

from dataclasses import dataclass, replace

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors, kernel, widened
from tsadaemon.detection.disturbance import Disturbance, Findings
from tsadaemon.detection.edges import time_step
from tsadaemon.detection.rotor_angles import magnitude
from tsadaemon.frames.recording import NS
from tsadaemon.stream.ring import Ring

SAG = 0.9  # of the level before
CYCLE_NS = NS // 55  # near enough to both 50 and 60 Hz
EDGE_NS = 5 * CYCLE_NS // 2  # a PMU's filter has passed a step within this
SUDDEN = 0.6  # of a change, made within one edge
_STEADY, _LEVEL_S = 0.02, 0.3  # the level follows a voltage that is this near, within about this time
_PATIENCE_NS = 5 * NS  # a voltage that stays away this long has a new level
_DEAD, _FEEDING = 0.1, 1.5  # of the level: a dead transformer's voltage, and a current that feeds a fault
_STILL_ON_NS = 4 * NS // 10  # a fault that lasts this long is reported before it ends
_NEXT_DIP_NS = 3 * NS // 2  # a smooth dip waits this long, since it may be the first of a slip
_SHORTEST_NS = 13 * CYCLE_NS // 10  # no breaker or fuse is quicker, so a shorter sag is a glitch
_DEEP = 0.7  # of the level: with no current to show it, no switching or tap change sags so far
_STOPPED = 0.25  # of its rise: a fault current that falls this far has been interrupted
_RECOVERY_STEP = 0.3  # of the sag's depth: a rise of this much within an edge is a breaker's opening
_LEVEL, _LAST, _AWAY_S = range(3)  # rows of the state by channel


@kernel
def _find_sag(t: Ints, z: Phasors, is_voltage: Flags, state: Floats, after_ns: int, until_ns: int) -> int:
    """Follow the levels, up to the first frame at which a voltage falls into a sag; or give 0."""
    voltages = np.flatnonzero(is_voltage)
    for row in range(np.searchsorted(t, after_ns, side="right"), np.searchsorted(t, until_ns, side="right")):
        elapsed_s, found = (t[row] - t[max(row - 1, 0)]) / NS, False
        back = max(np.searchsorted(t, t[row] - EDGE_NS, side="right") - 1, 0)
        for column in voltages:
            size, level, last = magnitude(z[row, column]), state[_LEVEL, column], state[_LAST, column]
            if not size > 0:  # lost, or filled with zeros
                continue
            if size < SAG * level:  # it has just crossed, or dropped again while it was low
                found |= SAG * level <= last or size < SAG * abs(z[back, column]) <= last
            state[_LAST, column] = size
            if abs(size - level) < _STEADY * level:
                state[_LEVEL, column] += (size - level) * min(elapsed_s / _LEVEL_S, 1.0)
                state[_AWAY_S, column] = 0
            elif abs(size - last) < _STEADY * size:
                state[_AWAY_S, column] += elapsed_s
                if not (found or state[_AWAY_S, column] < _PATIENCE_NS / NS):
                    state[_LEVEL, column], state[_AWAY_S, column] = size, 0
        if found:
            return int(t[row])
    return 0


@dataclass(frozen=True)
class _Sag:
    """What the rows from just before a sag's onset say of it so far."""

    fault: Disturbance
    is_sudden: bool
    is_certain: bool  # a fault even if it never ends, and not a failed transformer
    is_nothing: bool  # a glitch, or a dead transformer


class PlainSagDetector:
    """A `Detector` for `--bundle none`. Each sag is a fault, with no place."""

    in_service = None
    timing_edge = False

    def __init__(self, ring: Ring, from_ns: int) -> None:
        self._ring = ring
        self.rearm(from_ns)

    def rearm(self, from_ns: int) -> None:
        self.now_ns, self._state = from_ns, np.zeros((3, 0))
        self._onset_ns = self._floor_ns = self._swinging_until_ns = 0
        self._level: Floats = np.zeros(0)  # by channel, before the onset
        self._told_on = False
        self._smooth_dip: Disturbance | None = None

    @property
    def busy(self) -> bool:
        return bool(self._onset_ns or self._smooth_dip)

    def advance(self, until_ns: int, ended: bool = False) -> Findings | None:
        ring = self._ring
        if self._state.shape[1] < len(ring.layout.channels):
            self._state = widened(self._state, len(ring.layout.channels))
        while self.now_ns < until_ns:
            step_ns = (ring.first_from(self.now_ns + 1) or until_ns) if self.busy else until_ns
            onset_ns = _find_sag(
                ring.t_ns, ring.phasors, ring.layout.is_voltage, self._state, self.now_ns, step_ns
            )
            self.now_ns = onset_ns or step_ns
            if onset_ns and not self._onset_ns:
                self._onset_ns, self._level, self._told_on = onset_ns, self._state[_LEVEL].copy(), False
            if findings := self._follow(ended=False):
                return findings
        return self._follow(ended) if ended else None

    def _follow(self, ended: bool) -> Findings | None:
        dip = self._smooth_dip
        if dip and (ended or self.now_ns > dip.last_ns + (_PATIENCE_NS if self._onset_ns else _NEXT_DIP_NS)):
            self._smooth_dip = None
            return Findings(dip.t_ns, (dip,))
        if not self._onset_ns or (self.now_ns < self._onset_ns + EDGE_NS and not ended):
            return None
        sag = self._examine(ended)
        fault, lasted_ns = sag.fault, self.now_ns - self._onset_ns
        if fault.is_on and not (ended or lasted_ns > _PATIENCE_NS):
            if not sag.is_certain or self._told_on or lasted_ns < _STILL_ON_NS:
                return None
            self._told_on = True
            return Findings(fault.t_ns - EDGE_NS, (fault,))

        if dip and sag.is_sudden:  # it came first, and this sag will be examined again
            self._smooth_dip = None
            return Findings(dip.t_ns, (dip,))
        was_swinging = self._onset_ns < self._swinging_until_ns
        self._onset_ns, self._floor_ns = 0, fault.clear_ns or self.now_ns
        if not self._told_on and (sag.is_nothing or (fault.is_on and not sag.is_certain)):
            return None
        self._swinging_until_ns = self.now_ns + _PATIENCE_NS
        if sag.is_sudden or self._told_on:
            return Findings(fault.t_ns - EDGE_NS, (fault,))
        if not was_swinging:
            self._smooth_dip = fault
        return self._follow(ended) if ended else None

    def _examine(self, ended: bool) -> _Sag:
        ring, layout, width = self._ring, self._ring.layout, len(self._level)
        frame_ns = self._onset_ns - int(ring.t_ns[max(int(ring.t_ns.searchsorted(self._onset_ns)) - 1, 0)])
        rows = ring.between(
            max(self._onset_ns - NS, min(self._floor_ns, self._onset_ns) - frame_ns), self.now_ns
        )
        sizes = abs(rows.phasors[:, :width])
        sizes[sizes == 0] = np.nan
        shares = sizes / self._level
        lowest = np.fmin.reduce(shares[rows.t_ns >= self._onset_ns], axis=0)
        # A voltage that dies later, as on the line side of a breaker, does not show the sag's depth.
        early = np.fmin.reduce(shares[abs(rows.t_ns - self._onset_ns - EDGE_NS // 2) <= EDGE_NS], axis=0)
        is_low = shares[rows.t_ns.searchsorted(self._onset_ns)] < 1 - _STEADY
        column = int(np.argmin(np.where(is_low, np.where(early < SAG, lowest, early), np.inf)))
        known = np.isfinite(shares[:, column])
        t, v = rows.t_ns[known], shares[known, column]
        pmu_of = layout.pmu_of[:width]
        currents = np.flatnonzero(~layout.is_voltage[:width] & (pmu_of == pmu_of[column]))
        onset = int(t.searchsorted(self._onset_ns))
        feeding = _feeding_current(t, sizes[known][:, currents], self._onset_ns)

        def timed(guess_ns: int, sign: float, floor_ns: int, channel: int = column) -> int:
            span = (sign, int(guess_ns), floor_ns, self.now_ns, CYCLE_NS)
            return round(time_step(ring.t_ns, ring.phasors, np.array([channel]), np.ones(1), *span)[0], -3)

        end = _end_of(t, v, onset, None if feeding is None else sizes[known, currents[feeding]], ended)
        depth = float(v[onset : max(end[0], onset + 1) if end else len(v)].min())
        half = (1 + depth) / 2
        bottom = onset + int(np.argmax(v[onset:] <= min(half, SAG)))
        start = bottom - int(np.argmax(v[bottom::-1] > half)) + 1 if (v[:bottom] > half).any() else onset
        changes = _changes_within_edge(t, v)
        # A fault may sink on after its step. In a swinging grid, the step must be most of the whole sag.
        first_depth = (
            depth if self._onset_ns < self._swinging_until_ns else min(v[bottom : bottom + 3].min(), SAG)
        )
        is_sudden = -changes[t <= t[bottom] + EDGE_NS][max(start - 1, 0) :].min() > SUDDEN * (1 - first_depth)
        start_ns = _crossing(t, v, start, half)
        start_ns = timed(start_ns, -1.0, self._floor_ns) if is_sudden else round(start_ns, -3)
        fault = Disturbance("fault", start_ns, depth_pu=depth)
        if end:
            row, how = end
            clear_ns = _crossing(t, v, row, half) if how == "slowly" else int(t[row - 1] + t[row]) // 2
            if how == "current" and feeding is not None:
                clear_ns = timed(clear_ns, -1.0, start_ns, currents[feeding])
            elif how == "step":
                clear_ns = timed(clear_ns, 1.0, start_ns)
            fault = replace(fault, clear_ns=max(round(clear_ns, -3), start_ns))

        # A sag that came in stages is told from a swing by the step that ends it.
        is_sudden |= changes[bottom:].max() > SUDDEN * (1 - depth)
        is_fed = feeding is not None
        is_witnessed = len(set(pmu_of[early < 1 - _STEADY].tolist())) > 1
        is_dead = depth < _DEAD and len(currents) > 0 and not is_fed
        is_glitch = fault.clear_ns is not None and fault.clear_ns - start_ns < _SHORTEST_NS
        is_certain = is_sudden and not is_dead and (is_fed or (is_witnessed and depth < _DEEP))
        return _Sag(fault, bool(is_sudden), bool(is_certain), is_glitch or is_dead)


def _changes_within_edge(t: Ints, values: Floats) -> Floats:
    """Each value less the one an edge before it."""
    return np.asarray(values - values[np.maximum(t.searchsorted(t - EDGE_NS, "right") - 1, 0)])


def _feeding_current(t: Ints, currents: Floats, onset_ns: int) -> int | None:
    """Of [row, current], the one that rose most with the sag, if any rose enough."""
    before = currents[: max(int(t.searchsorted(onset_ns - EDGE_NS, "right")), 1)][-8:]
    during = currents[(t >= onset_ns) & (t <= onset_ns + EDGE_NS)]
    rises = np.fmax.reduce(during, axis=0) - _FEEDING * np.fmax.reduce(before, axis=0)
    return int(np.nanargmax(rises)) if (rises > 0).any() else None


def _end_of(t: Ints, v: Floats, onset: int, current: Floats | None, ended: bool) -> tuple[int, str] | None:
    """The row at which the sag ended, and how; None while that cannot be told."""
    lowest = np.minimum.accumulate(np.where(np.arange(len(v)) < onset, 1.0, v))
    settled = (np.arange(len(v)) > onset) & ((t <= t[-1] - EDGE_NS) | ended)  # rows with a far side
    is_back = settled & (v >= np.maximum(SAG, (1 + lowest) / 2))
    back = int(is_back.argmax()) if is_back.any() else None
    if current is not None:
        usual = np.fmin.reduce(current[: onset + 1])
        highest = np.fmax.accumulate(np.where(np.arange(len(v)) < onset, usual, current))
        stopped = settled & (current - usual < _STOPPED * (highest - usual))
        stopped &= -_changes_within_edge(t, current) > SUDDEN / 2 * (highest - usual)
        if stopped.any() and (back is None or t[back] > t[stopped.argmax()] + EDGE_NS):
            row = int(stopped.argmax())
            if not (_changes_within_edge(t, v)[row:][:3] > _RECOVERY_STEP * (1 - lowest[row])).any():
                return _steepest(t, -current, row), "current"

    rises = _changes_within_edge(t, v) / np.maximum(1 - lowest, 1 - SAG)
    if back is not None:
        near = np.flatnonzero(abs(t - t[back]) <= EDGE_NS)
        risen = rises[near] * (1 - lowest[near])
        if (risen > SUDDEN * (1 - v[near] + risen)).any():
            return _steepest(t, v, back), "step"
    # A step that leaves the voltage low is one stage of the fault if it then stands still, and else its end.
    steps = np.flatnonzero(settled & (rises > _RECOVERY_STEP) & (t <= t[-1 if back is None else back]))
    if len(steps):
        row = _steepest(t, v, int(steps[-1]))
        after = v[(t > t[row] + EDGE_NS) & (t <= t[-1] - 2 * EDGE_NS)]
        if back is not None or (len(after) and np.ptp(after) > 2 * _STEADY):
            return row, "step"
    if back is None:
        return None
    return back - int(np.argmax(v[back::-1] < (1 + lowest[back]) / 2)) + 1, "slowly"


def _steepest(t: Ints, values: Floats, row: int) -> int:
    """The row that ends the fastest rise within an edge of `row`."""
    near = np.flatnonzero((abs(t - t[row]) <= EDGE_NS) & (t > t[0]))
    return int(near[np.nan_to_num(values[near] - values[near - 1]).argmax()])


def _crossing(t: Ints, values: Floats, row: int, mark: float) -> int:
    """When the values passed `mark`, between `row` and the one before."""
    if row == 0 or values[row] == values[row - 1]:
        return int(t[row])
    share = np.clip((mark - values[row - 1]) / (values[row] - values[row - 1]), 0, 1)
    return int(t[row - 1]) + int(share * (t[row] - t[row - 1]))
