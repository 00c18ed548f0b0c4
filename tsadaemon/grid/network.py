"""The network between switchings. Every phasor is linear in its sources: the machines' EMFs, and the
currents that ZIP loads inject."""

from dataclasses import dataclass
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
NO_LOADS = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Networks:
    """Each array is [scenario, segment, ...]: before the scenario's switchings, and after each."""

    case: Case
    factors: Phasors  # of the bus admittance matrix
    branches: Phasors  # [..., branch, 4]
    sources: Phasors  # [..., machine], admittances; zero for a machine that is off the grid

    @property
    def connected(self) -> Flags:
        return np.asarray(self.sources != 0)

    def after_first(self) -> "Networks":
        arrays = (self.factors, self.branches, self.sources)
        return Networks(self.case, *(np.ascontiguousarray(array[:, 1:]) for array in arrays))

    def respond(self, sources: Phasors, channels: Ints, load_buses: Ints = NO_LOADS) -> Phasors:
        """[scenario, frame, channel]: the sum over segments of what `sources` give on `channels`.

        `sources` [scenario, segment, frame, source] are the EMFs, then the currents into `load_buses`.
        """
        result = np.zeros((len(sources), sources.shape[2], len(channels)), np.complex64)
        grid = (admittance_pattern(self.case)[0], self.case.ends, self.case.machine_buses, load_buses)
        if result.size:
            _respond(*grid, self.factors, self.branches, self.sources, sources, channels, result)
        return result

    def transfers(self, channels: Ints = NO_CHANNELS) -> Phasors:
        """[scenario, segment, EMF, output]. The outputs are the terminal voltages, then `channels`."""
        count, segments, machines = self.sources.shape
        terminals = np.zeros((machines, 4), np.int64)
        terminals[:, 0], terminals[:, 1] = VOLTAGE, self.case.machine_buses
        arrays = (self.factors, self.branches, self.sources)
        apart = Networks(
            self.case, *(array.reshape(count * segments, 1, *array.shape[2:]) for array in arrays)
        )
        each = np.tile(np.eye(machines, dtype=np.complex64), (count * segments, 1, 1, 1))
        result = apart.respond(each, np.concatenate([terminals, channels])).reshape(
            count, segments, machines, -1
        )
        scenario, segment, off = np.nonzero(self.sources == 0)  # such a machine sees only its own EMF
        result[scenario, segment, :, off] = each[0, 0, off]
        return result


def factorise(
    case: Case, in_service: Flags, load_admittance: Phasors, source_admittance: Phasors, switchings: Array
) -> Networks:
    pattern, places = admittance_pattern(case)
    shape = (len(source_admittance), switchings.shape[1] + 1)
    factors, sources = (
        np.zeros((*shape, pattern.size), complex),
        np.empty((*shape, len(case.machines)), complex),
    )
    branches = np.empty((*shape, len(case.branches), 4), complex)
    factors[:, :, : len(case.shunt)] = (load_admittance + case.shunt + _LEAK_PU)[:, None]
    branches[:] = (case.admittances.reshape(-1, 4) * in_service[..., None])[:, None]
    sources[:] = source_admittance[:, None]
    kinds, indices, values = (np.ascontiguousarray(switchings[name]) for name in ("kind", "index", "y"))
    _factorise(pattern, places, case.machine_buses, kinds, indices, values, factors, branches, sources)
    return Networks(case, factors, branches, sources)


@lru_cache(maxsize=8)
def admittance_pattern(case: Case) -> tuple[sparse.Pattern, Ints]:
    """The bus admittance matrix's pattern, and the places of each branch's four entries."""
    pattern, place = sparse.analyse(len(case.bus_numbers), case.ends.tolist())
    return pattern, np.array([[place[a, b] for a in ends for b in ends] for ends in case.ends.tolist()])


@kernel
def _factorise(
    pattern: sparse.Pattern,
    places: Ints,
    machine_buses: Ints,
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
            for branch in range(len(places)):
                for entry in range(4):
                    matrix[places[branch, entry]] += y[branch, entry]
            for m in range(len(source)):
                matrix[machine_buses[m]] += source[m]
            sparse.factor(pattern, matrix)


@kernel
def _respond(
    pattern: sparse.Pattern,
    ends: Ints,
    machine_buses: Ints,
    load_buses: Ints,
    factors: Phasors,
    branches: Phasors,
    admittances: Phasors,
    sources: Phasors,
    channels: Ints,
    result: Phasors,
) -> None:
    buses, machines = len(pattern.order), len(machine_buses)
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
                    for m in range(machines):
                        v[machine_buses[m], side] += source[m] * given[start + side, m]
                    for load in range(len(load_buses)):
                        v[load_buses[load], side] += given[start + side, machines + load]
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
