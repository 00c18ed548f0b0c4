"""WSIEG1: WECC's form of IEEEG1, with dead bands and a curve from the valve's position to the steam flow."""

from tsadaemon.grid.engine.signals import State, Value, at_start, if_positive
from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models import ieeeg1
from tsadaemon.grid.models.blocks import backlash, dead_band, piecewise_linear


def equations(p: Parameters, unit: Unit) -> None:
    curve = _valve_curve(p)
    start = at_start(piecewise_linear(ieeeg1.steam_at_start(p, unit), [(y, x) for x, y in curve]))
    # IBLOCK turns a limit of zero into the starting position. An upper one is widened to that in any case.
    servo = State(start, p.pmin or (start if p.in_file["iblock"] in (1, 3) else 0.0), p.pmax)
    valve = backlash(servo, p.db2)
    speed = dead_band(unit.speed, p.db1)
    if p.err and p.db1:  # the output steps at the band's edge, to ERR short of the speed
        speed = if_positive(speed, unit.speed - p.err, if_positive(-speed, unit.speed + p.err, 0.0))
    servo.rate = ieeeg1.servo_rate(p, speed, start, valve)
    unit.pm.connect(ieeeg1.turbine(p, piecewise_linear(valve, curve)))


def _valve_curve(p: Parameters) -> list[tuple[Value, Value]]:
    """The points that rise. Files fill those that they do not use with zeros."""
    kept = ["1"]
    for k in "2345":
        if all(p.in_file[name + k] > p.in_file[name + kept[-1]] for name in ("gv", "pgv")):
            kept.append(k)
    if len(kept) < 2:
        return [(0.0, 0.0), (1.0, 1.0)]
    return [(getattr(p, f"gv{k}"), getattr(p, f"pgv{k}")) for k in kept]


MODEL = Model(
    "WSIEG1",
    "governor",
    f"{ieeeg1.MODEL.parameters} db1 err db2 gv1 pgv1 gv2 pgv2 gv3 pgv3 gv4 pgv4 gv5 pgv5 iblock",
    "t3, t4",
    equations,
    optional_from="k2",
)
