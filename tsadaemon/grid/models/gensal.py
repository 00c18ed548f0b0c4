"""GENSAL: salient poles, with a field winding, two dampers and quadratic saturation of the d axis."""

from tsadaemon.grid.engine.signals import State
from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.blocks import saturation
from tsadaemon.grid.models.rotor import DirectAxis, Rotor, emf_at_start


def equations(p: Parameters, unit: Unit) -> None:
    rotor = Rotor(p, unit, p.xq)
    ed0, eq0 = rotor.to_dq(*emf_at_start(unit, p.xd2))
    d_axis, ed2 = DirectAxis(p, rotor, eq0), State(ed0)
    rotor.connect_stator(ed2, d_axis.eq2, p.xd2)
    d_axis.connect_field(saturation(d_axis.eq1, 1.0, p.s10, 1.2, p.s12))
    ed2.rate = ((p.xq - p.xd2) * unit.iq - ed2) / p.tq2


MODEL = Model(
    "GENSAL",
    "generator",
    "td1 td2 tq2 h d xd xq xd1 xd2 xl s10 s12",
    "h, xd, xq, xd1 xd2 xl, td1, td2, tq2",
    equations,
    optional_from="s10",
)
