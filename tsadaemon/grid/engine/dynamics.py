"""A case's plants as compiled code, and their states for a batch of scenarios."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from tsadaemon.arrays import Floats, Ints, Phasors
from tsadaemon.grid.case import Case, Machine
from tsadaemon.grid.engine import integrate
from tsadaemon.grid.engine.codegen import ANGLE, OFF, SPEED
from tsadaemon.grid.engine.device import Device
from tsadaemon.grid.engine.devices import Catalogue, Devices, wire_in
from tsadaemon.grid.engine.lanes import from_lanes, to_lanes
from tsadaemon.grid.engine.unit import Unit
from tsadaemon.grid.models import MODELS


@dataclass
class Machines(Devices):
    """The state of every plant. An inverter plant's angle and speed are those of its phase-locked loop."""

    dynamics: "Dynamics"

    @property
    def admittance(self) -> Phasors:
        """[scenario, machine], of the source, on the system base."""
        return self.sources[:, : len(self.dynamics.ratings)]

    @property
    def emf(self) -> Phasors:
        return self.emfs[:, : len(self.dynamics.ratings)]

    @property
    def angle(self) -> Floats:
        return from_lanes(self.memory[:, self.dynamics.catalogue.first_rows + ANGLE], self.count)

    @property
    def speed(self) -> Floats:
        return from_lanes(self.memory[:, self.dynamics.catalogue.first_rows + SPEED], self.count)

    def nudge(self, angle: Floats, speed: Floats) -> None:
        """Add [scenario, machine] radians and per-unit speeds to the rotors."""
        integrate.nudge(self.table, self.memory, self.terminals, to_lanes(angle), to_lanes(speed))


class Dynamics:
    """The compiled plants of one case. `dynamics_of` keeps them, since they are slow to set up."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.error_names: list[tuple[int, str]] = []  # the machine and the parameters of each error
        self.ratings = np.array([machine.rating for machine in case.machines])
        self.catalogue = Catalogue(case, (self._plant(*each) for each in enumerate(case.machines)))
        self.step_s = self.catalogue.step_s

    @cached_property
    def inertia(self) -> Floats:
        """Each machine's H, on the system base."""
        inertia: Floats = np.nan_to_num(self.values_of("h")) * self.ratings
        return inertia

    @cached_property
    def error_slots(self) -> tuple[Ints, Ints]:
        """For each error, its machine and its place among that machine's."""
        machines = np.array([machine for machine, _ in self.error_names], int)
        return machines, np.arange(len(machines)) - np.searchsorted(machines, machines)

    def values_of(self, name: str) -> Floats:
        """A parameter of each machine's generator model, such as `h`; NaN where the model has none."""
        found = np.full(len(self.case.machines), np.nan)
        for index, machine in enumerate(self.case.machines):
            for device in machine.devices:
                model = MODELS[device.model]
                if model.role == "generator" and name in model.parameters.split():
                    found[index] = device.values[model.parameters.split().index(name)]
        return found

    def start(
        self,
        voltage: Phasors,
        current: Phasors,
        errors: Floats | None = None,
        bus_voltage: Phasors | None = None,
    ) -> Machines:
        """The steady state with these [scenario, machine] terminal phasors, on the system base.

        `errors` [scenario, error] are the logarithms of true over filed values, as in `error_names`. Controls
        that watch other buses find them at `bus_voltage` [..., bus], or else as the case stores them.
        """
        catalogue, (count, plants) = self.catalogue, voltage.shape
        voltages, currents = np.zeros((2, count, len(catalogue.buses)), complex)
        voltages[:] = (self.case.voltage if bus_voltage is None else bus_voltage)[..., catalogue.buses]
        voltages[:, :plants], currents[:, :plants] = voltage, current / self.ratings
        inputs = catalogue.inputs_for(count, errors)
        started = catalogue.start(inputs, voltages, currents, self.ratings[catalogue.owners])
        machines = Machines(**vars(started), dynamics=self)
        # A rotor in an island beyond DC lines is not synchronous with the rest, so is not in the spread.
        machines.memory[:, catalogue.first_rows[self.case.has_rotor & ~self.case.in_spread] + OFF] = np.inf
        # The angle reference is arbitrary, so the rotors may start on both sides of ±180 degrees.
        angle = machines.angle
        if (np.ptp(angle, axis=1) > np.pi).any():
            middle = np.angle(np.exp(1j * angle).sum(axis=1, keepdims=True))
            machines.nudge(2 * np.pi * np.rint((middle - angle) / (2 * np.pi)), np.zeros_like(angle))
        return machines

    def _plant(self, index: int, machine: Machine) -> tuple[str, Device]:
        models = [MODELS[device.model] for device in machine.devices]
        errors: list[dict[str, int]] = [{} for _ in models]
        for model, error_of in zip(models, errors, strict=True):
            for names in filter(None, model.uncertain.split(",")):
                self.error_names.append((index, names.strip()))
                error_of |= dict.fromkeys(names.split(), len(self.error_names))
        unit = models[0].plant(self.case, machine)
        if isinstance(unit, Unit):
            unit.ra = unit.parameter(machine.source_impedance.real)
            unit.zx = unit.parameter(machine.source_impedance.imag, errors[0].get("zx", 0))
        for device, model, error_of in zip(machine.devices, models, errors, strict=True):
            wire_in(unit, model, device.values, error_of)
        return f"the models at bus {unit.bus_number} ({', '.join(model.name for model in models)})", unit


@lru_cache(maxsize=8)
def dynamics_of(case: Case) -> Dynamics:
    return Dynamics(case)
