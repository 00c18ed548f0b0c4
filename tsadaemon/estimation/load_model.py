"""How the loads answered an event: which dropped off, and one ZIP mix for the rest.

The weighted residual is linear in the loads' currents, so each share is a regression coefficient:

    r = r₀ + Σ share · effect,   with every share between 0 and 1
"""

from typing import NamedTuple

import numpy as np

from tsadaemon.arrays import Floats, Ints, Phasors
from tsadaemon.estimation import tracking
from tsadaemon.estimation.measurement_model import MeasurementModel
from tsadaemon.estimation.tracking import Network
from tsadaemon.grid.models.zip_load import FULL_CURRENT_PU, LEAST_CURRENT_PU, LOWEST_HELD

NO_MIX = np.zeros(4)
_SHARE_SIGMA = 0.5
_NOISE_PER_READING = 0.25  # of J
_LEAST_GAIN = 3.0  # of J: for less, constant impedances stand, and with them the fast network
_NO_INJECTIONS = np.zeros((0, 0), complex)


class Regression(NamedTuple):
    residuals: Floats
    effects: Floats  # [share, residual]: the four of a `LoadMix`, then the loss of each load asked for

    def fit(self, chosen: Ints) -> tuple[Floats, float]:
        """The `chosen` shares, and the J that they leave."""
        effects = self.effects[chosen]
        shares: Floats = np.zeros(len(chosen))
        for _ in chosen:  # a share that comes out negative is dropped
            effects[shares < 0] = 0
            normal = effects @ effects.T + np.eye(len(chosen)) / _SHARE_SIGMA**2
            if ((shares := np.linalg.solve(normal, -effects @ self.residuals)) >= 0).all():
                break
        shares = shares.clip(0, 1)
        return shares, float(np.sum((self.residuals + shares @ effects) ** 2))


def zip_currents(loads: Phasors, voltage: Phasors, quiet_voltage: Phasors) -> Phasors:
    """[share, ..., bus]: what each share of a `LoadMix`, at 100%, draws beyond the loads' admittances."""
    size, quiet = abs(voltage), abs(quiet_voltage) + 1e-9
    more = (
        _current_per_volt(size) / _current_per_volt(quiet) - 1,
        np.maximum(size / quiet, LOWEST_HELD) ** -2 - 1,
    )
    return np.array([part * each * voltage for part in (loads.real, 1j * loads.imag) for each in more])


def _current_per_volt(size: Floats) -> Floats:
    size = np.maximum(size, LEAST_CURRENT_PU)
    return np.asarray(np.sqrt(1 - np.maximum(1 - size / FULL_CURRENT_PU, 0) ** 2) / size)


def regression(
    model: MeasurementModel,
    frames: list[tuple[Network, Phasors]],
    emfs: Phasors,
    loads: Phasors,
    quiet_voltage: Phasors,
    buses: Ints,
) -> Regression:
    sides = []
    for network, frame in frames:
        voltage = tracking.residuals(model.rows, network, frame, emfs, _NO_INJECTIONS)[1][: model.buses, 0]
        less = np.zeros((model.buses, len(NO_MIX) + len(buses)), complex)
        less[:, : len(NO_MIX)] = -zip_currents(loads, voltage, quiet_voltage).T
        less[buses, len(NO_MIX) + np.arange(len(buses))] = loads[buses] * voltage[buses]
        sides.append(tracking.residuals(model.rows, network, frame, emfs, less)[0])
    columns = np.ascontiguousarray(np.concatenate(sides).T).view(float)
    return Regression(columns[0], columns[1:])


def fit_load_mix(
    model: MeasurementModel,
    frames: list[tuple[Network, Phasors]],
    emfs: Phasors,
    loads: Phasors,
    quiet_voltage: Phasors,
) -> tuple[Floats, float]:
    """A `LoadMix`, and the J a frame that it leaves."""
    squares = sum(
        tracking.squared_residuals(model.rows, network, frame[None], emfs) for network, frame in frames
    )
    total, readings = float(np.sum(squares)), sum(np.isfinite(frame).sum() for _, frame in frames)
    if (
        frames
        and np.asarray(squares)[model.bus_rows].sum() > _LEAST_GAIN
        and total > _NOISE_PER_READING * readings
    ):
        problem = regression(model, frames, emfs, loads, quiet_voltage, np.zeros(0, np.int64))
        mix, left = problem.fit(np.arange(len(NO_MIX)))
        if total - left > _LEAST_GAIN:
            return mix / np.maximum(mix.reshape(2, 2).sum(axis=1), 1).repeat(2), left / len(frames)
    return NO_MIX, total / max(len(frames), 1)


def unexplained_currents(
    model: MeasurementModel, network: Network, frame: Phasors, emfs: Phasors
) -> tuple[Phasors, Phasors]:
    """By bus: the current that it draws beyond the network's own load, and its voltage."""
    unknowns = tracking.residuals(model.rows, network, frame, emfs, _NO_INJECTIONS)[1][:, 0]
    return model.apply(network.coefficients, unknowns)[model.bus_rows], unknowns[: model.buses]
