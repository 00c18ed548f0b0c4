"""HYGOV: a hydro turbine with a rigid water column, and its governor with temporary droop."""

from tsadaemon.grid.engine.signals import State, maximum
from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.blocks import LEAST_LAG_S, lag, limit

_LEAKAGE = 0.02  # the least opening: a gate shut tight would give an infinite head


def equations(p: Parameters, unit: Unit) -> None:
    opening = maximum(unit.pm_start / p.at + p.qnl, _LEAKAGE)
    error, demand, flow = State(0.0), State(opening, p.gmin, p.gmax), State(opening)
    error.rate = (p.r * (opening - demand) - unit.speed - error) / (p.tf or LEAST_LAG_S)
    demand.rate = limit((error.rate + error / p.tr) / p.r_temporary, -p.velm, p.velm)
    gate = maximum(lag(demand, p.tg), _LEAKAGE)
    head = (flow / gate) * (flow / gate)
    flow.rate = (1.0 - head) / p.tw
    lifted = unit.pm_start - p.at * (opening - p.qnl)  # zero, unless the unit starts below the least opening
    unit.pm.connect(p.at * head * (flow - p.qnl) + lifted - p.dturb * gate * unit.speed)


MODEL = Model(
    "HYGOV", "governor", "r r_temporary tr tf tg velm gmax gmin tw at dturb qnl", "tg, tw", equations
)
