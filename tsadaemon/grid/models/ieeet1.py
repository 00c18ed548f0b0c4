"""IEEET1: the 1968 IEEE type 1 excitation system."""

from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.excitation import dc_excitation


def equations(p: Parameters, unit: Unit) -> None:
    dc_excitation(p, unit, (0.0, 0.0), supply=1.0)


MODEL = Model(
    "IEEET1",
    "exciter",
    "tr ka ta vrmax vrmin ke te kf tf switch e1 se1 e2 se2",
    "ka, ta, te, vrmax",
    equations,
    optional_from="switch",
)
