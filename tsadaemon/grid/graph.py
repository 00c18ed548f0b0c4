"""Which buses hang together. SciPy's graph module would cost the daemon 7 MB for this."""

from collections.abc import Iterable, Sequence

import numpy as np

from tsadaemon.arrays import Ints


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
