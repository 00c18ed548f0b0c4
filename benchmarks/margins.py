"""The margins from PMU frames alone, against those of the true case, at random operating points.

Give a number of points, 60 by default, and a seed. Every second point is drawn with each machine's share of
the output scattered by 25%, so that many are insecure. The estimator knows only the bundle's own case.
"""

import itertools
import sys
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.report import Row, show
from tsadaemon.assess.bundle import Bundle, load_bundle
from tsadaemon.frames.recording import MISSING, Recording
from tsadaemon.grid import pmu
from tsadaemon.grid.case import Case
from tsadaemon.grid.contingencies import Contingency, with_contingencies
from tsadaemon.grid.critical_clearing import scan_with_protection
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.redispatch import pick_up_shares, redispatched
from tsadaemon.grid.scenarios import FIELD, Scenarios, draw
from tsadaemon.grid.screening import time_all
from tsadaemon.grid.simulator import simulate
from tsadaemon.stability.margins.back_off import SPARE_MS
from tsadaemon.stability.margins.message import BackOff
from tsadaemon.stability.margins.operating_point import SPAN_S, NotKnown, estimate_point
from tsadaemon.stability.margins.site import Site
from tsadaemon.stability.margins.tracker import Tracker

_SHARES = np.arange(0.5, 1.01, 0.02)  # of the advised amount, tried in every direction
_AMOUNTS_MW = np.geomspace(10, 1000, 60)  # likewise, where there is no advice


def quiet_frames(
    placement: Placement, point: Scenarios, rng: np.random.Generator, rate_fps: float
) -> Recording:
    still = replace(point, switchings=point.switchings[:, :0])
    before = simulate(placement.case, still, placement, horizon_s=0).before
    return pmu.report(placement, before.repeat(round(SPAN_S * rate_fps) + 1, axis=0), rng, rate_fps=rate_fps)


def measure(count: int = 60, seed: int = 0) -> list[Row]:
    bundle, site, rng = load_bundle(), Site(), np.random.default_rng(seed)
    case, wide = bundle.case, replace(FIELD, dispatch_scatter=0.25)
    points = Scenarios.joined(
        [draw(case, count // 2, [seed, k], each) for k, each in enumerate((FIELD, wide))]
    )
    tallies = {"a PMU at every bus": _Tally(5), "the machines' PMUs": _Tally(15)}
    for k in range(len(points)):
        point = points[k : k + 1]
        found = time_all(case, point, site.contingencies(case, point), scan_with_protection)
        truth = {search.contingency.name: (search.contingency, search.cct_s) for search in found}
        frames = quiet_frames(bundle.placement, point, rng, bundle.rate_fps)
        sparse = frames.copy()
        sparse.phasors[:, ~np.isin(bundle.placement.bus, case.machine_buses)] = MISSING
        for tally, recording in zip(tallies.values(), (frames, sparse), strict=True):
            tally.add(bundle, point, truth, recording)
    return [row for name, tally in tallies.items() for row in tally.rows(f"{name}, {len(points)} points")]


class _Tally:
    def __init__(self, within_ms: int) -> None:
        self.within_ms = within_ms
        self.errors_ms: list[float] = []
        self.states: list[tuple[str, float]] = []  # with the true margin of the worst
        self.advice: list[tuple[bool, bool, float]] = []  # as `_Truth.graded` gives it
        self.unadvised: list[bool] = []  # whether a back-off exists

    def add(
        self,
        bundle: Bundle,
        point: Scenarios,
        truth: dict[str, tuple[Contingency, float | None]],
        frames: Recording,
    ) -> None:
        counted = {name: pair for name, pair in truth.items() if not pair[0].splits_grid}
        least_ms = min(1e3 * cct_s - one.clearing_ms for one, cct_s in counted.values() if cct_s is not None)
        try:
            margins = Tracker(bundle.case, Site()).step(
                estimate_point(bundle.placement, bundle.prior, frames), 0.0
            )
        except NotKnown:
            self.states.append(("unknown", least_ms))
            return
        self.states.append((margins.state, least_ms))
        rows = {row.name: row for row in margins.contingencies}
        holding = [one for one, cct_s in counted.values() if cct_s is None or 1e3 * cct_s >= one.clearing_ms]
        for name, (contingency, cct_s) in counted.items():
            row = rows.get(name)
            if cct_s is not None and cct_s < 0.4:
                self.errors_ms.append(1e3 * (row.cct_s - cct_s) if row and row.cct_s is not None else np.inf)
            if row and contingency not in holding and not row.holds:
                true = _Truth(bundle.case, point, contingency, holding)
                if row.back_off:
                    self.advice.append(true.graded(row.back_off))
                else:
                    self.unadvised.append(true.has_a_back_off())

    def rows(self, name: str) -> list[Row]:
        errors, states = np.abs(self.errors_ms), self.states
        insecure = sum(least_ms < 0 for _, least_ms in states)
        worst_ms = max([0.0, *(-least_ms for state, least_ms in states if state == "secure")])
        holds, spares, ratios = np.transpose(self.advice)
        return [
            Row(f"With {name}: {len(errors):,} CCTs under 400 ms, median error", np.median(errors), "ms"),
            Row(
                f"Off by over {self.within_ms} ms",
                100 * np.mean(errors > self.within_ms + 0.5),
                "%",
                target="5%",
            ),
            Row(
                f"Worst shortfall called `secure`, of {insecure} insecure points",
                worst_ms,
                "ms",
                target="10 ms",
            ),
            Row("Points called `unknown`", sum(state == "unknown" for state, _ in states), ""),
            Row("Secure points called `insecure`", sum(s == "insecure" and ms >= 0 for s, ms in states), ""),
            Row(f"Advice that fails, or harms another, of {len(holds)}", np.sum(holds == 0), "", target="0"),
            Row(f"Advice that spares less than {SPARE_MS} ms", np.sum(spares == 0), ""),
            Row("Advice that is over 20% above the least", np.sum(ratios > 1.2), "", target="0"),
            Row("Advice over the least, at most", 100 * (ratios.max() - 1), "%", target="20%"),
            Row("Failing contingencies with no advice", len(self.unadvised), ""),
            Row("Of those, with a back-off that harms no other", sum(self.unadvised), "", target="0"),
        ]


@dataclass(frozen=True)
class _Truth:
    """Grades advice on the true case, by a search over every machine and every pair in equal parts."""

    case: Case
    point: Scenarios
    contingency: Contingency
    others: list[Contingency]  # that must stay holding

    def graded(self, back_off: list[BackOff]) -> tuple[bool, bool, float]:
        """Whether it holds and harms no other; whether it has the time to spare; its ratio to the least."""
        advised = np.zeros((1, len(self.case.machines)))
        for one in back_off:
            advised[0, self.case.find_machine(str(one.bus))] = one.mw
        directions, least = np.vstack([advised / advised.sum(), self._directions()]), 1.0
        for share in _SHARES[::-1]:
            if not self._any_will_do(directions * share * advised.sum()):
                break
            least = share
        holds = self._hold(advised, [self.contingency, *self.others], 0)[0]
        return holds, self._hold(advised, [self.contingency], SPARE_MS)[0], 1 / least

    def has_a_back_off(self) -> bool:
        return any(self._any_will_do(self._directions() * mw) for mw in _AMOUNTS_MW)

    def _directions(self) -> np.ndarray:
        units = np.eye(len(self.case.machines))[self._pick_up() == 0]
        return np.array([*units, *((a + b) / 2 for a, b in itertools.combinations(units, 2))])

    def _pick_up(self) -> np.ndarray:
        return pick_up_shares(self.case, self.point.online[0])

    def _any_will_do(self, taken_mw: np.ndarray) -> bool:
        taken_mw = taken_mw[(taken_mw <= self.point.generation[0].real * self.case.base_mva).all(axis=1)]
        enough = taken_mw[self._hold(taken_mw, [self.contingency], SPARE_MS)]
        return self._hold(enough, [self.contingency, *self.others], 0).any()

    def _hold(self, taken_mw: np.ndarray, tried: list[Contingency], spare_ms: int) -> np.ndarray:
        if not len(taken_mw):
            return np.zeros(0, bool)
        changes = (taken_mw.sum(axis=1, keepdims=True) * self._pick_up() - taken_mw) / self.case.base_mva
        points, holds = redispatched(self.case, self.point, changes)
        if faults := [(k, one, at) for k in np.flatnonzero(holds) for one in tried for at in one.positions]:
            rows, each, positions = map(np.array, zip(*faults, strict=True))
            durations_ms = np.array([one.clearing_ms + spare_ms for one in each])
            runs = simulate(
                self.case, with_contingencies(self.case, points[rows], each, positions, durations_ms)
            )
            holds[rows[runs.unstable]] = False
        return holds


if __name__ == "__main__":
    show(measure(*map(int, sys.argv[1:])))
