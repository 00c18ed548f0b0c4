"""What differs for a large grid, tried on the small one: the networks see only its critical machines."""

from dataclasses import replace

import numpy as np
import pytest

from tsadaemon.assess.bundle import load_bundle
from tsadaemon.assess.critical_machines import CriticalMachines
from tsadaemon.assess.features import Features
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.psse import shipped_files
from tsadaemon.grid.scenarios import FIELD, draw, line_fault
from tsadaemon.learn.adapt import accuracies, transferred
from tsadaemon.learn.examples import ExampleSource
from tsadaemon.learn.gradcam import explain_window
from tsadaemon.learn.loop import Recipe
from tsadaemon.learn.mixture import Variation
from tsadaemon.learn.regrade import regrade
from tsadaemon.learn.train import Site, train
from tsadaemon.learn.views import WindowMaker
from tsadaemon.service.web.console.masking import Window, explain_by_masking


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large") / "bundle"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tsadaemon.learn.train._MOST_BUSES", 30)
        patch.setattr("tsadaemon.learn.ranges._ENOUGH", 0.3)
        patch.setattr("tsadaemon.learn.train._LARGE_RECIPE", Recipe(epochs=3))
        train(folder, Site(shipped_files()), 2000)
    return load_bundle(folder)


@pytest.fixture(scope="module")
def windows(case39):
    return WindowMaker(Placement(case39), 0.1, 60, flows=False)


def window_of(windows, scenarios):
    runs = windows.record(scenarios, labelled=False)
    return runs.frames_s - scenarios.clear_s[:, None], runs.phasors


def test_it_learns_and_is_also_graded_near_the_limit(large, windows):
    assert large.manifest.critical_machines == 8
    assert accuracies([large.ensemble], windows, FIELD, 500, 0)[0] > 90
    near = large.report["conditions"][1]
    assert near["condition"] == "near-limit" and near["unstable"] > 0


def test_neither_the_order_of_the_machines_nor_the_flows_change_anything(case39, windows):
    backwards = replace(case39, machines=case39.machines[::-1])
    t_s, phasors = window_of(windows, draw(case39, 16, 0))
    seen = [
        CriticalMachines(features, 4)(features(t_s, phasors))
        for features in (windows.features, Features(Placement(backwards), 0.1, flows=True))
    ]
    assert np.allclose(*seen, atol=1e-3)


def test_both_explanations_name_the_real_machine(large, windows):
    (t_s,), (phasors,) = window_of(windows, line_fault(large.case, large.case.find_branch("28-29"), 0.2))
    heat = explain_window(large, t_s, phasors)
    assert str(heat.channels[0]) == "machine 38: rotor angle"
    assert len(heat.channels) == heat.values.shape[1]
    pushes = explain_by_masking(large, Window(t_s, phasors))["pushes"]
    assert "BUS38" in dict(pushes[:2])  # the other is the great machine at bus 39, which it pulls away from


def test_adapting_keeps_its_channels(large, windows):
    critical = CriticalMachines(windows.features, 8)
    source = ExampleSource.from_pilot(windows, (Variation(1.0, FIELD),), 0, 200, None, critical)
    _, source = transferred(large, source)
    assert np.array_equal(source.normalisation.mean, large.ensemble.normalisation.mean)


def test_regrading_rewrites_the_report_and_leaves_the_networks(large):
    networks = (large.folder / "networks.onnx").read_bytes()
    regrade(str(large.folder), 24)
    again = load_bundle(large.folder)
    assert (again.report["conditions"][0]["events"], again.report["bundle"]) == (24, again.label)
    assert (large.folder / "networks.onnx").read_bytes() == networks


def test_the_channels_of_a_small_grid_follow_its_pmus(case39):
    def channels(pmus):
        windows = WindowMaker(Placement(case39, pmus), 0.1, 60)
        return ExampleSource.from_pilot(windows, (Variation(1.0, FIELD),), 0, 300).shape[1]

    assert 4 * channels([29, 38]) < channels(None)
