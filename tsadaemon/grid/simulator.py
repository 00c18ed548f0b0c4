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
from tsadaemon.grid.engine.sparse_network import REDUCED, SparseNetwork
from tsadaemon.grid.loads import injection_code, load_parameters
from tsadaemon.grid.network import NO_CHANNELS, NO_LOADS, Networks, admittance_pattern, factorise
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.scenarios import Scenarios
from tsadaemon.grid.switching import add_shunt, timeline

HORIZON_S = 5.0  # a fault is unstable when two rotors are 360 degrees apart within this time of its start
_DIVERGED_RAD = 1e6  # no rotor gets this far: the run blew up, which is a failure and not a slip
_BATCH_BYTES = 4e6
_SPARSE_ENTRY_COST = 3  # in entries of a reduced network, as measured


@dataclass(frozen=True)
class Runs:
    """One row a scenario, on the scenario's clock."""

    max_spread_deg: Floats  # up to the slip, or to the end of what is recorded if that is later
    slip_s: Floats  # NaN where the machines hold
    ahead: Flags  # [scenario, machine], beyond the largest angle gap at the slip
    frames_s: Floats  # [scenario, frame]
    angles_deg: Floats  # [scenario, frame, machine]
    phasors: Phasors  # [scenario, frame, column], per unit, filtered but free of error
    before: Phasors  # [scenario, column], the same in the steady state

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
    trace: Floats  # [scenario, step, source, (real, imaginary, rotor angle)]: EMFs, then loads' currents


def simulate(
    case: Case,
    scenarios: Scenarios,
    placement: Placement | None = None,
    record_s: float | Floats = 0.0,
    *,
    record_from_s: float | Floats = 0.0,
    rate_fps: float | None = None,
    filter_s: float | None = None,
    step_s: float | None = None,
    workers: int | None = None,
    strict: bool = True,
) -> Runs:
    """Run each scenario for `HORIZON_S` from its first switching.

    Frames lie on multiples of 1 / `rate_fps` (one a cycle by default), from `record_from_s` to `record_s`.
    Either may be an array; all scenarios get as many frames as the longest needs. `filter_s` is half the
    width of the PMUs' filter: one cycle by default. A run that fails numerically is an error; with `strict`
    off its `max_spread_deg` is NaN, and the caller must drop it.
    """
    rate = rate_fps or case.nominal_hz
    first = np.ceil(np.broadcast_to(record_from_s, len(scenarios)) * rate - 1e-9)
    count = int(np.max(np.floor(np.asarray(record_s) * rate + 1e-9) - first)) + 1 if np.any(record_s) else 0
    frames_s = (first[:, None] + np.arange(count)) / rate
    entries = admittance_pattern(case)[0].size + 4 * len(case.branches) + count * len(case.machines)
    each = 16 * (scenarios.switchings.shape[1] + 1) * entries
    size = int(np.clip(_BATCH_BYTES / each // LANES, 1, 32)) * LANES
    step = step_s or dynamics_of(case).step_s

    def batch(start: int) -> Runs:
        rows = slice(start, start + size)
        runs = _simulate_batch(
            case, scenarios[rows], placement, frames_s[rows], filter_s or 1 / case.nominal_hz, step
        )
        if strict and np.isnan(runs.max_spread_deg).any():
            line = scenarios.line[rows][np.isnan(runs.max_spread_deg)][0]
            what = f"a fault on {case.branch_name(line)}" if line >= 0 else "a scenario"
            raise InputError(f"the simulation of {what} failed numerically: check the models of {case.name}")
        return runs

    if len(scenarios) <= size:
        return batch(0)
    with ThreadPoolExecutor(workers or os.cpu_count()) as pool:
        parts = list(pool.map(batch, range(0, len(scenarios), size)))
    return Runs(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Runs)))


def swing(
    machines: Machines,
    networks: Phasors,
    connected: Flags,
    bounds_s: Floats,
    step_s: float,
    keep_s: Floats,
    grid: SparseNetwork = REDUCED,
    traced: int | None = None,
) -> Swings:
    """Advance `machines` through `networks`, as `integrate.run` describes.

    A scenario that slips runs on to `keep_s`. All are traced that far, or else the first `traced` whole.
    """
    count, width = machines.admittance.shape
    traced, until_s = (count, keep_s) if traced is None else (traced, np.inf)
    traced_s = np.max(np.minimum(until_s, bounds_s[:, -1]) - bounds_s[:, 0])
    steps = int(traced_s / step_s * 1.02) + 3 * bounds_s.shape[1] + 4 if traced_s > 0 else 1
    times = np.full((traced, steps), np.inf)
    trace = np.zeros((traced, steps, width + len(grid.load_buses), 3), np.float32)
    peak, slip_s, angles = np.zeros(count), np.full(count, np.nan), np.full((count, width), np.nan)
    course = (np.ascontiguousarray(networks), np.ascontiguousarray(connected), bounds_s, step_s, keep_s)
    results = (times, trace, peak, slip_s, angles)
    table = machines.dynamics.table
    integrate.run(table, machines.memory, machines.terminals, grid, *course, *results)
    ahead = np.zeros(angles.shape, bool) if np.isnan(slip_s).all() else ahead_of_largest_gap(angles)
    return Swings(peak, slip_s, ahead, times, trace)


def ahead_of_largest_gap(angles: Floats) -> Flags:
    """Which of [..., machine] angles lie beyond the largest gap between neighbours. NaN takes no part."""
    ordered = np.sort(angles, axis=-1)
    gaps = np.nan_to_num(np.diff(ordered, axis=-1, append=np.nan), nan=-1.0)
    return np.asarray(angles > np.take_along_axis(ordered, gaps.argmax(axis=-1)[..., None], -1))


def for_stepping(
    networks: Networks, admittance: Phasors, voltage: Phasors, load_mix: Floats
) -> tuple[SparseNetwork, Phasors]:
    """The `grid` and `networks` that `swing` takes: reduced to the machines where that is right and faster.

    `admittance` and `voltage` [scenario, bus] are the loads' at the start.
    """
    case, pattern = networks.case, admittance_pattern(networks.case)[0]
    buses = np.flatnonzero(admittance.any(axis=0)) if load_mix.any() else NO_LOADS
    if not len(buses) and len(case.machines) ** 2 < _SPARSE_ENTRY_COST * pattern.size:
        return REDUCED, networks.transfers()
    count, segments, _ = networks.sources.shape
    loads = load_parameters(admittance[:, buses], voltage[:, buses], load_mix).reshape(count, 1, -1)
    entries = np.concatenate(
        [networks.factors, networks.sources, loads.repeat(segments, 1)], -1, dtype=np.complex64
    )
    code = np.array([injection_code(1.0), injection_code(0.3)])
    return SparseNetwork(*pattern[:3], case.machine_buses, buses, code), entries[:, :, None]


def _simulate_batch(
    case: Case,
    scenarios: Scenarios,
    placement: Placement | None,
    frames_s: Floats,
    filter_s: float,
    step_s: float,
) -> Runs:
    terminal = scenarios.voltage[:, case.machine_buses]
    machines = dynamics_of(case).start(terminal, (scenarios.generation / terminal).conj(), scenarios.errors)
    emf = machines.emf
    loads = scenarios.load.conj() / abs(scenarios.voltage) ** 2
    switchings = scenarios.switchings
    if not switchings.shape[1]:  # an undisturbed run starts with a change that changes nothing
        switchings = timeline(add_shunt(np.zeros(len(scenarios)), 0, 0))
    networks = factorise(
        case, scenarios.in_service, loads, machines.admittance * scenarios.online, switchings
    )
    switched = networks.after_first()
    grid, entries = for_stepping(switched, loads, scenarios.voltage, scenarios.load_mix)
    count = len(scenarios)
    bounds_s = switchings["time_s"]
    # Nothing moves before the first switching, so the run starts there.
    label_s = bounds_s[:, 0] + HORIZON_S
    keep_s = frames_s[:, -1] + filter_s + 2 * step_s if frames_s.size else np.zeros(count)
    end_s = np.maximum(label_s, keep_s)
    bounds_s = np.minimum(np.column_stack([bounds_s, end_s]), end_s[:, None])
    swings = swing(machines, entries, switched.connected, bounds_s, step_s, keep_s, grid)

    frames, channels = frames_s.shape[1], placement.sources if placement else NO_CHANNELS
    sources = np.zeros((count, bounds_s.shape[1], frames, swings.trace.shape[2]), np.complex64)
    angles = np.full((count, frames, len(case.machines)), np.nan, np.float32)
    pmu.filtered(bounds_s, swings.times, swings.trace, frames_s, filter_s, sources, angles)
    steady = np.zeros((count, bounds_s.shape[1], 1, len(case.machines)), np.complex64)
    steady[:, 0, 0] = emf
    phasors = networks.respond(sources, channels, grid.load_buses)
    before = networks.respond(steady, channels)[:, 0]
    in_time = swings.slip_s <= label_s
    slip_s = np.where(in_time, swings.slip_s, np.nan)
    ahead = swings.ahead & in_time[:, None]
    peak = np.where(swings.peak < _DIVERGED_RAD, swings.peak, np.nan)
    return Runs(np.degrees(peak), slip_s, ahead, frames_s, np.degrees(angles), phasors, before)
