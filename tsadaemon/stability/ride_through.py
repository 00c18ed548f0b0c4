"""Fits how inverter plants ride through a dip, where they did not do as their files say: a coordinate search.

Real plants often give less current in a dip than is filed, and recover at another rate. These settings act
through limits, so no linear fit finds them. Each in turn is tried at sixteen values, in all plants at once.
"""

from collections.abc import Callable

import numpy as np

from tsadaemon.arrays import Floats
from tsadaemon.grid.engine.dynamics import Dynamics
from tsadaemon.grid.engine.vector_code import LANES

# The active current's limit in a dip, the reactive current's gain, and the rate of recovery.
_SETTINGS = ("lvpl1", "kqv", "rrpwr")
_LOG_FACTORS = 0.45 * (np.arange(LANES) - 10)  # from a hundredth to ten times
_PENALTY = 2.0  # of the squares left, for each factor of e from the file
_ROUNDS = 2


def fit_ride_through(dynamics: Dynamics, squares_left: Callable[[Floats], Floats]) -> Floats:
    """The parameter errors that fit best. `squares_left` turns [run, error] into [machine, run]."""
    owners, names = map(np.array, zip(*dynamics.error_names, strict=True))
    errors = np.zeros(len(names))
    for setting in _SETTINGS * _ROUNDS:
        own = (names == setting) & ~dynamics.case.has_rotor[owners]
        tried = np.where(own, _LOG_FACTORS[:, None], errors)
        costs = np.nan_to_num(squares_left(tried), nan=np.inf) + _PENALTY * abs(_LOG_FACTORS)
        errors[own] = _LOG_FACTORS[costs.argmin(axis=1)][owners[own]]
    return errors
