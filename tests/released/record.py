"""Stores what this release writes, for later ones to open: `python -m tests.released.record`."""

import contextlib
import gzip
import json
import shutil
import sqlite3
import tarfile
import tomllib
import urllib.request
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tests.brokers import Broker, Daemon, Listener
from tests.console.playing import Playing, at_rest
from tests.service import streams
from tests.service.receivers import message
from tsadaemon.assess.bundle import SHIPPED
from tsadaemon.service.outputs.entry import OutboxEntry
from tsadaemon.service.store import changes
from tsadaemon.service.store.database import FILE_NAME, open_for_writing
from tsadaemon.service.store.history import History

HERE = Path(__file__).parent
KEPT_PMUS = [f"BUS{bus}" for bus in range(30, 40)]  # the machines', which keeps the recording small
QUEUED_FOR = ["mqtt alarms", "mqtt events", "webhook pager.example.org 307604"]


def record_event(out, scratch):
    """A real daemon screens a quiet grid, and then follows and scores a slip, which is acknowledged."""
    slip = streams.fault()
    slip.phasors[:, [pmu not in KEPT_PMUS for pmu, _ in slip.layout.channels]] = np.nan
    with Broker(scratch / "broker") as broker, Daemon(scratch / "daemon", broker.start().url) as daemon:
        daemon.start()
        with Listener(broker, "tsa/events", "tsa/margins") as heard:
            with Playing(heard, at_rest()):
                heard.wait_for("tsa/margins", lambda margins: margins["state"] == "secure")
            daemon.wait_for_status(lambda status: status["state"] == "blind")
            streams.publish(heard, streams.ending_now(slip))
            path = f"/api/events/{heard.wait_for('tsa/events', lambda event: event['outcome'])['id']}"
        daemon.wait_until(lambda: daemon.json("/api/scorecard")["card"]["events"], "the score")
        acknowledge(f"{daemon.http}{path}/acknowledgements", daemon.json(path)["revision"])
        (out / "event.json").write_text(json.dumps(daemon.json(path)) + "\n")
        (out / "event.csv.gz").write_bytes(gzip.compress(daemon.get(f"{path}/recording.csv")[1].encode()))
    points = History(daemon.state_dir).margins(0, 1e10)
    (out / "margins.json").write_text(json.dumps(points) + "\n")
    pack(daemon.state_dir, out / "events.db.gz")


def acknowledge(url, revision):
    body = json.dumps({"revision": revision, "note": "Seen, 38 tripped"}).encode()
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()


def record_queue(out, state_dir):
    """Two revisions that no output has taken."""
    with contextlib.closing(open_for_writing(state_dir)) as database, database:
        for key, one in enumerate([message("queued"), message("queued", 2, outcome="slipped")], 1):
            changes.add_revision(database, OutboxEntry(key, one, True, None), QUEUED_FOR, None, True)
        changes.remember_outputs(database, dict.fromkeys(QUEUED_FOR, 0))
    pack(state_dir, out / "queued.db.gz")


def pack(state_dir, path):
    with contextlib.closing(sqlite3.connect(state_dir / FILE_NAME)) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    path.write_bytes(gzip.compress((state_dir / FILE_NAME).read_bytes()))


if __name__ == "__main__":
    version = tomllib.loads((HERE.parents[1] / "pyproject.toml").read_text())["project"]["version"]
    with TemporaryDirectory() as name:
        scratch = Path(name)
        (out := scratch / version).mkdir()
        record_event(out, scratch)
        record_queue(out, scratch / "queue")
        with tarfile.open(out / "bundle.tar.xz", "w:xz") as archive:
            archive.add(SHIPPED, "bundle")
        shutil.copytree(out, HERE / version)  # fails rather than replace a release's files
