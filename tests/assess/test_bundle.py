import json
import shutil

import numpy as np
import pytest

from tsadaemon.assess.bundle import SHIPPED, load_bundle
from tsadaemon.assess.message import Scores
from tsadaemon.errors import InputError


@pytest.fixture(scope="module")
def shipped():
    return load_bundle()


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SHIPPED, tmp_path / "copy")


def edit(folder, **changes):
    path = folder / "bundle.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_the_shipped_bundle_is_small_and_says_that_it_is_fit(shipped):
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) < 5e6
    assert shipped.placement.buses == tuple(range(1, 40))
    assert shipped.report["fit_to_use"]
    assert shipped.report["bundle"] == shipped.label


def test_the_hash_follows_what_a_verdict_depends_on(shipped, folder):
    (folder / "weights.npz").unlink()
    edit(folder)
    assert load_bundle(folder).label == shipped.label
    edit(folder, fusion={"stable_below": 0.5})
    assert load_bundle(folder).hash != shipped.hash


@pytest.mark.parametrize("name", ["grid.raw", "grid.dyr", "networks.onnx", "arrays.npz"])
def test_a_missing_or_cut_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:1000])
    with pytest.raises(InputError, match=name):
        load_bundle(folder)
    (folder / name).unlink()
    with pytest.raises(InputError, match=f"lacks {name}"):
        load_bundle(folder)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 2, "pmus": "elsewhere"}, "has format 2"),
        ({"rate_fps": "fast"}, "rate_fps"),
        ({"pmus": [1, 99]}, "no bus 99"),
        ({"pmus": [1, 2]}, "does not reproduce"),
        ({"window_s": 0.2}, "does not reproduce"),
        ({"window_s": 0.09}, "does not reproduce"),
    ],
)
def test_an_edited_manifest_is_refused(folder, changes, message):
    edit(folder, **changes)
    with pytest.raises(InputError, match=message):
        load_bundle(folder)


def test_changed_weights_or_machines_are_caught_by_the_stored_scores(folder):
    graph, dyr = (folder / "networks.onnx").read_bytes(), (folder / "grid.dyr").read_text()
    (folder / "networks.onnx").write_bytes(graph[:100_000] + bytes(4000) + graph[104_000:])
    with pytest.raises(InputError, match="does not reproduce"):
        load_bundle(folder)
    (folder / "networks.onnx").write_bytes(graph)
    (folder / "grid.dyr").write_text(dyr.replace("4.200", "8.400"))
    with pytest.raises(InputError, match="does not reproduce"):
        load_bundle(folder)


def test_a_pickle_among_the_arrays_is_never_loaded(folder):
    with np.load(folder / "arrays.npz") as stored:
        np.savez(folder / "arrays.npz", **{**stored, "mean": np.array([{}], object)})
    with pytest.raises(InputError, match=r"arrays.npz cannot be read.*allow_pickle=False"):
        load_bundle(folder)


def test_a_folder_that_is_no_bundle_is_explained(tmp_path):
    with pytest.raises(InputError, match=r"has no bundle\.json"):
        load_bundle(tmp_path)
    with pytest.raises(InputError, match="no such folder"):
        load_bundle(tmp_path / "typo")


@pytest.mark.parametrize("t_s", [[], [-0.1, -0.05], [0.05], [0.5, 0.6]])
def test_too_few_frames_in_the_window_give_no_score(shipped, t_s):
    phasors = np.ones((len(t_s), len(shipped.placement.base)), np.complex64)
    assert shipped.ensemble.score(np.array(t_s), phasors) == Scores()
