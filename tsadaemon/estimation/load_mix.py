"""How the loads answered this event's voltages, as one ZIP mix for the whole grid."""

import numpy as np

from tsadaemon.arrays import Floats, Phasors
from tsadaemon.estimation import tracking
from tsadaemon.estimation.measurement_model import MeasurementModel
from tsadaemon.estimation.steady import SteadyState
from tsadaemon.estimation.tracking import Network
from tsadaemon.grid.models.zip_load import LOWEST_HELD

_SHARE_SIGMA = 0.5
_NOISE_MISFIT = 0.25  # in σ² a reading: noise alone leaves about this much
_LEAST_GAIN = 3.0  # in σ²: for less, constant impedances stand, and with them the fast network


def fit_load_mix(
    model: MeasurementModel, state: SteadyState, impedances: Phasors, frames: list[tuple[Network, Phasors]]
) -> tuple[Floats, float]:
    """A `LoadMix`, and the share of the frames' misfit that it leaves."""
    none = np.zeros(4), 1.0
    emfs = state.emfs(model, impedances)
    plain = [tracking.residuals(model.rows, network, frame, emfs) for network, frame in frames]
    misfit = sum(float(np.vdot(left, left).real) for left, _ in plain)
    in_loads = sum(float(np.sum(abs(left[model.bus_rows]) ** 2)) for left, _ in plain)
    if in_loads < _LEAST_GAIN or misfit < _NOISE_MISFIT * sum(
        np.isfinite(frame).sum() for _, frame in frames
    ):
        return none
    columns = []
    for (network, frame), (_, unknowns) in zip(frames, plain, strict=True):
        voltage = unknowns[: model.buses]
        sag = 1 / np.maximum(abs(voltage) / abs(state.voltage), LOWEST_HELD)
        drawn = [
            part * (sag**power - 1) * voltage
            for part in (state.loads.real, 1j * state.loads.imag)
            for power in (1, 2)
        ]
        # The residuals are linear in the targets, so each share's effect is found with the readings at zero.
        silent = tracking.weighed_by(network, frame)
        columns.append(
            [tracking.residuals(model.rows, silent, frame * 0, np.r_[each, 0 * emfs])[0] for each in drawn]
        )
    effects = np.concatenate(columns, axis=1).view(float)
    left = np.concatenate([each for each, _ in plain]).view(float)
    mix = np.zeros(4)
    for _ in mix:  # a share that comes out negative is dropped
        effects[mix < 0] = 0
        mix = np.linalg.solve(effects @ effects.T + np.eye(4) / _SHARE_SIGMA**2, -effects @ left)
    mix = mix.clip(0)
    mix /= np.maximum(mix.reshape(2, 2).sum(axis=1), 1).repeat(2)
    remaining = float(np.sum((left + mix @ effects) ** 2))
    return (mix, remaining / misfit) if misfit - remaining > _LEAST_GAIN else none
