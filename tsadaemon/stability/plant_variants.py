"""Plays measured voltages through each plant's model: as filed, with no stabiliser, and with no regulator.

Under playback no plant affects another, so all run side by side, and one run can vary an unknown in all.
"""

from dataclasses import replace

import numpy as np

from tsadaemon.arrays import Floats, Phasors
from tsadaemon.grid.case import Machine
from tsadaemon.grid.engine.dynamics import Dynamics
from tsadaemon.grid.models import MODELS
from tsadaemon.stability.playback import course_through
from tsadaemon.stability.terminal_records import TerminalRecords

_LEFT_OUT = ((), ("stabiliser",), ("stabiliser", "exciter", "compensator"))  # by `Controls`

# The unknowns, with how far each may be out where the files are good.
_PARAMETER_SIGMA, _INERTIA_SIGMA = 0.08, 1.0  # logarithms of true over filed values
_STEADY_SIGMAS = (5e-4, 2e-3, 2e-3)  # the measured steady state: the voltage's size, the current's two parts
_KICK_SIGMAS = (0.01, 5e-4)  # the rotor's radians and per-unit speed after a switching, which frames blur
_MOST_KICKS = 4
_PROBE = 0.02  # the change that a parameter is tried with


def without(machine: Machine, roles: tuple[str, ...]) -> Machine:
    return replace(
        machine, devices=tuple(one for one in machine.devices if MODELS[one.model].role not in roles)
    )


class PlantVariants:
    """Arrays are [controls, plant, unknown]. The parameters come first, padded to one width."""

    def __init__(self, records: TerminalRecords) -> None:
        case, shape = records.case, (len(_LEFT_OUT), len(records.machines))
        variants = tuple(without(machine, roles) for roles in _LEFT_OUT for machine in case.machines)
        dynamics = self._dynamics = Dynamics(replace(case, machines=variants))
        self._voltages, self._current = (
            np.tile(records.voltages, shape[0]),
            np.tile(records.currents[0], shape[0]),
        )
        drive = self._voltages[:, None].astype(np.complex64)
        self._course = course_through(records.t_s, drive, np.zeros(0), 1 / case.nominal_hz, dynamics.step_s)
        settled = np.flatnonzero(np.diff(records.is_sudden.astype(int)) < 0)[:_MOST_KICKS] + 1
        self._kick_steps = self._course.frame_steps[settled].tolist()

        self._owners, self._slots = dynamics.error_slots
        self._parameters = int(self._slots.max(initial=-1)) + 1
        others = [*_STEADY_SIGMAS, *_KICK_SIGMAS * len(settled)]
        self.probes = np.r_[np.full(self._parameters, _PROBE), others]
        names = np.full((len(variants), len(self.probes)), "", object)
        names[self._owners, self._slots] = [name for _, name in dynamics.error_names]
        self.names = names.reshape(*shape, -1)
        self.is_inertia = (self.names == "h") & case.has_rotor[:, None]
        self.sigmas = np.where(
            self.is_inertia, _INERTIA_SIGMA, np.r_[np.full(self._parameters, _PARAMETER_SIGMA), others]
        )

    def run(self, errors: Floats) -> tuple[Phasors, Floats]:
        """From [run, controls, plant, unknown]: currents per rating, and angles, as [..., plant, row]."""
        course, ratings = self._course, self._dynamics.ratings
        flat = errors.reshape(len(errors), len(ratings), -1)
        size, real, imaginary, *kicks = np.moveaxis(flat[..., self._parameters :], -1, 0).astype(np.float32)
        machines = self._dynamics.start(
            self._voltages[0] * (1 + size),
            self._current + (real + 1j * imaginary) * ratings,
            flat[:, self._owners, self._slots],
        )
        parts, first = [], 0
        for step, angle, speed in zip(self._kick_steps, kicks[::2], kicks[1::2], strict=True):
            parts.append(course.play(machines, first, step)[:, :-1])
            machines.nudge(angle, speed)
            first = step
        trace = np.concatenate([*parts, course.play(machines, first)], axis=1)[:, course.frame_steps]
        currents = (trace[..., 0] + 1j * trace[..., 1] - self._voltages) * (machines.admittance / ratings)[
            :, None
        ]
        shape = (*errors.shape[:3], -1)
        return currents.swapaxes(1, 2).reshape(shape), trace[..., 2].swapaxes(1, 2).reshape(shape)
