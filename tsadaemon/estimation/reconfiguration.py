"""The bundle's grid, changed to hold what a snapshot has: other busbars, taps, and equipment that is back.

Buses, branches and machines keep their places, and new ones follow them. The PMUs keep their channels: each
current moves with the branch that it measures, and what is new is not measured.
"""

from collections import Counter
from dataclasses import replace
from functools import lru_cache

import numpy as np

from tsadaemon.errors import InputError
from tsadaemon.grid.case import FIRST_INTERNAL_BUS, Branch, Case, Machine
from tsadaemon.grid.placement import BRANCH_CURRENT, Placement
from tsadaemon.grid.psse.network import TIE_IMPEDANCE

JOINING_TIE = "JOINED"  # the circuit of the tie that stands for two busbars' being one
_SAME = 1e-3  # the relative difference that rounding in a file explains
_MOST_NEW = 0.2  # of the branches: beyond this it is another grid


def reconfigured(placement: Placement, now: Case) -> tuple[Placement, Case]:
    """The placement on a grid that covers `now`, and `now` with its internal buses numbered to match.

    It is the same object if nothing had to change, and for snapshots that change the same things.
    """
    case = placement.case
    now = _with_internal_numbers_of(case, now)
    index = {number: bus for bus, number in enumerate(case.bus_numbers.tolist())}
    buses = [
        (n, kv)
        for n, kv in zip(now.bus_numbers.tolist(), now.base_kv.tolist(), strict=True)
        if n not in index
    ]
    index |= {number: len(case.bus_numbers) + k for k, (number, _) in enumerate(buses)}
    place = [index[number] for number in now.bus_numbers.tolist()]
    present = [replace(one, start=place[one.start], end=place[one.end]) for one in now.branches]
    same = _same_branches(case, present, set(place))
    if len(present) - len(same) > _MOST_NEW * len(case.branches) + 2 or now.base_mva != case.base_mva:
        raise InputError(
            f"{now.name} differs too much from the bundle's grid: "
            "run `tsadaemon adapt --grid` for a grid that has grown"
        )
    branches = list(case.branches)
    for k, own in same.items():
        if not _is_unchanged(branches[own], present[k]):
            branches[own] = present[k]
    branches += [one for k, one in enumerate(present) if k not in same]
    known = {(machine.bus, machine.id) for machine in case.machines}
    machines = [replace(machine, bus=place[machine.bus], power=0j) for machine in now.machines]
    back = tuple(machine for machine in machines if (machine.bus, machine.id) not in known)
    if not (buses or back) and branches == list(case.branches):
        return placement, now
    return _extended(placement, tuple(buses), tuple(branches), back), now


def has_other_topology(case: Case, trained: Case) -> bool:
    return len(case.machines) != len(trained.machines) or not np.array_equal(case.ends, trained.ends)


def _with_internal_numbers_of(case: Case, now: Case) -> Case:
    """Star points and hidden terminals are numbered as they are read, so one that is out shifts the rest."""

    def links(grid: Case) -> dict[int, set[tuple[int, str]]]:
        internal = np.flatnonzero(grid.bus_numbers >= FIRST_INTERNAL_BUS).tolist()
        return {
            b: {(grid.bus_numbers[far], grid.branches[k].circuit) for far, k in grid.links[b]}
            for b in internal
        }

    owners: dict[tuple[int, str], list[int]] = {}
    for bus, ends in links(case).items():
        for end in ends:
            owners.setdefault(end, []).append(bus)
    numbers, taken = now.bus_numbers.copy(), set()
    fresh = max(int(case.bus_numbers.max()), FIRST_INTERNAL_BUS)
    for bus, ends in sorted(links(now).items(), key=lambda item: -len(item[1])):
        shared = Counter(owner for end in ends for owner in owners.get(end, ()) if owner not in taken)
        best, count = next(iter(shared.most_common(1)), (None, 0))
        if best is not None and 2 * count > len(ends):
            numbers[bus] = case.bus_numbers[best]
            taken.add(best)
        else:
            numbers[bus] = fresh = fresh + 1
    return replace(now, bus_numbers=numbers)


def _same_branches(case: Case, present: list[Branch], live: set[int]) -> dict[int, int]:
    """For each of `present` that the case has, its place there. One end or both may be on another busbar."""
    named = {(frozenset((one.start, one.end)), one.circuit): k for k, one in enumerate(case.branches)}
    keys = [(frozenset((one.start, one.end)), one.circuit) for one in present]
    same = {k: named[key] for k, key in enumerate(keys) if key in named}
    missing = sorted(set(range(len(case.branches))) - set(same.values()))
    for k, one in enumerate(present):
        if k not in same and (moved := [own for own in missing if _has_moved(case, own, one, live)]):
            same[k] = max(moved, key=lambda own: case.branches[own].circuit == one.circuit)
            missing.remove(same[k])
    return same


def _has_moved(case: Case, branch: int, one: Branch, live: set[int]) -> bool:
    own = case.branches[branch]
    if own.is_line != one.is_line or abs(own.impedance - one.impedance) > _SAME * abs(own.impedance):
        return False
    ends = (one.start, one.end)
    if {own.start, own.end} & set(ends):
        return True
    pairs = zip((own.start, own.end), ends, strict=True)
    return all(new >= len(case.bus_numbers) or old not in live for old, new in pairs)


def _is_reversed(own: Branch, one: Branch) -> bool:
    return own.start == one.end or own.end == one.start


def _is_unchanged(own: Branch, one: Branch) -> bool:
    if {own.start, own.end} != {one.start, one.end}:
        return False
    admittance = one.admittance[::-1, ::-1] if _is_reversed(own, one) else one.admittance
    return bool(abs(admittance - own.admittance).max() <= _SAME * abs(own.admittance).max())


@lru_cache(maxsize=2)
def _extended(
    placement: Placement,
    buses: tuple[tuple[int, float], ...],
    branches: tuple[Branch, ...],
    back: tuple[Machine, ...],
) -> Placement:
    """The new grid's own operating point stays the bundle's: the snapshot gives the real one."""
    case, added = placement.case, np.zeros(len(buses))
    flipped = np.array([_is_reversed(*pair) for pair in zip(case.branches, branches, strict=False)])
    ends = np.array([(one.start, one.end) for one in branches])
    now_at = np.where(flipped[:, None], ends[: len(flipped), ::-1], ends[: len(flipped)])  # each former end
    moved = now_at != case.ends
    # A busbar that was joined to another has lost its branches. A tie keeps it, and its PMU, alive.
    joined = dict(zip(case.ends[moved].tolist(), now_at[moved].tolist(), strict=True))
    ties = [
        Branch(bus, to, JOINING_TIE, TIE_IMPEDANCE, is_line=False)
        for bus, to in joined.items()
        if bus not in ends
    ]
    voltage = np.r_[case.voltage, added]
    voltage[now_at[moved]] = np.where(
        now_at[moved] < len(case.voltage), voltage[now_at[moved]], voltage[case.ends[moved]]
    )
    for _ in buses:  # any other new bus starts from a neighbour's voltage
        unknown = (voltage[ends] == 0) & (voltage[ends[:, ::-1]] != 0)
        voltage[ends[unknown]] = voltage[ends[:, ::-1][unknown]]
    regulated = np.r_[case.regulated, added.astype(bool)]
    regulated[[machine.bus for machine in back if machine.has_rotor]] = True
    grid = replace(
        case,
        bus_numbers=np.r_[case.bus_numbers, [number for number, _ in buses]].astype(np.int64),
        base_kv=np.r_[case.base_kv, [kv for _, kv in buses]],
        voltage=voltage,
        regulated=regulated,
        load=np.r_[case.load, added],
        shunt=np.r_[case.shunt, added],
        branches=(*branches, *ties),
        machines=(*case.machines, *back),
        former_ends={k: tuple(case.ends[k].tolist()) for k in np.flatnonzero(moved.any(axis=1)).tolist()},
    )
    sources = placement.sources.copy()
    flows = placement.kind == BRANCH_CURRENT
    branch, end = placement.element[flows], placement.end[flows]
    sources[flows, 1], sources[flows, 3] = now_at[branch, end], end ^ flipped[branch]
    return Placement(grid, placement.buses, (placement.layout, sources))
