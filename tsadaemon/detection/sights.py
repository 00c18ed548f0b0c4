"""Which measurements show each machine's rotor: the voltage behind its transient reactance turns with it."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tsadaemon.arrays import Floats, Ints, Phasors
from tsadaemon.grid.engine.dynamics import dynamics_of
from tsadaemon.grid.placement import BRANCH_CURRENT, MACHINE_CURRENT, VOLTAGE, Placement

_MOST_BUSES = 48  # their angles stand in for machines that no PMU sees


@dataclass(frozen=True)
class Sights:
    """A node is a machine, or after those a bus. It is seen by its own PMU, or else by the next bus's."""

    columns: Ints  # [node, sight, (voltage, current)], -1 where there is none
    weights: Phasors  # [node, sight, (EMF, machine current over rating), (voltage, current)]
    bus: Ints  # [node]
    voltages: Ints  # every voltage column
    per_unit: Floats  # [column]


@lru_cache(maxsize=8)
def sights_of(placement: Placement) -> Sights:
    case = placement.case
    column = {(kind, element, end): k for k, (kind, _, element, end) in enumerate(placement.sources.tolist())}
    voltages = np.flatnonzero(placement.kind == VOLTAGE)
    buses = voltages[:: -(-len(voltages) // _MOST_BUSES)]
    count = len(case.machines)
    columns = np.full((count + len(buses), 2, 2), -1, np.int64)
    weights = np.zeros((len(columns), 2, 2, 2), np.complex128)
    for m, (machine, xd1) in enumerate(zip(case.machines, dynamics_of(case).values_of("xd1"), strict=True)):
        impedance = (machine.source_impedance if np.isnan(xd1) else 1j * xd1) / machine.rating
        from_terminal = np.array([[1, impedance], [0, 1 / machine.rating]])
        if (MACHINE_CURRENT, m, 0) in column:
            columns[m, 0] = column[VOLTAGE, machine.bus, 0], column[MACHINE_CURRENT, m, 0]
            weights[m, 0] = from_terminal
        attached = np.argwhere(case.ends == machine.bus)
        branch, near = attached[0].tolist() if len(attached) == 1 else (-1, 0)
        if (BRANCH_CURRENT, branch, 1 - near) in column and np.sum(case.machine_buses == machine.bus) == 1:
            far, y = 1 - near, case.admittances[branch]
            terminal = np.array([-y[far, far], 1]) / y[far, near]
            columns[m, 1] = column[VOLTAGE, case.ends[branch, far], 0], column[BRANCH_CURRENT, branch, far]
            weights[m, 1] = from_terminal @ [terminal, y[near, near] * terminal + [y[near, far], 0]]
    columns[count:, 0] = buses[:, None]
    weights[count:, 0, :, 0] = 1
    weights /= placement.base[columns][:, :, None, :]
    return Sights(
        columns, weights, np.r_[case.machine_buses, placement.bus[buses]], voltages, 1 / placement.base
    )
