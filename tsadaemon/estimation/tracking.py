"""Linear state estimates, frame by frame through the event.

Measurements decide whatever they see. The rest follows from the pre-fault loads and from the machines' own
models. A faulted line's ends may inject any current, so neither the fault's place on it nor its kind matters.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tsadaemon.arrays import Flags, Floats, Phasors, kernel
from tsadaemon.estimation.measurement_model import MeasurementModel, Rows
from tsadaemon.estimation.steady import SteadyState
from tsadaemon.grid import sparse

_MEASURED_SIGMA, _SIGMA_FLOOR_PU = 0.002, 0.002
# σ of a machine's EMF: before it is simulated, nothing is assumed of it.
_ANY_EMF_PU, _MODELLED_EMF_PU = 2.0, 0.05
_FREE = 1e-4  # the weight of a bus at which a fault may be


class Network(NamedTuple):
    """A guess at the network during one frame."""

    coefficients: Phasors
    weights: Floats  # by row: 1 / σ², and for a channel 1 or 0, since its σ depends on its value


def network_of(model: MeasurementModel, state: SteadyState, impedances: Phasors) -> Network:
    loads = 1 / (0.02 * abs(state.loads) + 0.004) ** 2
    weights = np.concatenate([np.ones(model.channels), loads, np.full(model.machines, _ANY_EMF_PU**-2)])
    return Network(model.coefficients(state.in_service, state.loads, impedances), weights)


def freed(
    model: MeasurementModel, network: Network, branches: Iterable[int], buses: Iterable[int] = ()
) -> Network:
    """With anything at all going on in these branches, and at these buses."""
    weights = network.weights.copy()
    for branch in branches:
        for bus, channel in zip(model.case.ends[branch], model.branch_channels[branch], strict=True):
            weights[model.channels + bus] = _FREE
            if channel >= 0:
                weights[channel] = 0
    for bus in buses:
        weights[model.channels + bus] = _FREE
    return Network(network.coefficients, weights)


def weighed_by(network: Network, frame: Phasors) -> Network:
    """The network that gives readings of zero the weights that `frame`'s own have."""
    weights = network.weights.copy()
    weights[: len(frame)] /= 1 + np.nan_to_num(abs(frame) * _MEASURED_SIGMA / _SIGMA_FLOOR_PU) ** 2
    return Network(network.coefficients, weights)


class Tracker:
    """Follows the machines' terminals through an event, and never works out the same frame twice."""

    def __init__(self, model: MeasurementModel) -> None:
        self._model = model
        self._networks: list[bytes] = []
        self._frames: dict[tuple[bool, bytes], tuple[Phasors, Phasors]] = {}

    def track(
        self, networks: tuple[Network, Network], is_after: Flags, frames: Phasors
    ) -> tuple[Phasors, Phasors]:
        """Each frame's terminal voltages and machine currents, as [frame, 1 + EMF, machine].

        The estimate is row 0, plus the other rows times the EMFs that the machines' models hold just then.
        """
        described = [part.tobytes() for network in networks for part in network]
        known = self._frames if described == self._networks else {}
        keys = [(after, frame.tobytes()) for after, frame in zip(is_after.tolist(), frames, strict=True)]
        new = [row for row, key in enumerate(keys) if key not in known]
        rows, machines = self._model.rows, self._model.machines
        found = _track(rows, *networks, is_after[new], frames[new], machines)
        known |= {
            keys[row]: (voltages, currents) for row, voltages, currents in zip(new, *found, strict=True)
        }
        self._networks, self._frames = described, known
        return np.array([known[key][0] for key in keys]), np.array([known[key][1] for key in keys])


@kernel
def _weigh(network: Network, measured: Phasors, weights: Floats, targets: Phasors) -> None:
    for row in range(len(weights)):
        weights[row], targets[row] = network.weights[row], 0
    for row in range(len(measured)):
        value = measured[row]
        if np.isnan(value.real):
            weights[row] = 0
        else:
            weights[row] /= _MEASURED_SIGMA**2 * (value.real**2 + value.imag**2) + _SIGMA_FLOOR_PU**2
            targets[row] = value


@kernel
def _solve(
    rows: Rows, coefficients: Phasors, weights: Floats, targets: Phasors, normal: Phasors, sides: Phasors
) -> None:
    """Column 0 of `sides` gets the estimate. Any further ones get its change with each machine's target."""
    normal[:], sides[:], place = 0, 0, 0
    normal[: len(sides)] = 1e-6
    for row in range(len(weights)):
        first, count = rows.first[row], rows.first[row + 1] - rows.first[row]
        side = row - len(weights) + sides.shape[1]
        for i in range(first, first + count if weights[row] else first):
            weighted = weights[row] * np.conj(coefficients[i])
            sides[rows.unknown[i], 0] += weighted * targets[row]
            if side > 0:
                sides[rows.unknown[i], side] += weighted
            for j in range(count):
                normal[rows.places[place + (i - first) * count + j]] += weighted * coefficients[first + j]
        place += count * count
    sparse.factor(rows.pattern, normal)
    sparse.solve(rows.pattern, normal, sides)


@kernel
def residuals(rows: Rows, network: Network, frame: Phasors, others: Phasors) -> tuple[Phasors, Phasors]:
    """Each row's residual over σ, and the unknowns. `others` are the last rows' targets; the rest have 0."""
    count = len(network.weights)
    weights, left = np.empty(count), np.empty(count, np.complex128)
    _weigh(network, frame, weights, left)
    left[count - len(others) :] = others
    sides = np.empty((len(rows.pattern.order), 1), np.complex128)
    _solve(rows, network.coefficients, weights, left, np.empty(rows.pattern.size, np.complex128), sides)
    for row in range(count):
        value = -left[row]
        for term in range(rows.first[row], rows.first[row + 1]):
            value += network.coefficients[term] * sides[rows.unknown[term], 0]
        left[row] = value * np.sqrt(weights[row])
    return left, sides.ravel()


@kernel
def misfits_of(rows: Rows, network: Network, frames: Phasors, emfs: Phasors) -> Floats:
    """Each row's squared residual over σ², summed over `frames`, given rough `emfs` for the machines."""
    misfits = np.zeros(len(network.weights))
    for frame in frames:
        for row, value in enumerate(residuals(rows, network, frame, emfs)[0]):
            misfits[row] += value.real**2 + value.imag**2
    return misfits


@kernel
def terminal_sigmas(rows: Rows, network: Network, frame: Phasors, machines: int) -> Floats:
    """How far each machine's terminal voltage, as `Tracker` estimates it from this frame, may be wrong."""
    count, unknowns = len(network.weights), len(rows.pattern.order)
    weights, targets = np.empty(count), np.empty(count, np.complex128)
    normal, sides = np.empty(rows.pattern.size, np.complex128), np.zeros((unknowns, machines), np.complex128)
    _weigh(network, frame, weights, targets)
    weights[count - machines :] = _MODELLED_EMF_PU**-2
    _solve(rows, network.coefficients, weights, targets, normal, np.empty((unknowns, 1), np.complex128))
    buses, sigmas = rows.unknown[rows.first[count - machines : count]], np.empty(machines)
    for machine, bus in enumerate(buses):
        sides[bus, machine] = 1
    sparse.solve(rows.pattern, normal, sides)
    for machine, bus in enumerate(buses):
        sigmas[machine] = np.sqrt(abs(sides[bus, machine]))
    return sigmas


@kernel
def _track(
    rows: Rows, during: Network, after: Network, is_after: Flags, frames: Phasors, machines: int
) -> tuple[Phasors, Phasors]:
    count, unknowns = len(during.weights), len(rows.pattern.order)
    weights, targets = np.empty(count), np.empty(count, np.complex128)
    normal, sides = (
        np.empty(rows.pattern.size, np.complex128),
        np.empty((unknowns, 1 + machines), np.complex128),
    )
    voltages = np.empty((len(frames), 1 + machines, machines), np.complex64)
    currents = np.empty_like(voltages)
    for frame in range(len(frames)):
        network = after if is_after[frame] else during
        _weigh(network, frames[frame], weights, targets)
        weights[count - machines :] = _MODELLED_EMF_PU**-2
        _solve(rows, network.coefficients, weights, targets, normal, sides)
        for machine in range(machines):
            bus = rows.unknown[rows.first[count - machines + machine]]
            for side in range(1 + machines):
                voltages[frame, side, machine] = sides[bus, side]
                currents[frame, side, machine] = sides[unknowns - machines + machine, side]
    return voltages, currents
