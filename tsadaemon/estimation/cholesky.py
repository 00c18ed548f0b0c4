"""Sparse Cholesky factors, G = L D⁻¹ Lᴴ, of the estimators' gain matrices, real or complex.

A gain matrix joins buses two branches apart, so its factors fill in far more than the network's. Most of the
work then lies in supernodes: runs of columns with the same rows, which are handled as dense blocks. No
library factors one pattern again and again from inside a kernel.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tsadaemon.arrays import Array, Ints, kernel
from tsadaemon.grid.sparse import elimination


class Pattern(NamedTuple):
    """A matrix is a flat array: the diagonal, then each column below it, in the order of elimination."""

    order: Ints  # the variable of each column
    first: Ints  # each column's first entry
    variable: Ints  # of each entry's row
    supernodes: Ints  # each one's first column
    updates: Ints  # the entries that each supernode changes, in turn
    size: int


def analyse(count: int, pairs: Ints) -> tuple[Pattern, Ints]:
    """The pattern that holds these [pair, (row, column)], and the place of each: -1 above the diagonal."""
    later = elimination(count, np.unique(pairs[pairs[:, 0] < pairs[:, 1]], axis=0).tolist())
    order = np.array(list(later))
    rank = np.argsort(order)
    columns = [np.sort(rank[rows]) for rows in later.values()]
    lengths = np.array([len(rows) for rows in columns])
    place = _places(order, np.concatenate([k * count + rows for k, rows in enumerate(columns)]))
    joins = [len(rows) == lengths[k + 1] + 1 and rows[0] == k + 1 for k, rows in enumerate(columns[:-1])]
    supernodes = np.flatnonzero(~np.array([False, *joins, False]))
    below = [columns[end - 1] for end in supernodes[1:]]
    updates = [place(*rows[np.array(np.triu_indices(len(rows)))[::-1]]) for rows in below]
    pattern = Pattern(
        order,
        count + np.r_[0, lengths.cumsum()].astype(np.int64),
        np.concatenate([np.arange(count), order[np.concatenate(columns)]]).astype(np.uint32),
        supernodes,
        np.concatenate(updates).astype(np.uint32),
        count + int(lengths.sum()),
    )
    return pattern, place(*rank[pairs.T])


def _places(order: Ints, keys: Ints) -> Callable[[Ints, Ints], Ints]:
    count = len(order)

    def place(row: Ints, column: Ints) -> Ints:
        below = count + keys.searchsorted(column * count + row)
        return np.where(row > column, below, np.where(row == column, order[row], -1))

    return place


@kernel
def _subtract(to: Array, start: int, source: Array, source_start: int, count: int, times: complex) -> None:
    """Unsigned indices cannot wrap round, which lets the loop be vectorised."""
    for k in range(np.uint64(count)):
        to[np.uint64(start) + k] -= source[np.uint64(source_start) + k] * times


@kernel
def factor(pattern: Pattern, matrix: Array) -> None:
    """In place. The diagonal is left inverted."""
    order, first, updates, done = pattern.order, pattern.first, pattern.updates, 0
    sums = np.empty(len(order), matrix.dtype)
    for node in range(len(pattern.supernodes) - 1):
        start, end = pattern.supernodes[node], pattern.supernodes[node + 1]
        for column in range(start, end):
            inverse = 1 / matrix[order[column]].real
            matrix[order[column]] = inverse
            for other in range(column + 1, end):
                entry = first[column] + other - column - 1
                times = np.conj(matrix[entry]) * inverse
                matrix[order[other]] -= matrix[entry] * times
                _subtract(matrix, first[other], matrix, entry + 1, first[other + 1] - first[other], times)
        for left in range(first[end] - first[end - 1], 0, -1):
            entry = first[end] - left
            times = np.conj(matrix[entry]) * matrix[order[end - 1]].real
            for k in range(np.uint64(left)):
                sums[k] = -matrix[np.uint64(entry) + k] * times
            for column in range(start, end - 1):
                entry = first[column + 1] - left
                _subtract(sums, 0, matrix, entry, left, np.conj(matrix[entry]) * matrix[order[column]].real)
            for k in range(np.uint64(left)):
                matrix[updates[np.uint64(done) + k]] += sums[k]
            done += left


@kernel
def solve(pattern: Pattern, factors: Array, sides: Array) -> None:
    """Replace the right-hand `sides` [variable, side] by the solutions."""
    order, first, variable = pattern.order, pattern.first, pattern.variable
    width, flat = np.uint64(sides.shape[1]), sides.ravel()
    pivot = np.empty(sides.shape[1], sides.dtype)
    for column in range(len(order)):
        own, entries = np.uint64(order[column]), range(np.uint64(first[column]), np.uint64(first[column + 1]))
        if width == 1:  # most solutions are of one frame, and a loop of one costs more than its work
            value = flat[own] * factors[own].real
            for entry in entries:
                flat[variable[entry]] -= factors[entry] * value
            continue
        for side in range(width):
            pivot[side] = flat[own * width + side] * factors[own].real
        for entry in entries:
            row, times = variable[entry] * width, factors[entry]
            for side in range(width):
                flat[row + side] -= pivot[side] * times
    for column in range(len(order) - 1, -1, -1):
        own, entries = np.uint64(order[column]), range(np.uint64(first[column]), np.uint64(first[column + 1]))
        if width == 1:
            value = flat[own]
            for entry in entries:
                value -= np.conj(factors[entry]) * flat[variable[entry]]
            flat[own] = value * factors[own].real
            continue
        for side in range(width):
            pivot[side] = flat[own * width + side]
        for entry in entries:
            row, times = variable[entry] * width, np.conj(factors[entry])
            for side in range(width):
                pivot[side] -= flat[row + side] * times
        for side in range(width):
            flat[own * width + side] = pivot[side] * factors[own].real
