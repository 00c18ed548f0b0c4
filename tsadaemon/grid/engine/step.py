"""Chooses the grid's step and each device's substeps, from the eigenvalues of the linearised device.

With dx/dt = A x + B V and E = C x, a device's own modes are those of A, and set its substeps. The network is
solved once a step, so modes that pass through it set the grid's step: a rotor's swing, and an inverter's
voltage control on a weak grid, whose modes are those of A + B jX y C.
"""

import numpy as np

from tsadaemon.arrays import Floats, Phasors
from tsadaemon.grid.engine.graph import Graph, numeric
from tsadaemon.grid.engine.signals import Feedback, Held, Signal, State

LONGEST_STEP_S = 1 / 120
SHORTEST_STEP_S = LONGEST_STEP_S / 64
# The midpoint method diverges once a step spans two time constants; the rest is room for parameter errors.
_TIME_CONSTANTS_PER_STEP = 1.5
_RADIANS_PER_STEP = 0.4  # of an oscillating mode
_WEAK_GRID_PU = 0.5  # X on the plant's own base: a short-circuit ratio of 2
_LOOP_RADIANS_PER_STEP = 0.7  # a voltage loop, which need only stay stable, diverges from about 0.9
_NUDGE = 1e-6


@np.errstate(all="ignore")
def longest_steps(graph: Graph, inputs: Floats, voltages: Phasors, is_plant: bool) -> tuple[Floats, Floats]:
    """For devices of one shape: the longest step of the grid, and their own longest substep.

    Both are NaN for a device with no steady state. `inputs` are [device, input] and `voltages`
    [device, terminal].
    """
    count, states = len(inputs), len(graph.states)
    if not states:
        return np.full(count, LONGEST_STEP_S), np.full(count, LONGEST_STEP_S)
    jacobian, impedance = _linearised(graph, inputs, voltages)
    is_sound = np.isfinite(jacobian[:, :states].sum(axis=(1, 2)))
    jacobian[~is_sound] = 0
    a, b, c = jacobian[:, :states, :states], jacobian[:, :states, states:], jacobian[:, states:, :states]
    poles = np.linalg.eigvals(a)
    # An oscillating mode must be followed closely. A well-damped one need only be numerically stable.
    ringing = np.maximum(abs(poles.imag) + poles.real, 0)
    own_rate = np.maximum(abs(poles) / _TIME_CONSTANTS_PER_STEP, ringing / _RADIANS_PER_STEP).max(axis=1)
    grid_rate = np.zeros(count)
    if graph.device.has_rotor:
        grid_rate = np.sqrt(abs(a[:, 0, 1] * a[:, 1, 0])) / _RADIANS_PER_STEP
    elif is_plant:
        voltage = 1j * _WEAK_GRID_PU / impedance * (c[:, 0] + 1j * c[:, 1])
        closed = a + b @ np.stack([voltage.real, voltage.imag], axis=1)
        grid_rate = abs(np.linalg.eigvals(closed).imag).max(axis=1) / _LOOP_RADIANS_PER_STEP
    grid_s, own_s = (
        np.where(is_sound, 1 / np.maximum(rate, 1 / LONGEST_STEP_S), np.nan) for rate in (grid_rate, own_rate)
    )
    return grid_s, own_s


def _linearised(graph: Graph, inputs: Floats, voltages: Phasors) -> tuple[Floats, Phasors]:
    """[device, (rates, EMF), (states, voltage)] by finite differences; and the first source's impedance.

    The last two rows and columns are real and imaginary parts. All of a device's voltages move together.
    """
    size = len(graph.states) + 2
    # Each is nudged once and twice, since a switch may turn exactly at the start.
    *by_state, by_real, by_imag = _NUDGE * np.hstack([np.eye(size), 2 * np.eye(size)])
    nudges = dict(zip(graph.states, by_state, strict=True))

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
        if signal.operation == "voltage":
            return np.asarray(steady(signal) + (by_real, by_imag)[signal.label[1]])
        if signal.operation in ("state", "held", "step") or graph.is_constant(signal):
            return steady(signal) + nudges.get(signal, 0.0)  # type: ignore[call-overload, no-any-return]
        return None

    steady, nudged = numeric(steady_leaf), numeric(nudged_leaf)
    outputs = [*(state.rate for state in graph.states), *graph.emfs[:2]]
    values = np.stack([np.broadcast_to(nudged(output), (len(inputs), 2 * size)) for output in outputs], 1)
    impedance = steady(graph.device.r_source) + 1j * steady(graph.device.x_source)
    return (values[..., size:] - values[..., :size]) / _NUDGE, impedance
