"""Chooses the grid's step from the rotors' swings, and each device's substeps from its eigenvalues."""

import numpy as np

from tsadaemon.arrays import Floats, Phasors
from tsadaemon.grid.engine.graph import Graph, numeric
from tsadaemon.grid.engine.signals import Feedback, Held, Signal, State

LONGEST_STEP_S = 1 / 120
SHORTEST_STEP_S = LONGEST_STEP_S / 64
# The midpoint method diverges once a step spans two time constants; the rest is room for parameter errors.
_TIME_CONSTANTS_PER_STEP = 1.5
_RADIANS_PER_STEP = 0.4  # of anything that rings
_NUDGE = 1e-6


@np.errstate(all="ignore")
def longest_steps(graph: Graph, inputs: Floats, voltages: Phasors) -> tuple[Floats, Floats]:
    """For devices of one shape: the longest step of the grid, and of their own. NaN where they give none.

    `inputs` are [device, input] and `voltages` [device, terminal]. The voltages are held still, as on a stiff
    grid, where windings and rotors are at their fastest.
    """
    count, states = len(inputs), len(graph.states)
    if not states:
        return np.full(count, LONGEST_STEP_S), np.full(count, LONGEST_STEP_S)
    # Each state is nudged once and twice, since a switch may turn exactly at the start.
    nudges = dict(zip(graph.states, _NUDGE * np.hstack([np.eye(states), 2 * np.eye(states)]), strict=True))

    def steady_leaf(signal: Signal) -> Floats | None:
        if isinstance(signal, State | Held | Feedback):
            return steady(signal.start)
        if signal.operation == "voltage":
            terminal, part = signal.label
            return (voltages.real, voltages.imag)[part][:, terminal, None]
        if signal.operation == "step":
            return np.array(LONGEST_STEP_S)
        return inputs[:, signal.label, None] if signal.operation == "input" else None

    def nudged_leaf(signal: Signal) -> Floats | None:
        if signal.operation in ("state", "held", "voltage", "step") or graph.is_constant(signal):
            return steady(signal) + nudges.get(signal, 0.0)  # type: ignore[call-overload, no-any-return]
        return None

    steady, nudged = numeric(steady_leaf), numeric(nudged_leaf)
    rates = np.stack([np.broadcast_to(nudged(s.rate), (count, 2 * states)) for s in graph.states], axis=1)
    jacobian = (rates[..., states:] - rates[..., :states]) / _NUDGE
    is_sound = np.isfinite(jacobian.sum(axis=(1, 2)))
    poles = np.linalg.eigvals(np.where(is_sound[:, None, None], jacobian, 0))
    # Only what rings needs following closely; what dies away at once need only stay stable.
    ringing = np.maximum(abs(poles.imag) + poles.real, 0)
    own_pace = np.maximum(abs(poles) / _TIME_CONSTANTS_PER_STEP, ringing / _RADIANS_PER_STEP).max(axis=1)
    # A rotor swings against the network, which it feels only once a step.
    swing = np.sqrt(abs(jacobian[:, 0, 1] * jacobian[:, 1, 0])) if graph.device.has_rotor else np.zeros(count)
    grid_s, own_s = (
        np.where(is_sound, 1 / np.maximum(pace, 1 / LONGEST_STEP_S), np.nan)
        for pace in (swing / _RADIANS_PER_STEP, own_pace)
    )
    return grid_s, own_s
