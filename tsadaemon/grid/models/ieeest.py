"""IEEEST: a single-input stabiliser."""

from tsadaemon.grid.engine.signals import Value
from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.blocks import lag, lead_lag, limit, second_order, washout
from tsadaemon.grid.models.stabiliser import cut_out, stabiliser_input


def equations(p: Parameters, unit: Unit) -> None:
    signal = stabiliser_input(unit, p.in_file["mode"], p.in_file["remote_bus"])
    signal = p.ks * lead_lag(lead_lag(_filtered(p, signal), p.t1, p.t2), p.t3, p.t4)
    output = limit(washout(signal, p.t5, p.t6) if p.t5 else lag(signal, p.t6), p.lsmin, p.lsmax)
    unit.vs.connect(cut_out(output, unit.v, p.vcl, p.vcu))


def _filtered(p: Parameters, signal: Value) -> Value:
    """(1 + A5 s + A6 s^2) / ((1 + A1 s + A2 s^2)(1 + A3 s + A4 s^2)).

    The numerator goes with a factor of the second order, which can carry it.
    """
    if p.a4:
        return second_order(second_order(signal, 0.0, 0.0, p.a1, p.a2), p.a5, p.a6, p.a3, p.a4)
    if p.a2:
        return second_order(lag(signal, p.a3), p.a5, p.a6, p.a1, p.a2)
    return second_order(signal, p.a5, p.a6, p.a1 + p.a3, p.a1 * p.a3)


MODEL = Model(
    "IEEEST",
    "stabiliser",
    "mode remote_bus a1 a2 a3 a4 a5 a6 t1 t2 t3 t4 t5 t6 ks lsmax lsmin vcu vcl",
    "ks",
    equations,
    optional_from="vcu",
)
