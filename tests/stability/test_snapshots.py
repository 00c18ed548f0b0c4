"""What a day does to the grid, as a state estimator's files tell it."""

from dataclasses import replace

import numpy as np
import pytest

from tests.assess.hazardous import oscillating
from tests.assess.sites import shipped
from tests.stability.points import SNAPSHOTS, case_of, errors_ms, frames_at, true_margins
from tsadaemon.assess.pipeline import Pipeline, assess_recording
from tsadaemon.errors import InputError
from tsadaemon.estimation.snapshot import point_of
from tsadaemon.grid import pmu
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.scenarios import named_fault, own_point
from tsadaemon.grid.simulator import simulate
from tsadaemon.service.model import with_snapshot
from tsadaemon.stability.margins.operating_point import NotKnown, estimate_point
from tsadaemon.stability.margins.site import Site
from tsadaemon.stability.margins.tracker import Tracker

WHOLE = shipped().grid_files[0]


def made_for(snapshot):
    """As good as trained on it, where the networks are not asked."""
    case = case_of(snapshot)
    return replace(shipped(), case=case, placement=Placement(case))


def live_margins(bundle, frames):
    estimate = estimate_point(bundle.placement, bundle.prior, frames.in_layout(bundle.placement.layout))
    return Tracker(bundle.case, Site()).step(estimate, 0.0)


CHANGES = {
    "a busbar is split": lambda: (
        with_snapshot(shipped(), SNAPSHOTS / "bus_split.raw"),
        case_of("bus_split"),
    ),
    "two are joined": lambda: (with_snapshot(made_for("bus_split"), WHOLE), shipped().case),
    "a unit is back": lambda: (with_snapshot(made_for("unit30_off"), WHOLE), shipped().case),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_margins_are_those_of_the_changed_grid(change):
    bundle, real = CHANGES[change]()
    truth = true_margins(own_point(real), real)
    assert errors_ms(true_margins(point_of(bundle.case, bundle.snapshot), bundle.case), truth).max() <= 1
    # The channels may keep their old names, or take those of the new topology.
    for placement, point in (
        (bundle.placement, point_of(bundle.case, bundle.snapshot)),
        (Placement(real), own_point(real)),
    ):
        assert errors_ms(live_margins(bundle, frames_at(point, placement)), truth).max() <= 5


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(("duration_s", "verdict"), [(0.05, "stable"), (0.25, "unstable")])
def test_the_look_ahead_goes_on_alone_and_says_so(change, duration_s, verdict):
    bundle, real = CHANGES[change]()
    runs = simulate(real, named_fault(real, "28-29", duration_s), Placement(real), 1.0)
    recording = pmu.report(Placement(real), runs.phasors[0], np.random.default_rng(0))
    first = next(assess_recording(bundle, [recording])).message
    assert (first.verdict, first.line, first.scores.ensemble) == (verdict, (28, 29), None)
    assert "The look-ahead judges alone" in first.reason


def test_a_unit_that_stops_keeps_the_networks():
    bundle, real = with_snapshot(shipped(), SNAPSHOTS / "unit30_off.raw"), case_of("unit30_off")
    assert bundle.networks_fit and bundle.placement is shipped().placement
    margins = live_margins(bundle, frames_at(point_of(bundle.case, bundle.snapshot)))
    idle = ["2-30"]  # its transformer carries nothing, so it counts as open
    assert errors_ms(margins, true_margins(own_point(real), real), but=idle).max() <= 5


def test_a_split_that_no_snapshot_has_told_of_is_unknown():
    told = with_snapshot(shipped(), SNAPSHOTS / "bus_split.raw")
    with pytest.raises(NotKnown, match="do not fit"):
        live_margins(shipped(), frames_at(point_of(told.case, told.snapshot), told.placement))


def test_a_line_back_from_outage_is_screened(tmp_path):
    whole = shipped().case
    line = whole.find_branch("4-14")
    case = replace(whole, branches=whole.branches[:line] + whole.branches[line + 1 :])
    bundle = with_snapshot(replace(shipped(), case=case, placement=Placement(case)), WHOLE)
    margins = live_margins(bundle, frames_at(own_point(whole)))
    assert errors_ms(margins, true_margins(own_point(whole))).max() <= 5


def test_another_grid_is_refused():
    case = replace(shipped().case, branches=shipped().case.branches[:20])
    with pytest.raises(InputError, match=r"snapshot: .* differs too much .*adapt"):
        with_snapshot(replace(shipped(), case=case, placement=Placement(case)), WHOLE)


def test_snapshots_that_keep_coming_do_not_hide_a_slow_hazard():
    recording, pipeline, revisions = oscillating(0.5, 0.0, 4.0, 18.0), Pipeline(shipped()), []
    bundle = with_snapshot(shipped(), SNAPSHOTS / "heavy.raw")
    for first in range(0, len(recording), 180):
        pipeline.swap(latest := replace(bundle))
        assert pipeline.bundle is latest
        revisions += pipeline.push(recording[first : first + 180])
    assert [hazard.kind for hazard in revisions[-1].message.hazards] == ["oscillation"]
