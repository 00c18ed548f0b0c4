"""Compiles a device into three functions, each of which works on `LANES` scenarios at once.

    start    sets the steady state from the inputs, and writes each terminal's impedance over its current
    advance  moves the states on by one step of the grid, and sets the EMFs for the step's end
    inject   sets the EMFs from the states and the voltages as they are

`advance` is the explicit midpoint method, x += h f(x + h/2 f(x)), in as many substeps as the device's own
time constants need. Within a step, what is sampled from the network keeps the slope of the step before.
Each function takes the device's memory, its first terminal, its other terminals, and the inputs or the clock.
"""

from collections.abc import Callable
from ctypes import c_int64
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from tsadaemon.grid.engine.device import Device
from tsadaemon.grid.engine.graph import Graph, shape_of
from tsadaemon.grid.engine.machine_code import addresses, kept_on_disk
from tsadaemon.grid.engine.signals import Feedback, Held, Signal, State, Value
from tsadaemon.grid.engine.vector_code import INTEGER, VECTOR, Writer, number

# The rows of a terminal: voltage, then EMF, each as real and imaginary part.
VOLTAGE, EMF, TERMINAL_ROWS = 0, 2, 4
# The first rows of a device's memory. OFF is infinite for a rotor that is off the grid, and else 0. The
# states start at ANGLE; held values, the last samples and constants follow them.
OFF, FIELD_VOLTAGE, ANGLE, SPEED = range(4)
# The rows of the clock, which all devices share. `advance` reads STEP, and PER_LAST_STEP, which is 0 after a
# switching; it gathers the rotors' HIGHEST and LOWEST angle, and a CHECK sum that shows a failed run.
# `inject` moves each EMF by PACE of the way, and gathers the largest squared GAP in the currents.
STEP, PER_LAST_STEP, HIGHEST, LOWEST, CHECK, PACE, GAP, CLOCK_ROWS = range(8)


@dataclass(frozen=True, eq=False)
class DeviceCode:
    start: int  # addresses
    advance: int
    inject: int
    rows: int  # of memory
    graph: Graph  # of the first device that had this shape


_code_by_shape: dict[tuple[Any, ...], DeviceCode] = {}


def compile_device(device: Device) -> DeviceCode:
    """Devices that differ only in their parameters' values share one copy."""
    shape = shape_of(device)
    if shape not in _code_by_shape:
        graph = Graph(device)
        code = kept_on_disk(repr(shape), lambda: write_module(graph))
        start, advance, inject, rows = addresses(code, "start", "advance", "inject", "rows")
        _code_by_shape.setdefault(
            shape, DeviceCode(start, advance, inject, c_int64.from_address(rows).value, graph)
        )
    return _code_by_shape[shape]


def write_module(graph: Graph) -> Any:
    """The three functions, and the constant `rows`."""
    module = ir.Module()
    kept = [*graph.states, *graph.held, *graph.sampled]
    rows: dict[Signal, int] = {signal: ANGLE + place for place, signal in enumerate(kept)}
    _write_advance(_Function(module, "advance", graph, rows))
    _write_inject(_Function(module, "inject", graph, rows))
    _write_start(_Function(module, "start", graph, rows))  # last: the others have added their constants
    ir.GlobalVariable(module, INTEGER, "rows").initializer = INTEGER(max(ANGLE + len(rows), SPEED + 1))
    return module


class _Function(Writer):
    def __init__(self, module: Any, name: str, graph: Graph, rows: dict[Signal, int]) -> None:
        super().__init__(module, name)
        self.graph, self.rows = graph, rows
        self.memory, self._first, self._others, self.clock, self.substeps = self.arguments

    def terminal_row(self, terminal: int, row: int) -> tuple[Any, int]:
        return (self._others, TERMINAL_ROWS * (terminal - 1) + row) if terminal else (self._first, row)

    def emf_row(self, part: int) -> tuple[Any, int]:
        """Of one of `Graph.emfs`."""
        return self.terminal_row(part // 2, EMF + part % 2)

    def voltage(self, signal: Signal) -> Any:
        terminal, part = signal.label
        return self.load(*self.terminal_row(terminal, VOLTAGE + part))

    def running(self, states: Any, sampled: dict[Signal, Any] | None = None) -> Callable[[Value], Any]:
        """An evaluator that reads the states from these rows. `sampled` stands in for the network."""

        def leaf(signal: Signal) -> Any:
            if isinstance(signal, State):
                return self.load(states, self.rows[signal])
            if sampled and signal in sampled:
                return sampled[signal]
            if signal.operation == "voltage":
                return self.voltage(signal)
            if signal.operation == "step":
                return self.load(self.clock, STEP)
            if isinstance(signal, Held) or self.graph.is_constant(signal):
                return self.load(self.memory, self.rows.setdefault(signal, ANGLE + len(self.rows)))
            return None

        return self.evaluator(leaf)

    def gather(self, row: int, operation: str, value: Any) -> None:
        self.store(self.apply(operation, self.load(self.clock, row), value), self.clock, row)


def _write_advance(out: _Function) -> None:
    graph, memory, build = out.graph, out.memory, out.builder
    midway = build.alloca(VECTOR, ANGLE + len(graph.states))
    now, step = out.running(memory), out.load(out.clock, STEP)
    samples, per_last_step = [now(signal) for signal in graph.sampled], out.load(out.clock, PER_LAST_STEP)
    slopes = []
    for signal, sample in zip(graph.sampled, samples, strict=True):
        change = out.apply("subtract", sample, out.load(memory, out.rows[signal]))
        slopes.append(out.apply("multiply", change, per_last_step))
        out.store(sample, memory, out.rows[signal])
    for held, value in [(held, now(held.next)) for held in graph.held]:
        out.store(value, memory, out.rows[held])

    def after(elapsed: Any, states: Any) -> Callable[[Value], Any]:
        moved = (out.add_product(u, slope, elapsed) for u, slope in zip(samples, slopes, strict=True))
        return out.running(states, dict(zip(graph.sampled, moved, strict=True)))

    if graph.states:
        halves = build.add(out.substeps, out.substeps)
        half = out.apply("divide", step, out.spread(halves))
        with cgutils.for_range(build, halves) as loop:
            # The first half of a substep goes from the memory to `midway`, and the second half back.
            is_second = build.trunc(build.and_(loop.index, INTEGER(1)), ir.IntType(1))
            source, target = (build.select(is_second, *pair) for pair in ((midway, memory), (memory, midway)))
            length = build.select(is_second, out.apply("add", half, half), half)
            evaluate = after(out.apply("multiply", half, out.spread(loop.index)), source)
            for state in graph.states:
                value = out.add_product(out.load(memory, out.rows[state]), length, evaluate(state.rate))
                for limit, bound in (("maximum", state.low), ("minimum", state.high)):
                    value = value if bound is None else out.apply(limit, value, evaluate(bound))
                out.store(value, target, out.rows[state])

    at_end = after(step, memory)
    for part, emf in enumerate([at_end(emf) for emf in graph.emfs]):
        out.store(emf, *out.emf_row(part))
    out.gather(CHECK, "add", at_end(graph.emfs[0]))
    if graph.device.has_rotor:
        off = out.load(memory, OFF)
        if not graph.is_constant(graph.device.connected):
            off = out.apply("if_positive", at_end(graph.device.connected), off, number(float("inf")))
            out.store(off, memory, OFF)
        angle = out.load(memory, ANGLE)
        out.gather(HIGHEST, "maximum", out.apply("subtract", angle, off))
        out.gather(LOWEST, "minimum", out.apply("add", angle, off))
    build.ret_void()


def _write_inject(out: _Function) -> None:
    graph, now = out.graph, out.running(out.memory)
    emfs = [now(emf) for emf in graph.emfs]
    for place, terminal in enumerate(graph.device.terminals):
        parts, square = (2 * place, 2 * place + 1), number(0)
        if all(graph.is_constant(graph.emfs[part]) for part in parts):
            continue
        for part in parts:
            old = out.load(*out.emf_row(part))
            gap = out.apply("subtract", emfs[part], old)
            out.store(out.add_product(old, out.load(out.clock, PACE), gap), *out.emf_row(part))
            square = out.add_product(square, gap, gap)
        r, x = terminal.r_source, terminal.x_source
        out.gather(GAP, "maximum", out.apply("multiply", square, now(1.0 / (r * r + x * x))))
    if graph.device.has_rotor:
        out.store(now(graph.device.field_voltage), out.memory, FIELD_VOLTAGE)
    out.builder.ret_void()


def _write_start(out: _Function) -> None:
    inputs = out.clock

    def leaf(signal: Signal) -> Any:
        if isinstance(signal, State | Held | Feedback):
            return steady(signal.start)
        if signal.operation == "input":
            return out.load(inputs, signal.label)
        if signal.operation == "voltage":
            return out.voltage(signal)
        return number(0) if signal.operation == "step" else None

    steady = out.evaluator(leaf)
    for signal, row in out.rows.items():
        out.store(steady(signal), out.memory, row)
    for part, emf in enumerate(out.graph.emfs):
        out.store(steady(emf), *out.emf_row(part))
    out.store(steady(out.graph.device.field_voltage), out.memory, FIELD_VOLTAGE)
    terminals = out.graph.device.terminals
    for terminal, impedance in [(t, [steady(t.r_source), steady(t.x_source)]) for t in terminals]:
        for part, value in enumerate(impedance):
            out.store(value, inputs, terminal.first_input + part)
    out.builder.ret_void()
