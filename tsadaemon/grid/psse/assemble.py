"""Builds the `Case` from what was read, leaving out the buses that are not energised."""

import re
from dataclasses import replace

import numpy as np

from tsadaemon.arrays import Flags
from tsadaemon.errors import InputError
from tsadaemon.grid.case import Case, DcLine, LoadModel
from tsadaemon.grid.graph import pieces
from tsadaemon.grid.psse.injections import dc_links
from tsadaemon.grid.psse.machines import Fleet
from tsadaemon.grid.psse.network import SWING_BUS, Network
from tsadaemon.grid.psse.raw import Raw
from tsadaemon.grid.psse.simplify import Simplifier
from tsadaemon.words import printable

_NUMBERED = re.compile(r"(?:bus|node|b|n)?[ _#-]*(\d*)", re.IGNORECASE)


def assemble(
    network: Network,
    fleet: Fleet,
    load_models: list[LoadModel],
    dc_lines: list[DcLine],
    simplifier: Simplifier,
) -> Case:
    islands = _energised(network, fleet)
    live = np.any(islands, axis=0)
    index = (np.cumsum(live) - 1).tolist()
    buses = [bus for bus, is_live in zip(network.buses, live, strict=True) if is_live]

    # Where an island's swing bus has no machine left, the largest takes its place.
    ranked = sorted(fleet.machines, key=lambda m: (network.buses[m.bus].kind != SWING_BUS, -m.rating))
    swings = [index[next(m.bus for m in ranked if island[m.bus])] for island in islands]
    members = [np.flatnonzero(island[live]).tolist() for island in islands]
    for line in dc_lines:
        if live[list(line.ends)].sum() == 1:
            simplifier.note("DC", "one end has no machine to work with, so the other end is a plain load")
    voltage, regulated = np.array([bus.voltage for bus in buses]), np.zeros(len(buses), np.bool_)
    regulated[swings] = True
    for bus, set_point in fleet.set_points.items():
        voltage[index[bus]] *= set_point / abs(voltage[index[bus]])
        regulated[index[bus]] = True

    return Case(
        name=network.raw.path.stem,
        bus_names=_telling_names(network.raw),
        base_mva=network.raw.base_mva,
        nominal_hz=network.raw.nominal_hz,
        bus_numbers=np.array([bus.number for bus in buses], np.int64),
        base_kv=np.array([bus.base_kv or 1.0 for bus in buses]),
        voltage=voltage,
        regulated=regulated,
        slack=swings[0],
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
        load_models=tuple(replace(load, bus=index[load.bus]) for load in load_models if live[load.bus]),
        dc_lines=tuple(
            replace(line, ends=(index[line.ends[0]], index[line.ends[1]]))
            for line in dc_lines
            if live[list(line.ends)].all()
        ),
        dc_islands=tuple(
            (swing, *(bus for bus in island if bus != swing))
            for swing, island in zip(swings[1:], members[1:], strict=True)
        ),
    )


def _telling_names(raw: Raw) -> dict[int, str]:
    """By bus number, leaving out names such as `BUS 12` or `12`, which only repeat it."""
    names = {bus.integer("I"): " ".join(bus.text("NAME").split()) for bus in raw.in_service("bus")}
    return {
        number: printable(name)
        for number, name in names.items()
        if not (blank := _NUMBERED.fullmatch(name)) or int(blank[1] or number) != number
    }


def _energised(network: Network, fleet: Fleet) -> list[Flags]:
    """The buses of the main grid, and then of each island with machines. The rest are dead."""
    path, count = network.raw.path, len(network.buses)
    if len(fleet.machines) < 2 or not any(machine.has_rotor for machine in fleet.machines):
        raise InputError(
            f"{path} needs two machines in service, or one and an infinite bus, to lose synchronism"
        )
    if not network.branches:
        raise InputError(f"{path} has no branch in service, read as a file of version {network.raw.version}")
    branches = [(branch.start, branch.end) for branch in network.branches]
    island, joined = pieces(count, branches), pieces(count, branches + list(dc_links(network)))
    rotors = np.bincount(
        [island[machine.bus] for machine in fleet.machines if machine.has_rotor], None, count
    )
    main = island == rotors.argmax()
    beyond = [m.bus for m in fleet.machines if joined[m.bus] != joined[main][0] or not rotors[island[m.bus]]]
    if apart := sorted({network.buses[bus].number for bus in beyond}):
        raise InputError(
            f"{path} is not one synchronous grid: no AC branch joins the rest to the machines at buses "
            f"{', '.join(map(str, apart[:12]))}. Take them out of service, or split the case"
        )
    return [main, *(island == other for other in np.flatnonzero(rotors) if other != rotors.argmax())]
