"""Newton's power flow, for a batch of operating points. Reactive limits are not enforced."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors, kernel
from tsadaemon.grid import sparse
from tsadaemon.grid.case import Case

_TOLERANCE_PU = 1e-8
_MOST_ITERATIONS = 15


@dataclass(frozen=True)
class PowerFlows:
    voltage: Phasors  # [point, bus]
    generation: Phasors  # [point, machine]
    converged: Flags


def solve_power_flows(
    case: Case, load: Phasors, dispatch: Floats, in_service: Flags, online: Flags
) -> PowerFlows:
    """The slack bus's machines, one of which must be online, make up the balance."""
    scheduled = (dispatch + 1j * np.array([machine.power.imag for machine in case.machines])) * online
    ratings = np.array([machine.rating for machine in case.machines]) * online
    voltage = np.tile(case.voltage.astype(complex), (len(load), 1))
    bus_ratings, surplus = np.zeros(load.shape), -load.astype(complex)
    np.add.at(bus_ratings.T, case.machine_buses, ratings.T)
    np.add.at(surplus.T, case.machine_buses, scheduled.T)
    converged = np.zeros(len(load), bool)
    held = case.regulated & (bus_ratings > 0)
    pattern, own_places, mutual_places = _jacobian_pattern(case)
    grid = (case.ends, case.admittances, case.shunt.astype(complex), case.slack)
    _newton(pattern, own_places, mutual_places, *grid, in_service, held, voltage, surplus, converged)
    share = ratings / np.maximum(bus_ratings[:, case.machine_buses], 1e-12)
    return PowerFlows(voltage, scheduled - surplus[:, case.machine_buses] * share, converged)


@lru_cache(maxsize=8)
def _jacobian_pattern(case: Case) -> tuple[sparse.Pattern, Ints, Ints]:
    """Variables 2k and 2k + 1 are bus k's angle and magnitude. Also the places of each 2 x 2 block."""

    def block(a: int, b: int) -> list[tuple[int, int]]:
        return [(2 * a + i, 2 * b + j) for i in (0, 1) for j in (0, 1)]

    own = [block(bus, bus) for bus in range(len(case.bus_numbers))]
    mutual = [block(a, b) for ends in case.ends.tolist() for a, b in (ends, ends[::-1])]
    pattern, place = sparse.analyse(2 * len(own), [pair for pairs in own + mutual for pair in pairs])
    own_places, mutual_places = (
        np.array([[place[pair] for pair in pairs] for pairs in blocks]) for blocks in (own, mutual)
    )
    return pattern, own_places, mutual_places.reshape(-1, 2, 4)


@kernel
def _add_block(jacobian: Floats, places: Ints, by_angle: complex, by_size: complex, p: bool, q: bool) -> None:
    if p:
        jacobian[places[0]] += by_angle.real
        jacobian[places[1]] += by_size.real
    if q:
        jacobian[places[2]] += by_angle.imag
        jacobian[places[3]] += by_size.imag


@kernel
def _newton(
    pattern: sparse.Pattern,
    own_places: Ints,
    mutual_places: Ints,
    ends: Ints,
    admittances: Phasors,
    shunt: Phasors,
    slack: int,
    in_service: Flags,
    held: Flags,
    voltages: Phasors,
    surplus: Phasors,
    converged: Flags,
) -> None:
    """Solves for `voltages`. `surplus` goes in as the scheduled injection, and comes out as what is left."""
    buses = len(shunt)
    jacobian, change = np.empty(pattern.size), np.empty((2 * buses, 1))
    own, leaving = np.empty(buses, np.complex128), np.empty(buses, np.complex128)
    for point in range(len(voltages)):
        v = voltages[point]
        for _ in range(_MOST_ITERATIONS):
            jacobian[:] = 0
            for bus in range(buses):
                own[bus], leaving[bus] = shunt[bus], 0
            for branch in range(len(ends)):
                for end in range(2 if in_service[point, branch] else 0):
                    near, far = ends[branch, end], ends[branch, 1 - end]
                    own[near] += admittances[branch, end, end]
                    power = v[near] * np.conj(admittances[branch, end, 1 - end] * v[far])
                    leaving[near] += power
                    free_size = near != slack and not held[point, near]
                    _add_block(
                        jacobian, mutual_places[branch, end], -1j * power, power, near != slack, free_size
                    )
            worst = 0.0
            for bus in range(buses):
                free_angle, free_size = bus != slack, bus != slack and not held[point, bus]
                drawn = (v[bus].real ** 2 + v[bus].imag ** 2) * np.conj(own[bus])
                by_angle, by_size = 1j * leaving[bus], leaving[bus] + 2 * drawn
                _add_block(jacobian, own_places[bus], by_angle, by_size, free_angle, free_size)
                jacobian[2 * bus] += not free_angle
                jacobian[2 * bus + 1] += not free_size
                leaving[bus] = surplus[point, bus] - leaving[bus] - drawn
                change[2 * bus, 0] = leaving[bus].real * free_angle
                change[2 * bus + 1, 0] = leaving[bus].imag * free_size
                worst += change[2 * bus, 0] ** 2 + change[2 * bus + 1, 0] ** 2
            if worst < _TOLERANCE_PU**2:
                converged[point] = True
                break
            sparse.factor(pattern, jacobian)
            sparse.solve(pattern, jacobian, change)
            for bus in range(buses):
                turn = change[2 * bus, 0]
                v[bus] *= (1 + change[2 * bus + 1, 0]) * complex(np.cos(turn), np.sin(turn))
        for bus in range(buses):
            surplus[point, bus] = leaving[bus]
