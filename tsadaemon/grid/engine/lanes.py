"""What kernels need to work on rows of `LANES` floats, one lane a scenario."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from tsadaemon.arrays import Floats, kernel
from tsadaemon.grid.engine.vector_code import LANES, SIGNATURE, VECTOR


@kernel
def lane_zeros(rows: int) -> Floats:
    """Flat, with each row on one cache line."""
    spare = np.zeros((rows + 1) * LANES, np.float32)
    skip = -np.int64(spare.ctypes.data // 4) % LANES
    return spare[skip : skip + rows * LANES]


def aligned(shape: tuple[int, ...]) -> Floats:
    """As `lane_zeros`, from numpy: it asks for huge pages, which large grids need for their speed."""
    size = math.prod(shape)
    spare = np.zeros(size + LANES, np.float32)
    skip = -(spare.ctypes.data // 4) % LANES
    return spare[skip : skip + size].reshape(shape)


def to_lanes(values: Floats) -> Floats:
    """[scenario, ...] as [block, ..., lane], the last block filled with copies of the last scenario."""
    flat = np.ascontiguousarray(values, np.float32).reshape(len(values), -1)
    return _transposed(flat).reshape(-1, *values.shape[1:], LANES)


@kernel
def _transposed(values: Floats) -> Floats:
    count, rows = values.shape
    blocks = -(-count // LANES)
    lanes = lane_zeros(blocks * rows).reshape(blocks, rows, LANES)
    for k in range(blocks * LANES):
        for row in range(rows):
            lanes[k // LANES, row, k % LANES] = values[min(k, count - 1), row]
    return lanes


def from_lanes(lanes: Floats, count: int) -> Floats:
    rows = lanes.reshape(len(lanes), -1, LANES)
    return rows.swapaxes(1, 2).reshape(-1, *lanes.shape[1:-1])[:count]


def rows_of(context: Any, builder: Any, kind: Any, array: Any, skip: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(data, VECTOR.as_pointer()), [skip])


@intrinsic  # type: ignore[untyped-decorator]
def call_device(
    _: Any, address: Any, a: Any, at_a: Any, b: Any, at_b: Any, c: Any, at_c: Any, d: Any, at_d: Any, n: Any
) -> Any:
    """Call a compiled function on the given rows of four arrays."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        rows = [rows_of(context, builder, signature.args[k], values[k], values[k + 1]) for k in (1, 3, 5, 7)]
        builder.call(builder.inttoptr(values[0], SIGNATURE.as_pointer()), [*rows, values[9]])

    index = types.int64
    return types.void(index, a, index, b, index, c, index, d, index, index), write


@intrinsic  # type: ignore[untyped-decorator]
def multiply_add(
    _: Any, to: Any, row: Any, keep: Any, sign: Any, a: Any, row_a: Any, b: Any, row_b: Any
) -> Any:
    """to = keep * to + sign * a * b. Each is complex, as two rows; `keep` and `sign` are constants."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def parts(k: int) -> list[Any]:
            first = rows_of(context, builder, signature.args[k], values[k], values[k + 1])
            return [builder.gep(first, [values[1].type(part)]) for part in range(2)]

        old, left, right = ([builder.load(part, align=4) for part in parts(k)] for k in (0, 4, 6))
        zero = values[2].type(0)
        total = [
            builder.select(builder.icmp_signed("!=", values[2], zero), part, VECTOR(None)) for part in old
        ]
        left = [
            builder.select(builder.icmp_signed("<", values[3], zero), builder.fneg(part), part)
            for part in left
        ]
        for i, j in np.ndindex(2, 2):
            product = builder.fmul(left[i], right[j], flags=["contract"])
            total[i ^ j] = (builder.fsub if i & j else builder.fadd)(
                total[i ^ j], product, flags=["contract"]
            )
        for value, part in zip(total, parts(0), strict=True):
            builder.store(value, part, align=4)

    index = types.int64
    return types.void(to, index, index, index, a, index, b, index), write


@intrinsic  # type: ignore[untyped-decorator]
def copy_phasors(_: Any, to: Any, row: Any, source: Any, source_row: Any) -> Any:
    """Copy two rows."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target, origin = (rows_of(context, builder, signature.args[k], *values[k : k + 2]) for k in (0, 2))
        for part in ([values[1].type(0)], [values[1].type(1)]):
            builder.store(
                builder.load(builder.gep(origin, part), align=4), builder.gep(target, part), align=4
            )

    return types.void(to, types.int64, source, types.int64), write
