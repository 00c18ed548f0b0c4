"""The Newton-Raphson power flow in polar form: J [d angle, d |V| / |V|] = [dP, dQ], for a batch of points.

The Jacobians share one pattern, and are factorised in one order without pivoting, which is fast. That is not
safe for every network, such as one with series capacitors, so each step is checked against its equations. A
point whose step fails the check is solved again by SuperLU, with pivoting.
"""

from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors, kernel
from tsadaemon.grid import sparse
from tsadaemon.grid.case import Case

_TOLERANCE_PU = 1e-8
_MOST_ITERATIONS = 15
_STEP_ERROR = 1e-6  # the share of the mismatch that a step may leave unexplained
_COLLAPSED = 0.5  # of a bus's stored voltage: a solution down there is on the lower half of the nose curve


class _Grid(NamedTuple):
    """Variables 2k and 2k + 1 are bus k's angle and magnitude."""

    ends: Ints
    admittances: Phasors
    shunt: Phasors
    is_swing_bus: Flags
    own_places: Ints  # in the flat Jacobian, of each bus's 2 x 2 block
    mutual_places: Ints  # and of each branch end's
    entries: Ints  # [entry, (place, row, column)], without those that only elimination fills


def solve_voltages(case: Case, in_service: Flags, held: Flags, voltages: Phasors, surplus: Phasors) -> Flags:
    """Solves for `voltages` [point, bus] from where they stand, and says which points converged.

    `surplus` goes in as the scheduled injection, and comes out as what is left at the slack and `held` buses.
    """
    pattern, grid = _analysed(case)
    start, left = voltages.copy(), np.empty_like(surplus)
    converged, needs_pivoting = np.zeros((2, len(voltages)), bool)
    _unpivoted(pattern, grid, in_service, held, surplus, voltages, left, converged, needs_pivoting)
    for k in np.flatnonzero(needs_pivoting):
        voltages[k] = start[k]
        converged[k] = _pivoted(pattern.size, grid, in_service[k], held[k], surplus[k], voltages[k], left[k])
    surplus[:] = left
    return np.asarray(converged & (abs(voltages) > _COLLAPSED * abs(case.voltage)).all(axis=1))


@lru_cache(maxsize=8)
def _analysed(case: Case) -> tuple[sparse.Pattern, _Grid]:
    def block(a: int, b: int) -> list[tuple[int, int]]:
        return [(2 * a + i, 2 * b + j) for i in (0, 1) for j in (0, 1)]

    own = [block(bus, bus) for bus in range(len(case.bus_numbers))]
    mutual = [block(a, b) for ends in case.ends.tolist() for a, b in (ends, ends[::-1])]
    pairs = [pair for pairs in own + mutual for pair in pairs]
    pattern, place = sparse.analyse(2 * len(own), pairs)
    places = np.array([place[pair] for pair in pairs]).reshape(-1, 4)
    entries = np.array([(place[pair], *pair) for pair in dict.fromkeys(pairs)])
    network = (case.ends, case.admittances, case.shunt.astype(complex), case.is_swing_bus)
    return pattern, _Grid(*network, places[: len(own)], places[len(own) :].reshape(-1, 2, 4), entries)


def _pivoted(
    size: int, grid: _Grid, in_service: Flags, held: Flags, scheduled: Phasors, v: Phasors, left: Phasors
) -> bool:
    from scipy.sparse import csc_array
    from scipy.sparse.linalg import splu

    jacobian, mismatch = np.empty(size), np.empty(2 * len(v))
    places, rows, columns = grid.entries.T
    with suppress(RuntimeError):  # the Jacobian is singular, so there is no step to take
        for _ in range(_MOST_ITERATIONS):
            if _linearise(grid, in_service, held, scheduled, v, left, jacobian, mismatch) < _TOLERANCE_PU:
                return True
            _advance(v, splu(csc_array((jacobian[places], (rows, columns)))).solve(mismatch))
    return False


@kernel
def _unpivoted(
    pattern: sparse.Pattern,
    grid: _Grid,
    in_service: Flags,
    held: Flags,
    scheduled: Phasors,
    voltages: Phasors,
    left: Phasors,
    converged: Flags,
    needs_pivoting: Flags,
) -> None:
    jacobian, factors = np.empty(pattern.size), np.empty(pattern.size)
    mismatch, step = np.empty(len(pattern.order)), np.empty((len(pattern.order), 1))
    for k in range(len(voltages)):
        for _ in range(_MOST_ITERATIONS):
            size = _linearise(
                grid, in_service[k], held[k], scheduled[k], voltages[k], left[k], jacobian, mismatch
            )
            converged[k] = size < _TOLERANCE_PU
            if converged[k] or not size < 1e6:
                break
            for place in range(len(jacobian)):
                factors[place] = jacobian[place]
            for row in range(len(mismatch)):
                step[row, 0] = mismatch[row]
            sparse.factor(pattern, factors)
            sparse.solve(pattern, factors, step)
            for entry in range(len(grid.entries)):
                place, row, column = grid.entries[entry, 0], grid.entries[entry, 1], grid.entries[entry, 2]
                mismatch[row] -= jacobian[place] * step[column, 0]
            if not _norm(mismatch) < _STEP_ERROR * size:
                needs_pivoting[k] = True
                break
            _advance(voltages[k], step.reshape(-1))


@kernel
def _linearise(
    grid: _Grid,
    in_service: Flags,
    held: Flags,
    scheduled: Phasors,
    v: Phasors,
    left: Phasors,
    jacobian: Floats,
    mismatch: Floats,
) -> float:
    """Fills in the power `left` at each bus, the Jacobian and the mismatch, and returns its norm."""
    jacobian[:], left[:] = 0, 0
    own = grid.shunt.copy()
    for branch in range(len(grid.ends)):
        for end in range(2 if in_service[branch] else 0):
            near, far = grid.ends[branch, end], grid.ends[branch, 1 - end]
            own[near] += grid.admittances[branch, end, end]
            power = v[near] * np.conj(grid.admittances[branch, end, 1 - end] * v[far])
            left[near] += power
            free_angle = not grid.is_swing_bus[near]
            places = grid.mutual_places[branch, end]
            _add_block(jacobian, places, -1j * power, power, free_angle, free_angle and not held[near])
    for bus in range(len(v)):
        free_angle = not grid.is_swing_bus[bus]
        free_size = free_angle and not held[bus]
        drawn = (v[bus].real ** 2 + v[bus].imag ** 2) * np.conj(own[bus])
        _add_block(
            jacobian, grid.own_places[bus], 1j * left[bus], left[bus] + 2 * drawn, free_angle, free_size
        )
        jacobian[2 * bus] += not free_angle
        jacobian[2 * bus + 1] += not free_size
        left[bus] = scheduled[bus] - left[bus] - drawn
        mismatch[2 * bus], mismatch[2 * bus + 1] = left[bus].real * free_angle, left[bus].imag * free_size
    return _norm(mismatch)


@kernel
def _add_block(jacobian: Floats, places: Ints, by_angle: complex, by_size: complex, p: bool, q: bool) -> None:
    if p:
        jacobian[places[0]] += by_angle.real
        jacobian[places[1]] += by_size.real
    if q:
        jacobian[places[2]] += by_angle.imag
        jacobian[places[3]] += by_size.imag


@kernel
def _norm(values: Floats) -> float:
    total = 0.0
    for value in values:
        total += value * value
    return float(np.sqrt(total))


@kernel
def _advance(v: Phasors, step: Floats) -> None:
    for bus in range(len(v)):
        v[bus] *= (1 + step[2 * bus + 1]) * complex(np.cos(step[2 * bus]), np.sin(step[2 * bus]))
