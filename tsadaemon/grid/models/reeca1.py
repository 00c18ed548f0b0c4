"""REECA1: the electrical control of a wind or solar plant (WECC's REEC_A).

It supports the voltage only in a dip and just after. Its current limits depend on the voltage, which is how
files describe momentary cessation.
"""

from tsadaemon.grid.engine.signals import STEP_S, Held, Value, if_positive, maximum, minimum
from tsadaemon.grid.engine.unit import Model, Parameters
from tsadaemon.grid.models.blocks import level_curve
from tsadaemon.grid.models.electrical_control import NO_LIMIT, ElectricalControl
from tsadaemon.grid.models.inverter import Inverter


def equations(p: Parameters, plant: Inverter) -> None:
    control = ElectricalControl(p, plant)
    since_dip_s = Held(NO_LIMIT)
    since_dip_s.next = if_positive(control.dip, 0.0, since_dip_s + STEP_S)

    # After a dip, a positive THLD holds the added current at IQFRZ, and a negative one keeps the support on.
    after_dip: Value = 0.0
    if p.in_file["iq_hold_s"] > 0:
        after_dip = if_positive(p.iq_hold_s - since_dip_s, p.iqfrz, 0.0)
    elif p.iq_hold_s:
        after_dip = if_positive(-p.iq_hold_s - since_dip_s, control.support, 0.0)

    def ip_limit(left: Value) -> Value:
        most = minimum(left, _voltage_dependent_limit(p, "p", control.v))
        if not p.thld2:
            return most
        in_dip = Held(most)
        in_dip.next = if_positive(control.dip, most, in_dip)
        return if_positive(control.dip, most, if_positive(p.thld2 - since_dip_s, in_dip, most))

    control.command(
        plant.p_wanted * (plant.generator_speed if p.in_file["pflag"] else 1.0),
        if_positive(control.dip, control.support, after_dip),
        _voltage_dependent_limit(p, "q", control.v),
        ip_limit,
        p.vbias,
    )


def _voltage_dependent_limit(p: Parameters, axis: str, v: Value) -> Value:
    """VDL1 or VDL2: straight between its points, and level beyond. Zeros after the first point end it."""
    points: list[tuple[Value, Value]] = []
    for names in ((f"v{axis}{k}", f"i{axis}{k}") for k in range(1, 5)):
        volts, current = (getattr(p, name) for name in names)
        if points and not (volts or current):
            break
        points.append((volts, current))
    if len(points) < 2:
        return points[0][1] or NO_LIMIT
    return maximum(level_curve(v, points), 0.0)


MODEL = Model(
    "REECA1",
    "electrical control",
    "remote_bus pfflag vflag qflag pflag pqflag vdip vup trv dbd1 dbd2 kqv iqh1 iql1 vref0 iqfrz "
    "iq_hold_s thld2 tp qmax qmin vmax vmin kqp kqi kvp kvi vbias tiq dpmax dpmin pmax pmin imax tpord "
    "vq1 iq1 vq2 iq2 vq3 iq3 vq4 iq4 vp1 ip1 vp2 ip2 vp3 ip3 vp4 ip4",
    "kqv, imax",
    equations,
    plant=Inverter,
)
