"""Compiled devices side by side, and their states for a batch of scenarios."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors
from tsadaemon.errors import InputError
from tsadaemon.grid.case import Case
from tsadaemon.grid.engine import integrate
from tsadaemon.grid.engine.codegen import EMF, TERMINAL_ROWS, VOLTAGE, DeviceCode, compile_device
from tsadaemon.grid.engine.device import Device
from tsadaemon.grid.engine.lanes import aligned, from_lanes, to_lanes
from tsadaemon.grid.engine.step import LONGEST_STEP_S, SHORTEST_STEP_S, longest_steps
from tsadaemon.grid.engine.table import FIRST_ROW, OTHER_TERMINALS, TERMINAL
from tsadaemon.grid.engine.unit import Model, Parameters
from tsadaemon.grid.engine.vector_code import LANES

# The output at which each device is linearised. The file's own may be far wrong in an unsolved case.
_TRIAL_PU = 0.5 + 0.1j


@dataclass
class Devices:
    """The states of some devices in `count` scenarios."""

    table: Ints  # see `table.py`
    count: int
    memory: Floats  # [block, row, lane]
    terminals: Floats  # [block, terminal, row, lane]
    buses: Ints  # [terminal]
    sources: Phasors  # [scenario, terminal]: the Norton admittances, on the system base

    @property
    def emfs(self) -> Phasors:
        """[scenario, terminal]."""
        parts = from_lanes(self.terminals[:, :, EMF : EMF + 2], self.count)
        return parts[..., 0] + 1j * parts[..., 1]

    def sources_with(self, online: Flags) -> Phasors:
        """`sources`, less those of the machines that are not `online`."""
        sources = self.sources.copy()
        sources[:, : online.shape[-1]] *= online
        return sources

    def copy(self) -> Self:
        return replace(self, memory=_joined(self.memory), terminals=_joined(self.terminals))

    def block(self, index: int) -> Self:
        """One block's scenarios. They share its memory, and no other block's."""
        sources, one = self.sources[index * LANES : (index + 1) * LANES], slice(index, index + 1)
        return replace(
            self, count=len(sources), memory=self.memory[one], terminals=self.terminals[one], sources=sources
        )

    def joined(self, others: "Devices | None") -> Self:
        """These devices and then the others, in memory of their own if there are any others."""
        if others is None:
            return self
        table = others.table.copy()
        table[:, FIRST_ROW] += self.memory.shape[1]
        table[:, [TERMINAL, OTHER_TERMINALS]] += len(self.buses)
        return replace(
            self,
            table=np.concatenate([self.table, table]),
            memory=_joined(self.memory, others.memory),
            terminals=_joined(self.terminals, others.terminals),
            buses=np.concatenate([self.buses, others.buses]),
            sources=np.concatenate([self.sources, others.sources], axis=1),
        )


def _joined(*parts: Floats) -> Floats:
    blocks, _, *rest = parts[0].shape
    return np.concatenate(parts, axis=1, out=aligned((blocks, sum(part.shape[1] for part in parts), *rest)))


class Catalogue:
    """A grid's compiled devices, and where each one's inputs, memory and terminals are.

    The terminals are numbered with every device's first one in order, followed by all the other ones.
    """

    def __init__(self, case: Case, named: Iterable[tuple[str, Device]], draws_power: bool = False) -> None:
        """Raises, with the device's name, where its values give no steady state or too short a step."""
        self.case = case
        names, codes, inputs, errors = [], [], list[float](), list[int]()
        firsts, others, first_inputs, first_others = [], list[tuple[int, int, int]](), [], []
        for index, (name, device) in enumerate(named):
            names.append(name)
            codes.append(compile_device(device))
            first_inputs.append(len(inputs))
            first_others.append(len(others))
            own = [
                (index, case.bus_index(t.bus_number), len(inputs) + t.first_input) for t in device.terminals
            ]
            firsts.append(own[0])
            others += own[1:]
            inputs += device.inputs
            errors += device.input_errors
        self.owners, self.buses, self._currents = np.array(firsts + others, np.int64).T.copy()
        self.codes, self.first_inputs = codes, np.array(first_inputs)
        self.first_rows = np.cumsum([0] + [code.rows for code in codes[:-1]])
        self._rows = sum(code.rows for code in codes)
        self._inputs, self._errors = np.array(inputs, np.float32), np.array(errors)
        grid_s, own_s = self._longest_steps(names, codes, draws_power)
        self.step_s = float(LONGEST_STEP_S / np.ceil(LONGEST_STEP_S / grid_s.min() - 1e-9))
        columns = (
            [(code.start, code.advance, code.inject) for code in codes],
            self.first_rows,
            first_inputs,
            np.arange(len(codes)),
            len(codes) + np.array(first_others),
            np.ceil(LONGEST_STEP_S / own_s - 1e-9).astype(np.int64),
            [(code.graph.follows_voltage, code.graph.device.has_rotor) for code in codes],
        )
        self.table: Ints = np.column_stack([np.array(column, np.int64) for column in columns])

    def inputs_for(self, count: int, errors: Floats | None = None) -> Floats:
        """[scenario, input]. `errors` [scenario, error] are the logarithms of true over filed values."""
        inputs = np.tile(self._inputs, (count, 1))
        if errors is not None:
            inputs *= np.exp(np.column_stack([np.zeros(count), errors]), dtype=np.float32)[:, self._errors]
        return inputs

    def start(self, inputs: Floats, voltage: Phasors, current: Phasors, ratings: Floats) -> Devices:
        """The steady state with these [scenario, terminal] phasors.

        `current` leaves each terminal, per unit of its device's rating. `ratings` are over the system's base.
        """
        count = len(voltage)
        inputs[:, self._currents], inputs[:, self._currents + 1] = current.real, current.imag
        terminals = np.zeros((*voltage.shape, TERMINAL_ROWS), np.float32)
        terminals[..., VOLTAGE], terminals[..., VOLTAGE + 1] = voltage.real, voltage.imag
        input_lanes, terminal_lanes = to_lanes(inputs), to_lanes(terminals)
        memory = aligned((len(input_lanes), self._rows, LANES))
        integrate.start(self.table, memory, terminal_lanes, input_lanes)
        r, x = (from_lanes(input_lanes[:, self._currents + part], count) for part in range(2))
        impedance = r + 1j * x.astype(float)
        sources = np.divide(ratings, impedance, out=np.zeros_like(impedance), where=impedance != 0)
        return Devices(self.table, count, memory, terminal_lanes, self.buses, sources)

    def _longest_steps(self, names: list[str], codes: list[DeviceCode], draws_power: bool) -> Floats:
        """[2, device]: the longest step of the grid that each allows, and its own longest substep."""
        voltage, inputs = self.case.voltage[self.buses], self._inputs.astype(float)
        current = (-1 if draws_power else 1) * _TRIAL_PU.conjugate() * voltage
        inputs[self._currents], inputs[self._currents + 1] = current.real, current.imag
        alike: defaultdict[DeviceCode, list[int]] = defaultdict(list)
        for index, code in enumerate(codes):
            alike[code].append(index)
        steps = np.empty((2, len(codes)))
        for code, members in alike.items():
            places = self.first_inputs[members][:, None] + np.arange(len(code.graph.device.inputs))
            voltages = np.array([voltage[self.owners == member] for member in members])
            steps[:, members] = longest_steps(code.graph, inputs[places], voltages, not draws_power)
        for name, step in zip(names, steps.min(axis=0), strict=True):
            if not step >= SHORTEST_STEP_S:
                problem = "give no steady state" if np.isnan(step) else f"need a step of {step * 1e3:.2g} ms"
                raise InputError(
                    f"{name} {problem}: check their values, and write a negligible time constant as 0"
                )
        return steps


class _Zero(float):
    """A parameter that is zero, and gives its name when it is divided by."""

    def __new__(cls, name: str) -> Self:
        return super().__new__(cls)

    def __init__(self, name: str) -> None:
        self.name = name

    def __rtruediv__(self, other: float) -> float:
        raise ZeroDivisionError(self.name)


def wire_in(device: Device, model: Model, values: Sequence[float], errors: dict[str, int]) -> None:
    """Add a model's equations to a device. `errors` numbers the parameter error of each uncertain value."""
    where = f"{model.name} at bus {device.bus_number}"
    in_file = dict(zip(model.parameters.split(), values, strict=True))
    # Times, reactances and inertia cannot be negative, except a governor's T2, which imitates a water column.
    for name, value in in_file.items():
        if value < 0 and name[0] in "txh" and (model.role, name) != ("governor", "t2"):
            raise InputError(f"{where}: {name.upper()} is {value:g}, and cannot be negative")
    signals = {name: device.parameter(x, errors.get(name, 0)) or _Zero(name) for name, x in in_file.items()}
    try:
        model.equations(Parameters(in_file, signals), device)
    except ZeroDivisionError as error:
        culprits = in_file.keys() & set(error.args) or in_file
        zeros = ", ".join(name.upper() for name in culprits if not in_file[name])
        raise InputError(f"{where} divides by a value that is zero: check {zeros}") from None
    except InputError as error:
        way_out = f"; --simplify {model.name}=none leaves it out" * (model.role != "generator")
        raise InputError(f"{where}: {error}{way_out}") from None
