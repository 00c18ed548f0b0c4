"""ESST3A: IEEE 421.5's type ST3A excitation system, fed from the terminal voltage and current."""

import math

from tsadaemon.grid.engine.signals import (
    Feedback,
    Value,
    at_start,
    cos_sin,
    hypot,
    if_positive,
    maximum,
    minimum,
    sqrt,
)
from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.blocks import LEAST_LAG_S, lag, lead_lag, limit
from tsadaemon.grid.models.excitation import voltage_error


def equations(p: Parameters, unit: Unit) -> None:
    cos, sin = cos_sin(p.phase_deg * (math.pi / 180))
    kp_real, kp_imag = p.kp * cos, p.kp * sin
    z_real, z_imag = -kp_imag * p.xl, p.ki + kp_real * p.xl
    source = hypot(
        kp_real * unit.vd - kp_imag * unit.vq + z_real * unit.id - z_imag * unit.iq,
        kp_real * unit.vq + kp_imag * unit.vd + z_real * unit.iq + z_imag * unit.id,
    )
    supply = minimum(source * _rectified(p.kc * unit.field_current / maximum(source, 1e-6)), p.vbmax)

    efd = Feedback(unit.efd_start)
    field_feedback = minimum(p.kg * efd, p.vgmax)
    error = voltage_error(unit, p.tr, at_start(unit.efd_start / supply / p.km + field_feedback) / p.ka)
    outer = lag(p.ka * lead_lag(limit(error, p.vimin, p.vimax), p.tc, p.tb), p.ta, (p.vrmin, p.vrmax))
    inner = lag(p.km * (outer - field_feedback), p.tm or (LEAST_LAG_S if p.kg else 0.0), (p.vmmin, p.vmmax))
    efd.connect(inner * supply)
    unit.efd.connect(efd)


def _rectified(load: Value) -> Value:
    """The share of its open-circuit voltage that the bridge gives, in its three modes of commutation."""
    heavy = if_positive(
        load - 0.75, maximum(1.732 * (1.0 - load), 0.0), sqrt(maximum(0.75 - load * load, 0.0))
    )
    return if_positive(load - 0.433, heavy, 1.0 - 0.577 * maximum(load, 0.0))


MODEL = Model(
    "ESST3A",
    "exciter",
    "tr vimax vimin km tc tb ka ta vrmax vrmin kg kp ki vbmax kc xl vgmax phase_deg tm vmmax vmmin",
    "ka, tm, vbmax",
    equations,
)
