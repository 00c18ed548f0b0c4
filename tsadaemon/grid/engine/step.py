"""Chooses the integration step from a case's fastest dynamics."""

import numpy as np

from tsadaemon.arrays import Floats, Ints, kernel
from tsadaemon.grid.engine.codegen import EMF, LANES, VOLTAGE
from tsadaemon.grid.engine.integrate import FIRST_ROW, STAGE, STATES
from tsadaemon.grid.engine.lanes import call_unit

LONGEST_STEP_S = 1 / 60
SHORTEST_STEP_S = LONGEST_STEP_S / 64
# Runge-Kutta diverges once a step spans 2.78 time constants; the rest is room for parameter errors. A stiff
# grid, which only a short circuit at the terminals comes near, needs less room than an open one.
_STIFF_GRID, _OPEN_GRID = 2.5, 2.0
_RADIANS_PER_STEP = 0.7
_NUDGE = 1e-3
_LONG_S = 6e6  # of a stage whose sum then shows the rates at full precision


def longest_steps(table: Ints, memory: Floats, terminals: Floats) -> Floats:
    """For each machine, from its equations' eigenvalues; NaN where they give no numbers.

    Every lane holds the same steady state, and there must be more lanes than any machine has states. The
    grid is taken at both extremes: a stiff one speeds up the windings, and none at all the regulators.
    """
    steps = np.full(len(table), LONGEST_STEP_S)
    nudged = memory.copy()
    for first, states in table[:, [FIRST_ROW, STATES]]:
        k = np.arange(states)
        for rows in (first + k, first + states + k):
            nudged[(k + 1) // LANES, rows, (k + 1) % LANES] += _NUDGE
    moved = terminals.copy()
    _first_stage(table, nudged.copy(), moved, np.zeros(LANES, np.float32))
    for share, decay_per_step in ((0, _STIFF_GRID), (1, _OPEN_GRID)):
        rows, ends = nudged.copy(), terminals.copy()
        ends[:, :, VOLTAGE : VOLTAGE + 2] += share * (moved - terminals)[:, :, EMF : EMF + 2]
        _first_stage(table, rows, ends, np.full(LANES, _LONG_S, np.float32))
        for m, (first, states) in enumerate(table[:, [FIRST_ROW, STATES]]):
            rates = np.hstack(list(rows[:, first + 2 * states : first + 3 * states])) / (_LONG_S / 6)
            jacobian = (rates[:, 1 : states + 1] - rates[:, :1]).astype(float) / _NUDGE
            if not np.isfinite(jacobian).all():
                steps[m] = np.nan
                continue
            poles = np.linalg.eigvals(jacobian)
            # Only what rings needs following closely; what dies away at once need only stay stable.
            ringing = np.maximum(abs(poles.imag) + poles.real, 0)
            pace = np.maximum(abs(poles) / decay_per_step, ringing / _RADIANS_PER_STEP).max()
            steps[m] = np.minimum(steps[m], 1 / max(pace, 1))
    return steps


@kernel
def _first_stage(table: Ints, memory: Floats, terminals: Floats, step_s: Floats) -> None:
    for block in range(len(memory)):
        for m in range(len(table)):
            row = table[m, FIRST_ROW]
            call_unit(table[m, STAGE], memory[block], row, terminals[block], 4 * m, step_s, 0, 0)
