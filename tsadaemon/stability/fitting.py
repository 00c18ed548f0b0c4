"""Fits each machine's model to the currents that it really gave during the event.

Under playback the machines hardly affect one another, so one scenario can vary a parameter in all of them
at once. The responses make a linear Gaussian model, whose posterior the look-ahead's copies are drawn from.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tsadaemon.arrays import Floats, Ints, Phasors, kernel
from tsadaemon.grid.engine.dynamics import Dynamics, Machines
from tsadaemon.stability.playback import Course

_FARTHEST = 0.5
_PROBE = 0.03  # the relative change that each parameter is tried with
# The rotor's angle (radians) and speed (per unit) at clearing are uncertain too: frames blur the edges.
_KICKS = np.array([0.004, 1.5e-4])
# How far true parameters may be from the file's. The event's own evidence picks among these.
_SIGMAS = np.array([0.005, 0.012, 0.025, 0.05, 0.1, 0.2])


@dataclass(frozen=True)
class Fit:
    """The unknowns of each machine are its parameters' errors, padded to one width, then the two kicks."""

    mean: Floats  # [machine, unknown]
    spread: Floats  # [machine, unknown, unknown], which turns standard normal draws into the posterior's
    parameter_sigma: float
    misfit: float  # the worst machine's residual over the noise expected, after the fit


@lru_cache(maxsize=8)
def error_slots(dynamics: Dynamics) -> tuple[Ints, Ints]:
    """For each of the dynamics' errors, its machine and its place among that machine's."""
    machines = np.array([machine for machine, _ in dynamics.error_names])
    return machines, np.arange(len(machines)) - np.searchsorted(machines, machines)


def probes(dynamics: Dynamics, voltage: Phasors, current: Phasors) -> Machines:
    """The machines as filed, then with each parameter changed in turn, then twice more for the kicks."""
    _, slots = error_slots(dynamics)
    count = slots.max() + 2 + len(_KICKS)
    errors = _PROBE * (np.arange(count)[:, None] == slots + 1)
    return dynamics.start(np.tile(voltage, (count, 1)), np.tile(current, (count, 1)), errors)


def fit_machines(
    machines: Machines, course: Course, kick_step: int, currents: Phasors, noise_pu: Floats, coarseness: float
) -> Fit:
    """Play `probes` along the course. `currents` are from `Tracker.track`.

    `noise_pu` [frame, machine] is in terms of the EMF, and infinite where a frame says nothing.
    """
    kicks = np.zeros((2, *machines.admittance.shape), np.float32)
    kicks[0, -2], kicks[1, -1] = _KICKS * coarseness
    before = course.play(machines, 0, kick_step)
    machines.nudge(*kicks)
    trace = np.concatenate([before[:, :-1], course.play(machines, kick_step)], axis=1)
    voltages = course.voltages[course.frame_steps]
    normal, right, total, count = _responses(
        trace, course.frame_steps, machines.admittance, voltages, currents, noise_pu
    )
    mean, spread, sigma, residuals = _posterior(normal, right, total, _SIGMAS / _PROBE)
    units = np.r_[np.full(machines.count - 3, _PROBE), _KICKS * coarseness]
    misfit = float(np.sqrt(np.max(residuals / (count + 2))))
    # The responses are linear only near the file's values; bad data must not drive the copies wild.
    return Fit(np.clip(mean * units, -_FARTHEST, _FARTHEST), spread * units[:, None], sigma * _PROBE, misfit)


@kernel
def _responses(
    trace: Floats, steps: Ints, admittance: Phasors, voltages: Phasors, currents: Phasors, noise_pu: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Each machine's normal equations, its sum of squared residuals, and how many numbers went into it."""
    scenarios, machines = admittance.shape
    normal, right = np.zeros((machines, scenarios - 1, scenarios - 1)), np.zeros((machines, scenarios - 1))
    total, count = np.zeros(machines), np.zeros(machines)
    emf = np.empty((machines, scenarios), np.complex128)
    gap = np.empty(scenarios, np.complex128)
    for frame in range(len(steps)):
        for m in range(machines):
            for k in range(scenarios):
                emf[m, k] = complex(trace[k, steps[frame], m, 0], trace[k, steps[frame], m, 1])
        for m in range(machines):
            if np.isinf(noise_pu[frame, m]):
                continue
            v, i = complex(voltages[frame, 0, m]), complex(currents[frame, 0, m])
            for source in range(machines):
                v += voltages[frame, 1 + source, m] * emf[source, 0]
                i += currents[frame, 1 + source, m] * emf[source, 0]
            # An estimate that leans on the machine's own model says that much less about it.
            seen = 1 - (voltages[frame, 1 + m, m] + currents[frame, 1 + m, m] / admittance[0, m]).real
            seen = min(max(seen, 0.0), 1.0)
            for k in range(scenarios):
                gap[k] = (emf[m, k] - v - i / admittance[k, m]) / noise_pu[frame, m]
            total[m] += gap[0].real ** 2 + gap[0].imag ** 2
            count[m] += 2 * seen
            for a in range(1, scenarios):
                slope = (gap[a] - gap[0]) * seen
                right[m, a - 1] -= slope.real * gap[0].real + slope.imag * gap[0].imag
                for b in range(1, a + 1):
                    other = (gap[b] - gap[0]) * seen
                    normal[m, a - 1, b - 1] += slope.real * other.real + slope.imag * other.imag
    return normal, right, total, count


@kernel
def _posterior(
    normal: Floats, right: Floats, total: Floats, sigmas: Floats
) -> tuple[Floats, Floats, float, Floats]:
    """Under the prior that explains the event best. Only the lower triangles of `normal` are read."""
    machines, width = right.shape
    lower, half = np.zeros((len(sigmas), machines, width, width)), np.zeros((len(sigmas), machines, width))
    costs = np.zeros(len(sigmas))
    for s, sigma in enumerate(sigmas):
        for m in range(machines):
            factor = lower[s, m]
            for i in range(width):  # Cholesky's method, solving as it goes
                prior = sigma if i < width - len(_KICKS) else 1.0
                for j in range(i + 1):
                    value = normal[m, i, j] + (i == j) / prior**2
                    for k in range(j):
                        value -= factor[i, k] * factor[j, k]
                    factor[i, j] = np.sqrt(value) if i == j else value / factor[j, j]
                value = right[m, i]
                for k in range(i):
                    value -= factor[i, k] * half[s, m, k]
                half[s, m, i] = value / factor[i, i]
                costs[s] += 2 * np.log(factor[i, i] * prior) - half[s, m, i] ** 2
    best = int(np.argmin(costs))
    mean, spread, residuals = np.zeros((machines, width)), np.zeros((machines, width, width)), total.copy()
    for m in range(machines):
        factor = lower[best, m]
        for j in range(width):
            residuals[m] -= half[best, m, j] ** 2
            for i in range(j, -1, -1):
                value = 1.0 * (i == j)
                for k in range(i + 1, j + 1):
                    value -= factor[k, i] * spread[m, k, j]
                spread[m, i, j] = value / factor[i, i]
                mean[m, i] += spread[m, i, j] * half[best, m, j]
    return mean, spread, sigmas[best], residuals
