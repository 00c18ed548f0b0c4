"""The network between switchings, by nodal analysis: Y V = y E.

Y is the bus admittance matrix, with the loads and the sources' admittances y on its diagonal. So every phasor
is linear in the EMFs E of the devices' Norton sources.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from tsadaemon.arrays import Array, Flags, Ints, Phasors, kernel
from tsadaemon.grid import sparse
from tsadaemon.grid.case import Case
from tsadaemon.grid.placement import BRANCH_CURRENT, VOLTAGE
from tsadaemon.grid.switching import ADD_SHUNT, SET_BRANCH

_LEAK_PU = 1e-9  # holds a bus that has lost every connection at zero volts
_SIDES_AT_ONCE = 32
NO_CHANNELS = np.zeros((0, 4), np.int64)


@dataclass(frozen=True)
class Networks:
    """Each array is [scenario, segment, ...]: before the scenario's switchings, and after each."""

    case: Case
    factors: Phasors  # of the bus admittance matrix
    branches: Phasors  # [..., branch, 4]
    sources: Phasors  # [..., terminal], admittances; zero for a machine that is off the grid
    buses: Ints  # of the terminals. The machines' come first

    @property
    def connected(self) -> Flags:
        return np.asarray(self.sources[..., : len(self.case.machines)] != 0)

    def after_first(self) -> "Networks":
        """Without the segment before the first switching. It shares these arrays, which are slow to copy."""
        return self._rearranged(lambda array: array[:, 1:])

    def respond(self, sources: Phasors, channels: Ints) -> Phasors:
        """[scenario, frame, channel]: the sum over segments of what `sources` give on `channels`.

        `sources` [scenario, segment, frame, terminal] are the EMFs.
        """
        result = np.zeros((len(sources), sources.shape[2], len(channels)), np.complex64)
        grid = (admittance_pattern(self.case)[0], self.case.ends, self.buses)
        if result.size:
            _respond(*grid, self.factors, self.branches, self.sources, sources, channels, result)
        return result

    def transfers(self, channels: Ints = NO_CHANNELS) -> Phasors:
        """[scenario, segment, EMF, output]. The outputs are the terminal voltages, then `channels`."""
        count, segments, width = self.sources.shape
        terminals = np.zeros((width, 4), np.int64)
        terminals[:, 0], terminals[:, 1] = VOLTAGE, self.buses
        apart = self._rearranged(lambda x: np.ascontiguousarray(x).reshape(count * segments, 1, *x.shape[2:]))
        each = np.tile(np.eye(width, dtype=np.complex64), (count * segments, 1, 1, 1))
        result = apart.respond(each, np.concatenate([terminals, channels])).reshape(
            count, segments, width, -1
        )
        scenario, segment, off = np.nonzero(~self.connected & self.case.has_rotor)  # it sees its own EMF
        result[scenario, segment, :, off] = each[0, 0, off]
        return result

    def _rearranged(self, change: Callable[[Phasors], Phasors]) -> "Networks":
        factors, branches, sources = map(change, (self.factors, self.branches, self.sources))
        return replace(self, factors=factors, branches=branches, sources=sources)


def factorise(
    case: Case,
    in_service: Flags,
    load_admittance: Phasors,
    source_admittance: Phasors,
    switchings: Array,
    buses: Ints | None = None,
) -> Networks:
    """`source_admittance` is [scenario, terminal], at `buses`; by default the terminals are the machines'."""
    buses = case.machine_buses if buses is None else buses
    pattern, places = admittance_pattern(case)
    shape = (len(source_admittance), switchings.shape[1] + 1)
    factors, sources = (
        np.zeros((*shape, pattern.size), complex),
        np.empty((*shape, len(buses)), complex),
    )
    branches = np.empty((*shape, len(case.branches), 4), complex)
    factors[:, :, : len(case.shunt)] = (load_admittance + case.shunt + _LEAK_PU)[:, None]
    np.multiply(case.admittances.reshape(-1, 4), in_service[:, None, :, None], out=branches)
    sources[:] = source_admittance[:, None]
    kinds, indices, values = (np.ascontiguousarray(switchings[name]) for name in ("kind", "index", "y"))
    grid = (pattern, places, case.ends, buses, case.has_rotor)
    _factorise(*grid, kinds, indices, values, factors, branches, sources)
    return Networks(case, factors, branches, sources, buses)


@lru_cache(maxsize=8)
def admittance_pattern(case: Case) -> tuple[sparse.Pattern, Ints]:
    """The bus admittance matrix's pattern, and the places of each branch's four entries."""
    pattern, place = sparse.analyse(len(case.bus_numbers), case.ends.tolist())
    return pattern, np.array([[place[a, b] for a in ends for b in ends] for ends in case.ends.tolist()])


@kernel
def _root(parents: Ints, bus: int) -> int:
    while parents[bus] != bus:
        parents[bus] = bus = parents[parents[bus]]
    return bus


@kernel
def _trip_islanded_inverters(
    count: int, ends: Ints, buses: Ints, has_rotor: Flags, branches: Phasors, sources: Phasors
) -> None:
    """An inverter that follows the grid cannot run where no synchronous machine is left to follow."""
    parents, has_grid = np.arange(count), np.zeros(count, np.bool_)
    for branch in range(len(ends)):
        if branches[branch, 1] != 0:
            parents[_root(parents, ends[branch, 0])] = _root(parents, ends[branch, 1])
    for m in range(len(has_rotor)):
        has_grid[_root(parents, buses[m])] |= has_rotor[m] and sources[m] != 0
    for m in range(len(has_rotor)):
        sources[m] *= has_grid[_root(parents, buses[m])]


@kernel
def _factorise(
    pattern: sparse.Pattern,
    places: Ints,
    ends: Ints,
    buses: Ints,
    has_rotor: Flags,
    kinds: Ints,
    indices: Ints,
    values: Phasors,
    factors: Phasors,
    branches: Phasors,
    sources: Phasors,
) -> None:
    """Every segment comes in as the first: `factors` with the shunts on their diagonals."""
    for k in range(len(factors)):
        for segment in range(factors.shape[1]):
            matrix, y, source = factors[k, segment], branches[k, segment], sources[k, segment]
            for change in range(segment):
                index = indices[k, change]
                if kinds[k, change] == SET_BRANCH:
                    for entry in range(4):
                        y[index, entry] = values[k, change, entry]
                elif kinds[k, change] == ADD_SHUNT:
                    matrix[index] += values[k, change, 0]
                else:
                    source[index] = 0
            if not has_rotor.all():
                _trip_islanded_inverters(len(pattern.order), ends, buses, has_rotor, y, source)
            for branch in range(len(places)):
                for entry in range(4):
                    matrix[places[branch, entry]] += y[branch, entry]
            for m in range(len(source)):
                matrix[buses[m]] += source[m]
            sparse.factor(pattern, matrix)


@kernel
def _respond(
    pattern: sparse.Pattern,
    ends: Ints,
    terminal_buses: Ints,
    factors: Phasors,
    branches: Phasors,
    admittances: Phasors,
    sources: Phasors,
    channels: Ints,
    result: Phasors,
) -> None:
    buses = len(pattern.order)
    space = np.empty(buses * _SIDES_AT_ONCE, np.complex128)
    for k in range(len(result)):
        for segment in range(factors.shape[1]):
            y, source, given = branches[k, segment], admittances[k, segment], sources[k, segment]
            first, stop = 0, len(given)
            while first < stop and not given[first].any():  # most segments reach only a few frames
                first += 1
            while first < stop and not given[stop - 1].any():
                stop -= 1
            for start in range(first, stop, _SIDES_AT_ONCE):
                width = min(_SIDES_AT_ONCE, stop - start)
                v = space[: buses * width].reshape(buses, width)
                v[:] = 0
                for side in range(width):
                    for t, bus in enumerate(terminal_buses):
                        v[bus, side] += source[t] * given[start + side, t]
                sparse.solve(pattern, factors[k, segment], v)
                out = result[k, start : start + width]
                for column in range(len(channels)):
                    kind, bus = channels[column, 0], channels[column, 1]
                    element, end = channels[column, 2], channels[column, 3]
                    if kind == VOLTAGE:
                        for side in range(width):
                            out[side, column] += v[bus, side]
                    elif kind == BRANCH_CURRENT:
                        a, b = ends[element, 0], ends[element, 1]
                        from_a, from_b = y[element, 2 * end], y[element, 2 * end + 1]
                        for side in range(width):
                            out[side, column] += from_a * v[a, side] + from_b * v[b, side]
                    else:
                        for side in range(width):
                            out[side, column] += source[element] * (
                                given[start + side, element] - v[bus, side]
                            )
