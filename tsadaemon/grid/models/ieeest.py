"""IEEEST: a single-input stabiliser."""

from tsadaemon.errors import InputError
from tsadaemon.grid.engine.signals import if_positive
from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.blocks import lag, lead_lag, limit, second_order, washout


def equations(p: Parameters, unit: Unit) -> None:
    inputs = {1: unit.speed, 3: unit.torque, 4: unit.pm - unit.torque, 5: unit.v}
    mode = int(p.in_file["mode"])
    if mode not in inputs or p.remote_bus:
        raise InputError(f"only local inputs of types {', '.join(map(str, inputs))} are supported")
    signal = second_order(second_order(inputs[mode], 0.0, 0.0, p.a1, p.a2), p.a5, p.a6, p.a3, p.a4)
    signal = p.ks * lead_lag(lead_lag(signal, p.t1, p.t2), p.t3, p.t4)
    output = limit(washout(signal, p.t5, p.t6) if p.t5 else lag(signal, p.t6), p.lsmin, p.lsmax)
    if p.vcu:
        output = if_positive(unit.v - p.vcu, 0.0, output)
    if p.vcl:
        output = if_positive(p.vcl - unit.v, 0.0, output)
    unit.vs.connect(output)


MODEL = Model(
    "IEEEST",
    "stabiliser",
    "mode remote_bus a1 a2 a3 a4 a5 a6 t1 t2 t3 t4 t5 t6 ks lsmax lsmin vcu vcl",
    "",
    equations,
)
