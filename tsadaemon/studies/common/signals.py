"""The electrical quantities that the papers build their inputs from, each as [event, instant, element]."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tsadaemon.arrays import Array, Flags, Floats, Ints, Phasors
from tsadaemon.grid.case import Case
from tsadaemon.grid.placement import BRANCH_CURRENT, MACHINE_CURRENT, VOLTAGE, Placement


@dataclass(frozen=True)
class Signals:
    """Per unit and radians, from a PMU at every bus. NaN where one is silent."""

    placement: Placement
    phasors: Phasors  # [event, instant, column]
    rotor_angle: Floats
    rate_fps: float
    faulted: Flags  # [event, instant]

    @property
    def case(self) -> Case:
        return self.placement.case

    @cached_property
    def voltage(self) -> Phasors:
        return self._channels(VOLTAGE)

    @cached_property
    def voltage_angle(self) -> Floats:
        return unwrapped_angle(self.voltage)

    @cached_property
    def branch_currents(self) -> tuple[Phasors, Phasors]:
        """Into each branch, at its start and at its end."""
        return self._channels(BRANCH_CURRENT), self._channels(BRANCH_CURRENT, end=1)

    @cached_property
    def branch_power(self) -> Phasors:
        """At each branch's start."""
        return self.voltage[..., self.case.ends[:, 0]] * self._channels(BRANCH_CURRENT).conj()

    @cached_property
    def machine_power(self) -> Phasors:
        return self.voltage[..., self.case.machine_buses] * self._channels(MACHINE_CURRENT).conj()

    @cached_property
    def load_power(self) -> Phasors:
        """What is left at each bus that has a load."""
        currents = {MACHINE_CURRENT: 1, BRANCH_CURRENT: -1}
        drawn = np.zeros_like(self.voltage)
        for column, (kind, bus) in enumerate(self.placement.sources[:, :2].tolist()):
            if kind in currents and self.case.load[bus]:
                drawn[..., bus] += currents[kind] * self.phasors[..., column]
        return self.voltage * drawn.conj()

    @cached_property
    def speed(self) -> Floats:
        """Radians a second above nominal, over the step before each instant."""
        return np.diff(self.rotor_angle, axis=1, prepend=self.rotor_angle[:, :1]) * np.float32(self.rate_fps)

    @cached_property
    def fault_span(self) -> tuple[Ints, Ints]:
        """Each event's first faulted instant, and its first after clearing."""
        first = self.faulted.argmax(axis=1)
        return first, first + self.faulted.sum(axis=1)

    def _channels(self, kind: int, end: int = 0) -> Phasors:
        return np.take(self.phasors, columns_of(self.placement, kind, end), axis=-1)


def columns_of(placement: Placement, kind: int, end: int = 0) -> Ints:
    """In the order of the buses, branches or machines that they measure."""
    columns = np.flatnonzero((placement.kind == kind) & (placement.end == end))
    return np.asarray(columns[placement.element[columns].argsort()])


def unwrapped_angle(phasors: Phasors) -> Floats:
    turns = np.concatenate([phasors[:, :1], phasors[:, 1:] * phasors[:, :-1].conj()], axis=1)
    return np.cumsum(np.angle(turns), axis=1)


def at_instants(values: Array, instants: Ints) -> Array:
    """[event, k, ...] from each event's own [event, k] instants."""
    return values[np.arange(len(values))[:, None], instants]
