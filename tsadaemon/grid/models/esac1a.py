"""ESAC1A: IEEE 421.5's type AC1A excitation system, which adds a second limit to type AC1."""

from tsadaemon.grid.engine.signals import Value
from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.blocks import limit
from tsadaemon.grid.models.excitation import ac_exciter, damped_amplifier


def equations(p: Parameters, unit: Unit) -> None:
    def regulator(vfe: Value) -> Value:
        return limit(damped_amplifier(p, unit, vfe, vfe, (p.vamin, p.vamax)), p.vrmin, p.vrmax)

    ac_exciter(p, unit, regulator)


MODEL = Model(
    "ESAC1A",
    "exciter",
    "tr tb tc ka ta vamax vamin te kf tf kc kd ke e1 se1 e2 se2 vrmax vrmin",
    "ka, ta, te, vamax vrmax",
    equations,
)
