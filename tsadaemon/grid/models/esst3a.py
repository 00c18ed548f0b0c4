"""ESST3A: IEEE 421.5's type ST3A excitation system, fed from the terminal voltage and current."""

from tsadaemon.grid.engine.signals import Feedback, at_start, minimum
from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.blocks import LEAST_LAG_S, lag, lead_lag, limit
from tsadaemon.grid.models.excitation import compound_source, least_lag, rectified, voltage_error


def equations(p: Parameters, unit: Unit) -> None:
    source = compound_source(unit, p.kp, p.ki, p.xl, p.phase_deg)
    supply = minimum(rectified(source, p.kc * unit.field_current), p.vbmax)

    efd = Feedback(unit.efd_start)
    field_feedback = minimum(p.kg * efd, p.vgmax)
    tr = p.tr or least_lag(p.ta, p.tm, p.kg)
    error = voltage_error(unit, tr, at_start(unit.efd_start / supply / p.km + field_feedback) / p.ka)
    outer = lag(p.ka * lead_lag(limit(error, p.vimin, p.vimax), p.tc, p.tb), p.ta, (p.vrmin, p.vrmax))
    inner = lag(p.km * (outer - field_feedback), p.tm or (LEAST_LAG_S if p.kg else 0.0), (p.vmmin, p.vmmax))
    efd.connect(inner * supply)
    unit.efd.connect(efd)


MODEL = Model(
    "ESST3A",
    "exciter",
    "tr vimax vimin km tc tb ka ta vrmax vrmin kg kp ki vbmax kc xl vgmax phase_deg tm vmmax vmmin",
    "ka, tm, vbmax",
    equations,
)
