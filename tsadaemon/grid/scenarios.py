"""Operating points, and the faults to try on them."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tsadaemon.arrays import Array, Flags, Floats, Ints, Phasors
from tsadaemon.errors import InputError
from tsadaemon.grid.case import Case, buses_named
from tsadaemon.grid.commitment import committed
from tsadaemon.grid.engine.dynamics import dynamics_of
from tsadaemon.grid.graph import islands, losable_lines
from tsadaemon.grid.loads import CONSTANT_IMPEDANCE, LoadMix, as_mixes
from tsadaemon.grid.powerflow import solve_power_flows
from tsadaemon.grid.switching import BOLTED_PU, add_shunt, fault_line, open_line, timeline

PRE_FAULT_S = 0.6  # enough quiet data for the pre-fault state
_MOST_REDRAWS, _TRIAL_POINTS = 50, 32
_NARROWINGS = (1, 0.75, 0.5, 0.25, 0.1, 0)


@dataclass(frozen=True)
class Ranges:
    """What random scenarios are drawn from. The defaults are the field distribution."""

    load_level: tuple[float, float] = (0.8, 1.2)
    scatter: float = 0.1  # of each load, and of each machine's share
    outage_share: float = 0.3  # of scenarios that start with `lines_out` lines out
    lines_out: int = 1
    outages: tuple[str, ...] = ()  # lines that are out in every scenario
    unfaulted: tuple[str, ...] = ()  # lines that are never faulted
    offline_share: float = 0.0  # of scenarios with one machine offline
    position: tuple[float, float] = (0.02, 0.98)
    duration_s: tuple[float, float] = (0.05, 0.35)
    bolted_share: float = 0.7
    x_fault: tuple[float, float] = (0.005, 0.04)  # of the others
    parameter_error: float = 0.0  # the machines' true parameters against the file's, as a relative σ
    load_mixes: tuple[LoadMix, ...] = ()  # each scenario has a random blend of these; else impedances
    dispatch_scatter: float | None = None  # of each machine's share, where that is not `scatter`
    commitment: bool = False  # plants go off as the load falls


FIELD = Ranges()


class Faults(NamedTuple):
    """Each fault's place on its line, its reactance, and its times."""

    position: Floats
    x_fault: Floats
    start_s: Floats
    clear_s: Floats


@dataclass(frozen=True)
class Scenarios:
    """One row a scenario. `switchings` is what is simulated; the fields after it describe the fault."""

    level: Floats
    in_service: Flags  # [scenario, branch]
    online: Flags  # [scenario, machine]
    voltage: Phasors  # [scenario, bus]
    load: Phasors  # [scenario, bus]
    generation: Phasors  # [scenario, machine]
    errors: Floats  # [scenario, error], see `Dynamics.start`
    load_mix: Floats  # [scenario, share], see `loads.LoadMix`
    switchings: Array  # [scenario, change], see `switching.timeline`
    line: Ints
    position: Floats
    x_fault: Floats
    start_s: Floats
    clear_s: Floats

    def __len__(self) -> int:
        return len(self.level)

    def __getitem__(self, rows: slice | Ints | Flags) -> "Scenarios":
        return Scenarios(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def joined(cls, parts: list["Scenarios"]) -> "Scenarios":
        """Parts with fewer switchings are filled up with changes that change nothing."""
        most = max(part.switchings.shape[1] for part in parts)
        parts = [part._filled_to(most) for part in parts]
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    @property
    def last_s(self) -> Floats:
        """The time of each scenario's last switching."""
        return np.asarray(self.switchings["time_s"].max(axis=1, initial=0.0))

    def then(self, *changes: Array) -> "Scenarios":
        """The same scenarios with further switchings."""
        return replace(self, switchings=timeline(*self.switchings.T, *changes))

    def _filled_to(self, count: int) -> "Scenarios":
        missing = count - self.switchings.shape[1]
        return self.then(*[add_shunt(self.last_s, 0, 0)] * missing) if missing else self

    def with_loads(self, mix: LoadMix | Floats) -> "Scenarios":
        return replace(self, load_mix=np.broadcast_to(as_mixes(mix), self.load_mix.shape))

    def faulted(
        self, case: Case, line: Ints, position: Floats, x_fault: Floats, start_s: Floats, clear_s: Floats
    ) -> "Scenarios":
        """The same operating points, each with a line fault that both ends clear together."""
        switchings = timeline(fault_line(case, start_s, line, position, x_fault), open_line(clear_s, line))
        described = {"line": line, "position": position, "x_fault": x_fault, "start_s": start_s}
        return replace(self, switchings=switchings, clear_s=clear_s, **described)  # type: ignore[arg-type]


def line_fault(
    case: Case,
    branch: int | Ints,
    duration_s: float | Floats,
    position: float | Floats = 0.5,
    x_fault: float | Floats = BOLTED_PU,
    start_s: float | Floats = 0.5,
) -> Scenarios:
    """Faults on the case's own operating point: one, or as many as the arrays hold."""
    line, duration, at, x, start = (
        np.array(values)
        for values in np.broadcast_arrays(np.atleast_1d(branch), duration_s, position, x_fault, start_s)
    )
    return own_point(case)[np.zeros(len(line), int)].faulted(case, line, at, x, start, start + duration)


def named_fault(
    case: Case, name: str, duration_s: float, position: float = 0.5, x_fault: float = BOLTED_PU
) -> Scenarios:
    """A fault as a user names it: on line `A-B` or `A-B:circuit`, `position` of the way from A."""
    branch = case.find_branch(name)
    if not 0 <= position <= 1:
        raise InputError(f"a fault's position is from 0 to 1 of the line's length, not {position}")
    if not 0 < duration_s <= 5:
        raise InputError(f"a fault's duration is in seconds, above 0 and up to 5, not {duration_s}")
    from_start = buses_named(name)[0] == case.branch_buses(branch)[0]
    return line_fault(case, branch, duration_s, position if from_start else 1 - position, x_fault)


@lru_cache(maxsize=8)
def own_point(case: Case) -> Scenarios:
    """The file's loads and dispatch, solved."""
    dispatch = case.dispatch[None]
    in_service, online = np.ones((1, len(case.branches)), bool), np.ones(dispatch.shape, bool)
    point, converged = operating_points(case, np.ones(1), case.load[None], dispatch, in_service, online)
    if not converged[0]:
        raise InputError(
            f"the power flow of {case.name} does not converge: solve the case, and save it again"
        )
    return point


def operating_points(
    case: Case, level: Floats, load: Phasors, dispatch: Floats, in_service: Flags, online: Flags
) -> tuple[Scenarios, Flags]:
    """Undisturbed scenarios, and which of them have a power flow."""
    flows = solve_power_flows(case, load, dispatch, in_service, online)
    count, never = len(level), np.full(len(level), np.nan)
    errors = np.zeros((count, len(dynamics_of(case).error_names)), np.float32)
    mix = np.tile(CONSTANT_IMPEDANCE, (count, 1))
    state = (level, in_service, online, flows.voltage, load, flows.generation, errors, mix)
    no_switchings = timeline(open_line(never, 0))[:, :0]
    return Scenarios(*state, no_switchings, np.full(count, -1), never, never, never, never), flows.converged


def draw(
    case: Case, count: int, seed: int | list[int], ranges: Ranges = FIELD, pre_fault_s: float = PRE_FAULT_S
) -> Scenarios:
    """Random faults, each starting between frames, just after `pre_fault_s`."""
    rng = np.random.default_rng(seed)
    parts: list[Scenarios] = []
    for _ in range(_MOST_REDRAWS):
        missing = count - sum(map(len, parts))
        parts.append(_draw_solvable(case, max(missing, 16), rng, ranges, pre_fault_s)[:missing])
        if len(parts[-1]) == missing:
            return Scenarios.joined(parts)
    low, high = ranges.load_level
    raise InputError(f"{case.name} rarely has a power flow and a line to lose at load levels {low} to {high}")


def solvable_ranges(case: Case, ranges: Ranges = FIELD) -> Ranges:
    """`ranges`, with the scatter and each end of the load level narrowed until it mostly has a power flow."""
    middle = sum(ranges.load_level) / 2

    def first_solvable(trials: Iterable[tuple[float, float]]) -> tuple[float, float]:
        for level, scatter in trials:
            if mostly_solvable(case, replace(ranges, load_level=(level, level), scatter=scatter)):
                break
        return level, scatter

    _, scatter = first_solvable((middle, ranges.scatter * share) for share in _NARROWINGS)
    (low, _), (high, _) = (
        first_solvable((round(middle + (end - middle) * share, 9), scatter) for share in _NARROWINGS)
        for end in ranges.load_level
    )
    return replace(ranges, load_level=(low, high), scatter=scatter)


def mostly_solvable(case: Case, ranges: Ranges) -> bool:
    """Whether most of its operating points have a power flow, and a line to lose."""
    return (
        2 * len(_draw_solvable(case, _TRIAL_POINTS, np.random.default_rng(0), ranges, PRE_FAULT_S))
        >= _TRIAL_POINTS
    )


def draw_faults(
    case: Case, count: int, rng: np.random.Generator, ranges: Ranges, pre_fault_s: float = PRE_FAULT_S
) -> Faults:
    x_fault = np.where(
        rng.random(count) < ranges.bolted_share, BOLTED_PU, rng.uniform(*ranges.x_fault, count)
    )
    start_s = pre_fault_s + rng.uniform(0, 2 / case.nominal_hz, count)
    clear_s = start_s + rng.uniform(*ranges.duration_s, count)
    return Faults(rng.uniform(*ranges.position, count), x_fault, start_s, clear_s)


def faultable_lines(case: Case, ranges: Ranges, out: frozenset[int] = frozenset()) -> Ints:
    lines = losable_lines(case, out)
    return lines[~_branches_named(case, ranges.unfaulted)[lines]] if ranges.unfaulted else lines


def _draw_solvable(
    case: Case, count: int, rng: np.random.Generator, ranges: Ranges, pre_fault_s: float
) -> Scenarios:
    def scattered(width: int, by: float = ranges.scatter) -> Floats:
        return rng.uniform(1 - by, 1 + by, (count, width))

    level = rng.uniform(*ranges.load_level, count)
    load = _loads_at(case, level[:, None]) * scattered(len(case.load)) + case.dc_load
    online = np.ones((count, len(case.machines)), bool)
    if len(spare := np.flatnonzero(~case.is_swing_bus[case.machine_buses])):
        online[np.arange(count), rng.choice(spare, count)] = rng.random(count) >= ranges.offline_share
    if ranges.commitment:
        online &= committed(case, level / max(ranges.load_level[1], 1.0), rng)
    shares = case.dispatch * scattered(len(case.machines), ranges.dispatch_scatter or ranges.scatter) * online
    dispatch = _balanced(case, shares, load)
    in_service, line = _draw_lines(case, count, rng, ranges)
    points, converged = operating_points(case, level, load, dispatch, in_service, online)

    # From a stream of their own, so that a model with one more uncertain value changes no other draw.
    errors = rng.spawn(1)[0].standard_normal(points.errors.shape, np.float32) * ranges.parameter_error
    faults = draw_faults(case, count, rng, ranges, pre_fault_s)
    scenarios = replace(points, errors=errors).faulted(case, line, *faults)
    if ranges.load_mixes:
        blend = rng.dirichlet(np.ones(len(ranges.load_mixes)), count)
        scenarios = scenarios.with_loads(blend @ np.array([as_mixes(mix) for mix in ranges.load_mixes]))
    # Newton's method can also land on a collapsed solution that no grid is operated at.
    normal = (abs(points.voltage) > 0.7 * abs(own_point(case).voltage)).all(axis=1)
    return scenarios[converged & normal & (line >= 0)]


def _loads_at(case: Case, level: Floats) -> Phasors:
    """[scenario, bus], without the DC terminals.

    Capacitor banks are switched as the load moves, so the part of the reactive load that they supply does
    not change. A negative load is a plant, and does not follow the level either.
    """
    filed = case.load - case.dc_load
    reactive, capacitors = filed.imag.clip(0).sum(), case.shunt.imag.clip(0).sum()
    compensated = min(capacitors / reactive, 1.0) if reactive else 0.0
    drawn = filed * level - 1j * filed.imag * compensated * (level - 1)
    return np.where(filed.real < 0, filed, drawn)


def _balanced(case: Case, shares: Floats, load: Phasors) -> Floats:
    """The machines' `shares`, scaled so that each AC island's generation follows its own load."""
    dispatch = shares.copy()
    for island in range(1 + len(case.dc_islands)):
        buses = case.ac_island == island
        machines = buses[case.machine_buses]
        in_shunts = (case.shunt.real * buses) @ abs(case.voltage) ** 2  # equivalents hold much load there
        filed = (case.load.real * buses).sum()
        growth = (load.real * buses).sum(axis=1) / filed if filed else 1.0
        needed = in_shunts + ((case.dispatch * machines).sum() - in_shunts) * growth
        given = (shares * machines).sum(axis=1)
        dispatch[:, machines] *= (needed / np.where(given, given, np.inf))[:, None]
    return dispatch


@lru_cache(maxsize=8)
def _branches_named(case: Case, names: tuple[str, ...]) -> Flags:
    return np.isin(np.arange(len(case.branches)), [case.find_branch(name) for name in names])


def _draw_lines(case: Case, count: int, rng: np.random.Generator, ranges: Ranges) -> tuple[Flags, Ints]:
    """The lines in service, and the one to fault: -1 where none is left to lose."""
    always_out = frozenset(map(case.find_branch, ranges.outages))
    in_service = np.ones((count, len(case.branches)), bool)
    in_service[:, list(always_out)] = False
    if always_out and islands(case, in_service[0]).max() > len(case.dc_islands):
        raise InputError(f"with {', '.join(ranges.outages)} out, {case.name} is no longer in one piece")
    faulted = np.empty(count, np.int64)
    extra = (rng.random(count) < ranges.outage_share) * ranges.lines_out
    for k, picks in enumerate(rng.random((count, ranges.lines_out + 1)).tolist()):
        out = always_out
        for turn, pick in enumerate(picks[: extra[k] + 1]):
            lines = faultable_lines(case, ranges, out) if turn == extra[k] else losable_lines(case, out)
            faulted[k] = line = int(lines[int(pick * len(lines))]) if len(lines) else -1
            if turn < extra[k]:
                in_service[k, line] = False
                out |= {line}
    return in_service, faulted
