"""ESST1A: IEEE 421.5's type ST1A static excitation system, with its field current limiter."""

from tsadaemon.grid.engine.signals import Feedback, at_start, maximum
from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.blocks import LEAST_LAG_S, lag, lead_lag, limit
from tsadaemon.grid.models.excitation import least_lag, rate_feedback, voltage_error


def equations(p: Parameters, unit: Unit) -> None:
    stabiliser_is_last = p.in_file["vos"] == 2
    added = (unit.vs if stabiliser_is_last else 0.0) - maximum(p.klr * (unit.field_current - p.ilr), 0.0)
    damping = Feedback(0.0)
    tr = p.tr or least_lag(p.ta, p.kf)
    error = voltage_error(unit, tr, at_start(unit.efd_start - added) / p.ka, not stabiliser_is_last)
    shaped = lead_lag(lead_lag(limit(error - damping, p.vimin, p.vimax), p.tc, p.tb), p.tc1, p.tb1)
    demand = lag(p.ka * shaped, p.ta or (LEAST_LAG_S if p.kf else 0.0), (p.vamin, p.vamax)) + added
    damping.connect(rate_feedback(p, demand))
    unit.efd.connect(limit(demand, unit.v * p.vrmin, unit.v * p.vrmax - p.kc * unit.field_current))


MODEL = Model(
    "ESST1A",
    "exciter",
    "uel vos tr vimax vimin tc tb tc1 tb1 ka ta vamax vamin vrmax vrmin kc kf tf klr ilr",
    "ka, ta, vrmax",
    equations,
    optional_from="klr",
)
