"""A plant, as the signals that its models share; and what a model is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from tsadaemon.grid.case import Case, Machine
from tsadaemon.grid.engine.device import Device
from tsadaemon.grid.engine.signals import Value, Wire


class Parameters:
    """A DYR record's values by name. One that is zero in the file is a plain 0.0, so `if p.tb:` works."""

    def __init__(self, in_file: dict[str, float], signals: dict[str, Value]) -> None:
        self.in_file = in_file  # for switches, such as a stabiliser's choice of input
        self._signals = signals

    def __getattr__(self, name: str) -> Value:
        return self._signals[name]


class Unit(Device):
    """A synchronous machine and its controls, per unit on its own base. Each model connects its own wires."""

    def __init__(self, case: Case, machine: Machine) -> None:
        super().__init__(int(case.bus_numbers[machine.bus]), case.nominal_hz)
        self.has_rotor = True
        self.ra: Value = 0.0  # the RAW file's source impedance
        self.zx: Value = 0.0
        # From the generator.
        self.vd, self.vq, self.id, self.iq = Wire(), Wire(), Wire(), Wire()
        self.torque, self.field_current = Wire(), Wire()
        self.efd_start, self.pm_start = Wire(), Wire()
        # From the exciter, the governor and the stabiliser; constant without them.
        self.efd, self.pm, self.vs = Wire(self.efd_start), Wire(self.pm_start), Wire(0.0)
        self.v_regulated = Wire(self.v)  # what the exciter holds, which a compensator may change
        self.field_voltage.connect(self.efd)


Role = Literal[
    "generator",
    "exciter",
    "governor",
    "stabiliser",
    "compensator",
    "electrical control",
    "plant control",
    "drive train",
    "aerodynamics",
    "pitch control",
    "torque control",
    "relay",
    "load",
    "DC line",
]


@dataclass(frozen=True)
class Model:
    name: str
    role: Role
    parameters: str  # the DYR record's values, in order
    # The parameters that files often get wrong. Commas part groups that share one error. `zx` is the RAW's.
    uncertain: str
    equations: Callable[[Parameters, Any], None]  # given a `Unit`, or the kind of device that the role needs
    optional_from: str = ""  # the first value that a record may leave off; from there on, zero means "none"
    in_mw: str = ""  # values that files give in MW. They arrive per unit of the machine's base
    plant: Callable[[Case, Machine], Device] = Unit  # the kind of plant that it can be part of
