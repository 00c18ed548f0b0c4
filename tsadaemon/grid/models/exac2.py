"""EXAC2: the 1981 IEEE type AC2 excitation system: a fast alternator, with a limit on its field current."""

from tsadaemon.grid.engine.signals import Value, maximum, minimum, widened
from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.blocks import limit
from tsadaemon.grid.models.excitation import ac_exciter, damped_amplifier


def equations(p: Parameters, unit: Unit) -> None:
    def regulator(vfe: Value) -> Value:
        va = damped_amplifier(p, unit, vfe, vfe / p.kb + p.kh * vfe, (p.vamin, p.vamax))
        demand = va - p.kh * vfe
        if p.kl:
            demand = minimum(demand, widened(p.kl * (p.vlr - vfe), demand, maximum))
        return limit(p.kb * demand, p.vrmin, p.vrmax)

    ac_exciter(p, unit, regulator)


MODEL = Model(
    "EXAC2",
    "exciter",
    "tr tb tc ka ta vamax vamin kb vrmax vrmin te kl kh kf tf kc kd ke vlr e1 se1 e2 se2",
    "ka, ta, te, vamax vrmax vlr",
    equations,
    optional_from="e1",
)
