"""GENROU: a round rotor with a field winding, three dampers and quadratic saturation (the sixth-order model).

`rotor.py` has the swing equation and the d axis. The q axis has the same form, with no field voltage.
"""

from collections.abc import Callable

from tsadaemon.grid.engine.signals import State, Value, hypot, maximum
from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.blocks import saturation
from tsadaemon.grid.models.rotor import DirectAxis, Rotor, emf_at_start


def equations(p: Parameters, unit: Unit) -> None:
    round_rotor(p, unit, lambda flux: saturation(flux, 1.0, p.s10, 1.2, p.s12) / flux)


def round_rotor(p: Parameters, unit: Unit, saturated: Callable[[Value], Value]) -> None:
    """`saturated` gives S, the share of further field current, from the subtransient flux."""
    q_share = (p.xq - p.xl) / (p.xd - p.xl)
    behind = emf_at_start(unit, p.xd2)
    rotor = Rotor(p, unit, p.xd2 + (p.xq - p.xd2) / (1.0 + saturated(hypot(*behind)) * q_share))
    ed0, eq0 = rotor.to_dq(*behind)
    _, iq0 = rotor.to_dq(unit.i_real_start, unit.i_imag_start)

    d_axis = DirectAxis(p, rotor, eq0)
    # T'qo = 0 is how files write salient poles. No winding could take X'q below X'', and it would diverge.
    xq1, tq1 = (maximum(p.xq1, p.xd2), p.tq1) if p.tq1 else (p.xq, 1.0)
    ed1, damper_flux = State(ed0 - (xq1 - p.xd2) * iq0), State(ed0 + (p.xd2 - p.xl) * iq0)
    leak, gap = xq1 - p.xl, ed1 - damper_flux
    mix, damper = (xq1 - p.xd2) / leak, gap + leak * unit.iq
    ed2 = ed1 - mix * gap
    rotor.connect_stator(ed2, d_axis.eq2, p.xd2)

    excess = saturated(hypot(ed2, d_axis.eq2))
    d_axis.connect_field(excess * d_axis.eq2)
    ed1.rate = (ed1 + (p.xq - xq1) * (mix / leak * damper - unit.iq) + excess * q_share * ed2) / -tq1
    damper_flux.rate = damper / p.tq2


MODEL = Model(
    "GENROU",
    "generator",
    "td1 td2 tq1 tq2 h d xd xq xd1 xq1 xd2 xl s10 s12",
    "h, xd, xq, xd1 xd2 xl, xq1, td1, td2, tq1, tq2",
    equations,
    optional_from="s10",
)
