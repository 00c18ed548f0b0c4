"""Fits each machine's model to the currents that it really gave during the event: Bayesian linear regression.

Under playback the machines hardly affect one another, so one run can vary a parameter in all of them at once.
With r the gap between a machine's simulated and measured EMF, and A its change with each parameter error θ,

    θ = −(AᵀA + I / σ²)⁻¹ Aᵀ r

The prior σ is the one under which the event is likeliest; a machine that is far worse than the rest gets its
own. The same is done with the stabiliser off, and with the voltage regulator in manual too, which gives each
of those states of the controls a probability.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

import numpy as np

from tsadaemon.arrays import Floats, Ints, Phasors, kernel
from tsadaemon.estimation.steady import SteadyState
from tsadaemon.grid.engine.dynamics import Dynamics, Machines
from tsadaemon.grid.scenarios import own_point
from tsadaemon.grid.surprises import with_controls_off
from tsadaemon.stability.response import Response


class Controls(IntEnum):
    AS_FILED = 0
    NO_STABILISER = 1
    MANUAL = 2  # the field voltage is fixed


_PENALTIES = np.array([0.0, 8.0, 8.0])  # −2 ln of the prior odds of each of `Controls`
_TEMPER = 2.0  # errors are alike from frame to frame, so the evidence counts for less than it seems
_FARTHEST = 0.5
_PROBE = 0.03  # the relative change that each parameter is tried with
# The rotor's angle (radians) and speed (per unit) at the last switching are uncertain too: frames blur it.
_KICKS = np.array([0.004, 1.5e-4])
# How far true parameters may be from the file's. The event's own evidence picks among these.
_SIGMAS = np.array([0.005, 0.012, 0.025, 0.05, 0.1, 0.2])
_OWN_SIGMA_PENALTY = 12.0  # −2 ln of the odds that one machine's file is worse than the others'
_OTHER_CONTROLS = len(Controls) - 1


@dataclass(frozen=True)
class Fit:
    """The unknowns of each machine are its parameters' errors, padded to one width, then the two kicks."""

    mean: Floats  # [machine, controls, unknown]
    spread: Floats  # [machine, unknown, unknown], which turns standard normal draws into the posterior's
    controls: Floats  # [machine, controls], probabilities
    sigmas: Floats  # by machine: the prior σ of its parameters
    residuals: Floats  # by machine: its residual over the noise expected, after the fit
    settings: Floats | float = 0.0  # by error: the inverters' ride-through, on which the rest is fitted

    @property
    def worst_residual(self) -> float:
        return float(self.residuals.max())


@lru_cache(maxsize=8)
def control_errors(dynamics: Dynamics) -> Floats:
    """[controls, error]: the parameter errors that stand for each state of every machine's controls."""
    case = dynamics.case
    states = np.array(list(Controls))[:, None].repeat(len(case.machines), axis=1)
    point = own_point(case)[np.zeros(len(Controls), np.int64)]
    return with_controls_off(case, point, states != Controls.AS_FILED, states == Controls.MANUAL).errors


def started(dynamics: Dynamics, state: SteadyState, errors: Floats) -> Machines:
    """The plants at rest in this state, with these [run, error] parameter errors."""
    terminal = np.tile(state.voltage[dynamics.case.machine_buses], (len(errors), 1))
    return dynamics.start(terminal, np.tile(state.current, (len(errors), 1)), errors, state.voltage)


def probes(dynamics: Dynamics, state: SteadyState, settings: Floats | float = 0.0) -> Machines:
    """As filed, with each parameter changed in turn, twice for the kicks, and with the other controls."""
    _, slots = dynamics.error_slots
    changed = _PROBE * (np.arange(slots.max() + 2 + len(_KICKS))[:, None] == slots + 1)
    return started(dynamics, state, settings + np.vstack([changed, control_errors(dynamics)[1:]]))


def squares_left(machines: Machines, response: Response) -> Floats:
    """[machine, run]: rᵀr when each run is played back, with nothing fitted."""
    products = _products(machines, response.course.play(machines), response)[0]
    squares = products[:, :1, 0] + 2 * products[:, :, 0] + products.diagonal(axis1=1, axis2=2)
    squares[:, 0] = products[:, 0, 0]
    return np.asarray(squares)


def _products(machines: Machines, trace: Floats, response: Response) -> tuple[Floats, Floats]:
    steps, sources = response.course.frame_steps, response.course.sources
    measured = (response.course.voltages[steps], response.currents, response.noise_pu)
    return _responses(trace, steps, sources, machines.admittance, *measured)


def fit_machines(machines: Machines, response: Response) -> Fit:
    """`machines` are from `probes`, and are used up."""
    course, kick_step, coarseness = response.course, response.kick_step, response.coarseness
    kicks = np.zeros((2, *machines.admittance.shape), np.float32)
    kicks[0, -2 - _OTHER_CONTROLS], kicks[1, -1 - _OTHER_CONTROLS] = _KICKS * coarseness
    before = course.play(machines, 0, kick_step)
    machines.nudge(*kicks)
    trace = np.concatenate([before[:, :-1], course.play(machines, kick_step)], axis=1)
    products, count = _products(machines, trace, response)
    mean, spread, sigmas, squares = _posterior(products, _SIGMAS / _PROBE)
    residuals = np.sqrt(squares.clip(0) / (count[:, None] + 2))
    costs = squares / (_TEMPER * residuals.min(axis=1, keepdims=True).clip(1) ** 2) + _PENALTIES
    odds = (
        np.nan_to_num(np.exp((costs.min(axis=1, keepdims=True) - costs) / 2))
        + np.eye(len(Controls))[0] * 1e-12
    )
    units = np.r_[np.full(mean.shape[2] - len(_KICKS), _PROBE), _KICKS * coarseness]
    return Fit(
        # The responses are linear only near the file's values; bad data must not drive the runs wild.
        np.clip(mean * units, -_FARTHEST, _FARTHEST),
        spread * units[:, None],
        odds / odds.sum(axis=1, keepdims=True),
        sigmas * _PROBE,
        residuals[np.arange(len(odds)), odds.argmax(axis=1)],
    )


@kernel
def _responses(
    trace: Floats,
    steps: Ints,
    sources: Ints,
    admittance: Phasors,
    voltages: Phasors,
    currents: Phasors,
    noise_pu: Floats,
) -> tuple[Floats, Floats]:
    """Each machine's products of r (row 0) and A's columns, as a lower triangle; and the length of r."""
    scenarios, machines = admittance.shape
    products, count = np.zeros((machines, scenarios, scenarios)), np.zeros(machines)
    gap = np.empty(scenarios, np.complex128)
    for frame, step in enumerate(steps):
        for m in range(machines):
            if np.isinf(noise_pu[frame, m]):
                continue
            v, i, seen = complex(voltages[frame, 0, m]), complex(currents[frame, 0, m]), 1.0
            for side in range(1, 1 + len(sources)):
                source, per_v, per_i = (
                    sources[side - 1, m],
                    voltages[frame, side, m],
                    currents[frame, side, m],
                )
                emf = complex(trace[0, step, source, 0], trace[0, step, source, 1])
                v, i = v + per_v * emf, i + per_i * emf
                if source == m:  # what leans on the machine's own model says nothing about it
                    seen = min(max(1 - (per_v + per_i / admittance[0, m]).real, 0.0), 1.0)
            for k in range(scenarios):
                emf = complex(trace[k, step, m, 0], trace[k, step, m, 1])
                gap[k] = (emf - v - i / admittance[k, m]) / noise_pu[frame, m]
                if k:
                    gap[k] = (gap[k] - gap[0]) * seen
                for other in range(k + 1):
                    products[m, k, other] += gap[k].real * gap[other].real + gap[k].imag * gap[other].imag
            count[m] += 2 * seen
    return products, count


@kernel
def _posterior(products: Floats, sigmas: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Under the prior that explains the event best. Last, the squares left, as [machine, controls]."""
    machines, modes, width = len(products), len(_PENALTIES), products.shape[1] - len(_PENALTIES)
    lower = np.zeros((len(sigmas), machines, width, width))
    half, left = np.zeros((len(sigmas), machines, modes, width)), np.zeros((len(sigmas), machines, modes))
    costs = np.zeros((machines, len(sigmas)))
    for s, sigma in enumerate(sigmas):
        for m in range(machines):
            factor, own, lowest = lower[s, m], products[m], np.inf
            for i in range(width):  # Cholesky's method
                prior = sigma if i < width - len(_KICKS) else 1.0
                for j in range(i + 1):
                    value = own[1 + i, 1 + j] + (i == j) / prior**2
                    for k in range(j):
                        value -= factor[i, k] * factor[j, k]
                    factor[i, j] = np.sqrt(value) if i == j else value / factor[j, j]
                costs[m, s] += 2 * np.log(factor[i, i] * prior)
            for mode in range(modes):
                row, total = width + mode, own[0, 0]
                if mode:  # its own response is added to r
                    total += 2 * own[row, 0] + own[row, row]
                for i in range(width):
                    value = -own[1 + i, 0] - (own[row, 1 + i] if mode else 0.0)
                    for k in range(i):
                        value -= factor[i, k] * half[s, m, mode, k]
                    half[s, m, mode, i] = value / factor[i, i]
                    total -= half[s, m, mode, i] ** 2
                left[s, m, mode] = total
                lowest = min(lowest, total + _TEMPER * _PENALTIES[mode])
            costs[m, s] += lowest
    shared = np.zeros(len(sigmas))
    for m in range(machines):
        shared += np.minimum(costs[m], costs[m].min() + _OWN_SIGMA_PENALTY)
    usual, chosen, squares = shared.argmin(), np.empty(machines), np.empty((machines, modes))
    mean, spread = np.zeros((machines, modes, width)), np.zeros((machines, width, width))
    for m in range(machines):
        best = usual if costs[m, usual] < costs[m].min() + _OWN_SIGMA_PENALTY else costs[m].argmin()
        factor, chosen[m], squares[m] = lower[best, m], sigmas[best], left[best, m]
        for j in range(width):
            for i in range(j, -1, -1):
                value = 1.0 * (i == j)
                for k in range(i + 1, j + 1):
                    value -= factor[k, i] * spread[m, k, j]
                spread[m, i, j] = value / factor[i, i]
                for mode in range(modes):
                    mean[m, mode, i] += spread[m, i, j] * half[best, m, mode, j]
    return mean, spread, chosen, squares
