"""Simulates scenarios, in batches and on all cores."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields

import numpy as np

from tsadaemon.arrays import Flags, Floats, Phasors
from tsadaemon.errors import InputError
from tsadaemon.grid import pmu
from tsadaemon.grid.case import Case
from tsadaemon.grid.engine import integrate
from tsadaemon.grid.engine.codegen import LANES
from tsadaemon.grid.engine.dynamics import Machines, dynamics_of
from tsadaemon.grid.network import NO_CHANNELS, transfers
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.scenarios import Scenarios

HORIZON_S = 5.0  # a fault is unstable when two rotors are 360 degrees apart within this time of its start
_BATCH_BYTES = 8e6


@dataclass(frozen=True)
class Runs:
    """One row a scenario, on the scenario's clock."""

    max_spread_deg: Floats  # up to the slip, or to the end of what is recorded if that is later
    slip_s: Floats  # NaN where the machines hold
    ahead: Flags  # [scenario, machine], beyond the largest angle gap at the slip
    frames_s: Floats  # [scenario, frame]
    angles_deg: Floats  # [scenario, frame, machine]
    phasors: Phasors  # [scenario, frame, column], per unit, filtered but free of error

    @property
    def unstable(self) -> Flags:
        return ~np.isnan(self.slip_s)


@dataclass(frozen=True)
class Swings:
    """The integrator's own steps, and what came of them."""

    peak: Floats  # radians; NaN where the run failed
    slip_s: Floats
    ahead: Flags
    times: Floats  # [scenario, step], infinite after the last
    trace: Floats  # [scenario, step, machine, (EMF real, EMF imaginary, angle)]


def simulate(
    case: Case,
    scenarios: Scenarios,
    placement: Placement | None = None,
    record_s: float | Floats = 0.0,
    *,
    record_from_s: float | Floats = 0.0,
    rate_fps: float | None = None,
    step_s: float | None = None,
    workers: int | None = None,
) -> Runs:
    """Run each scenario for `HORIZON_S` from its first switching.

    Frames lie on multiples of 1 / `rate_fps` (one a cycle by default), from `record_from_s` to `record_s`.
    Either may be an array; all scenarios get as many frames as the longest needs.
    """
    rate = rate_fps or case.nominal_hz
    first = np.ceil(np.broadcast_to(record_from_s, len(scenarios)) * rate - 1e-9)
    count = int(np.max(np.floor(np.asarray(record_s) * rate + 1e-9) - first)) + 1 if np.any(record_s) else 0
    frames_s = (first[:, None] + np.arange(count)) / rate
    machines, columns = len(case.machines), len(placement.base) if placement else 0
    each = 8 * (scenarios.switchings.shape[1] + 1) * machines * (machines + columns) + 12 * count * machines
    size = int(np.clip(_BATCH_BYTES / each // LANES, 1, 32)) * LANES
    step = step_s or dynamics_of(case).step_s

    def batch(start: int) -> Runs:
        rows = slice(start, start + size)
        return _simulate_batch(case, scenarios[rows], placement, frames_s[rows], step)

    if len(scenarios) <= size:
        return batch(0)
    with ThreadPoolExecutor(workers or os.cpu_count()) as pool:
        parts = list(pool.map(batch, range(0, len(scenarios), size)))
    return Runs(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Runs)))


def swing(
    machines: Machines, networks: Phasors, connected: Flags, bounds_s: Floats, step_s: float, keep_s: Floats
) -> Swings:
    """Advance `machines` through `networks`, as `integrate.run` describes, keeping the steps up to `keep_s`."""
    count, width = machines.admittance.shape
    kept_s = np.max(np.minimum(keep_s, bounds_s[:, -1]) - bounds_s[:, 0])
    steps = int(kept_s / step_s * 1.02) + 2 * bounds_s.shape[1] + 4 if kept_s > 0 else 1
    times, trace = np.full((count, steps), np.inf), np.zeros((count, steps, width, 3), np.float32)
    peak, slip_s, angles = np.zeros(count), np.full(count, np.nan), np.full((count, width), np.nan)
    state = (machines.dynamics.table, machines.memory, machines.terminals)
    course = (np.ascontiguousarray(networks), np.ascontiguousarray(connected), bounds_s, step_s, keep_s)
    integrate.run(*state, *course, times, trace, peak, slip_s, angles)
    return Swings(peak, slip_s, ahead_of_largest_gap(angles), times, trace)


def ahead_of_largest_gap(angles: Floats) -> Flags:
    """Which of [..., machine] angles lie beyond the largest gap between neighbours. NaN takes no part."""
    ordered = np.sort(angles, axis=-1)
    gaps = np.nan_to_num(np.diff(ordered, axis=-1, append=np.nan), nan=-1.0)
    return np.asarray(angles > np.take_along_axis(ordered, gaps.argmax(axis=-1)[..., None], -1))


def _simulate_batch(
    case: Case, scenarios: Scenarios, placement: Placement | None, frames_s: Floats, step_s: float
) -> Runs:
    terminal = scenarios.voltage[:, case.machine_buses]
    machines = dynamics_of(case).start(terminal, (scenarios.generation / terminal).conj(), scenarios.errors)
    networks, connected = transfers(
        case,
        scenarios.in_service,
        scenarios.load.conj() / abs(scenarios.voltage) ** 2,
        machines.admittance * scenarios.online,
        scenarios.switchings,
        placement.sources if placement else NO_CHANNELS,
    )
    count, cycle_s = len(scenarios), 1 / case.nominal_hz
    bounds_s = scenarios.switchings["time_s"]
    if not bounds_s.shape[1]:
        bounds_s = np.zeros((count, 1))
        networks, connected = networks.repeat(2, axis=1), connected.repeat(2, axis=1)
    # Nothing moves before the first switching, so the run starts there.
    label_s = bounds_s[:, 0] + HORIZON_S
    keep_s = frames_s[:, -1] + cycle_s + 2 * step_s if frames_s.size else np.zeros(count)
    end_s = np.maximum(label_s, keep_s)
    bounds_s = np.minimum(np.column_stack([bounds_s, end_s]), end_s[:, None])
    swings = swing(
        machines, networks[:, 1:, :, : len(case.machines)], connected[:, 1:], bounds_s, step_s, keep_s
    )
    if np.isnan(swings.peak).any():
        line = scenarios.line[np.isnan(swings.peak)][0]
        what = f"a fault on {case.branch_name(line)}" if line >= 0 else "a scenario"
        raise InputError(f"the simulation of {what} failed numerically: check the models of {case.name}")

    phasors = np.full((*frames_s.shape, networks.shape[3] - len(case.machines)), np.nan, np.complex64)
    angles = np.full((*frames_s.shape, len(case.machines)), np.nan, np.float32)
    if frames_s.size:
        pmu.filtered(networks, bounds_s, swings.times, swings.trace, frames_s, cycle_s, phasors, angles)
    in_time = swings.slip_s <= label_s
    slip_s = np.where(in_time, swings.slip_s, np.nan)
    ahead = swings.ahead & in_time[:, None]
    return Runs(np.degrees(swings.peak), slip_s, ahead, frames_s, np.degrees(angles), phasors)
