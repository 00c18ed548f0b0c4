"""What the look-ahead learns of a wrong model from the event itself."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

from benchmarks.tiling import new_england_tiled
from tests.assess.disturbances import START_S, machine, recorded, revisions_of, run_of, scenario
from tests.assess.sites import shipped
from tsadaemon.assess.bundle_detector import evidence_in
from tsadaemon.assess.evidence import POOR_MACHINE_RESIDUAL, EventAnalysis
from tsadaemon.detection.detector import ResidualDetector
from tsadaemon.estimation.measurement_model import measurement_model
from tsadaemon.estimation.neighbours import MOST_GROUPS, neighbours_of
from tsadaemon.estimation.snapshot import own_snapshot
from tsadaemon.frames.recording import NS
from tsadaemon.grid.engine.dynamics import dynamics_of
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.pmu import report
from tsadaemon.grid.psse import read_case, shipped_files
from tsadaemon.grid.scenarios import line_fault
from tsadaemon.grid.simulator import simulate
from tsadaemon.grid.surprises import with_controls_off
from tsadaemon.stability.fitting import Controls
from tsadaemon.stability.look_ahead import LADDER
from tsadaemon.stream.ring import Ring


def with_inverters():
    raw, dyr = shipped_files()
    return read_case(raw, dyr.with_stem("ieee39_inverters"))


def looked_ahead(placement, fault):
    """With no bundle: the true run, and the evidence at the end of the window."""
    runs = simulate(placement.case, fault, placement, fault.clear_s[0] + 0.11)
    ring = Ring(placement.layout, 2.0)
    ring.extend(report(placement, runs.phasors[0], np.random.default_rng(0)))
    detector = ResidualDetector(ring, measurement_model(placement), own_snapshot(placement.case), NS // 3, 0)
    while detector.advance(ring.newest_ns):
        pass
    analysis = EventAnalysis(detector.history(), 0.1)
    return runs, analysis.examine(analysis.observe(ring.newest_ns), 5.0)


def test_the_ladder_slips_from_a_lower_rung_the_longer_the_fault():
    limits = []
    for duration_s in 0.05, 0.08, 0.11:
        slips = evidence_in(
            shipped(), recorded(scenario(duration_s), START_S + duration_s + 0.11)
        ).outlook.ladder
        limits.append(LADDER[slips].min())
        assert (slips == (limits[-1] <= LADDER)).all()
    assert limits[0] > limits[1] > 0 > limits[2]


def test_a_true_model_is_not_corrected():
    for line in "16-17", "21-22", "5-6":
        fit = evidence_in(shipped(), recorded(scenario(0.15, line), START_S + 0.26)).fit
        assert fit.sigmas.max() < 0.03 and fit.worst_residual < POOR_MACHINE_RESIDUAL


def test_a_regulator_in_manual_is_found():
    is_38 = np.arange(10)[None] == machine(38)
    fault = with_controls_off(shipped().case, scenario(0.1, "26-27"), is_38, is_38)
    evidence = evidence_in(shipped(), recorded(fault, START_S + 0.21))
    assert np.array_equal(evidence.fit.controls.argmax(axis=1), is_38[0] * Controls.MANUAL)


def test_motors_in_the_load_are_found_and_forecast():
    fault = scenario(0.12, "4-14").with_loads((0, 0, 0, 0, 0.4))
    evidence = evidence_in(shipped(), recorded(fault, START_S + 0.23))
    assert np.median(evidence.motors.shares[shipped().case.load.real > 1]) == pytest.approx(0.4, abs=0.1)
    assert np.degrees(evidence.outlook.peak_rad) == pytest.approx(run_of(fault).max_spread_deg[0], abs=3)


def test_inverters_that_withhold_their_current_in_a_dip_are_found():
    case = with_inverters()
    fault = line_fault(case, case.find_branch("16-17"), 0.15)
    is_limit = np.array([name == "lvpl1" for _, name in dynamics_of(case).error_names])
    assert not np.any(looked_ahead(Placement(case), fault)[1].fit.settings)
    runs, evidence = looked_ahead(Placement(case), replace(fault, errors=np.log(0.3) * is_limit[None]))
    assert np.exp(evidence.fit.settings[is_limit]) == pytest.approx(0.3, rel=0.3)
    assert np.degrees(evidence.outlook.peak_rad) == pytest.approx(runs.max_spread_deg[0], abs=5)


def test_plants_of_another_kind_than_filed_are_named():
    case = with_inverters()
    placement = Placement(case)
    runs = simulate(case, line_fault(case, case.find_branch("16-17"), 0.15), placement, 0.78)
    first = revisions_of(report(placement, runs.phasors[0], np.random.default_rng(0)))[0].message
    assert first.verdict == "uncertain"
    assert "plants 34, 36 and 37 did not behave as their models say" in first.reason


def test_hidden_machines_of_a_larger_grid_are_followed_through_their_nearest_neighbours(tmp_path):
    case = read_case(*new_england_tiled(3, tmp_path))
    near = neighbours_of(case)
    assert near.nearest.shape == (MOST_GROUPS, 30)
    assert (near.nearest[near.group, np.arange(30)] == np.arange(30)).all()
    placement = Placement(case, np.delete(case.bus_numbers, case.machine_buses)[::4])
    runs, evidence = looked_ahead(placement, line_fault(case, case.find_branch("21-22"), 0.1))
    assert evidence.observed.min() < 0.5
    assert np.degrees(evidence.outlook.peak_rad) == pytest.approx(runs.max_spread_deg[0], abs=3)


def test_the_load_models_of_the_files_are_used_where_they_cover_all_load(tmp_path):
    raw, dyr = shipped_files()
    constant_current = "0 'IEELAL' '*' 1 0 0 1 0 0 0 0 1 0 0 2 0 0 /"
    (tmp_path / "loads.dyr").write_text(f"{dyr.read_text()}\n{constant_current}\n")
    case = read_case(raw, tmp_path / "loads.dyr")
    assert not case.plain_load.any()
    with patch("tsadaemon.assess.evidence._suggests_motors", return_value=True):
        runs, evidence = looked_ahead(Placement(case), line_fault(case, case.find_branch("16-17"), 0.1))
    assert evidence.motors is None
    assert np.degrees(evidence.outlook.peak_rad) == pytest.approx(runs.max_spread_deg[0], abs=3)
