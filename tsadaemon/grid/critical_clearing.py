"""The search for a contingency's critical clearing time (CCT): the longest fault that the rotors survive.

    CCT = (the shortest duration at which the fault slips, at any of its positions) − 1 ms

It is found by time-domain simulation. Each way of searching is a generator: it yields the faults that it
wants simulated, as (position, ms), and reads the results from its `Search`. `run_searches` simulates the
faults of many searches in one batch.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from tsadaemon.arrays import Flags
from tsadaemon.grid.case import Case
from tsadaemon.grid.contingencies import Contingency, with_contingencies
from tsadaemon.grid.scenarios import Scenarios
from tsadaemon.grid.simulator import simulate

LONGEST_MS = 1000
NEVER = LONGEST_MS + 1
# A longer fault can be stable where a shorter one is not, so durations are scanned, not bisected.
_COARSE_MS = 125
_FINE_UP_TO_MS = 375
# Between two faults of the coarse scan that both leave the rotors closer than this, none is tried.
_CALM_DEG = 90.0
_AMPLE_MS = 120  # a fault that holds this long past the protection's time is not timed by `judge`
_STRIDES_MS = (4, 12, 36)  # from the last result; a time that has moved further is scanned afresh

Trial = tuple[float, int]
Steps = Iterator[list[Trial]]


@dataclass(eq=False)
class Search:
    """What is known of one contingency at one operating point."""

    contingency: Contingency
    slips_ms: int = NEVER  # the shortest fault that slipped
    position: float = 0.0  # of that fault; or, while none has, of the one with the widest swing
    ahead: Flags | None = None
    failed: bool = False  # that run did not slip but failed numerically, which must not pass for holding
    is_timed: bool = False  # `slips_ms` is exact, and not just a bound
    held: dict[Trial, float] = field(default_factory=dict)  # with the widest spread, in degrees
    _slip_s: float = np.inf

    @property
    def cct_s(self) -> float | None:
        return None if self.slips_ms == NEVER else max(self.slips_ms - 1, 0) / 1e3

    @property
    def holds(self) -> bool:
        return self.slips_ms > self.contingency.clearing_ms

    @property
    def rank(self) -> tuple[float, float]:
        """Lowest for the worst: by the time to spare, and where no fault slipped, by the swing."""
        if self.slips_ms == NEVER:
            return np.inf, 0.0 if self.is_timed else -max(self.held.values(), default=0.0)
        likely_ms = self.slips_ms if self.is_timed else (self.slips_ms + self.longest_held_ms()) / 2
        return likely_ms - self.contingency.clearing_ms, 0.0

    def note(self, trial: Trial, spread_deg: float, slip_s: float, ahead: Flags) -> None:
        position, duration_ms = trial
        failed = math.isnan(spread_deg)
        if not failed and math.isnan(slip_s):
            if self.slips_ms == NEVER and spread_deg > max(self.held.values(), default=0.0):
                self.position = position
            self.held[trial] = spread_deg
            return
        # Of faults that last as long, the worst slips soonest. A run that failed ranks after any real slip.
        slip_s = 1e9 if failed else slip_s
        if (duration_ms, slip_s) < (self.slips_ms, self._slip_s):
            self.slips_ms, self._slip_s, self.position = duration_ms, slip_s, position
            self.ahead, self.failed = None if failed else ahead, failed

    def everywhere(self, *durations_ms: int) -> list[Trial]:
        return [(position, ms) for ms in durations_ms for position in self.contingency.positions]

    def wanted(self, trials: Iterable[Trial]) -> list[Trial]:
        """The trials that have not been run, and could still show a shorter slip."""
        return [one for one in dict.fromkeys(trials) if 0 <= one[1] < self.slips_ms and one not in self.held]

    def longest_held_ms(self) -> int:
        """Below the slip, at its position; -1 if there is none."""
        return max((ms for at, ms in self.held if at == self.position and ms < self.slips_ms), default=-1)


def scan(search: Search) -> Steps:
    """With no earlier result: upwards in coarse steps, then narrowing the first slip to a millisecond."""

    def attempt(*durations_ms: int) -> list[Trial]:
        return [trial for trial in search.everywhere(*durations_ms) if not is_settled(*trial)]

    def is_settled(position: float, ms: int) -> bool:
        below = ms // _COARSE_MS * _COARSE_MS
        return all(
            search.held.get((position, end), np.inf) < _CALM_DEG for end in (below, below + _COARSE_MS)
        )

    if search.contingency.branch is None:
        yield search.everywhere(0)
    else:
        yield attempt(0, _COARSE_MS)
        for end_ms in range(_COARSE_MS, _FINE_UP_TO_MS + 1, _COARSE_MS):
            yield attempt(*range(end_ms - 100, end_ms, 25), end_ms + _COARSE_MS)
        yield attempt(*range(_FINE_UP_TO_MS + 2 * _COARSE_MS, NEVER, _COARSE_MS))
        for stride_ms, above_ms in ((25, _FINE_UP_TO_MS), (5, 0), (1, 0)):
            if above_ms < search.slips_ms < NEVER:
                yield attempt(*(search.slips_ms - stride_ms * k for k in range(1, 5)))
    search.is_timed = True


def at_protection(search: Search) -> Steps:
    """Only whether it holds at the protection's time."""
    yield search.everywhere(0 if search.contingency.branch is None else search.contingency.clearing_ms)


def scan_with_protection(search: Search) -> Steps:
    """`scan`, and then the protection's own time, since the scan could step over a slip there."""
    yield from scan(search)
    if search.holds:
        yield from at_protection(search)
        if not search.holds:
            yield from _narrow(search)


def follow(search: Search, last: Search) -> Steps:
    """From the result at a nearby operating point, which takes a tenth of the runs."""
    contingency, last_ms, at = search.contingency, last.slips_ms, last.position
    if contingency.branch is None or not last.is_timed:
        yield from scan_with_protection(search)
        return
    near = [(at, last_ms + step) for step in (-2, -1, 0, 1)] if last_ms < NEVER else []
    protection = search.everywhere(contingency.clearing_ms) if last_ms < contingency.clearing_ms + 250 else []
    yield (near or search.everywhere(LONGEST_MS)) + protection
    if near and search.slips_ms == NEVER:
        yield [(at, min(last_ms + stride, LONGEST_MS)) for stride in _STRIDES_MS]
    if abs(search.slips_ms - last_ms) <= _STRIDES_MS[-1] and (near or search.slips_ms == NEVER):
        if search.slips_ms == NEVER:
            search.is_timed = (at, LONGEST_MS) in search.held and not near
        else:
            yield from _narrow(search, last_ms - _STRIDES_MS[-1])
    if not search.is_timed:
        yield from scan_with_protection(search)


def judge(search: Search) -> Steps:
    """Only whether it holds, and roughly by how much. One that does not hold is timed."""
    contingency = search.contingency
    ends, clearing_ms = (contingency.positions[0], contingency.positions[-1]), contingency.clearing_ms
    if contingency.branch is None or contingency.splits_grid:  # an island slips even with no fault
        yield [(ends[0], 0)]
        search.is_timed = search.slips_ms == 0 or contingency.branch is None
        return
    yield [(position, min(clearing_ms + _AMPLE_MS, LONGEST_MS)) for position in ends]
    if search.slips_ms == NEVER:
        return
    yield [(search.position, clearing_ms + _AMPLE_MS // 2)]
    if search.slips_ms < clearing_ms + _AMPLE_MS:
        yield [*search.everywhere(clearing_ms), (search.position, clearing_ms + _AMPLE_MS // 4)]
    else:
        yield [(position, clearing_ms) for position in ends]
    if not search.holds:
        yield from scan_with_protection(search)


def _narrow(search: Search, down_to_ms: int = -1) -> Steps:
    """Close in on a slip from below, at its position, and then see that the other positions hold."""
    while search.slips_ms > down_to_ms:
        slips_ms, gap_ms = search.slips_ms, search.slips_ms - search.longest_held_ms()
        if gap_ms > _STRIDES_MS[-1]:
            trials = [(search.position, max(slips_ms - stride, 0)) for stride in (1, *_STRIDES_MS)]
        elif gap_ms > 1:
            trials = [(search.position, slips_ms - max(gap_ms * k // 4, 1)) for k in (1, 2, 3)]
        else:
            trials = search.everywhere(slips_ms - 1)
        if not search.wanted(trials):
            search.is_timed = True
            return
        yield trials


def run_searches(
    case: Case, point: Scenarios, searches: Iterable[tuple[Search, Steps]], workers: int | None = 1
) -> None:
    """Take every search to its end, at one operating point."""
    running = list(searches)
    while asked := [(search, steps, trials) for search, steps in running if (trials := _next(search, steps))]:
        running = [(search, steps) for search, steps, _ in asked]
        batch = [(search, trial) for search, _, trials in asked for trial in trials]
        positions, durations_ms = np.array([trial for _, trial in batch]).T
        contingencies = [search.contingency for search, _ in batch]
        faults = with_contingencies(
            case, point[np.zeros(len(batch), int)], contingencies, positions, durations_ms
        )
        runs = simulate(case, faults, workers=workers, strict=False)
        results = zip(runs.max_spread_deg.tolist(), runs.slip_s.tolist(), runs.ahead, strict=True)
        for (search, trial), result in zip(batch, results, strict=True):
            search.note(trial, *result)


def _next(search: Search, steps: Steps) -> list[Trial]:
    return next(filter(None, map(search.wanted, steps)), [])
