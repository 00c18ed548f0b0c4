"""EXPIC1: an excitation system with a PI regulator, a supply from the terminals, and a DC exciter or none."""

from tsadaemon.grid.engine.signals import State, Value, at_start
from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.blocks import lead_two_lags, limit, pi_regulator
from tsadaemon.grid.models.excitation import (
    compound_source,
    exciter_saturation,
    rectified,
    voltage_error,
    with_rate_feedback,
)


def equations(p: Parameters, unit: Unit) -> None:
    vb = rectified(compound_source(unit, p.kp, p.ki), p.kc * unit.field_current) if p.kp or p.ki else 1.0
    efd = State(unit.efd_start)
    vfe = p.ke * efd + exciter_saturation(p, efd) if p.te else unit.efd_start

    def regulator(error: Value) -> Value:
        va = pi_regulator(error, p.ka * p.ta1, p.ka, at_start(vfe / vb), (p.vr2, p.vr1))
        return limit(lead_two_lags(va, p.ta3, p.ta2, p.ta4), p.vrmin, p.vrmax)

    vr = with_rate_feedback(p, voltage_error(unit, p.tr, 0.0), regulator)
    e0 = limit(vb * vr, p.efdmin, p.efdmax)
    if p.te:
        efd.rate = (e0 - vfe) / p.te
    unit.efd.connect(efd if p.te else e0)


MODEL = Model(
    "EXPIC1",
    "exciter",
    "tr ka ta1 vr1 vr2 ta2 ta3 ta4 vrmax vrmin kf tf tf2 efdmax efdmin ke te e1 se1 e2 se2 kp ki kc",
    "ka, te, kp efdmax",
    equations,
)
