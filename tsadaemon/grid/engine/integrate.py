"""The Runge-Kutta loops. Each works on blocks of `LANES` scenarios, and each lane keeps its own time.

Each stage solves the network, by `reduced_network` or `sparse_network`, and then moves the machines on.
"""

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors, kernel
from tsadaemon.grid.engine.codegen import ANGLE, EMF, LANES, SPEED
from tsadaemon.grid.engine.lanes import call_unit, lane_zeros
from tsadaemon.grid.engine.reduced_network import solve_reduced
from tsadaemon.grid.engine.sparse_network import SparseNetwork, carry_on, solve_sparse

# The columns of `Dynamics.table`, which has one row a machine.
START, STAGE, FIRST_ROW, FIRST_INPUT, STATES = range(5)
SLIP_RAD = 2 * np.pi


@kernel
def _stage(table: Ints, memory: Floats, terminals: Floats, h: Floats, stage: int) -> None:
    for m in range(len(table)):
        call_unit(table[m, STAGE], memory, table[m, FIRST_ROW], terminals, 4 * m, h, 0, stage)


@kernel
def _set_network(lanes: Floats, lane: int, matrix: Phasors) -> None:
    for to in range(len(lanes)):
        for source in range(lanes.shape[1]):
            lanes[to, source, 0, lane] = matrix[source, to].real
            lanes[to, source, 1, lane] = matrix[source, to].imag


@kernel
def start(table: Ints, memory: Floats, terminals: Floats, inputs: Floats) -> None:
    for block in range(len(memory)):
        for m in range(len(table)):
            row, given = table[m, FIRST_ROW], table[m, FIRST_INPUT]
            call_unit(table[m, START], memory[block], row, terminals[block], 4 * m, inputs[block], given, 0)


@kernel
def nudge(table: Ints, memory: Floats, terminals: Floats, angle: Floats, speed: Floats) -> None:
    no_time = np.zeros(LANES, np.float32)
    for block in range(len(memory)):
        for m in range(len(table)):
            base = table[m, FIRST_ROW] + table[m, STATES]
            for lane in range(LANES):
                memory[block, base + ANGLE, lane] += angle[block, m, lane]
                memory[block, base + SPEED, lane] += speed[block, m, lane]
            # A stage of no length brings the states and the EMF up to date.
            call_unit(
                table[m, STAGE], memory[block], table[m, FIRST_ROW], terminals[block], 4 * m, no_time, 0, 0
            )


@kernel
def _keep(trace: Floats, table: Ints, memory: Floats, terminals: Floats, lane: int) -> None:
    for m in range(len(table)):
        trace[m, 0] = terminals[m, EMF, lane]
        trace[m, 1] = terminals[m, EMF + 1, lane]
        trace[m, 2] = memory[table[m, FIRST_ROW] + ANGLE, lane]


@kernel
def play(
    table: Ints, memory: Floats, terminals: Floats, voltages: Phasors, steps_s: Floats, trace: Floats
) -> None:
    """Drive every scenario with the same measurements.

    `voltages` [2 x step + 1, 1 + source, terminal] holds the drive and then the network, at each step's ends
    and middle. `trace` [scenario, step + 1, machine, 3] gets the EMF's two parts and the rotor angle.
    """
    h = lane_zeros(1)
    for step in range(len(steps_s) + 1):
        for k in range(len(trace)):
            _keep(trace[k, step], table, memory[k // LANES], terminals[k // LANES], k % LANES)
        if step == len(steps_s):
            break
        h[:] = steps_s[step]
        for stage in range(4):
            for block in range(len(memory)):
                solve_reduced(voltages[2 * step + (stage + 1) // 2], terminals[block], len(table))
                _stage(table, memory[block], terminals[block], h, stage)


@kernel
def run(
    table: Ints,
    memory: Floats,
    terminals: Floats,
    grid: SparseNetwork,
    networks: Phasors,
    connected: Flags,
    bounds_s: Floats,
    step_s: float,
    keep_s: Floats,
    times: Floats,
    trace: Floats,
    peak: Floats,
    slip_s: Floats,
    slip_angles: Floats,
) -> None:
    """Run each scenario from `bounds_s[0]` to `bounds_s[-1]`, or until it has slipped and passed `keep_s`.

    Between bounds k and k + 1 it has `connected[k]` and `networks[k]`: [source, terminal], or for a sparse
    `grid` [1, entry]. Steps end exactly on the bounds. They go into `times` and `trace`, as for `play`, for
    as many scenarios and steps as those have room for; ZIP loads' injections follow the machines there.
    `peak` is the largest angle spread, or NaN where the run failed numerically.
    """
    count = len(table)
    width, height = networks.shape[2:]
    network = lane_zeros(height * width * 2).reshape(height, width, 2, LANES)
    voltages = lane_zeros(len(grid.order) * 2).reshape(len(grid.order), 2, LANES)
    loads = lane_zeros(len(grid.load_buses) * 3).reshape(len(grid.load_buses), 3, LANES)
    earlier = lane_zeros(len(loads) * 2).reshape(len(loads), 2, LANES)
    hidden = lane_zeros(count).reshape(count, LANES)  # infinite for a machine that is off the grid
    h, high, low, total = lane_zeros(1), lane_zeros(1), lane_zeros(1), lane_zeros(1)
    now, previous = np.zeros(LANES), np.zeros(LANES)
    segment, running = np.zeros(LANES, np.int64), np.zeros(LANES, np.bool_)
    last = bounds_s.shape[1] - 1
    for block in range(len(memory)):
        rows, ends, first = memory[block], terminals[block], block * LANES
        for lane in range(LANES):
            running[lane] = first + lane < len(peak)
            now[lane], segment[lane], h[lane] = bounds_s[min(first + lane, len(peak) - 1), 0], -1, 0
        step, loads[:], earlier[:] = 0, 0, 0
        while running.any():
            high[:], low[:], total[:] = -np.inf, np.inf, 0
            for m in range(count):
                angle = rows[table[m, FIRST_ROW] + ANGLE]
                for lane in range(LANES):
                    high[lane] = max(high[lane], angle[lane] - hidden[m, lane])
                    low[lane] = min(low[lane], angle[lane] + hidden[m, lane])
                    total[lane] += angle[lane]
            for lane in range(LANES):
                if not running[lane]:
                    continue
                k = first + lane
                if k < len(times) and step < times.shape[1]:
                    times[k, step] = now[lane]
                    _keep(trace[k, step], table, rows, ends, lane)
                spread = high[lane] - low[lane] if step else 0.0
                if spread >= SLIP_RAD > peak[k]:
                    past = (spread - SLIP_RAD) / (spread - previous[lane])
                    slip_s[k] = now[lane] - past * h[lane]
                    for m in range(count):
                        row = table[m, FIRST_ROW]
                        slip_angles[k, m] = rows[row + ANGLE, lane] if hidden[m, lane] == 0 else np.nan
                peak[k] = max(peak[k], spread) if np.isfinite(total[lane]) else np.nan
                previous[lane] = spread
                # ZIP loads' currents jump at a switching, so a step of no length first keeps the old ones.
                waits = len(loads) > 0 and h[lane] > 0
                while (
                    not waits and segment[lane] < last and bounds_s[k, segment[lane] + 1] - now[lane] < 1e-9
                ):
                    segment[lane] += 1
                    if segment[lane] < last:
                        _set_network(network, lane, networks[k, segment[lane]])
                        for m in range(count):
                            hidden[m, lane] = 0 if connected[k, segment[lane], m] else np.inf
                over = segment[lane] == last or (peak[k] >= SLIP_RAD and now[lane] >= keep_s[k])
                running[lane] = not over and not np.isnan(peak[k])
                length = 0.0
                if running[lane]:
                    # Equal steps to the next bound, so that none is a sliver.
                    left = bounds_s[k, segment[lane] + 1] - now[lane]
                    length = left / np.ceil(left / step_s - 1e-6) if left > step_s else left * (left >= 1e-9)
                h[lane] = length
                now[lane] += length
            for stage in range(4):
                if len(voltages):
                    if stage % 2:
                        carry_on(loads, earlier)
                    solve_sparse(grid, network, ends, voltages, loads)
                    if stage == 0 and step < times.shape[1]:
                        _keep_loads(trace[first : first + LANES, step, count:], loads)
                else:
                    solve_reduced(network, ends, count)
                _stage(table, rows, ends, h, stage)
            step += 1


@kernel
def _keep_loads(trace: Floats, loads: Floats) -> None:
    for lane in range(len(trace)):
        for load in range(len(loads)):
            trace[lane, load, 0], trace[lane, load, 1] = loads[load, 0, lane], loads[load, 1, lane]
