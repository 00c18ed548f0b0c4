"""Solves Y V = y E in every lane, by forward and back substitution on Y = L D U: for many terminals."""

from typing import NamedTuple

import numpy as np

from tsadaemon.arrays import Floats, Ints, Phasors, kernel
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


def entries_of(pattern: Pattern, factors: Phasors, sources: Phasors, is_symmetric: bool) -> Phasors:
    """[..., entry]: the terminals' admittances, L, 1 / D and U, in the order that `solve_sparse` reads them.

    A large grid's entries do not fit in the processor's cache. Without phase shifters U is the transpose of
    L, and is left out.
    """
    buses = len(pattern.order)
    parts = [sources, factors[..., buses + 1 :: 2], factors[..., pattern.order]]
    if not is_symmetric:
        parts.append(factors[..., buses::2] * parts[2].repeat(np.diff(pattern.first_link), axis=-1))
    return np.concatenate(parts, -1, dtype=np.complex64)


@kernel
def solve_sparse(grid: SparseNetwork, entries: Floats, terminals: Floats, v: Floats) -> None:
    """Sets the terminal voltages, from each lane's own `entries`. `v` is room for the bus voltages."""
    order, first_link, linked, terminal_buses, rotors = grid
    lower = len(terminal_buses)
    diagonal = lower + len(linked)
    upper = diagonal + len(order) if len(entries) > diagonal + len(order) else lower
    v[:] = 0
    for t, bus in enumerate(terminal_buses):
        multiply_add(v, 2 * bus, 1, 1, entries, 2 * t, terminals, TERMINAL_ROWS * t + EMF)
    for step in range(len(order)):
        for link in range(first_link[step], first_link[step + 1]):
            multiply_add(v, 2 * linked[link], 1, -1, entries, 2 * (lower + link), v, 2 * order[step])
    for step in range(len(order) - 1, -1, -1):
        pivot = 2 * order[step]
        multiply_add(v, pivot, 0, 1, entries, 2 * (diagonal + step), v, pivot)
        for link in range(first_link[step + 1] - 1, first_link[step] - 1, -1):
            multiply_add(v, pivot, 1, -1, entries, 2 * (upper + link), v, 2 * linked[link])
    for t, bus in enumerate(terminal_buses):
        copy_phasors(terminals, TERMINAL_ROWS * t + VOLTAGE, v, 2 * bus)
    for t in rotors:  # a machine that is off the grid has no admittance, and sees its own EMF
        for part in range(2):
            for lane in range(LANES):
                seen, own = terminals[t, VOLTAGE + part, lane], terminals[t, EMF + part, lane]
                terminals[t, VOLTAGE + part, lane] = seen if entries[t, 0, 1, lane] != 0 else own
