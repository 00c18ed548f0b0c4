"""The grid as a graph: its islands, the lines that it can lose, and distances in branches."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from tsadaemon.arrays import Flags, Ints
from tsadaemon.grid.case import Case


def _adjacency(count: int, links: ArrayLike) -> object:
    from scipy.sparse import csr_array  # slow to load, and `--bundle none` never needs it

    starts, ends = np.asarray(links, np.int32).reshape(-1, 2).T
    return csr_array((np.ones(len(starts)), (starts, ends)), shape=(count, count))


def pieces(count: int, links: ArrayLike) -> Ints:
    """For each of `count` buses, the number of its piece. The first bus is in piece 0."""
    from scipy.sparse.csgraph import connected_components

    return np.asarray(connected_components(_adjacency(count, links), directed=False)[1], np.int64)


def islands(case: Case, in_service: Flags) -> Ints:
    """For each bus, the number of the piece of the grid that it is in."""
    return pieces(len(case.bus_numbers), case.ends[in_service])


@lru_cache(maxsize=4096)
def losable_lines(case: Case, out: frozenset[int] = frozenset()) -> Ints:
    """The lines whose loss, with `out` already gone, leaves the grid in one piece."""
    # Each branch that a spanning tree leaves out closes a loop, and every branch on a loop may be lost.
    # A branch of the tree is on the loops whose closing branch has just one end beyond it. A loop is one bit.
    parent, loops, on_loop = {case.slack: (-1, -1)}, [0] * len(case.links), set[int]()
    for bus in (queue := [case.slack]):
        for far, branch in case.links[bus]:
            if branch in out:
                continue
            if far not in parent:
                parent[far] = bus, branch
                queue.append(far)
            elif branch != parent[bus][1] and branch not in on_loop:
                loops[bus] ^= 1 << len(on_loop)
                loops[far] ^= 1 << len(on_loop)
                on_loop.add(branch)
    for bus in queue[:0:-1]:
        if loops[bus]:
            nearer, branch = parent[bus]
            loops[nearer] ^= loops[bus]
            on_loop.add(branch)
    return np.array([line for line in case.lines.tolist() if line in on_loop], np.int64)


@lru_cache(maxsize=256)
def hops_from(case: Case, buses: tuple[int, ...]) -> Ints:
    """For each bus, how many branches lie between it and the nearest of `buses`."""
    from scipy.sparse.csgraph import dijkstra

    count = len(case.bus_numbers)
    hops = dijkstra(_adjacency(count, case.ends), False, list(buses), unweighted=True, min_only=True)
    return np.asarray(np.minimum(hops, count), np.int64)
