"""Recordings with a hazard in them, or with none, for the tests and the benchmark."""

from dataclasses import replace

import numpy as np

from tests.assess.sites import shipped
from tsadaemon.grid.engine.dynamics import dynamics_of
from tsadaemon.grid.graph import islands, losable_lines
from tsadaemon.grid.network import factorise
from tsadaemon.grid.pmu import report
from tsadaemon.grid.scenarios import own_point
from tsadaemon.grid.simulator import simulate
from tsadaemon.grid.surprises import with_controls_off
from tsadaemon.grid.switching import add_shunt, close_line, open_line, timeline


def driven(angles_deg, sizes=1.0, seed=0):
    """The shipped grid while its machines' EMFs are turned by [frame, machine] degrees, and scaled."""
    case, placement = shipped().case, shipped().placement
    point = own_point(case)
    terminal = point.voltage[:, case.machine_buses]
    machines = dynamics_of(case).start(terminal, (point.generation / terminal).conj())
    loads = point.load.conj() / abs(point.voltage) ** 2
    networks = factorise(case, point.in_service, loads, machines.admittance, point.switchings)
    emf = machines.emf * sizes * np.exp(1j * np.radians(angles_deg))
    phasors = networks.respond(emf[None, None].astype(np.complex64), placement.sources)[0]
    return report(placement, phasors, np.random.default_rng(seed))


def oscillating(hz, damping, amplitude_deg, until_s, from_s=1.0, to_s=np.inf, buses=(38,), seed=0):
    """Some machines swing against the others, from `from_s` to `to_s`."""
    case, t_s = shipped().case, np.arange(round(until_s * 60)) / 60
    since_s = np.clip(t_s, from_s, to_s) - from_s
    swing = amplitude_deg * np.exp(-damping * 2 * np.pi * hz * since_s) * np.sin(2 * np.pi * hz * since_s)
    return driven(swing[:, None] * np.isin(case.bus_numbers[case.machine_buses], buses), seed=seed)


def without_controls(scenarios, buses, manual=False):
    """These machines have no stabiliser and, with `manual`, a fixed field voltage."""
    case = shipped().case
    off = np.tile(np.isin(case.bus_numbers[case.machine_buses], buses), (len(scenarios), 1))
    return with_controls_off(case, scenarios, off, off & manual)


def splitting_branches(case):
    """Those whose loss cuts off both machines and load."""
    found = []
    for branch in range(len(case.branches)):
        pieces = islands(case, np.arange(len(case.branches)) != branch)
        sizes = np.bincount(pieces)
        if len(sizes) == 2 and sizes.min() > 1:
            found.append(branch)
    return found


def routine_operations(point, count, apart_s, rng):
    """One operating point with lines switched out and in again, tap changes, and steps in load and shunts."""
    case, changes = shipped().case, []
    ends = point.voltage[0, case.ends]
    flow = abs(ends[:, 0] * (case.admittances[:, 0] * ends).sum(axis=-1).conj())
    lines = losable_lines(case, frozenset(np.flatnonzero(~point.in_service[0]).tolist()))
    lines = lines[flow[lines] < np.median(flow[lines])]  # an operator does not open the heaviest
    transformers = [k for k, branch in enumerate(case.branches) if not branch.is_line]
    for there_s, back_s in 1 + apart_s * np.arange(count).reshape(-1, 2) + rng.random((count // 2, 2)):
        kind, bus = rng.integers(4), rng.choice(np.flatnonzero(case.load.real > 1))
        if kind == 0:
            line = rng.choice(lines)
            changes += [open_line(there_s, line), close_line(case, back_s, line)]
        elif kind == 1:
            branch = rng.choice(transformers)
            tapped, old = close_line(case, there_s, branch), case.branches[branch]
            tapped["y"] = replace(old, tap=old.tap * (1 + rng.choice([-1, 1]) * 0.0125)).admittance.ravel()
            changes += [tapped, close_line(case, back_s, branch)]
        else:  # up to 100 MW of load, or 150 Mvar of capacitors or reactors
            step = rng.uniform(-1, 1) * (1 - 0.3j if kind == 2 else 1.5j)
            changes += [add_shunt(there_s, bus, step), add_shunt(back_s, bus, -step)]
    scenario, until_s = replace(point, switchings=timeline(*changes)), 1 + apart_s * count
    runs = simulate(case, scenario, shipped().placement, until_s, workers=1)
    return report(shipped().placement, runs.phasors[0], rng)
