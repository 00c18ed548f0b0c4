"""Which buses hang together, and by which lines. SciPy's graph module would cost the daemon 7 MB for this."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from tsadaemon.arrays import Flags, Ints
from tsadaemon.grid.case import Case


def pieces(count: int, links: Iterable[Sequence[int]]) -> Ints:
    """For each of `count` buses, the number of its piece. The first bus is in piece 0."""
    leader = list(range(count))

    def root(bus: int) -> int:
        while leader[bus] != bus:
            leader[bus] = leader[leader[bus]]
            bus = leader[bus]
        return bus

    for a, b in links:
        low, high = sorted((root(a), root(b)))
        leader[high] = low
    return np.unique([root(bus) for bus in range(count)], return_inverse=True)[1]


def islands(case: Case, in_service: Flags) -> Ints:
    """For each bus, the number of the piece of the grid that it is in."""
    return pieces(len(case.bus_numbers), case.ends[in_service].tolist())


@lru_cache(maxsize=4096)
def losable_lines(case: Case, out: frozenset[int] = frozenset()) -> Ints:
    """The lines whose loss, with `out` already gone, leaves the grid in one piece."""
    # Each link that a spanning tree leaves out closes a loop, and every branch on a loop may be lost.
    parent, depth, on_loop = {case.slack: (-1, -1)}, {case.slack: 0}, set()
    for bus in (queue := [case.slack]):
        for far, branch in case.links[bus]:
            if branch in out:
                continue
            if far not in parent:
                parent[far], depth[far] = (bus, branch), depth[bus] + 1
                queue.append(far)
            elif branch != parent[bus][1] and branch not in on_loop:
                on_loop.add(branch)
                a, b = bus, far
                while a != b:
                    a, b = (a, b) if depth[a] >= depth[b] else (b, a)
                    a, upwards = parent[a]
                    on_loop.add(upwards)
    return np.array([line for line in case.lines.tolist() if line in on_loop], np.int64)


@lru_cache(maxsize=256)
def hops_from(case: Case, buses: tuple[int, ...]) -> Ints:
    """For each bus, how many branches lie between it and the nearest of `buses`."""
    hops = dict.fromkeys(buses, 0)
    for bus in (queue := list(buses)):
        for far, _ in case.links[bus]:
            if far not in hops:
                hops[far] = hops[bus] + 1
                queue.append(far)
    return np.array([hops.get(bus, len(case.links)) for bus in range(len(case.links))])
