"""Transformer records as branches. One with three windings becomes three branches about a star point."""

import math
from dataclasses import dataclass

import numpy as np

from tsadaemon.grid.case import Branch
from tsadaemon.grid.psse.network import TIE_IMPEDANCE, Network, polar
from tsadaemon.grid.psse.records import Record

_WINDING_OUT = {2: 1, 3: 2, 4: 0}  # by status: the one winding that is out of service
_PHASE_CONTROL = (3, 5)


@dataclass(frozen=True)
class _Winding:
    bus: int
    tap: complex  # per unit of the bus's base voltage
    nominal: float  # likewise
    correction: complex  # of the impedance, at this tap


def add_transformers(network: Network) -> None:
    for head, impedances, *lines in network.raw.sections["transformer"]:
        status = head.integer("STATUS", 1)
        if not status:
            continue
        for code, highest in (("CW", 3), ("CZ", 3), ("CM", 2)):
            if not 1 <= head.integer(code, 1) <= highest:
                raise head.error(f"{code} must be from 1 to {highest}")
        windings = [_winding(network, head, line, end) for line, end in zip(lines, "IJK", strict=False)]
        core = _magnetising(network, head, impedances, windings[0])
        if len(windings) == 2:
            one, two = windings
            # The file's impedance lies between two ideal transformers; a branch has only the first.
            series = _impedance(network, head, impedances, "1-2") * one.correction * abs(two.tap) ** 2
            tap, circuit = one.tap / abs(two.tap), head.text("CKT", "1")
            network.connect(head, Branch(one.bus, two.bus, circuit, series, 0, tap, (core, 0j), False))
        else:
            _add_star(network, head, impedances, windings, core)


def _add_star(
    network: Network, head: Record, impedances: Record, windings: list[_Winding], core: complex
) -> None:
    sides = np.array([_impedance(network, head, impedances, pair) for pair in ("2-3", "3-1", "1-2")])
    corrections = np.array([winding.correction for winding in windings])
    if head.integer("ZCOD", 0):  # the tables apply between buses, not to each winding
        sides, corrections = sides * np.roll(corrections, -1), np.ones(3)
    legs = (sides.sum() / 2 - sides) * corrections
    live = [k for k in range(3) if k != _WINDING_OUT.get(head.integer("STATUS", 1))]
    # Many writers leave the star point's stored voltage flat, which is too poor a start for a power flow.
    inner = [network.buses[winding.bus].voltage / winding.tap for winding in windings]
    pulls = [(inner[k], 1 / (legs[k] or TIE_IMPEDANCE)) for k in live]
    voltage = sum(v * y for v, y in pulls) / (sum(y for _, y in pulls) or 1)
    star = network.add_internal_bus(
        network.buses[windings[0].bus].base_kv, voltage if 0.5 < abs(voltage) < 1.5 else inner[live[0]]
    )
    for k in live:
        bus, tap, shunts = windings[k].bus, windings[k].tap, (core if k == 0 else 0j, 0j)
        network.connect(
            head, Branch(bus, star, head.text("CKT", "1"), complex(legs[k]), 0, tap, shunts, False)
        )


def _winding(network: Network, head: Record, line: Record, end: str) -> _Winding:
    bus = network.index(head, end)
    base_kv, code = network.buses[bus].base_kv, head.integer("CW", 1)
    nominal_kv = line.number("NOMV", 0)
    nominal = nominal_kv / base_kv if nominal_kv > 0 and base_kv else 1.0
    if code == 2:
        if not base_kv:
            raise line.error(
                f"the winding is given in kV, but bus {network.buses[bus].number} has no base kV"
            )
        ratio = line.positive("WINDV", base_kv) / base_kv
    else:
        ratio = line.positive("WINDV", 1) * (nominal if code == 3 else 1)
    shift_deg = line.number("ANG", 0)
    setting = (
        shift_deg if abs(line.integer("COD", 0)) in _PHASE_CONTROL else ratio / (nominal if code > 1 else 1)
    )
    return _Winding(bus, polar(ratio, shift_deg), nominal, _correction(network, line, setting))


def _correction(network: Network, winding: Record, setting: float) -> complex:
    number = winding.integer("TAB", 0)
    tables = (lines for lines in network.raw.sections["correction"] if lines[0].integer("I") == number)
    if not number or (table := next(tables, None)) is None:  # PSS/E, too, passes over a missing table
        return 1
    values = [line.parse(text or "0", "a table entry") for line in table for text in line.fields][1:]
    width = 3 if network.raw.version >= 34 else 2
    rows = (values[k : k + width] for k in range(0, len(values), width))
    points = [(row[0], complex(*row[1:])) for row in rows if any(row[1:])]
    if not points:
        raise table[0].error("the impedance correction table is empty")
    settings, factors = zip(*points, strict=True)
    return complex(np.interp(setting, settings, factors))


def _impedance(network: Network, head: Record, line: Record, pair: str) -> complex:
    r, x, code = line.number(f"R{pair}", 0), line.number(f"X{pair}"), head.integer("CZ", 1)
    if code == 1:
        return complex(r, x)
    own_mva = line.positive(f"SBASE{pair}", network.raw.base_mva)
    if code == 3:  # load loss in watts, and the impedance's magnitude
        r /= own_mva * 1e6
        x = _reactive_part(line, x, r)
    return complex(r, x) * network.raw.base_mva / own_mva


def _magnetising(network: Network, head: Record, impedances: Record, first: _Winding) -> complex:
    given = head.pair("MAG1", "MAG2")
    if head.integer("CM", 1) == 1:
        return given
    # No-load loss in watts, and exciting current, at the first winding's nominal voltage.
    own_mva = impedances.positive("SBASE1-2", network.raw.base_mva)
    conductance = given.real / (own_mva * 1e6)
    susceptance = -_reactive_part(head, given.imag, conductance) if given.imag else 0
    return complex(conductance, susceptance) * own_mva / network.raw.base_mva / first.nominal**2


def _reactive_part(record: Record, magnitude: float, loss: float) -> float:
    """The imaginary part of an impedance or admittance, from its magnitude and its real part."""
    if abs(loss) > abs(magnitude) * 1.001:
        raise record.error(f"a loss of {loss:.3g} pu is more than the magnitude given with it, {magnitude}")
    return math.sqrt(max(magnitude**2 - loss**2, 0))
