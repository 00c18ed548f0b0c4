"""Fits how inverter plants ride through a dip, where they did not do as their files say: a coordinate search.

Real plants often give less current in a dip than is filed, and recover at another rate. These settings act
through limits, so no linear fit finds them. Each in turn is tried at sixteen values, in all plants at once.
"""

from dataclasses import replace

import numpy as np

from tsadaemon.estimation.steady import SteadyState
from tsadaemon.grid.engine.dynamics import Dynamics
from tsadaemon.grid.engine.vector_code import LANES
from tsadaemon.stability.fitting import Fit, fit_machines, probes, squares_left, started
from tsadaemon.stability.response import Response

# The active current's limit in a dip, the reactive current's gain, and the rate of recovery.
_SETTINGS = ("lvpl1", "kqv", "rrpwr")
_LOG_FACTORS = 0.45 * (np.arange(LANES) - 10)  # from a hundredth to ten times
_PENALTY = 2.0  # of the squares left, for each factor of e from the file
_ROUNDS = 2


def fit_with_ride_through(dynamics: Dynamics, state: SteadyState, response: Response) -> Fit:
    """The usual fit, made about the settings that explain the inverters best."""
    owners, names = map(np.array, zip(*dynamics.error_names, strict=True))
    settings = np.zeros(len(names))
    for name in _SETTINGS * _ROUNDS:
        own = (names == name) & ~dynamics.case.has_rotor[owners]
        squares = squares_left(
            started(dynamics, state, np.where(own, _LOG_FACTORS[:, None], settings)), response
        )
        costs = np.nan_to_num(squares, nan=np.inf) + _PENALTY * abs(_LOG_FACTORS)
        settings[own] = _LOG_FACTORS[costs.argmin(axis=1)][owners[own]]
    return replace(fit_machines(probes(dynamics, state, settings), response), settings=settings)
