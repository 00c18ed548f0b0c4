"""Robust weighted least squares for one steady state, by Gauss and Newton's method.

It minimises the sum of log(1 + r² / k²) over the weighted residuals r: Cauchy's M-estimator. The real
unknowns are the two parts of each unknown of the measurement model, each PMU's angle offset, and the load
level. Where PMUs see too little, a snapshot's loads and dispatch, scaled by that level, fill in.
"""

from typing import NamedTuple

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors, kernel
from tsadaemon.estimation import cholesky
from tsadaemon.estimation.measurement_model import Rows

# Cauchy weights halve at this many σ.
_KNEE = 4.0
_CLOCK_SIGMA_RAD, _WILD_CLOCK_SIGMA_RAD, _LEVEL_SIGMA = 5e-4, 0.2, 0.2
_PLAIN_ITERATIONS, _MOST_ITERATIONS, _TOLERANCE = 2, 14, 3e-4


class Problem(NamedTuple):
    rows: Rows  # over the real unknowns; a row's last is its PMU's offset, or the level
    linear: Rows  # of the `MeasurementModel`
    targets: Phasors  # by row: the measurement, the snapshot's load, or its power + j set-point
    sigmas: Floats  # [row, 2], infinite for a row that is not used
    regulated: Flags  # by machine: its target's second part is a voltage, not reactive power
    tied: Flags  # by PMU: another sees a bus that it sees, so its clock can be checked
    channels: int


@kernel
def _linearise(problem: Problem, coefficients: Phasors, state: Floats, row: int, slopes: Phasors) -> complex:
    """The row's residual; `slopes` gets its derivative by each of the row's real unknowns."""
    linear, target = problem.linear, problem.targets[row]
    first, count = linear.first[row], linear.first[row + 1] - linear.first[row]
    last = state[problem.rows.unknown[problem.rows.first[row + 1] - 1]]
    machine = row - (len(problem.targets) - len(problem.regulated))
    if machine >= 0:
        bus, source = linear.unknown[first], linear.unknown[first + 1]
        v, i = complex(state[2 * bus], state[2 * bus + 1]), complex(state[2 * source], state[2 * source + 1])
        slopes[0], slopes[1], slopes[2], slopes[3] = np.conj(i), 1j * np.conj(i), v, -1j * v
        slopes[4] = -target.real
        power = v * np.conj(i)
        if problem.regulated[machine]:
            size = abs(v) + 1e-9
            for k, slope in enumerate((v.real / size, v.imag / size, 0.0, 0.0)):
                slopes[k] = complex(slopes[k].real, slope)
            power = complex(power.real, size)
        return complex(power - complex(last * target.real, target.imag))
    value = 0j
    for k in range(count):
        unknown, coefficient = linear.unknown[first + k], coefficients[first + k]
        value += coefficient * complex(state[2 * unknown], state[2 * unknown + 1])
        slopes[2 * k], slopes[2 * k + 1] = coefficient, 1j * coefficient
    if row < problem.channels:
        turned_back = target * complex(np.cos(last), -np.sin(last))
        slopes[2 * count] = 1j * turned_back
        return complex(value - turned_back)
    # The power that the bus's load draws, turned so that the real part changes its size alone.
    bus = row - problem.channels
    v = complex(state[2 * bus], state[2 * bus + 1])
    turn = target / abs(target) if target != 0 else 1 + 0j
    for k in range(count):
        own = value if linear.unknown[first + k] == bus else 0j
        slopes[2 * k] = (slopes[2 * k] * np.conj(v) + own) * turn
        slopes[2 * k + 1] = (slopes[2 * k + 1] * np.conj(v) - 1j * own) * turn
    slopes[2 * count] = -abs(target)
    return complex(value * np.conj(v) * turn - last * abs(target))


@kernel
def _step(
    problem: Problem, coefficients: Phasors, state: Floats, robust: bool, squares: Floats
) -> tuple[Floats, float, float]:
    """The change to make to `state`, the cost before it, and the sum of squares that it should remove."""
    rows = problem.rows
    normal, change = np.zeros(rows.pattern.size), np.zeros((len(state), 1))
    slopes = np.empty(np.max(np.diff(rows.first)), np.complex128)
    # A little damping settles what nothing measures, such as two machines' shares of reactive power.
    normal[: len(state)] = 1e-2
    cost, place = _add_priors(problem.tied, state, robust, normal, change), 0
    for row in range(len(problem.targets)):
        first, count = rows.first[row], rows.first[row + 1] - rows.first[row]
        real, imag = 1 / problem.sigmas[row, 0] ** 2, 1 / problem.sigmas[row, 1] ** 2
        squares[row] = 0
        if real:
            residual = _linearise(problem, coefficients, state, row, slopes)
            squares[row] = real * residual.real**2 + imag * residual.imag**2
            cost += _KNEE**2 * np.log1p(squares[row] / _KNEE**2)
            trust = 1 / (1 + squares[row] / _KNEE**2) if robust else 1.0
            for i in range(count):
                a, b = trust * real * slopes[i].real, trust * imag * slopes[i].imag
                change[rows.unknown[first + i], 0] -= a * residual.real + b * residual.imag
                for j in range(count):
                    entry = rows.places[place + i * count + j]
                    if entry >= 0:
                        normal[entry] += a * slopes[j].real + b * slopes[j].imag
        place += count * count
    gradient = change.copy()
    cholesky.factor(rows.pattern, normal)
    cholesky.solve(rows.pattern, normal, change)
    return change.ravel(), cost, (gradient * change).sum()


@kernel
def fit(problem: Problem, coefficients: Phasors, state: Floats, squares: Floats) -> float:
    """Improve `state` in place. Returns the cost; `squares` gets each row's squared residual over σ²."""
    offsets = len(state) - 1 - len(problem.tied)
    currents = offsets - 2 * len(problem.regulated)
    cost = 0.0
    for iteration in range(_MOST_ITERATIONS):
        robust = iteration >= _PLAIN_ITERATIONS
        change, cost, _ = _step(problem, coefficients, state, robust, squares)
        state += change
        # Currents are large in per unit, so only voltages and angles say when to stop.
        change[currents:offsets] = 0
        if robust and not np.abs(change).max() > _TOLERANCE:
            break
    return cost if np.isfinite(cost) else np.inf


@kernel
def promise(problem: Problem, coefficients: Phasors, state: Floats) -> float:
    """The sum of squares that one step from `state` should leave: a cheap way to rank networks."""
    squares = np.empty(len(problem.targets))
    removed = _step(problem, coefficients, state, False, squares)[2]
    return float(squares.sum() - removed)


@kernel
def _add_priors(tied: Flags, state: Floats, robust: bool, normal: Floats, change: Floats) -> float:
    """Most clocks are right and a few are far off; the load level is near the snapshot's."""
    offsets = len(state) - 1 - len(tied)
    cost = ((state[-1] - 1) / _LEVEL_SIGMA) ** 2
    normal[len(state) - 1] += _LEVEL_SIGMA**-2
    change[-1, 0] -= (state[-1] - 1) * _LEVEL_SIGMA**-2
    # Measured from the middle clock, since the wild ones shift the mean.
    middle = np.median(state[offsets:-1][tied]) if tied.any() else 0.0
    for pmu in range(len(tied)):
        offset, variance = state[offsets + pmu] - middle, _CLOCK_SIGMA_RAD**2
        cost += 2 * np.log1p(offset**2 / (2 * variance))
        if tied[pmu]:
            variance = variance + offset**2 / 2 if robust else _WILD_CLOCK_SIGMA_RAD**2
        normal[offsets + pmu] += 1 / variance
        change[offsets + pmu, 0] -= offset / variance
    return float(cost)


def real_unknowns(unknowns_by_row: list[list[int]], last: Ints) -> list[list[int]]:
    return [
        [2 * unknown + part for unknown in row for part in (0, 1)] + [extra]
        for row, extra in zip(unknowns_by_row, last.tolist(), strict=True)
    ]
