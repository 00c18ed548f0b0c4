"""What all synchronous machines share: the swing equation, the stator, and the field with its damper."""

import math

from tsadaemon.errors import InputError
from tsadaemon.grid.engine.signals import Sampled, State, Value, at_start, atan2, cos_sin, maximum
from tsadaemon.grid.engine.unit import Parameters, Unit

_LEAST_SPEED = 0.1  # a rotor that has slipped and stalls must not divide by zero


def emf_at_start(unit: Unit, x: Value) -> tuple[Value, Value]:
    """The voltage behind ra + jx before the run, in the network's frame."""
    real = unit.v_real + unit.ra * unit.i_real_start - x * unit.i_imag_start
    imag = unit.v_imag + unit.ra * unit.i_imag_start + x * unit.i_real_start
    return at_start(real), at_start(imag)


class Rotor:
    """The swing equation, as PSS/E has it: 2H dw/dt = (Pm - D (w - 1)) / w - Te.

    The `classical` machine leaves out the division by w. The q axis starts along the voltage behind `x_axis`.
    Speed is left out of the stator's equations.
    """

    def __init__(self, p: Parameters, unit: Unit, x_axis: Value, classical: bool = False) -> None:
        self.unit = unit
        real, imag = emf_at_start(unit, x_axis)
        angle, speed = State(atan2(imag, real)), State(0.0)
        angle.rate = math.tau * unit.nominal_hz * speed
        if p.h:  # no inertia is how files write an infinite bus
            power = unit.pm - p.d * speed
            driving = power if classical else power / maximum(1.0 + speed, _LEAST_SPEED)
            speed.rate = (driving - unit.torque) / (2.0 * p.h)
        self.cos, self.sin = cos_sin(angle)
        unit.angle.connect(angle)
        unit.speed.connect(speed)
        unit.pm_start.connect(at_start(unit.torque))

    def to_dq(self, real: Value, imag: Value) -> tuple[Value, Value]:
        return real * self.sin - imag * self.cos, real * self.cos + imag * self.sin

    def connect_stator(self, ed: Value, eq: Value, x: Value) -> None:
        unit = self.unit
        vd, vq = map(Sampled, self.to_dq(unit.v_real, unit.v_imag))
        square = unit.ra * unit.ra + x * x
        g, b = unit.ra / square, x / square
        across_d, across_q = ed - vd, eq - vq
        unit.vd.connect(vd)
        unit.vq.connect(vq)
        unit.id.connect(g * across_d + b * across_q)
        unit.iq.connect(g * across_q - b * across_d)
        unit.torque.connect(ed * unit.id + eq * unit.iq)
        unit.connect_source(ed * self.sin + eq * self.cos, eq * self.sin - ed * self.cos, unit.ra, x)


class DirectAxis:
    """The field winding and one damper, starting with `eq2_start` behind the subtransient reactance.

    T'do dE'q/dt = Efd - Ifd, and T''do dpsi/dt = E'q - psi - (X'd - XL) Id, where psi is the damper's flux.
    """

    def __init__(self, p: Parameters, rotor: Rotor, eq2_start: Value) -> None:
        filed = p.in_file
        if not filed["xd2"] or filed["xl"] in (filed["xd1"], filed.get("xq1")):
            raise InputError("X'' must be above zero, and XL below X'd and X'q")
        self._p, self._unit = p, rotor.unit
        id0, _ = rotor.to_dq(rotor.unit.i_real_start, rotor.unit.i_imag_start)
        self.eq1, damper_flux = (
            State(eq2_start + (p.xd1 - p.xd2) * id0),
            State(eq2_start - (p.xd2 - p.xl) * id0),
        )
        leak, gap = p.xd1 - p.xl, self.eq1 - damper_flux
        mix, damper = (p.xd1 - p.xd2) / leak, gap - leak * rotor.unit.id
        damper_flux.rate = damper / p.td2
        self.eq2 = self.eq1 - mix * gap
        self._unsaturated = self.eq1 + (p.xd - p.xd1) * (rotor.unit.id + mix / leak * damper)

    def connect_field(self, saturation: Value) -> None:
        """`saturation` is the further field current that the iron takes."""
        current = self._unsaturated + saturation
        self.eq1.rate = (self._unit.efd - current) / self._p.td1
        self._unit.field_current.connect(current)
        self._unit.efd_start.connect(at_start(current))
