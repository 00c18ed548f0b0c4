"""The table that tells kernels where each device's code, memory and terminals are: one row a device."""

from tsadaemon.arrays import Floats, Ints, kernel
from tsadaemon.grid.engine.codegen import TERMINAL_ROWS
from tsadaemon.grid.engine.lanes import call_device

START, ADVANCE, INJECT = range(3)  # addresses
FIRST_ROW, FIRST_INPUT, TERMINAL, OTHER_TERMINALS = range(3, 7)
SUBSTEPS, FOLLOWS_VOLTAGE, HAS_ROTOR = range(7, 10)  # substeps in the longest step of the grid


@kernel
def call_each(table: Ints, function: int, memory: Floats, terminals: Floats, shared: Floats) -> None:
    """Call one of its functions on every device. `shared` is the inputs for START, and else the clock."""
    for d in range(len(table)):
        first, others = TERMINAL_ROWS * table[d, TERMINAL], TERMINAL_ROWS * table[d, OTHER_TERMINALS]
        given = table[d, FIRST_INPUT] if function == START else 0
        address, row, substeps = table[d, function], table[d, FIRST_ROW], table[d, SUBSTEPS]
        call_device(address, memory, row, terminals, first, terminals, others, shared, given, substeps)
