"""The DYR file's load models, given out to the loads that they are for."""

import re
from collections import defaultdict

from tsadaemon.grid.case import Device, LoadModel
from tsadaemon.grid.models import MODELS
from tsadaemon.grid.psse.catalogue import model_of
from tsadaemon.grid.psse.network import Load, Network
from tsadaemon.grid.psse.records import Record
from tsadaemon.grid.psse.simplify import Simplifier

_SCOPES = ("BL", "OW", "ZN", "AR", "AL")  # bus, owner, zone, area, all: the first that covers a load wins
_NAME = re.compile(rf"(IEEL|CIM5|CMLD(?=..U))({'|'.join(_SCOPES)})(?:(?<=CMLD..)U([12]))?")
_USER_HEADING = 11  # fields of a USRLOD record, before its values
_ANY_ID = "*"

_Key = tuple[str, int, str]  # scope, its number, and the loads' id


def take_load_models(network: Network, records: list[Record], simplifier: Simplifier) -> list[LoadModel]:
    """The loads that have a model. The records that are used are removed from `records`."""
    by_key: dict[_Key, tuple[str, Device]] = {}
    left = []
    for record in records:
        name = model_of(record)
        if not (found := _NAME.fullmatch(name)) or simplifier.chosen(name):
            left.append(record)
            continue
        model, scope, version = found.groups()
        key = scope, 0 if scope == "AL" else record.integer("IBUS"), record.text("ID", "1")
        if key in by_key:
            raise record.error(f"these loads already have a model ({by_key[key][0]})")
        by_key[key] = name, Device(model, _values(record, model, version))
    records[:] = left

    powers: defaultdict[tuple[int, Device], complex] = defaultdict(complex)
    for load in network.loads if by_key else ():
        if key_found := next((key for key in _keys(network, load) if key in by_key), None):
            name, device = by_key[key_found]
            if device.model == "IEEL" or load.power.real > 0:
                powers[load.bus, _per_mw(device, load.power.real * network.raw.base_mva)] += load.power
            else:
                simplifier.note(name, "a load that draws no active power has no motors, and is an impedance")
    return [LoadModel(bus, power, device) for (bus, device), power in powers.items() if power]


def _keys(network: Network, load: Load) -> list[_Key]:
    numbers = (network.buses[load.bus].number, load.owner, load.zone, load.area, 0)
    return [(*scope, name) for scope in zip(_SCOPES, numbers, strict=True) for name in (load.id, _ANY_ID)]


def _values(record: Record, model: str, version: str | None) -> tuple[float, ...]:
    names = MODELS[model].parameters.split()
    given = record.fields[_USER_HEADING if record.text("MODEL") == "USRLOD" else 3 :]
    # Version 2 starts with two switches that are for output only. In version 1, all electronic load returns.
    before, after = {"1": (0, ("1",)), "2": (2, ())}.get(version or "", (0, ()))
    if len(given) != (needed := before + len(names) - len(after)):
        raise record.error(f"{model_of(record)} needs {needed} values, and has {len(given)}")
    texts = (*given[before:], *after)
    return tuple(record.parse(text, name.upper()) for text, name in zip(texts, names, strict=True))


def _per_mw(device: Device, mw: float) -> Device:
    """Turns an MVA base into MVA for each MW of load, so that it grows with the load."""
    model = MODELS[device.model]
    named = zip(model.parameters.split(), device.values, strict=True)
    return Device(device.model, tuple(x / mw if name == model.in_mw and x > 0 else x for name, x in named))
