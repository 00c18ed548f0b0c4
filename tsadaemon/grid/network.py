"""The network between switchings. With loads as impedances, every phasor is linear in the machines' EMFs."""

from functools import lru_cache

import numpy as np

from tsadaemon.arrays import Array, Flags, Ints, Phasors, kernel
from tsadaemon.grid import sparse
from tsadaemon.grid.case import Case
from tsadaemon.grid.placement import BRANCH_CURRENT, VOLTAGE
from tsadaemon.grid.switching import ADD_SHUNT, SET_BRANCH

_LEAK_PU = 1e-9  # holds a bus that has lost every connection at zero volts
NO_CHANNELS = np.zeros((0, 4), np.int64)


def transfers(
    case: Case,
    in_service: Flags,
    load_admittance: Phasors,
    source_admittance: Phasors,
    switchings: Array,
    channels: Ints = NO_CHANNELS,
) -> tuple[Phasors, Flags]:
    """For each scenario, before its switchings and after each: [EMF, output], and who is connected.

    The outputs are the machines' terminal voltages, then `channels` (a placement's `sources`). A machine
    whose `source_admittance` is zero is off the grid.
    """
    count, machines = source_admittance.shape
    segments = switchings.shape[1] + 1
    result = np.empty((count, segments, machines, machines + len(channels)), np.complex64)
    connected = np.empty((count, segments, machines), bool)
    grid = (case.ends, case.admittances.reshape(-1, 4), case.machine_buses)
    changes = (np.ascontiguousarray(switchings[name]) for name in ("kind", "index", "y"))
    shunts = load_admittance + case.shunt + _LEAK_PU
    state = (np.ascontiguousarray(in_service), shunts, np.array(source_admittance, complex))
    _reduce(*admittance_pattern(case), *grid, *state, *changes, channels, result, connected)
    return result, connected


@lru_cache(maxsize=8)
def admittance_pattern(case: Case) -> tuple[sparse.Pattern, Ints]:
    """The bus admittance matrix's pattern, and the places of each branch's four entries."""
    pattern, place = sparse.analyse(len(case.bus_numbers), case.ends.tolist())
    return pattern, np.array([[place[a, b] for a in ends for b in ends] for ends in case.ends.tolist()])


@kernel
def _reduce(
    pattern: sparse.Pattern,
    places: Ints,
    ends: Ints,
    admittances: Phasors,
    machine_buses: Ints,
    in_service: Flags,
    shunts: Phasors,
    sources: Phasors,
    kinds: Ints,
    indices: Ints,
    values: Phasors,
    channels: Ints,
    result: Phasors,
    connected: Flags,
) -> None:
    buses, machines = shunts.shape[1], len(machine_buses)
    matrix, v = np.empty(pattern.size, np.complex128), np.empty((buses, machines), np.complex128)
    y = np.empty_like(admittances)
    for k in range(len(result)):
        shunt, source = shunts[k], sources[k]
        for branch in range(len(ends)):
            for entry in range(4):
                y[branch, entry] = admittances[branch, entry] if in_service[k, branch] else 0
        for segment in range(result.shape[1]):
            if segment:
                kind, index = kinds[k, segment - 1], indices[k, segment - 1]
                if kind == SET_BRANCH:
                    for entry in range(4):
                        y[index, entry] = values[k, segment - 1, entry]
                elif kind == ADD_SHUNT:
                    shunt[index] += values[k, segment - 1, 0]
                else:
                    source[index] = 0
            matrix[:], v[:] = 0, 0
            for bus in range(buses):
                matrix[bus] = shunt[bus]
            for branch in range(len(ends)):
                for entry in range(4):
                    matrix[places[branch, entry]] += y[branch, entry]
            for m in range(machines):
                matrix[machine_buses[m]] += source[m]
                v[machine_buses[m], m] = source[m]
                connected[k, segment, m] = source[m] != 0
            sparse.factor(pattern, matrix)
            sparse.solve(pattern, matrix, v)
            out = result[k, segment]
            for m in range(machines):
                for to in range(machines):
                    out[m, to] = v[machine_buses[to], m] if source[to] != 0 else to == m
                for column in range(len(channels)):
                    kind, bus = channels[column, 0], channels[column, 1]
                    element, end = channels[column, 2], channels[column, 3]
                    if kind == VOLTAGE:
                        value = v[bus, m]
                    elif kind == BRANCH_CURRENT:
                        value = y[element, 2 * end] * v[ends[element, 0], m]
                        value += y[element, 2 * end + 1] * v[ends[element, 1], m]
                    else:
                        value = source[element] * ((element == m) - v[bus, m])
                    out[m, machines + column] = value
