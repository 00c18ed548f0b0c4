"""A bus's frequency, as relays, stabilisers and loads measure it: how fast its filtered voltage turns."""

import math

from tsadaemon.grid.engine.device import Device, Terminal
from tsadaemon.grid.engine.signals import Value, maximum
from tsadaemon.grid.models.blocks import lag
from tsadaemon.grid.models.phasor import Phasor, voltage_of

FILTER_S = 0.03  # a network's phasors jump
_SMOOTHING_S = 0.01
_LEAST_PU = 0.1  # a smaller voltage has no angle to speak of


def bus_frequency(bus: Terminal, nominal_hz: float) -> Value:
    """Per unit above nominal. For u = V / |V| turning at dw, u over its filtered self is 1 + j dw T."""
    u = voltage_of(bus) / maximum(bus.v, _LEAST_PU)
    filtered = Phasor(lag(u.real, FILTER_S), lag(u.imag, FILTER_S))
    turning = (u * filtered.conjugate()).imag / maximum(filtered.dot(filtered), 0.5)
    return turning / (FILTER_S * math.tau * nominal_hz)


def load_frequency(load: Device) -> Value:
    """Through a further lag, so that the load's current does not jump with its voltage's angle."""
    return lag(bus_frequency(load, load.nominal_hz), _SMOOTHING_S)
