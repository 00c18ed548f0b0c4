"""An induction motor with one cage, in the network's frame (the third-order model), which can stall.

I = (V - E') / (R + jX')
dE'/dt = -j w0 s E' - (E' - j (X - X') I) / T'0
2H ds/dt = Tm - Re(E' I*),  with Tm = Tm0 (c + (1 - c) w^2 / w_start^2) and w = 1 - s
"""

import math

from tsadaemon.grid.engine.device import Device
from tsadaemon.grid.engine.signals import STEP_S, State, Value, at_start, maximum, sqrt


def single_cage_motor(
    motor: Device, r: Value, x: Value, x_transient: Value, t_open_s: Value, h: Value, constant_torque: Value
) -> None:
    """It starts at the slip that draws the active power asked of its terminal."""
    v_real, v_imag, w0 = motor.v_real, motor.v_imag, math.tau * motor.nominal_hz
    square, x_mutual = r * r + x_transient * x_transient, x - x_transient
    g, b = r / square, -x_transient / square

    # In the steady state Y = (1 + ju) / (R + jX + ju (R + jX')), with u = w0 s T'0.
    drawn = -(v_real * motor.i_real_start + v_imag * motor.i_imag_start)
    asked = at_start(drawn / (v_real * v_real + v_imag * v_imag))
    qa, qb, qc = asked * square - r, x_mutual * (1.0 - 2.0 * asked * r), asked * (r * r + x * x) - r
    u = 2.0 * qc / (qb + sqrt(maximum(qb * qb - 4.0 * qa * qc, 0.0)))
    z_real, z_imag = r - u * x_transient, x + u * r
    share = x_mutual / (z_real * z_real + z_imag * z_imag)  # E' = j (X - X') V / z
    e_real = State(share * (z_imag * v_real - z_real * v_imag))
    e_imag = State(share * (z_real * v_real + z_imag * v_imag))
    slip = State(u / (w0 * t_open_s), None, 1.0)

    across_real, across_imag = v_real - e_real, v_imag - e_imag
    i_real, i_imag = g * across_real - b * across_imag, g * across_imag + b * across_real
    turning = w0 * slip
    rate_real = turning * e_imag - (e_real + x_mutual * i_imag) / t_open_s
    rate_imag = -turning * e_real - (e_imag - x_mutual * i_real) / t_open_s
    e_real.rate, e_imag.rate = within_step(rate_real, rate_imag, slip, turning)

    torque, speed = e_real * i_real + e_imag * i_imag, (1.0 - slip) / at_start(1.0 - slip)
    driven = at_start(torque) * (constant_torque + (1.0 - constant_torque) * speed * speed)
    slip.rate = (driven - torque) / (2.0 * h)
    motor.connect_source(e_real, e_imag, r, x_transient)


def within_step(real: Value, imag: Value, slip: Value, turning: Value) -> tuple[Value, Value]:
    """A rotor flux's rate, slowed so that a stalled motor needs no shorter step than a running one.

    At standstill the flux's own mode turns at the grid's frequency, and dies away within cycles. Dividing
    the rate by 1 + j s (w0 s) h keeps every steady state, and changes next to nothing at a running slip.
    """
    lag = slip * turning * STEP_S
    scale = 1.0 / (1.0 + lag * lag)
    return (real + lag * imag) * scale, (imag - lag * real) * scale
