"""Two-terminal DC lines: their steady state from the RAW file, and their controls from the DYR file."""

import math
from dataclasses import dataclass

from tsadaemon.grid.case import DcLine, Device
from tsadaemon.grid.models import cdc4t
from tsadaemon.grid.psse.catalogue import Kind, kind_of, model_of
from tsadaemon.grid.psse.nearest import stand_in_for
from tsadaemon.grid.psse.network import ISOLATED_BUS, Network
from tsadaemon.grid.psse.records import Record
from tsadaemon.grid.psse.simplify import LEFT_OUT, Simplifier

_POWER_MODE, _CURRENT_MODE = 1, 2
_IN_KV, _IN_AMPERES = ("vbypas", "rsvolt", "v1", "v2", "v3"), ("rscur", "c0", "c1", "c2", "c3")
# For a line with no record, per unit of its scheduled voltage and current.
TYPICAL = {
    "alfdy": 5.0,
    "gamdy": 15.0,
    "tvdc": 0.05,
    "tidc": 0.05,
    "tcmode": 0.1,
    "vblock": 0.6,
    "vunbl": 0.7,
    "tblock": 0.1,
    "vbypas": 0.6,
    "vunby": 0.7,
    "tbypas": 0.1,
    "rsvolt": 0.4,
    "rscur": 0.3,
    "vramp": 5.0,
    "cramp": 5.0,
    "c0": 0.1,
    "v1": 0.4,
    "c1": 0.3,
    "v2": 0.7,
    "c2": 0.8,
    "v3": 0.9,
    "c3": 1.2,
}


@dataclass(frozen=True)
class _Bridges:
    """A converter in its steady state. The two voltage drops are per unit of the line's voltage."""

    cos: float  # of the firing or the extinction angle
    commutation: float
    resistance: float
    power: complex  # drawn from the bus, per unit of the line's rating


def take_dc_lines(network: Network, records: list[Record], simplifier: Simplifier) -> list[DcLine]:
    """The lines in service. The power that each converter draws is added to its bus's load."""
    controls = {record.text("IBUS"): record for record in records if kind_of(record) == Kind.CONVERTER}
    lines = []
    for head, *converters in () if simplifier.chosen("DC") else network.raw.sections["dc"]:
        first, second = (network.index(converter, "I") for converter in converters)
        kinds = network.buses[first].kind, network.buses[second].kind
        if head.integer("STATUS", 0) and head.number("SETVL") and ISOLATED_BUS not in kinds:
            if first == second:
                raise head.error(f"the DC line joins bus {network.buses[first].number} to itself")
            control = controls.get(head.text("NAME"))
            lines.append(_line(network, head, converters, (first, second), control, simplifier))
    for line in lines:
        for bus, power in zip(line.ends, line.powers, strict=True):
            network.buses[bus].load += power
    return lines


def _line(
    network: Network,
    head: Record,
    converters: list[Record],
    ends: tuple[int, int],
    control: Record | None,
    simplifier: Simplifier,
) -> DcLine:
    kv, ka = head.positive("VSCHD"), _scheduled_ka(head)
    rdc, rcomp = (head.number(name, 0) * ka / kv for name in ("RDC", "RCOMP"))
    if not (0 <= rdc < 1 and 0 <= rcomp < 1):
        raise head.error(f"a DC line of {kv:g} kV cannot carry {ka:g} kA through these resistances")
    buses = [network.buses[end] for end in ends]
    rectifier = _bridges(converters[0], 1, 1 - rcomp + rdc, abs(buses[0].voltage), kv, ka)
    inverter = _bridges(converters[1], -1, 1 - rcomp, abs(buses[1].voltage), kv, ka)

    values = _controls(control, [bus.number for bus in buses], kv, ka, simplifier)
    least_gamma = converters[1].number("ANMN")
    if (
        converters[1].number("ANMX") <= least_gamma or not values["gamdy"]
    ):  # ANMX <= ANMN means constant gamma
        values["gamdy"] = least_gamma
    values["alfdy"] = values["alfdy"] or converters[0].number("ANMN")
    values |= {name: max(values[name], 0) for name in ("vramp", "cramp")}
    holds_power = head.integer("STATUS") == _POWER_MODE
    values |= {"inverter_bus": buses[1].number, "mode": holds_power * (1 + (head.number("SETVL") < 0))}
    values |= {"rdc": rdc, "rcomp": rcomp, "vcmod": head.number("VCMOD", 0) / kv}
    values["delti"] = head.number("DELTI", 0)
    for end, bridges in (("r", rectifier), ("i", inverter)):
        values |= {f"{name}_{end}": getattr(bridges, name) for name in ("cos", "commutation", "resistance")}
    device = Device("CDC4T", tuple(values[name] for name in cdc4t.MODEL.parameters.split()))
    rating = kv * ka / network.raw.base_mva
    return DcLine(ends, (rectifier.power * rating, inverter.power * rating), rating, device)


def _scheduled_ka(head: Record) -> float:
    """The inverter holds Vd + RCOMP Id at VSCHD. A negative power is the inverter's, else the rectifier's."""
    mode, setting, kv = head.integer("STATUS"), head.number("SETVL"), head.positive("VSCHD")
    if mode == _CURRENT_MODE:
        return abs(setting) / 1e3
    if mode != _POWER_MODE:
        raise head.error(f"a DC line's control mode is 0, 1 or 2, not {mode}")
    ohms = head.number("RDC", 0) * (setting > 0) - head.number("RCOMP", 0)
    if (square := kv * kv + 4 * ohms * abs(setting)) < 0:
        raise head.error(f"a DC line of {kv:g} kV cannot carry {abs(setting):g} MW")
    return 2 * abs(setting) / (kv + math.sqrt(square))


def _bridges(record: Record, sign: int, vd: float, v_ac: float, kv: float, ka: float) -> _Bridges:
    """Where the stored tap would put its angle out of range, the tap changer is taken to bring it back."""
    count, per_ohm = record.positive("NB"), ka / kv
    commutation = count * 3 / math.pi * max(record.number("XC"), 0) * per_ohm
    resistance = count * 2 * max(record.number("RC", 0), 0) * per_ohm
    valve_kv = v_ac * record.positive("EBAS") * record.positive("TR", 1) / record.positive("TAP", 1)
    inner = vd + sign * resistance
    cos = (inner + commutation) / (count * 3 * math.sqrt(2) / math.pi * valve_kv / kv)
    least, most = (math.cos(math.radians(min(abs(record.number(name)), 80))) for name in ("ANMX", "ANMN"))
    cos = min(max(cos, least), most)
    if inner <= 0:
        raise record.error("the converter's resistance takes all of the DC voltage")
    no_load = (inner + commutation) / cos
    sine = float(cdc4t.mean_sine(inner / no_load, commutation / no_load))  # type: ignore[arg-type]
    return _Bridges(cos, commutation, resistance, complex(sign * inner, no_load * sine))


def _controls(
    record: Record | None, buses: list[int], kv: float, ka: float, simplifier: Simplifier
) -> dict[str, float]:
    """CDC4T's values, per unit."""
    if record is None:
        simplifier.note("DC", "with no DYR record, the line has CDC4T's controls with typical values")
        return dict(TYPICAL)
    model, names, given = model_of(record), cdc4t.RECORD.split(), record.fields[2:]
    if model == "CDC4T":
        simulated_as = simplifier.chosen(model) or model
    else:
        nearest = "CDC4T" if stand_in_for(model, Kind.CONVERTER) else LEFT_OUT
        simulated_as = simplifier.replace(model, Kind.CONVERTER, nearest, buses, kv * ka) or LEFT_OUT
    if simulated_as != "CDC4T":
        simplifier.note(model, "the line has CDC4T's controls with typical values")
        return dict(TYPICAL)
    if len(given) < len(names) or (len(given) > len(names) and model == "CDC4T"):
        raise record.error(f"{model} needs {len(names)} values after the line's name, and has {len(given)}")
    bases = dict.fromkeys(_IN_KV, kv) | dict.fromkeys(_IN_AMPERES, 1e3 * ka)
    named = zip(names, given, strict=False)
    return {name: record.parse(text, name.upper()) / bases.get(name, 1) for name, text in named}
