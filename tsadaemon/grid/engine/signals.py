"""Signals: arithmetic on them records a graph, which `codegen` turns into machine code."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

Value: TypeAlias = "Signal | float"


class Signal:
    """The result of `operation` on `inputs`. A leaf's `label` says which input or parameter it is."""

    def __init__(self, operation: str, *inputs: Value, label: Any = None) -> None:
        self.operation, self.inputs, self.label = operation, inputs, label

    # Parameters that are zero in the file arrive as plain zeros, so their terms vanish here.
    def __add__(self, other: Value) -> Value:
        return Signal("add", self, other) if other else self

    def __sub__(self, other: Value) -> Value:
        return Signal("subtract", self, other) if other else self

    def __rsub__(self, other: Value) -> Value:
        return Signal("subtract", other, self)

    def __mul__(self, other: Value) -> Value:
        if other == 1:
            return self
        return Signal("multiply", self, other) if other else 0.0

    def __truediv__(self, other: Value) -> Value:
        # A parameter's reciprocal is then taken once, not at every step.
        return self * (1.0 / other)

    def __rtruediv__(self, other: Value) -> Value:
        return Signal("divide", other, self) if other else 0.0

    def __neg__(self) -> Value:
        return 0.0 - self

    __radd__ = __add__
    __rmul__ = __mul__


class State(Signal):
    """An integrator: give it a `rate`. It stays within its limits, which widen to hold its start."""

    def __init__(self, start: Value, low: "Value | None" = None, high: "Value | None" = None) -> None:
        super().__init__("state")
        self.start = start
        self.rate: Value = 0.0
        self.low = None if low is None else widened(low, start, minimum)
        self.high = None if high is None else widened(high, start, maximum)


class Held(Signal):
    """A timer or a latch: it changes once a step, to its `next` value."""

    def __init__(self, start: Value) -> None:
        super().__init__("held")
        self.start = start
        self.next: Value = self


class Sampled(Signal):
    """A smooth function of the network's voltages. It is computed once a step, and keeps its last slope."""

    def __init__(self, source: Value) -> None:
        super().__init__("sampled", source)


class Wire(Signal):
    """A signal that is used before it is defined: `connect` it later."""

    def __init__(self, default: Value = 0.0) -> None:
        super().__init__("wire", default)

    def connect(self, source: Value) -> None:
        self.inputs = (source,)


class Feedback(Wire):
    """A wire that closes a loop. Its start is given, since the blocks around the loop start from it."""

    def __init__(self, start: Value) -> None:
        super().__init__(start)
        self.start = start


STEP_S = Signal("step")  # the length of the grid's present step


def _function(operation: str, on_numbers: Callable[..., float]) -> Callable[..., Value]:
    def apply(*inputs: Value) -> Value:
        if any(isinstance(value, Signal) for value in inputs):
            return Signal(operation, *inputs)
        return float(on_numbers(*inputs))

    return apply


at_start = _function("at_start", float)  # a signal's value in the steady state before the run
minimum = _function("minimum", min)
maximum = _function("maximum", max)
sqrt = _function("sqrt", math.sqrt)
nearest_integer = _function("rint", round)
atan2 = _function("atan2", math.atan2)  # slow: for start values
_binary_exponent = _function("binary_exponent", lambda x: math.frexp(x)[1] - 1)
_two_to_the = _function("two_to_the", lambda whole: 2.0**whole)
if_positive = _function("if_positive", lambda test, then, otherwise: then if test > 0 else otherwise)


def widened(bound: Value, u: Value, outer: Callable[..., Value]) -> Value:
    """A limit, shifted by as much as `u` starts beyond it. It may still follow the terminal voltage."""
    return bound + at_start(outer(u - bound, 0.0))


def hypot(a: Value, b: Value) -> Value:
    return sqrt(a * a + b * b)


def exp(x: Value) -> Value:
    """2^n e^r, with r small enough for a Taylor series: a library's exponential is not vectorised."""
    x = minimum(maximum(x, -80.0), 80.0)  # single precision ends soon after
    whole = nearest_integer(x / math.log(2))
    rest = x - whole * math.log(2)
    series: Value = 0.0
    for order in range(7, -1, -1):
        series = series * rest + 1 / math.factorial(order)
    return series * _two_to_the(whole)


def log(x: Value) -> Value:
    """n ln 2 + 2 artanh((m - 1) / (m + 1)), for x = m 2^n above zero with m near 1."""
    whole = _binary_exponent(x * math.sqrt(2))
    near_one = x * _two_to_the(-whole)
    ratio = (near_one - 1.0) / (near_one + 1.0)
    series: Value = 0.0
    for order in range(9, 0, -2):
        series = series * ratio * ratio + 2 / order
    return series * ratio + whole * math.log(2)


def power(base: Value, exponent: Value) -> Value:
    """For a base above zero."""
    return exp(exponent * log(base))


def cos_sin(angle: Value) -> tuple[Value, Value]:
    """Taylor series of the half angle, exact to single precision: a library's sine is not vectorised."""
    turns = angle / math.tau
    half = (turns - nearest_integer(turns)) * math.pi
    square = half * half
    cos: Value = 0.0
    sin: Value = 0.0
    for order in range(5, -1, -1):
        cos = cos * square + (-1) ** order / math.factorial(2 * order)
        sin = sin * square + (-1) ** order / math.factorial(2 * order + 1)
    sin = sin * half
    twice = sin + sin
    return 1.0 - twice * sin, twice * cos
