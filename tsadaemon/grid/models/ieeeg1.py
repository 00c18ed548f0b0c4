"""IEEEG1: the 1981 IEEE type 1 governor, with a steam turbine of up to four stages on one shaft."""

from tsadaemon.errors import InputError
from tsadaemon.grid.engine.signals import State, Value
from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.blocks import LEAST_LAG_S, lag, lead_lag, limit


def equations(p: Parameters, unit: Unit) -> None:
    valve = State(steam_at_start(p, unit), p.pmin, p.pmax)
    valve.rate = servo_rate(p, unit.speed, valve.start, valve)
    unit.pm.connect(turbine(p, valve))


def steam_at_start(p: Parameters, unit: Unit) -> Value:
    if p.second_bus:
        raise InputError("cross-compound units, with a second shaft, are not supported")
    return unit.pm_start / (p.k1 + p.k2 + p.k3 + p.k4 + p.k5 + p.k6 + p.k7 + p.k8)


def servo_rate(p: Parameters, speed: Value, reference: Value, valve: Value) -> Value:
    error = reference - p.k * lead_lag(speed, p.t2, p.t1) - valve
    return limit(error / (p.t3 or LEAST_LAG_S), p.uc, p.uo)


def turbine(p: Parameters, steam: Value) -> Value:
    power: Value = 0.0
    for t, share in ((p.t4, p.k1 + p.k2), (p.t5, p.k3 + p.k4), (p.t6, p.k5 + p.k6), (p.t7, p.k7 + p.k8)):
        steam = lag(steam, t)
        power += share * steam
    return power


MODEL = Model(
    "IEEEG1",
    "governor",
    "second_bus second_id k t1 t2 t3 uo uc pmax pmin t4 k1 k2 t5 k3 k4 t6 k5 k6 t7 k7 k8",
    "t3, t4",
    equations,
    optional_from="k2",
)
