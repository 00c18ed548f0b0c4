"""What stabilisers share: their choice of input, and their cut-out at abnormal voltages."""

import math

from tsadaemon.errors import InputError
from tsadaemon.grid.engine.device import Terminal
from tsadaemon.grid.engine.signals import Value, if_positive, maximum
from tsadaemon.grid.engine.unit import Parameters, Unit
from tsadaemon.grid.models.blocks import lag, washout

_TRANSDUCER_S = 0.03  # of the inputs that are rates: a network's phasors jump


def stabiliser_input(unit: Unit, code: float, remote_bus: float) -> Value:
    if code not in range(7):
        raise InputError(f"{code:g} is not an input code: they run from 1 to 6")
    if code in (2, 5, 6):
        bus = unit.terminal_at(int(remote_bus))
        return {2: _frequency(bus, unit.nominal_hz), 5: bus.v, 6: washout(bus.v, 1.0, _TRANSDUCER_S)}[
            int(code)
        ]
    of_the_machine: dict[float, Value] = {1: unit.speed, 3: electrical_power(unit), 4: unit.pm - unit.torque}
    return of_the_machine.get(code, 0.0)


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


def _frequency(bus: Terminal, nominal_hz: float) -> Value:
    """Per unit above nominal: how fast the filtered voltage turns."""
    real, imag = lag(bus.v_real, _TRANSDUCER_S), lag(bus.v_imag, _TRANSDUCER_S)
    turning = (bus.v_imag * real - bus.v_real * imag) / maximum(real * real + imag * imag, 0.01)
    return turning / (_TRANSDUCER_S * math.tau * nominal_hz)
