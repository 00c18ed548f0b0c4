import re
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from typer.testing import CliRunner

from tests.clusters import losing_a_worker
from tsadaemon.assess.bundle import load_bundle
from tsadaemon.cli.main import build_app
from tsadaemon.errors import InputError
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.psse import read_case, shipped_files
from tsadaemon.grid.scenarios import FIELD, draw
from tsadaemon.learn.adapt import RECIPE, accuracies, transferred
from tsadaemon.learn.budget import Budget
from tsadaemon.learn.draft import Draft
from tsadaemon.learn.examples import ExampleSource
from tsadaemon.learn.loop import predict
from tsadaemon.learn.mixture import SeedUse, Variation
from tsadaemon.learn.networks.pair import NetworkPair
from tsadaemon.learn.observability import observability_of
from tsadaemon.learn.train import Site, train
from tsadaemon.learn.views import WindowMaker

PMUS = (16, *range(30, 38), 39)
EVENTS = 6000
PLAIN = (Variation(1.0, FIELD),)


def tsadaemon(*arguments):
    return CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("train")
    (folder / "pmus.txt").write_text("\n".join(map(str, PMUS)))
    printed = tsadaemon("train", "--out", folder / "tiny", "--pmus", folder / "pmus.txt", "--events", EVENTS)
    return load_bundle(folder / "tiny"), printed


def test_a_tiny_budget_gives_a_bundle_that_learnt_something_and_says_it_is_not_fit(tiny):
    bundle, printed = tiny
    assert bundle.placement.buses == PMUS
    assert not (bundle.folder / "unfinished").exists()
    assert printed == (bundle.folder / "report.md").read_text()
    assert "**Not fit to use with these 10 PMUs**" in printed
    assert not bundle.report["fit_to_use"]
    assert accuracies([bundle.ensemble], WindowMaker(bundle.placement, 0.1, 60), FIELD, 500, 0)[0] > 93


def test_an_interrupted_run_resumes_to_the_same_bundle(tiny, tmp_path):
    @contextmanager
    def interrupted(doing, total):
        if doing == "Calibrating":
            raise KeyboardInterrupt
        yield bool

    steps = []

    @contextmanager
    def counted(doing, total):
        yield steps.append if doing == "Training steps" else bool

    site = Site(shipped_files(), pmus=PMUS)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "tiny", site, EVENTS, progress=interrupted)
    with pytest.raises(InputError, match="not a bundle"):
        load_bundle(tmp_path / "tiny")
    train(tmp_path / "tiny", site, EVENTS, progress=counted)
    assert not steps
    assert load_bundle(tmp_path / "tiny").label == tiny[0].label


def test_a_cluster_that_loses_a_worker_makes_the_same_examples(windows, tmp_path, monkeypatch):
    monkeypatch.setattr("tsadaemon.learn.examples._BATCH_CHANNEL_FAULTS", 20_000)
    source = ExampleSource.from_pilot(windows, PLAIN, 0, 500)
    here = source.examples(1500, SeedUse.TRAIN, 2, bool)
    with losing_a_worker(tmp_path) as (scheduler, kill_midway):
        there = source.examples(1500, SeedUse.TRAIN, 2, kill_midway, scheduler)
    assert np.array_equal(here.inputs, there.inputs)
    assert np.array_equal(here.margin, there.margin)


def test_a_large_grid_gets_fewer_faults_by_default_but_enough_to_be_graded(windows):
    large = SimpleNamespace(features=SimpleNamespace(width=4000))
    assert Budget.of(None, 300_000, large, RECIPE) == Budget(30_000, 300, RECIPE)
    assert Budget.of(None, 300_000, windows, RECIPE).graded == 1000
    assert Budget.of(6000, 300_000, large, RECIPE) == Budget(6000, 20, RECIPE)


def test_a_long_run_is_forecast_and_one_beyond_the_memory_refused(windows):
    source = ExampleSource.from_pilot(windows, PLAIN, 0, 4000)
    made = source.examples(4000, SeedUse.TRAIN, 2, bool)
    assert len(made.margin) == pytest.approx(Budget(4000, 20, RECIPE).examples(source), rel=0.2)
    forecast = Budget(1_500_000, 5000, RECIPE).forecast(source, NetworkPair(source.shape[1]), None)
    assert re.fullmatch(r"1,500,000 faults: expect about \d+ min .* about [23]\.\d GB of memory", forecast)
    with pytest.raises(InputError, match=r"GB of memory, .* give --events \d+000 or fewer"):
        Budget(10**11, 5000, RECIPE).require_memory(source)


def test_weights_undo_the_preference_for_the_boundary(windows):
    examples = ExampleSource.from_pilot(windows, PLAIN, 0, 4000).examples(12_000, SeedUse.TRAIN, 1, bool)
    assert np.mean(examples.margin > 0) > 0.35
    assert np.average(examples.margin > 0, weights=examples.weight) == pytest.approx(0.21, abs=0.04)


def test_adapting_keeps_the_old_ranges_and_reports_before_and_after(tiny, tmp_path):
    old, _ = tiny
    changes = ("--outage", "11-6", "--load-level", "70%:75%", "--events", EVENTS)
    printed = tsadaemon("adapt", "--bundle", old.folder, "--out", tmp_path / "new", *changes)
    new = load_bundle(tmp_path / "new")
    assert new.ranges == (replace(FIELD, outages=("6-11",), load_level=(0.7, 0.75)), FIELD)
    assert new.manifest.adapted_from == old.label
    assert "new: load at 70% to 75%, 6-11 out" in printed
    assert [change["after"] > 85 for change in new.report["adaptation"]] == [True, True]


def test_networks_carry_over_by_name_to_a_grid_with_a_new_line(shipped, tmp_path):
    raw, dyr = shipped_files()
    text, marker = raw.read_text(), "BEGIN BRANCH DATA\n"
    # So weak that it changes no flow, and first in the file, so that every other channel moves.
    (tmp_path / "more.raw").write_text(text.replace(marker, marker + "3,21,'1 ',0,9000,0\n"))
    grown = read_case(tmp_path / "more.raw", dyr)
    windows = WindowMaker(Placement(grown), shipped.window_s, shipped.rate_fps)
    pair, source = transferred(shipped, ExampleSource.from_pilot(windows, PLAIN, 0, 500))
    assert source.normalisation.kept.max() == shipped.ensemble.normalisation.kept.max() + 3
    scenarios = draw(grown, 400, 0, replace(FIELD, outage_share=0))
    runs = windows.record(scenarios)
    inputs = source.normalisation(windows.features(runs.frames_s - scenarios.clear_s[:, None], runs.phasors))
    assert np.mean((predict(pair, inputs)[:, 2] > 0) == runs.unstable) > 0.98


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "say what has changed"),
        (("--outage", "1-16"), "no branch"),
        (("--outage", "16-19"), "in one piece"),
    ],
)
def test_adapt_refuses_a_change_that_makes_no_sense_and_leaves_nothing(tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        tsadaemon("adapt", "--out", tmp_path / "new", *arguments)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("name", ["bundle.json", "notes.txt", "grid.raw", "unfinished/thesis.tex"])
def test_nothing_in_the_output_folder_is_overwritten(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=r"already holds|not empty"):
        Draft(tmp_path, shipped_files(), "job")
    assert (tmp_path / name).read_text() == "mine"


def test_the_next_pmu_goes_where_it_shows_the_machine_that_slips_most(case39):
    assert not observability_of(Placement(case39), FIELD).suggestions
    seen = observability_of(Placement(case39, set(range(1, 40)) - {29, 38, 2, 30}), FIELD)
    assert seen.unseen_machines == [38]  # bus 2 has no load, so machine 30 follows from its neighbours' PMUs
    assert {suggestion.bus for suggestion in seen.suggestions} == {29, 38}


def test_adapting_picks_the_faults_that_the_networks_are_least_sure_of(windows):
    def log_odds(inputs):
        return inputs[:, 0, 0]

    source = ExampleSource.from_pilot(windows, PLAIN, 0, 500)
    judged, plain = (source.examples(1500, SeedUse.TRAIN, 1, bool, log_odds=by) for by in (log_odds, None))
    assert 0.1 < len(judged.margin) / 1500 < 0.3
    assert np.median(abs(log_odds(judged.inputs))) < 0.5 * np.median(abs(log_odds(plain.inputs)))
