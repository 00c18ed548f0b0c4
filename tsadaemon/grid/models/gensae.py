"""GENSAE: salient poles, with a field winding, two dampers and exponential saturation of both axes."""

from dataclasses import replace

from tsadaemon.grid.engine.signals import State, Value, hypot
from tsadaemon.grid.engine.unit import Parameters, Unit
from tsadaemon.grid.models import gensal
from tsadaemon.grid.models.blocks import exponential_saturation
from tsadaemon.grid.models.rotor import DirectAxis, Rotor, emf_at_start


def equations(p: Parameters, unit: Unit) -> None:
    def saturated(*flux: Value) -> Value:
        return exponential_saturation(hypot(*flux), p.s10, p.s12)

    q_share = (p.xq - p.xl) / (p.xd - p.xl)
    behind = emf_at_start(unit, p.xd2)
    rotor = Rotor(p, unit, p.xd2 + (p.xq - p.xd2) / (1.0 + saturated(*behind) * q_share))
    ed0, eq0 = rotor.to_dq(*behind)
    d_axis, ed2 = DirectAxis(p, rotor, eq0), State(ed0)
    rotor.connect_stator(ed2, d_axis.eq2, p.xd2)
    excess = saturated(ed2, d_axis.eq2)
    d_axis.connect_field(excess * d_axis.eq2)
    ed2.rate = ((p.xq - p.xd2) * unit.iq - ed2 - excess * q_share * ed2) / p.tq2


MODEL = replace(gensal.MODEL, name="GENSAE", equations=equations)
