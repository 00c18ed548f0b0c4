"""What a device's signal graph holds, sorted for the compiler; and the same graph worked out by NumPy."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tsadaemon.arrays import Floats
from tsadaemon.grid.engine.device import Device
from tsadaemon.grid.engine.signals import Feedback, Held, Signal, State, Value

_VARYING = ("state", "held", "voltage", "step")


class Graph:
    """A plant's angle and speed are its first two states."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.emfs: list[Value] = [part for t in device.terminals for part in (t.emf_real, t.emf_imag)]
        self._constant: dict[Signal, bool] = {}
        # What a step must compute: all that the EMFs and the plant's own outputs come to depend on.
        outputs = [device.angle, device.speed, *self.emfs, device.connected, device.field_voltage]
        running = _reached(outputs, lambda s: () if self.is_constant(s) else [*s.inputs, *_law_of(s)])
        self.states = [signal for signal in running if isinstance(signal, State)]
        self.held = [signal for signal in running if isinstance(signal, Held)]
        laws = [value for state in self.states for value in _law_of(state)]
        within = _reached([*laws, *self.emfs], lambda s: () if self._ends_step(s) else s.inputs)
        self.sampled = [
            s for s in within if s.operation in ("sampled", "voltage") and not self.is_constant(s)
        ]
        direct = _reached(self.emfs, lambda s: () if self.is_constant(s) else s.inputs)
        self.follows_voltage = any(signal.operation == "voltage" for signal in direct)

    def is_constant(self, value: Value) -> bool:
        if not isinstance(value, Signal) or value.operation == "at_start":
            return True
        if value not in self._constant:
            fixed = value.operation not in _VARYING and all(map(self.is_constant, value.inputs))
            self._constant[value] = fixed
        return self._constant[value]

    def _ends_step(self, signal: Signal) -> bool:
        return signal.operation == "sampled" or self.is_constant(signal)


def _law_of(signal: Signal) -> list[Value]:
    """What moves a state, or a held value."""
    if isinstance(signal, State):
        return [value for value in (signal.rate, signal.low, signal.high) if value is not None]
    return [signal.next] if isinstance(signal, Held) else []


def _reached(outputs: Iterable[Value], sources_of: Callable[[Signal], Iterable[Value]]) -> list[Signal]:
    """Nearest first."""
    seen: dict[Signal, None] = {}
    queue = list(outputs)
    for value in queue:
        if isinstance(value, Signal) and value not in seen:
            seen[value] = None
            queue += sources_of(value)
    return list(seen)


def shape_of(device: Device) -> tuple[Any, ...]:
    """The whole graph, breadth first. Devices that differ only in their parameters' values have one shape."""
    places: dict[Signal, int] = {}
    queue: list[Value | None] = [device.angle, device.speed, device.connected, device.field_voltage]
    shape: list[Any] = [device.has_rotor, len(device.inputs)]
    for terminal in device.terminals:
        queue += [terminal.emf_real, terminal.emf_imag, terminal.r_source, terminal.x_source]
        shape.append(terminal.first_input)
    for value in queue:
        if not isinstance(value, Signal):
            shape.append(value)
        elif value in places:
            shape.append((places[value],))
        else:
            places[value] = len(places)
            shape.append((value.operation, value.label, isinstance(value, Feedback)))
            queue += value.inputs
            if isinstance(value, State):
                queue += [value.start, value.rate, value.low, value.high]
            elif isinstance(value, Held):
                queue += [value.start, value.next]
            elif isinstance(value, Feedback):
                queue.append(value.start)
    return tuple(shape)


def evaluator(
    leaf: Callable[[Signal], Any], apply: Callable[..., Any], number: Callable[[float], Any]
) -> Callable[[Value], Any]:
    """Works each signal out once. `leaf` supplies a signal's value, or None to have `apply` compute it."""
    done: dict[Signal, Any] = {}

    def evaluate(value: Value) -> Any:
        if not isinstance(value, Signal):
            return number(value)
        if value not in done:
            found = leaf(value)
            if found is None and value.operation in ("wire", "at_start", "sampled"):
                found = evaluate(value.inputs[0])
            done[value] = apply(value.operation, *map(evaluate, value.inputs)) if found is None else found
        return done[value]

    return evaluate


_IN_NUMPY: dict[str, Callable[..., Any]] = {
    "atan2": np.arctan2,
    "if_positive": lambda test, then, otherwise: np.where(test > 0, then, otherwise),
    "binary_exponent": lambda x: np.frexp(x)[1] - 1.0,
    "two_to_the": np.exp2,
}


def numeric(leaf: Callable[[Signal], Any]) -> Callable[[Value], Floats]:
    """An evaluator in double precision, over arrays."""

    def apply(operation: str, *inputs: Floats) -> Any:
        return (_IN_NUMPY.get(operation) or getattr(np, operation))(*inputs)

    return evaluator(leaf, apply, np.float64)
