"""Plays the measured terminal voltages through the machines' models, up to the last frame."""

from dataclasses import dataclass, replace

import numpy as np

from tsadaemon.arrays import Floats, Ints, Phasors, kernel
from tsadaemon.grid.engine import integrate
from tsadaemon.grid.engine.devices import Devices

NO_SOURCES = np.zeros((0, 0), np.int64)


@dataclass(frozen=True)
class Course:
    """Integration steps that land on every frame, and the terminal voltages along them."""

    times_s: Floats
    frame_steps: Ints  # each frame's place in `times_s`
    voltages: Phasors  # [time, 1 + source, terminal], as `Tracker.track` gives them; or with no sources
    sources: Ints  # [source, terminal]: the machine whose EMF each is

    def at(self, buses: Ints) -> "Course":
        """Of a course with every bus's voltage, that of these terminals."""
        return replace(self, voltages=np.ascontiguousarray(self.voltages[..., buses]))

    def play(
        self, devices: Devices, first: int = 0, last: int | None = None, traced: int | None = None
    ) -> Floats:
        """Advance between two of `times_s`.

        Returns [scenario, time, terminal, (EMF's parts, angle)] for the first `traced` scenarios, or all.
        """
        last = len(self.times_s) - 1 if last is None else last
        count = devices.count if traced is None else traced
        trace = np.empty((count, last - first + 1, self.voltages.shape[2], 3), np.float32)
        voltages, steps_s = self.voltages[first : last + 1], np.diff(self.times_s[first : last + 1])
        integrate.play(
            devices.table, devices.memory, devices.terminals, voltages, steps_s, trace, self.sources
        )
        return trace


def course_through(
    t_s: Floats, voltages: Phasors, edges_s: Floats, cycle_s: float, step_s: float, sources: Ints = NO_SOURCES
) -> Course:
    is_near = (t_s[:-1, None] < edges_s + cycle_s) & (t_s[1:, None] > edges_s - cycle_s)
    steps_s = np.where(is_near.any(axis=1), step_s / 2, step_s)  # the voltage moves fast around a switching
    parts = np.ceil(np.diff(t_s) / steps_s - 0.1).clip(1).astype(np.int64)
    frame_steps = np.concatenate([[0], np.cumsum(parts)])
    moments = np.interp(np.arange(frame_steps[-1] + 1), frame_steps, t_s)
    return Course(moments, frame_steps, _interpolate(t_s, voltages, moments, edges_s, cycle_s), sources)


@kernel
def _passed(t: float, edges_s: Floats, cycle_s: float) -> float:
    """How many switchings the PMUs' triangular filter has passed by `t`, in fractions."""
    total = 0.0
    for edge in edges_s:
        x = min(max((t - edge) / cycle_s, -1.0), 1.0)
        total += 0.5 + x - 0.5 * x * abs(x)
    return total


@kernel
def _interpolate(t_s: Floats, values: Phasors, moments: Floats, edges_s: Floats, cycle_s: float) -> Phasors:
    """A cubic between frames; but across a switching, the shape that the filter gave the step."""
    result = np.zeros((len(moments), values.shape[1], values.shape[2]), np.complex64)
    passed = np.empty(len(t_s))
    for frame in range(len(t_s)):
        passed[frame] = _passed(t_s[frame], edges_s, cycle_s)
    left = 0
    for k, t in enumerate(moments):
        while left + 2 < len(t_s) and t_s[left + 1] <= t:
            left += 1
        rise = passed[left + 1] - passed[left]
        low, high = left, left + 1
        if rise < 0.02:
            low -= low > 0 and passed[low] - passed[low - 1] < 0.02
            high += high + 1 < len(t_s) and passed[high + 1] - passed[high] < 0.02
        for i in range(low, high + 1):
            weight = 1.0
            for j in range(low, high + 1):
                if j != i and 0.02 <= rise < 1.02:
                    weight *= (_passed(t, edges_s, cycle_s) - passed[j]) / (passed[i] - passed[j])
                elif j != i:
                    weight *= (t - t_s[j]) / (t_s[i] - t_s[j])
            into, source = result[k].ravel(), values[i].ravel()
            for entry in range(len(into)):
                into[entry] += np.float32(weight) * source[entry]
    return result
