"""The whole network solved in every lane, from its LU factors: for ZIP loads, and for many machines."""

from typing import NamedTuple

import numpy as np

from tsadaemon.arrays import Floats, Ints, kernel
from tsadaemon.grid.engine.codegen import EMF, LANES, VOLTAGE
from tsadaemon.grid.engine.lanes import call_unit, multiply_add

# Of the gaps between what loads inject and what their voltages ask, over the loads' sizes.
_SETTLED, _FAILED = 3e-4, 3e-2
_FULL_PACE_PASSES, _MOST_PASSES = 10, 200


class SparseNetwork(NamedTuple):
    """What all lanes share. Each lane's own entries are its factors, its machines' admittances, and then
    three for each ZIP load."""

    order: Ints  # these three as in `sparse.Pattern`
    first_link: Ints
    linked: Ints
    machine_buses: Ints
    load_buses: Ints
    load_code: Ints  # addresses: at full pace, and damped


REDUCED = SparseNetwork(*[np.zeros(0, np.int64)] * 6)  # says that the networks are reduced to the machines


@kernel
def carry_on(loads: Floats, earlier: Floats) -> None:
    """Move the injections on by as much as they moved over the last half step, which saves most passes."""
    for k in range(len(loads)):
        for part in range(2):
            for lane in range(LANES):
                now = loads[k, part, lane]
                loads[k, part, lane], earlier[k, part, lane] = 2 * now - earlier[k, part, lane], now


@kernel
def solve_sparse(grid: SparseNetwork, entries: Floats, terminals: Floats, v: Floats, loads: Floats) -> None:
    """Sets the terminal voltages. `loads` [load, (real, imaginary, gap), lane] has the last injections."""
    order, first_link, linked, machine_buses, load_buses, load_code = grid
    buses = len(order)
    first_source = buses + 2 * len(linked)
    first_load = first_source + len(machine_buses)
    for turn in range(_MOST_PASSES):
        v[:] = 0
        for k in range(len(load_buses)):
            for part in range(2):
                for lane in range(LANES):
                    v[load_buses[k], part, lane] = loads[k, part, lane]
        for m in range(len(machine_buses)):
            multiply_add(
                v, 2 * machine_buses[m], 1, 1, entries, 2 * (first_source + m), terminals, 4 * m + EMF
            )
        for step in range(buses):
            for link in range(first_link[step], first_link[step + 1]):
                multiply_add(
                    v, 2 * linked[link], 1, -1, entries, 2 * (buses + 2 * link + 1), v, 2 * order[step]
                )
        for step in range(buses - 1, -1, -1):
            pivot = 2 * order[step]
            for link in range(first_link[step], first_link[step + 1]):
                multiply_add(v, pivot, 1, -1, entries, 2 * (buses + 2 * link), v, 2 * linked[link])
            multiply_add(v, pivot, 0, 1, entries, pivot, v, pivot)

        code, gaps = load_code[int(turn >= _FULL_PACE_PASSES)], np.float32(0)
        for k in range(len(load_buses)):
            call_unit(code, loads, 3 * k, v, 2 * load_buses[k], entries, 2 * (first_load + 3 * k), 0)
            for lane in range(LANES):
                gap = loads[k, 2, lane]
                gaps += gap if gap == gap else np.float32(0)  # a failed lane must not cut the others short
        if not gaps > _SETTLED**2 * len(load_buses):
            break
    else:
        # Slow passes, on the way through a voltage collapse, are harmless. Passes that go round are not.
        for lane in range(LANES):
            if loads[:, 2, lane].max() > _FAILED**2:
                v[:, :, lane] = np.nan

    for m in range(len(machine_buses)):
        for part in range(2):
            for lane in range(LANES):
                # A machine that is off the grid has no admittance, and sees its own EMF.
                is_on = entries[first_source + m, 0, 1, lane] != 0
                voltage = v[machine_buses[m], part, lane]
                terminals[m, VOLTAGE + part, lane] = voltage if is_on else terminals[m, EMF + part, lane]
