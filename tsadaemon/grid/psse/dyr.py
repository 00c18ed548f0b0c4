"""A DYR file's records, and the devices that they give each machine."""

from collections.abc import Collection, Iterator
from pathlib import Path

from tsadaemon.errors import InputError
from tsadaemon.grid.case import Device
from tsadaemon.grid.models import MODELS
from tsadaemon.grid.psse.records import Record, read_lines
from tsadaemon.grid.psse.simplify import AS_LOAD, LEFT_OUT, NO_GENERATOR_MODEL, Simplifier, is_plant

MachineKey = tuple[int, str]  # bus number and id


def read_dyr(
    path: Path, machines: Collection[MachineKey], simplifier: Simplifier
) -> dict[MachineKey, list[Record]]:
    """The records of each of `machines`, which are all those of the RAW file, in service or not."""
    by_machine: dict[MachineKey, list[Record]] = {key: [] for key in machines}
    if not (records := list(_records(path))):
        raise InputError(f"{path} has no records: a DYR file gives each machine's dynamic models")
    for record in records:
        bus, model = record.text("IBUS"), _model(record)
        key = (int(bus) if bus.isdecimal() and len(bus) < 9 else 0, record.text("ID"))
        if key in by_machine:
            by_machine[key].append(record)
        elif model in MODELS:  # one DYR file often serves several cases: other machines are no error
            record.integer("IBUS")
        elif not is_plant(model) and simplifier.stand_in(model) is None:  # a load's model, or a relay
            simplifier.unsupported(model, bus)
    return by_machine


def devices_of(bus: int, records: list[Record], simplifier: Simplifier) -> tuple[tuple[Device, ...], bool]:
    """A machine's devices (none if it is taken as a load), and whether anything of it was simplified."""
    models = [_model(record) for record in records]
    if any(simplifier.stand_in(model) == AS_LOAD for model in models):
        return (), True
    if not any(is_plant(model) for model in models):
        if not simplifier.stand_in(NO_GENERATOR_MODEL):
            simplifier.unsupported(NO_GENERATOR_MODEL, bus)
        return (), True

    by_role: dict[str, Device] = {}
    for record in sorted(records, key=lambda record: not is_plant(_model(record))):
        model = _model(record)
        name = simplifier.stand_in(model) or model
        if name in MODELS:
            role = MODELS[name].role
            if role in by_role:
                raise record.error(f"the machine already has a {role} ({by_role[role].model})")
            by_role[role] = _device(record, name)
        elif is_plant(model):
            simplifier.unsupported(model, bus)
            return (), True  # its controls go with it, so listing them would only mislead
        elif name != LEFT_OUT:
            simplifier.unsupported(model, bus)
    return tuple(by_role.values()), any(map(simplifier.stand_in, models))


def _device(record: Record, model: str) -> Device:
    names, given = MODELS[model].parameters.upper().split(), record.fields[3:]
    is_stand_in = model != _model(record)  # it reads the first values of a record that may be longer
    if len(given) < len(names) or (len(given) > len(names) and not is_stand_in):
        raise record.error(f"{model} needs {len(names)} values after the machine's id, and has {len(given)}")
    return Device(model, tuple(record.parse(text, name) for text, name in zip(given, names, strict=False)))


def _model(record: Record) -> str:
    model = record.text("MODEL")
    return record.text("USER_MODEL", model) if model.startswith("USR") else model


def _records(path: Path) -> Iterator[Record]:
    """Each runs from its bus number to a slash, over any number of lines."""
    where, fields = "", list[str]()
    for line in read_lines(path):
        if not fields:
            where = line.where
            if not any(line.fields) or line.fields[0].startswith(("#", "!")):
                continue
        fields += [field for field in line.fields if field]
        if line.remark:
            record = Record(where, tuple(fields)).named("IBUS MODEL ID USER_MODEL")
            if len(fields) < 3 or not record.text("MODEL")[0].isalpha():
                raise record.error(
                    "a DYR record starts with a bus, a model's name and an id; this one does not"
                )
            yield record
            fields = []
    if fields:
        raise Record(where, ()).error("the record has no slash at its end: is this a whole DYR file?")
