"""Operating points made from a given one: other outputs, or branches out. Machines keep their voltages."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from tsadaemon.arrays import Flags, Floats, Phasors
from tsadaemon.errors import InputError
from tsadaemon.grid.case import Case
from tsadaemon.grid.graph import islands
from tsadaemon.grid.powerflow import PowerFlows, solve_power_flows
from tsadaemon.grid.scenarios import Scenarios, own_point
from tsadaemon.words import name_machines


def given_point(
    case: Case, voltage: Phasors, load: Phasors, generation: Phasors, in_service: Flags, online: Flags
) -> Scenarios:
    """One undisturbed scenario from a state that is already solved. Raises if a machine is cut off."""
    is_live = _live_buses(case, in_service, online)
    if (apart := online & ~is_live[case.machine_buses]).any():
        raise InputError(
            f"the grid is split: nothing joins the rest to {name_machines(case.buses_of(apart))}"
        )
    return replace(
        own_point(case),
        voltage=np.where(is_live, voltage, case.voltage)[None],  # a machine that is off still needs one
        load=(load * is_live)[None],
        generation=(generation * online)[None],
        in_service=(in_service & is_live[case.ends[:, 0]])[None],
        online=online[None],
    )


def pick_up_shares(case: Case, online: Flags, named: Sequence[int] = ()) -> Floats:
    """Each machine's share of a change in the others' output: the `named` by rating, else the swing bus."""
    ratings = np.array([machine.rating for machine in case.machines]) * online
    machines = np.arange(len(ratings))
    choices = (np.isin(machines, named), case.machine_buses == case.slack, machines == ratings.argmax())
    shares = next(ratings * chosen for chosen in choices if ratings[chosen].any())
    return np.asarray(shares / shares.sum())


def redispatched(
    case: Case, point: Scenarios, changes: Floats, opened: Sequence[int] = ()
) -> tuple[Scenarios, Flags]:
    """`point` with each row of [point, machine] `changes` added to its outputs, and which have a power flow.

    The swing bus makes up what the changes leave unbalanced.
    """
    rows = np.zeros(len(changes), int)
    joined, voltage = _with_dead_buses_joined(case, point.in_service[0], point.voltage[0], point.online[0])
    # An estimate does not quite meet Kirchhoff's law. These loads do, so the point itself is a solution.
    load = -voltage * _injections(case, joined, voltage).conj()
    np.add.at(load, case.machine_buses, point.generation[0])
    in_service = point.in_service[0].copy()
    joined[list(opened)] = in_service[list(opened)] = False
    like = PowerFlows(voltage[None], point.generation, np.ones(1, bool))
    dispatch = point.generation.real + changes
    flows = solve_power_flows(case, load[None][rows], dispatch, joined[None][rows], point.online[rows], like)
    changed = {"voltage": flows.voltage, "generation": flows.generation, "in_service": in_service[None][rows]}
    return replace(point[rows], **changed), flows.converged


def what_if(
    case: Case, point: Scenarios, outages: Iterable[str], outputs: Iterable[str], pick_up: Sequence[int] = ()
) -> Scenarios:
    """As a user writes them: branches as `A-B`, and outputs as `BUS=MW` or `BUS:ID=MW`."""
    opened, wanted = [case.find_branch(name) for name in outages], dict(map(_output, outputs))
    if not opened and not wanted:
        return point
    online, in_service = point.online[0], point.in_service[0].copy()
    in_service[opened] = False
    is_live = _live_buses(case, point.in_service[0], online)
    if (is_live & ~_live_buses(case, in_service, online)).any():
        names = ", ".join(map(case.branch_name, opened))
        raise InputError(f"with {names} out, {case.name} is no longer in one piece")
    changes, is_set = np.zeros(len(online)), np.zeros(len(online), bool)
    for name, mw in wanted.items():
        machine = case.find_machine(name)
        if not online[machine]:
            raise InputError(f"machine {name} is not running, so its output cannot be set")
        changes[machine], is_set[machine] = mw / case.base_mva - point.generation[0, machine].real, True
    shares = pick_up_shares(case, online & ~is_set, pick_up) if (online & ~is_set).any() else None
    if shares is None or (is_set & (case.machine_buses == case.slack)).any():
        raise InputError(
            f"the swing bus, {case.bus_numbers[case.slack]}, balances the grid: set other outputs"
        )
    changed, converged = redispatched(case, point, (changes - changes.sum() * shares)[None], opened)
    if not converged[0]:
        raise InputError(f"{case.name} has no power flow with those outages and outputs")
    return changed


def _output(text: str) -> tuple[str, float]:
    name, _, number = text.partition("=")
    try:
        if np.isfinite(mw := float(number)):
            return name, mw
    except ValueError:
        pass
    raise InputError(f"{text!r} is not an output: write a bus and its megawatts, like 38=900 or 38:2=450")


def _live_buses(case: Case, in_service: Flags, online: Flags) -> Flags:
    """The piece with the most machines running, and the islands that DC lines feed."""
    piece = islands(case, in_service)
    main = np.bincount(piece[case.machine_buses], online * (case.ac_island[case.machine_buses] == 0)).argmax()
    return np.isin(piece, [main, *(piece[buses[0]] for buses in case.dc_islands)])


def _with_dead_buses_joined(
    case: Case, in_service: Flags, voltage: Phasors, online: Flags
) -> tuple[Flags, Phasors]:
    """A power flow cannot solve a dead bus, so each is joined to a neighbour by closing an open branch."""
    joined, voltage, is_live = in_service.copy(), voltage.copy(), _live_buses(case, in_service, online)
    while len(reaching := np.flatnonzero(is_live[case.ends].sum(axis=1) == 1)):
        for branch in reaching.tolist():
            start, end = case.ends[branch]
            if is_live[start] != is_live[end]:
                tap = case.branches[branch].tap
                dead, value = (end, voltage[start] / tap) if is_live[start] else (start, voltage[end] * tap)
                joined[branch], is_live[dead], voltage[dead] = True, True, value
    return joined, voltage


def _injections(case: Case, in_service: Flags, voltage: Phasors) -> Phasors:
    """The current that leaves each bus through its shunt and its branches."""
    currents: Phasors = case.shunt * voltage
    ends = case.ends[in_service]
    np.add.at(currents, ends, (case.admittances[in_service] @ voltage[ends][..., None])[..., 0])
    return currents
