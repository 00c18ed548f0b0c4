"""IEESGO: the 1973 IEEE standard governor, with a steam turbine of three stages."""

from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.blocks import lag, lead_two_lags, limit


def equations(p: Parameters, unit: Unit) -> None:
    valve = limit(unit.pm_start - p.k1 * lead_two_lags(unit.speed, p.t2, p.t1, p.t3), p.pmin, p.pmax)
    high = lag(valve, p.t4)
    intermediate = p.k2 * lag(high, p.t5)
    low = p.k3 * lag(intermediate, p.t6)
    unit.pm.connect((1.0 - p.k2) * high + (1.0 - p.k3) * intermediate + low)


MODEL = Model("IEESGO", "governor", "t1 t2 t3 t4 t5 t6 k1 k2 k3 pmax pmin", "t3, t4", equations)
