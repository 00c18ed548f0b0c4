"""The measurement model z = H x, which ties a placement's channels to the bus voltages and machine currents.

The unknowns are each bus's voltage, then each machine's current. There is a row for each channel, then for
each bus (the current that its load draws), then for each machine (the EMF behind its source impedance).
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors
from tsadaemon.estimation import cholesky
from tsadaemon.grid.placement import BRANCH_CURRENT, VOLTAGE, Placement

NO_CURRENT_PU = 0.004  # well below any line's charging current
_OFFLINE_PU = 100.0  # the impedance that stands for a machine's open breaker


class Rows(NamedTuple):
    """Where the unknowns stand in a sparse least-squares problem, and in its normal equations."""

    first: Ints  # each row's first term
    unknown: Ints  # of each term
    places: Ints  # in the normal matrix, for each pair of a row's terms in turn; -1 above its diagonal
    pattern: cholesky.Pattern


def rows_of(unknowns_by_row: list[list[int]], count: int) -> Rows:
    pairs = np.array([(a, b) for row in unknowns_by_row for a in row for b in row])
    pattern, places = cholesky.analyse(count, pairs)
    return Rows(
        np.cumsum([0, *map(len, unknowns_by_row)]),
        np.array([unknown for row in unknowns_by_row for unknown in row]),
        places,
        pattern,
    )


class MeasurementModel:
    """Get one from `measurement_model`."""

    def __init__(self, placement: Placement) -> None:
        case = self.case = placement.case
        self.placement = placement
        self.channels, self.buses, self.machines = len(placement.base), len(case.load), len(case.machines)
        self.bus_rows = slice(self.channels, self.channels + self.buses)
        self.machine_rows = slice(self.bus_rows.stop, None)
        # Each term is (row, unknown, coefficient, the branch that it comes with or -1).
        terms: list[tuple[int, int, complex, int]] = []
        for row, (kind, bus, element, end) in enumerate(placement.sources.tolist()):
            if kind == BRANCH_CURRENT:
                terms += [
                    (row, case.ends[element, k], case.admittances[element, end, k], element) for k in (0, 1)
                ]
            else:
                terms.append((row, bus if kind == VOLTAGE else self.buses + element, 1, -1))
        for branch, ends in enumerate(case.ends.tolist()):
            y = case.admittances[branch]
            terms += [(self.channels + ends[i], ends[k], -y[i, k], branch) for i in (0, 1) for k in (0, 1)]
        terms += [(self.channels + bus, bus, -shunt, -1) for bus, shunt in enumerate(case.shunt)]
        for machine, bus in enumerate(case.machine_buses.tolist()):
            row, current = self.bus_rows.stop + machine, self.buses + machine
            terms += [(self.channels + bus, current, 1, -1), (row, bus, 1, -1), (row, current, 0, -1)]

        index = {key: k for k, key in enumerate(sorted({(row, int(unknown)) for row, unknown, *_ in terms}))}
        self.unknowns_by_row: list[list[int]] = [[] for _ in range(self.bus_rows.stop + self.machines)]
        for row, unknown in index:
            self.unknowns_by_row[row].append(unknown)
        self.rows = rows_of(self.unknowns_by_row, self.buses + self.machines)
        places = np.array([index[row, unknown] for row, unknown, *_ in terms])
        values, branches = (np.array([term[k] for term in terms]) for k in (2, 3))
        self._intact = np.zeros(len(index), complex)
        np.add.at(self._intact, places, values)
        self._of_branch = [(places[branches == k], values[branches == k]) for k in range(len(case.branches))]
        self._load_terms = np.array([index[self.channels + bus, bus] for bus in range(self.buses)])
        self._impedance_terms = self.rows.first[self.machine_rows][1:] - 1
        self.voltage_of = np.flatnonzero(placement.kind == VOLTAGE)[placement.layout.pmu_of]  # by channel
        self.branch_channels = placement.branch_columns
        self.is_line = np.array([branch.is_line for branch in case.branches])
        # By bus: it has one neighbour, and no PMU.
        self.is_unseen_spur = np.array([len({far for far, _ in links}) == 1 for links in case.links])
        self.is_unseen_spur[placement.bus] = False
        self.charging = np.array([abs(each.charging) + sum(map(abs, each.shunts)) for each in case.branches])
        self.bus_admittances = abs(self._intact[self._load_terms])

    def coefficients(
        self,
        in_service: Flags,
        loads: Phasors | float = 0,
        impedances: Phasors | float = 0,
        online: Flags | bool = True,
    ) -> Phasors:
        """Each term's. With the `loads`' admittances, a bus's row is the current that they do not explain."""
        values = self._intact.copy()
        values[self._load_terms] -= loads
        values[self._impedance_terms] = np.where(online, impedances, _OFFLINE_PU)
        for branch in np.flatnonzero(~in_service).tolist():
            places, part = self._of_branch[branch]
            values[places] -= part
        return values

    def dead_ends(self, sizes: Floats) -> Flags:
        """From the channels' magnitudes: the buses that are live, and at which no current flows."""
        placement = self.placement
        is_voltage = placement.kind == VOLTAGE
        flowing = np.bincount(placement.bus, ~is_voltage & ~(sizes < NO_CURRENT_PU), self.buses)
        live = np.bincount(placement.bus, is_voltage & (sizes > 0.1), self.buses)
        return np.asarray((live > 0) & (flowing == 0))

    def at_ends(self, sizes: Floats) -> Floats:
        """What the channels' magnitudes say of each [branch, end]; NaN where they say nothing.

        At a live bus that only ends a line, no current flows whether that line is in or out.
        """
        telling: Floats = np.append(
            np.where(self.dead_ends(sizes)[self.placement.bus], np.nan, sizes), np.nan
        )
        return telling[self.branch_channels]

    def apply(self, coefficients: Phasors, unknowns: Phasors) -> Phasors:
        """Every row's value."""
        values: Phasors = np.add.reduceat(coefficients * unknowns[self.rows.unknown], self.rows.first[:-1])
        return values


@lru_cache(maxsize=8)
def measurement_model(placement: Placement) -> MeasurementModel:
    return MeasurementModel(placement)
