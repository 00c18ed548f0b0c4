"""Which machines' EMFs each terminal's estimate depends on, kept sparse so that no matrix is machines².

The machines are dealt into a few groups, with those near one another in different ones. One solution gives
the effect of a whole group's EMFs, and each terminal puts it down to the member nearest to it, which causes
nearly all of it. With no more machines than groups this is exact.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tsadaemon.arrays import Ints
from tsadaemon.grid.case import Case

MOST_GROUPS = 15


class Neighbours(NamedTuple):
    group: Ints  # by machine
    nearest: Ints  # [group, machine]: that group's member nearest to the machine


@lru_cache(maxsize=8)
def neighbours_of(case: Case) -> Neighbours:
    buses, count = case.machine_buses, len(case.machines)
    if count <= MOST_GROUPS:
        return Neighbours(np.arange(count), np.arange(count)[:, None].repeat(count, axis=1))
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    admittances = csr_array((abs(case.admittances[:, 0, 1]), tuple(case.ends.T)), (len(case.load),) * 2)
    impedances = (admittances + admittances.T).power(-1.0)
    group = np.zeros(count, np.int64)
    nearest, distances = np.zeros((MOST_GROUPS, count), np.int64), np.full((MOST_GROUPS, count), np.inf)
    for machine, bus in enumerate(buses):
        own = group[machine] = distances[:, machine].argmax()
        reach = dijkstra(impedances, indices=bus)[buses]
        nearest[own, reach < distances[own]], nearest[own, machine] = machine, machine
        distances[own] = np.minimum(distances[own], reach)
    return Neighbours(group, nearest)
