"""ZIP loads: part constant impedance, part constant current, part constant power.

The network holds each load as the admittance that it starts with. What the load draws less than that
admittance would, at another voltage, is injected back as a current.
"""

from functools import cache

import numpy as np

from tsadaemon.arrays import Floats, Phasors
from tsadaemon.errors import InputError
from tsadaemon.grid.engine.codegen import compile_function
from tsadaemon.grid.engine.signals import Signal, Value, hypot, maximum

# The shares of constant current and of constant power in the active load, then in the reactive load.
LoadMix = tuple[float, float, float, float]
CONSTANT_IMPEDANCE: LoadMix = (0.0, 0.0, 0.0, 0.0)
# Below this share of its starting voltage a load is an impedance: none draws full power from a fault.
LOWEST_HELD = 0.7


def parse_load_mix(text: str | None) -> LoadMix:
    """`Z:I:P`, or `Z:I:P,Z:I:P` for active and reactive power apart, in per cent or any other proportion."""
    try:
        shares = np.array([part.split(":") for part in (text or "1:0:0").split(",")], float)
    except ValueError:
        shares = np.zeros(0)
    if shares.shape not in ((1, 3), (2, 3)) or not (
        (shares >= 0).all() and 0 < shares.sum(1).min() <= shares.sum() < np.inf
    ):
        raise InputError(
            f"loads are three shares, like 40:30:30, or 0:100:0,100:0:0 for P and Q; not {text!r}"
        )
    shares /= shares.sum(1, keepdims=True)
    (_, p_current, p_power), (_, q_current, q_power) = shares[[0, -1]].tolist()
    return p_current, p_power, q_current, q_power


def load_parameters(admittance: Phasors, voltage: Phasors, mix: Floats) -> Phasors:
    """[scenario, load, 3]: what `injection_code` reads, from the loads' starting state."""
    p_current, p_power, q_current, q_power = mix.T[..., None]
    current = admittance.real * p_current + 1j * admittance.imag * q_current
    power = admittance.real * p_power + 1j * admittance.imag * q_power
    return np.stack([current, power, 1 / abs(voltage) + 1j / np.maximum(abs(admittance), 1e-9)], axis=-1)


@cache
def injection_code(pace: float) -> int:
    """Moves a load's injection by `pace` of the way to what its voltage asks, and notes the squared gap."""
    v_real, v_imag = (Signal("voltage", label=k) for k in range(2))
    last_real, last_imag = (Signal("current", label=k) for k in range(2))
    g_current, b_current, g_power, b_power, per_volt, per_size = (
        Signal("parameter", label=k) for k in range(6)
    )

    sag = 1.0 / maximum(hypot(v_real, v_imag) * per_volt, LOWEST_HELD)
    g: Value = g_current * (1.0 - sag) + g_power * (1.0 - sag * sag)
    b: Value = b_current * (1.0 - sag) + b_power * (1.0 - sag * sag)
    gap_real, gap_imag = g * v_real - b * v_imag - last_real, g * v_imag + b * v_real - last_imag
    gap = (gap_real * gap_real + gap_imag * gap_imag) * per_size * per_size
    return compile_function([last_real + pace * gap_real, last_imag + pace * gap_imag, gap])
