"""What a few frames of an event show: the loads' mix, and how well the network fits and is seen."""

from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Floats, Phasors
from tsadaemon.estimation import tracking
from tsadaemon.estimation.load_model import fit_load_mix
from tsadaemon.estimation.measurement_model import MeasurementModel
from tsadaemon.estimation.neighbours import neighbours_of
from tsadaemon.estimation.observability import observability
from tsadaemon.estimation.topology import Topology
from tsadaemon.estimation.tracking import Network

# A bad channel before the fault has been left out since, and must not condemn the model.
_MOST_ROW_RESIDUAL = 50.0


@dataclass(frozen=True)
class Explanation:
    topologies: list[Topology]  # the likeliest first
    networks: tuple[Network, Network]  # with everything that was disturbed freed, and as the event leaves it
    load_mix: Floats
    terminal_sigma_pu: float  # the worst of any terminal voltage during the fault, wherever that was
    residual: float  # J a frame, of the network before or through the event
    load_residual: float  # the same, with the measured loads held to `load_mix`


def explain(
    model: MeasurementModel, impedances: Phasors, topologies: list[Topology], during: Phasors, after: Phasors
) -> Explanation:
    """From [frame, channel] phasors `during` the faults, and `after` the last switching."""
    best, state = topologies[0], topologies[0].before
    emfs, disturbed = state.emfs(model, impedances), best.disturbed()
    intact = model.coefficients(state.in_service, state.loads, impedances, state.online)
    final = best.coefficients(model, impedances)

    def networks(weights: Floats) -> tuple[Network, Network]:
        return tracking.freed(model, Network(intact, weights), *disturbed), Network(final, weights)

    def frames_on(pair: tuple[Network, Network]) -> list[tuple[Network, Phasors]]:
        return [(pair[0], frame) for frame in during] + [(pair[1], frame) for frame in after]

    is_measured = observability(model, ~np.isnan(np.vstack([during, after])).all(axis=0)).loads
    loose = networks(tracking.row_weights(model, state.loads, is_measured))
    tight = frames_on(networks(tracking.row_weights(model, state.loads)))
    load_mix, residual = fit_load_mix(model, tight, emfs, best.loads, state.voltage)
    squares = [
        tracking.squared_residuals(model.rows, each, frame[None], emfs).sum()
        for each, frame in frames_on(loose)
    ]
    standing = float(state.squares.clip(max=_MOST_ROW_RESIDUAL).sum() / 2)
    least = min(residual, float(sum(squares)) / max(len(squares), 1))
    terminal_sigma_pu = _terminal_sigma(model, topologies, loose[0], during)
    return Explanation(
        topologies, loose, load_mix, terminal_sigma_pu, max(least, standing), max(residual, standing)
    )


def _terminal_sigma(
    model: MeasurementModel, topologies: list[Topology], during: Network, frames: Phasors
) -> float:
    for alternative in topologies[1:]:
        if alternative.is_about_as_likely_as(topologies[0]):
            during = tracking.freed(model, during, *alternative.disturbed())
    near = neighbours_of(model.case)
    sigmas = [tracking.terminal_sigmas(model.rows, during, frame, near) for frame in frames]
    return float(np.max(sigmas, initial=0).clip(max=1))
