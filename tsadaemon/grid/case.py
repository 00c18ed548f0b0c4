"""A grid as its files describe it: in-service equipment only, per unit on the system base."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors
from tsadaemon.errors import InputError

# Above any number that a file may use: star points, and the terminals behind implicit step-up transformers.
FIRST_INTERNAL_BUS = 1_000_000


@dataclass(frozen=True)
class Device:
    """One DYR record: a model's name and its values, on the machine's own base, in the file's order."""

    model: str
    values: tuple[float, ...]


@dataclass(frozen=True)
class Machine:
    bus: int  # an index into the case's buses
    id: str
    power: complex
    rating: float  # its own MVA base over the system's
    source_impedance: complex  # ZR + jZX, on its own base
    devices: tuple[Device, ...]  # the generator or converter, and its controls
    reactive_limits: tuple[float, float] = (-np.inf, np.inf)
    has_rotor: bool = True  # an inverter plant has none that could lose synchronism


@dataclass(frozen=True)
class LoadModel:
    """A part of a bus's load that has a dynamic model."""

    bus: int
    power: complex
    device: Device


@dataclass(frozen=True)
class DcLine:
    ends: tuple[int, int]  # the rectifier's bus and the inverter's
    powers: tuple[complex, complex]  # drawn at each
    rating: float  # its scheduled DC voltage times its current
    device: Device


@dataclass(frozen=True)
class Branch:
    start: int  # indices into the case's buses
    end: int
    circuit: str
    impedance: complex
    charging: float = 0.0
    tap: complex = 1.0  # an ideal transformer at the start
    shunts: tuple[complex, complex] = (0j, 0j)  # at each end, and switched with the branch
    is_line: bool = True

    @property
    def admittance(self) -> Phasors:
        """The 2 x 2 matrix from the end voltages to the currents leaving those buses."""
        series = 1 / self.impedance
        own = series + 0.5j * self.charging
        return np.array(
            [
                [own / abs(self.tap) ** 2 + self.shunts[0], -series / self.tap.conjugate()],
                [-series / self.tap, own + self.shunts[1]],
            ]
        )


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    base_mva: float
    nominal_hz: float
    bus_numbers: Ints
    base_kv: Floats
    voltage: Phasors  # as stored: the power flow's start, and the set-point where a machine regulates
    regulated: Flags  # buses whose machines hold the voltage
    slack: int  # the main grid's swing bus
    load: Phasors  # by bus, the power drawn at the stored voltage, by DC lines too
    shunt: Phasors  # by bus, admittance
    branches: tuple[Branch, ...]
    machines: tuple[Machine, ...]
    bus_names: Mapping[int, str] = field(default_factory=dict)  # by number, where they say more than it
    simplified: Mapping[str, str] = field(default_factory=dict)  # model in the file: what stands in for it
    simplified_share: float = 0.0  # of the generation, by MW
    notes: tuple[str, ...] = ()  # on records that were passed over, or completed
    load_models: tuple[LoadModel, ...] = ()
    dc_lines: tuple[DcLine, ...] = ()
    # The AC islands that only DC lines join to the main grid: each one's buses, with its swing bus first.
    dc_islands: tuple[tuple[int, ...], ...] = ()
    # By branch, the buses that it joined before a busbar was split or joined. It answers to that name too.
    former_ends: Mapping[int, tuple[int, ...]] = field(default_factory=dict)

    @cached_property
    def ends(self) -> Ints:
        """[branch, 2] bus indices."""
        return np.array([(branch.start, branch.end) for branch in self.branches], np.int64)

    @cached_property
    def admittances(self) -> Phasors:
        """[branch, 2, 2]."""
        return np.array([branch.admittance for branch in self.branches])

    @cached_property
    def pi_sections(self) -> Phasors:
        """[branch, (impedance, charging, tap, the start's shunt, the end's)]."""
        return np.array([(b.impedance, b.charging, b.tap, *b.shunts) for b in self.branches], complex)

    @cached_property
    def lines(self) -> Ints:
        """The branches that are not transformers or switches."""
        return np.flatnonzero([branch.is_line for branch in self.branches])

    @cached_property
    def links(self) -> list[list[tuple[int, int]]]:
        """For each bus, its branches, each as (the far bus, the branch)."""
        links: list[list[tuple[int, int]]] = [[] for _ in self.bus_numbers]
        for branch, (a, b) in enumerate(self.ends.tolist()):
            links[a].append((b, branch))
            links[b].append((a, branch))
        return links

    @cached_property
    def machine_buses(self) -> Ints:
        return np.array([machine.bus for machine in self.machines], np.int64)

    @cached_property
    def has_rotor(self) -> Flags:
        """By machine."""
        return np.array([machine.has_rotor for machine in self.machines], bool)

    @cached_property
    def in_spread(self) -> Flags:
        """By machine: the rotors of the main grid, whose angles are compared."""
        return np.asarray(self.has_rotor & (self.ac_island[self.machine_buses] == 0))

    @cached_property
    def ac_island(self) -> Ints:
        """By bus: 0 in the main grid, and from 1 on in the `dc_islands`."""
        island = np.zeros(len(self.bus_numbers), np.int64)
        for number, buses in enumerate(self.dc_islands, 1):
            island[list(buses)] = number
        return island

    @cached_property
    def is_swing_bus(self) -> Flags:
        return np.isin(np.arange(len(self.bus_numbers)), [self.slack, *(each[0] for each in self.dc_islands)])

    @cached_property
    def dc_load(self) -> Phasors:
        """By bus, the part of `load` that DC lines draw."""
        load = np.zeros(len(self.load), complex)
        for line in self.dc_lines:
            load[list(line.ends)] += line.powers
        return load

    @cached_property
    def plain_load(self) -> Phasors:
        """By bus, the part of `load` that has no model in the files."""
        load = self.load - self.dc_load
        for modelled in self.load_models:
            load[modelled.bus] -= modelled.power
        return np.where(abs(load) > 1e-12, load, 0)

    @cached_property
    def dispatch(self) -> Floats:
        """Each machine's active power, as stored."""
        return np.array([machine.power.real for machine in self.machines])

    @cached_property
    def machine_names(self) -> list[str]:
        """`30`, or `30:2` where machines share a bus."""
        shared = np.bincount(self.machine_buses) > 1
        return [f"{self.bus_numbers[m.bus]}{f':{m.id}' * int(shared[m.bus])}" for m in self.machines]

    @cached_property
    def filed_buses(self) -> list[int]:
        """The number of each machine's bus in the RAW file, which may hide a step-up transformer."""
        own = self.machine_buses.tolist()
        filed = [self.links[b][0][0] if self.bus_numbers[b] >= FIRST_INTERNAL_BUS else b for b in own]
        return [int(number) for number in self.bus_numbers[filed]]

    def find_machine(self, name: str) -> int:
        """The machine at `BUS`, or at `BUS:ID` where several share it."""
        bus, _, wanted = (part.strip().upper() for part in name.partition(":"))
        there = [m for m, number in enumerate(self.filed_buses) if str(number) == bus]
        found = [m for m in there if wanted in ("", self.machines[m].id)]
        if len(found) == 1:
            return found[0]
        if there:
            choices = ", ".join(f"{bus}:{self.machines[m].id}" for m in there)
            raise InputError(f"{name} {'is ambiguous' if found else 'does not exist'}: choose from {choices}")
        raise InputError(f"{self.name} has no plant in service at bus {bus!r}")

    def buses_of(self, machines: Flags) -> list[int]:
        """The numbers of the buses that some machines stand at, in order."""
        return sorted(set(self.bus_numbers[self.machine_buses[machines]].tolist()))

    def bus_index(self, number: int) -> int:
        found = np.flatnonzero(self.bus_numbers == number)
        if not len(found):
            raise InputError(f"{self.name} has no bus {number} in service")
        return int(found[0])

    def branch_buses(self, branch: int) -> tuple[int, int]:
        start, end = self.bus_numbers[self.ends[branch]]
        return int(start), int(end)

    def circuits_between(self, a: int, b: int) -> list[int]:
        """The branches that join two buses, given by index."""
        return [branch for far, branch in self.links[a] if far == b]

    def branch_name(self, branch: int) -> str:
        """`7-8`, or `7-8:2` where circuits are parallel."""
        name = "{}-{}".format(*self.branch_buses(branch))
        parallel = len(self.circuits_between(*self.ends[branch])) > 1
        return f"{name}:{self.branches[branch].circuit}" if parallel else name

    def find_branch(self, name: str) -> int:
        """The branch that `branch_name` calls so, with the buses in either order."""
        buses, circuit = buses_named(name), name.partition(":")[2]
        a, b = map(self.bus_index, buses)
        between = self.circuits_between(a, b)
        if circuit or not between:
            between += [k for k, ends in self.former_ends.items() if {*ends} == {a, b}]
        found = [k for k in between if not circuit or self.branches[k].circuit == circuit.strip().upper()]
        if len(found) == 1:
            return found[0]
        if between:
            choices = ", ".join(self.branch_name(k) for k in between)
            raise InputError(f"{name} {'is ambiguous' if found else 'does not exist'}: choose from {choices}")
        raise InputError(f"no branch of {self.name} joins buses {buses[0]} and {buses[1]}")


def buses_named(branch_name: str) -> tuple[int, int]:
    """The numbers in `A-B` or `A-B:circuit`, in that order. The console prints an en dash."""
    try:
        a, b = map(int, branch_name.partition(":")[0].replace("\N{EN DASH}", "-").split("-"))
    except ValueError:
        raise InputError(f"{branch_name!r} is not a line: write two bus numbers, like 7-8 or 7-8:2") from None
    return a, b
