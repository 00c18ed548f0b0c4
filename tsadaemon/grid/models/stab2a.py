"""STAB2A: ASEA's stabiliser, fed from the electrical power through three washouts."""

from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.blocks import lag, limit, washout
from tsadaemon.grid.models.stabiliser import electrical_power


def equations(p: Parameters, unit: Unit) -> None:
    signal = -electrical_power(unit)
    for _ in range(3):
        signal = washout(signal, p.k2 * p.t2, p.t2)
    signal = p.k4 * signal + p.k3 * lag(signal, p.t3)
    for _ in range(2):
        signal = p.k5 * lag(signal, p.t5)
    unit.vs.connect(limit(signal, -p.hlim, p.hlim))


MODEL = Model("STAB2A", "stabiliser", "k2 t2 k3 t3 k4 k5 t5 hlim", "k3 k4", equations)
