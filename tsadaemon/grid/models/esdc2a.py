"""ESDC2A: IEEE 421.5's type DC2A excitation system, whose regulator is fed from the terminals."""

from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.excitation import dc_excitation


def equations(p: Parameters, unit: Unit) -> None:
    dc_excitation(p, unit, (p.tc, p.tb), supply=unit.v)


MODEL = Model(
    "ESDC2A",
    "exciter",
    "tr ka ta tb tc vrmax vrmin ke te kf tf switch e1 se1 e2 se2",
    "ka, ta, te, vrmax",
    equations,
    optional_from="switch",
)
