"""Unit commitment for drawn operating points: as the load falls, plants are taken off.

Those that stop make at most u (1 − load / peak) of the peak's generation, with u uniform from 0 to 1.
"""

import numpy as np

from tsadaemon.arrays import Flags, Floats
from tsadaemon.grid.case import Case


def committed(case: Case, share_of_peak: Floats, rng: np.random.Generator) -> Flags:
    """[scenario, machine]: which are on, where the load is that share of its peak, at which all are.

    Plants go off whole and in random order. They take a random part of the fall in load, and the rest of
    it is left for the others to turn down, so none runs harder than at the peak. The swing bus's plant
    stays on, as does one that makes no power, such as a synchronous condenser.
    """
    buses, plant_of = np.unique(case.machine_buses, return_inverse=True)
    output = np.bincount(plant_of, case.dispatch)
    may_stop = np.flatnonzero(~case.is_swing_bus[buses] & (output > 0))
    count = len(share_of_peak)
    to_stop = case.dispatch.sum() * (1 - share_of_peak) * rng.random(count)
    order = rng.permuted(np.tile(may_stop, (count, 1)), axis=1)
    on = np.ones((count, len(buses)), bool)
    np.put_along_axis(on, order, output[order].cumsum(axis=1) > to_stop[:, None], axis=1)
    return on[:, plant_of]
