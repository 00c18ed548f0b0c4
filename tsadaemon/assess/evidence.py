"""Gathers what is known of one event, from the measurements to both opinions, and decides nothing."""

from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Floats
from tsadaemon.estimation.fault import Fault
from tsadaemon.estimation.measurement_model import measurement_model
from tsadaemon.estimation.observation import Observation, Observer, looks_faulted
from tsadaemon.estimation.pre_fault import PreFaultState, pre_fault_state
from tsadaemon.estimation.pre_fault import TooLittleData as TooLittleData
from tsadaemon.estimation.snapshot import Snapshot
from tsadaemon.frames.recording import Recording
from tsadaemon.grid.engine.dynamics import dynamics_of
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.simulator import HORIZON_S
from tsadaemon.stability.copies import Outlook, look_ahead
from tsadaemon.stability.fitting import Fit, fit_machines, probes
from tsadaemon.stability.playback import course_through

_ABSURD_RAD = 1e3
_NOISE_AFTER_PU, _NOISE_DURING_PU = 0.002, 0.004
_POOR_MACHINE_MISFIT, _POOR_NETWORK_MISFIT = 2.0, 3.0  # noise alone leaves about 1


@dataclass(frozen=True)
class Evidence:
    before: PreFaultState
    observation: Observation
    fit: Fit
    outlook: Outlook
    sight: Floats  # by machine, 0 to 1: how far the last frames show it, and not its own model
    may_be_on: bool  # what was taken for the clearing may have been only one end's


class Examiner:
    """For one event. Making it does the work that needs only the lead-in."""

    def __init__(
        self, placement: Placement, snapshot: Snapshot, recording: Recording, lead_in_end_ns: int
    ) -> None:
        case = placement.case
        self._model, self._dynamics = measurement_model(placement), dynamics_of(case)
        self._cycle_s = 1 / case.nominal_hz
        self.before = pre_fault_state(self._model, snapshot, recording, lead_in_end_ns)
        best = self.before.states[0]
        self._probes = probes(self._dynamics, best.voltage[case.machine_buses], best.current)
        self._observer = Observer(self._model, self.before)

    @np.errstate(invalid="ignore", over="ignore")
    def observe(self, recording: Recording, faults: list[Fault]) -> Observation:
        return self._observer.observe(recording, faults)

    @np.errstate(invalid="ignore", over="ignore")  # readings that fit nothing can drive the models wild
    def examine(self, seen: Observation, faults: list[Fault]) -> Evidence:
        """A fault that is still on is taken to clear at the last row."""
        model, before = self._model, self.before
        topology = seen.explanation.topologies[0]
        rows, voltages, currents = seen.rows, seen.voltages, seen.currents
        if len(rows) < 3:
            raise TooLittleData("almost no frames came during and after the fault")
        t_s, is_last = seen.t_s[rows], seen.is_last[rows]
        course = course_through(t_s, voltages, seen.edges_s, self._cycle_s, self._dynamics.step_s)
        settled = min(np.searchsorted(t_s, seen.edges_s[-1] + self._cycle_s), len(t_s) - 1)
        kick_step = int(course.frame_steps[settled])
        noise = np.where(seen.is_smeared[rows], np.inf, np.where(is_last, _NOISE_AFTER_PU, _NOISE_DURING_PU))
        noise_pu = noise[:, None] * np.where(topology.online, 1, np.inf)
        coarseness = max(1.0, float(np.median(np.diff(t_s))) / self._cycle_s) ** 2
        fit = fit_machines(self._probes.copy(), course, kick_step, currents, noise_pu, coarseness)
        end_s = before.lead_in.seconds(faults[-1].start_ns) + HORIZON_S
        outlook = look_ahead(self._dynamics, seen.explanation, fit, course, kick_step, end_s)
        if not outlook.peak_rad < _ABSURD_RAD:
            raise TooLittleData("the readings are too few, or do not fit the grid's model")
        own_model = np.diagonal(voltages[-3:, 1:] + currents[-3:, 1:] * before.impedances, axis1=1, axis2=2)
        sight = np.where(topology.online, 1 - own_model.real.min(axis=0), 1.0)
        # Unseen loads that hold their power look like a fault too, but leave the rest fitting well.
        fits_poorly = fit.misfit > _POOR_MACHINE_MISFIT or seen.misfit > _POOR_NETWORK_MISFIT
        may_be_on = bool(fits_poorly) and looks_faulted(model, before, seen)
        return Evidence(before, seen, fit, outlook, sight, may_be_on)
