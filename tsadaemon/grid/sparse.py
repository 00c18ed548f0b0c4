"""Sparse LU factors, A = L U in a minimum-degree (Tinney) order, for many matrices with one pattern.

SciPy's solver cannot be called from a kernel, and analyses each matrix anew, which costs far more.
Network matrices are dominated by their diagonals, so one elimination order serves them all, unpivoted.
"""

import heapq
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tsadaemon.arrays import Array, Ints, kernel


class Pattern(NamedTuple):
    """A matrix is a flat array: the diagonal, then for each link its upper and its lower entry."""

    order: Ints  # of elimination
    first_link: Ints  # of each pivot, in that order
    linked: Ints  # the later variable of each link
    updates: Ints  # the entries that elimination changes, in turn
    size: int


def elimination(count: int, pairs: Iterable[Iterable[int]]) -> dict[int, list[int]]:
    """The variables in a minimum-degree order, each with the later ones that it is joined to by then."""
    neighbours: list[set[int]] = [set() for _ in range(count)]
    for a, b in pairs:
        if a != b:
            neighbours[a].add(int(b))
            neighbours[b].add(int(a))
    heap = sorted((len(near), k) for k, near in enumerate(neighbours))
    later: dict[int, list[int]] = {}
    while heap:
        degree, pivot = heapq.heappop(heap)
        if pivot not in later and degree == len(neighbours[pivot]):
            later[pivot] = sorted(neighbours[pivot])
            for k in later[pivot]:
                neighbours[k] = (neighbours[k] | neighbours[pivot]) - {k, pivot}
                heapq.heappush(heap, (len(neighbours[k]), k))
    return {pivot: later[pivot] for pivot in _depth_first(later)}


def analyse(count: int, pairs: Iterable[Iterable[int]]) -> tuple[Pattern, dict[tuple[int, int], int]]:
    """The minimum-degree pattern that joins `pairs`, and the place of each (row, column) in it."""
    later = elimination(count, pairs)
    place = {(k, k): k for k in range(count)}
    for pivot, others in later.items():
        for k in others:
            place[pivot, k] = len(place)
            place[k, pivot] = len(place)
    pattern = Pattern(
        np.array(list(later), np.int64),
        np.cumsum([0] + [len(others) for others in later.values()]),
        np.array([k for others in later.values() for k in others], np.int64),
        np.array([place[i, j] for others in later.values() for i in others for j in others], np.int64),
        len(place),
    )
    return pattern, place


def _depth_first(later: dict[int, list[int]]) -> list[int]:
    """A postorder of the elimination tree. It fills the same entries, and keeps neighbours in the cache."""
    rank = {pivot: step for step, pivot in enumerate(later)}
    children: dict[int, list[int]] = {pivot: [] for pivot in (*later, -1)}
    for pivot, others in later.items():
        children[min(others, key=rank.__getitem__, default=-1)].append(pivot)
    order, waiting = [], children[-1]
    while waiting:
        order.append(waiting.pop())
        waiting += children[order[-1]]
    return order[::-1]


@kernel
def factor(pattern: Pattern, matrix: Array) -> None:
    """In place. The diagonal is left inverted."""
    count, update = len(pattern.order), 0
    for step in range(count):
        pivot = pattern.order[step]
        value = matrix[pivot]
        inverse = matrix[pivot] = np.conj(value) * (1 / (value.real**2 + value.imag**2))
        links = range(pattern.first_link[step], pattern.first_link[step + 1])
        for row in links:
            multiple = matrix[count + 2 * row + 1] = matrix[count + 2 * row + 1] * inverse
            for column in links:
                matrix[pattern.updates[update]] -= multiple * matrix[count + 2 * column]
                update += 1


@kernel
def solve(pattern: Pattern, factors: Array, sides: Array) -> None:
    """Replace the right-hand `sides` [variable, side] by the solutions."""
    count, width = sides.shape
    for step in range(count):
        pivot = pattern.order[step]
        for link in range(pattern.first_link[step], pattern.first_link[step + 1]):
            row, multiple = pattern.linked[link], factors[count + 2 * link + 1]
            for side in range(width):
                sides[row, side] -= multiple * sides[pivot, side]
    for step in range(count - 1, -1, -1):
        pivot = pattern.order[step]
        for link in range(pattern.first_link[step], pattern.first_link[step + 1]):
            column, entry = pattern.linked[link], factors[count + 2 * link]
            for side in range(width):
                sides[pivot, side] -= entry * sides[column, side]
        for side in range(width):
            sides[pivot, side] *= factors[pivot]
