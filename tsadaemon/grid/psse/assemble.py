"""From everything that a file lists to the one energised grid that it describes."""

from dataclasses import replace

import numpy as np

from tsadaemon.arrays import Flags
from tsadaemon.errors import InputError
from tsadaemon.grid.case import Case
from tsadaemon.grid.graph import pieces
from tsadaemon.grid.psse.machines import Fleet
from tsadaemon.grid.psse.network import SWING_BUS, Network
from tsadaemon.grid.psse.simplify import Simplifier


def assemble(network: Network, fleet: Fleet, simplifier: Simplifier) -> Case:
    live = _energised(network, fleet)
    index = (np.cumsum(live) - 1).tolist()
    buses = [bus for bus, is_live in zip(network.buses, live, strict=True) if is_live]

    # Where the file's swing bus has no machine left, the largest takes its place.
    swing = max(fleet.machines, key=lambda m: (network.buses[m.bus].kind == SWING_BUS, m.rating)).bus
    voltage, regulated = np.array([bus.voltage for bus in buses]), np.zeros(len(buses), np.bool_)
    regulated[index[swing]] = True
    for bus, set_point in fleet.set_points.items():
        voltage[index[bus]] *= set_point / abs(voltage[index[bus]])
        regulated[index[bus]] = True

    return Case(
        name=network.raw.path.stem,
        base_mva=network.raw.base_mva,
        nominal_hz=network.raw.nominal_hz,
        bus_numbers=np.array([bus.number for bus in buses], np.int64),
        base_kv=np.array([bus.base_kv or 1.0 for bus in buses]),
        voltage=voltage,
        regulated=regulated,
        slack=index[swing],
        load=np.array([bus.load for bus in buses]),
        shunt=np.array([bus.shunt for bus in buses]),
        branches=tuple(
            replace(branch, start=index[branch.start], end=index[branch.end])
            for branch in network.branches
            if live[branch.start]
        ),
        machines=tuple(replace(machine, bus=index[machine.bus]) for machine in fleet.machines),
        simplified=dict(simplifier.used),
        simplified_share=fleet.simplified_mw / (fleet.generation_mw or 1),
        notes=simplifier.notes,
    )


def _energised(network: Network, fleet: Fleet) -> Flags:
    """The buses that the machines reach. The rest are dead, and what stands on them draws nothing."""
    path, count = network.raw.path, len(network.buses)
    if len(fleet.machines) < 2 or not any(machine.has_rotor for machine in fleet.machines):
        raise InputError(
            f"{path} needs two machines in service, or one and an infinite bus, to lose synchronism"
        )
    if not network.branches:
        raise InputError(f"{path} has no branch in service, read as a file of version {network.raw.version}")
    island = pieces(count, ((branch.start, branch.end) for branch in network.branches))
    main = np.bincount([island[machine.bus] for machine in fleet.machines]).argmax()
    apart = sorted(
        {network.buses[machine.bus].number for machine in fleet.machines if island[machine.bus] != main}
    )
    if apart:
        raise InputError(
            f"{path} is not one synchronous grid: no AC branch joins the rest to the machines at buses "
            f"{', '.join(map(str, apart[:12]))}. Take them out of service, or split the case"
        )
    return np.asarray(island == main)
