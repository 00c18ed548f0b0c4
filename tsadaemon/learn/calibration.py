"""Platt scaling: P(unstable) = 1 / (1 + exp(−w·z − b)), of the networks' outputs z.

w and b are a logistic regression on faults that the networks were not trained on.
"""

import numpy as np
from sklearn.linear_model import LogisticRegression

from tsadaemon.arrays import Floats
from tsadaemon.learn.examples import Examples

_OUTPUTS_OF = ([0, 1], [2, 3], [0, 1, 2, 3])  # the FL-CNN, the TCN-GRU, and the ensemble


def calibrate(outputs: Floats, examples: Examples) -> Floats:
    """The matrix that `Ensemble` takes. The weights restore the mix of faults that the ranges describe."""
    calibration = np.zeros((outputs.shape[1] + 1, len(_OUTPUTS_OF)))
    for score, columns in enumerate(_OUTPUTS_OF):
        model = LogisticRegression(solver="newton-cholesky")
        model.fit(outputs[:, columns].astype(float), examples.margin > 0, examples.weight)
        calibration[columns, score], calibration[-1, score] = model.coef_[0], model.intercept_[0]
    return calibration
