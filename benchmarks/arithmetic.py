"""The least time that the processor needs for a run's vector additions and multiplications."""

from llvmlite import ir

from benchmarks.report import cpu_s
from tsadaemon.arrays import kernel
from tsadaemon.grid.case import Case
from tsadaemon.grid.engine import codegen
from tsadaemon.grid.engine.dynamics import dynamics_of
from tsadaemon.grid.engine.lanes import call_device, lane_zeros
from tsadaemon.grid.engine.machine_code import addresses, compiled
from tsadaemon.grid.engine.table import SUBSTEPS
from tsadaemon.grid.engine.vector_code import LANES, Writer
from tsadaemon.grid.network import admittance_pattern
from tsadaemon.grid.simulator import HORIZON_S, is_reduced

_CHAINS, _LINKS, _REPEATS = 5, 200, 100_000  # ten AVX2 registers of chains keep both multipliers busy


def arithmetic_limit_us(case: Case) -> float:
    """If all were fused in pairs and issued without a pause, with one solution of the network a step."""
    dynamics, machines = dynamics_of(case), len(case.machines)
    catalogue = dynamics.catalogue
    counts = {code: _operations(code) for code in set(catalogue.codes)}
    operations = sum(
        counts[code][0] + 2 * substeps * counts[code][1]
        for code, substeps in zip(catalogue.codes, catalogue.table[:, SUBSTEPS], strict=True)
    )
    operations += 8 * (
        machines**2 if is_reduced(case, machines) else admittance_pattern(case)[0].size + machines
    )
    return HORIZON_S / dynamics.step_s * operations / LANES * _operation_s() * 1e6


def _operations(code: codegen.DeviceCode) -> tuple[int, int]:
    """Of `advance`: outside its loop, and inside."""
    counts = [0, 0]
    for block in codegen.write_module(code.graph).globals["advance"].blocks:
        arithmetic = sum(each.opname in ("fadd", "fsub", "fmul") for each in block.instructions)
        counts[block.name == "for.body"] += arithmetic
    return counts[0], counts[1]


def _operation_s() -> float:
    """Of one vector operation, in independent chains of fused multiply-adds."""
    out = Writer(module := ir.Module(), "chains")
    rows = out.arguments[0]
    factor, chains = out.load(rows, _CHAINS), [out.load(rows, row) for row in range(_CHAINS)]
    for _ in range(_LINKS):
        chains = [out.add_product(factor, chain, factor) for chain in chains]
    for row, chain in enumerate(chains):
        out.store(chain, rows, row)
    out.builder.ret_void()
    (address,) = addresses(compiled(module), "chains")
    return cpu_s(lambda: _repeat(address), 5) / (_REPEATS * 2 * _CHAINS * _LINKS)


@kernel
def _repeat(address: int) -> None:
    rows = lane_zeros(_CHAINS + 1)
    for _ in range(_REPEATS):
        call_device(address, rows, 0, rows, 0, rows, 0, rows, 0, 0)
