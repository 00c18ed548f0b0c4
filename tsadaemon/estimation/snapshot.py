"""What the grid is believed to be doing where no PMU sees it."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tsadaemon.arrays import Flags, Phasors
from tsadaemon.errors import InputError
from tsadaemon.grid.case import Case
from tsadaemon.grid.scenarios import own_point


@dataclass(frozen=True)
class Snapshot:
    """An operating point, in the order of the bundle's own case."""

    voltage: Phasors
    load: Phasors
    power: Phasors  # by machine
    in_service: Flags
    online: Flags


@lru_cache(maxsize=8)
def own_snapshot(case: Case, outages: tuple[str, ...] = ()) -> Snapshot:
    """The file's loads and dispatch, with the lines named out."""
    solved = own_point(case)
    in_service = ~np.isin(np.arange(len(case.branches)), [case.find_branch(name) for name in outages])
    return Snapshot(solved.voltage[0], case.load, solved.generation[0], in_service, solved.online[0])


def snapshot_of(case: Case, now: Case) -> Snapshot:
    """`now` is the same grid as a state estimator last saw it: it may lack equipment, but add none."""

    def branches(grid: Case) -> list[object]:
        return [(*sorted(grid.branch_buses(k)), branch.circuit) for k, branch in enumerate(grid.branches)]

    def machines(grid: Case) -> list[object]:
        return [(int(grid.bus_numbers[machine.bus]), machine.id) for machine in grid.machines]

    for kind, own, seen in (
        ("bus", case.bus_numbers.tolist(), now.bus_numbers.tolist()),
        ("branch", branches(case), branches(now)),
        ("machine", machines(case), machines(now)),
    ):
        if extra := set(seen) - set(own):
            raise InputError(
                f"{now.name} has {kind} {min(map(str, extra))} in service, which the bundle's grid lacks: "
                "run `tsadaemon adapt --grid` for a grid that has grown"
            )
    buses = [case.bus_index(number) for number in now.bus_numbers]
    voltage, load = case.voltage.astype(complex), np.zeros(len(case.load), complex)
    voltage[buses] = now.voltage
    # Switched shunts move; their change counts as load.
    load[buses] = now.load + (now.shunt - case.shunt[buses]).conj() * abs(now.voltage) ** 2
    power = dict(zip(machines(now), (machine.power for machine in now.machines), strict=True))
    present = set(branches(now))
    return Snapshot(
        voltage,
        load,
        np.array([power.get(machine, 0j) for machine in machines(case)]),
        np.array([branch in present for branch in branches(case)]),
        np.array([machine in power for machine in machines(case)]),
    )
