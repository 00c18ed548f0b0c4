import contextlib
import json
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from structlog.testing import capture_logs

from tests.brokers import wait_until
from tests.service.receivers import message
from tsadaemon.assess.message import Forecast
from tsadaemon.errors import InputError
from tsadaemon.frames.recording import Layout, Recording
from tsadaemon.service.config import StoreSettings
from tsadaemon.service.outputs.entry import OutboxEntry
from tsadaemon.service.store import changes, repair, retention, writer
from tsadaemon.service.store.database import open_for_writing
from tsadaemon.service.store.history import History
from tsadaemon.service.store.margins import Point, add_point
from tsadaemon.service.store.writer import Writer


def recording(rows=1000):
    """About 34 bytes a row."""
    made = Recording.blank(Layout((("Süd", "V"), ("Süd", "I_2"))), np.arange(rows))
    made.phasors[1:] = 1 + 2j
    return made


def add(store, event, outputs=(), rows=0, final=False, forecast=None):
    change = partial(
        changes.add_revision,
        entry=OutboxEntry(time.time_ns(), event, True, None),
        outputs=outputs,
        forecast=forecast,
        final=final,
    )
    committed = store.submit(change, event)
    if rows:
        put = partial(changes.put_recording, message=event, recording=recording(rows), mapped=True)
        store.submit_recording(event.id, event.test, put, rows * 34)
    return committed


def ids(found):
    return [event["id"] for event in found]


@pytest.fixture
def open_store(tmp_path, cleanup):
    def open_store(**settings):
        store = Writer(tmp_path, StoreSettings(**settings))
        cleanup.callback(store.close)
        return store

    return open_store


def test_an_event_comes_back_whole(open_store, tmp_path):
    store, history = open_store(), History(tmp_path)
    add(store, message(), rows=10, forecast=Forecast(np.arange(3), np.ones((3, 2))))
    add(store, message(revision=2, severity=None, outcome="held"), rows=20, final=True)
    acknowledge = partial(changes.acknowledge, event_id="e1", time="noon", note="'; <b>seen</b>")
    assert store.submit(partial(acknowledge, revision=1)).result(30)
    assert not store.submit(partial(acknowledge, revision=3)).result(30)
    store.close()

    event = history.event("e1")
    assert (event["revision"], event["outcome"], event["open"], event["alarmed"]) == (2, "held", False, True)
    assert [revision["severity"] for revision in event["revisions"]] == ["critical", None]
    assert event["acknowledgements"] == [{"revision": 1, "time": "noon", "note": "'; <b>seen</b>"}]
    stored, mapped = history.recording("e1")
    assert mapped and stored.layout == recording().layout
    np.testing.assert_array_equal(stored.phasors, recording(20).phasors)
    assert history.forecasts("e1")[1].angles_deg.shape == (3, 2)
    assert history.event("e2") is history.recording("e2") is None


def test_history_is_searched_and_paged(open_store, tmp_path):
    store, history = open_store(), History(tmp_path)
    for n in range(5):
        add(store, message(f"e{n}", test=n == 4))
    add(store, message("calm", verdict="stable", severity=None, line=(3, 4), reason="100% fine"))
    store.submit(partial(changes.acknowledge, event_id="e1", revision=1, time="t", note="Called Ada"))
    store.close()

    assert ids(history.search(limit=2)) == ["calm", "e4"]
    assert ids(history.search(limit=2, before="e4")) == ["e3", "e2"]
    assert ids(history.search(limit=2, after="e0")) == ids(history.search("slip", limit=2, after="e0"))
    assert ids(history.search(limit=2, after="e0")) == ids(history.search("slip", limit=2, before="e3"))
    assert ids(history.search("28-29 MACHINE", test=False, limit=1)) == ["e3"]
    assert ids(history.search("100%")) == ids(history.search(verdict="stable")) == ["calm"]
    assert ids(history.search(alarmed=False)) == ["calm"]
    assert ids(history.search("ada")) == ["e1"]


def test_drills_displace_only_drills(open_store, tmp_path):
    store = open_store(max_size_mb=0.12, test_size_mb=0.08)
    for n in range(4):
        add(store, message(f"live{n}"), rows=1000)
    for n in range(20):
        add(store, message(f"test{n}", test=True), rows=1000)
    store.close()
    assert ids(History(tmp_path).search()) == ["test19", "test18", "live3", "live2", "live1"]


def test_routine_events_displace_no_alarm_until_alarms_take_half_of_the_room(open_store, tmp_path):
    def kept_after(*names):
        store = open_store(max_size_mb=0.225)  # for six events
        for name in names:
            add(store, message(name, severity="critical" if "alarm" in name else None), rows=1000)
        store.close()
        return " ".join(reversed(ids(History(tmp_path).search())))

    assert kept_after("alarm1", *"abcdefghij") == "alarm1 f g h i j"
    assert kept_after("alarm2", "alarm3", "alarm4") == "h i j alarm2 alarm3 alarm4"


def test_a_long_span_of_margins_gives_the_worst_point_of_each_slice(tmp_path):
    points = [Point(float(second), "secure", "1-2", 150, 80) for second in range(3000)]
    points[10] = points[10]._replace(cct_ms=90)
    points[1500] = Point(1500.0, "unknown", None, None, None)
    points[2997:] = [
        Point(2997.0, "unknown", None, None, None),
        Point(2998.0, "insecure", "1-2", 60, 80),
        Point(2999.0, "insecure", "1-2", 70, 80),
    ]
    with contextlib.closing(open_for_writing(tmp_path)) as database, database:
        for point in points:
            add_point(database, point)
    found = History(tmp_path).margins(0, 3000)
    assert [point.time_s // 3 for point in found] == list(range(1000))
    assert [found[3], found[500], found[999]] == [points[10], points[1500], points[2998]]
    assert History(tmp_path).margins(1000, 2000) == points[1000:2000]


@pytest.fixture
def run_on(open_store, monkeypatch):
    """Starts and stops a store on a host whose clock shows that day, with these events in between."""

    def run_on(day, *events):
        monkeypatch.setattr(retention, "time", SimpleNamespace(time=lambda: 1.8e9 + day * 86_400))
        store = open_store(max_age_days=2)
        for event in events:
            add(store, event, outputs=["pager"], rows=10)
            store.submit(partial(add_point, point=Point(day, "secure", None, None, None)))
        store.close()

    return run_on


def count(state_dir, table):
    with contextlib.closing(sqlite3.connect(state_dir / "events.db")) as database:
        return database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_old_events_go_by_when_they_were_stored_but_undelivered_alarms_stay(run_on, tmp_path):
    run_on(0, message("old"))
    run_on(0.9, message("dated-1970", fault_time="1970-01-01T00:00:01.000000Z"))
    run_on(1.8)
    with capture_logs() as logged:
        run_on(2.1)
    assert ids(History(tmp_path).search()) == ["dated-1970"]
    assert (count(tmp_path, "recordings"), count(tmp_path, "outbox")) == (1, 2)
    assert [point.time_s for point in History(tmp_path).margins(0, 9)] == [0.9]
    assert [line["count"] for line in logged if line["event"] == "deleted old events"] == [1]


@pytest.mark.parametrize("wrong_day", [3650, -20_000])
def test_a_wrong_clock_neither_deletes_events_nor_keeps_them_for_ever(run_on, tmp_path, wrong_day):
    run_on(0, message("before"))
    with capture_logs() as logged:
        for restart in range(5):
            run_on(wrong_day + restart / 1e4, message("during"))
    assert sum("clock jumped" in line["event"] for line in logged) == 1
    for day in (0.1, 1, 1.9):
        run_on(day)
    assert ids(History(tmp_path).search()) == ["during", "before"]
    run_on(2.5)
    assert History(tmp_path).search() == [] and count(tmp_path, "margins") == 0


def replace_with_a_backup(state_dir):
    with contextlib.closing(sqlite3.connect(state_dir / "backup")) as other:
        other.execute("CREATE TABLE theirs (x)")
    (state_dir / "backup").replace(state_dir / "events.db")


@pytest.mark.parametrize(
    "mishap",
    [
        lambda folder: (folder / "events.db").unlink(),
        lambda folder: (folder / "events.db-wal").unlink(),
        lambda folder: (folder / "events.db").rename(folder / "archive"),
        lambda folder: shutil.rmtree(folder.rename(folder.with_name("gone"))),
        replace_with_a_backup,
    ],
    ids=["deleted", "its log deleted", "moved", "its folder deleted", "replaced"],
)
def test_a_database_that_is_taken_away_is_put_back_whole(tmp_path, cleanup, mishap):
    folder = tmp_path / "state"
    store = Writer(folder, StoreSettings())
    cleanup.callback(store.close)
    add(store, message("before"), outputs=["pager"], rows=10)
    wait_until(lambda: not store.waiting)
    mishap(folder)
    add(store, message("after")).result(60)
    assert "put back whole" in store.problem(time.monotonic())
    assert ids(History(folder).search()) == ["after", "before"]
    assert store.close() == 0
    assert (count(folder, "outbox"), count(folder, "recordings"), repair.find_damage(folder)) == (1, 1, None)
    displaced = [file.read_bytes() for file in folder.glob("displaced-*.db")]
    assert [b"theirs" in content for content in displaced] == [True] * (mishap is replace_with_a_backup)


def test_a_deleted_database_is_noticed_with_no_event(open_store, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "LOOK_AT_FILES_S", 0.01)
    store = open_store()
    add(store, message()).result(60)
    (tmp_path / "events.db").unlink()
    assert "deleted" in wait_until(lambda: store.problem(time.monotonic() - 60))
    wait_until(lambda: store.problem(time.monotonic() + writer.REPORT_DELETION_S) is None)


ON_A_FULL_DISK = """
import contextlib, pathlib, sys
from tests.service.test_store import *
folder = pathlib.Path(sys.argv[1])
store = Writer(folder, StoreSettings())
add(store, message("before"), outputs=["pager"]).result(60)
wait_until(lambda: (folder / "reserve").exists() and (folder / "reserve").stat().st_size)
with contextlib.suppress(OSError):
    (folder / "filler").write_bytes(bytes(30 << 20))
if sys.argv[2] == "delete":
    (folder / "events.db").unlink()
    assert "no room" in wait_until(lambda: "deleted" in (said := str(store.problem(0))) and said)
else:
    add(store, message("held"), outputs=["pager"], rows=20_000)
    assert "full" in wait_until(lambda: store.problem(0))
print(store.close(), *ids(History(folder).search()), count(folder, "outbox"), file=sys.stderr)
"""


@pytest.mark.parametrize(("then", "left"), [("stop", "0 held before 2"), ("delete", "0 1")])
def test_on_a_disk_that_is_really_full(tmp_path, then, left):
    on_a_small_disk = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=20m none "$0" && "$@"', tmp_path]
    if not shutil.which("unshare") or subprocess.run([*on_a_small_disk, "true"]).returncode:
        pytest.skip("this user cannot mount a file system of its own")
    command = [*on_a_small_disk, sys.executable, "-c", ON_A_FULL_DISK, tmp_path, then]
    assert subprocess.run(command, capture_output=True, text=True).stderr.strip() == left


def test_a_replay_never_rewrites_a_live_event(open_store, tmp_path):
    store = open_store()
    add(store, message(), rows=10)
    wait_until(lambda: not store.waiting)
    add(store, message(verdict="stable"), rows=20)
    add(store, message(verdict="uncertain", test=True), rows=30)
    store.close()
    assert History(tmp_path).event("e1")["verdict"] == "unstable"
    assert len(History(tmp_path).recording("e1")[0]) == 10


def test_a_full_disk_holds_events_until_there_is_room(open_store, tmp_path):
    store = open_store()
    limit = lambda pages: store.submit(lambda db: db.execute(f"PRAGMA max_page_count = {pages}").close())  # noqa: E731
    add(store, message("drill", test=True), rows=10_000)
    wait_until(lambda: not store.waiting)
    limit(1).result(30)  # no further than the file has grown

    add(store, message("fits"), rows=8000)
    wait_until(lambda: not store.waiting)
    assert ids(History(tmp_path).search()) == ["fits"]

    add(store, message("waits"), rows=20_000)
    assert "disk is full" in wait_until(lambda: store.problem(0))
    limit(10_000)
    wait_until(lambda: not store.waiting and not store.problem(0))
    assert len(History(tmp_path).recording("waits")[0]) == 20_000


def test_a_stalled_disk_is_reported_and_its_queue_bounded(open_store, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MAX_CHANGES", 5)
    monkeypatch.setattr(writer, "MAX_RECORDING_BYTES", 70_000)
    store, stalled, moving = open_store(), threading.Event(), threading.Event()
    store.submit(lambda database: stalled.set() or moving.wait(60))
    assert stalled.wait(30)
    for n in range(20):
        add(store, message(f"e{n}", test=n > 1), rows=1000)
    assert "slow" in store.problem(time.monotonic() + 10)
    assert store.dropped == 15 + 18
    moving.set()
    store.close()
    assert ids(History(tmp_path).search()) == ["e19", "e18", "e17", "e1", "e0"]
    assert History(tmp_path).recording("e0")


def test_a_damaged_file_is_set_aside_and_its_outbox_rescued(open_store, tmp_path):
    store = open_store()
    add(store, message(), outputs=["pager"], rows=10_000)
    store.close()
    assert repair.find_damage(tmp_path) is None
    with (tmp_path / "events.db").open("r+b") as file:
        file.seek(-100_000, 2)
        file.write(b"\xff" * 50_000)

    store = open_store()
    store.report_damage(repair.find_damage(tmp_path))
    assert "damaged" in wait_until(lambda: store.problem(0))
    (entry,) = store.submit(changes.stored_outbox).result(30).entries.values()
    assert entry.message == message()
    repair.set_aside_files(tmp_path)[0].unlink()
    wait_until(lambda: not store.problem(0))


def test_a_newer_format_is_left_alone(open_store, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "events.db")) as database:
        database.execute("PRAGMA user_version = 99")
    before = (tmp_path / "events.db").read_bytes()
    store = open_store()
    assert "format 99" in wait_until(lambda: store.problem(0))
    with pytest.raises(InputError, match="format 99"):
        History(tmp_path).search()
    assert (tmp_path / "events.db").read_bytes() == before


def test_one_daemon_to_a_state_directory(tmp_path):
    with repair.sole_use(tmp_path), pytest.raises(InputError, match="another daemon"):
        repair.sole_use(tmp_path).__enter__()


def events(state_dir, *arguments, python=()):
    command = [sys.executable, *python, "-m", "tsadaemon", "events", "--state-dir", state_dir, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_listing_has_one_line_an_event_and_light_imports(open_store, tmp_path):
    store = open_store()
    add(store, message("e1"))
    add(store, message("e2", reason="PMU \x1b[2J\nx is silent"))
    add(store, message("e1", revision=2, outcome="slipped"))
    store.close()

    first, second = events(tmp_path).stdout.splitlines()
    assert first.split()[1:6] == ["unstable", "0.999", "28-29", "slipped", "e1"]
    assert second.isprintable()
    listed = events(tmp_path, "--json", python=["-X", "importtime"])
    assert [json.loads(line)["revision"] for line in listed.stdout.splitlines()] == [2, 1]
    assert "numpy" not in listed.stderr and "service.config" not in listed.stderr


def test_the_listing_says_what_is_wrong(tmp_path):
    assert "no state directory" in events(tmp_path / "typo").stderr
    (tmp_path / "events.db").write_bytes(b"not a database" * 100)
    failed = events(tmp_path)
    assert (failed.returncode, failed.stderr.count("\n")) == (2, 1)
