"""The time loops. Each works on blocks of `LANES` scenarios, and each lane keeps its own time.

This is the partitioned explicit method. A step solves the network, Y V = y E, and then lets every device
advance on its own. Where an EMF depends on the voltage too, as a load's or an inverter's does, the device
predicts it for the step's end, and the solution is repeated until the two agree.
"""

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors, kernel
from tsadaemon.grid.engine import codegen as rows
from tsadaemon.grid.engine.lanes import lane_zeros, multiply_add
from tsadaemon.grid.engine.reduced_network import solve_reduced
from tsadaemon.grid.engine.sparse_network import SparseNetwork, solve_sparse
from tsadaemon.grid.engine.step import LONGEST_STEP_S
from tsadaemon.grid.engine.table import (
    ADVANCE,
    FIRST_ROW,
    FOLLOWS_VOLTAGE,
    HAS_ROTOR,
    INJECT,
    OTHER_TERMINALS,
    START,
    call_each,
)
from tsadaemon.grid.engine.vector_code import LANES

SLIP_RAD = 2 * np.pi
# The columns of a trace: the EMF's two parts, then a plant's angle. The last two are there if it has room.
TRACED_ANGLE, TRACED_SPEED, TRACED_FIELD_VOLTAGE = 2, 3, 4

# How far a device's current may be from what its voltage asks, per unit of its rating, at the longest step.
_SETTLED_PU = 3e-3
# Where there is no solution, as for an inverter that has lost its grid, the iteration would never converge.
# So later passes are under-relaxed, and the next step carries on from the last pass.
_FULL_PASSES, _MOST_PASSES, _SLOWING = 8, 24, 0.75
# A switching sets off the damper windings' fast transients, so the first steps after it are shorter.
SHORT_STEPS, _SHORTER = 16, 4
_NO_TIME_S = 1e-9
_LEAP_RAD = 2 * np.pi  # no rotor gains this much in one step: the run blew up, which is not a slip


@kernel
def _divided(span_s: float, step_s: float) -> tuple[int, float]:
    """How many steps cover a span, and their length: equal, so that none is a sliver."""
    count = max(int(np.ceil(span_s / step_s - 1e-6)), int(span_s > _NO_TIME_S))
    return count, span_s / max(count, 1)


@kernel
def _new_clock() -> Floats:
    clock = lane_zeros(rows.CLOCK_ROWS).reshape(rows.CLOCK_ROWS, LANES)
    clock[rows.PACE] = 1
    return clock


@kernel
def _following_voltage(table: Ints) -> Ints:
    return table[np.flatnonzero(table[:, FOLLOWS_VOLTAGE])]


@kernel
def _is_settled(followers: Ints, memory: Floats, ends: Floats, clock: Floats, turn: int, gap: float) -> bool:
    """Bring the EMFs up to the voltages just solved, and say whether that changed them by less than `gap`."""
    if not len(followers):
        return True
    pace, settled = _SLOWING ** max(turn - _FULL_PASSES, 0), True
    for lane in range(LANES):
        clock[rows.PACE, lane], clock[rows.GAP, lane] = pace, 0
    call_each(followers, INJECT, memory, ends, clock)
    for lane in range(LANES):
        settled &= not clock[rows.GAP, lane] > gap * gap
    return settled


@kernel
def _record(trace: Floats, table: Ints, memory: Floats, terminals: Floats, lane: int) -> None:
    for t in range(len(trace)):
        trace[t, 0], trace[t, 1] = terminals[t, rows.EMF, lane], terminals[t, rows.EMF + 1, lane]
    for d in range(min(len(trace), len(table))):
        first = table[d, FIRST_ROW]
        trace[d, TRACED_ANGLE] = memory[first + rows.ANGLE, lane]
        if trace.shape[1] > TRACED_FIELD_VOLTAGE:
            trace[d, TRACED_SPEED] = memory[first + rows.SPEED, lane]
            trace[d, TRACED_FIELD_VOLTAGE] = memory[first + rows.FIELD_VOLTAGE, lane]


@kernel
def start(table: Ints, memory: Floats, terminals: Floats, inputs: Floats) -> None:
    for block in range(len(memory)):
        call_each(table, START, memory[block], terminals[block], inputs[block])


@kernel
def nudge(table: Ints, memory: Floats, terminals: Floats, angle: Floats, speed: Floats) -> None:
    clock = _new_clock()
    for block in range(len(memory)):
        for m in range(angle.shape[1]):
            for lane in range(LANES if table[m, HAS_ROTOR] else 0):
                memory[block, table[m, FIRST_ROW] + rows.ANGLE, lane] += angle[block, m, lane]
                memory[block, table[m, FIRST_ROW] + rows.SPEED, lane] += speed[block, m, lane]
        call_each(table, INJECT, memory[block], terminals[block], clock)


@kernel
def _voltage_ratios(owners: Ints, terminals: Floats) -> Floats:
    """For each terminal that is not a device's first: its voltage over that of the device's first."""
    ratios = lane_zeros(2 * len(owners)).reshape(len(owners), 2, LANES)
    for k, owner in enumerate(owners):
        for lane in range(LANES):
            other, own = terminals[k - len(owners), :, lane], terminals[owner, :, lane]
            ratio = complex(other[0], other[1]) / (complex(own[0], own[1]) + 1e-9)
            ratios[k, 0, lane], ratios[k, 1, lane] = ratio.real, ratio.imag
    return ratios


@kernel
def play(
    table: Ints,
    memory: Floats,
    terminals: Floats,
    voltages: Phasors,
    steps_s: Floats,
    trace: Floats,
    sources: Ints,
) -> None:
    """Event playback: drive the devices of every scenario with the same measured voltages.

    `voltages` [step + 1, 1 + source, terminal] holds the drive, and then what is added to it by the EMFs of
    `sources` [source, terminal], which may be none. A device's terminals beyond those keep their voltage in
    proportion to its first one's. `trace` is [scenario, step + 1, terminal, column].
    """
    clock, followers = _new_clock(), _following_voltage(table)
    count = voltages.shape[2]
    owners = np.searchsorted(table[:, OTHER_TERMINALS], np.arange(count, terminals.shape[1]), "right") - 1
    for block in range(len(memory)):
        own, ends = memory[block], terminals[block]
        ratios = _voltage_ratios(owners, ends)
        for step in range(len(steps_s) + 1):
            for turn in range(_MOST_PASSES):
                solve_reduced(voltages[step], ends, count, len(sources), sources)
                for k, owner in enumerate(owners):
                    multiply_add(
                        ends,
                        rows.TERMINAL_ROWS * (count + k),
                        0,
                        1,
                        ratios,
                        2 * k,
                        ends,
                        rows.TERMINAL_ROWS * owner,
                    )
                if _is_settled(followers, own, ends, clock, turn, _SETTLED_PU):
                    break
            for lane in range(min(LANES, len(trace) - block * LANES)):
                _record(trace[block * LANES + lane, step], table, own, ends, lane)
            if step < len(steps_s):
                clock[rows.STEP] = steps_s[step]
                clock[rows.PER_LAST_STEP] = 1 / steps_s[step - 1] if step else 0.0
                call_each(table, ADVANCE, own, ends, clock)


@kernel
def _switch(
    table: Ints, memory: Floats, network: Floats, lane: int, matrix: Phasors, connected: Flags
) -> None:
    for to in range(len(network)):
        for source in range(network.shape[1]):
            network[to, source, 0, lane] = matrix[source, to].real
            network[to, source, 1, lane] = matrix[source, to].imag
    for m in range(len(connected)):
        if not connected[m]:
            memory[table[m, FIRST_ROW] + rows.OFF, lane] = np.inf


@kernel
def _rotor_angles(table: Ints, memory: Floats, lane: int, angles: Floats) -> None:
    for m in range(len(angles)):
        if table[m, HAS_ROTOR] and memory[table[m, FIRST_ROW] + rows.OFF, lane] == 0:
            angles[m] = memory[table[m, FIRST_ROW] + rows.ANGLE, lane]


@kernel
def _spreads(table: Ints, memory: Floats) -> Floats:
    highest, lowest = np.full(LANES, -np.inf), np.full(LANES, np.inf)
    for m in range(len(table)):
        for lane in range(LANES if table[m, HAS_ROTOR] else 0):
            angle = memory[table[m, FIRST_ROW] + rows.ANGLE, lane]
            highest[lane], lowest[lane] = max(highest[lane], angle), min(lowest[lane], angle)
    spreads: Floats = highest - lowest
    return spreads


@kernel
def run(
    table: Ints,
    memory: Floats,
    terminals: Floats,
    grid: SparseNetwork,
    network: Floats,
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
    as many scenarios and steps as those have room for. `peak` is the largest spread of the rotor angles, or
    NaN where the run failed numerically. `network` is room for one block's present networks.
    """
    width, height = networks.shape[2:]
    voltages = lane_zeros(len(grid.order) * 2).reshape(len(grid.order), 2, LANES)
    followers, last = _following_voltage(table), bounds_s.shape[1] - 1
    # An EMF that depends on the voltage jumps at a switching. A step of no length traces it just before.
    is_detailed = trace.shape[3] > TRACED_FIELD_VOLTAGE
    has_jumps = is_detailed or len(followers) > 0
    settled_pu = _SETTLED_PU * max(step_s / LONGEST_STEP_S, 0.1) ** 2
    for block in range(len(memory)):
        own, ends, first, clock = memory[block], terminals[block], block * LANES, _new_clock()
        now, length, widest, previous = np.zeros(LANES), np.zeros(LANES), np.zeros(LANES), np.zeros(LANES)
        segment, steps_left = np.full(LANES, -1), np.zeros(LANES, np.int64)
        at_first = _spreads(table, own)  # a look-ahead may start from rotors that have slipped already
        running = first + np.arange(LANES) < len(peak)
        traced_until = np.where(first + np.arange(LANES) < len(times), times.shape[1], 0)
        step, last_traced = 0, traced_until.max()
        if has_jumps and last_traced:
            for lane in range(min(LANES, len(times) - first)):
                times[first + lane, 0] = bounds_s[first + lane, 0]
                _record(trace[first + lane, 0], table, own, ends, lane)
            step = 1
        while True:
            # A lane needs attention only at the end of a segment, or once it has slipped or failed.
            for lane in range(LANES):
                spread = clock[rows.HIGHEST, lane] - clock[rows.LOWEST, lane]
                is_sound = np.isfinite(clock[rows.CHECK, lane])
                if running[lane] and not (
                    steps_left[lane] and is_sound and max(spread, widest[lane]) < SLIP_RAD
                ):
                    k = first + lane
                    if spread >= SLIP_RAD > widest[lane]:
                        slip_s[k] = now[lane] - (spread - SLIP_RAD) / (spread - previous[lane]) * length[lane]
                        _rotor_angles(table, own, lane, slip_angles[k])
                        is_sound &= spread - (previous[lane] or at_first[lane]) < _LEAP_RAD
                    peak[k] = max(widest[lane], spread) if is_sound else np.nan
                    bounds = bounds_s[k]
                    if (
                        not steps_left[lane]
                        and segment[lane] >= 0
                        and bounds[segment[lane] + 1] - now[lane] > _NO_TIME_S
                    ):
                        steps_left[lane], length[lane] = _divided(
                            bounds[segment[lane] + 1] - now[lane], step_s
                        )
                    if not steps_left[lane] and has_jumps and length[lane]:
                        steps_left[lane], length[lane] = 1, 0.0
                    while not steps_left[lane] and segment[lane] < last:
                        at = segment[lane] = segment[lane] + 1
                        now[lane], clock[rows.PER_LAST_STEP, lane] = bounds[at], 0
                        if at < last:
                            _switch(table, own, network, lane, networks[k, at], connected[k, at])
                            span_s = min(bounds[at + 1] - bounds[at], SHORT_STEPS * step_s / _SHORTER)
                            steps_left[lane], length[lane] = _divided(span_s, step_s / _SHORTER)
                    has_ended = segment[lane] == last or (peak[k] >= SLIP_RAD and now[lane] >= keep_s[k])
                    if has_ended or not is_sound:
                        running[lane], length[lane] = False, 0.0
                        traced_until[lane] = min(traced_until[lane], step + 1)
                widest[lane], previous[lane] = max(widest[lane], spread), spread

            for turn in range(_MOST_PASSES):
                if len(voltages):
                    solve_sparse(grid, network, ends, voltages)
                else:
                    solve_reduced(network, ends, height, width, None)
                if _is_settled(followers, own, ends, clock, turn, settled_pu):
                    break
            if step < last_traced:
                if is_detailed:
                    call_each(table, INJECT, own, ends, clock)
                for lane in range(LANES):
                    if step < traced_until[lane]:
                        times[first + lane, step] = now[lane]
                        _record(trace[first + lane, step], table, own, ends, lane)
            if not running.any():
                break

            for lane in range(LANES):
                clock[rows.STEP, lane], clock[rows.CHECK, lane] = length[lane], 0
                clock[rows.HIGHEST, lane], clock[rows.LOWEST, lane] = -np.inf, np.inf
            call_each(table, ADVANCE, own, ends, clock)
            for lane in range(LANES):
                clock[rows.PER_LAST_STEP, lane] = 1 / length[lane] if length[lane] else 0.0
                now[lane] += length[lane]
                steps_left[lane] -= 1
            step += 1
