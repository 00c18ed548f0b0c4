"""GENROU: a round rotor with a field winding, three dampers and quadratic saturation."""

from tsadaemon.grid.engine.signals import State, Value, at_start, hypot
from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.blocks import saturation
from tsadaemon.grid.models.rotor import Rotor, emf_at_start


def equations(p: Parameters, unit: Unit) -> None:
    def saturated(flux: Value) -> Value:
        return saturation(flux, 1.0, p.s10, 1.2, p.s12) / flux

    q_share = (p.xq - p.xl) / (p.xd - p.xl)
    behind = emf_at_start(unit, p.xd2)
    rotor = Rotor(p, unit, p.xd2 + (p.xq - p.xd2) / (1.0 + saturated(hypot(*behind)) * q_share))
    ed0, eq0 = rotor.to_dq(*behind)
    id0, iq0 = rotor.to_dq(unit.i_real_start, unit.i_imag_start)

    eq1, psi_kd = State(eq0 + (p.xd1 - p.xd2) * id0), State(eq0 - (p.xd2 - p.xl) * id0)
    ed1, psi_kq = State(ed0 - (p.xq1 - p.xd2) * iq0), State(ed0 + (p.xd2 - p.xl) * iq0)
    d_leak, q_leak = p.xd1 - p.xl, p.xq1 - p.xl
    d_mix, q_mix = (p.xd1 - p.xd2) / d_leak, (p.xq1 - p.xd2) / q_leak
    d_gap, q_gap = eq1 - psi_kd, ed1 - psi_kq
    eq2, ed2 = eq1 - d_mix * d_gap, ed1 - q_mix * q_gap
    rotor.connect_stator(ed2, eq2, p.xd2)

    excess = saturated(hypot(ed2, eq2))
    d_damper, q_damper = d_gap - d_leak * unit.id, q_gap + q_leak * unit.iq
    field = eq1 + (p.xd - p.xd1) * (unit.id + d_mix / d_leak * d_damper) + excess * eq2
    q_winding = ed1 + (p.xq - p.xq1) * (q_mix / q_leak * q_damper - unit.iq) + excess * q_share * ed2
    eq1.rate = (unit.efd - field) / p.td1
    ed1.rate = q_winding / -p.tq1
    psi_kd.rate = d_damper / p.td2
    psi_kq.rate = q_damper / p.tq2
    unit.field_current.connect(field)
    unit.efd_start.connect(at_start(field))


MODEL = Model(
    "GENROU",
    "generator",
    "td1 td2 tq1 tq2 h d xd xq xd1 xq1 xd2 xl s10 s12",
    "h, xd, xq, xd1 xd2 xl, xq1, td1, td2, tq1, tq2",
    equations,
)
