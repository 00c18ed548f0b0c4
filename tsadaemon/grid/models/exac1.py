"""EXAC1: the 1981 IEEE type AC1 excitation system, an alternator with diodes."""

from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.excitation import ac_exciter, damped_amplifier


def equations(p: Parameters, unit: Unit) -> None:
    ac_exciter(p, unit, lambda vfe: damped_amplifier(p, unit, vfe, vfe, (p.vrmin, p.vrmax)))


MODEL = Model(
    "EXAC1",
    "exciter",
    "tr tb tc ka ta vrmax vrmin te kf tf kc kd ke e1 se1 e2 se2",
    "ka, ta, te, vrmax",
    equations,
    optional_from="e1",
)
