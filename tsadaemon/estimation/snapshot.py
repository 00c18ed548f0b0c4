"""What the grid is believed to be doing where no PMU sees it."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tsadaemon.arrays import Flags, Phasors
from tsadaemon.errors import InputError
from tsadaemon.estimation.reconfiguration import JOINING_TIE
from tsadaemon.grid.case import Case
from tsadaemon.grid.powerflow import solve_power_flows
from tsadaemon.grid.redispatch import given_point
from tsadaemon.grid.scenarios import Scenarios, own_point


@dataclass(frozen=True)
class Snapshot:
    """An operating point, in the order of the bundle's own case."""

    voltage: Phasors
    load: Phasors
    power: Phasors  # by machine
    in_service: Flags
    online: Flags
    written_s: float | None = None  # the time of its file; None for the bundle's own point
    is_old: bool = False

    @property
    def is_recent(self) -> bool:
        return self.written_s is not None and not self.is_old


@lru_cache(maxsize=8)
def own_snapshot(case: Case, outages: tuple[str, ...] = ()) -> Snapshot:
    """The file's loads and dispatch, with the lines named out."""
    solved = own_point(case)
    in_service = ~np.isin(np.arange(len(case.branches)), [case.find_branch(name) for name in outages])
    return Snapshot(solved.voltage[0], case.load, solved.generation[0], in_service, solved.online[0])


def snapshot_of(case: Case, now: Case) -> Snapshot:
    """`now` is the grid as a state estimator last saw it. `case` must hold all of it: see `reconfigured`."""

    def branches(grid: Case) -> list[object]:
        return [(*sorted(grid.branch_buses(k)), branch.circuit) for k, branch in enumerate(grid.branches)]

    def machines(grid: Case) -> list[object]:
        return [(int(grid.bus_numbers[machine.bus]), machine.id) for machine in grid.machines]

    everything = np.ones((1, len(now.branches)), bool), np.ones((1, len(now.machines)), bool)
    solved = solve_power_flows(now, now.load[None], now.dispatch[None], *everything)
    if not solved.converged[0]:
        raise InputError(f"the power flow of {now.name} does not converge")
    buses = [case.bus_index(number) for number in now.bus_numbers]
    voltage, load = case.voltage.astype(complex), np.zeros(len(case.load), complex)
    voltage[buses] = solved.voltage[0]
    # Switched shunts move; their change counts as load.
    load[buses] = now.load + (now.shunt - case.shunt[buses]).conj() * abs(voltage[buses]) ** 2
    present = set(branches(now))
    in_service = np.array([branch in present for branch in branches(case)])
    for k, branch in enumerate(case.branches):
        if branch.circuit == JOINING_TIE:
            in_service[k], voltage[branch.start] = True, voltage[branch.end]
            load[branch.start] = -case.shunt[branch.start].conj() * abs(voltage[branch.end]) ** 2
    power = dict(zip(machines(now), solved.generation[0], strict=True))
    return Snapshot(
        voltage,
        load,
        np.array([power.get(machine, 0j) for machine in machines(case)]),
        in_service,
        np.array([machine in power for machine in machines(case)]),
    )


def point_of(case: Case, snapshot: Snapshot) -> Scenarios:
    return given_point(
        case, snapshot.voltage, snapshot.load, snapshot.power, snapshot.in_service, snapshot.online
    )
