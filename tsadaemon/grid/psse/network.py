"""The buses and branches of a case while it is being read."""

import cmath
import math
from dataclasses import dataclass, replace

from tsadaemon.grid.case import FIRST_INTERNAL_BUS, Branch
from tsadaemon.grid.psse.raw import Raw
from tsadaemon.grid.psse.records import Record

LOAD_BUS, SWING_BUS, ISOLATED_BUS = 1, 3, 4  # and 2 has machines
TIE_IMPEDANCE = 1e-4j  # stands in for none at all, which no admittance matrix can hold


@dataclass
class Bus:
    number: int
    kind: int
    base_kv: float  # 0 where the file gives none
    voltage: complex
    load: complex = 0j
    shunt: complex = 0j


@dataclass(frozen=True)
class Load:
    bus: int
    id: str
    area: int
    zone: int
    owner: int
    power: complex  # at the stored voltage


class Network:
    """Holds every bus of the file, isolated ones too, but only the branches in service."""

    def __init__(self, raw: Raw) -> None:
        self.raw = raw
        self.buses: list[Bus] = []
        self.branches: list[Branch] = []
        self.loads: list[Load] = []
        self._indices: dict[int, int] = {}
        self._circuits: set[tuple[int, int, str]] = set()
        bus_records = raw.in_service("bus")
        for record in bus_records:
            self._read_bus(record)
        for record in bus_records + raw.in_service("load"):
            self._read_load(record, bus_records[self.index(record, "I")])
        # Switched shunts stay as stored: their controls take longer than a swing.
        for record in bus_records + raw.in_service("shunt") + raw.in_service("switched"):
            self.buses[self.index(record, "I")].shunt += record.pair("GL", "BL") / raw.base_mva
        for record in raw.in_service("branch"):
            self._read_branch(record, is_line=not record.number("RATIO", 0))
        for record in raw.in_service("switch"):
            self._read_branch(record, is_line=False)

    def index(self, record: Record, field: str) -> int:
        number = abs(record.integer(field))  # a minus sign marks the metered end
        if number not in self._indices:
            raise record.error(f"bus {number} is not in the bus data")
        return self._indices[number]

    def bus_numbered(self, number: int) -> Bus | None:
        return self.buses[self._indices[number]] if number in self._indices else None

    def add_internal_bus(self, base_kv: float, voltage: complex, kind: int = LOAD_BUS) -> int:
        number = FIRST_INTERNAL_BUS + len(self.buses) - len(self._indices)
        self.buses.append(Bus(number, kind, base_kv, voltage))
        return len(self.buses) - 1

    def connect(self, record: Record, branch: Branch) -> None:
        start, end = self.buses[branch.start], self.buses[branch.end]
        if ISOLATED_BUS in (start.kind, end.kind):
            return
        if start is end:
            raise record.error(f"the branch joins bus {start.number} to itself")
        if not 1e-3 < abs(branch.tap) < 1e3:
            raise record.error(f"a turns ratio of {abs(branch.tap):.3g} per unit cannot be right")
        # A line and a transformer may share buses and an id, and old files repeat ids; names must not.
        pair, circuit, repeat = sorted((branch.start, branch.end)), branch.circuit, 1
        while (pair[0], pair[1], circuit) in self._circuits:
            repeat += 1
            circuit = f"{branch.circuit}R{repeat}"
        self._circuits.add((pair[0], pair[1], circuit))
        impedance = branch.impedance if abs(branch.impedance) > 1e-8 else TIE_IMPEDANCE
        self.branches.append(replace(branch, circuit=circuit, impedance=impedance))

    def _read_bus(self, record: Record) -> None:
        number, kind = record.integer("I"), abs(record.integer("IDE", LOAD_BUS))
        if not 0 < number < FIRST_INTERNAL_BUS:
            raise record.error(f"bus numbers run from 1 to {FIRST_INTERNAL_BUS - 1}, and {number} is not one")
        if number in self._indices:
            raise record.error(f"bus {number} is given twice")
        magnitude = record.number("VM", 1) or 1.0
        if not (LOAD_BUS <= kind <= ISOLATED_BUS and 0 < magnitude < 3):
            problem = f"type {kind} at {magnitude} pu is not a bus of a version {self.raw.version} file"
            raise record.error(f"{problem}: is the version, the first line's third field, right?")
        self._indices[number] = len(self.buses)
        voltage = polar(magnitude, record.number("VA", 0))
        self.buses.append(Bus(number, kind, max(record.number("BASKV", 0), 0), voltage))

    def _read_load(self, record: Record, bus_record: Record) -> None:
        index = self.index(record, "I")
        bus = self.buses[index]
        v = abs(bus.voltage)
        # YQ is a susceptance: unlike QL and IQ, it is negative for an inductive load.
        power = record.pair("PL", "QL") + record.pair("IP", "IQ") * v
        power += record.pair("YP", "YQ").conjugate() * v**2
        if power:
            groups = (record.text(name, bus_record.text(name, "1")) for name in ("AREA", "ZONE", "OWNER"))
            area, zone, owner = (int(text) if text.isdecimal() else 0 for text in groups)
            self.loads.append(
                Load(index, record.text("ID", "1"), area, zone, owner, power / self.raw.base_mva)
            )
        if record.integer("DGENF", 0):
            power -= record.pair("DGENP", "DGENQ")
        bus.load += power / self.raw.base_mva

    def _read_branch(self, record: Record, is_line: bool) -> None:
        branch = Branch(
            self.index(record, "I"),
            self.index(record, "J"),
            record.text("CKT", "1"),
            complex(record.number("R", 0), record.number("X")),
            charging=record.number("B", 0),
            tap=polar(record.number("RATIO", 0) or 1, record.number("ANGLE", 0)),
            shunts=(record.pair("GI", "BI"), record.pair("GJ", "BJ")),
            is_line=is_line,
        )
        self.connect(record, branch)


def polar(magnitude: float, degrees: float) -> complex:
    return cmath.rect(magnitude, math.radians(degrees))
