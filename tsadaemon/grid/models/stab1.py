"""STAB1: a stabiliser fed from the speed, with a washout and two lead-lags."""

from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.blocks import lead_lag, limit, washout


def equations(p: Parameters, unit: Unit) -> None:
    signal = washout(unit.speed, p.k_t * p.t, p.t)
    signal = lead_lag(lead_lag(signal, p.t1_t3 * p.t3, p.t3), p.t2_t4 * p.t4, p.t4)
    unit.vs.connect(limit(signal, -p.hlim, p.hlim))


MODEL = Model("STAB1", "stabiliser", "k_t t t1_t3 t3 t2_t4 t4 hlim", "k_t", equations)
