from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tsadaemon.errors import InputError
from tsadaemon.grading.conditions import CONDITIONS, STANDARD, conditions_named
from tsadaemon.grading.trials import BLOCK, Purpose, trials
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.pmu import EPOCH_NS
from tsadaemon.grid.scenarios import FIELD


def bare_site(placement):
    """As much of a bundle as trials read."""
    return SimpleNamespace(placement=placement, ranges=(FIELD,), rate_fps=60.0)


@pytest.fixture(scope="module")
def site(case39):
    return bare_site(Placement(case39))


def silent_pmus(recording):
    return {
        int(pmu[3:])
        for pmu, lost in zip(recording.layout.pmus, np.isnan(recording.freq).all(0), strict=True)
        if lost
    }


@pytest.mark.parametrize("name", CONDITIONS)
def test_a_recording_ends_with_the_last_frame_within_135_ms_of_the_last_switching(site, name):
    for truth, recording in trials(site, CONDITIONS[name], 4, seed=0):
        step_ms = 1e3 / (30 if name == "30-fps" else 60)
        assert np.diff(recording.t_ns) / 1e6 == pytest.approx(step_ms)
        last_ns = max(one.last_ns for one in truth.disturbances)
        assert 135 - step_ms < (recording.t_ns[-1] - last_ns) / 1e6 <= 135
        assert recording.t_ns[0] == EPOCH_NS
        assert np.isfinite(recording.phasors[-1]).any()


def test_the_nth_fault_is_the_same_however_it_is_asked_for(site):
    condition = CONDITIONS["all-at-once"]
    truth, recording = list(trials(site, condition, 6, 3, first=BLOCK - 3))[4]
    [(alone_truth, alone)] = trials(site, condition, 1, 3, first=BLOCK + 1)
    assert (alone_truth.clear_ns, alone_truth.line) == (truth.clear_ns, truth.line)
    np.testing.assert_allclose(alone.phasors, recording.phasors, rtol=1e-3, atol=0.01)


def test_no_two_purposes_or_seeds_share_a_fault(site):
    drawn = [trials(site, CONDITIONS["clean"], 20, seed, purpose) for purpose in Purpose for seed in (0, 1)]
    assert len({truth.clear_ns for faults in drawn for truth, _ in faults}) == 20 * len(drawn)


@pytest.mark.parametrize(
    ("name", "reporting"),
    [("generators-only", range(30, 40)), ("substations-only", (2, 4, 6, 8, 10, 14, 16, 17, 22, 25, 26, 29))],
)
def test_sparse_conditions_keep_the_right_pmus(site, name, reporting):
    [(_, recording)] = trials(site, CONDITIONS[name], 1, 0)
    assert silent_pmus(recording) == set(range(1, 40)) - set(reporting)


def test_late_pmus_are_late_and_not_frozen_at_first(site):
    [(truth, recording)] = trials(site, CONDITIONS["time-offset"], 1, 0)
    sizes = abs(recording.phasors[:, recording.layout.is_voltage])
    early = np.searchsorted(recording.t_ns, truth.fault_ns) + 2
    assert (abs(sizes[early] / sizes[0] - 1) < 0.005).sum() == 6
    assert (sizes[1] != sizes[0]).all()


def test_conditions_scale_to_other_placements(case39):
    thirteen = Placement(case39, [2, 4, 6, 8, 14, 16, 17, 22, 26, 27, 30, 34, 38])
    [(_, recording)] = trials(bare_site(thirteen), CONDITIONS["missing-pmus"], 1, 0)
    assert len(silent_pmus(recording)) == 2
    assert CONDITIONS["generators-only"].reporting(thirteen) == (30, 34, 38)
    substations = set(CONDITIONS["substations-only"].reporting(thirteen))
    assert (len(substations), len(substations & {2, 6, 22}), max(substations) < 30) == (4, 2, True)


def test_a_condition_with_no_pmu_left_is_left_out_or_refused(case39):
    no_machines = Placement(case39, [2, 16, 26])
    assert len(conditions_named(["standard"], no_machines)) == len(STANDARD) - 1
    with pytest.raises(InputError, match="none of this bundle's PMUs"):
        conditions_named(["generators-only"], no_machines)
    with pytest.raises(InputError, match="choose from standard, limits, unexpected, bad-data, all, clean"):
        conditions_named(["dirty"], no_machines)


def test_a_condition_that_the_grid_cannot_meet_is_left_out_or_refused(site):
    at_the_limit = replace(
        FIELD, outages=("1-2", "3-4", "5-6", "4-14", "21-22", "26-28"), load_level=(0.5, 0.5)
    )
    names = [condition.name for condition in conditions_named(["limits"], site.placement, at_the_limit)]
    assert "everyday" in names
    assert "three-lines-out" not in names
    with pytest.raises(InputError, match="three-lines-out cannot be tried"):
        conditions_named(["three-lines-out"], site.placement, at_the_limit)
