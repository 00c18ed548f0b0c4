"""A DYR file's records, sorted by the machine that they belong to."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from tsadaemon.errors import InputError
from tsadaemon.grid.models import MODELS
from tsadaemon.grid.psse.catalogue import NOT_OF_A_PLANT, PASSED_OVER, Kind, kind_of, model_of
from tsadaemon.grid.psse.network import Network
from tsadaemon.grid.psse.records import Record, read_lines
from tsadaemon.grid.psse.simplify import LEFT_OUT, Simplifier

MachineKey = tuple[int, str]  # bus number and id


@dataclass(frozen=True)
class Dyr:
    by_machine: dict[MachineKey, list[Record]]  # a plant's generator, its controls and its relays
    others: list[Record]  # of loads and the network. A reader takes out those that it simulates


def read_dyr(path: Path, machines: Collection[MachineKey]) -> Dyr:
    """`machines` are all those of the RAW file, in service or not."""
    dyr = Dyr({key: [] for key in machines}, [])
    if not (records := list(_records(path))):
        raise InputError(f"{path} has no records: a DYR file gives each machine's dynamic models")
    for record in records:
        kind, key = kind_of(record), _machine_of(record)
        if kind in NOT_OF_A_PLANT:
            dyr.others.append(record)
        elif key in dyr.by_machine:
            dyr.by_machine[key].append(record)
        elif model_of(record) in MODELS:
            record.integer("IBUS")  # a DYR file often serves several cases, so an unknown bus is no error
        elif kind == Kind.UNKNOWN:
            dyr.others.append(record)
    return dyr


def account_for(records: list[Record], network: Network, simplifier: Simplifier) -> None:
    """The records of loads and the network that no reader took: each is passed over, or needs a choice."""
    load_mw = {str(bus.number): bus.load.real * network.raw.base_mva for bus in network.buses}
    for record in records:
        model, kind, bus = model_of(record), kind_of(record), record.text("IBUS")
        if kind in PASSED_OVER:
            simplifier.note(model, f"passed over, as {kind}")
        elif kind != Kind.CONVERTER:  # a converter's record is handled with its equipment in the RAW file
            scope = model[4:6] if kind in (Kind.LOAD, Kind.SHEDDING) else ""
            mw = sum(load_mw.values()) if scope == "AL" else load_mw.get(bus, 0.0) * (scope == "BL")
            simplifier.replace(model, kind, LEFT_OUT, ["all" if scope == "AL" else bus], mw)


def _machine_of(record: Record) -> MachineKey:
    if model_of(record).startswith(("VTG", "FRQ")):  # a relay's record names its plant after its watched bus
        record = record.named("- - - IBUS ID")
    bus = record.text("IBUS")
    return int(bus) if bus.isdecimal() and len(bus) < 9 else 0, record.text("ID", "1")


def _records(path: Path) -> Iterator[Record]:
    """Each runs from its bus number to a slash, or to the next record, over any number of lines."""
    where, fields = "", list[str]()
    for line in read_lines(path):
        if len(fields) > 4 and _starts_record(line):  # the last one has lost its end
            yield _record(where, fields)
            fields = []
        if not fields:
            where = line.where
            if not any(line.fields) or line.fields[0].startswith(("#", "!")):
                continue
        fields += [field for field in line.fields if field]
        if line.remark:
            yield _record(where, fields)
            fields = []
    if fields:
        raise Record(where, ()).error("the record has no slash at its end: is this a whole DYR file?")


def _starts_record(line: Record) -> bool:
    return len(line.fields) > 1 and line.fields[0].isdecimal() and line.fields[1].upper() in MODELS


def _record(where: str, fields: list[str]) -> Record:
    record = Record(where, tuple(fields)).named("IBUS MODEL ID USER_MODEL USER_CODE")
    if len(fields) < 3 or not record.text("MODEL")[:1].isalpha():
        raise record.error("a DYR record starts with a bus, a model's name and an id; this one does not")
    return record
