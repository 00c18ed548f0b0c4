"""The live margins, from frames on a real broker to the retained message. Each test is a timeline."""

import contextlib
import os
import shutil
import signal
import sqlite3
import threading
import time
from itertools import groupby

import numpy as np
import pytest

from tests.assess.sites import shipped
from tests.brokers import needs_mosquitto, wait_until
from tests.console.playing import Playing, fault_that_stays_on
from tests.service.receivers import Receiver, message
from tests.service.streams import RATE_FPS, LiveStream
from tests.stability.points import SNAPSHOTS, point_with, times_ms, true_margins
from tsadaemon.assess.message import time_ns
from tsadaemon.detection.hazard import Hazard
from tsadaemon.estimation.snapshot import point_of
from tsadaemon.formats import msgpack
from tsadaemon.frames.recording import NS, Recording
from tsadaemon.grid import pmu
from tsadaemon.grid.scenarios import named_fault
from tsadaemon.grid.simulator import simulate
from tsadaemon.service.intake import snapshots
from tsadaemon.service.margins import service
from tsadaemon.service.model import with_snapshot
from tsadaemon.service.store.margins import Point, add_point

TOPIC = "tsa/margins"


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr(service, "PERIOD_S", 0.25)
    monkeypatch.setattr(os, "setpriority", lambda *_: None)  # or other tests would starve the screening
    monkeypatch.setattr(snapshots, "LOOK_EVERY_S", 0.05)


class Played:
    """In the place of a `LiveStream`'s frames: each row once, and then the last for ever."""

    def __init__(self, phasors, placement=None, frozen=()):
        self._placement = placement or shipped().placement
        self._phasors = (phasors * self._placement.base).astype(np.complex64)
        self._noise = pmu.NOISE * ~np.isin(self._placement.case.bus_numbers[self._placement.bus], frozen)
        self._row, self._rng = -1, np.random.default_rng(0)

    def __len__(self):
        return 1

    def __getitem__(self, _):
        self._row = min(self._row + 1, len(self._phasors) - 1)
        row = Recording.blank(self._placement.layout, np.array([NS]))
        noise = 1 + self._noise * self._rng.standard_normal(row.phasors.shape)
        row.phasors[:], row.freq[:] = self._phasors[self._row] * noise, 60.0
        return next(iter(msgpack.frames_of(row)))


def resting(point, placement=None):
    placement = placement or shipped().placement
    return Played(simulate(placement.case, point, placement, horizon_s=0).before, placement)


def next_margins(heard, state, saying=""):
    """The first such message from now on."""
    known = len(heard.on(TOPIC))
    return wait_until(
        lambda: next(
            (m for m in heard.on(TOPIC)[known:] if m["state"] == state and saying in m["reason"]), None
        ),
        lambda: f"{state}: {[(m['state'], m['reason']) for m in heard.on(TOPIC)[-3:]]}",
    )


def worst_of(message):
    return next(row for row in message["contingencies"] if not row["splits_grid"])


def changes(messages):
    return [state for state, _ in groupby(message["state"] for message in messages)]


def test_changes_are_told_once_to_those_who_ask_and_a_stop_leaves_unknown(
    broker, run_daemon, listen, cleanup
):
    asking, other = cleanup.enter_context(Receiver()), cleanup.enter_context(Receiver())
    hooks = f"[[webhooks]]\nurl = '{asking.url}'\nsend = 'margins'\n[[webhooks]]\nurl = '{other.url}'\n"
    heard = listen(TOPIC, "tsa/alarms")
    daemon = run_daemon(broker.url, hooks)
    stream = LiveStream(heard)
    stream.frames = resting(point_with("38=800"))
    cleanup.enter_context(stream)
    secure = next_margins(heard, "secure")
    limit_ms = round(worst_of(secure)["cct_s"] * 1e3)
    assert limit_ms == pytest.approx(times_ms(true_margins(point_with("38=800")))["28-29"], abs=2)
    assert 0 < time_ns(secure["valid_until"]) - time_ns(secure["as_of"]) <= 61 * NS
    assert listen(TOPIC).wait_for(TOPIC)["state"] == daemon.json("/api/margins")["state"] == "secure"

    daemon.reload(f"{hooks}[margins]\nclearing_ms = {limit_ms + 20}")
    assert worst_of(next_margins(heard, "insecure"))["back_off"][0]["bus"] == 38
    assert 'tsa_margins_state{state="insecure"} 1' in daemon.get("/metrics")[1]
    daemon.reload(f"{hooks}[margins]\nclearing_ms = {limit_ms - 1}")
    for _ in range(4):  # for longer than the state is held
        next_margins(heard, "insecure", "not yet by enough")
    daemon.reload(hooks)
    next_margins(heard, "secure")

    os.kill(daemon.daemon.margins.screener.process.pid, signal.SIGKILL)
    next_margins(heard, "unknown", "process failed")
    next_margins(heard, "secure")
    wait_until(lambda: changes(daemon.json("/api/margins/history"))[-2:] == ["unknown", "secure"])
    daemon.stop()
    assert listen(TOPIC).wait_for(TOPIC)["reason"] == "The daemon was stopped."
    heard.wait_for(TOPIC, lambda message: "stopped" in message["reason"])
    assert [message["state"] for message in asking.accepted] == changes(heard.on(TOPIC))[1:]
    assert changes(one for one in asking.accepted if one["state"] != "unknown") == [
        "secure",
        "insecure",
        "secure",
    ]
    assert other.accepted == heard.on("tsa/alarms") == []


def test_after_an_event_they_are_found_anew_and_without_sight_or_data_they_are_unknown(
    broker, run_daemon, listen
):
    case, placement, heard = shipped().case, shipped().placement, listen(TOPIC)
    runs = simulate(case, named_fault(case, "17-27", 0.03), placement, 8.0, record_from_s=0.45)
    run_daemon(broker.url)
    stream = LiveStream(heard)
    stream.frames = resting(point_with())
    with stream:
        next_margins(heard, "secure")
        known, stream.frames = len(heard.on(TOPIC)), Played(runs.phasors[0])
        after = next_margins(heard, "insecure")
        assert changes(heard.on(TOPIC)[known:])[-2:] == ["unknown", "insecure"]
        assert "17-27" not in [row["name"] for row in after["contingencies"]]
        truth = true_margins(point_with(outages=["17-27"])).worst
        assert worst_of(after)["cct_s"] == pytest.approx(truth.cct_s, abs=0.01)
        stream.frames = Played(runs.phasors[0, -1:], frozen=[26, 28, 29, 38])
        next_margins(heard, "unknown", "cannot see the output of machine 38")
    assert next_margins(heard, "unknown", "No ")["contingencies"] == []


def test_neither_trouble_with_the_rotors_nor_an_error_reads_as_secure(
    broker, run_daemon, listen, monkeypatch
):
    heard, daemon = listen(TOPIC), run_daemon(broker.url)
    margins, stream = daemon.daemon.margins, LiveStream(heard)
    stream.frames = resting(point_with("38=800"))
    with stream:
        for event, said in [
            (message(), "instability"),
            (message(verdict="stable", hazards=[Hazard("drift", [38])]), "drift"),
        ]:
            next_margins(heard, "secure")
            daemon.loop.call_soon_threadsafe(margins.observe, event)
            for _ in range(3):  # the screenings that follow do not lift it
                next_margins(heard, "unknown", said)
            daemon.loop.call_soon_threadsafe(margins.observe, message(outcome="held"))
        next_margins(heard, "secure")
        monkeypatch.setattr(service, "Job", None)
        next_margins(heard, "unknown", "TypeError")
        assert "TypeError" in daemon.problem("margins")


def test_a_fault_that_stays_on_is_named(broker, run_daemon, listen):
    heard = listen(TOPIC)
    run_daemon(broker.url)
    with Playing(heard, fault_that_stays_on(7.0)):
        heard.wait_for(TOPIC, lambda margins: margins["reason"] == "A fault is on.")
    assert changes(heard.on(TOPIC)) == ["unknown"]


def test_a_webhook_that_a_killed_daemon_left_at_secure_hears_unknown(broker, run_daemon, cleanup):
    hook = cleanup.enter_context(Receiver())
    config = f"[[webhooks]]\nurl = '{hook.url}'\nsend = 'margins'"
    first = run_daemon(broker.url, config, bundle="none")
    first.stop()
    with contextlib.closing(sqlite3.connect(first.state_dir / "events.db")) as database, database:
        add_point(database, Point(time.time(), "secure", None, None, None))
    assert hook.accepted == []
    run_daemon(broker.url, config, bundle="none")
    assert wait_until(lambda: hook.accepted)[0]["state"] == "unknown"


def test_a_new_snapshot_is_taken_up_and_an_old_one_distrusted(broker, run_daemon, listen, tmp_path):
    latest, heard = tmp_path / "latest.raw", listen(TOPIC)
    shutil.copy(shipped().grid_files[0], latest)
    daemon = run_daemon(broker.url, f"snapshot = '{latest}'")
    split = with_snapshot(shipped(), SNAPSHOTS / "bus_split.raw")
    point, stream = point_of(split.case, split.snapshot), LiveStream(heard)
    stream.frames = resting(point, split.placement)
    with stream:
        next_margins(heard, "unknown", "not fit")
        latest.write_text("half a file")
        assert "last one still is" in daemon.problem("snapshot")
        shutil.copy(SNAPSHOTS / "bus_split.raw", latest)
        found = next_margins(heard, "secure")
        assert worst_of(found)["cct_s"] == pytest.approx(
            true_margins(point, split.case).worst.cct_s, abs=0.002
        )
        assert 0 <= found["snapshot_age_s"] < 120
        daemon.wait_for_status(lambda status: "look-ahead judges alone" in status["reason"])
        os.utime(latest, (time.time() - 7200,) * 2)
        status = daemon.wait_for_status(lambda status: "no longer trusted" in status["reason"])
        assert status["snapshot_age_s"] >= 7200 and not daemon.daemon.bundle.prior.is_recent


@needs_mosquitto
def test_the_retained_message_expires_when_the_daemon_hangs(broker, run_daemon, listen, monkeypatch, cleanup):
    monkeypatch.setattr(service, "VALID_S", 2)
    monkeypatch.setattr(service, "_STEPS_VALID", 2)
    heard, daemon, freed = listen(TOPIC), run_daemon(broker.url), threading.Event()
    cleanup.callback(freed.set)
    with LiveStream(heard):
        for _ in range(3):  # the first steps are slow, and so stand for longer
            next_margins(heard, "secure")
        daemon.loop.call_soon_threadsafe(freed.wait)
    time.sleep(0.2)
    time.sleep(max(time_ns(heard.on(TOPIC)[-1]["valid_until"]) / NS - time.time(), 0) + 1.1)
    late = listen(TOPIC, "mark")
    late.publish("mark", "1", qos=1)
    late.wait_for("mark")
    assert late.on(TOPIC) == []


def test_a_daemon_that_is_killed_leaves_unknown(start_daemon, listen):
    heard = listen(f"{TOPIC}/north")
    daemon = start_daemon("--instance", "north", "--bundle", "none")
    heard.wait_for(f"{TOPIC}/north", lambda message: "no bundle" in message["reason"])
    daemon.kill()
    heard.wait_for(f"{TOPIC}/north", lambda message: "lost the daemon" in message["reason"])
    assert listen(f"{TOPIC}/north").wait_for(f"{TOPIC}/north")["state"] == "unknown"


def test_frames_from_the_past_are_stale(broker, run_daemon, listen):
    heard, hour_ago_ns = listen(TOPIC), time.time_ns() - 3600 * NS
    run_daemon(broker.url)
    frames = resting(point_with())
    for row in range(60 * RATE_FPS):
        for frame in (instant := frames[0]):
            frame.t = hour_ago_ns + row * NS // RATE_FPS
        heard.publish("tsa/frames/pdc", msgpack.encode(instant))
        time.sleep(0.005)
        if any("stale" in message["reason"] for message in heard.on(TOPIC)):
            break
    assert (changes(heard.on(TOPIC)), "stale" in heard.on(TOPIC)[-1]["reason"]) == (["unknown"], True)


def test_a_replays_margins_are_marked_and_reach_no_metric(broker, run_daemon, listen):
    heard, daemon = listen(TOPIC), run_daemon(broker.url, "[margins]\nclearing_ms = 150")
    stream = LiveStream(heard)
    for frame in (frame for frames in stream.frames for frame in frames):
        frame.test = True
    with stream:
        assert next_margins(heard, "insecure")["test"]
        assert 'tsa_margins_state{state="unknown"} 1' in daemon.get("/metrics")[1]
