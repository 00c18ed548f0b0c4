"""Critical clearing times: for each line, how long a bolted fault on it may last."""

from collections.abc import Callable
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
# A longer fault can be stable where a shorter one is not, so durations are scanned, not bisected.
_COARSE_MS = 125
_FINE_UP_TO_MS = 375
# Between two faults of the coarse scan that both leave the rotors closer than this, none is tried.
_CALM_DEG = 90.0
_LINES_AT_ONCE = 32


@dataclass(frozen=True)
class Criticality:
    line: tuple[int, int]
    circuit: str
    name: str  # as `--line` takes it
    cct_s: float | None  # None beyond `LONGEST_MS`; 0 where the line cannot be lost at all
    position: float | None  # of the worst fault, from the line's first bus
    machines: list[int] | None  # the buses of those that pull ahead
    splits_grid: bool


def screen(
    case: Case, loads: LoadMix = CONSTANT_IMPEDANCE, advance: Callable[[int], object] = lambda _: None
) -> list[Criticality]:
    """Every line, shortest time first. The time is the longest whole millisecond before the first slip."""
    found: list[Criticality] = []
    for first in range(0, len(case.lines), _LINES_AT_ONCE):
        search = _Search(case, case.lines[first : first + _LINES_AT_ONCE], loads)
        found += search.run()
        advance(len(search.lines))
    return sorted(found, key=lambda line: np.inf if line.cct_s is None else line.cct_s)


class _Search:
    """For the shortest fault that slips, on some lines together."""

    def __init__(self, case: Case, lines: Ints, loads: LoadMix) -> None:
        self.case, self.lines, self.loads = case, lines, loads
        self.slips_ms = np.full(len(lines), LONGEST_MS + 1)
        self.position = np.full(len(lines), np.nan)
        self.ahead = np.zeros((len(lines), len(case.machines)), bool)
        self.calm = np.zeros((len(lines), len(_POSITIONS), LONGEST_MS + _COARSE_MS + 1), bool)  # by duration

    def run(self) -> list[Criticality]:
        self._attempt(np.arange(2) * _COARSE_MS)
        for end_ms in range(_COARSE_MS, _FINE_UP_TO_MS + 1, _COARSE_MS):
            self._attempt(np.r_[end_ms - 25 * np.arange(1, 5), end_ms + _COARSE_MS])
        self._attempt(np.arange(_FINE_UP_TO_MS + 2 * _COARSE_MS, LONGEST_MS + 1, _COARSE_MS))
        for stride_ms, above_ms in ((25, _FINE_UP_TO_MS), (5, 0), (1, 0)):
            narrowing = (self.slips_ms > above_ms) & (self.slips_ms <= LONGEST_MS)
            self._attempt(np.where(narrowing, self.slips_ms, 0)[:, None] - stride_ms * np.arange(1, 5))
        return [self._result(row) for row in range(len(self.lines))]

    def _attempt(self, durations_ms: Ints) -> None:
        """Try [attempt] or [line, attempt] durations at every position, where they may slip sooner."""
        axes = (
            np.arange(len(self.lines))[:, None, None],
            np.arange(len(_POSITIONS)),
            durations_ms[..., None],
        )
        row, place, duration_ms = (axis.ravel() for axis in np.broadcast_arrays(*axes))
        coarse_ms = duration_ms // _COARSE_MS * _COARSE_MS
        settled = self.calm[row, place, coarse_ms] & self.calm[row, place, coarse_ms + _COARSE_MS]
        worth = (duration_ms >= 0) & (duration_ms < self.slips_ms[row]) & ~settled
        if not worth.any():
            return
        row, place, duration_ms = row[worth], place[worth], duration_ms[worth]
        faults = line_fault(self.case, self.lines[row], duration_ms / 1e3, np.take(_POSITIONS, place))
        runs = simulate(self.case, faults.with_loads(self.loads))
        self.calm[row, place, duration_ms] = runs.max_spread_deg < _CALM_DEG
        slipped = np.flatnonzero(runs.unstable)
        # Longest and latest first, so that the worst is written last.
        for k in slipped[np.lexsort((-runs.slip_s[slipped], -duration_ms[slipped]))]:
            self.slips_ms[row[k]], self.ahead[row[k]] = duration_ms[k], runs.ahead[k]
            self.position[row[k]] = faults.position[k]

    def _result(self, row: int) -> Criticality:
        case, line, slips = self.case, int(self.lines[row]), self.slips_ms[row] <= LONGEST_MS
        return Criticality(
            case.branch_buses(line),
            case.branches[line].circuit,
            case.branch_name(line),
            cct_s=max(int(self.slips_ms[row]) - 1, 0) / 1e3 if slips else None,
            position=float(self.position[row]) if slips else None,
            machines=case.buses_of(self.ahead[row]) or None,
            splits_grid=line not in losable_lines(case),
        )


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
