"""Equipment with no model, such as FACTS devices, taken as the power that it exchanges with each bus."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from tsadaemon.arrays import Floats, Ints, Phasors
from tsadaemon.grid.case import Machine
from tsadaemon.grid.graph import pieces
from tsadaemon.grid.psse.network import ISOLATED_BUS, Network
from tsadaemon.grid.psse.records import Record
from tsadaemon.grid.psse.simplify import AS_LOAD, EQUIPMENT, Simplifier

_DC_KINDS = {"dc": "DC", "vsc": "VSC", "multi_dc": "MTDC"}  # by section
_SOLVED_PU = 1e-3  # the voltage error that would explain a bus's imbalance of active power
_TIE_PU = 1e-3  # across less impedance, the stored voltages are too coarse to tell the flow


def add_injections(network: Network, machines: Sequence[Machine], simplifier: Simplifier) -> None:
    """In a solved case, what they exchange is what the rest of their bus leaves out of balance.

    Buses that are tied together count as one here, since the flow in a tie is not known.
    """
    if not (equipment := list(_in_service(network, simplifier))):
        return
    node, surplus, stiffness = _imbalances(network, machines)
    terminals = list(dict.fromkeys(bus for _, _, buses in equipment for bus in buses))
    exchanged = np.zeros(len(surplus), complex)
    exchanged[terminals] = surplus[terminals]
    left = np.zeros(len(stiffness), complex)
    np.add.at(left, node, surplus - exchanged)
    for bus in terminals:
        exchanged[bus] += left[node[bus]]
        left[node[bus]] = 0
        network.buses[bus].load += exchanged[bus]

    for kind, record, buses in equipment:
        numbers = [network.buses[bus].number for bus in buses]
        mw = abs(exchanged[buses].real).min() * network.raw.base_mva
        if not simplifier.replace(kind, EQUIPMENT[kind], AS_LOAD, numbers, mw):
            continue
        if np.any((abs(left.real) > _SOLVED_PU * stiffness) & (stiffness > 0)):
            raise record.error(
                "this can be taken as a load only in a solved case: solve the case and save it again"
            )


def dc_links(network: Network) -> Iterator[tuple[int, int]]:
    """The pairs of buses that DC lines of any kind join."""
    for section in _DC_KINDS:
        for head, *converters in network.raw.sections[section]:
            if head.integer("STATUS", 1):
                yield from pairwise(network.index(converter, "I") for converter in converters)


def _imbalances(network: Network, machines: Sequence[Machine]) -> tuple[Ints, Phasors, Floats]:
    """Each bus's group of tied buses, the power left over at each bus, and each group's admittance."""
    ties = [(branch.start, branch.end) for branch in network.branches if abs(branch.impedance) < _TIE_PU]
    node = np.asarray(pieces(len(network.buses), ties))
    voltage = np.array([bus.voltage for bus in network.buses])
    surplus = -np.array([bus.load + bus.shunt.conjugate() * abs(bus.voltage) ** 2 for bus in network.buses])
    stiffness = np.zeros(node.max() + 1)
    for branch in network.branches:
        ends = [branch.start, branch.end]
        surplus[ends] -= voltage[ends] * (branch.admittance @ voltage[ends]).conj()
        if node[branch.start] != node[branch.end]:
            stiffness[node[ends]] += abs(1 / branch.impedance)
    for machine in machines:
        surplus[machine.bus] += machine.power
    return node, surplus, stiffness


def _in_service(network: Network, simplifier: Simplifier) -> Iterator[tuple[str, Record, list[int]]]:
    """Each piece of equipment's kind, its record, and the live buses at its terminals."""
    for kind, record, terminals in _terminals(network, simplifier):
        buses = [network.index(line, field) for line, field in terminals]
        if live := [bus for bus in buses if network.buses[bus].kind != ISOLATED_BUS]:
            yield kind, record, live


def _terminals(
    network: Network, simplifier: Simplifier
) -> Iterator[tuple[str, Record, list[tuple[Record, str]]]]:
    raw = network.raw
    for section, kind in _DC_KINDS.items():
        for head, *converters in raw.sections[section]:
            # DC=load is for every kind of DC line. Without it, one with two terminals is simulated.
            if head.integer("STATUS", 1) and (simplifier.chosen("DC") or section != "dc"):
                yield "DC" if simplifier.chosen("DC") else kind, head, [(each, "I") for each in converters]
    for record in raw.in_service("facts"):
        yield "FACTS", record, [(record, end) for end in "IJ" if record.integer(end, 0)]
    yield from (("MOTOR", record, [(record, "I")]) for record in raw.in_service("motor"))
