"""What the plants' terminals did during an event, and how closely a model can be held to it."""

from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Floats, Phasors
from tsadaemon.estimation.neighbours import neighbours_of
from tsadaemon.estimation.observation import Observation
from tsadaemon.grid.engine.dynamics import Dynamics
from tsadaemon.stability.playback import Course, course_through

# σ of an estimated EMF, after the last switching and before it, and of a measured current.
_NOISE_AFTER_PU, _NOISE_DURING_PU, _CURRENT_NOISE_PU = 0.002, 0.006, 0.001
_INVERTER_NOISE_PU = 0.05  # of its rated current: its controls act between frames, and forget within cycles
_COARSEST_CYCLES = 6.0  # beyond this, the rotors' states are too far off for a linear correction


@dataclass(frozen=True)
class Response:
    course: Course
    kick_step: int  # the first after the last switching, where the rotors' states are corrected
    currents: Phasors  # as `Tracker.track` gives them
    noise_pu: Floats  # [frame, machine], in terms of the EMF; infinite where a frame says nothing
    coarseness: float  # the square of the frames' spacing or of a gap, in cycles


def response_in(dynamics: Dynamics, seen: Observation, impedances: Phasors) -> Response:
    case, t_s = dynamics.case, seen.t_s[seen.rows]
    cycle_s, sources = 1 / case.nominal_hz, neighbours_of(case).nearest
    course = course_through(t_s, seen.voltages, seen.edges_s, cycle_s, dynamics.step_s, sources)
    settled = min(np.searchsorted(t_s, seen.edges_s[-1] + cycle_s), len(t_s) - 1)
    by_frame = np.where(seen.is_smeared, np.inf, np.where(seen.is_last, _NOISE_AFTER_PU, _NOISE_DURING_PU))
    # Noise in a current shows in the EMF behind the source's impedance, which is large in a small unit.
    by_plant = np.where(case.has_rotor, _CURRENT_NOISE_PU * abs(impedances), _INVERTER_NOISE_PU)
    by_plant[~seen.topology.online] = np.inf
    noise_pu = np.hypot(by_frame[seen.rows, None], by_plant)
    cycles = max(float(np.median(np.diff(t_s))), seen.gap_s) * case.nominal_hz
    coarseness = min(max(cycles, 1.0), _COARSEST_CYCLES) ** 2
    return Response(course, int(course.frame_steps[settled]), seen.currents, noise_pu, coarseness)
