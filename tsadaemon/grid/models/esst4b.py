"""ESST4B: IEEE 421.5's type ST4B static excitation system, with two PI regulators in cascade."""

from tsadaemon.grid.engine.signals import State, Value, at_start, minimum
from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.blocks import held_at_limit, lag, limit, pi_regulator
from tsadaemon.grid.models.excitation import compound_source, least_lag, rectified, voltage_error


def equations(p: Parameters, unit: Unit) -> None:
    source = compound_source(unit, p.kp, p.ki, p.xl, p.phase_deg)
    vb = minimum(rectified(source, p.kc * unit.field_current), p.vbmax)
    vm_start = at_start(unit.efd_start / vb)
    vr_start = p.kg * unit.efd_start + (0.0 if p.kim else vm_start / p.kpm)
    error = voltage_error(unit, p.tr or least_lag(p.ta), 0.0)
    vr = pi_regulator(error, p.kpr, p.kir, vr_start, (p.vrmin, p.vrmax))
    unit.efd.connect(vb * _field_regulator(p, lag(vr, p.ta), vb, vm_start))


def _field_regulator(p: Parameters, va: Value, vb: Value, start: Value) -> Value:
    """VM = (KPM + KIM / s)(VA - KG VB VM). The loop has no lag in it, so it is solved for VM."""
    integral = State(start)
    unlimited = (p.kpm * va + (integral if p.kim else 0.0)) / (1.0 + p.kpm * p.kg * vb)
    vm = limit(unlimited, p.vmmin, p.vmmax)
    integral.rate = held_at_limit(p.kim * (va - p.kg * vb * vm), unlimited - vm)
    return vm


MODEL = Model(
    "ESST4B",
    "exciter",
    "tr kpr kir vrmax vrmin ta kpm kim vmmax vmmin kg kp ki vbmax kc xl phase_deg",
    "kpr kir, ta, kp vbmax",
    equations,
    optional_from="xl",
)
