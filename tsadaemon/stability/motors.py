"""Fits induction motors in the load to the currents that the measured loads drew: Gauss and Newton's method.

    I(t) − y V(t) = m · d(t, θ) + Σ z · e(t)

At each bus, y is the load's admittance before the event, and m its share of motors. d is what a motor, played
the measured voltage V, draws beyond its own starting admittance. All buses share the motor's parameters θ,
and the ZIP shares z of the rest.
"""

from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Flags, Floats, Phasors
from tsadaemon.estimation.load_model import NO_MIX, zip_currents
from tsadaemon.estimation.noise import LOAD_FLOOR_PU, LOAD_SHARE
from tsadaemon.grid.case import Case
from tsadaemon.grid.loads import MOTOR, load_catalogue, start_loads
from tsadaemon.stability.playback import Course

_SIGMAS = np.array([0.7, 0.4, 0.4, 0.6, 0.8, 0.6])  # of the logarithm of each of `MOTOR`'s values
_FARTHEST = np.array([1.5, 0.8, 1.0, 1.5, 2.0, 1.1])  # beyond which a motor may have no steady state
_PROBE, _ITERATIONS, _LONGEST_STEP = 0.05, 5, 0.7
_SHARE_SIGMA, _ZIP_SIGMA, _MOST_MOTORS = 0.2, 0.3, 0.9
_ALL_MOTORS = np.r_[NO_MIX, 1.0]


@dataclass(frozen=True)
class Motors:
    shares: Floats  # by bus
    errors: Floats  # the logarithms of the fitted values over `MOTOR`'s
    spread: Floats  # turns standard normal draws into the errors' posterior
    load_mix: Floats  # of the rest of the load
    residual: float  # the loads' J a frame
    course: Course  # the voltage of every bus


def fit_motors(
    case: Case, course: Course, loads: Phasors, currents: Phasors, is_seen: Flags
) -> Motors | None:
    """`currents` [frame, bus] are what the `loads` drew beyond their admittances, where that `is_seen`."""
    if not case.plain_load.any():  # the files give every load a model
        return None
    buses, lanes = load_catalogue(case, False, True)[0].buses, 1 + len(MOTOR)
    voltage, quiet = course.voltages[course.frame_steps, 0][:, buses].astype(complex), course.voltages[0, 0]
    weights = is_seen[:, buses] / (LOAD_SHARE * abs(loads[buses]) + LOAD_FLOOR_PU)
    target = currents[:, buses] * weights
    static = zip_currents(loads[buses], voltage, quiet[buses]) * weights
    errors, mix, mean_share = np.zeros(len(MOTOR)), np.zeros(len(NO_MIX)), 0.3
    for iteration in range(_ITERATIONS + 1):
        tried = errors + _PROBE * np.eye(lanes, len(MOTOR), -1)
        devices, _ = start_loads(
            case,
            np.tile(quiet, (lanes, 1)),
            np.tile(loads, (lanes, 1)),
            np.tile(_ALL_MOTORS, (lanes, 1)),
            tried,
        )
        if devices is None:
            return None
        sources, ratio = devices.sources[:, : len(buses)], devices.emfs[:, : len(buses)] / quiet[buses]
        trace = course.at(devices.buses).play(devices)[:, course.frame_steps, : len(buses)]
        drawn = sources[:, None] * (ratio[:, None] * voltage - (trace[..., 0] + 1j * trace[..., 1])) * weights
        if not np.isfinite(drawn).all():
            return None
        # Each bus's share has a closed form, which leaves a small problem for the rest.
        wanted, size = (
            target - np.tensordot(mix, static, 1),
            (abs(drawn[0]) ** 2).sum(axis=0) + _SHARE_SIGMA**-2,
        )
        along = (wanted * drawn[0].conj()).real.sum(axis=0)
        mean_share = float(
            np.clip(np.average((along + mean_share * _SHARE_SIGMA**-2) / size, weights=size**0.5), 0, 1)
        )
        shares = ((along + mean_share * _SHARE_SIGMA**-2) / size).clip(0, _MOST_MOTORS)
        left = wanted - shares * drawn[0]
        slopes = np.concatenate([(drawn[1:] - drawn[0]) * (shares / _PROBE), static])
        slopes -= drawn[0] * ((slopes * drawn[0].conj()).real.sum(axis=1) / size)[:, None]
        columns, residual = slopes.reshape(len(slopes), -1).view(float), float((abs(left) ** 2).sum())
        scale = max(residual / max(is_seen.sum(), 1), 1.0)
        prior = np.r_[_SIGMAS, np.full(len(mix), _ZIP_SIGMA)] ** -2 * scale
        normal = np.einsum("ik,jk->ij", columns, columns) + np.diag(prior)
        if iteration < _ITERATIONS:
            step = np.linalg.solve(normal, columns @ left.ravel().view(float) - prior * np.r_[errors, mix])
            step /= max(abs(step).max() / _LONGEST_STEP, 1.0)
            errors = np.clip(errors + step[: len(errors)], -_FARTHEST, _FARTHEST)
            mix = np.clip(mix + step[len(errors) :], 0, 0.5)
    by_bus = np.zeros(len(loads))
    by_bus[buses] = shares
    spread = np.linalg.cholesky(np.linalg.inv(normal)[: len(errors), : len(errors)] * scale)
    frames = max(int(np.count_nonzero(is_seen.any(axis=1))), 1)
    static_mix = mix / max(1 - mean_share, 0.2) * (mix > 0.03)
    return Motors(by_bus, errors, spread, static_mix.clip(0, 0.5), residual / frames, course)
