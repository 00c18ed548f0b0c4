"""ST2CUT: a stabiliser with two inputs."""

from tsadaemon.grid.engine.signals import at_start
from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.blocks import lag, lead_lag, limit, washout
from tsadaemon.grid.models.stabiliser import cut_out, two_inputs


def equations(p: Parameters, unit: Unit) -> None:
    first, second = two_inputs(p, unit)
    signal = lag(p.k1 * first, p.t1) + lag(p.k2 * second, p.t2)
    signal = washout(signal, p.t3, p.t4) if p.t3 else lag(signal, p.t4)
    for lead, t in ((p.t5, p.t6), (p.t7, p.t8), (p.t9, p.t10)):
        signal = lead_lag(signal, lead, t)
    unit.vs.connect(cut_out(limit(signal, p.lsmin, p.lsmax), unit.v - at_start(unit.v), p.vcl, p.vcu))


MODEL = Model(
    "ST2CUT",
    "stabiliser",
    "mode1 remote_bus1 mode2 remote_bus2 k1 k2 t1 t2 t3 t4 t5 t6 t7 t8 t9 t10 lsmax lsmin vcu vcl",
    "k1 k2",
    equations,
    optional_from="vcu",
)
