"""TGOV1: a steam turbine with a reheater, and its governor."""

from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.blocks import lag, lead_lag


def equations(p: Parameters, unit: Unit) -> None:
    valve = lag(unit.pm_start - unit.speed / p.r, p.t1, (p.vmin, p.vmax))
    unit.pm.connect(lead_lag(valve, p.t2, p.t3) - p.dt * unit.speed)


MODEL = Model("TGOV1", "governor", "r t1 vmax vmin t2 t3 dt", "t1", equations, optional_from="dt")
