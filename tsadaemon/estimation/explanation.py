"""What a few frames of an event show of the network: its topology, its loads, and how well it is seen."""

from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Floats, Phasors
from tsadaemon.estimation import tracking
from tsadaemon.estimation.load_mix import fit_load_mix
from tsadaemon.estimation.measurement_model import MeasurementModel
from tsadaemon.estimation.steady import SteadyState
from tsadaemon.estimation.topology import Snapshots, Topology, find_topology
from tsadaemon.estimation.tracking import Network

_PLAUSIBLE_COST = 8.0


@dataclass(frozen=True)
class Explanation:
    topologies: list[Topology]  # the likeliest first
    contradicting: list[int]  # PMUs that no topology could be squared with
    networks: tuple[Network, Network]  # with the faults on, and as they leave it
    load_mix: Floats
    blur_pu: float  # the worst σ of a terminal voltage during the fault, wherever that may have been
    misfit: float  # of the network before or through the event, in σ²


def explain(
    model: MeasurementModel, states: list[SteadyState], impedances: Phasors, faults: list[Snapshots]
) -> Explanation:
    topologies, contradicting = find_topology(model, states, impedances, faults)
    best, last = topologies[0], faults[-1].without(np.isin(model.placement.layout.pmu_of, contradicting))
    intact = tracking.network_of(model, best.before, impedances)
    during = tracking.freed(model, intact, best.faulted_branches, best.faulted_buses)
    final = Network(model.coefficients(best.in_service, best.before.loads, impedances), intact.weights)
    frames = [(during, frame) for frame in last.during] + [(final, frame) for frame in last.after[-1:]]
    load_mix, unexplained = fit_load_mix(model, best.before, impedances, frames)
    # One bad channel before the fault has been left out since, and must not condemn the whole model.
    misfit = max(np.sum(best.misfits) * unexplained, best.before.misfits.clip(max=50).sum() / 2)
    blur_pu = _blur(model, topologies, during, last.during)
    return Explanation(topologies, contradicting, (during, final), load_mix, blur_pu, float(misfit))


def _blur(model: MeasurementModel, topologies: list[Topology], during: Network, frames: Phasors) -> float:
    for rival in topologies[1:]:
        if rival.cost < topologies[0].cost + _PLAUSIBLE_COST:
            during = tracking.freed(model, during, rival.faulted_branches, rival.faulted_buses)
    sigmas = [tracking.terminal_sigmas(model.rows, during, frame, model.machines) for frame in frames]
    return float(np.max(sigmas, initial=0).clip(max=1))
