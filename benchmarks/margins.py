"""The margins from PMU frames alone, against those of the true case, at random operating points.

Give a number of points, 60 by default, and a seed. Every second point is drawn with each machine's share of
the output scattered by 25%, so that many are insecure. The estimator knows only the bundle's own case.
"""

import itertools
import sys
from dataclasses import replace

import numpy as np

from benchmarks.report import Row, show
from tsadaemon.assess.bundle import Bundle, load_bundle
from tsadaemon.frames.recording import MISSING, Recording
from tsadaemon.grid import pmu
from tsadaemon.grid.case import Case
from tsadaemon.grid.contingencies import Contingency, struck
from tsadaemon.grid.critical_clearing import scan_with_protection
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.redispatch import pick_up_shares, redispatched
from tsadaemon.grid.scenarios import FIELD, Scenarios, draw
from tsadaemon.grid.screening import time_all
from tsadaemon.grid.simulator import simulate
from tsadaemon.stability.margins.back_off import SPARE_MS
from tsadaemon.stability.margins.message import Margin
from tsadaemon.stability.margins.operating_point import SPAN_S, NotKnown, estimate_point
from tsadaemon.stability.margins.site import Site
from tsadaemon.stability.margins.tracker import Tracker

_SHARES = np.arange(0.5, 1.01, 0.02)  # of the advised amount, tried in every direction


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
        self.advice: list[
            tuple[bool, bool, float]
        ] = []  # holds; holds with the time to spare; over the least
        self.unadvised = 0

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
                others = [one for one in holding if one is not contingency]
                self.advice += [_graded(bundle.case, point, contingency, others, row)] if row.back_off else []
                self.unadvised += not row.back_off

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
            Row("Failing contingencies with no advice", self.unadvised, ""),
        ]


def _graded(
    case: Case, point: Scenarios, contingency: Contingency, others: list[Contingency], row: Margin
) -> tuple[bool, bool, float]:
    """On the true case. The least is sought over every machine, and every pair of machines in equal parts."""
    pick_up, output_mw = pick_up_shares(case, point.online[0]), point.generation[0].real * case.base_mva

    def hold(taken_mw: np.ndarray, tried: list[Contingency], spare_ms: int) -> np.ndarray:
        changes = (taken_mw.sum(axis=1, keepdims=True) * pick_up - taken_mw) / case.base_mva
        points, solved = redispatched(case, point, changes)
        faults = [(k, one, at) for k in np.flatnonzero(solved) for one in tried for at in one.positions]
        if faults:
            rows, each, positions = map(list, zip(*faults, strict=True))
            durations_ms = np.array([one.clearing_ms + spare_ms for one in each])
            runs = simulate(
                case, struck(case, points[np.array(rows)], each, np.array(positions), durations_ms)
            )
            solved[np.array(rows)[runs.unstable]] = False
        return solved

    advised = np.zeros((1, len(pick_up)))
    for one in row.back_off:
        advised[0, case.find_machine(str(one.bus))] = one.mw
    units = np.eye(len(pick_up))[pick_up == 0]
    directions = [
        advised[0] / advised.sum(),
        *units,
        *((a + b) / 2 for a, b in itertools.combinations(units, 2)),
    ]
    least = 1.0
    for share in _SHARES[::-1]:
        taken_mw = np.array(
            [one for one in np.array(directions) * share * advised.sum() if (one <= output_mw).all()]
        )
        enough = taken_mw[hold(taken_mw, [contingency], SPARE_MS)]
        if not len(enough) or not hold(enough, [contingency, *others], 0).any():
            break
        least = share
    return hold(advised, [contingency, *others], 0)[0], hold(advised, [contingency], SPARE_MS)[0], 1 / least


if __name__ == "__main__":
    show(measure(*map(int, sys.argv[1:])))
