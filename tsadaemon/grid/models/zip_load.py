"""The ZIP load: part constant impedance, part constant current, part constant power.

P = P0 (z v^2 + i v + p),  with v = V / V0 and z + i + p = 1; and likewise Q
"""

from tsadaemon.grid.engine.device import Device
from tsadaemon.grid.engine.signals import Value, at_start, maximum

# Below this share of its starting voltage a load is an impedance: none draws full power from a fault.
LOWEST_HELD = 0.7


def zip_load(load: Device, p_current: Value, p_power: Value, q_current: Value, q_power: Value) -> None:
    sag = 1.0 / maximum(load.v / at_start(load.v), LOWEST_HELD)
    first, second = sag - 1.0, sag * sag - 1.0
    scale_admittance(load, p_current * first + p_power * second, q_current * first + q_power * second)


def scale_admittance(load: Device, more_g: Value, more_b: Value) -> None:
    """The load draws through its starting conductance and susceptance, each made larger by this share."""
    r, x = load.load_impedance()
    # E = -V Z0 (g0 more_g + j b0 more_b), since the network holds the starting admittance already.
    g = r / (r * r + x * x)
    real, imag = (more_b - more_g) * (r * g) - more_b, (more_b - more_g) * (x * g)
    load.connect_source(
        load.v_real * real - load.v_imag * imag, load.v_real * imag + load.v_imag * real, r, x
    )
