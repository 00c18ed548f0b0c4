"""The Newton-Raphson power flow in polar form: J [d angle, d |V| / |V|] = [dP, dQ], for a batch of points.

J has a 2 x 2 block wherever the bus admittance matrix has an entry, so it is factorised in blocks, in that
matrix's order and without pivoting, which is fast. That is not safe for every network, such as one with
series capacitors, so each step is checked against its equations. A point whose step fails the check is
solved again by SuperLU, with pivoting.
"""

from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors, kernel
from tsadaemon.grid.case import Case
from tsadaemon.grid.network import admittance_pattern
from tsadaemon.grid.sparse import Pattern

_TOLERANCE_PU = 1e-8
_MOST_ITERATIONS = 15
_STEP_ERROR = 1e-6  # the share of the mismatch that a step may leave unexplained
_COLLAPSED = 0.5  # of a bus's stored voltage: a solution down there is on the lower half of the nose curve

_Block = tuple[float, float, float, float]  # row by row. The rows are P and Q, the columns angle and |V|


class _Grid(NamedTuple):
    ends: Ints
    admittances: Phasors
    shunt: Phasors
    is_swing_bus: Flags
    places: Ints  # in the Jacobian, of each branch's four blocks. A bus's own block is at its index
    blocks: Ints  # [block, (place, row's bus, column's bus)], without those that only elimination fills


def solve_voltages(case: Case, in_service: Flags, held: Flags, voltages: Phasors, surplus: Phasors) -> Flags:
    """Solves for `voltages` [point, bus] from where they stand, and says which points converged.

    `surplus` goes in as the scheduled injection, and comes out as what is left at the slack and `held` buses.
    """
    pattern, grid = admittance_pattern(case)[0], _grid_of(case)
    start, left = voltages.copy(), np.empty_like(surplus)
    converged, needs_pivoting = np.zeros((2, len(voltages)), bool)
    _unpivoted(pattern, grid, in_service, held, surplus, voltages, left, converged, needs_pivoting)
    for k in np.flatnonzero(needs_pivoting):
        voltages[k] = start[k]
        converged[k] = _pivoted(pattern.size, grid, in_service[k], held[k], surplus[k], voltages[k], left[k])
    surplus[:] = left
    return np.asarray(converged & (abs(voltages) > _COLLAPSED * abs(case.voltage)).all(axis=1))


@lru_cache(maxsize=8)
def _grid_of(case: Case) -> _Grid:
    places, (a, b) = admittance_pattern(case)[1], case.ends.T
    own = np.tile(np.arange(len(case.bus_numbers)), (3, 1))
    blocks = np.unique(np.hstack([own, [places[:, 1], a, b], [places[:, 2], b, a]]).T, axis=0)
    return _Grid(case.ends, case.admittances, case.shunt.astype(complex), case.is_swing_bus, places, blocks)


def _pivoted(
    size: int, grid: _Grid, in_service: Flags, held: Flags, scheduled: Phasors, v: Phasors, left: Phasors
) -> bool:
    from scipy.sparse import csc_array
    from scipy.sparse.linalg import splu

    jacobian, mismatch = np.empty((size, 4)), np.empty((len(v), 2))
    places, rows, columns = grid.blocks.T
    at = (2 * rows[:, None] + [0, 0, 1, 1]).ravel(), (2 * columns[:, None] + [0, 1, 0, 1]).ravel()
    with suppress(RuntimeError):  # the Jacobian is singular, so there is no step to take
        for _ in range(_MOST_ITERATIONS):
            if _linearise(grid, in_service, held, scheduled, v, left, jacobian, mismatch) < _TOLERANCE_PU:
                return True
            factors = splu(csc_array((jacobian[places].ravel(), at)))
            _advance(v, factors.solve(mismatch.ravel()).reshape(-1, 2))
    return False


@kernel
def _unpivoted(
    pattern: Pattern,
    grid: _Grid,
    in_service: Flags,
    held: Flags,
    scheduled: Phasors,
    voltages: Phasors,
    left: Phasors,
    converged: Flags,
    needs_pivoting: Flags,
) -> None:
    jacobian, unfactored = np.empty((pattern.size, 4)), np.empty((len(grid.blocks), 4))
    mismatch, step = np.empty((len(pattern.order), 2)), np.empty((len(pattern.order), 2))
    for k in range(len(voltages)):
        for _ in range(_MOST_ITERATIONS):
            size = _linearise(
                grid, in_service[k], held[k], scheduled[k], voltages[k], left[k], jacobian, mismatch
            )
            converged[k] = size < _TOLERANCE_PU
            if converged[k] or not size < 1e6:
                break
            for block in range(len(unfactored)):
                _put(unfactored, block, _get(jacobian, grid.blocks[block, 0]))
            for bus in range(len(step)):
                step[bus, 0], step[bus, 1] = mismatch[bus, 0], mismatch[bus, 1]
            _factor(pattern, jacobian)
            _solve(pattern, jacobian, step)
            for block in range(len(unfactored)):
                row, column = grid.blocks[block, 1], grid.blocks[block, 2]
                p, q = _applied(_get(unfactored, block), step[column, 0], step[column, 1])
                mismatch[row, 0], mismatch[row, 1] = mismatch[row, 0] - p, mismatch[row, 1] - q
            if not _norm(mismatch) < _STEP_ERROR * size:
                needs_pivoting[k] = True
                break
            _advance(voltages[k], step)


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
    jacobian.fill(0)
    left.fill(0)
    own = grid.shunt.copy()
    for branch in range(len(grid.ends)):
        for end in range(2 if in_service[branch] else 0):
            near, far = grid.ends[branch, end], grid.ends[branch, 1 - end]
            own[near] += grid.admittances[branch, end, end]
            power = v[near] * np.conj(grid.admittances[branch, end, 1 - end] * v[far])
            left[near] += power
            free_angle, place = not grid.is_swing_bus[near], grid.places[branch, 1 + end]
            _add(jacobian, place, -1j * power, power, free_angle, free_angle and not held[near])
    for bus in range(len(v)):
        free_angle = not grid.is_swing_bus[bus]
        free_size = free_angle and not held[bus]
        drawn = (v[bus].real ** 2 + v[bus].imag ** 2) * np.conj(own[bus])
        _add(jacobian, bus, 1j * left[bus], left[bus] + 2 * drawn, free_angle, free_size)
        jacobian[bus, 0] += not free_angle
        jacobian[bus, 3] += not free_size
        left[bus] = scheduled[bus] - left[bus] - drawn
        mismatch[bus, 0], mismatch[bus, 1] = left[bus].real * free_angle, left[bus].imag * free_size
    return _norm(mismatch)


@kernel
def _add(jacobian: Floats, place: int, by_angle: complex, by_size: complex, p: bool, q: bool) -> None:
    """Adds a complex power's two derivatives to a block, in those rows that have an equation."""
    if p:
        jacobian[place, 0] += by_angle.real
        jacobian[place, 1] += by_size.real
    if q:
        jacobian[place, 2] += by_angle.imag
        jacobian[place, 3] += by_size.imag


@kernel
def _factor(pattern: Pattern, matrix: Floats) -> None:
    """`sparse.factor`, on blocks."""
    count, update = len(pattern.order), 0
    for step in range(count):
        a, b, c, d = _get(matrix, pattern.order[step])
        scale = 1 / (a * d - b * c)
        inverse = (d * scale, -b * scale, -c * scale, a * scale)
        _put(matrix, pattern.order[step], inverse)
        links = range(pattern.first_link[step], pattern.first_link[step + 1])
        for row in links:
            multiple = _product(_get(matrix, count + 2 * row + 1), inverse)
            _put(matrix, count + 2 * row + 1, multiple)
            for column in links:
                place = pattern.updates[update]
                old, less = _get(matrix, place), _product(multiple, _get(matrix, count + 2 * column))
                _put(matrix, place, (old[0] - less[0], old[1] - less[1], old[2] - less[2], old[3] - less[3]))
                update += 1


@kernel
def _solve(pattern: Pattern, factors: Floats, x: Floats) -> None:
    """`sparse.solve`, on blocks."""
    count = len(x)
    for step in range(count):
        pivot = pattern.order[step]
        for link in range(pattern.first_link[step], pattern.first_link[step + 1]):
            row = pattern.linked[link]
            p, q = _applied(_get(factors, count + 2 * link + 1), x[pivot, 0], x[pivot, 1])
            x[row, 0], x[row, 1] = x[row, 0] - p, x[row, 1] - q
    for step in range(count - 1, -1, -1):
        pivot = pattern.order[step]
        left_p, left_q = x[pivot, 0], x[pivot, 1]
        for link in range(pattern.first_link[step], pattern.first_link[step + 1]):
            column = pattern.linked[link]
            p, q = _applied(_get(factors, count + 2 * link), x[column, 0], x[column, 1])
            left_p, left_q = left_p - p, left_q - q
        x[pivot, 0], x[pivot, 1] = _applied(_get(factors, pivot), left_p, left_q)


@kernel
def _get(blocks: Floats, place: int) -> _Block:
    k = np.uint64(place)  # which spares the check for a negative index
    return blocks[k, 0], blocks[k, 1], blocks[k, 2], blocks[k, 3]


@kernel
def _put(blocks: Floats, place: int, block: _Block) -> None:
    k = np.uint64(place)
    blocks[k, 0], blocks[k, 1], blocks[k, 2], blocks[k, 3] = block


@kernel
def _applied(block: _Block, x: float, y: float) -> tuple[float, float]:
    return block[0] * x + block[1] * y, block[2] * x + block[3] * y


@kernel
def _product(left: _Block, right: _Block) -> _Block:
    (a, c), (b, d) = _applied(left, right[0], right[2]), _applied(left, right[1], right[3])
    return a, b, c, d


@kernel
def _norm(values: Floats) -> float:
    total = 0.0
    for bus in range(len(values)):
        total += values[bus, 0] ** 2 + values[bus, 1] ** 2
    return float(np.sqrt(total))


@kernel
def _advance(v: Phasors, step: Floats) -> None:
    for bus in range(len(v)):
        v[bus] *= (1 + step[bus, 1]) * complex(np.cos(step[bus, 0]), np.sin(step[bus, 0]))
