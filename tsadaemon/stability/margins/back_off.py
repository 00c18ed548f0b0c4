"""Preventive redispatch: the least generation to take off so that a contingency holds, and where.

    minimise Σ ΔP,  such that each of the contingency's faults is stable, and the other contingencies stay so

A candidate is a plant, or a group of plants, that pulls ahead or stands by the fault. Each amount that is
tried on it gets a power flow and a simulation. To save runs this is an active-set method: amounts are tried
on the worst fault alone, and only the least is checked on all. A fault that fails the check joins those that
are tried, and the machines that slipped in it join the candidates. Where the PMUs cannot tell which lines
are in service, the contingency must hold on each topology that fits them.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tsadaemon.arrays import Flags, Floats
from tsadaemon.grid.case import Case
from tsadaemon.grid.contingencies import Contingency, with_contingencies, with_what_is_cut_off
from tsadaemon.grid.critical_clearing import Search
from tsadaemon.grid.graph import hops_from
from tsadaemon.grid.redispatch import pick_up_shares, redispatched
from tsadaemon.grid.simulator import simulate
from tsadaemon.stability.margins.message import BackOff
from tsadaemon.stability.margins.operating_point import Estimate
from tsadaemon.stability.margins.site import Site

SPARE_MS = 10
_FIRST_TRIES = np.array([0.02, 0.06, 0.15, 0.35, 0.65, 1.0])  # shares of a candidate's output
_MOST_PLANTS, _NEXT_TO_FAULT, _PAIRED = 10, 4, 3
_LARGE = 1000  # buses: a larger grid cannot afford to try plants that do not pull ahead
_CLOSE = 0.03  # an amount is known well enough within this share of itself, or a megawatt
_GUARD_MS = 3  # left to the other contingencies, where they have it, for the estimate's error


class _Fault(NamedTuple):
    contingency: Contingency
    position: float
    duration_ms: int
    topology: int = 0  # the estimate's own, or one of its rivals


@dataclass(eq=False)
class _Candidate:
    """The back-offs from `first_mw` to `last_mw`, both by machine. An amount is the sum over the machines."""

    first_mw: Floats
    last_mw: Floats
    fails_mw: float  # the largest amount that is known to be too little
    holds_mw: float = np.inf  # the smallest that is known to be enough

    @property
    def most_mw(self) -> float:
        return float(self.last_mw.sum())

    def taken_mw(self, amount_mw: float) -> Floats:
        """Whole megawatts by machine."""
        further_mw = self.last_mw - self.first_mw
        share = (amount_mw - self.first_mw.sum()) / further_mw.sum()
        return np.asarray(np.minimum(np.ceil(self.first_mw + share * further_mw - 1e-6), self.last_mw))

    def next_amounts_mw(self) -> Floats:
        """Three, while none is known to be enough."""
        amounts = self.most_mw - (self.most_mw - self.first_mw.sum()) * (1 - _FIRST_TRIES)
        return np.asarray(amounts[amounts > self.fails_mw][:3])


class Adviser:
    """For one estimate: its operating point and its rivals."""

    def __init__(self, case: Case, estimate: Estimate, site: Site, spare_ms: int = SPARE_MS) -> None:
        point = estimate.point
        self._case, self._points, self._spare_ms = case, [point, *estimate.rivals], spare_ms
        self._pick_up = pick_up_shares(case, point.online[0], site.pick_up_units(case))
        self._ahead = np.zeros(len(self._pick_up), bool)  # in any run so far for the contingency in hand
        self._output_mw = point.generation[0].real.clip(0) * case.base_mva * (self._pick_up == 0)

    def back_off(self, search: Search, others: Sequence[Search]) -> list[BackOff]:
        """Empty where nothing was found that makes it hold and keeps `others` holding."""
        if search.ahead is None:
            return []
        self._ahead = search.ahead.copy()
        taken_mw = self._least(search, search.ahead, others)
        # With the first machines backed off, others may slip in their place, and must go down with them.
        if taken_mw is None and (self._ahead & ~search.ahead & (self._output_mw > 0)).any():
            taken_mw = self._least(search, self._ahead.copy(), others)
        if taken_mw is None:
            return []
        buses = np.array(self._case.filed_buses)
        by_bus = {int(bus): round(taken_mw[buses == bus].sum()) for bus in buses[taken_mw > 0]}
        return [BackOff(*pair) for pair in sorted(by_bus.items(), key=lambda pair: -pair[1])]

    def _on_rivals(self, contingency: Contingency) -> list[_Fault]:
        """An unseen outage is unlikely, so there the fault need hold only for the protection's time."""
        faults, branch = [], contingency.branch
        for topology, rival in enumerate(self._points[1:], 1):
            in_service = rival.in_service[0]
            one = with_what_is_cut_off(self._case, contingency, in_service, rival.generation[0].real)
            if not one.splits_grid and (branch is None or in_service[branch]):
                duration_ms = 0 if branch is None else one.clearing_ms
                faults += [_Fault(one, at, duration_ms, topology) for at in one.positions]
        return faults

    def _least(self, search: Search, ahead: Flags, others: Sequence[Search]) -> Floats | None:
        """Megawatts by machine."""
        contingency, clearing_ms = search.contingency, search.contingency.clearing_ms
        longer_ms = 0 if contingency.branch is None else clearing_ms + self._spare_ms
        # A shorter fault can slip where a longer one holds.
        durations_ms = {longer_ms, clearing_ms + SPARE_MS, clearing_ms + SPARE_MS // 2, clearing_ms, 0}
        own = [
            _Fault(contingency, at, ms)
            for ms in sorted(durations_ms, reverse=True)
            for at in contingency.positions
            if ms <= longer_ms
        ] + self._on_rivals(contingency)
        rest = [
            _Fault(one.contingency, at, _guarded_ms(one))
            for one in others
            for at in one.contingency.positions
        ]
        active = [_Fault(contingency, search.position, longer_ms)]
        candidates = self._candidates(search, ahead, np.zeros_like(self._output_mw))
        while best := self._best(candidates, active):
            taken_mw = best.taken_mw(best.holds_mw)
            holds, slipped = self._run(taken_mw[None], own)
            if holds.all():
                if not rest or self._run(taken_mw[None], rest)[0].all():
                    return taken_mw
                candidates.remove(best)
            elif (failing := own[holds.argmin()]) in active:  # it held before, so is on the very edge
                candidates.remove(best)
            else:
                active.append(failing)
                best.fails_mw = best.holds_mw
                for one in candidates:
                    one.holds_mw = np.inf
                candidates += self._candidates(search, slipped, taken_mw)
        return None

    def _candidates(self, search: Search, ahead: Flags, first_mw: Floats) -> list[_Candidate]:
        """Single plants that are `ahead` or next to the fault, and groups of those that are `ahead`.

        Each comes on top of `first_mw`, which is known to be too little.
        """
        case, can_give = self._case, self._output_mw > first_mw
        ahead = ahead & can_give
        # Inverters beside a machine load the same lines, though they have no rotor to pull ahead.
        hops = hops_from(case, tuple(search.contingency.buses(case)))[case.machine_buses]
        ahead |= ~case.has_rotor & can_give & (hops <= hops[ahead].min(initial=3))
        buses, order = np.array(case.filed_buses), np.lexsort((-self._output_mw, hops))
        plants = list(dict.fromkeys(buses[order[ahead[order]]].tolist()))
        nearest = buses[order[can_give[order]]][: min(_NEXT_TO_FAULT, _LARGE // len(case.load))].tolist()
        groups = [[bus] for bus in dict.fromkeys([*plants[:_MOST_PLANTS], *nearest])]
        groups += [list(pair) for pair in itertools.combinations(plants[:_PAIRED], 2)]
        groups += [plants[:count] for count in sorted({3, len(plants)}) if 2 < count <= len(plants)]
        # Those that slip with no back-off, together with each one that slips only in their place.
        leaders = [bus for bus in plants if bus in buses[search.ahead]]
        groups += [[*leaders, bus] for bus in plants[:_MOST_PLANTS] if leaders and bus not in leaders]
        return [
            _Candidate(first_mw, np.where(np.isin(buses, group), self._output_mw, first_mw), first_mw.sum())
            for group in groups
        ]

    def _best(self, candidates: list[_Candidate], faults: list[_Fault]) -> _Candidate | None:
        """Tries amounts until the least that holds is known, and no other candidate could do with less."""
        while True:
            best = min(candidates, key=lambda one: one.holds_mw, default=None)
            least_mw = best.holds_mw if best else np.inf
            better_mw = min(least_mw * (1 - _CLOSE), least_mw - 1.0)
            hopeful = [one for one in candidates if one.fails_mw < min(better_mw, one.most_mw)]
            if not hopeful:
                return best if np.isfinite(least_mw) else None
            tries: list[tuple[_Candidate, float]] = []
            for one in hopeful:
                if np.isinf(least_mw):
                    tries += [(one, mw) for mw in one.next_amounts_mw()]
                elif one.holds_mw == least_mw:
                    tries += [(one, mw) for mw in np.linspace(one.fails_mw, least_mw, 8)[1:-1]]
                else:  # it need only show whether it can beat the best
                    tries.append((one, min(better_mw, one.most_mw)))
            self._try(tries, faults)

    def _try(self, tries: list[tuple[_Candidate, float]], faults: list[_Fault]) -> None:
        holds, _ = self._run(np.array([one.taken_mw(mw) for one, mw in tries]), faults)
        for (one, mw), held in zip(tries, holds, strict=True):
            if held.all():
                one.holds_mw = min(one.holds_mw, mw)
            elif mw < one.holds_mw:
                one.fails_mw = max(one.fails_mw, mw)

    def _run(self, taken_mw: Floats, faults: list[_Fault]) -> tuple[Flags, Flags]:
        """By back-off and fault: whether it has a power flow, and holds. And the machines that slipped."""
        case = self._case
        changes = (taken_mw.sum(axis=1, keepdims=True) * self._pick_up - taken_mw) / case.base_mva
        contingencies, positions, durations_ms, topologies = map(np.array, zip(*faults, strict=True))
        holds, slipped = np.zeros((len(taken_mw), len(faults)), bool), np.zeros_like(self._ahead)
        for topology in np.unique(topologies):
            points, solved = redispatched(case, self._points[topology], changes)
            rows, each = np.nonzero(solved[:, None] & (topologies == topology))
            if len(rows):
                scenarios = with_contingencies(
                    case, points[rows], list(contingencies[each]), positions[each], durations_ms[each]
                )
                runs = simulate(case, scenarios, workers=1, strict=False)
                holds[rows, each] = ~runs.unstable & ~np.isnan(runs.max_spread_deg)
                slipped |= runs.ahead.any(axis=0)
        self._ahead |= slipped
        return holds, slipped


def _guarded_ms(other: Search) -> int:
    """The fault that must still hold after a back-off."""
    clearing_ms = other.contingency.clearing_ms
    return 0 if other.contingency.branch is None else min(clearing_ms + _GUARD_MS, other.slips_ms - 1)
