"""Rotor angles estimated from the measurements: a slip that has happened, and who is still in step.

The voltage behind a machine's transient reactance turns with its rotor. Only changes of angle are used, so a
fixed clock error, a phase shift or a reversed transformer does not matter.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors, kernel
from tsadaemon.frames.recording import NS
from tsadaemon.grid.engine.dynamics import dynamics_of
from tsadaemon.grid.placement import BRANCH_CURRENT, MACHINE_CURRENT, VOLTAGE, Placement
from tsadaemon.grid.scenarios import islands
from tsadaemon.grid.simulator import ahead_of_largest_gap
from tsadaemon.stream.ring import Ring

_OPPOSED, _SLIPPED, _ADRIFT = (
    np.radians(150.0),
    np.radians(300.0),
    np.radians(660.0),
)  # beyond the usual spread
_IN_STEP = np.radians(120.0)
_DIP_PU, _REBOUND_PU = 0.8, 0.15  # machines that are joined pull the voltage down as they pass each other
_IDLE = 0.02  # of a machine's rating, or of the system base for a branch
_FORGET_NS = 5 * NS  # in quiet times, the present angles become the usual ones
_ADRIFT_NS = 10 * NS
_UNSEEN_NS = NS // 2
_MOST_BUSES = 48  # their angles stand in for machines that no PMU sees

_SEEN, _LOADED, _GAP_ENDED, _ADRIFT_UNTIL, _OWN_PMU, _TRACKED = range(6)  # rows of the clocks, in data time
_NOW, _WIDE = range(2)


@dataclass(frozen=True)
class Slip:
    t_ns: int
    machines: list[int]  # bus numbers of those seen ahead; empty where only buses show it
    all_seen: bool


@dataclass(frozen=True)
class _Sights:
    """A node is a machine, or after those a bus. It is seen by its own PMU, or else by the next bus's."""

    columns: Ints  # [node, sight, (voltage, current)], -1 where there is none
    weights: Phasors  # [node, sight, (EMF, machine current over rating), (voltage, current)]
    bus: Ints  # [node]
    voltages: Ints  # every voltage column
    per_unit: Floats  # [column]


@lru_cache(maxsize=8)
def _sights(placement: Placement) -> _Sights:
    case = placement.case
    column = {(kind, element, end): k for k, (kind, _, element, end) in enumerate(placement.sources.tolist())}
    voltages = np.flatnonzero(placement.kind == VOLTAGE)
    buses = voltages[:: -(-len(voltages) // _MOST_BUSES)]
    count = len(case.machines)
    columns = np.full((count + len(buses), 2, 2), -1, np.int64)
    weights = np.zeros((len(columns), 2, 2, 2), np.complex128)
    for m, (machine, xd1) in enumerate(zip(case.machines, dynamics_of(case).values_of("xd1"), strict=True)):
        impedance = (machine.source_impedance if np.isnan(xd1) else 1j * xd1) / machine.rating
        from_terminal = np.array([[1, impedance], [0, 1 / machine.rating]])
        if (MACHINE_CURRENT, m, 0) in column:
            columns[m, 0] = column[VOLTAGE, machine.bus, 0], column[MACHINE_CURRENT, m, 0]
            weights[m, 0] = from_terminal
        attached = np.argwhere(case.ends == machine.bus)
        branch, near = attached[0].tolist() if len(attached) == 1 else (-1, 0)
        if (BRANCH_CURRENT, branch, 1 - near) in column and np.sum(case.machine_buses == machine.bus) == 1:
            far, y = 1 - near, case.admittances[branch]
            terminal = np.array([-y[far, far], 1]) / y[far, near]
            columns[m, 1] = column[VOLTAGE, case.ends[branch, far], 0], column[BRANCH_CURRENT, branch, far]
            weights[m, 1] = from_terminal @ [terminal, y[near, near] * terminal + [y[near, far], 0]]
    columns[count:, 0] = buses[:, None]
    weights[count:, 0, :, 0] = 1
    weights /= placement.base[columns][:, :, None, :]
    return _Sights(
        columns, weights, np.r_[case.machine_buses, placement.bus[buses]], voltages, 1 / placement.base
    )


@kernel
def _track(
    t: Ints,
    z: Phasors,
    until: int,
    columns: Ints,
    weights: Phasors,
    voltages: Ints,
    per_unit: Floats,
    machines: int,
    state: Phasors,
    turned: Floats,
    dips: Floats,
    clocks: Ints,
    times: Ints,
    following: bool,
    fault_on: bool,
) -> bool:
    """Advance to `until`, or stop at a row at which nodes have slipped and say so."""
    bearing, raw, now = state[0], state[1], state[2]
    for row in range(np.searchsorted(t, times[_NOW], side="right"), np.searchsorted(t, until, side="right")):
        kept = 1.0 if following else max(1 - (t[row] - times[_NOW]) / _FORGET_NS, 0.0)
        times[_NOW], common = t[row], 0j
        for node in range(len(turned)):
            now[node] = 0
            for sight in range(2 if t[row] - clocks[_OWN_PMU, node] > _UNSEEN_NS // 2 else 1):
                if columns[node, sight, 0] < 0:
                    continue
                v, i = z[row, columns[node, sight, 0]], z[row, columns[node, sight, 1]]
                emf = weights[node, sight, 0, 0] * v + weights[node, sight, 0, 1] * i
                size = np.sqrt(emf.real**2 + emf.imag**2)
                volts = (v.real**2 + v.imag**2) * per_unit[columns[node, sight, 0]] ** 2
                if not (size > 0.3 and volts > 0.02**2):
                    continue
                if emf != raw[node]:  # a frozen PMU sees nothing
                    if t[row] - clocks[_SEEN, node] > _UNSEEN_NS:
                        clocks[_GAP_ENDED, node] = t[row]
                    clocks[_SEEN, node], raw[node] = t[row], emf
                if sight == 0:
                    clocks[_OWN_PMU, node] = t[row]
                current = weights[node, sight, 1, 0] * v + weights[node, sight, 1, 1] * i
                if node >= machines or current.real**2 + current.imag**2 > _IDLE**2:
                    clocks[_LOADED, node], now[node] = t[row], emf * (1 / size)
                    common += now[node] * np.conj(bearing[node])
                break
        back = np.conj(common) * (1 / abs(common)) if abs(common) > 0 else 1 + 0j
        low, high = np.inf, -np.inf
        for node in range(len(turned)):
            turned[node] *= kept
            if now[node] != 0:
                move = now[node] * back * np.conj(bearing[node])
                if t[row] - clocks[_TRACKED, node] > 2 * _UNSEEN_NS:
                    turned[node] = 0.0
                elif move.real > 0.999:
                    turned[node] += move.imag * (1 + move.imag**2 / 6)
                else:
                    turned[node] += np.arctan2(move.imag, move.real)
                bearing[node], clocks[_TRACKED, node] = now[node] * back, t[row]
            if t[row] < clocks[_ADRIFT_UNTIL, node]:
                if abs(turned[node]) > np.pi / 2:
                    turned[node], clocks[_ADRIFT_UNTIL, node] = 0.0, t[row] + _ADRIFT_NS
            elif t[row] - clocks[_TRACKED, node] < _UNSEEN_NS // 2:
                low, high = min(low, turned[node]), max(high, turned[node])
        was_opposed = times[_WIDE] == t[row - 1] if row else False
        if high - low > _IN_STEP:
            times[_WIDE] = t[row]
        if high - low < _OPPOSED:
            if was_opposed:
                dips[:] = np.inf
            continue
        rebound, collapsed = False, 0
        for k, column in enumerate(voltages):
            value = abs(z[row, column]) * per_unit[column]
            if 0 < value < dips[k]:
                dips[k] = value
            rebound |= dips[k] < _DIP_PU and value > dips[k] + _REBOUND_PU
            collapsed += 0.05 < value < 0.5
        rebound |= collapsed > 1
        if high - low > _ADRIFT or (high - low > _SLIPPED and (rebound or fault_on)):
            times[2] = rebound or fault_on
            return True
    return False


class Rotors:
    """Watches a stream's ring all the time, since a slip needs no fault before it."""

    def __init__(self, ring: Ring, placement: Placement) -> None:
        self._ring, self._placement, self._sights = ring, placement, _sights(placement)
        sights, nodes = self._sights, len(self._sights.bus)
        self._machines = len(placement.case.machines)
        self._turned, self._dips = np.zeros(nodes), np.full(len(sights.voltages), np.inf)
        self._clocks = np.full((6, nodes), -_ADRIFT_NS, np.int64)
        self._times = np.array([0, -_ADRIFT_NS, 0], np.int64)
        seeing = (sights.columns, sights.weights, sights.voltages, sights.per_unit, self._machines)
        state = (np.zeros((3, nodes), np.complex128), self._turned, self._dips, self._clocks, self._times)
        self._arguments = (*seeing, *state)

    def advance(self, until_ns: int, following: bool, fault_on: bool) -> Slip | None:
        """Read the rows up to `until_ns`, stopping at a slip. `following`: an event is open."""
        while _track(self._ring.t_ns, self._ring.phasors, until_ns, *self._arguments, following, fault_on):
            now_ns = int(self._times[_NOW])
            tracked = (now_ns - self._clocks[_TRACKED] < _UNSEEN_NS // 2) & (
                self._clocks[_ADRIFT_UNTIL] <= now_ns
            )
            pieces = self._pieces(now_ns)[self._sights.bus]
            for piece in np.unique(pieces[tracked]) if self._times[2] else ():
                turned = np.where(tracked & (pieces == piece), self._turned, np.nan)
                if np.nanmax(turned) - np.nanmin(turned) > _SLIPPED:
                    return self._slip(now_ns, turned)
            # They turn apart with nothing joining them: an island, a unit running up, or a clock.
            away = tracked & (abs(self._turned - np.median(self._turned[tracked])) > _SLIPPED / 2)
            self._clocks[_ADRIFT_UNTIL, away], self._turned[away], self._dips[:] = (
                now_ns + _ADRIFT_NS,
                0.0,
                np.inf,
            )
        return None

    def restart(self) -> None:
        """Take the present angles as the usual ones."""
        self._turned[:] = 0.0

    def forget_dips(self) -> None:
        """The low voltages so far were a fault's, and say nothing of a slip."""
        self._dips[:] = np.inf

    def idle_before(self, t_ns: int) -> Flags:
        """The machines that were seen to carry no current just before `t_ns`."""
        rows, sights = self._ring.between(t_ns - NS // 4, t_ns - NS // 20), self._sights
        columns, weights = sights.columns[: self._machines], sights.weights[: self._machines, :, 1]
        currents = np.where(
            columns[..., 0] >= 0, abs((rows.phasors[:, columns] * weights).sum(axis=-1)), np.nan
        )
        return np.asarray(np.fmax.reduce(currents, axis=(0, 2), initial=np.nan) < _IDLE)

    def why_not_held(self, at_risk: Flags, running: Flags, since_ns: int) -> str | None:
        """What stands against saying that the machines have held since `since_ns`, or None if nothing does."""
        now_ns, clocks = int(self._times[_NOW]), self._clocks[:, : self._machines]
        seen = now_ns - clocks[_SEEN] < _UNSEEN_NS
        pieces = self._pieces(now_ns)[self._placement.case.machine_buses]
        apart = (pieces != np.bincount(pieces).argmax()) | (clocks[_ADRIFT_UNTIL] > now_ns)
        for machines, one, many in (
            (running & seen & (now_ns - clocks[_LOADED] > _UNSEEN_NS), "has tripped", "have tripped"),
            (running & apart, "is apart from the grid", "are apart from the grid"),
            (
                running & at_risk & (~seen | (clocks[_GAP_ENDED] > since_ns)),
                "was not observed",
                "were not observed",
            ),
        ):
            if buses := self._bus_numbers(machines):
                return f"{name_machines(buses).lower()} {many if len(buses) > 1 else one}"
        if not seen.any():
            return "no machine was observed"
        if now_ns - self._times[_WIDE] < NS or not is_calm(self._ring, now_ns, NS, within=0.15):
            return "the grid is still swinging widely"
        return None

    def _slip(self, now_ns: int, turned: Floats) -> Slip:
        machines = turned[: self._machines]
        ahead = machines > (np.nanmax(turned) + np.nanmin(turned)) / 2
        if np.fmax.reduce(machines) - np.fmin.reduce(machines) > _OPPOSED:
            ahead = ahead_of_largest_gap(machines)
        return Slip(now_ns, self._bus_numbers(ahead), not np.isnan(machines).any())

    def _bus_numbers(self, machines: Flags) -> list[int]:
        case = self._placement.case
        return sorted(set(case.bus_numbers[case.machine_buses[machines]].tolist()))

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
    return np.count_nonzero(lowest < (1 - within) * highest) < min(2, np.count_nonzero(highest > 0))


def name_machines(buses: list[int]) -> str:
    *others, last = map(str, buses)
    return f"Machines {', '.join(others)} and {last}" if others else f"Machine {last}"
