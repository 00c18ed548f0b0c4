"""Rotor angles estimated from the measurements: a slip that has happened, and who is still in step.

Only changes of angle are used, so a fixed clock error or a phase shift does not matter.
"""

from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors, kernel
from tsadaemon.detection.sights import sights_of
from tsadaemon.frames.recording import NS
from tsadaemon.grid.graph import islands
from tsadaemon.grid.placement import BRANCH_CURRENT, Placement
from tsadaemon.grid.simulator import ahead_of_largest_gap
from tsadaemon.stream.ring import Ring
from tsadaemon.words import name_machines

# Beyond the usual spread.
_OPPOSED, _SLIPPED, _ADRIFT = np.radians(150.0), np.radians(300.0), np.radians(660.0)
_IN_STEP = np.radians(120.0)
_DIP_PU, _REBOUND_PU = 0.8, 0.15  # machines that are joined pull the voltage down as they pass each other
# Far from where they pull, the voltages only beat: they turn at each half revolution, and by this much.
_BEAT_PU, _BEAT_SLACK = 0.03, np.radians(60.0)
_BEATS_FROM, _BEATS_UNTIL = np.radians(45.0), np.radians(1100.0)
_IDLE = 0.02  # of a machine's rating, or of the system base for a branch
_FORGET_NS = 5 * NS  # in quiet times, the present angles become the usual ones
_ADRIFT_NS = 10 * NS
_UNSEEN_NS = NS // 2
_FLIP_NS = 55_000_000  # until a slip is well under way, nothing turns by 120° in less

_SEEN, _LOADED, _GAP_ENDED, _ADRIFT_UNTIL, _OWN_PMU, _TRACKED = range(6)  # rows of the clocks, in data time
# Rows of the state: against the others, as last measured, and in this frame.
_BEARING, _EMF, _POINTS = range(3)
_NOW, _WIDE, _APART = range(3)  # the last row read, the last with a wide spread, and the first past a slip
# Columns of the beats: 1 while falling, the farthest value, the spread there and at the turn before, and how
# many turns have come half a revolution apart.
_FALLING, _FARTHEST, _THERE, _BEFORE, _TURNS = range(5)
_JOINED, _UNJOINED = 1, 2  # whether the voltages showed that nodes which turned apart pull on each other


@dataclass(frozen=True)
class Slip:
    t_ns: int  # when it became certain
    apart_ns: int  # when the angles had moved a revolution apart
    machines: list[int]  # bus numbers of those seen ahead; empty where only buses show it
    all_seen: bool


@kernel
def _look(
    now_ns: int,
    z: Phasors,
    columns: Ints,
    weights: Phasors,
    per_unit: Floats,
    machines: int,
    state: Phasors,
    clocks: Ints,
) -> bool:
    """Set where each node that is seen and connected points. Says whether a machine is being dragged down."""
    dragged = False
    for node in range(len(columns)):
        state[_POINTS, node] = 0
        for sight in range(2 if now_ns - clocks[_OWN_PMU, node] > _UNSEEN_NS // 2 else 1):
            if columns[node, sight, 0] < 0:
                continue
            v, i = z[columns[node, sight, 0]], z[columns[node, sight, 1]]
            emf = weights[node, sight, 0, 0] * v + weights[node, sight, 0, 1] * i
            size = np.sqrt(emf.real**2 + emf.imag**2)
            v_pu = np.sqrt(v.real**2 + v.imag**2) * per_unit[columns[node, sight, 0]]
            if not (size > 0.3 and v_pu > 0.02):  # lost, dead, or too small to have an angle
                continue
            if emf != state[_EMF, node]:  # a frozen PMU sees nothing
                if now_ns - clocks[_SEEN, node] > _UNSEEN_NS:
                    clocks[_GAP_ENDED, node] = now_ns
                clocks[_SEEN, node], state[_EMF, node] = now_ns, emf
            if sight == 0:
                clocks[_OWN_PMU, node] = now_ns
            current = weights[node, sight, 1, 0] * v + weights[node, sight, 1, 1] * i
            loading = np.sqrt(current.real**2 + current.imag**2)
            if node >= machines or loading > _IDLE:
                clocks[_LOADED, node], state[_POINTS, node] = now_ns, emf * (1 / size)
            dragged |= node < machines and loading > 1.2 and v_pu < 0.6
            break
    return dragged


@kernel
def _turn(now_ns: int, kept: float, state: Phasors, turned: Floats, clocks: Ints) -> float:
    """Add each node's turn against the others since it was last seen. Gives the spread of those in step."""
    common = 0j
    for node in range(len(turned)):
        common += state[_POINTS, node] * np.conj(state[_BEARING, node])
    back = np.conj(common) * (1 / abs(common)) if abs(common) > 0 else 1 + 0j
    low, high = np.inf, -np.inf
    for node in range(len(turned)):
        turned[node] *= kept
        if state[_POINTS, node] != 0:
            bearing = state[_POINTS, node] * back
            move = bearing * np.conj(state[_BEARING, node])
            unseen_ns = now_ns - clocks[_TRACKED, node]
            if move.real < -0.5 and unseen_ns < _FLIP_NS:
                pass  # an angle that flips over and back would add up to a revolution
            elif unseen_ns > 2 * _UNSEEN_NS:
                turned[node] = 0.0
            else:  # a small angle is its own sine, which saves most of the time in quiet data
                turned[node] += move.imag if move.real > 0.9999 else np.arctan2(move.imag, move.real)
            state[_BEARING, node], clocks[_TRACKED, node] = bearing, now_ns
        if now_ns < clocks[_ADRIFT_UNTIL, node]:
            if abs(turned[node]) > np.pi / 2:
                turned[node], clocks[_ADRIFT_UNTIL, node] = 0.0, now_ns + _ADRIFT_NS
        elif now_ns - clocks[_TRACKED, node] < _UNSEEN_NS // 2:
            low, high = min(low, turned[node]), max(high, turned[node])
    return high - low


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
        dragged = _look(t[row], z[row], columns, weights, per_unit, machines, state, clocks)
        spread = _turn(t[row], kept, state, turned, clocks)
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


class Rotors:
    """Watches a stream's ring all the time, since a slip needs no fault before it."""

    def __init__(self, ring: Ring, placement: Placement) -> None:
        self._ring, self._placement, self._sights = ring, placement, sights_of(placement)
        sights, nodes = self._sights, len(self._sights.bus)
        self._machines = len(placement.case.machines)
        self._turned, self._dips = np.zeros(nodes), np.full(len(sights.voltages), np.inf)
        self._clocks = np.full((6, nodes), -_ADRIFT_NS, np.int64)
        self._times = np.array([0, -_ADRIFT_NS, 0], np.int64)
        seeing = (sights.columns, sights.weights, sights.voltages, sights.per_unit, self._machines)
        self._beats, bearings = np.zeros((len(sights.voltages), 5)), np.zeros((3, nodes), np.complex128)
        state = (bearings, self._turned, self._dips, self._beats, self._clocks, self._times)
        self._arguments = (seeing, state)

    def advance(self, until_ns: int, following: bool, fault_on: bool) -> Slip | None:
        """Read the rows up to `until_ns`, stopping at a slip. `following`: an event is open."""
        while how := _track(
            self._ring.t_ns, self._ring.phasors, until_ns, *self._arguments, following, fault_on
        ):
            now_ns = int(self._times[_NOW])
            tracked = now_ns - self._clocks[_TRACKED] < _UNSEEN_NS // 2
            tracked &= self._clocks[_ADRIFT_UNTIL] <= now_ns
            pieces = self._pieces(now_ns)[self._sights.bus]
            for piece in np.unique(pieces[tracked]) if how == _JOINED else ():
                turned = np.where(tracked & (pieces == piece), self._turned, np.nan)
                if np.nanmax(turned) - np.nanmin(turned) > _SLIPPED:
                    return self._slip(now_ns, turned)
            # They turn apart with nothing joining them: an island, a unit running up, or a clock.
            away = tracked & (abs(self._turned - np.median(self._turned[tracked])) > _SLIPPED / 2)
            self._clocks[_ADRIFT_UNTIL, away], self._turned[away] = now_ns + _ADRIFT_NS, 0.0
        return None

    def restart(self) -> None:
        """Take the present angles as the usual ones."""
        self._turned[:] = 0.0

    def forget_dips(self) -> None:
        """The low voltages so far were a fault's, and say nothing of a slip."""
        self._dips[:], self._beats[:] = np.inf, 0

    def idle_before(self, t_ns: int) -> Flags:
        """The machines that were seen to carry no current just before `t_ns`."""
        rows, sights = self._ring.between(t_ns - NS // 4, t_ns - NS // 20), self._sights
        columns, weights = sights.columns[: self._machines], sights.weights[: self._machines, :, 1]
        currents = np.where(
            columns[..., 0] >= 0, abs((rows.phasors[:, columns] * weights).sum(axis=-1)), np.nan
        )
        return np.asarray(np.fmax.reduce(currents, axis=(0, 2), initial=np.nan) < _IDLE)

    def trouble(self, running: Flags) -> str | None:
        """What is seen to have gone wrong with the machines, short of a slip."""
        now_ns, clocks = int(self._times[_NOW]), self._clocks[:, : self._machines]
        tripped = (now_ns - clocks[_SEEN] < _UNSEEN_NS) & (now_ns - clocks[_LOADED] > _UNSEEN_NS)
        pieces = self._pieces(now_ns)[self._placement.case.machine_buses]
        apart = (pieces != np.bincount(pieces).argmax()) | (clocks[_ADRIFT_UNTIL] > now_ns)
        return (
            self._say(running & tripped, "has tripped", "have tripped")
            or self._say(running & apart, "is apart from the grid", "are apart from the grid")
            or ("the machines are still swinging widely" if now_ns - self._times[_WIDE] < NS else None)
        )

    def why_unsure(self, at_risk: Flags, since_ns: int) -> str | None:
        """With no trouble seen, what still stands against saying that all has held since `since_ns`."""
        now_ns, clocks = int(self._times[_NOW]), self._clocks[:, : self._machines]
        seen = now_ns - clocks[_SEEN] < _UNSEEN_NS
        # A gap counts only from the event's start: a slow PMU is first seen after the first verdict.
        unobserved = at_risk & (~seen | (clocks[_GAP_ENDED] > since_ns + _UNSEEN_NS))
        if why := self._say(unobserved, "was not observed", "were not observed"):
            return why
        if not seen.any():
            return "no machine was observed"
        return None if is_calm(self._ring, now_ns, NS, within=0.15) else "the voltages have not settled"

    def _say(self, machines: Flags, one: str, many: str) -> str | None:
        buses = self._placement.case.buses_of(machines)
        return f"{name_machines(buses)} {many if len(buses) > 1 else one}" if buses else None

    def _slip(self, now_ns: int, turned: Floats) -> Slip:
        machines = turned[: self._machines]
        ahead = machines > (np.nanmax(turned) + np.nanmin(turned)) / 2
        if np.fmax.reduce(machines) - np.fmin.reduce(machines) > _OPPOSED:
            ahead = ahead_of_largest_gap(machines)
        buses = self._placement.case.buses_of(ahead)
        return Slip(now_ns, int(self._times[_APART]), buses, not np.isnan(machines).any())

    def _pieces(self, now_ns: int) -> Ints:
        """The grid's islands, by the branches that are seen to carry nothing."""
        placement = self._placement
        flows = (
            np.fmax.reduce(abs(self._ring.between(now_ns - NS // 10, now_ns).phasors), axis=0)
            / placement.base
        )
        ends = placement.kind == BRANCH_CURRENT
        most = np.full(len(placement.case.branches), np.nan)
        np.fmax.at(most, placement.element[ends], flows[ends])
        return islands(placement.case, ~(most < _IDLE))


def is_calm(ring: Ring, now_ns: int, span_ns: int, within: float) -> bool:
    """Whether the voltages have stopped swinging. One faulty channel among several does not count."""
    sizes = abs(ring.between(now_ns - span_ns, now_ns).phasors[:, ring.layout.is_voltage])
    highest, lowest = np.fmax.reduce(sizes, axis=0), np.fmin.reduce(sizes, axis=0)
    swinging, live = np.count_nonzero(lowest < (1 - within) * highest), np.count_nonzero(highest > 0)
    return int(swinging) < min(2, int(live))
