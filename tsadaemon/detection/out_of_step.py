"""The out-of-step detector: a pole slip that has happened, and which machines are still in step.

A slip is two rotor angles that have moved 300° further apart than they usually stand, while the voltages
show that the two sides pulled on each other as they passed. An island, a unit running up and a drifting
clock turn without that pull.
"""

from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors, kernel
from tsadaemon.detection.islands import idle_branches
from tsadaemon.detection.rotor_angles import (
    ADRIFT_NS,
    ADRIFT_UNTIL,
    GAP_ENDED,
    IDLE_PU,
    LOADED,
    SEEN,
    TRACKED,
    UNSEEN_NS,
    add_turns,
    angle_measurements,
    measure_directions,
)
from tsadaemon.frames.recording import NS
from tsadaemon.grid.graph import islands
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.simulator import ahead_of_largest_gap
from tsadaemon.stream.ring import Ring

# Beyond the usual spread: the sides oppose each other; they cannot come back; a further turn, unheld.
_OPPOSED, _SLIPPED, _ADRIFT = np.radians(150.0), np.radians(300.0), np.radians(660.0)
_IN_STEP = np.radians(120.0)  # a wider swing may yet end in a slip
_DIP_PU, _REBOUND_PU = 0.8, 0.15  # machines that are joined pull the voltage down as they pass each other
# Far from where they pull, the voltages only beat: they turn at each half revolution, and by this much.
_BEAT_PU, _BEAT_SLACK = 0.03, np.radians(60.0)
_BEATS_FROM, _BEATS_UNTIL = np.radians(45.0), np.radians(1100.0)  # the spreads between which they count
_FORGET_NS = 5 * NS  # in quiet times, the present angles become the usual ones
_FLIP_NS = 55_000_000  # until a slip is well under way, nothing turns by 120° in less

_NOW, _WIDE, _APART = range(3)  # the last row read, the last with a wide spread, and the first past a slip
# Columns of the beats: 1 while falling, the farthest value, the spread there and at the turn before, and how
# many turns have come half a revolution apart.
_FALLING, _FARTHEST, _THERE, _BEFORE, _TURNS = range(5)
_JOINED, _UNJOINED = 1, 2  # whether the voltages showed that nodes which turned apart pull on each other


@dataclass(frozen=True)
class PoleSlip:
    t_ns: int  # when it became certain
    apart_ns: int  # when the angles had moved a revolution apart
    machines: list[int]  # bus numbers of those seen ahead; empty where only buses show it
    all_seen: bool
    pmu: str | None = None  # with no bundle, where it was seen


@kernel
def _rebounds(z: Phasors, voltages: Ints, per_unit: Floats, dips: Floats) -> bool:
    """Note each voltage's lowest value, and say whether one has dipped and come back."""
    found = False
    for k, column in enumerate(voltages):
        v_pu = abs(z[column]) * per_unit[column]
        if 0 < v_pu < dips[k]:
            dips[k] = v_pu
        found |= dips[k] < _DIP_PU and v_pu > dips[k] + _REBOUND_PU
    return found


@kernel
def _count_beats(z: Phasors, voltages: Ints, per_unit: Floats, spread: float, beats: Floats) -> float:
    """The most turns, in time with the spread, that each of two voltages has made."""
    most = second = 0.0
    for k, column in enumerate(voltages):
        v_pu, beat = abs(z[column]) * per_unit[column], beats[k]
        further = (v_pu - beat[_FARTHEST]) * (1 - 2 * beat[_FALLING])
        if v_pu > 0 and further < -_BEAT_PU:
            in_time = abs(beat[_THERE] - beat[_BEFORE] - np.pi) < _BEAT_SLACK
            beat[_TURNS] = beat[_TURNS] + 1 if in_time else 1
            beat[_FALLING], beat[_BEFORE] = 1 - beat[_FALLING], beat[_THERE]
        if v_pu > 0 and not -_BEAT_PU <= further <= 0:
            beat[_FARTHEST], beat[_THERE] = v_pu, spread
        most, second = max(most, beat[_TURNS]), max(second, min(most, beat[_TURNS]))
    return second


@kernel
def _track(
    t: Ints,
    z: Phasors,
    until: int,
    seeing: tuple[Ints, Phasors, Ints, Floats, int],
    memory: tuple[Phasors, Floats, Floats, Floats, Ints, Ints],
    following: bool,
    fault_on: bool,
) -> int:
    """Advance to `until`, or stop at a row at which nodes have turned fully apart, and say how."""
    columns, weights, voltages, per_unit, machines = seeing
    state, turned, dips, beats, clocks, times = memory
    for row in range(np.searchsorted(t, times[_NOW], side="right"), np.searchsorted(t, until, side="right")):
        kept = 1.0 if following else max(1 - (t[row] - times[_NOW]) / _FORGET_NS, 0.0)
        times[_NOW] = t[row]
        dragged = measure_directions(t[row], z[row], columns, weights, per_unit, machines, state, clocks)
        spread = add_turns(t[row], kept, _FLIP_NS, state, turned, clocks)
        if spread > _IN_STEP:
            times[_WIDE] = t[row]
        turns, pulled = 0.0, False
        if spread < _BEATS_FROM:
            beats[:] = 0
        else:
            turns = _count_beats(z[row], voltages, per_unit, spread, beats)
        if spread < _OPPOSED:
            dips[:] = np.inf
        else:
            pulled = _rebounds(z[row], voltages, per_unit, dips)
        if spread <= _SLIPPED:
            times[_APART] = 0
            continue
        times[_APART] = times[_APART] or t[row]
        if pulled or dragged or fault_on or turns >= 3:
            return _JOINED
        # Where nothing stirs there is no need to wait; where the voltages may be beating, wait longer.
        is_still = not (following or turns or dips.min() <= _DIP_PU)
        if is_still or spread > (_BEATS_UNTIL if turns == 2 else _ADRIFT):
            return _UNJOINED
    return 0


@dataclass(frozen=True)
class MachineStates:
    """What is seen of each machine, short of a slip."""

    observed: Flags  # lately, and with no gap since the time that was asked about
    unloaded: Flags  # seen, and carrying no current
    apart: Flags  # in an island, or turning by itself
    swinging_widely: bool


class OutOfStepDetector:
    """Watches a stream's ring all the time, since a slip needs no disturbance before it."""

    def __init__(self, ring: Ring, placement: Placement) -> None:
        self._ring, self._placement = ring, placement
        self._nodes = nodes = angle_measurements(placement)
        voltages = np.flatnonzero(placement.layout.is_voltage)
        bearings, self._turned, self._clocks = nodes.blank_state()
        self._dips, self._beats = np.full(len(voltages), np.inf), np.zeros((len(voltages), 5))
        self._times = np.array([0, -ADRIFT_NS, 0], np.int64)
        self._arguments = (
            (nodes.columns, nodes.weights, voltages, nodes.per_unit, nodes.machines),
            (bearings, self._turned, self._dips, self._beats, self._clocks, self._times),
        )

    def advance(self, until_ns: int, following: bool, fault_on: bool) -> PoleSlip | None:
        """Read the rows up to `until_ns`, stopping at a slip. `following`: a swing is being followed."""
        while how := _track(
            self._ring.t_ns, self._ring.phasors, until_ns, *self._arguments, following, fault_on
        ):
            now_ns = int(self._times[_NOW])
            tracked = now_ns - self._clocks[TRACKED] < UNSEEN_NS // 2
            tracked &= self._clocks[ADRIFT_UNTIL] <= now_ns
            pieces = self._pieces(now_ns)[self._nodes.bus]
            for piece in np.unique(pieces[tracked]) if how == _JOINED else ():
                turned = np.where(tracked & (pieces == piece), self._turned, np.nan)
                if np.nanmax(turned) - np.nanmin(turned) > _SLIPPED:
                    return self._slip(now_ns, turned)
            # They turn apart with nothing joining them: an island, a unit running up, or a clock.
            away = tracked & (abs(self._turned - np.median(self._turned[tracked])) > _SLIPPED / 2)
            self._clocks[ADRIFT_UNTIL, away], self._turned[away] = now_ns + ADRIFT_NS, 0.0
        return None

    def restart(self) -> None:
        """Take the present angles as the usual ones."""
        self._turned[:] = 0.0

    def rejoin(self) -> None:
        """An island has been joined to the rest again, so its machines count as before."""
        self._clocks[ADRIFT_UNTIL], self._times[_WIDE] = 0, 0
        self.restart()

    def forget_dips(self) -> None:
        """The low voltages so far were a fault's, and say nothing of a slip."""
        self._dips[:], self._beats[:] = np.inf, 0

    def idle_before(self, t_ns: int) -> Flags:
        """The machines that were seen to carry no current just before `t_ns`."""
        rows, nodes = self._ring.between(t_ns - NS // 4, t_ns - NS // 20), self._nodes
        columns, weights = nodes.columns[: nodes.machines], nodes.weights[: nodes.machines, :, 1]
        currents = np.where(
            columns[..., 0] >= 0, abs((rows.phasors[:, columns] * weights).sum(axis=-1)), np.nan
        )
        return np.asarray(np.fmax.reduce(currents, axis=(0, 2), initial=np.nan) < IDLE_PU)

    def machine_states(self, since_ns: int) -> MachineStates:
        now_ns, clocks = int(self._times[_NOW]), self._clocks[:, : self._nodes.machines]
        seen = now_ns - clocks[SEEN] < UNSEEN_NS
        pieces = self._pieces(now_ns)[self._placement.case.machine_buses]
        return MachineStates(
            observed=seen & (clocks[GAP_ENDED] <= since_ns),
            unloaded=seen & (now_ns - clocks[LOADED] > UNSEEN_NS),
            apart=(pieces != np.bincount(pieces).argmax()) | (clocks[ADRIFT_UNTIL] > now_ns),
            swinging_widely=bool(now_ns - self._times[_WIDE] < NS),
        )

    def _slip(self, now_ns: int, turned: Floats) -> PoleSlip:
        in_spread = self._placement.case.in_spread
        machines = np.where(in_spread, turned[: self._nodes.machines], np.nan)
        ahead = machines > (np.nanmax(turned) + np.nanmin(turned)) / 2
        if np.fmax.reduce(machines) - np.fmin.reduce(machines) > _OPPOSED:
            ahead = ahead_of_largest_gap(machines)
        buses = self._placement.case.buses_of(ahead)
        return PoleSlip(now_ns, int(self._times[_APART]), buses, not np.isnan(machines[in_spread]).any())

    def _pieces(self, now_ns: int) -> Ints:
        idle, _ = idle_branches(self._placement, self._ring, now_ns)
        return islands(self._placement.case, ~idle)


def is_calm(ring: Ring, now_ns: int, span_ns: int, within: float) -> bool:
    """Whether the voltages have stopped swinging. One faulty channel among several does not count."""
    sizes = abs(ring.between(now_ns - span_ns, now_ns).phasors[:, ring.layout.is_voltage])
    highest, lowest = np.fmax.reduce(sizes, axis=0), np.fmin.reduce(sizes, axis=0)
    swinging, live = np.count_nonzero(lowest < (1 - within) * highest), np.count_nonzero(highest > 0)
    return int(swinging) < min(2, int(live))
