"""The extreme learning machine: one hidden layer that is not trained, and least squares on top.

H = logistic(X W + b),    output weights = (Hᵀ H)⁻¹ Hᵀ y
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from tsadaemon.arrays import Floats
from tsadaemon.studies.common.faults import Samples

HIDDEN = 72
_RIDGE = 1e-6  # only keeps the normal equations solvable


@dataclass(frozen=True)
class Elm:
    hidden: Floats  # [input + 1, neuron], the last row the biases
    output: Floats

    @classmethod
    def fitted(cls, hidden: Floats, samples: Samples) -> "Elm":
        basis, to_weights = _orthonormal(_activations(hidden, samples.inputs))
        return cls(hidden, to_weights @ (samples.unstable @ basis))

    def __call__(self, inputs: Floats) -> Floats:
        """Near 1 for an unstable fault and near 0 for a stable one."""
        return _activations(self.hidden, inputs) @ self.output


def random_hidden(count: int, inputs: int, rng: np.random.Generator) -> Floats:
    return rng.uniform(-1, 1, (count, inputs + 1, HIDDEN))


def fitness(hidden: Floats, samples: Samples) -> float:
    """The leave-one-out accuracy, which least squares gives without refitting (the PRESS residuals).

    The squared error breaks ties, and is worth less than one sample.
    """
    basis, _ = _orthonormal(_activations(hidden, samples.inputs))
    targets = samples.unstable.astype(float)
    errors = (targets - basis @ (targets @ basis)) / (1 - np.einsum("ij,ij->i", basis, basis))
    right = (targets - errors >= 0.5) == samples.unstable
    return float(right.sum() - np.minimum(errors**2, 1).mean()) / len(samples)


def _activations(hidden: Floats, inputs: Floats) -> Floats:
    """The logistic function, by way of tanh, which numpy vectorises."""
    half = (hidden / 2).astype(np.float32)
    return np.asarray(np.tanh(inputs @ half[:-1] + half[-1]) * 0.5 + 0.5, float)


def _orthonormal(activations: Floats) -> tuple[Floats, Floats]:
    """A basis of the activations' columns, and the matrix that makes it of them."""
    factor, _ = dpotrf(activations.T @ activations + _RIDGE * np.eye(HIDDEN))
    inverse, _ = dtrtri(factor)
    return activations @ inverse, inverse
