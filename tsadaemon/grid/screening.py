"""Screening: the critical clearing time of each of a list of contingencies, on all cores or a cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tsadaemon.errors import InputError
from tsadaemon.grid.batches import Batch, run_batches
from tsadaemon.grid.case import Case
from tsadaemon.grid.contingencies import Contingency, branch_faults
from tsadaemon.grid.critical_clearing import LONGEST_MS, Search, Steps, run_searches, scan
from tsadaemon.grid.loads import CONSTANT_IMPEDANCE, LoadMix
from tsadaemon.grid.scenarios import Scenarios, own_point
from tsadaemon.words import listed

_AT_ONCE = 24


@dataclass(frozen=True)
class Criticality:
    line: tuple[int, int] | None  # None where there is no fault
    circuit: str | None
    name: str  # as `--line` takes it
    cct_s: float | None  # None beyond `LONGEST_MS`; 0 where the line cannot be lost at all
    position: float | None  # of the worst fault, from the line's first bus
    machines: list[int] | None  # the buses of those that pull ahead
    splits_grid: bool


def screen(
    case: Case,
    loads: LoadMix = CONSTANT_IMPEDANCE,
    advance: Callable[[int], object] = lambda _: None,
    point: Scenarios | None = None,
    scheduler: str | None = None,
) -> list[Criticality]:
    """Every line in service, shortest time first, at `point` or else at the case's own."""
    point = (own_point(case) if point is None else point).with_loads(loads)
    lines = branch_faults(case, case.lines.tolist(), 0, point.in_service[0], point.generation[0].real)
    searches = time_all(case, point, lines, scan, advance, scheduler)
    ranked = sorted(searches, key=lambda search: np.inf if search.cct_s is None else search.cct_s)
    return [criticality(case, search) for search in ranked]


def time_all(
    case: Case,
    point: Scenarios,
    contingencies: Sequence[Contingency],
    method: Callable[[Search], Steps],
    advance: Callable[[int], object] = lambda _: None,
    scheduler: str | None = None,
) -> list[Search]:
    """A run that fails numerically is an error."""
    work = partial(_time_batch, case, point, contingencies, method)
    searches = [Search(contingency, is_timed=True) for contingency in contingencies]
    for number, batch in enumerate(run_batches(work, -(-len(searches) // _AT_ONCE), scheduler)):
        for k, search in enumerate(searches[number * _AT_ONCE :][:_AT_ONCE]):
            if batch["failed"][k]:
                name = search.contingency.name
                raise InputError(
                    f"the simulation of {name} failed numerically: check the models of {case.name}"
                )
            search.slips_ms, search.position = int(batch["slips_ms"][k]), float(batch["position"][k])
            search.ahead = batch["ahead"][k]
        advance(len(batch["failed"]))
    return searches


def _time_batch(
    case: Case,
    point: Scenarios,
    contingencies: Sequence[Contingency],
    method: Callable[[Search], Steps],
    number: int,
) -> Batch:
    searches = [Search(one) for one in contingencies[number * _AT_ONCE :][:_AT_ONCE]]
    run_searches(case, point, [(search, method(search)) for search in searches])
    none = np.zeros(len(case.machines), bool)
    columns = ("slips_ms", "position", "failed")
    batch = {name: np.array([getattr(search, name) for search in searches]) for name in columns}
    return batch | {"ahead": np.array([none if one.ahead is None else one.ahead for one in searches])}


def criticality(case: Case, search: Search) -> Criticality:
    contingency, branch = search.contingency, search.contingency.branch
    return Criticality(
        None if branch is None else case.branch_buses(branch),
        None if branch is None else case.branches[branch].circuit,
        contingency.name,
        search.cct_s,
        position=None if search.cct_s is None or branch is None else search.position,
        machines=None if search.ahead is None else case.buses_of(search.ahead) or None,
        splits_grid=contingency.splits_grid,
    )


def table(ranked: Sequence[Criticality], remarks: Sequence[str] = (), heading: str = "Line") -> str:
    """`remarks` has one for each row, or none."""
    rows = [(heading, "CCT, ms", "Worst at", "Machines ahead")]
    for entry, remark in zip(ranked, remarks or [""] * len(ranked), strict=True):
        longest = f">{LONGEST_MS}" if entry.line else "holds"
        time = longest if entry.cct_s is None else f"{entry.cct_s * 1e3:.0f}"
        remark = "its loss splits the grid" if entry.splits_grid else remark
        ahead = (listed(entry.machines or [], 10) or "-") + (f"  ({remark})" if remark else "")
        rows.append((entry.name, time, _place(entry), ahead))
    width = max(len(row[0]) for row in rows)
    return "\n".join(f"{name:{width}}  {time:>7}  {where:10}  {buses}" for name, time, where, buses in rows)


def _place(entry: Criticality) -> str:
    if not entry.cct_s or entry.line is None or entry.position is None:
        return "-"
    named = {0.0: f"bus {entry.line[0]}", 0.5: "midway", 1.0: f"bus {entry.line[1]}"}
    return named.get(entry.position, f"{entry.position:.0%}")
