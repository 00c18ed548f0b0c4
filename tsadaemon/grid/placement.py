"""Where PMUs stand on a grid, and what each of their channels measures."""

from collections.abc import Iterable

import numpy as np

from tsadaemon.arrays import Floats, Ints
from tsadaemon.frames.recording import Layout
from tsadaemon.grid.case import FIRST_INTERNAL_BUS, Case

VOLTAGE, BRANCH_CURRENT, MACHINE_CURRENT = 0, 1, 2


class Placement:
    """A PMU at each of `buses` (numbers; all by default), with its voltage and every current at that bus.

    The arrays hold one entry for each column of `layout`.
    """

    def __init__(
        self, case: Case, buses: Iterable[int] | None = None, wiring: tuple[Layout, Ints] | None = None
    ) -> None:
        """`wiring` gives `layout` and `sources` instead, for PMUs on a grid that has been reconfigured."""
        self.case = case
        real = case.bus_numbers[case.bus_numbers < FIRST_INTERNAL_BUS]
        self.buses = tuple(sorted({int(number) for number in (real if buses is None else buses)}))
        self.layout, self.sources = wiring or _wiring(case, self.buses)
        # `element` is the index of the bus, branch or machine; `end` is 1 at a branch's far end.
        self.kind, self.bus, self.element, self.end = self.sources.T
        volts = case.base_kv[self.bus] * 1e3 / 3**0.5
        self.base: Floats = np.where(self.kind == VOLTAGE, volts, case.base_mva * 1e6 / 3 / volts)  # of 1 pu
        # [branch, end]: the column of the current there, or -1
        self.branch_columns: Ints = np.full(case.ends.shape, -1)
        flows = np.flatnonzero(self.kind == BRANCH_CURRENT)
        self.branch_columns[self.element[flows], self.end[flows]] = flows


def _wiring(case: Case, buses: Iterable[int]) -> tuple[Layout, Ints]:
    names, sources = [], []
    for number in buses:
        bus = case.bus_index(number)
        for name, kind, element, end in _channels_at(case, bus):
            names.append((f"BUS{number}", name))
            sources.append((kind, bus, element, end))
    return Layout(tuple(names)), np.array(sources, np.int64)


def _channels_at(case: Case, bus: int) -> Iterable[tuple[str, int, int, int]]:
    yield "V", VOLTAGE, bus, 0
    for far, branch in sorted(case.links[bus], key=lambda link: case.bus_numbers[link[0]]):
        suffix = f"_{case.branches[branch].circuit}" if len(case.circuits_between(bus, far)) > 1 else ""
        yield (
            f"I_{case.bus_numbers[far]}{suffix}",
            BRANCH_CURRENT,
            branch,
            int(case.branches[branch].end == bus),
        )
    machines = np.flatnonzero(case.machine_buses == bus).tolist()
    for machine in machines:
        suffix = f"_{case.machines[machine].id}" if len(machines) > 1 else ""
        yield f"I_GEN{suffix}", MACHINE_CURRENT, machine, 0
