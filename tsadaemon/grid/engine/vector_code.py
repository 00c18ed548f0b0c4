"""Writes signals as LLVM vector instructions, on rows of `LANES` floats.

numba's vectoriser gives up on loops as long as a plant's equations, and would take seconds for every mix of
models. Handing vector instructions to its back end takes some tens of milliseconds.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from tsadaemon.grid.engine.graph import evaluator
from tsadaemon.grid.engine.signals import Signal, Value

LANES = 16
VECTOR = ir.VectorType(ir.FloatType(), LANES)
INTEGER = ir.IntType(64)
_BITS = ir.VectorType(ir.IntType(32), LANES)
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127
# Every function takes four arrays of rows, and a count.
SIGNATURE = ir.FunctionType(ir.VoidType(), [*[VECTOR.as_pointer()] * 4, INTEGER])


def number(value: float) -> Any:
    return ir.Constant(VECTOR, [float(value)] * LANES)


def _bits(value: int) -> Any:
    return ir.Constant(_BITS, [value] * LANES)


class Writer:
    """One function's instructions."""

    def __init__(self, module: Any, name: str) -> None:
        function = ir.Function(module, SIGNATURE, name)
        self.arguments = function.args
        self.builder = ir.IRBuilder(function.append_basic_block())

    def row(self, rows: Any, index: int) -> Any:
        return self.builder.gep(rows, [INTEGER(index)])

    def load(self, rows: Any, index: int) -> Any:
        return self.builder.load(self.row(rows, index), align=4)

    def store(self, value: Any, rows: Any, index: int) -> None:
        self.builder.store(value, self.row(rows, index), align=4)

    def spread(self, integer: Any) -> Any:
        """An integer, as a float in every lane."""
        build = self.builder
        first = build.insert_element(VECTOR(None), build.sitofp(integer, VECTOR.element), _BITS.element(0))
        return build.shuffle_vector(first, first, _BITS(None))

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
            return build.select(build.fcmp_ordered(">", inputs[0], number(0)), *inputs[1:])
        if operation == "binary_exponent":
            biased = build.lshr(build.bitcast(inputs[0], _BITS), _bits(_MANTISSA_BITS))
            return build.sitofp(build.sub(biased, _bits(_EXPONENT_BIAS)), VECTOR)
        if operation == "two_to_the":
            biased = build.add(build.fptosi(inputs[0], _BITS), _bits(_EXPONENT_BIAS))
            return build.bitcast(build.shl(biased, _bits(_MANTISSA_BITS)), VECTOR)
        name = f"llvm.{operation}.v{LANES}f32"
        declared = build.module.globals.get(name)
        signature = ir.FunctionType(VECTOR, [VECTOR] * len(inputs))
        return build.call(declared or ir.Function(build.module, signature, name), inputs)

    def add_product(self, start: Any, a: Any, b: Any) -> Any:
        return self.apply("add", start, self.apply("multiply", a, b))

    def evaluator(self, leaf: Callable[[Signal], Any]) -> Callable[[Value], Any]:
        return evaluator(leaf, self.apply, number)
