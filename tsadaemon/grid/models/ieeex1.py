"""IEEEX1: the 1979 IEEE type DC1 excitation system."""

from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.excitation import dc_excitation


def equations(p: Parameters, unit: Unit) -> None:
    dc_excitation(p, unit, (p.tc, p.tb), supply=1.0)


MODEL = Model(
    "IEEEX1",
    "exciter",
    "tr ka ta tb tc vrmax vrmin ke te kf tf switch e1 se1 e2 se2",
    "ka, ta, te, vrmax",
    equations,
    optional_from="switch",
)
