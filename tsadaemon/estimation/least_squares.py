"""Linear weighted least squares on the sparse measurement model.

    x = G⁻¹ Hᴴ W z,   G = Hᴴ W H,   r = √W (z − H x)

G is the gain matrix, W holds 1 / σ² for each row, and r is the weighted residual.
"""

import numpy as np

from tsadaemon.arrays import Floats, Phasors, kernel
from tsadaemon.estimation import cholesky
from tsadaemon.estimation.measurement_model import Rows

_DAMPING = 1e-6  # holds an unknown that nothing measures at zero


@kernel
def factor_gain(rows: Rows, coefficients: Phasors, weights: Floats, factors: Phasors) -> None:
    factors[:], place = 0, 0
    factors[: len(rows.pattern.order)] = _DAMPING
    for row in range(len(weights)):
        first, count = rows.first[row], rows.first[row + 1] - rows.first[row]
        for i in range(count if weights[row] else 0):
            weighted = weights[row] * np.conj(coefficients[first + i])
            for j in range(count):
                entry = rows.places[place + i * count + j]
                if entry >= 0:
                    factors[entry] += weighted * coefficients[first + j]
        place += count * count
    cholesky.factor(rows.pattern, factors)


@kernel
def estimate(
    rows: Rows, coefficients: Phasors, weights: Floats, factors: Phasors, targets: Phasors
) -> Phasors:
    """[unknown, side] from `targets` [row, side]."""
    unknowns = np.zeros((len(rows.pattern.order), targets.shape[1]), np.complex128)
    for row in range(len(weights)):
        for side in range(targets.shape[1] if weights[row] else 0):
            if targets[row, side] != 0:
                weighted = weights[row] * targets[row, side]
                for term in range(rows.first[row], rows.first[row + 1]):
                    unknowns[rows.unknown[term], side] += np.conj(coefficients[term]) * weighted
    cholesky.solve(rows.pattern, factors, unknowns)
    return unknowns


@kernel
def fit(rows: Rows, coefficients: Phasors, weights: Floats, factors: Phasors, targets: Phasors) -> Phasors:
    """As `estimate`, and `targets` is replaced by the weighted residuals."""
    unknowns = estimate(rows, coefficients, weights, factors, targets)
    for row in range(len(weights)):
        for term in range(rows.first[row], rows.first[row + 1]):
            unknown, coefficient = rows.unknown[term], coefficients[term]
            for side in range(targets.shape[1]):
                targets[row, side] -= coefficient * unknowns[unknown, side]
        root = np.sqrt(weights[row])
        for side in range(targets.shape[1]):
            targets[row, side] *= root
    return unknowns


@kernel
def invert(matrix: Phasors) -> None:
    """In place, for a small positive definite matrix."""
    for pivot in range(len(matrix)):
        scale = 1 / matrix[pivot, pivot].real
        matrix[pivot, pivot] = 1
        for column in range(len(matrix)):
            matrix[pivot, column] *= scale
        for row in range(len(matrix)):
            if row != pivot:
                multiple, matrix[row, pivot] = matrix[row, pivot], 0
                for column in range(len(matrix)):
                    matrix[row, column] -= multiple * matrix[pivot, column]
