"""ESAC6A: IEEE 421.5's type AC6A excitation system: an alternator, regulated from the terminals."""

from tsadaemon.grid.engine.signals import Value, maximum, minimum
from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.blocks import lead_lag, limit, limited_lead_lag
from tsadaemon.grid.models.excitation import ac_exciter, voltage_error


def equations(p: Parameters, unit: Unit) -> None:
    def regulator(vfe: Value) -> Value:
        vh = minimum(maximum(p.kh * (vfe - p.vfelim), 0.0), p.vhmax)  # the field current limiter
        limiter = lead_lag(vh, p.tj, p.th) if p.kh and p.vhmax else 0.0
        error = voltage_error(unit, p.tr, (vfe + limiter) / p.ka)
        va = limited_lead_lag(p.ka * lead_lag(error, p.tk, p.ta), p.tc, p.tb, (p.vamin, p.vamax))
        return limit(va - limiter, unit.v * p.vrmin, unit.v * p.vrmax)

    ac_exciter(p, unit, regulator)


MODEL = Model(
    "ESAC6A",
    "exciter",
    "tr ka ta tk tb tc vamax vamin vrmax vrmin te vfelim kh vhmax th tj kc kd ke e1 se1 e2 se2",
    "ka, ta, te, vamax vrmax",
    equations,
    optional_from="e1",
)
