"""Keeps the margins up to date as the operating point moves, a limited amount of work at a time.

The worst contingencies are timed, each from its last result. The rest are only judged, in a slower round.
What lies near a switching or a large change of output goes first. On a small grid one step does all of it.
Time is passed in.
"""

from dataclasses import dataclass, field

import numpy as np

from tsadaemon.grid.case import Case
from tsadaemon.grid.contingencies import Contingency
from tsadaemon.grid.critical_clearing import Search, Steps, follow, judge, run_searches, scan_with_protection
from tsadaemon.grid.graph import hops_from
from tsadaemon.grid.scenarios import Scenarios
from tsadaemon.stability.margins import report
from tsadaemon.stability.margins.back_off import SPARE_MS, Adviser
from tsadaemon.stability.margins.message import BackOff, Margins
from tsadaemon.stability.margins.operating_point import Estimate
from tsadaemon.stability.margins.site import Site

WORST, _VERY_WORST, MOST_LISTED = 50, 5, 200
_RESERVE = 0.2  # more are timed than `WORST`, so that one which moves up among them has a recent time
_BUSES_A_SECOND, _LONGEST_PERIOD_S = 50, 30.0  # the period of the worst grows with the grid, up to this
_SLOWER_ROUND = 7  # times that period
_TOO_OLD_S = 900.0
# The work of one step, in contingencies times buses.
_TIMED_WORK, _JUDGED_WORK, _ADVISED_WORK = 32_000, 256_000, 2_000
# Fresh scans in each step: following a known time could miss a shorter fault that now slips.
_RESCANS = 2
_NEAR_HOPS = 2
_MOVED = 0.05  # of a machine's rating
_ESTIMATE_ERROR_MS = 1  # advice spares this much more, so that it holds on the true grid too
_ADVICE_MOVES_MS, _ADVICE_PERIODS = 2, 10


@dataclass(eq=False)
class _Item:
    contingency: Contingency
    search: Search | None = None
    as_of: str | None = None
    screened_s: float = -np.inf
    scanned_s: float = -np.inf
    is_stale: bool = True  # never screened, or not since a change that concerns it
    back_off: list[BackOff] = field(default_factory=list)
    advised_s: float = -np.inf
    advised_slips_ms: int = 0  # the search's, at that time

    @property
    def rank(self) -> tuple[float, float]:
        return self.search.rank if self.search else (np.inf, np.inf)


class Tracker:
    def __init__(self, case: Case, site: Site) -> None:
        self._case, self._site, self._buses = case, site, len(case.bus_numbers)
        self.period_s = min(self._buses / _BUSES_A_SECOND, _LONGEST_PERIOD_S)
        self._ratings = np.array([machine.rating for machine in case.machines])
        self._items: list[_Item] = []
        self.doubts_topology = False  # in the last step
        self._last: Scenarios | None = None
        self._outputs = np.zeros(
            len(case.machines)
        )  # each machine's, when the results near it were last made stale

    @property
    def oldest_s(self) -> float:
        """When the contingency that has waited longest was last screened."""
        return min(item.screened_s for item in self._items)

    def retune(self, case: Case) -> None:
        """Go on with the same topology, but other taps or impedances. The results stand until their turn."""
        self._case = case

    def disturbed(self) -> None:
        """After an event the worst must be screened again before the grid counts as secure."""
        for item in self._worst():
            item.is_stale = True

    def step(self, estimate: Estimate, now_s: float, as_of: str | None = None) -> Margins:
        estimate = estimate.with_loads(self._site.loads)
        point = estimate.point
        self._take_up(point)
        due = self._due(now_s)
        run_searches(self._case, point, [(search, steps) for _, search, steps in due])
        for item, search, _ in due:
            item.search, item.as_of, item.screened_s, item.is_stale = search, as_of, now_s, False
        self._items.sort(key=lambda item: item.rank)
        self._advise(estimate, now_s)
        current = [(item, item.search) for item in self._items if item.search and not item.is_stale]
        timed = [(item, search) for item, search in current if search.is_timed and not search.failed]
        # Lines that split the grid come first, so they must not take all the room.
        splitting = [item for item, _ in timed if item.contingency.splits_grid][WORST:]
        rows = [
            report.margin_of(self._case, search, item.back_off, item.as_of)
            for item, search in timed
            if item not in splitting
        ]
        doubt, self.doubts_topology = self._doubt(len(current), now_s), False
        if not doubt and all(row.holds or row.splits_grid for row in rows):
            doubt = report.doubt_of_rivals(self._case, estimate, self._site)
            self.doubts_topology = doubt is not None
        return report.summed_up(
            rows[:MOST_LISTED], len(current), len(self._items), as_of, doubt, estimate.blindness
        )

    def _take_up(self, point: Scenarios) -> None:
        """Follow the topology, and mark the results near a change as stale."""
        case, last, output = self._case, self._last or point, point.generation[0].real
        switched = (point.in_service != last.in_service)[0]
        started = (point.online != last.online)[0]
        if (
            not self._items
            or switched.any()
            or started.any()
            or output.argmax() != last.generation.real.argmax()
        ):
            known = {item.contingency: item for item in self._items}
            self._items = [known.get(one) or _Item(one) for one in self._site.contingencies(case, point)]
        moved = started | (abs(output - self._outputs) > _MOVED * self._ratings + 0.05)
        self._last, self._outputs[moved] = point, output[moved]
        if changed := (*case.ends[switched].ravel().tolist(), *case.machine_buses[moved].tolist()):
            is_near = hops_from(case, changed) <= _NEAR_HOPS
            for item in self._items:
                ahead = item.search.ahead if item.search else None
                if is_near[item.contingency.buses(case)].any() or (ahead is not None and ahead[moved].any()):
                    item.is_stale, item.advised_s = True, -np.inf

    def _worst(self) -> list[_Item]:
        if len(self._items) <= WORST:
            return self._items
        deciding = [item for item in self._items if item.search and not item.contingency.splits_grid]
        return deciding[: round(WORST * (1 + _RESERVE))]

    def _due(self, now_s: float) -> list[tuple[_Item, Search, Steps]]:
        is_small = len(self._items) <= WORST
        # Until all have been judged, it is not known which are the worst.
        is_ranked = is_small or sum(item.search is None for item in self._items) <= WORST
        worst = self._worst() if is_ranked else []
        periods = dict.fromkeys(self._items, self.period_s * _SLOWER_ROUND)
        periods |= {item: self.period_s / (4 if k < _VERY_WORST else 1) for k, item in enumerate(worst)}

        def lateness(item: _Item) -> float:
            is_untimed = item in worst and not (item.search and item.search.is_timed)
            return np.inf if item.is_stale else (now_s - item.screened_s) / periods[item] + is_untimed

        late = sorted(
            (item for item in self._items if is_small or lateness(item) >= 1), key=lateness, reverse=True
        )
        to_time = [item for item in late if item in worst][: max(_TIMED_WORK // self._buses, 8)]
        to_judge = [item for item in late if item not in worst][: max(_JUDGED_WORK // self._buses, 32)]
        rescans = sorted(to_time, key=lambda item: item.scanned_s)[: _RESCANS if is_small else 1]
        due = []
        for item in (*to_time, *to_judge):
            search, last = Search(item.contingency), item.search
            if item in to_judge:
                steps = follow(search, last) if last and report.is_insecure(last) else judge(search)
            elif last is None or (item in rescans and now_s - item.scanned_s > 10 * self.period_s):
                steps, item.scanned_s = scan_with_protection(search), now_s
            else:
                steps = follow(search, last)
            due.append((item, search, steps))
        return due

    def _advise(self, estimate: Estimate, now_s: float) -> None:
        """Advice is worked out again when its contingency's time has moved, or it has grown old."""
        due, is_blind = [], estimate.blindness is not None
        for item in self._items:
            at_s, slips_ms = item.advised_s, item.advised_slips_ms
            if is_blind or not item.search or item.is_stale or not report.is_insecure(item.search):
                item.back_off, item.advised_s = [], -np.inf
            elif at_s == -np.inf or abs(item.search.slips_ms - slips_ms) >= _ADVICE_MOVES_MS:
                if at_s == -np.inf or item.search.slips_ms < slips_ms:  # it may no longer be enough
                    item.back_off = []
                due.append((-np.inf, item, item.search))
            elif now_s - at_s > _ADVICE_PERIODS * self.period_s:
                due.append((at_s, item, item.search))
        if not due:
            return
        adviser = Adviser(self._case, estimate, self._site, SPARE_MS + _ESTIMATE_ERROR_MS)
        others = report.guarded([item.search for item in self._items if item.search])
        oldest_first = sorted(due, key=lambda each: each[0])
        for _, item, search in oldest_first[: max(_ADVISED_WORK // self._buses, 1)]:
            item.back_off = adviser.back_off(search, others)
            item.advised_s, item.advised_slips_ms = now_s, search.slips_ms

    def _doubt(self, screened: int, now_s: float) -> str | None:
        if screened < len(self._items):
            return f"Screening: {screened:,} of {len(self._items):,} contingencies are done."
        for item in self._items:
            if item.search and item.search.failed and not (item.search.holds or item.contingency.splits_grid):
                return (
                    f"The simulation of {item.contingency.name} fails numerically: check the grid's models."
                )
        if now_s - self.oldest_s > _TOO_OLD_S:
            return "The screening is not keeping up: this host has too little processor time to spare."
        return None
