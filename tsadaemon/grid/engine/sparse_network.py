"""The whole network solved in every lane, from its LU factors: for many terminals."""

from typing import NamedTuple

import numpy as np

from tsadaemon.arrays import Floats, Ints, kernel
from tsadaemon.grid.engine.codegen import EMF, TERMINAL_ROWS, VOLTAGE
from tsadaemon.grid.engine.lanes import copy_phasors, multiply_add
from tsadaemon.grid.engine.vector_code import LANES
from tsadaemon.grid.sparse import Pattern


class SparseNetwork(NamedTuple):
    """What all lanes share."""

    order: Ints  # these three as in `sparse.Pattern`
    first_link: Ints
    linked: Ints
    terminal_buses: Ints
    rotors: Ints  # the terminals of the machines that have one


REDUCED = SparseNetwork(*[np.zeros(0, np.int64)] * 5)  # says that the networks are reduced to the terminals


def order_of_use(pattern: Pattern, terminals: int) -> Ints:
    """Where `solve_sparse` wants the factors, and the terminals' admittances that follow them.

    A large grid's entries do not fit in the processor's cache, and are read far faster in one sweep.
    """
    buses, links = len(pattern.order), np.arange(len(pattern.linked))
    backward = np.insert(buses + 2 * links, pattern.first_link[:-1], pattern.order)[::-1]
    return np.concatenate([pattern.size + np.arange(terminals), buses + 2 * links + 1, backward])


@kernel
def solve_sparse(grid: SparseNetwork, entries: Floats, terminals: Floats, v: Floats) -> None:
    """Sets the terminal voltages, from each lane's own `entries`. `v` is room for the bus voltages."""
    order, first_link, linked, terminal_buses, rotors = grid
    v[:], row = 0, 0
    for t, bus in enumerate(terminal_buses):
        multiply_add(v, 2 * bus, 1, 1, entries, row, terminals, TERMINAL_ROWS * t + EMF)
        row += 2
    for step in range(len(order)):
        for link in range(first_link[step], first_link[step + 1]):
            multiply_add(v, 2 * linked[link], 1, -1, entries, row, v, 2 * order[step])
            row += 2
    for step in range(len(order) - 1, -1, -1):
        pivot = 2 * order[step]
        for link in range(first_link[step + 1] - 1, first_link[step] - 1, -1):
            multiply_add(v, pivot, 1, -1, entries, row, v, 2 * linked[link])
            row += 2
        multiply_add(v, pivot, 0, 1, entries, row, v, pivot)
        row += 2
    for t, bus in enumerate(terminal_buses):
        copy_phasors(terminals, TERMINAL_ROWS * t + VOLTAGE, v, 2 * bus)
    for t in rotors:  # a machine that is off the grid has no admittance, and sees its own EMF
        for part in range(2):
            for lane in range(LANES):
                seen, own = terminals[t, VOLTAGE + part, lane], terminals[t, EMF + part, lane]
                terminals[t, VOLTAGE + part, lane] = seen if entries[t, 0, 1, lane] != 0 else own
