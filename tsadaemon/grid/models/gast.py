"""GAST: a gas turbine, with its exhaust temperature limit."""

from tsadaemon.grid.engine.signals import Feedback, maximum, minimum
from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.blocks import LEAST_LAG_S, lag


def equations(p: Parameters, unit: Unit) -> None:
    exhaust, rated = Feedback(unit.pm_start), maximum(p.at, unit.pm_start)
    demand = minimum(unit.pm_start - unit.speed / p.r, rated + p.kt * (rated - exhaust))
    fuel = lag(lag(demand, p.t1, (p.vmin, p.vmax)), p.t2)
    exhaust.connect(lag(fuel, p.t3 or LEAST_LAG_S))
    unit.pm.connect(fuel - p.dt * unit.speed)


MODEL = Model("GAST", "governor", "r t1 t2 t3 at kt vmax vmin dt", "t1", equations, optional_from="dt")
