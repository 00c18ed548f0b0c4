"""Operating points of the shipped grid, what its PMUs send there, and their true margins."""

from pathlib import Path

import numpy as np

from tests.assess.sites import shipped
from tsadaemon.frames.recording import MISSING
from tsadaemon.grid import pmu
from tsadaemon.grid.psse import read_case
from tsadaemon.grid.redispatch import what_if
from tsadaemon.grid.scenarios import own_point
from tsadaemon.grid.simulator import simulate
from tsadaemon.stability.margins.operating_point import SPAN_S, Estimate
from tsadaemon.stability.margins.report import margins_at
from tsadaemon.stability.margins.site import Site

SNAPSHOTS = Path(__file__).parent / "snapshots"
MACHINES = range(30, 40)


def point_with(*outputs, outages=()):
    case = shipped().case
    return what_if(case, own_point(case), outages, outputs)


def case_of(snapshot):
    return read_case(SNAPSHOTS / f"{snapshot}.raw", shipped().grid_files[1])


def frames_at(point, placement=None, seed=0, buses=None):
    """Quiet ones, from all PMUs or those at `buses`."""
    placement = placement or shipped().placement
    before = simulate(placement.case, point, placement, horizon_s=0).before
    recording = pmu.report(
        placement, before.repeat(round(SPAN_S * 60) + 1, axis=0), np.random.default_rng(seed)
    )
    if buses is not None:
        recording.phasors[:, ~np.isin(placement.case.bus_numbers[placement.bus], list(buses))] = MISSING
    return recording


def true_margins(point, case=None, **site):
    return margins_at(case or shipped().case, Estimate(point), Site(**site))


def times_ms(margins, under_s=0.4):
    """By contingency."""
    rows = [row for row in margins.contingencies if row.cct_s is not None and not row.splits_grid]
    return {row.name: round(row.cct_s * 1e3) for row in rows if row.cct_s < under_s}


def errors_ms(margins, truth, but=()):
    found = times_ms(margins, np.inf)
    return np.array([abs(found[name] - ms) for name, ms in times_ms(truth).items() if name not in but])
