"""Gathers what the look-ahead makes of one event, and decides nothing."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tsadaemon.arrays import Floats
from tsadaemon.estimation.history import EventHistory
from tsadaemon.estimation.neighbours import neighbours_of
from tsadaemon.estimation.observation import Observation, Observer, load_currents, looks_faulted
from tsadaemon.estimation.pre_fault import PreFaultState, TooLittleData
from tsadaemon.grid.engine.dynamics import dynamics_of
from tsadaemon.stability.fitting import Fit, fit_machines, probes, squares_left, started
from tsadaemon.stability.look_ahead import Outlook, look_ahead
from tsadaemon.stability.motors import Motors, fit_motors
from tsadaemon.stability.playback import course_through
from tsadaemon.stability.ride_through import fit_ride_through

_ABSURD_RAD = 1e3
_NOISE_AFTER_PU, _NOISE_DURING_PU, _CURRENT_NOISE_PU = 0.002, 0.004, 0.001
_INVERTER_NOISE_PU = 0.05  # of its rated current: its controls act between frames, and forget within cycles
POOR_MACHINE_MISFIT, _POOR_NETWORK_MISFIT = 2.0, 3.0  # noise alone leaves about 1
_POOR_LOAD_MISFIT, _POOR_INVERTER_MISFIT = 0.3, 1.0
# On a large grid, a first verdict that is clear after the first swing does not wait for the whole horizon.
# The next look, a window later, does.
_LARGE_BUSES, _FIRST_LOOK_S, _FIRST_SWING_S = 200, 0.15, 1.2


@dataclass(frozen=True)
class Evidence:
    before: PreFaultState
    observation: Observation
    fit: Fit
    motors: Motors | None
    outlook: Outlook
    misfit: float  # the network's and the loads' J, for each redundant reading
    sight: Floats  # by machine, 0 to 1: how far the last frames show it, and not its own model
    may_be_on: bool  # what was taken for the clearing may have been only one end's


class Examiner:
    """For one event. Making it does the work that needs only the pre-fault state."""

    def __init__(self, history: EventHistory) -> None:
        self.history, case, state = history, history.model.case, history.before.states[0]
        self._dynamics, self._cycle_s = dynamics_of(case), 1 / case.nominal_hz
        self._probes = probes(self._dynamics, state)
        # Noise in a current shows in the EMF behind the source's impedance, which is large in a small unit.
        self._own_noise_pu = np.where(
            case.has_rotor, _CURRENT_NOISE_PU * abs(history.before.impedances), _INVERTER_NOISE_PU
        )
        self._observer = Observer(history)

    @np.errstate(invalid="ignore", over="ignore")
    def observe(self, until_ns: int) -> Observation:
        return self._observer.observe(until_ns)

    @np.errstate(invalid="ignore", over="ignore")  # readings that fit nothing can drive the models wild
    def examine(self, seen: Observation, end_s: float) -> Evidence:
        """Look ahead to `end_s`. A fault that is still on is taken to clear at the last row."""
        dynamics, before, topology = self._dynamics, self.history.before, seen.explanation.topologies[0]
        rows, voltages, currents = seen.rows, seen.voltages, seen.currents
        if len(rows) < 3:
            raise TooLittleData("almost no frames came during and after it")
        t_s, is_last = seen.t_s[rows], seen.is_last[rows]
        near = neighbours_of(self._dynamics.case)
        course = course_through(
            t_s, voltages, seen.edges_s, self._cycle_s, self._dynamics.step_s, near.nearest
        )
        settled = min(np.searchsorted(t_s, seen.edges_s[-1] + self._cycle_s), len(t_s) - 1)
        kick_step = int(course.frame_steps[settled])
        noise = np.where(seen.is_smeared[rows], np.inf, np.where(is_last, _NOISE_AFTER_PU, _NOISE_DURING_PU))
        noise_pu = np.hypot(noise[:, None], self._own_noise_pu) * np.where(topology.online, 1, np.inf)
        coarseness = max(1.0, float(np.median(np.diff(t_s))) / self._cycle_s) ** 2
        fit = fit_machines(self._probes.copy(), course, kick_step, currents, noise_pu, coarseness)
        if (fit.misfits[~dynamics.case.has_rotor] > _POOR_INVERTER_MISFIT).any():
            state = before.states[0]
            settings = fit_ride_through(
                dynamics,
                lambda errors: squares_left(started(dynamics, state, errors), course, currents, noise_pu),
            )
            fit = fit_machines(
                probes(dynamics, state, settings), course, kick_step, currents, noise_pu, coarseness
            )
            fit = replace(fit, settings=settings)
        motors = self._motors(seen)
        run_to = partial(look_ahead, self._dynamics, seen.explanation, fit, motors, course, kick_step)
        is_hurried = (
            seen.t_s[-1] - seen.edges_s[-1] < _FIRST_LOOK_S and self.history.model.buses > _LARGE_BUSES
        )
        if not (is_hurried and (outlook := run_to(seen.t_s[-1] + _FIRST_SWING_S)).is_clear):
            outlook = run_to(end_s)
        if not outlook.peak_rad < _ABSURD_RAD:
            raise TooLittleData("the readings are too few, or do not fit the grid's model")
        own = np.s_[-3:, 1 + near.group, np.arange(len(near.group))]
        own_model = voltages[own] + currents[own] * before.impedances
        sight = np.where(topology.online, 1 - own_model.real.min(axis=0), 1.0)
        # Unseen loads that hold their power look like a fault too, but leave the rest fitting well.
        misfit = seen.explanation.misfit / seen.spare
        fits_poorly = fit.misfit > POOR_MACHINE_MISFIT or misfit > _POOR_NETWORK_MISFIT
        may_be_on = bool(fits_poorly) and not seen.fault_on and looks_faulted(self.history, seen)
        load_misfit = (
            misfit + motors.misfit / seen.spare if motors else seen.explanation.load_misfit / seen.spare
        )
        return Evidence(before, seen, fit, motors, outlook, load_misfit, sight, may_be_on)

    def _motors(self, seen: Observation) -> Motors | None:
        """Where the measured loads fit no ZIP mix, and fit motors much better."""
        explanation, model = seen.explanation, self.history.model
        unexplained = explanation.load_misfit - explanation.misfit
        if not unexplained > _POOR_LOAD_MISFIT * seen.spare:
            return None
        voltages, currents, is_seen = load_currents(self.history, seen)
        course = course_through(
            seen.t_s[seen.rows], voltages[:, None], seen.edges_s, self._cycle_s, self._dynamics.step_s
        )
        motors = fit_motors(model.case, course, explanation.topologies[0].loads, currents, is_seen)
        return motors if motors and motors.shares.any() and motors.misfit < unexplained / 2 else None
