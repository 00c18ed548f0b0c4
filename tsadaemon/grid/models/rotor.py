"""What all synchronous machines share: the swing equation, and the stator behind one reactance."""

import math

from tsadaemon.grid.engine.signals import State, Value, at_start, atan2, cos_sin
from tsadaemon.grid.engine.unit import Parameters, Unit


def emf_at_start(unit: Unit, x: Value) -> tuple[Value, Value]:
    """The voltage behind ra + jx before the run, in the network's frame."""
    real = unit.v_real + unit.ra * unit.i_real_start - x * unit.i_imag_start
    imag = unit.v_imag + unit.ra * unit.i_imag_start + x * unit.i_real_start
    return at_start(real), at_start(imag)


class Rotor:
    """Its q axis starts along the voltage behind `x_axis`. Speed is left out of the stator's equations."""

    def __init__(self, p: Parameters, unit: Unit, x_axis: Value) -> None:
        self.unit = unit
        real, imag = emf_at_start(unit, x_axis)
        angle, speed = State(atan2(imag, real)), State(0.0)
        angle.rate = math.tau * unit.nominal_hz * speed
        speed.rate = (unit.pm - unit.torque - p.d * speed) / (2.0 * p.h)
        self.cos, self.sin = cos_sin(angle)
        unit.angle.connect(angle)
        unit.speed.connect(speed)
        unit.pm_start.connect(at_start(unit.torque))

    def to_dq(self, real: Value, imag: Value) -> tuple[Value, Value]:
        return real * self.sin - imag * self.cos, real * self.cos + imag * self.sin

    def connect_stator(self, ed: Value, eq: Value, x: Value) -> None:
        unit = self.unit
        vd, vq = self.to_dq(unit.v_real, unit.v_imag)
        square = unit.ra * unit.ra + x * x
        g, b = unit.ra / square, x / square
        across_d, across_q = ed - vd, eq - vq
        unit.id.connect(g * across_d + b * across_q)
        unit.iq.connect(g * across_q - b * across_d)
        unit.torque.connect(ed * unit.id + eq * unit.iq)
        unit.emf_real.connect(ed * self.sin + eq * self.cos)
        unit.emf_imag.connect(eq * self.sin - ed * self.cos)
        unit.x_source.connect(x)
