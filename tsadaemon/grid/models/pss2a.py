"""PSS2A: IEEE 421.5's stabiliser with two inputs, which mostly make the integral of accelerating power."""

from tsadaemon.errors import InputError
from tsadaemon.grid.engine.signals import Value
from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.blocks import lag, lead_lag, limit, washout
from tsadaemon.grid.models.stabiliser import two_inputs

_MOST_POLES = 8  # of the ramp-tracking filter, as in PSS/E


def equations(p: Parameters, unit: Unit) -> None:
    unit.vs.connect(limit(compensated(p, *two_inputs(p, unit)), p.vstmin, p.vstmax))


def compensated(p: Parameters, first: Value, second: Value) -> Value:
    """From the two inputs to the second lead-lag's output."""
    first = lag(_washed_out(first, p.tw1, p.tw2), p.t6)
    second = p.ks2 * lag(_washed_out(second, p.tw3, p.tw4), p.t7)
    signal = p.ks1 * (_ramp_tracking(p, first + p.ks3 * second) - second)
    return lead_lag(lead_lag(signal, p.t1, p.t2), p.t3, p.t4)


def _washed_out(signal: Value, *times: Value) -> Value:
    for t in filter(None, times):
        signal = washout(signal, t, t)
    return signal


def _ramp_tracking(p: Parameters, signal: Value) -> Value:
    """[(1 + sT8) / (1 + sT9)^M]^N."""
    m, n = p.in_file["m"], p.in_file["n"]
    if m not in range(_MOST_POLES + 1) or n not in range(_MOST_POLES + 1) or m * n > _MOST_POLES:
        raise InputError(f"M and N must be whole numbers whose product is at most {_MOST_POLES}")
    for pole in range(int(m * n)):
        signal = lag(signal, p.t9) if pole % m else lead_lag(signal, p.t8, p.t9)
    return signal


SHARED_VALUES = "mode1 remote_bus1 mode2 remote_bus2 m n tw1 tw2 t6 tw3 tw4 t7 ks2 ks3 t8 t9 ks1 t1 t2 t3 t4"
MODEL = Model("PSS2A", "stabiliser", f"{SHARED_VALUES} vstmax vstmin", "ks1", equations)
