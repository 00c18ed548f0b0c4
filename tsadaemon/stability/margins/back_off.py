"""Preventive redispatch: the least generation to take off so that a contingency holds, and where.

The candidates are the machines that pull ahead or stand by the fault. Each amount that is tried gets a power
flow and a simulation. The advice is the smallest that holds and leaves the other contingencies holding.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Flags, Floats
from tsadaemon.grid.case import Case
from tsadaemon.grid.contingencies import Contingency, struck
from tsadaemon.grid.critical_clearing import Search
from tsadaemon.grid.graph import hops_from
from tsadaemon.grid.redispatch import redispatched
from tsadaemon.grid.scenarios import Scenarios
from tsadaemon.grid.simulator import simulate
from tsadaemon.stability.margins.message import BackOff

SPARE_MS = 10
_LADDER = np.array([0.02, 0.06, 0.15, 0.35, 0.65, 1.0])  # shares of the candidates' output
_MOST_PLANTS, _NEXT_TO_FAULT, _PAIRED = 10, 4, 3
_LARGE = 1000  # buses: a larger grid cannot afford to try plants that do not pull ahead
_CLOSE = 0.03  # an amount is known well enough within this share of itself, or a megawatt
_RAISE, _MOST_RAISES = 1.04, 8
_GUARD_MS = 3  # left to the other contingencies, where they have it, for the estimate's error


@dataclass
class _Candidate:
    shares: Floats  # by machine, of what is taken off
    most_mw: float
    fails_mw: float = 0.0
    holds_mw: float = np.inf


class Adviser:
    """For one operating point. `pick_up` is each machine's share of the output that is taken off."""

    def __init__(self, case: Case, point: Scenarios, pick_up: Floats, spare_ms: int = SPARE_MS) -> None:
        self._case, self._point, self._pick_up, self._spare_ms = case, point, pick_up, spare_ms
        self._ahead = np.zeros(len(pick_up), bool)  # in any run so far for the contingency in hand
        self._output_mw = point.generation[0].real.clip(0) * case.base_mva * (pick_up == 0)

    def back_off(self, search: Search, others: Sequence[Search]) -> list[BackOff]:
        """Empty where nothing was found that makes it hold and keeps `others` holding."""
        if search.ahead is None:
            return []
        self._ahead = search.ahead.copy()
        if advice := self._least(search, self._candidates(search.contingency, search.ahead), others):
            return advice
        # With the first machines backed off, others may slip in their place, and must go down with them.
        if (self._ahead & ~search.ahead & (self._output_mw > 0)).any():
            return self._least(search, self._candidates(search.contingency, self._ahead), others)
        return []

    def _least(self, search: Search, candidates: list[_Candidate], others: Sequence[Search]) -> list[BackOff]:
        while candidates := [one for one in candidates if one.fails_mw < one.most_mw]:
            if not any(np.isfinite(one.holds_mw) for one in candidates):
                ladders = [one.most_mw * _LADDER for one in candidates]
                above = [
                    rungs[rungs > one.fails_mw][:3] for one, rungs in zip(candidates, ladders, strict=True)
                ]
                self._try(search, candidates, above)
                continue
            self._narrow(search, candidates)
            best = min(candidates, key=lambda one: one.holds_mw)
            candidates = [one for one in candidates if one is not best]
            if (taken_mw := self._checked(search.contingency, best, others)) is not None:
                buses = np.array(self._case.filed_buses)
                by_bus = {int(bus): round(taken_mw[buses == bus].sum()) for bus in buses[taken_mw > 0]}
                return [BackOff(*pair) for pair in sorted(by_bus.items(), key=lambda pair: -pair[1])]
        return []

    def _candidates(self, contingency: Contingency, ahead: Flags) -> list[_Candidate]:
        """Each plant that pulls ahead or is next to the fault; and of the former, near groups and all."""
        case = self._case
        ahead = ahead & (self._output_mw > 0)
        # Inverters beside a machine load the same lines, though they have no rotor to pull ahead.
        hops = hops_from(case, tuple(contingency.buses(case)))[case.machine_buses]
        ahead |= ~case.has_rotor & (self._output_mw > 0) & (hops <= hops[ahead].min(initial=3))
        buses = np.array(case.filed_buses)
        order = np.lexsort((-self._output_mw, hops))
        plants = list(dict.fromkeys(buses[order[ahead[order]]].tolist()))
        nearest = buses[order[self._output_mw[order] > 0]][
            : min(_NEXT_TO_FAULT, _LARGE // len(case.load))
        ].tolist()
        groups = [[bus] for bus in dict.fromkeys([*plants[:_MOST_PLANTS], *nearest])]
        groups += [list(pair) for pair in itertools.combinations(plants[:_PAIRED], 2)]
        groups += [plants[:count] for count in sorted({3, len(plants)}) if 2 < count <= len(plants)]
        outputs = [self._output_mw * np.isin(buses, group) for group in groups]
        return [_Candidate(output / output.sum(), output.sum()) for output in outputs]

    def _narrow(self, search: Search, candidates: list[_Candidate]) -> None:
        """Until the least amount is known, and no other candidate could do with clearly less."""
        while True:
            least = min(one.holds_mw for one in candidates)
            better_mw = least - max(_CLOSE * least, 1.0)
            hopeful = [one for one in candidates if one.fails_mw < min(better_mw, one.most_mw)]
            if not hopeful:
                return
            # The best is closed in on. The rest need only show whether they can beat it.
            amounts = [
                np.linspace(one.fails_mw, least, 8)[1:-1]
                if one.holds_mw == least
                else np.array([min(better_mw, one.most_mw)])
                for one in hopeful
            ]
            self._try(search, hopeful, amounts)

    def _try(self, search: Search, candidates: list[_Candidate], amounts_mw: list[Floats]) -> None:
        """At the worst position alone; `_checked` tries the others."""
        tried = [(one, mw) for one, amounts in zip(candidates, amounts_mw, strict=True) for mw in amounts]
        if not tried:
            return
        points, solved = self._backed_off(np.array([one.shares * mw for one, mw in tried]))
        contingency, holds = search.contingency, solved.copy()
        if solved.any():
            faults = [(contingency, search.position, self._longer_ms(contingency))] * int(solved.sum())
            holds[solved] = self._hold(points[solved], faults)
        for (one, mw), held in zip(tried, holds, strict=True):
            if held:
                one.holds_mw = min(one.holds_mw, mw)
            elif mw < one.holds_mw:
                one.fails_mw = max(one.fails_mw, mw)

    def _checked(
        self, contingency: Contingency, candidate: _Candidate, others: Sequence[Search]
    ) -> Floats | None:
        """Whole megawatts by machine. It is raised a little where another position needs more."""
        clearing_ms, longer_ms = contingency.clearing_ms, self._longer_ms(contingency)
        durations_ms = {0, clearing_ms, (clearing_ms + longer_ms) // 2, longer_ms} if longer_ms else {0}
        own = [(contingency, at, ms) for at in contingency.positions for ms in durations_ms]
        rest = [(one.contingency, at, _guarded_ms(one)) for one in others for at in one.contingency.positions]
        for turn in range(_MOST_RAISES):
            wanted_mw = np.ceil(candidate.shares * candidate.holds_mw * _RAISE**turn - 1e-6)
            taken_mw: Floats = np.minimum(wanted_mw, self._output_mw)
            point, solved = self._backed_off(taken_mw[None])
            if solved[0] and self._hold(point[np.zeros(len(own), int)], own).all():
                is_harmless = not rest or self._hold(point[np.zeros(len(rest), int)], rest).all()
                return taken_mw if is_harmless else None
        return None

    def _longer_ms(self, contingency: Contingency) -> int:
        return 0 if contingency.branch is None else contingency.clearing_ms + self._spare_ms

    def _backed_off(self, taken_mw: Floats) -> tuple[Scenarios, Flags]:
        changes = taken_mw.sum(axis=1, keepdims=True) * self._pick_up - taken_mw
        return redispatched(self._case, self._point, changes / self._case.base_mva)

    def _hold(self, points: Scenarios, faults: Sequence[tuple[Contingency, float, int]]) -> Flags:
        positions, durations_ms = np.array([fault[1:] for fault in faults]).T
        scenarios = struck(self._case, points, [fault[0] for fault in faults], positions, durations_ms)
        runs = simulate(self._case, scenarios, workers=1, strict=False)
        self._ahead |= runs.ahead.any(axis=0)
        return np.asarray(~runs.unstable & ~np.isnan(runs.max_spread_deg))


def _guarded_ms(other: Search) -> int:
    """The fault that must still hold after a back-off."""
    clearing_ms = other.contingency.clearing_ms
    return 0 if other.contingency.branch is None else min(clearing_ms + _GUARD_MS, other.slips_ms - 1)
