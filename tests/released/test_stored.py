"""What a release stored opens whole in this one. Each folder is as its release wrote it,
by `python -m tests.released.record`."""

import contextlib
import gzip
import json
import tarfile
import tomllib
from pathlib import Path

import msgspec
import numpy as np
import pytest

from tests.brokers import Daemon, wait_until
from tests.service.receivers import Receiver
from tsadaemon.assess.bundle import load_bundle
from tsadaemon.assess.pipeline import assess_recording
from tsadaemon.formats.recordings import read_recording
from tsadaemon.frames.recording import Recording
from tsadaemon.grading.event_score import EventScore
from tsadaemon.service.store.database import open_for_writing
from tsadaemon.service.store.history import History

RELEASES = sorted(Path(__file__).parent.glob("[0-9]*"))
FIRST_VOLTS = {"0.1.0": 9761.663, "0.2.0": 9779.099}  # at bus 38, as the export's text has it


def whole(path):
    return Recording.joined(list(read_recording(path)))


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_its_database_and_its_export_hold_the_same_event(release, broker, tmp_path):
    stored = json.loads((release / "event.json").read_text())
    with Daemon(tmp_path / "daemon", broker.url) as daemon:
        daemon.state_dir.mkdir()
        (daemon.state_dir / "events.db").write_bytes(gzip.decompress((release / "events.db.gz").read_bytes()))
        daemon.start()
        assert daemon.json(f"/api/events/{stored['id']}").items() >= stored.items()
        view = daemon.json(f"/console/data/events/{stored['id']}")
        assert view["swing"]
        if stored["bundle"] != load_bundle().label:
            assert f"assessed with bundle {stored['bundle']}" in view["notice"]
        (tmp_path / "now.csv").write_text(daemon.get(f"/api/events/{stored['id']}/recording.csv")[1])
    then, now = whole(release / "event.csv.gz"), whole(tmp_path / "now.csv")
    assert (now.layout, now.t_ns.tolist()) == (then.layout, then.t_ns.tolist())
    np.testing.assert_allclose(now.phasors, then.phasors, rtol=1e-6)
    assert abs(then.phasors[0, then.layout.column["BUS38", "V"]]) == pytest.approx(FIRST_VOLTS[release.name])


def test_this_release_is_among_them():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert project["version"] in [release.name for release in RELEASES]


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_its_bundle_keeps_its_name_and_still_calls_that_event_unstable(release, tmp_path):
    with tarfile.open(release / "bundle.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    bundle, stored = load_bundle(tmp_path / "bundle"), json.loads((release / "event.json").read_text())
    assert bundle.label == stored["bundle"]
    first = next(iter(assess_recording(bundle, [whole(release / "event.csv.gz")]))).message
    assert (first.id, first.verdict, first.machines) == (stored["id"], "unstable", [38])
    assert first.scores.ensemble > 0.5


@pytest.mark.parametrize("release", RELEASES[1:], ids=lambda folder: folder.name)
def test_its_margins_history_its_score_and_its_search_index_are_kept(release, tmp_path):
    (tmp_path / "events.db").write_bytes(gzip.decompress((release / "events.db.gz").read_bytes()))
    with contextlib.closing(open_for_writing(tmp_path)):
        history, stored = History(tmp_path), json.loads((release / "event.json").read_text())
        points = json.loads((release / "margins.json").read_text())
        assert [list(point) for point in history.margins(0, 1e10)] == points
        assert "secure" in [state for _, state, *_ in points]
        (kept,) = history.scores(False, text="29-28 tripped")
    assert (kept.id, kept.bundle) == (stored["id"], stored["bundle"])
    assert len(msgspec.json.decode(kept.score, type=EventScore).plants) == 10


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_its_queued_alarms_are_delivered_even_to_a_corrected_webhook(release, broker, listen, tmp_path):
    heard = listen("tsa/alarms")
    with Receiver() as hook, Daemon(tmp_path / "daemon", broker.url, "--bundle", "none") as daemon:
        daemon.state_dir.mkdir()
        (daemon.state_dir / "events.db").write_bytes(gzip.decompress((release / "queued.db.gz").read_bytes()))
        assert History(daemon.state_dir).event("queued")["outcome"] == "slipped"  # before any migration
        daemon.config_path.write_text(f"[[webhooks]]\nurl = '{hook.url}'")
        daemon.start()
        wait_until(lambda: len(hook.accepted) == len(heard.on("tsa/alarms")) == 2)
    for alarms in hook.accepted, heard.on("tsa/alarms"):
        assert sorted((alarm["id"], alarm["revision"]) for alarm in alarms) == [("queued", 1), ("queued", 2)]
