"""Time-domain simulation of scenarios, in batches and on all cores.

It solves dx/dt = f(x, V) for the devices and Y V = y E(x, V) for the network, and labels each run by the
largest spread of its rotor angles. `engine/integrate.py` has the method.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors
from tsadaemon.errors import InputError
from tsadaemon.grid import pmu
from tsadaemon.grid.case import Case
from tsadaemon.grid.engine import integrate
from tsadaemon.grid.engine.devices import Devices
from tsadaemon.grid.engine.dynamics import dynamics_of
from tsadaemon.grid.engine.lanes import aligned
from tsadaemon.grid.engine.sparse_network import REDUCED, SparseNetwork, entries_of
from tsadaemon.grid.engine.vector_code import LANES
from tsadaemon.grid.loads import start_loads
from tsadaemon.grid.network import NO_CHANNELS, Networks, admittance_pattern, factorise
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.scenarios import Scenarios
from tsadaemon.grid.switching import add_shunt, timeline

HORIZON_S = 5.0  # a fault is unstable when two rotors are 360 degrees apart within this time of its start
_BATCH_BYTES = 4e6
_SPARSE_ENTRY_COST = 2  # in entries of a reduced network, as measured


@dataclass(frozen=True)
class Runs:
    """One row a scenario, on the scenario's clock."""

    max_spread_deg: Floats  # up to the slip, or to the end of what is recorded if that is later
    slip_s: Floats  # NaN where the machines hold
    ahead: Flags  # [scenario, machine], beyond the largest angle gap at the slip
    frames_s: Floats  # [scenario, frame]
    angles_deg: Floats  # [scenario, frame, machine]; an inverter plant's is that of its phase-locked loop
    phasors: Phasors  # [scenario, frame, column], per unit, filtered but free of error
    before: Phasors  # [scenario, column], the same in the steady state
    details: Floats  # [scenario, frame, machine, (speed above nominal, field voltage)], if asked for

    @property
    def unstable(self) -> Flags:
        return ~np.isnan(self.slip_s)


@dataclass(frozen=True)
class Swings:
    """What the integrator gives, at its own steps. `slip_s` and `ahead` are as in `Runs`."""

    peak: Floats  # the largest spread of the rotor angles, in radians; NaN where the run failed
    slip_s: Floats
    ahead: Flags
    times: Floats  # [scenario, step], infinite after the last
    trace: Floats  # [scenario, step, terminal, column], as `integrate` lists the columns


def simulate(
    case: Case,
    scenarios: Scenarios,
    placement: Placement | Ints | None = None,
    record_s: float | Floats = 0.0,
    *,
    record_from_s: float | Floats = 0.0,
    rate_fps: float | None = None,
    filter_s: float | None = None,
    step_s: float | None = None,
    horizon_s: float = HORIZON_S,
    detailed: bool = False,
    workers: int | None = None,
    strict: bool = True,
) -> Runs:
    """Run each scenario for `horizon_s` from its first switching. `placement` may be just its `sources`.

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
    bytes_each = 16 * (scenarios.switchings.shape[1] + 1) * entries
    size = int(np.clip(_BATCH_BYTES / bytes_each // LANES, 1, 32)) * LANES
    channels = placement.sources if isinstance(placement, Placement) else placement
    channels = NO_CHANNELS if channels is None else channels
    settings = (filter_s or 1 / case.nominal_hz, step_s or dynamics_of(case).step_s, horizon_s, detailed)

    def batch(start: int) -> Runs:
        rows = slice(start, start + size)
        runs = _simulate_batch(case, scenarios[rows], channels, frames_s[rows], *settings)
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
    devices: Devices,
    networks: Phasors,
    connected: Flags,
    bounds_s: Floats,
    step_s: float,
    keep_s: Floats,
    grid: SparseNetwork = REDUCED,
    traced: int | None = None,
    detailed: bool = False,
) -> Swings:
    """Advance `devices` through `networks`, as `integrate.run` describes.

    A scenario that slips runs on to `keep_s`. By default every scenario is traced until then. With `traced`,
    only the first so many are traced, from start to end.
    """
    count, machines = devices.count, connected.shape[-1]
    traced, until_s = (count, keep_s) if traced is None else (traced, np.inf)
    traced_s = np.max(np.minimum(until_s, bounds_s[:, -1]) - bounds_s[:, 0])
    steps = (
        int(traced_s / step_s * 1.02) + (integrate.SHORT_STEPS + 3) * bounds_s.shape[1] if traced_s > 0 else 1
    )
    times = np.full((traced, steps), np.inf)
    columns = 1 + (integrate.TRACED_FIELD_VOLTAGE if detailed else integrate.TRACED_ANGLE)
    trace = np.zeros((traced, steps, len(devices.buses), columns), np.float32)
    peak, slip_s, angles = np.zeros(count), np.full(count, np.nan), np.full((count, machines), np.nan)
    course = (np.ascontiguousarray(networks), np.ascontiguousarray(connected), bounds_s, step_s, keep_s)
    results = (times, trace, peak, slip_s, angles)
    room = aligned((networks.shape[3], networks.shape[2], 2, LANES))
    integrate.run(devices.table, devices.memory, devices.terminals, grid, room, *course, *results)
    ahead = np.zeros(angles.shape, bool) if np.isnan(slip_s).all() else ahead_of_largest_gap(angles)
    return Swings(peak, slip_s, ahead, times, trace)


def ahead_of_largest_gap(angles: Floats) -> Flags:
    """Which of [..., machine] angles lie beyond the largest gap between neighbours. NaN takes no part."""
    ordered = np.sort(angles, axis=-1)
    gaps = np.nan_to_num(np.diff(ordered, axis=-1, append=np.nan), nan=-1.0)
    return np.asarray(angles > np.take_along_axis(ordered, gaps.argmax(axis=-1)[..., None], -1))


def is_reduced(case: Case, terminals: int) -> bool:
    """Whether a dense matrix between the terminals is faster than the sparse factors."""
    return terminals**2 < _SPARSE_ENTRY_COST * admittance_pattern(case)[0].size


def for_stepping(networks: Networks) -> tuple[SparseNetwork, Phasors]:
    """The `grid` and `networks` that `swing` takes."""
    pattern, terminals = admittance_pattern(networks.case)[0], len(networks.buses)
    if is_reduced(networks.case, terminals):
        return REDUCED, networks.transfers()
    admittances = networks.case.admittances
    is_symmetric = np.array_equal(admittances[:, 0, 1], admittances[:, 1, 0])
    grid = SparseNetwork(*pattern[:3], networks.buses, np.flatnonzero(networks.case.has_rotor))
    return grid, entries_of(pattern, networks.factors, networks.sources, is_symmetric)[:, :, None]


def _simulate_batch(
    case: Case,
    scenarios: Scenarios,
    channels: Ints,
    frames_s: Floats,
    filter_s: float,
    step_s: float,
    horizon_s: float,
    detailed: bool,
) -> Runs:
    count, voltage = len(scenarios), scenarios.voltage
    terminal = voltage[:, case.machine_buses]
    current = (scenarios.generation / terminal).conj()
    machines = dynamics_of(case).start(terminal, current, scenarios.errors, voltage)
    loads, shunts = start_loads(case, voltage, scenarios.load.conj() / abs(voltage) ** 2, scenarios.load_mix)
    devices = machines.joined(loads)
    steady_emfs = devices.emfs
    switchings = scenarios.switchings
    if not switchings.shape[1]:  # an undisturbed run starts with a change that changes nothing
        switchings = timeline(add_shunt(np.zeros(count), 0, 0))
    sources = devices.sources_with(scenarios.online)
    networks = factorise(case, scenarios.in_service, shunts, sources, switchings, devices.buses)
    switched = networks.after_first()
    grid, entries = for_stepping(switched)
    bounds_s = switchings["time_s"]
    # Nothing moves before the first switching, so the run starts there.
    label_s = bounds_s[:, 0] + horizon_s
    keep_s = frames_s[:, -1] + filter_s + 2 * step_s if frames_s.size else np.zeros(count)
    end_s = np.maximum(label_s, keep_s)
    bounds_s = np.minimum(np.column_stack([bounds_s, end_s]), end_s[:, None])
    swings = swing(devices, entries, switched.connected, bounds_s, step_s, keep_s, grid, detailed=detailed)

    frames, (terminals, columns) = frames_s.shape[1], swings.trace.shape[2:]
    emfs = np.zeros((count, bounds_s.shape[1], frames, terminals), np.complex64)
    states = np.full(
        (count, frames, len(case.machines), columns - integrate.TRACED_ANGLE), np.nan, np.float32
    )
    pmu.filtered(bounds_s, swings.times, swings.trace, frames_s, filter_s, emfs, states)
    steady = np.zeros((count, bounds_s.shape[1], 1, terminals), np.complex64)
    steady[:, 0, 0] = steady_emfs
    phasors, before = networks.respond(emfs, channels), networks.respond(steady, channels)[:, 0]
    in_time = swings.slip_s <= label_s
    slip_s = np.where(in_time, swings.slip_s, np.nan)
    ahead = swings.ahead & in_time[:, None]
    spread_deg, angles_deg = np.degrees(swings.peak), np.degrees(states[..., 0])
    return Runs(spread_deg, slip_s, ahead, frames_s, angles_deg, phasors, before, states[..., 1:])
