"""EXST1: the 1981 IEEE type ST1 static excitation system."""

from tsadaemon.grid.engine.signals import Feedback
from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.blocks import LEAST_LAG_S, lag, lead_lag, limit
from tsadaemon.grid.models.excitation import least_lag, rate_feedback, voltage_error


def equations(p: Parameters, unit: Unit) -> None:
    damping = Feedback(0.0)
    tr = p.tr or least_lag(p.ta, p.kf)
    error = limit(voltage_error(unit, tr, unit.efd_start / p.ka) - damping, p.vimin, p.vimax)
    regulator = lag(p.ka * lead_lag(error, p.tc, p.tb), p.ta or (LEAST_LAG_S if p.kf else 0.0))
    damping.connect(rate_feedback(p, regulator))
    commutation = p.kc * unit.field_current
    unit.efd.connect(limit(regulator, unit.v * p.vrmin - commutation, unit.v * p.vrmax - commutation))


MODEL = Model(
    "EXST1", "exciter", "tr vimax vimin tc tb ka ta vrmax vrmin kc kf tf", "ka, ta, vrmax", equations
)
