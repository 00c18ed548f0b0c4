"""One plant's DYR records as devices: each as filed, or as the user has simplified it."""

from dataclasses import dataclass

from tsadaemon.grid.case import Device
from tsadaemon.grid.models import MODELS
from tsadaemon.grid.psse.catalogue import Kind, kind_of, model_of, standard_name, values_of
from tsadaemon.grid.psse.nearest import stand_in_for
from tsadaemon.grid.psse.records import Record
from tsadaemon.grid.psse.simplify import AS_LOAD, EQUIPMENT, LEFT_OUT, NO_GENERATOR_MODEL, Simplifier


@dataclass(frozen=True)
class Plant:
    """What the RAW file says of the machine that the records are for."""

    bus_number: int
    mw: float
    mva: float


def devices_of(
    plant: Plant, records: list[Record], simplifier: Simplifier
) -> tuple[tuple[Device, ...], bool]:
    """The generator, its controls and then its relays; and whether any of it was simplified.

    A plant that is taken as a load has none: its controls and relays go with it, and need no choice.
    """
    if any(simplifier.chosen(model_of(record)) == AS_LOAD for record in records):
        return (), True
    records = sorted(records, key=lambda record: kind_of(record) != Kind.PLANT)
    if not records or kind_of(records[0]) != Kind.PLANT:
        what = EQUIPMENT[NO_GENERATOR_MODEL]
        simplifier.replace(NO_GENERATOR_MODEL, what, AS_LOAD, [plant.bus_number], plant.mw)
        return (), True

    by_role: dict[str, Device] = {}
    relays, simplified = [], False
    for record in records:
        name = _simulated_as(plant, record, simplifier)
        is_as_filed = name == standard_name(model_of(record))
        simplified |= not is_as_filed
        if name in MODELS:
            role = MODELS[name].role
            device = (_as_filed if is_as_filed else _as_stand_in)(record, name, simplifier)
            if role == "relay":
                relays.append(device)
                continue
            if role in by_role:
                article = "an" if role[0] in "aeiou" else "a"
                raise record.error(f"the machine already has {article} {role} ({by_role[role].model})")
            if by_role and MODELS[name].plant is not MODELS[by_role["generator"].model].plant:
                raise record.error(f"{name} is no control for a {by_role['generator'].model} plant")
            by_role[role] = _on_own_base(device, plant)
        elif kind_of(record) == Kind.PLANT:
            return (), True
    return (*by_role.values(), *relays), simplified


def _simulated_as(plant: Plant, record: Record, simplifier: Simplifier) -> str | None:
    model, kind = model_of(record), kind_of(record)
    if not simplifier.chosen(model) and _has_second_shaft(record):
        return simplifier.replace("CROSS", "cross-compound governor", LEFT_OUT, [plant.bus_number], plant.mw)
    if standard_name(model) in MODELS:
        return simplifier.chosen(model) or standard_name(model)
    stand_in = stand_in_for(model, kind)
    nearest = stand_in.model if stand_in else AS_LOAD if kind == Kind.PLANT else LEFT_OUT
    return simplifier.replace(model, kind, nearest, [plant.bus_number], plant.mw)


def _has_second_shaft(record: Record) -> bool:
    bus = values_of(record)[:1] if model_of(record) in ("IEEEG1", "WSIEG1") else ()
    return any(record.parse(text, "JBUS") for text in bus)


def _as_filed(record: Record, model: str, simplifier: Simplifier) -> Device:
    return Device(model, _numbers(record, MODELS[model].parameters.split(), model, simplifier))


def _as_stand_in(record: Record, name: str, simplifier: Simplifier) -> Device:
    model, kind = model_of(record), kind_of(record)
    stand_in = stand_in_for(model, kind)
    if not stand_in or stand_in.model != name:
        raise record.error(f"{name} cannot stand in for {model}, whose kind is {kind}")
    if not stand_in.layout:
        simplifier.note(model, f"its values are not understood, so {name} has typical ones")
    try:
        return stand_in.device(_numbers(record, stand_in.layout.split(), name, simplifier))
    except ZeroDivisionError:
        raise record.error(f"a value that {name} needs is zero: use --simplify {model}={LEFT_OUT}") from None


def _numbers(record: Record, names: list[str], read_by: str, simplifier: Simplifier) -> tuple[float, ...]:
    """A stand-in reads the leading values of a record that may be longer."""
    model, given = model_of(record), values_of(record)
    optional_from = MODELS[read_by].optional_from
    least = names.index(optional_from) if model in MODELS and optional_from else len(names)
    if len(given) < least or (len(given) > len(names) and model == read_by):
        raise record.error(f"{model} needs {len(names)} values after the machine's id, and has {len(given)}")
    if len(given) < len(names):
        simplifier.note(
            model, f"the values from {names[len(given)].upper()} on are missing, and taken as zero"
        )
    # Another machine's id is text, and no equation uses it.
    numbers = (
        0.0 if name.endswith("_id") else record.parse(text, name.upper())
        for text, name in zip(given, names, strict=False)
    )
    return (*numbers, *[0.0] * (len(names) - len(given)))


def _on_own_base(device: Device, plant: Plant) -> Device:
    model = MODELS[device.model]
    named = zip(model.parameters.split(), device.values, strict=True)
    return Device(
        device.model, tuple(x / plant.mva if name in model.in_mw.split() else x for name, x in named)
    )
