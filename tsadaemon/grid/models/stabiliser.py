"""What stabilisers share: their choice of input, and their cut-out at abnormal voltages."""

import math

from tsadaemon.errors import InputError
from tsadaemon.grid.engine.signals import Value, if_positive, maximum
from tsadaemon.grid.engine.unit import Parameters, Unit
from tsadaemon.grid.models.blocks import lag, washout

_TRANSDUCER_S = 0.03  # of the inputs that are rates: a network's phasors jump


def stabiliser_input(unit: Unit, code: float, remote_bus: float) -> Value:
    if code in (2, 5, 6) and remote_bus not in (0, unit.bus_number):
        raise InputError(f"an input from another bus ({remote_bus:g}) is not supported")
    inputs: list[Value] = [
        0.0,
        unit.speed,
        _bus_frequency(unit),
        electrical_power(unit),
        unit.pm - unit.torque,
        unit.v,
        washout(unit.v, 1.0, _TRANSDUCER_S),
    ]
    if code not in range(len(inputs)):
        raise InputError(f"{code:g} is not an input code: they run from 1 to 6")
    return inputs[int(code)]


def two_inputs(p: Parameters, unit: Unit) -> list[Value]:
    return [stabiliser_input(unit, p.in_file[f"mode{k}"], p.in_file[f"remote_bus{k}"]) for k in "12"]


def electrical_power(unit: Unit) -> Value:
    """At the terminals."""
    return unit.vd * unit.id + unit.vq * unit.iq


def cut_out(output: Value, v: Value, below: Value, above: Value) -> Value:
    """A threshold of zero is none."""
    if above:
        output = if_positive(v - above, 0.0, output)
    return if_positive(below - v, 0.0, output) if below else output


def _bus_frequency(unit: Unit) -> Value:
    """Per unit above nominal: how fast the filtered voltage turns."""
    real, imag = lag(unit.v_real, _TRANSDUCER_S), lag(unit.v_imag, _TRANSDUCER_S)
    turning = (unit.v_imag * real - unit.v_real * imag) / maximum(real * real + imag * imag, 0.01)
    return turning / (_TRANSDUCER_S * math.tau * unit.nominal_hz)
