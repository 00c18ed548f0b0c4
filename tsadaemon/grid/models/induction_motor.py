"""An induction motor with one or two cages, in the network's frame (the third- and fifth-order models).

I = (V - E) / (R + jX''),  where E is the sum of the cages' Ek
dEk/dt = -j w0 s Ek - (Ek - j Xk I) / Tk
2H ds/dt = Tm - Re(E I*)

With two cages, X1 = X - X' and X2 = X' - X'', and Tk are the open-circuit time constants. The motor stalls
when its slip s reaches 1.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tsadaemon.grid.engine.device import Device
from tsadaemon.grid.engine.signals import STEP_S, State, Value, at_start, maximum, minimum, sqrt
from tsadaemon.grid.models.phasor import ONE, ZERO, Phasor, drawn_at_start, voltage_of

_MOST_LOADING = 0.8  # of the power at which it would pull out: beyond that it has no steady state to keep
_START_ROUNDS = 3


class Cage(NamedTuple):
    reactance: Value
    t_open_s: Value


class Motor:
    """Per unit on its own base. It starts at the slip that draws `power` at the voltage `v_start`.

    `stator` is R + jX''. `saturation` gives Se from |E|, which adds -Se E1 / T1 to the first cage's rate.
    """

    def __init__(
        self,
        nominal_hz: float,
        stator: Phasor,
        cages: Sequence[Cage],
        v_start: Phasor,
        power: Value,
        saturation: Callable[[Value], Value] | None = None,
    ) -> None:
        self._w0, self._cages, self.admittance = math.tau * nominal_hz, cages, stator.inverse()
        conductance = power / v_start.dot(v_start)
        slip: Value = 0.0
        se: Value = 0.0
        # The slip follows from the first cage, with the second and the saturation from the last round.
        for _ in range(_START_ROUNDS if saturation or len(cages) > 1 else 1):
            series = sum(self._impedances(slip, se)[1:], stator)
            turns = _turns_to_draw(conductance, series, cages[0].reactance / (1.0 + se))
            slip = turns * (1.0 + se) / (self._w0 * cages[0].t_open_s)
            impedances, se_start = self._impedances(slip, se), se
            self.current_start = (v_start / sum(impedances, stator)).at_start()
            se = saturation((sum(impedances, ZERO) * self.current_start).size()) if saturation else 0.0

        starts = [impedance * self.current_start for impedance in impedances]
        self._emfs = [(State(start.real), State(start.imag)) for start in starts]
        self.slip = State(slip, None, 1.0)
        self.emf = sum((Phasor(*parts) for parts in self._emfs), ZERO)
        self._se: Value = 0.0
        if saturation:
            se = saturation(self.emf.size())
            self._se = se + at_start(se_start - se)

    def run(self, v: Phasor, h: Value, load_torque: Callable[[Value], Value]) -> None:
        """Connect it to this voltage. `load_torque` is a function of the speed, both over their start."""
        current, turning = (v - self.emf) * self.admittance, self._w0 * self.slip
        for k, (cage, (real, imag)) in enumerate(zip(self._cages, self._emfs, strict=True)):
            decay = Phasor((1.0 + (0.0 if k else self._se)) / cage.t_open_s, turning)
            rate = current * Phasor(0.0, cage.reactance / cage.t_open_s) - Phasor(real, imag) * decay
            # At standstill the flux's own mode turns at the grid's frequency, and dies away within cycles.
            # This divisor spares it a shorter step, keeps every steady state, and is 1 at a running slip.
            rate /= Phasor(1.0, self.slip * turning * STEP_S)
            real.rate, imag.rate = rate.real, rate.imag
        torque, speed = self.emf.dot(current), (1.0 - self.slip) / at_start(1.0 - self.slip)
        self.slip.rate = (at_start(torque) * load_torque(speed) - torque) / (2.0 * h)

    def _impedances(self, slip: Value, se: Value) -> list[Phasor]:
        """Each cage's Ek / I in the steady state."""
        return [
            Phasor(0.0, cage.reactance) / (ONE + Phasor(0.0 if k else se, self._w0 * slip * cage.t_open_s))
            for k, cage in enumerate(self._cages)
        ]


def _turns_to_draw(conductance: Value, series: Phasor, cage: Value) -> Value:
    """The u = w0 s T at which 1 / (series + j cage / (1 + ju)) has this real part: a quadratic's root."""
    r, x = series.real, series.imag + cage
    g = minimum(conductance, _MOST_LOADING * (0.5 * cage + r) / (r * r + x * series.imag))
    a, b, c = g * series.dot(series) - r, cage * (1.0 - 2.0 * g * r), g * (r * r + x * x) - r
    return 2.0 * c / (b + sqrt(maximum(b * b - 4.0 * a * c, 0.0)))


def single_cage_motor(
    device: Device, r: Value, x: Value, x_transient: Value, t_open_s: Value, h: Value, constant_torque: Value
) -> None:
    """The motor of `--loads`. Part of its load's torque is constant, and the rest goes with speed squared."""
    v, cages = voltage_of(device), [Cage(x - x_transient, t_open_s)]
    motor = Motor(device.nominal_hz, Phasor(r, x_transient), cages, v, v.dot(drawn_at_start(device)))
    motor.run(v, h, lambda speed: constant_torque + (1.0 - constant_torque) * speed * speed)
    device.connect_source(motor.emf.real, motor.emf.imag, r, x_transient)
