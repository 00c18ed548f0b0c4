"""Timers and latches. A condition holds while its signal is above zero."""

from tsadaemon.grid.engine.device import Terminal
from tsadaemon.grid.engine.signals import STEP_S, Held, Value, at_start, if_positive, maximum, minimum

# A setting that the start lies beyond is moved this far past it, so that an undisturbed run stays flat.
_CLEARANCE_PU = 0.01


def below(v: Value, setting: Value) -> Value:
    return minimum(setting, at_start(v) - _CLEARANCE_PU) - v


def above(v: Value, setting: Value) -> Value:
    return v - maximum(setting, at_start(v) + _CLEARANCE_PU)


def time_while(condition: Value) -> Value:
    """For how long it has held without a break."""
    elapsed = Held(0.0)
    elapsed.next = if_positive(condition, elapsed + STEP_S, 0.0)
    return elapsed


def lasted(condition: Value, delay_s: Value) -> Value:
    """The condition that another has held for the delay. A latch that it sets acts at the nearest step."""
    return minimum(condition, time_while(condition) + 1.5 * STEP_S - delay_s)


def latch(set_by: Value, reset_by: Value = 0.0) -> Value:
    """1 once set, and 0 at the start and once reset. Setting wins."""
    state = Held(0.0)
    state.next = if_positive(set_by, 1.0, if_positive(reset_by, 0.0, state))
    return state


def ramp(u: Value, zero_at: Value, one_at: Value) -> Value:
    """From 0 to 1 along a straight line, and level beyond. Where the two points meet, a step."""
    return minimum(maximum((u - zero_at) / maximum(one_at - zero_at, 1e-3), 0.0), 1.0)


def open_breaker(terminal: Terminal, condition: Value, pickup_s: Value, breaker_s: Value) -> Value:
    """A definite-time relay and its breaker, which is 1 once open. From then on, no current flows."""
    opened = latch(lasted(condition, pickup_s))
    if breaker_s:
        opened = latch(lasted(opened, breaker_s))
    for emf, v in ((terminal.emf_real, terminal.v_real), (terminal.emf_imag, terminal.v_imag)):
        emf.connect(if_positive(opened, v, emf.inputs[0]))
    return opened
