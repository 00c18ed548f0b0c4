"""Fitting the ranges to a grid, and drawing faults near its limit."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import spearmanr

from tsadaemon.grid.placement import Placement
from tsadaemon.grid.scenarios import FIELD, draw
from tsadaemon.grid.simulator import simulate
from tsadaemon.learn.mixture import Variation, batches_of, with_variations
from tsadaemon.learn.ranges import fit_ranges, near_limit
from tsadaemon.learn.survey import survey_lines


def heavier(case, factor):
    def of(device):
        h = 4  # its place in the record
        values = (*device.values[:h], factor * device.values[h], *device.values[h + 1 :])
        return replace(device, values=values) if device.model == "GENROU" else device

    return replace(case, machines=tuple(replace(m, devices=tuple(map(of, m.devices))) for m in case.machines))


def fitted(case):
    return fit_ranges(case, survey_lines(Placement(case)))


@pytest.fixture(scope="module")
def sturdy(case39):
    case = heavier(case39, 3)
    return case, *fitted(case)


def test_the_survey_foretells_the_angle_gained_during_a_fault(case39):
    faults = draw(case39, 200, 0, replace(FIELD, duration_s=(0.05, 0.2)))
    span = {"record_from_s": faults.start_s - 0.01, "rate_fps": 200, "horizon_s": 0}
    runs = simulate(case39, faults, None, faults.clear_s, **span)
    at_clearing = runs.angles_deg[np.arange(200), abs(runs.frames_s - faults.clear_s[:, None]).argmin(axis=1)]
    gained = np.ptp(at_clearing - runs.angles_deg[:, 0], axis=1)
    foretold = survey_lines(Placement(case39)).severity_deg(faults.line, faults)
    assert spearmanr(gained, foretold).statistic > 0.9
    assert np.median(foretold / gained) == pytest.approx(1, abs=0.3)


def test_a_grid_with_enough_instabilities_is_drawn_as_it_is(case39):
    assert fitted(case39) == (FIELD, None)


def test_a_sturdy_grids_faults_are_aimed_and_weighted_back(sturdy):
    case, ranges, sampler = sturdy
    plain = draw(case, 4000, 1, ranges)
    aimed, weight = sampler.draw(case, 2000, [2], ranges)
    true_share, unstable = simulate(case, plain).unstable.mean(), simulate(case, aimed).unstable
    assert unstable.mean() > 2.5 * true_share
    assert weight.mean() == pytest.approx(1, abs=0.1)
    assert np.average(unstable, weights=weight) == pytest.approx(true_share, rel=0.3)
    assert np.average(aimed.clear_s, weights=weight) == pytest.approx(plain.clear_s.mean(), abs=0.015)
    assert aimed.in_service[np.arange(2000), aimed.line].all()


def test_its_grading_has_instabilities_to_miss(sturdy):
    case, ranges, sampler = sturdy
    assert simulate(case, draw(case, 300, 0, near_limit(case, ranges, sampler))).unstable.mean() > 0.1


def test_a_grid_that_no_aim_unsettles_gets_longer_faults(case39):
    ranges, _ = fitted(heavier(case39, 12))
    assert ranges.duration_s[1] > FIELD.duration_s[1]


@pytest.mark.parametrize("hz", [50, 60])
def test_an_equivalent_on_which_no_fault_shows_is_never_faulted(case39, hz):
    link = replace(case39.branches[0], start=1, end=15, impedance=30j, charging=0)
    reduced = replace(case39, branches=(*case39.branches, link), nominal_hz=hz)
    ranges, _ = fitted(reduced)
    assert ranges.unfaulted == ("2-16",)
    assert draw(reduced, 500, 0, ranges).line.max() < draw(reduced, 500, 0).line.max()


def test_the_mixture_holds_each_surprise_with_its_window_at_the_last_switching(case39):
    mixture = with_variations(case39, (Variation(1.0, FIELD),))
    assert sum(count for _, count in batches_of(mixture, 9999, 512)) == 9999
    by_kind = {variation.name: variation for variation in mixture}
    assert {"two-lines", "unit-trip", "load-loss", "motors", "far-dispatch"} < by_kind.keys()
    late, _ = by_kind["late-trip"].draw(case39, 32, [0], None)
    assert np.array_equal(late.clear_s, late.switchings["time_s"][:, 2])
