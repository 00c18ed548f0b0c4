"""The ZIP load: part constant impedance, part constant current, part constant power.

P = P0 (z v^2 + i v + p),  with v = V / V0 and z + i + p = 1; and likewise Q

No load draws its full current or power from a fault. As in PSS/E, the constant current falls away below
0.5 pu, along an ellipse. The constant power becomes an impedance.
"""

from tsadaemon.grid.engine.device import Device
from tsadaemon.grid.engine.signals import Value, at_start, maximum, sqrt

LOWEST_HELD = 0.7  # the share of its starting voltage below which the constant power is an impedance
FULL_CURRENT_PU = 0.5
# The ellipse's admittance grows without bound towards 0 V, and the network's solution would not settle.
LEAST_CURRENT_PU = 0.1


def zip_load(load: Device, p_current: Value, p_power: Value, q_current: Value, q_power: Value) -> None:
    sag = 1.0 / maximum(load.v / at_start(load.v), LOWEST_HELD)
    per_volt = _current_per_volt(load.v)
    first, second = per_volt / at_start(per_volt) - 1.0, sag * sag - 1.0
    scale_admittance(load, p_current * first + p_power * second, q_current * first + q_power * second)


def _current_per_volt(v: Value) -> Value:
    v = maximum(v, LEAST_CURRENT_PU)
    short = maximum(1.0 - v / FULL_CURRENT_PU, 0.0)
    return sqrt(1.0 - short * short) / v


def scale_admittance(load: Device, more_g: Value, more_b: Value) -> None:
    """The load draws through its starting conductance and susceptance, each made larger by this share."""
    r, x = load.load_impedance()
    # E = -V Z0 (g0 more_g + j b0 more_b), since the network holds the starting admittance already.
    g = r / (r * r + x * x)
    real, imag = (more_b - more_g) * (r * g) - more_b, (more_b - more_g) * (x * g)
    load.connect_source(
        load.v_real * real - load.v_imag * imag, load.v_real * imag + load.v_imag * real, r, x
    )
