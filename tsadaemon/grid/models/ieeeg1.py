"""IEEEG1: the 1981 IEEE type 1 governor, with a steam turbine of up to four stages on one shaft."""

from tsadaemon.errors import InputError
from tsadaemon.grid.engine.signals import State, Value
from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.blocks import lag, lead_lag, limit


def equations(p: Parameters, unit: Unit) -> None:
    if p.second_bus:
        raise InputError("cross-compound units, with a second shaft, are not supported")
    valve = State(unit.pm_start, p.pmin, p.pmax)
    demand = unit.pm_start - p.k * lead_lag(unit.speed, p.t2, p.t1)
    valve.rate = limit((demand - valve) / p.t3, p.uc, p.uo)
    flow: Value = valve
    power: Value = 0.0
    for t, share in ((p.t4, p.k1 + p.k2), (p.t5, p.k3 + p.k4), (p.t6, p.k5 + p.k6), (p.t7, p.k7 + p.k8)):
        flow = lag(flow, t)
        power += share * flow
    unit.pm.connect(power / (p.k1 + p.k2 + p.k3 + p.k4 + p.k5 + p.k6 + p.k7 + p.k8))


MODEL = Model(
    "IEEEG1",
    "governor",
    "second_bus second_id k t1 t2 t3 uo uc pmax pmin t4 k1 k2 t5 k3 k4 t6 k5 k6 t7 k7 k8",
    "t3, t4",
    equations,
)
