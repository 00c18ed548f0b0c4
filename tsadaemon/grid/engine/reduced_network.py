"""Solves the Kron-reduced network, for a few terminals: V = H E, with H the terminals' part of Y⁻¹ y."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tsadaemon.grid.engine.codegen import EMF, VOLTAGE
from tsadaemon.grid.engine.lanes import rows_of
from tsadaemon.grid.engine.vector_code import LANES, VECTOR


@intrinsic  # type: ignore[untyped-decorator]
def solve_reduced(_: Any, network: Any, terminals: Any, count: Any, sources: Any, owners: Any) -> Any:
    """Set `count` terminals' voltages from the first `sources` EMFs, with the sums held in registers.

    `network` is each lane's own, as [terminal, source, part, lane]. Or it is complex and shared by all, as
    [1 + source, terminal], where row 0 is a voltage to add, and `owners` [source, terminal] says whose EMF
    each source is.
    """
    is_shared = network.dtype == types.complex64

    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        count, sources = values[2:4]

        def index(row: Any, width: Any, column: Any) -> Any:
            width, column = (count.type(n) if isinstance(n, int) else n for n in (width, column))
            return builder.add(builder.mul(row, width), column)

        def lanes(argument: int, at: Any) -> Any:
            return rows_of(context, builder, signature.args[argument], values[argument], at)

        def shared(row: Any, to: Any, part: int) -> Any:
            floats = builder.bitcast(lanes(0, count.type(0)), VECTOR.element.as_pointer())
            value = builder.load(builder.gep(floats, [index(index(row, count, to), 2, part)]))
            first = builder.insert_element(VECTOR(None), value, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

        def entry(to: Any, source: Any, part: int) -> Any:
            if is_shared:
                return shared(index(source, 1, 1), to, part)
            return builder.load(lanes(0, index(index(to, sources, source), 2, part)), align=4)

        sums = [[cgutils.alloca_once(builder, VECTOR) for _ in range(2)] for _ in range(2)]
        with cgutils.for_range(builder, count) as to:
            for part in range(2):
                builder.store(
                    shared(count.type(0), to.index, part) if is_shared else VECTOR(None), sums[0][part]
                )
                builder.store(VECTOR(None), sums[1][part])
            with cgutils.for_range(builder, sources) as source:
                owner = source.index
                if is_shared:
                    data = context.make_array(owners)(context, builder, values[4]).data
                    owner = builder.load(builder.gep(data, [index(source.index, count, to.index)]))
                for z_part, e_part in ((0, 0), (0, 1), (1, 0), (1, 1)):
                    emf = builder.load(lanes(1, index(owner, 4, EMF + e_part)), align=4)
                    total = sums[z_part][e_part]
                    product = builder.fmul(entry(to.index, source.index, z_part), emf, flags=["contract"])
                    builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
            (rr, ri), (ir_, ii) = ([builder.load(total) for total in pair] for pair in sums)
            builder.store(builder.fsub(rr, ii), lanes(1, index(to.index, 4, VOLTAGE)), align=4)
            builder.store(builder.fadd(ri, ir_), lanes(1, index(to.index, 4, VOLTAGE + 1)), align=4)

    return types.void(network, terminals, types.int64, types.int64, owners), write
