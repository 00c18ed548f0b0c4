import json
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from typer.testing import CliRunner

from tests.clusters import losing_a_worker
from tests.grid.validation.cases import CASES
from tsadaemon.cli.main import build_app
from tsadaemon.errors import InputError
from tsadaemon.formats.recordings import read_recording
from tsadaemon.grid import critical_clearing, screening
from tsadaemon.grid.batches import run_batches
from tsadaemon.grid.dataset import Recipe, write_dataset
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.scenarios import FIELD, named_fault
from tsadaemon.grid.simulator import simulate


def tsadaemon(*arguments):
    return CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False).stdout


def load(path):
    with np.load(path) as archive:
        return {name: value.tobytes() for name, value in archive.items()}


@pytest.fixture(scope="module")
def recipe(case39):
    return Recipe(Placement(case39, [16]), FIELD, 60, seed=5)


def test_simulate_writes_a_recording_and_the_angles(tmp_path, case39):
    files = ("--out", tmp_path / "rec.csv", "--angles", tmp_path / "angles.csv")
    result = json.loads(tsadaemon("simulate", "--line", "29-28", "--duration", 0.2, "--json", *files))
    angles = np.genfromtxt(tmp_path / "angles.csv", delimiter=",", names=True)
    assert angles.dtype.names == ("time", *(f"BUS{bus}" for bus in range(30, 40)))
    assert (angles["time"][0], angles["time"][-1]) == (0, 5.5)
    assert (result["unstable"], result["machines"]) == (True, [38])
    assert np.interp(result["slip_s"], angles["time"], angles["BUS38"] - angles["BUS39"]) == pytest.approx(
        360, abs=5
    )
    chunks = list(read_recording(tmp_path / "rec.csv"))
    assert sum(len(chunk.t_ns) for chunk in chunks) == 331
    assert set(chunks[0].layout.channels) == set(Placement(case39).layout.channels)


def test_simulate_takes_a_grid_and_a_circuit():
    fault = ("--grid", *CASES["GENROU"][0], "--duration", 0.05)
    assert tsadaemon("simulate", "--line", "3-2:2", *fault).startswith("stable")
    with pytest.raises(InputError, match="2-3 is ambiguous: choose from 2-3:1, 2-3:2"):
        tsadaemon("simulate", "--line", "2-3", *fault)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--line 1-3 --duration 0.1", "no branch"),
        ("--line 1-2 --duration 100", "in seconds"),
        ("--line 1-2 --duration nan", "in seconds"),
        ("--line 1-2 --duration 0.1 --position 50", "from 0 to 1"),
        ("--line 1-2 --duration 0.1 --simplify SEXS=none", "applies to the files of --grid"),
    ],
)
def test_simulate_refuses_bad_input(arguments, message):
    with pytest.raises(InputError, match=message):
        tsadaemon("simulate", *arguments.split())


def test_screen_gives_the_last_stable_millisecond(case39):
    ranked = [json.loads(line) for line in tsadaemon("screen", "--json").splitlines()]
    times = [entry["cct_s"] for entry in ranked]
    assert len(ranked) == 34
    assert times == sorted(times)
    assert [entry["name"] for entry in ranked if entry["splits_grid"]] == ["16-19"]
    for entry in ranked[1:]:
        faults = (
            named_fault(case39, entry["name"], entry["cct_s"] + more, entry["position"]) for more in (0, 1e-3)
        )
        assert [simulate(case39, fault).unstable[0] for fault in faults] == [False, True]


def test_screen_finds_the_same_when_it_tries_every_duration(case39, monkeypatch):
    done = []
    quick = screening.screen(case39, advance=done.append)
    monkeypatch.setattr(critical_clearing, "_CALM_DEG", 0)
    assert screening.screen(case39) == quick
    assert sum(done) == 34


def test_dataset_describes_its_faults(tmp_path):
    assert "600 faults" in tsadaemon("dataset", "--count", 600, "--out", tmp_path / "faults.npz")
    assert [path.name for path in tmp_path.iterdir()] == ["faults.npz"]
    data = dict(np.load(tmp_path / "faults.npz"))
    assert data["phasors"].shape == (600, 13, len(data["channels"]))
    assert len(np.unique(data["clear_s"])) == 600
    assert 0.15 < data["unstable"].mean() < 0.28
    assert (data["frames_s"][:, 0] < data["clear_s"]).all() and (
        data["frames_s"][:, -1] > data["clear_s"] + 0.12
    ).all()
    names = data["channels"].tolist()
    tripped = [names.index("BUS{}.I_{}".format(*name.split("-"))) for name in data["branches"][data["line"]]]
    assert abs(data["phasors"][np.arange(600), -1, tripped]).max() < 1
    assert np.median(abs(data["before"][:, names.index("BUS16.V")])) == pytest.approx(
        345e3 / 3**0.5, rel=0.05
    )


def test_a_killed_dataset_resumes_to_the_same_file(tmp_path):
    arguments = ["dataset", "--count", "30000", "--grid", *CASES["GENCLS"][0], "--out"]
    with subprocess.Popen([sys.executable, "-m", "tsadaemon", *arguments, tmp_path / "cut.npz"]) as process:
        while process.poll() is None and not list(tmp_path.glob("*.parts/000001.npz")):
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert not (tmp_path / "cut.npz").exists()
    for name in ("cut.npz", "whole.npz"):
        tsadaemon(*arguments, tmp_path / name)
    assert load(tmp_path / "cut.npz") == load(tmp_path / "whole.npz")


def test_kept_batches_are_not_made_again(tmp_path):
    def numbers(mark, count):
        return [
            int(batch["n"])
            for batch in run_batches(lambda k: {"n": np.array(mark + k)}, count, None, tmp_path)
        ]

    assert numbers(10, 2) == [10, 11]
    assert numbers(20, 4) == [10, 11, 22, 23]


def test_another_seed_does_not_take_up_what_was_left(tmp_path, recipe):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_dataset(tmp_path / "a.npz", Recipe(recipe.placement, FIELD, 60, seed=6), 600, None, interrupt)
    for name in ("a.npz", "b.npz"):
        write_dataset(tmp_path / name, recipe, 600, None, bool)
    assert load(tmp_path / "a.npz") == load(tmp_path / "b.npz")


def test_a_bad_scheduler_address_is_refused():
    pytest.importorskip("distributed")
    with pytest.raises(InputError, match="no Dask scheduler answers at foo://x"):
        next(run_batches(dict, 1, "foo://x"))


def test_a_cluster_that_loses_a_worker_gives_the_same_file(tmp_path, recipe):
    count = 24 * recipe.batch_size
    write_dataset(tmp_path / "here.npz", recipe, count, None, bool)
    with losing_a_worker(tmp_path) as (scheduler, kill_midway):
        write_dataset(tmp_path / "there.npz", recipe, count, scheduler, kill_midway)
    assert load(tmp_path / "there.npz") == load(tmp_path / "here.npz")
