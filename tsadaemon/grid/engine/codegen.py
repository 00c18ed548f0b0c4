"""Compiles a unit's signal graph into two functions that each work on `LANES` scenarios at once.

numba's vectoriser gives up on loops this long, and would take seconds for every mix of models. Handing
vector instructions to its back end, LLVM, takes some tens of milliseconds, so nothing is cached on disk.

A unit's memory is rows of `LANES` floats: its states, their values at the start of the step, the
Runge-Kutta sums, and constants. The rotor's angle and speed are the first two states.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from llvmlite import binding, ir

from tsadaemon.grid.engine.signals import Feedback, Signal, State, Value
from tsadaemon.grid.engine.unit import Unit

LANES = 16
ANGLE, SPEED = 0, 1
# The rows of a unit's terminal: voltage, then EMF, each as real and imaginary part.
VOLTAGE, EMF = 0, 2

VECTOR = ir.VectorType(ir.FloatType(), LANES)
_ROWS = VECTOR.as_pointer()
_INTEGER = ir.IntType(64)
# start(memory, terminal, inputs, 0) reads the current and the parameters from `inputs`, and writes the
# source's resistance and reactance over the current. stage(memory, terminal, step_s, stage) is a
# quarter of a Runge-Kutta step, and leaves the new EMF in the terminal.
SIGNATURE = ir.FunctionType(ir.VoidType(), [_ROWS, _ROWS, _ROWS, _INTEGER])


@dataclass(frozen=True)
class UnitCode:
    start: int  # addresses
    stage: int
    states: int
    rows: int


_code_by_shape: dict[tuple[Any, ...], UnitCode] = {}


def compile_unit(unit: Unit) -> UnitCode:
    """Units that differ only in their parameters' values share one copy."""
    shape = _shape_of(unit)
    return _code_by_shape.get(shape) or _code_by_shape.setdefault(shape, _write_unit(unit))


def _shape_of(unit: Unit) -> tuple[Any, ...]:
    """The unit's graph, breadth first."""
    places: dict[Signal, int] = {}
    queue: list[Value | None] = [unit.angle, unit.speed, unit.emf_real, unit.emf_imag, unit.ra, unit.x_source]
    shape: list[Any] = []
    for value in queue:
        if not isinstance(value, Signal):
            shape.append(value)
        elif value in places:
            shape.append((places[value],))
        else:
            places[value] = len(places)
            shape.append((type(value), value.operation, value.label))
            queue += value.inputs
            if isinstance(value, State):
                queue += [value.start, value.rate, value.low, value.high]
            elif isinstance(value, Feedback):
                queue.append(value.start)
    return tuple(shape)


def _write_unit(unit: Unit) -> UnitCode:
    states = _states_of([unit.angle, unit.speed, unit.emf_real, unit.emf_imag])
    module = ir.Module()
    constants = _write_stage(_Writer(module, "stage"), unit, states)
    _write_start(_Writer(module, "start"), unit, states, constants)
    engine = _machine_code(str(module))
    start, stage = (engine.get_function_address(name) for name in ("start", "stage"))
    return UnitCode(start, stage, len(states), 3 * len(states) + len(constants))


def compile_function(outputs: list[Value]) -> int:
    """The address of a function with no states. It reads its currents from the memory, and writes there."""
    module = ir.Module()
    out = _Writer(module, "function")
    rows = {"current": out.memory, "parameter": out.inputs}
    evaluate = out.evaluator(lambda s: out.load(rows[s.operation], s.label) if s.operation in rows else None)
    for row, value in enumerate([evaluate(output) for output in outputs]):
        out.store(value, out.memory, row)
    out.builder.ret_void()
    return int(_machine_code(str(module)).get_function_address("function"))


_compiling = threading.Lock()


def _machine_code(source: str) -> Any:
    # `cache` lets two threads compile at once and keeps one result: the other's code would be freed in use.
    with _compiling:
        return _compiled(source)


@cache
def _compiled(source: str) -> Any:
    """The cache keeps the code alive."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(
        cpu=binding.get_host_cpu_name(), features=binding.get_host_cpu_features().flatten(), jit=True
    )
    engine = binding.create_mcjit_compiler(binding.parse_assembly(source), machine)
    engine.finalize_object()
    return engine


def _states_of(outputs: list[Value]) -> list[State]:
    """The states that the outputs depend on, nearest first."""
    seen: dict[Signal, None] = {}
    queue = list(outputs)
    for value in queue:
        if isinstance(value, Signal) and value not in seen and value.operation != "at_start":
            seen[value] = None
            queue += [value.rate] if isinstance(value, State) else value.inputs
    return [signal for signal in seen if isinstance(signal, State)]


def _is_constant(value: Value, known: dict[Signal, bool]) -> bool:
    if not isinstance(value, Signal) or value.operation == "at_start":
        return True
    if value not in known:
        varies = value.operation in ("state", "voltage")
        known[value] = not varies and all(_is_constant(source, known) for source in value.inputs)
    return known[value]


class _Writer:
    """One function's instructions."""

    def __init__(self, module: Any, name: str) -> None:
        function = ir.Function(module, SIGNATURE, name)
        self.memory, self.terminal, self.inputs, self.stage = function.args
        self.builder = ir.IRBuilder(function.append_basic_block())

    def row(self, rows: Any, index: int) -> Any:
        return self.builder.gep(rows, [_INTEGER(index)])

    def load(self, rows: Any, index: int) -> Any:
        return self.builder.load(self.row(rows, index), align=4)

    def store(self, value: Any, rows: Any, index: int) -> None:
        self.builder.store(value, self.row(rows, index), align=4)

    def at_stage(self, stage: int, then: Any, otherwise: Any) -> Any:
        is_now = self.builder.icmp_signed("==", self.stage, _INTEGER(stage))
        return self.builder.select(is_now, then, otherwise)

    def apply(self, operation: str, *inputs: Any) -> Any:
        build = self.builder
        arithmetic = {"add": build.fadd, "subtract": build.fsub, "multiply": build.fmul, "divide": build.fdiv}
        if operation in arithmetic:
            return arithmetic[operation](*inputs, flags=["contract"])
        if operation in ("minimum", "maximum"):
            # In this order a NaN in the first input survives, so a failed run cannot hide behind a limit.
            beyond = build.fcmp_ordered(">" if operation == "minimum" else "<", *inputs)
            return build.select(beyond, inputs[1], inputs[0])
        if operation == "if_positive":
            return build.select(build.fcmp_ordered(">", inputs[0], _number(0)), *inputs[1:])
        if operation in ("wire", "at_start"):
            return inputs[0]
        name = f"llvm.{operation}.v{LANES}f32"
        declared = build.module.globals.get(name)
        signature = ir.FunctionType(VECTOR, [VECTOR] * len(inputs))
        return build.call(declared or ir.Function(build.module, signature, name), inputs)

    def evaluator(self, leaf: Callable[[Signal], Any]) -> Callable[[Value], Any]:
        """Writes each signal's instructions once. `leaf` supplies a signal's value, or None to compute it."""
        done: dict[Signal, Any] = {}

        def evaluate(value: Value) -> Any:
            if not isinstance(value, Signal):
                return _number(value)
            if value not in done:
                if value.operation == "voltage":
                    done[value] = self.load(self.terminal, VOLTAGE + value.label)
                elif (found := leaf(value)) is not None:
                    done[value] = found
                else:
                    done[value] = self.apply(value.operation, *map(evaluate, value.inputs))
            return done[value]

        return evaluate


def _number(value: float) -> Any:
    return ir.Constant(VECTOR, [float(value)] * LANES)


def _write_stage(out: _Writer, unit: Unit, states: list[State]) -> list[Signal]:
    """Returns the signals that it expects `start` to have left in the rows of constants."""
    count = len(states)
    constants: dict[Signal, int] = {}
    known: dict[Signal, bool] = {}

    def evaluator_at(values: list[Any]) -> Callable[[Value], Any]:
        def leaf(signal: Signal) -> Any:
            if isinstance(signal, State):
                return values[states.index(signal)]
            if _is_constant(signal, known):
                return out.load(out.memory, 3 * count + constants.setdefault(signal, len(constants)))
            return None

        return out.evaluator(leaf)

    now = evaluator_at([out.load(out.memory, row) for row in range(count)])
    step = out.load(out.inputs, 0)
    sixth = _number(1 / 6)
    ahead = out.apply("multiply", step, out.at_stage(3, sixth, out.at_stage(2, _number(1), _number(0.5))))
    weight = out.apply("multiply", step, out.at_stage(0, sixth, _number(1 / 3)))
    base, total = out.row(out.memory, count), out.row(out.memory, 2 * count)
    # Stages 0 to 2 add to the sum and step from the base; stage 3 steps from the sum to the next base.
    origin, summed = out.at_stage(3, total, base), out.at_stage(0, base, total)
    kept = out.at_stage(3, base, total)
    following, sums = [], []
    for row, state in enumerate(states):
        rate = now(state.rate)
        value = out.apply("add", out.load(origin, row), out.apply("multiply", ahead, rate))
        for limit, bound in (("maximum", state.low), ("minimum", state.high)):
            value = value if bound is None else out.apply(limit, value, now(bound))
        following.append(value)
        sums.append(out.apply("add", out.load(summed, row), out.apply("multiply", weight, rate)))
    for row, value in enumerate(following):
        out.store(value, out.memory, row)
        out.store(out.at_stage(3, value, sums[row]), kept, row)
    _finish(out, unit, evaluator_at(following))
    return list(constants)


def _write_start(out: _Writer, unit: Unit, states: list[State], constants: list[Signal]) -> None:
    def leaf(signal: Signal) -> Any:
        if isinstance(signal, State | Feedback):
            return steady(signal.start)
        if signal.operation in ("current", "parameter"):
            return out.load(out.inputs, signal.label + 2 * (signal.operation == "parameter"))
        return None

    steady = out.evaluator(leaf)
    for row, signal in enumerate([*states, *states, *states, *constants]):
        out.store(steady(signal), out.memory, row)
    for row, value in enumerate([steady(unit.ra), steady(unit.x_source)]):
        out.store(value, out.inputs, row)
    _finish(out, unit, steady)


def _finish(out: _Writer, unit: Unit, evaluate: Callable[[Value], Any]) -> None:
    for part, value in enumerate([evaluate(unit.emf_real), evaluate(unit.emf_imag)]):
        out.store(value, out.terminal, EMF + part)
    out.builder.ret_void()
