"""Generator records, joined with their dynamic models."""

from collections import defaultdict
from collections.abc import Iterable

from tsadaemon.grid.case import Branch, Device, Machine
from tsadaemon.grid.psse.network import ISOLATED_BUS, LOAD_BUS, Network
from tsadaemon.grid.psse.records import Record


def read_machines(network: Network, dyr: Iterable[Record]) -> list[Machine]:
    devices = defaultdict(list)
    for record in dyr:
        values = tuple(record.parse(text, "each value") for text in record.fields[3:])
        devices[record.integer("IBUS"), record.text("ID")].append(Device(record.text("MODEL"), values))
    machines = []
    base_mva = network.raw.base_mva
    for record in network.raw.in_service("machine"):
        bus, name = network.index(record, "I"), record.text("ID", "1")
        machines.append(
            Machine(
                bus,
                name,
                record.pair("PG", "QG") / base_mva,
                record.positive("MBASE", base_mva) / base_mva,
                complex(record.number("ZR", 0), record.number("ZX", 1)),
                tuple(devices[record.integer("I"), name]),
            )
        )
    return machines
