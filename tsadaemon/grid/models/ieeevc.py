"""IEEEVC: load compensation. The exciter holds |V + (RC + jXC) I| instead of the terminal voltage."""

from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.phasor import Phasor


def equations(p: Parameters, unit: Unit) -> None:
    drop = Phasor(unit.id, unit.iq) * Phasor(p.comp_r, p.comp_x)
    unit.v_regulated.connect((Phasor(unit.vd, unit.vq) + drop).size())


MODEL = Model("IEEEVC", "compensator", "comp_r comp_x", "", equations)
