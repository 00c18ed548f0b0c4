"""Contingencies: the faults and losses that a grid should survive, and the switchings that simulate them."""

from collections import deque
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from tsadaemon.arrays import Array, Flags, Floats
from tsadaemon.grid.case import Case
from tsadaemon.grid.scenarios import Scenarios
from tsadaemon.grid.switching import BOLTED_PU, add_shunt, fault_line, open_line, trip_machine

Kind = Literal["line", "transformer", "unit", "site"]
_START_S = 0.5
_STATION_LOAD = 0.1  # of a plant's output: with more load than this, what is cut off with it is an island


@dataclass(frozen=True)
class StuckBreaker:
    end: int  # of the faulted branch, 0 or 1
    other_end_ms: int  # when the sound breaker opens


@dataclass(frozen=True)
class Contingency:
    """A fault on `branch`, cleared by opening `opens` and tripping `trips`. With no fault, they just go."""

    name: str
    kind: Kind
    clearing_ms: int  # the protection's time
    branch: int | None
    positions: tuple[float, ...]  # of the faults to try, from the branch's start
    opens: tuple[int, ...]
    trips: tuple[int, ...] = ()
    x_fault: float = BOLTED_PU
    stuck: StuckBreaker | None = None
    splits_grid: bool = False

    @cached_property
    def clearing(self) -> Array:
        return np.concatenate([open_line(0, np.array(self.opens)), trip_machine(0, np.array(self.trips))])

    def buses(self, case: Case) -> list[int]:
        return [*case.ends[list(self.opens)].ravel().tolist(), *case.machine_buses[list(self.trips)].tolist()]


def branch_fault(case: Case, branch: int, clearing_ms: int) -> Contingency:
    """A bolted fault, cleared by opening the branch: at its ends, and for a line midway too."""
    name = case.branch_name(branch)
    if case.branches[branch].is_line:
        return Contingency(name, "line", clearing_ms, branch, (0.0, 0.5, 1.0), (branch,))
    return Contingency(name, "transformer", clearing_ms, branch, (0.0, 1.0), (branch,))


def branch_faults(
    case: Case, branches: Iterable[int], clearing_ms: int, in_service: Flags, generation: Floats
) -> list[Contingency]:
    """A `branch_fault` on each of those branches that is in service, with what its loss cuts off."""
    faults = (branch_fault(case, k, clearing_ms) for k in branches if in_service[k])
    return [with_what_is_cut_off(case, fault, in_service, generation) for fault in faults]


def unit_loss(case: Case, machine: int, clearing_ms: int) -> Contingency:
    return Contingency(
        f"unit {case.machine_names[machine]}", "unit", clearing_ms, None, (0.0,), (), (machine,)
    )


def with_what_is_cut_off(
    case: Case, contingency: Contingency, in_service: Flags, generation: Floats
) -> Contingency:
    """A plant that loses its own step-up transformer trips. Anything else that is cut off splits the grid."""
    opened, trips, splits = set(contingency.opens), set(contingency.trips), False
    for branch in opened:
        if not in_service[branch] or not (piece := _cut_off(case, in_service, opened, branch)):
            continue
        units = np.flatnonzero(np.isin(case.machine_buses, list(piece)))
        has_line = any(case.branches[k].is_line and in_service[k] for b in piece for _, k in case.links[b])
        load = case.load[list(piece)].real.sum()
        if has_line or load > _STATION_LOAD * max(generation[units].sum(), case.dispatch[units].sum(), 0):
            splits = True
        else:
            trips.update(units.tolist())
    return replace(contingency, trips=tuple(sorted(trips)), splits_grid=splits)


def _cut_off(case: Case, in_service: Flags, opened: Collection[int], branch: int) -> set[int]:
    """The buses on the smaller side of `branch`; none if its ends stay joined.

    The search spreads from both ends in turn, so it stays local on a large grid.
    """
    reached = [{int(bus)} for bus in case.ends[branch]]
    queues = [deque(buses) for buses in reached]
    while True:
        for side in (0, 1):
            if not queues[side]:
                return reached[side]
            for far, link in case.links[queues[side].popleft()]:
                if link in opened or far in reached[side] or not in_service[link]:
                    continue
                if far in reached[1 - side]:
                    return set()
                reached[side].add(far)
                queues[side].append(far)


def with_contingencies(
    case: Case,
    points: Scenarios,
    contingencies: Sequence[Contingency],
    positions: Floats,
    durations_ms: Floats,
) -> Scenarios:
    """Each operating point with its contingency, the fault at that position and lasting that long."""
    clear_s = _START_S + durations_ms / 1e3
    width = 1 + max(len(one.clearing) + bool(one.stuck) for one in contingencies)
    switchings = add_shunt(np.zeros((len(clear_s), width)), 0, 0)  # what is not filled in changes nothing
    line = np.array([-1 if one.branch is None else one.branch for one in contingencies])
    x_fault, faulted = np.array([one.x_fault for one in contingencies]), line >= 0
    switchings[faulted, 0] = fault_line(case, 0, line[faulted], positions[faulted], x_fault[faulted])
    for row, one in zip(switchings, contingencies, strict=True):
        row[width - len(one.clearing) :] = one.clearing
    switchings["time_s"], switchings["time_s"][:, 0] = clear_s[:, None], _START_S
    for k, one in enumerate(contingencies):
        if one.stuck:
            time_s = min(_START_S + one.stuck.other_end_ms / 1e3, clear_s[k])
            switchings[k, 1] = fault_line(case, time_s, line[k], positions[k], x_fault[k], 1 - one.stuck.end)
    described = {"position": positions, "x_fault": x_fault, "start_s": switchings["time_s"][:, 0]}
    return replace(points, switchings=switchings, line=line, clear_s=clear_s, **described)
