"""Generator records, joined with their dynamic models."""

from dataclasses import dataclass, field, replace

from tsadaemon.grid.case import Branch, Machine
from tsadaemon.grid.engine.unit import Unit
from tsadaemon.grid.models import MODELS
from tsadaemon.grid.psse.devices import Plant, devices_of
from tsadaemon.grid.psse.dyr import Dyr, MachineKey
from tsadaemon.grid.psse.network import ISOLATED_BUS, LOAD_BUS, SWING_BUS, Network
from tsadaemon.grid.psse.records import Record
from tsadaemon.grid.psse.simplify import Simplifier

_AT_LIMIT_MVAR = 0.01


@dataclass
class Fleet:
    machines: list[Machine] = field(default_factory=list)
    set_points: dict[int, float] = field(default_factory=dict)  # by bus, where machines hold the voltage
    generation_mw: float = 0.0
    simplified_mw: float = 0.0


def read_machines(
    network: Network, records: dict[MachineKey, Record], dyr: Dyr, simplifier: Simplifier
) -> Fleet:
    fleet, base_mva = Fleet(), network.raw.base_mva
    for (number, name), record in records.items():
        bus = network.index(record, "I")
        if not record.integer("STATUS", 1) or network.buses[bus].kind == ISOLATED_BUS:
            continue
        power = record.pair("PG", "QG")
        plant = Plant(number, power.real, max(record.number("MBASE", base_mva), 0) or base_mva)
        devices, simplified = devices_of(plant, dyr.by_machine[number, name], simplifier)
        fleet.generation_mw += abs(power.real)
        fleet.simplified_mw += abs(power.real) * simplified
        if not devices:
            network.buses[bus].load -= power / base_mva
            continue
        rating = record.positive("MBASE", base_mva) / base_mva
        impedance = complex(record.number("ZR", 0), record.number("ZX", 1))
        if devices[0].model == "GENCLS":  # the others have reactances of their own
            record.positive("ZX", 1)
        limits = record.number("QB", -9999) / base_mva, record.number("QT", 9999) / base_mva
        has_rotor = MODELS[devices[0].model].plant is Unit
        machine = Machine(bus, name, power / base_mva, rating, impedance, devices, limits, has_rotor)
        held = _set_point(network, record, bus)
        if record.pair("RT", "XT"):
            machine = _behind_step_up(network, record, machine)
            held = held and abs(network.buses[machine.bus].voltage)
        if held:
            fleet.set_points.setdefault(machine.bus, held)
        fleet.machines.append(machine)
    return fleet


def machine_records(network: Network) -> dict[MachineKey, Record]:
    records: dict[MachineKey, Record] = {}
    for (record,) in network.raw.sections["machine"]:
        key = record.integer("I"), record.text("ID", "1")
        if records.setdefault(key, record) is not record:
            raise record.error(f"bus {key[0]} already has a machine with the id {key[1]}")
    return records


def _set_point(network: Network, record: Record, index: int) -> float | None:
    """The voltage that a machine holds at its own bus, whichever bus it regulates."""
    bus = network.buses[index]
    if bus.kind == LOAD_BUS:
        return None
    low, high = record.number("QB", -9999), record.number("QT", 9999)
    if bus.kind != SWING_BUS and not low + _AT_LIMIT_MVAR < record.number("QG", 0) < high - _AT_LIMIT_MVAR:
        return abs(bus.voltage)  # at a reactive limit it could not reach VS: keep what it did reach
    regulated = network.bus_numbered(abs(record.integer("IREG", 0)) or bus.number)
    if regulated is None or regulated.kind == ISOLATED_BUS:  # VS was meant for a bus that is gone
        return abs(bus.voltage)
    return abs(bus.voltage) * record.positive("VS", 1) / abs(regulated.voltage)


def _behind_step_up(network: Network, record: Record, machine: Machine) -> Machine:
    """The record holds the step-up transformer too, and gives the power at its high side."""
    high, tap = network.buses[machine.bus], record.positive("GTAP", 1)
    impedance = record.pair("RT", "XT") / machine.rating
    current = (machine.power / (high.voltage / tap)).conjugate()
    voltage = high.voltage / tap + impedance * current
    terminal = network.add_internal_bus(high.base_kv, voltage, high.kind)
    network.connect(record, Branch(machine.bus, terminal, machine.id, impedance, tap=tap, is_line=False))
    power = voltage * current.conjugate()
    least, most = (limit + (power - machine.power).imag for limit in machine.reactive_limits)
    return replace(machine, bus=terminal, power=power, reactive_limits=(least, most))
