"""An event's measurements, cleaned and explained: what the look-ahead and the networks start from."""

from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors
from tsadaemon.assess.estimate import tracking
from tsadaemon.assess.estimate.equations import Equations
from tsadaemon.assess.estimate.lead_in import LeadIn
from tsadaemon.assess.estimate.load_mix import fit_load_mix
from tsadaemon.assess.estimate.steady import SteadyState
from tsadaemon.assess.estimate.topology import Snapshots, Topology, find_topology
from tsadaemon.assess.estimate.tracking import Network
from tsadaemon.assess.message import Quality
from tsadaemon.frames.recording import MISSING, Recording
from tsadaemon.grid.placement import VOLTAGE
from tsadaemon.stream.fault import Fault

_NOTABLE_OFFSET_RAD = np.radians(1.0)
_EDGE_CYCLES = 1.1  # how far the filter smears an edge, with a little for not knowing it exactly
_LAST_FRAMES_S = 0.1
_PLAUSIBLE_COST = 8.0
_CLEARLY_WORSE, _CHANCE_MISFIT = 1.5, 2.0  # one misfit against another, each with so many σ² added


@dataclass(frozen=True)
class Before:
    """All that the lead-in tells, worked out while the fault is still on."""

    lead_in: LeadIn
    states: list[SteadyState]  # the likeliest first
    impedances: Phasors  # of the machines' sources
    gains: Phasors  # by column: undoes each channel's clock and fixed error; NaN where it is of no use


@dataclass(frozen=True)
class Observation:
    t_s: Floats  # from the end of the lead-in, which is row 0
    phasors: Phasors  # [row, column], repaired; NaN where lost or set aside
    edges_s: Floats  # each fault's start and clearing
    is_smeared: Flags  # rows that the filter mixed from both sides of an edge
    is_last: Flags  # the newest rows after the last clearing, where the network is as it will stay
    topologies: list[Topology]  # the likeliest first
    networks: tuple[Network, Network]  # for the other rows, and for the last ones
    load_mix: Floats
    blur_pu: float  # the worst σ of a terminal voltage during the fault, wherever that may have been
    quality: Quality
    misfit: float  # of the network before or through the event, in σ² for each redundant reading


def calibration(equations: Equations, state: SteadyState, measured: Phasors) -> Phasors:
    """See `Before.gains`. With them the lead-in reads as the estimate, so the machines start at rest."""
    placement = equations.placement
    pmu_of = placement.layout.pmu_of
    turn = np.exp(-1j * state.offsets_rad[pmu_of])
    reading = measured * turn
    gains = turn * (1 + (state.expected - reading) * reading.conj() * (1 / (abs(reading) ** 2 + 0.2**2)))
    no_voltage = state.bad[placement.kind == VOLTAGE]
    return np.where(state.bad | no_voltage[pmu_of], MISSING, gains)


def observe(equations: Equations, before: Before, recording: Recording, faults: list[Fault]) -> Observation:
    layout, lead_in = equations.placement.layout, before.lead_in
    cycle_s = 1 / equations.case.nominal_hz
    event = recording[np.searchsorted(recording.t_ns, lead_in.origin_ns, "right") :]
    t_s, raw = lead_in.steadied(event, equations.placement)
    t_s, phasors = np.concatenate([[0.0], t_s]), np.vstack([lead_in.phasors, raw]) * before.gains
    spans = [
        (
            lead_in.seconds(fault.start_ns),
            np.inf if fault.clear_ns is None else lead_in.seconds(fault.clear_ns),
        )
        for fault in faults
    ]
    edges_s = np.array([edge for span in spans for edge in span if edge < np.inf])
    is_smeared = abs(t_s[:, None] - edges_s).min(axis=1) < _EDGE_CYCLES * cycle_s

    set_aside = {}
    for pmu in sorted(frozenset().union(*(fault.late_pmus for fault in faults))):
        columns = layout.pmu_of == layout.pmu_index[pmu]
        set_aside[pmu] = _why_late(phasors[:, columns])
        phasors[:, columns] = MISSING
    seen = np.count_nonzero(~np.isnan(phasors), axis=1)
    following = [start for start, _ in spans[1:]] + [np.inf]
    snapshots = [
        Snapshots(
            phasors[_best_rows(t_s, is_smeared, seen, start, clear, 1)],
            phasors[
                _best_rows(t_s, is_smeared, seen, max(clear, min(end, t_s[-1]) - _LAST_FRAMES_S), end, 3)
            ],
        )
        for (start, clear), end in zip(spans, following, strict=True)
    ]
    topologies, contradicting = find_topology(equations, before.states, before.impedances, snapshots)
    for index in contradicting:
        set_aside[layout.pmus[index]] = "its readings contradict its neighbours'"
        phasors[:, layout.pmu_of == index] = MISSING
    is_last = ~is_smeared & (t_s > max(spans[-1][1], t_s[-1] - _LAST_FRAMES_S))
    spare = np.count_nonzero(~np.isnan(phasors[0])) - equations.machines
    best = topologies[0]
    during, final = networks = _networks(equations, best, before.impedances)
    frames = [(during, frame) for frame in snapshots[-1].during] + [
        (final, frame) for frame in snapshots[-1].after[-1:]
    ]
    load_mix, unexplained = fit_load_mix(equations, best.before, before.impedances, frames)
    # One bad channel before the fault has been left out since, and must not condemn the whole model.
    misfits = (np.sum(best.misfits) * unexplained, best.before.misfits.clip(max=50).sum() / 2)
    misfit = float(max(misfits)) / max(int(spare), 5)
    blur = _blur(equations, topologies, during, snapshots[-1].during)
    quality = _quality(equations, before, event, set_aside)
    return Observation(
        t_s, phasors, edges_s, is_smeared, is_last, topologies, networks, load_mix, blur, quality, misfit
    )


def looks_faulted(equations: Equations, before: Before, seen: Observation) -> bool:
    """Whether the last frames fit the network better with the fault still on it than with it cleared."""
    frames = seen.phasors[seen.is_last][-2:]
    emfs = seen.topologies[0].before.emfs(equations, before.impedances)
    faulted, cleared = (
        tracking.misfits_of(equations.rows, network, frames, emfs).sum() + _CHANCE_MISFIT * len(frames)
        for network in seen.networks
    )
    return bool(cleared > _CLEARLY_WORSE * faulted)


def _networks(equations: Equations, topology: Topology, impedances: Phasors) -> tuple[Network, Network]:
    intact = tracking.network_of(equations, topology.before, impedances)
    final = equations.coefficients(topology.in_service, topology.before.loads, impedances)
    during = tracking.freed(equations, intact, topology.faulted_branches, topology.faulted_buses)
    return during, Network(final, intact.weights)


def _blur(equations: Equations, topologies: list[Topology], during: Network, frames: Phasors) -> float:
    for rival in topologies[1:]:
        if rival.cost < topologies[0].cost + _PLAUSIBLE_COST:
            during = tracking.freed(equations, during, rival.faulted_branches, rival.faulted_buses)
    sigmas = [tracking.terminal_sigmas(equations.rows, during, frame, equations.machines) for frame in frames]
    return float(np.max(sigmas, initial=0).clip(max=1))


def _best_rows(t_s: Floats, is_smeared: Flags, seen: Ints, start_s: float, end_s: float, count: int) -> Ints:
    """The rows between two times with the most channels. A smeared one only if there is no other."""
    inside = np.flatnonzero((t_s > start_s) & (t_s < end_s) & (seen > 0))
    sharp = inside[~is_smeared[inside]]
    if not len(sharp):
        return inside[np.argsort(abs(t_s[inside] - (start_s + min(end_s, t_s[-1] + 1)) / 2))[:1]]
    return sharp[np.argsort(-seen[sharp], kind="stable")[:count]]


def _why_late(phasors: Phasors) -> str:
    sizes = abs(phasors)
    moved = np.fmax.reduce(abs(sizes - sizes[0]) / (sizes[0] + 0.1), axis=None) > 0.01
    return "its values are late" if moved else "its values are frozen: it never saw the fault"


def _quality(equations: Equations, before: Before, event: Recording, set_aside: dict[str, str]) -> Quality:
    placement, state = equations.placement, before.states[0]
    layout = placement.layout
    came = ~np.isnan(event.phasors[:, placement.kind == VOLTAGE])
    reporting = came.any(axis=0)
    for index in np.flatnonzero(reporting & np.isnan(before.lead_in.phasors[placement.kind == VOLTAGE])):
        set_aside[layout.pmus[index]] = "it sent nothing just before the fault"
    repaired = {
        layout.pmus[index]: f"its angles were {np.degrees(state.offsets_rad[index]):+.1f}° off"
        for index in np.flatnonzero(abs(state.offsets_rad) > _NOTABLE_OFFSET_RAD)
    }
    for column in np.flatnonzero(state.bad):
        pmu, channel = layout.channels[column]
        if placement.kind[column] == VOLTAGE:
            set_aside[pmu] = "its voltage does not fit the network"
        else:
            repaired[pmu] = f"{channel} does not fit the network, and was left out"
    return Quality(
        missing=[layout.pmus[index] for index in np.flatnonzero(~reporting)],
        set_aside=set_aside,
        repaired={pmu: what for pmu, what in repaired.items() if pmu not in set_aside},
        frames_lost=int(np.count_nonzero(~came[:, reporting])),
    )
