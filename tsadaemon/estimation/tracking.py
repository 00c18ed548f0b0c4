"""Linear state estimates, frame by frame through the event.

Measurements decide whatever they see. The rest follows from the pre-fault loads and from the machines' own
models. A faulted line's ends may inject any current, so neither the fault's place on it nor its kind matters.
"""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from tsadaemon.arrays import Flags, Floats, Phasors, kernel
from tsadaemon.cores import side_by_side
from tsadaemon.estimation import cholesky, least_squares
from tsadaemon.estimation.measurement_model import MeasurementModel, Rows
from tsadaemon.estimation.neighbours import Neighbours, neighbours_of
from tsadaemon.estimation.noise import CHANNEL_FLOOR_PU, CHANNEL_SHARE, LOAD_FLOOR_PU, LOAD_SHARE

# σ of a machine's EMF: before it is simulated, nothing is assumed of it.
_ANY_EMF_PU, _MODELLED_EMF_PU = 2.0, 0.05
_MEASURED_LOAD_SHARE = 0.5  # the σ of a load that the PMUs measure: it needs no model
FREE = 1e-4  # the weight of a bus at which a fault may be


class Network(NamedTuple):
    """A guess at the network during one frame."""

    coefficients: Phasors
    weights: Floats  # by row: 1 / σ², and for a channel 1 or 0, since its σ depends on its value


def row_weights(model: MeasurementModel, loads: Phasors, is_measured: Flags | bool = False) -> Floats:
    sigmas = np.where(is_measured, _MEASURED_LOAD_SHARE, LOAD_SHARE) * abs(loads) + LOAD_FLOOR_PU
    return np.concatenate([np.ones(model.channels), sigmas**-2, np.full(model.machines, _ANY_EMF_PU**-2)])


def freed(
    model: MeasurementModel,
    network: Network,
    branches: Iterable[int] = (),
    buses: Iterable[int] = (),
    machines: Iterable[int] = (),
) -> Network:
    """With anything at all going on in these branches, at these buses and in these machines."""
    weights = network.weights.copy()
    for branch in branches:
        for bus, channel in zip(model.case.ends[branch], model.branch_channels[branch], strict=True):
            weights[model.channels + bus] = FREE
            if channel >= 0:
                weights[channel] = 0
    for bus in buses:
        weights[model.channels + bus] = FREE
    for machine in machines:
        weights[model.machine_rows.start + machine] = 0
    return Network(network.coefficients, weights)


class Tracker:
    """Follows the machines' terminals through an event, and never works out the same frame twice."""

    def __init__(self, model: MeasurementModel, emfs: Phasors) -> None:
        """`emfs` are the pre-fault ones."""
        self._model, self._emfs, self.neighbours = model, emfs, neighbours_of(model.case)
        self._networks: list[bytes] = []
        self._frames: dict[tuple[bool, bytes], tuple[Phasors, Phasors]] = {}

    def track(
        self, networks: tuple[Network, Network], is_after: Flags, frames: Phasors
    ) -> tuple[Phasors, Phasors]:
        """Each frame's terminal voltages and machine currents, as [frame, 1 + group, machine].

        The estimate is row 0, plus the other rows times the EMFs that the `neighbours`' models hold then.
        """
        described = [part.tobytes() for network in networks for part in network]
        known = self._frames if described == self._networks else {}
        keys = [(after, frame.tobytes()) for after, frame in zip(is_after.tolist(), frames, strict=True)]
        new = [row for row, key in enumerate(keys) if key not in known]

        def work_out(rows: list[int]) -> None:
            found = _track(
                self._model.rows, *networks, is_after[rows], frames[rows], self.neighbours, self._emfs
            )
            known.update(zip([keys[row] for row in rows], zip(*found, strict=True), strict=True))

        if len(new) > 1:
            side_by_side(partial(work_out, new[::2]), partial(work_out, new[1::2]))
        elif new:
            work_out(new)
        self._networks, self._frames = described, known
        return np.array([known[key][0] for key in keys]), np.array([known[key][1] for key in keys])


@kernel
def _factored(rows: Rows, network: Network, frame: Phasors, modelled: int) -> tuple[Floats, Phasors, Phasors]:
    """The weights, the gain matrix's factors and the targets. The last `modelled` EMFs are known."""
    weights, targets = network.weights.copy(), np.zeros(len(network.weights), np.complex128)
    for row, value in enumerate(frame):
        if np.isnan(value.real):
            weights[row] = 0
        else:
            weights[row] /= CHANNEL_SHARE**2 * (value.real**2 + value.imag**2) + CHANNEL_FLOOR_PU**2
            targets[row] = value
    for row in range(len(weights) - modelled, len(weights)):
        weights[row] = _MODELLED_EMF_PU**-2 if weights[row] else 0.0
    factors = np.empty(rows.pattern.size, np.complex128)
    least_squares.factor_gain(rows, network.coefficients, weights, factors)
    return weights, factors, targets


@kernel
def residuals(
    rows: Rows, network: Network, frame: Phasors, emfs: Phasors, injections: Phasors
) -> tuple[Phasors, Phasors]:
    """The weighted residuals [row, side] and the unknowns [unknown, side], given rough `emfs`.

    Side 0 is the frame's. Each further side is the change that loads make which draw one column of
    `injections` [bus, side] less.
    """
    weights, factors, targets = _factored(rows, network, frame, 0)
    sides = np.zeros((len(weights), 1 + injections.shape[1]), np.complex128)
    for row in range(len(frame)):
        sides[row, 0] = targets[row]
    for machine in range(len(emfs)):
        sides[len(weights) - len(emfs) + machine, 0] = emfs[machine]
    for bus in range(len(injections)):
        for side in range(injections.shape[1]):
            sides[len(frame) + bus, 1 + side] = -injections[bus, side]
    return sides, least_squares.fit(rows, network.coefficients, weights, factors, sides)


@kernel
def squared_residuals(rows: Rows, network: Network, frames: Phasors, emfs: Phasors) -> Floats:
    """Each row's squared weighted residual, summed over `frames`."""
    squares, none = np.zeros(len(network.weights)), np.zeros((0, 0), np.complex128)
    for frame in frames:
        left = residuals(rows, network, frame, emfs, none)[0]
        for row in range(len(squares)):
            squares[row] += left[row, 0].real ** 2 + left[row, 0].imag ** 2
    return squares


@kernel
def terminal_sigmas(rows: Rows, network: Network, frame: Phasors, near: Neighbours) -> Floats:
    """How far each machine's terminal voltage, as `Tracker` estimates it from this frame, may be wrong."""
    (groups, machines), count = near.nearest.shape, len(network.weights)
    factors = _factored(rows, network, frame, machines)[1]
    sides = np.zeros((len(rows.pattern.order), groups), np.complex128)
    buses, sigmas = rows.unknown[rows.first[count - machines : count]], np.empty(machines)
    for machine, bus in enumerate(buses):
        sides[bus, near.group[machine]] = 1
    cholesky.solve(rows.pattern, factors, sides)
    for machine, bus in enumerate(buses):
        sigmas[machine] = np.sqrt(abs(sides[bus, near.group[machine]]))
    return sigmas


@kernel
def _track(
    rows: Rows,
    during: Network,
    after: Network,
    is_after: Flags,
    frames: Phasors,
    near: Neighbours,
    emfs: Phasors,
) -> tuple[Phasors, Phasors]:
    (groups, machines), count, unknowns = near.nearest.shape, len(during.weights), len(rows.pattern.order)
    targets = np.zeros((count, 1 + groups), np.complex128)
    for machine in range(machines):
        targets[count - machines + machine, 1 + near.group[machine]] = emfs[machine]
    voltages = np.empty((len(frames), 1 + groups, machines), np.complex64)
    currents = np.empty_like(voltages)
    for frame in range(len(frames)):
        network = after if is_after[frame] else during
        weights, factors, measured = _factored(rows, network, frames[frame], machines)
        for row in range(count):
            targets[row, 0] = measured[row]
        sides = least_squares.estimate(rows, network.coefficients, weights, factors, targets)
        for machine in range(machines):
            bus = rows.unknown[rows.first[count - machines + machine]]
            for side in range(1 + groups):
                per_emf = 1 / emfs[near.nearest[side - 1, machine]] if side else 1 + 0j
                voltages[frame, side, machine] = sides[bus, side] * per_emf
                currents[frame, side, machine] = sides[unknowns - machines + machine, side] * per_emf
    return voltages, currents
