"""DC lines, FACTS devices and induction machines, which can only be taken as the power that they exchange."""

from collections.abc import Iterator, Sequence

import numpy as np

from tsadaemon.grid.case import Machine
from tsadaemon.grid.psse.network import ISOLATED_BUS, Network
from tsadaemon.grid.psse.records import Record
from tsadaemon.grid.psse.simplify import Simplifier

_SOLVED_PU = 1e-3  # the voltage error that would explain a bus's imbalance


def add_injections(network: Network, machines: Sequence[Machine], simplifier: Simplifier) -> None:
    """In a solved case, what they exchange is what the rest of their bus leaves out of balance."""
    terminals: dict[int, Record] = {}
    for kind, record, field in _terminals(network):
        bus = network.index(record, field)
        if network.buses[bus].kind == ISOLATED_BUS:
            continue
        if simplifier.stand_in(kind):
            terminals[bus] = record
        else:
            simplifier.unsupported(kind, network.buses[bus].number)
    if not terminals:
        return

    voltage = np.array([bus.voltage for bus in network.buses])
    surplus = -np.array([bus.load + bus.shunt.conjugate() * abs(bus.voltage) ** 2 for bus in network.buses])
    stiffness = np.zeros(len(voltage))
    for branch in network.branches:
        ends = [branch.start, branch.end]
        surplus[ends] -= voltage[ends] * (branch.admittance @ voltage[ends]).conj()
        stiffness[ends] += abs(1 / branch.impedance)
    for machine in machines:
        surplus[machine.bus] += machine.power
    for bus in terminals:
        network.buses[bus].load += surplus[bus]
        surplus[bus] = 0
    if np.any((abs(surplus) > _SOLVED_PU * stiffness) & (stiffness > 0)):
        first = next(iter(terminals.values()))
        raise first.error(
            "this can be taken as a load only in a solved case: solve the case and save it again"
        )


def _terminals(network: Network) -> Iterator[tuple[str, Record, str]]:
    raw = network.raw
    for head, *converters in raw.sections["dc"] + raw.sections["vsc"] + raw.sections["multi_dc"]:
        if head.integer("STATUS", 1):
            yield from (("DC", converter, "I") for converter in converters)
    for record in raw.in_service("facts"):
        yield from (("FACTS", record, end) for end in "IJ" if record.integer(end, 0))
    yield from (("MOTOR", record, "I") for record in raw.in_service("motor"))
