"""A case's machines as compiled code, and their states for a batch of scenarios."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from tsadaemon.arrays import Floats, Ints, Phasors
from tsadaemon.errors import InputError
from tsadaemon.grid.case import Case, Machine
from tsadaemon.grid.engine import integrate
from tsadaemon.grid.engine.codegen import ANGLE, EMF, LANES, SPEED, VOLTAGE, UnitCode, compile_unit
from tsadaemon.grid.engine.lanes import aligned, from_lanes, to_lanes
from tsadaemon.grid.engine.signals import Signal, Value
from tsadaemon.grid.engine.step import LONGEST_STEP_S, SHORTEST_STEP_S, longest_steps
from tsadaemon.grid.engine.unit import Parameters, Unit
from tsadaemon.grid.models import MODELS


@dataclass
class Machines:
    """The state of every machine in `count` scenarios."""

    dynamics: "Dynamics"
    count: int
    memory: Floats  # [block, row, lane]
    terminals: Floats  # [block, machine, 4, lane]
    admittance: Phasors  # [scenario, machine], of the source, on the system base

    @property
    def emf(self) -> Phasors:
        parts = from_lanes(self.terminals[:, :, EMF : EMF + 2], self.count)
        return parts[..., 0] + 1j * parts[..., 1]

    @property
    def angle(self) -> Floats:
        return from_lanes(self.memory[:, self.dynamics.first_rows + ANGLE], self.count)

    @property
    def speed(self) -> Floats:
        return from_lanes(self.memory[:, self.dynamics.first_rows + SPEED], self.count)

    def copy(self) -> "Machines":
        memory, terminals = aligned(self.memory.shape), aligned(self.terminals.shape)
        memory[:], terminals[:] = self.memory, self.terminals
        return Machines(self.dynamics, self.count, memory, terminals, self.admittance)

    def block(self, index: int) -> "Machines":
        """One block's scenarios. They share its memory, and no other block's."""
        admittance, one = self.admittance[index * LANES : (index + 1) * LANES], slice(index, index + 1)
        return Machines(self.dynamics, len(admittance), self.memory[one], self.terminals[one], admittance)

    def nudge(self, angle: Floats, speed: Floats) -> None:
        """Add [scenario, machine] radians and per-unit speeds to the rotors."""
        table = self.dynamics.table
        integrate.nudge(table, self.memory, self.terminals, to_lanes(angle), to_lanes(speed))


class Dynamics:
    """Get one from `dynamics_of`."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self._values: list[float] = []  # each unit's inputs: two places for its current, then parameters
        self._groups: list[int] = []  # for each, which of the independent errors it has; 0 is none
        self.error_names: list[tuple[int, str]] = []  # the machine and the parameters of each error
        inputs, codes = [], []
        for index, machine in enumerate(case.machines):
            inputs.append(len(self._values))
            codes.append(self._compile(index, machine))
        self.rows = sum(code.rows for code in codes)
        self.first_rows = np.cumsum([0] + [code.rows for code in codes[:-1]])
        self.first_inputs = np.array(inputs)
        self.ratings = np.array([machine.rating for machine in case.machines])
        columns = ([c.start for c in codes], [c.stage for c in codes], self.first_rows, inputs)
        self.table: Ints = np.column_stack([*columns, [code.states for code in codes]])
        self._input_values = np.array(self._values, np.float32)
        self._input_groups = np.array(self._groups)

    @cached_property
    def step_s(self) -> float:
        """The longest step that follows every machine. Raises where a machine's values make no sense."""
        case, lanes = self.case, self.table[:, integrate.STATES].max() + 1
        voltage = np.tile(case.voltage[case.machine_buses], (lanes, 1))
        # Half the rating stands in for the file's output, which an unsolved case may have far wrong.
        steady = self.start(voltage, (0.5 + 0.1j) * self.ratings * voltage)
        with np.errstate(invalid="ignore"):
            steps = longest_steps(self.table, steady.memory, steady.terminals)
        for machine, step in zip(case.machines, steps, strict=True):
            if not step >= SHORTEST_STEP_S:
                models = ", ".join(device.model for device in machine.devices)
                problem = "give no steady state" if np.isnan(step) else f"need a step of {step * 1e3:.2g} ms"
                raise InputError(
                    f"the models at bus {case.bus_numbers[machine.bus]} ({models}) {problem}: "
                    "check their values, and write a negligible time constant as 0"
                )
        return float(LONGEST_STEP_S / np.ceil(LONGEST_STEP_S / steps.min()))

    @cached_property
    def inertia(self) -> Floats:
        """Each machine's H, on the system base."""
        inertia: Floats = np.nan_to_num(self.values_of("h")) * self.ratings
        return inertia

    def values_of(self, name: str) -> Floats:
        """A parameter of each machine's generator model, such as `h`; NaN where the model has none."""
        found = np.full(len(self.case.machines), np.nan)
        for index, machine in enumerate(self.case.machines):
            for device in machine.devices:
                model = MODELS[device.model]
                if model.role == "generator" and name in model.parameters.split():
                    found[index] = device.values[model.parameters.split().index(name)]
        return found

    def start(self, voltage: Phasors, current: Phasors, errors: Floats | None = None) -> Machines:
        """The steady state with these [scenario, machine] terminal phasors, on the system base.

        `errors` [scenario, error] are the logarithms of true over filed values, as in `error_names`.
        """
        count = len(voltage)
        values = np.tile(self._input_values, (count, 1))
        if errors is not None:
            factors = np.exp(np.column_stack([np.zeros(count), errors]), dtype=np.float32)
            values *= factors[:, self._input_groups]
        own_base = current / self.ratings
        values[:, self.first_inputs], values[:, self.first_inputs + 1] = own_base.real, own_base.imag
        terminals = np.zeros((*voltage.shape, 4), np.float32)
        terminals[..., VOLTAGE], terminals[..., VOLTAGE + 1] = voltage.real, voltage.imag
        inputs, terminal_lanes = to_lanes(values), to_lanes(terminals)
        memory = aligned((len(inputs), self.rows, LANES))
        integrate.start(self.table, memory, terminal_lanes, inputs)
        resistance, reactance = (from_lanes(inputs[:, self.first_inputs + k], count) for k in (0, 1))
        admittance = self.ratings / (resistance + 1j * reactance.astype(float))
        machines = Machines(self, count, memory, terminal_lanes, admittance)
        # The angle reference is arbitrary, so the rotors may start on both sides of ±180 degrees.
        angle = machines.angle
        if (np.ptp(angle, axis=1) > np.pi).any():
            middle = np.angle(np.exp(1j * angle).sum(axis=1, keepdims=True))
            machines.nudge(2 * np.pi * np.rint((middle - angle) / (2 * np.pi)), np.zeros_like(angle))
        return machines

    def _compile(self, index: int, machine: Machine) -> UnitCode:
        first = len(self._values) + 2
        self._values += [0.0, 0.0]
        self._groups += [0, 0]

        def parameter(value: float, group: int = 0) -> Value:
            if not value:
                return 0.0
            self._values.append(value)
            self._groups.append(group)
            return Signal("parameter", label=len(self._values) - 1 - first)

        models = [MODELS[device.model] for device in machine.devices]
        groups: list[dict[str, int]] = [{} for _ in models]
        for model, group_of in zip(models, groups, strict=True):
            for names in filter(None, model.uncertain.split(",")):
                self.error_names.append((index, names.strip()))
                group_of |= dict.fromkeys(names.split(), len(self.error_names))
        source, zx_group = machine.source_impedance, max(group_of.get("zx", 0) for group_of in groups)
        number = int(self.case.bus_numbers[machine.bus])
        unit = Unit(number, self.case.nominal_hz, parameter(source.real), parameter(source.imag, zx_group))
        for device, model, group_of in zip(machine.devices, models, groups, strict=True):
            where = f"{model.name} at bus {number}"
            in_file = dict(zip(model.parameters.split(), device.values, strict=True))
            # Times, reactances and inertia. Only a governor's T2 may be negative: it imitates a water column.
            for name, value in in_file.items():
                if value < 0 and name[0] in "txh" and (model.role, name) != ("governor", "t2"):
                    raise InputError(f"{where}: {name.upper()} is {value:g}, and cannot be negative")
            signals = {name: parameter(value, group_of.get(name, 0)) for name, value in in_file.items()}
            try:
                model.equations(Parameters(in_file, signals), unit)
            except ZeroDivisionError:
                zeros = ", ".join(name.upper() for name, value in in_file.items() if not value)
                raise InputError(f"{where} divides by a value that is zero: check {zeros}") from None
            except InputError as error:
                raise InputError(f"{where}: {error}; --simplify {model.name}=none leaves it out") from None
        return compile_unit(unit)


@lru_cache(maxsize=8)
def dynamics_of(case: Case) -> Dynamics:
    return Dynamics(case)
