"""Fits the models to one event and runs the look-ahead. `assessor.py` turns the result into a verdict."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tsadaemon.arrays import Floats
from tsadaemon.estimation.history import EventHistory
from tsadaemon.estimation.neighbours import neighbours_of
from tsadaemon.estimation.observation import Observation, Observer, load_currents, looks_faulted
from tsadaemon.estimation.pre_fault import PreFaultState, TooLittleData
from tsadaemon.grid.engine.dynamics import dynamics_of
from tsadaemon.stability.fitting import Fit, fit_machines, probes
from tsadaemon.stability.look_ahead import Outlook, PerturbedRuns
from tsadaemon.stability.motors import Motors, fit_motors
from tsadaemon.stability.playback import course_through
from tsadaemon.stability.response import response_in
from tsadaemon.stability.ride_through import fit_with_ride_through

_ABSURD_RAD = 1e3
_LEAST_FRAMES, _FIRST_LOOK_WINDOWS = 4, 1.5  # after the last switching, to fit on; and until the second look
POOR_MACHINE_RESIDUAL, _POOR_NETWORK_RESIDUAL = 2.0, 3.0  # noise alone leaves about 1
_POOR_LOAD_RESIDUAL, _POOR_INVERTER_RESIDUAL = 0.3, 1.0
# On a large grid, a first verdict that is clear after the first swing does not wait for the whole horizon.
# The next look, a window later, does.
_LARGE_BUSES, _FIRST_SWING_S = 200, 1.2


@dataclass(frozen=True)
class Evidence:
    before: PreFaultState
    observation: Observation
    fit: Fit
    motors: Motors | None
    outlook: Outlook
    residual: float  # the network's and the loads' J, for each redundant reading
    observed: Floats  # by machine, 0 to 1: how far the last frames show it, and not its own model
    may_be_on: bool  # what was taken for the clearing may have been only one end's


class _Prediction(NamedTuple):
    seen: Observation
    end_s: float
    fit: Fit
    motors: Motors | None
    outlook: Outlook


class EventAnalysis:
    """For one event. Making it does the work that needs only the pre-fault state.

    A first verdict's look-ahead starts from the last frame but one, so it runs while the last is on its way.
    The detector and the networks do read the last frame.
    """

    def __init__(self, history: EventHistory, window_s: float) -> None:
        self.history, self._window_s, self._dynamics = history, window_s, dynamics_of(history.model.case)
        self._probes = probes(self._dynamics, history.before.states[0])
        self._observer = Observer(history)
        self._prepared: _Prediction | None = None

    @np.errstate(invalid="ignore", over="ignore")
    def observe(self, until_ns: int) -> Observation:
        return self._observer.observe(until_ns)

    @np.errstate(all="ignore")
    def prepare(self, seen: Observation, end_s: float) -> None:
        """Look ahead now, if the next frame will close the window."""
        steps_s = np.diff(seen.t_s[-5:])  # uneven where stamps are rounded, or frames lost
        next_s = seen.t_s[-1] + steps_s[steps_s < 1.5 * steps_s.min()].max() + 1e-6
        if next_s > seen.edges_s[-1] + self._window_s and self._has_enough(seen, len(seen.t_s)):
            self._prepared = self._predict(seen, end_s)

    @np.errstate(all="ignore")  # readings that fit nothing can drive the models wild
    def examine(self, seen: Observation, end_s: float) -> Evidence:
        """Look ahead to `end_s`. A fault that is still on is taken to clear at the last row."""
        if len(seen.rows) < 3:
            raise TooLittleData("almost no frames came during and after it")
        *_, fit, motors, outlook = self._prediction_for(seen, end_s)
        if not outlook.peak_rad < _ABSURD_RAD:
            raise TooLittleData("the readings are too few, or do not fit the grid's model")
        # Unseen loads that hold their power look like a fault too, but leave the rest fitting well.
        explanation = seen.explanation
        fits_poorly = (
            fit.worst_residual > POOR_MACHINE_RESIDUAL
            or explanation.residual > _POOR_NETWORK_RESIDUAL * seen.spare
        )
        may_be_on = bool(fits_poorly) and not seen.fault_on and looks_faulted(self.history, seen)
        residual = (
            explanation.residual + motors.residual if motors else explanation.load_residual
        ) / seen.spare
        return Evidence(
            self.history.before, seen, fit, motors, outlook, residual, self._observed(seen), may_be_on
        )

    def _is_first_look(self, seen: Observation) -> bool:
        return bool(seen.t_s[-1] - seen.edges_s[-1] < _FIRST_LOOK_WINDOWS * self._window_s)

    def _has_enough(self, seen: Observation, rows: int) -> bool:
        """Whether so many rows are enough to fit on. Motors have to be followed to the last frame."""
        whole = seen.rows[seen.rows < rows]
        return int(seen.is_last[whole].sum()) >= _LEAST_FRAMES and not _suggests_motors(seen)

    def _prediction_for(self, seen: Observation, end_s: float) -> _Prediction:
        rows, prepared = len(seen.t_s) - 1, self._prepared
        if not (self._is_first_look(seen) and self._has_enough(seen, rows)):
            return self._predict(seen, end_s)
        if (
            prepared
            and (len(prepared.seen.t_s), prepared.end_s) == (rows, end_s)
            and prepared.seen.is_start_of(seen)
        ):
            return prepared
        return self._predict(self.observe(self.history.t_ns[rows - 1]), end_s)

    def _predict(self, seen: Observation, end_s: float) -> _Prediction:
        dynamics, before = self._dynamics, self.history.before
        response = response_in(dynamics, seen, before.impedances)
        fit = fit_machines(self._probes.copy(), response)
        if (fit.residuals[~dynamics.case.has_rotor] > _POOR_INVERTER_RESIDUAL).any():
            fit = fit_with_ride_through(dynamics, before.states[0], response)
        motors = self._motors(seen) if _suggests_motors(seen) else None
        runs = PerturbedRuns(dynamics, seen.explanation, fit, motors, response)
        is_hurried = self._is_first_look(seen) and self.history.model.buses > _LARGE_BUSES
        if not (is_hurried and (outlook := runs.look_ahead(seen.t_s[-1] + _FIRST_SWING_S)).is_clear):
            outlook = runs.look_ahead(end_s)
        return _Prediction(seen, end_s, fit, motors, outlook)

    def _observed(self, seen: Observation) -> Floats:
        group = neighbours_of(self._dynamics.case).group
        own = np.s_[-3:, 1 + group, np.arange(len(group))]
        own_model = seen.voltages[own] + seen.currents[own] * self.history.before.impedances
        return np.where(seen.topology.online, 1 - own_model.real.min(axis=0), 1.0)

    def _motors(self, seen: Observation) -> Motors | None:
        """Where they fit the measured loads much better than any ZIP mix does."""
        explanation, model = seen.explanation, self.history.model
        unexplained = explanation.load_residual - explanation.residual
        voltages, currents, is_seen = load_currents(self.history, seen)
        course = course_through(
            seen.t_s[seen.rows],
            voltages[:, None],
            seen.edges_s,
            1 / model.case.nominal_hz,
            self._dynamics.step_s,
        )
        motors = fit_motors(model.case, course, seen.topology.loads, currents, is_seen)
        return motors if motors and motors.shares.any() and motors.residual < unexplained / 2 else None


def _suggests_motors(seen: Observation) -> bool:
    """The measured loads fit no ZIP mix."""
    return seen.explanation.load_residual - seen.explanation.residual > _POOR_LOAD_RESIDUAL * seen.spare
