"""Critical clearing times: for each line, how long a bolted fault on it may last."""

from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Ints
from tsadaemon.grid.case import Case
from tsadaemon.grid.graph import losable_lines
from tsadaemon.grid.loads import CONSTANT_IMPEDANCE, LoadMix
from tsadaemon.grid.scenarios import line_fault
from tsadaemon.grid.simulator import simulate
from tsadaemon.words import listed

LONGEST_MS = 1000
_POSITIONS = (0.0, 0.5, 1.0)
# A longer fault can be stable where a shorter one is not, so durations are scanned upwards, not bisected.
_SCANS_MS = (np.arange(0, 200, 25), np.arange(200, 400, 25), np.arange(500, LONGEST_MS + 1, 125))
_LINES_AT_ONCE = 64


@dataclass(frozen=True)
class Criticality:
    line: tuple[int, int]
    circuit: str
    name: str  # as `--line` takes it
    cct_s: float | None  # None beyond `LONGEST_MS`; 0 where the line cannot be lost at all
    position: float | None  # of the worst fault, from the line's first bus
    machines: list[int] | None  # the buses of those that pull ahead
    splits_grid: bool


def screen(case: Case, loads: LoadMix = CONSTANT_IMPEDANCE) -> list[Criticality]:
    """Every line, shortest time first. The time is the longest whole millisecond before the first slip."""
    lines = np.flatnonzero([branch.is_line for branch in case.branches])
    count = len(lines)
    slips_ms = np.full(count, LONGEST_MS + 1)  # the shortest fault found to slip
    position, ahead = np.full(count, np.nan), np.zeros((count, len(case.machines)), bool)

    def attempt(rows: Ints, durations_ms: Ints) -> None:
        """`durations_ms` is [line, attempt]. Each is tried at every position."""
        for first in range(0, len(rows), _LINES_AT_ONCE):
            some = rows[first : first + _LINES_AT_ONCE]
            tried = np.broadcast_arrays(some[:, None, None], durations_ms[some, :, None], _POSITIONS)
            row, duration_ms, at = (values.ravel() for values in tried)
            runs = simulate(case, line_fault(case, lines[row], duration_ms / 1e3, at).with_loads(loads))
            slipped = np.flatnonzero(runs.unstable)
            # Longest and latest first, so that the worst is written last.
            for k in slipped[np.lexsort((-runs.slip_s[slipped], -duration_ms[slipped]))]:
                slips_ms[row[k]], position[row[k]], ahead[row[k]] = duration_ms[k], at[k], runs.ahead[k]

    for scan_ms in _SCANS_MS:
        attempt(np.flatnonzero(slips_ms > LONGEST_MS), np.tile(scan_ms, (count, 1)))
    for stride_ms, above_ms in ((25, _SCANS_MS[1][-1]), (5, 0), (1, 0)):
        rows = np.flatnonzero((slips_ms > above_ms) & (slips_ms <= LONGEST_MS))
        attempt(rows, slips_ms[:, None] - stride_ms * np.arange(1, 5))

    losable = set(losable_lines(case).tolist())
    ranked = []
    for k in np.argsort(slips_ms, kind="stable"):
        line, slips = int(lines[k]), slips_ms[k] <= LONGEST_MS
        ranked.append(
            Criticality(
                case.branch_buses(line),
                case.branches[line].circuit,
                case.branch_name(line),
                cct_s=max(int(slips_ms[k]) - 1, 0) / 1e3 if slips else None,
                position=float(position[k]) if slips else None,
                machines=case.buses_of(ahead[k]) or None,
                splits_grid=line not in losable,
            )
        )
    return ranked


def table(ranked: list[Criticality]) -> str:
    rows = [("Line", "CCT, ms", "Worst at", "Machines ahead")]
    for entry in ranked:
        time = f">{LONGEST_MS}" if entry.cct_s is None else f"{entry.cct_s * 1e3:.0f}"
        places = dict(
            zip(_POSITIONS, (f"bus {entry.line[0]}", "midway", f"bus {entry.line[1]}"), strict=True)
        )
        where = places[entry.position] if entry.cct_s and entry.position is not None else "-"
        ahead = listed(entry.machines or [], 10) or "-"
        rows.append((entry.name, time, where, ahead + "  (its loss splits the grid)" * entry.splits_grid))
    width = max(len(row[0]) for row in rows)
    return "\n".join(f"{name:{width}}  {time:>7}  {where:10}  {buses}" for name, time, where, buses in rows)
