"""What a release stored opens whole in this one. Each folder is as its release wrote it."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest

from tests.brokers import Daemon, wait_until
from tests.service.receivers import Receiver
from tsadaemon.formats.recordings import read_recording
from tsadaemon.frames.recording import Recording
from tsadaemon.service.store.history import History

RELEASES = sorted(Path(__file__).parent.glob("[0-9]*"))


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
        assert f"assessed with bundle {stored['bundle']}" in view["notice"]
        (tmp_path / "now.csv").write_text(daemon.get(f"/api/events/{stored['id']}/recording.csv")[1])
    then, now = whole(release / "event.csv.gz"), whole(tmp_path / "now.csv")
    assert (now.layout, now.t_ns.tolist()) == (then.layout, then.t_ns.tolist())
    np.testing.assert_allclose(now.phasors, then.phasors, rtol=1e-6)
    assert abs(then.phasors[0, then.layout.column["BUS38", "V"]]) == pytest.approx(9761.663, rel=1e-6)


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
