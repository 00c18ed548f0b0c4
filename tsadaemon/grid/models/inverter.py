"""An inverter plant, as the signals that its models share: converter, electrical control and plant control.

Currents are in the frame of the terminal voltage: ip carries active power, and iq reactive power to the grid.
"""

import math

from tsadaemon.grid.case import Case, Machine
from tsadaemon.grid.engine.device import Device, Terminal
from tsadaemon.grid.engine.signals import (
    Sampled,
    State,
    Value,
    Wire,
    at_start,
    atan2,
    cos_sin,
    hypot,
    maximum,
)

# The generic models turn their current with the voltage at once. A voltage near zero has no angle to follow,
# so below this one the angle comes more and more from a phase-locked loop, which then stands almost still.
_FOLLOWED_FROM_PU = 0.5
_LOOP_S, _FREQUENCY_FILTER_S = 0.02, 0.02
# Of the Norton source. Any would give the same solution; this one finds it in few passes.
_SOURCE_REACTANCE_PU = 1.0


class Inverter(Device):
    """Per unit on its own base. Each model connects its own wires."""

    def __init__(self, case: Case, machine: Machine) -> None:
        super().__init__(int(case.bus_numbers[machine.bus]), case.nominal_hz)
        self._case, self._rating = case, machine.rating
        self.p_start = at_start(self.v_real * self.i_real_start + self.v_imag * self.i_imag_start)
        self.q_start = at_start(self.v_imag * self.i_real_start - self.v_real * self.i_imag_start)
        # From the converter: what it gives, and the commands that it starts with.
        self.p, self.q, self.ip_start, self.iq_start = Wire(), Wire(), Wire(), Wire()
        # From the electrical control; constant without one. It says what references it starts with.
        self.ip_command, self.iq_command = Wire(self.ip_start), Wire(self.iq_start)
        self.p_order, self.voltage_dip = Wire(self.p_start), Wire(0.0)
        self.p_reference_start, self.q_reference_start = Wire(self.p_start), Wire(self.q_start)
        # From the plant control. With local voltage control, `q_reference` is a voltage.
        self.p_reference, self.q_reference = Wire(self.p_reference_start), Wire(self.q_reference_start)
        # From a wind turbine's models; constant without them. Its torque control takes over `p_wanted`.
        self.p_wanted, self.wind_power = Wire(self.p_reference), Wire(self.p_start)
        self.speed_start, self.pitch_start = Wire(1.0), Wire(0.0)
        self.generator_speed, self.turbine_speed = Wire(self.speed_start), Wire(self.speed_start)
        self.speed_reference, self.pitch = Wire(self.speed_start), Wire(self.pitch_start)

    def drive(self, ip: Value, iq: Value) -> None:
        """Send these currents into the grid."""
        angle, speed = State(atan2(self.v_imag, self.v_real)), State(0.0)
        cos, sin = cos_sin(angle)
        angle.rate = Sampled(self.v_imag * cos - self.v_real * sin) / _LOOP_S
        speed.rate = (angle.rate / (math.tau * self.nominal_hz) - speed) / _FREQUENCY_FILTER_S
        self.angle.connect(angle)
        self.speed.connect(speed)
        held = 2.0 * maximum(_FOLLOWED_FROM_PU - self.v, 0.0)
        real, imag = self.v_real + held * cos, self.v_imag + held * sin
        scale = 1.0 / maximum(hypot(real, imag), 1e-3)
        real, imag = real * scale, imag * scale
        self.inject(ip * real + iq * imag, ip * imag - iq * real, 0.0, _SOURCE_REACTANCE_PU)
        self.p.connect(self.v * ip)
        self.q.connect(self.v * iq)

    def watched(self, bus_number: float) -> Terminal:
        """Another bus; or the plant's own, for 0 and for a bus that is out of service."""
        return self.terminal_at(int(bus_number)) if bus_number in self._case.bus_numbers else self

    def flow(self, from_bus: float, to_bus: float) -> tuple[Value, Value, Terminal]:
        """The power that enters a branch, and the end where it does. With no branch, the plant's own."""
        case = self._case
        if from_bus not in case.bus_numbers or to_bus not in case.bus_numbers:
            return self.p, self.q, self
        near, far = case.bus_index(int(from_bus)), case.bus_index(int(to_bus))
        if not (circuits := case.circuits_between(near, far)):
            return self.p, self.q, self
        end = int(case.ends[circuits[0], 1] == near)
        ends = self.watched(from_bus), self.watched(to_bus)
        i_real: Value = 0.0
        i_imag: Value = 0.0
        for y, at in zip(
            case.admittances[circuits[0], end, [end, 1 - end]] / self._rating, ends, strict=True
        ):
            g, b = self.parameter(y.real), self.parameter(y.imag)
            i_real, i_imag = i_real + g * at.v_real - b * at.v_imag, i_imag + g * at.v_imag + b * at.v_real
        v_real, v_imag = ends[0].v_real, ends[0].v_imag
        return Sampled(v_real * i_real + v_imag * i_imag), Sampled(v_imag * i_real - v_real * i_imag), ends[0]
