import asyncio
import json
import re
import time

import numpy as np
import pytest

from tests.brokers import Broker, Listener, free_port, needs_mosquitto, wait_until
from tests.service.streams import LiveStream, fault
from tsadaemon.errors import InputError
from tsadaemon.formats import msgpack
from tsadaemon.formats.tables.writer import write_csv
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.frames.delivery import Delivery
from tsadaemon.frames.recording import NS
from tsadaemon.grid.sequences import SEQUENCES
from tsadaemon.service.config import Config
from tsadaemon_replay import link, live, stream
from tsadaemon_replay.options import ReplayOptions
from tsadaemon_replay.pace import paced
from tsadaemon_replay.source import recorded

UNSTABLE = ("--line", "28-29", "--duration", 0.25)
FLAT_OUT = ("--speed", "inf")


class FrameListener(Listener):
    def _collect(self, client, userdata, message):
        self.received.append((message.topic, msgpack.decode(message.payload), 0))

    @property
    def frames(self):
        return [frame for _, frames, _ in self.received[:] for frame in frames]


def lines(said):
    assert said.status == 0, said.err
    return list(map(json.loads, said.out.splitlines()))


def test_a_replay_raises_its_alarm_apart_from_the_live_topics(served, tsa_replay):
    with Listener(served, "tsa/alarms", "tsa/events", "tsa/test/+/alarms") as listener:
        *answers, last = lines(tsa_replay("stream", *UNSTABLE, *FLAT_OUT, "--broker", served.url, "--json"))
        assert listener.wait_for("tsa/test/+/alarms")["id"] == answers[0]["id"]
        assert not listener.on("tsa/+")
    assert (answers[0]["verdict"], answers[0]["test"], answers[-1]["outcome"]) == (
        "unstable",
        True,
        "slipped",
    )
    assert last["truth"]["machines"] == [38]


def test_a_long_file_at_full_speed_loses_no_frame(served, tsa_replay, tmp_path):
    write_csv(tmp_path / "event.csv", [fault(0.06, 8.0)])
    shaken = ("--jitter", "10ms", "--duplicates", "10%")
    said = tsa_replay("stream", tmp_path / "event.csv", *FLAT_OUT, *shaken, "--broker", served.url, "--json")
    first, *_, last = lines(said)
    assert (first["verdict"], first["quality"]["frames_lost"], last["outcome"]) == ("stable", 0, "held")
    assert first["fault_time"].startswith("2026-01-01T00:00:01.00")


def test_a_load_step_is_said_to_be_no_fault(served, tsa_replay):
    said = tsa_replay("stream", "--line", "3-4", "--sequence", "load-step", *FLAT_OUT, "--broker", served.url)
    assert "found no fault" in said.err
    assert said.out.startswith("In truth, the machines stayed in step")


def test_without_a_daemon_it_says_so_and_the_seed_fixes_the_frames(broker, tsa_replay, monkeypatch, tmp_path):
    monkeypatch.setattr(stream, "_PROBE_S", 0.05)
    write_csv(tmp_path / "event.csv", [fault()[:40]])

    def published(seed):
        damage = ("--missing-pmus", 6, "--packet-loss", 0.1, "--seed", seed)
        with FrameListener(broker, "tsa/test/+/frames/#") as listener:
            said = tsa_replay("stream", tmp_path / "event.csv", *FLAT_OUT, *damage, "--broker", broker.url)
            assert said.status == 0
            assert "no daemon answers" in said.err
            wait_until(lambda: f"Sent {len(listener.frames):,} frames, and no daemon answered" in said.err)
            return listener.frames

    frames = published(1)
    assert len({frame.pmu for frame in frames}) == 33
    assert len(frames) == pytest.approx(0.9 * 33 * 40, abs=40)
    assert published(1) == frames != published(2)


def test_a_daemon_that_falls_behind_holds_the_replay_back(broker, listen, tsa_replay, monkeypatch):
    monkeypatch.setattr(link, "_PATIENCE_S", 0.3)
    stalled = listen("tsa/test/+/mark")
    stalled.client.on_message = lambda client, _, mark: (
        "probe" in mark.topic and client.publish(f"{mark.topic}ed", mark.payload)
    )
    said = tsa_replay("stream", *UNSTABLE, *FLAT_OUT, "--broker", broker.url)
    assert said.status == 1
    sent = re.search(r"Stopped after ([\d,]+) frames: the daemon stopped answering", said.err)[1]
    assert int(sent.replace(",", "")) < 39 * 60 * 2  # of over 6 s of frames


def test_live_frames_are_marked_and_dated_now(served, tsa_replay, monkeypatch):
    monkeypatch.setattr(live, "_LISTEN_S", 0.1)
    with FrameListener(served, "tsa/frames/#") as frames, Listener(served, "tsa/alarms") as alarms:
        said = tsa_replay("stream", *UNSTABLE, "--live", "--speed", 10, "--broker", served.url, "--json")
        assert alarms.wait_for("tsa/alarms")["test"]
        assert all(frame.test for frame in frames.frames)
        assert abs(frames.frames[0].t - time.time_ns()) < 120 * NS
    assert lines(said)[0]["verdict"] == "unstable"


def test_live_is_refused_while_other_frames_flow(broker, listen, tsa_replay):
    with FrameListener(broker, "tsa/frames/#") as listener, LiveStream(listen()):
        wait_until(lambda: listener.frames)
        said = tsa_replay("stream", *UNSTABLE, "--live", "--broker", broker.url)
        assert not any(frame.test for frame in listener.frames)
    assert said.status == 2
    assert "other frames flow on the live topics ('tsa/frames/pdc')" in said.err


def test_live_is_refused_while_a_daemon_hears_pmus_on_other_topics(broker, listen, tsa_replay, monkeypatch):
    monkeypatch.setattr(live, "_LISTEN_S", 0.3)
    monkeypatch.setattr(live, "_STATUS_LAG_S", 0.1)
    status = json.dumps({"state": "running", "pmus_reporting": 39})
    listen().publish("tsa/status/east", status, qos=1, retain=True).wait_for_publish()
    said = tsa_replay("stream", *UNSTABLE, "--live", "--broker", broker.url)
    assert said.status == 2
    assert "'tsa/status/east' says that live PMUs are reporting" in said.err


@needs_mosquitto
def test_live_is_refused_to_a_user_who_could_not_see_other_frames(tmp_path, tsa_replay, monkeypatch):
    monkeypatch.setattr(link, "_PATIENCE_S", 1.0)
    (tmp_path / "acl").write_text("topic write tsa/#\n")
    with Broker(tmp_path / "broker", f"allow_anonymous true\nacl_file {tmp_path / 'acl'}") as broker:
        said = tsa_replay("stream", *UNSTABLE, "--live", "--broker", broker.start().url)
    assert said.status == 2
    assert "cannot tell whether other frames flow" in said.err


async def test_no_frame_is_sent_before_it_is_due_and_a_wild_stamp_is_not_sat_out(monkeypatch):
    monkeypatch.setattr("tsadaemon_replay.pace._LONGEST_PAUSE_S", 0.05)
    recording = fault()[:31].copy()
    recording.t_ns[-1] += 10 * 365 * 86_400 * NS
    started_s, count = time.monotonic(), 0
    async with asyncio.timeout(60):
        async for frames in paced([recording], Delivery(), np.random.default_rng(0), speed=2):
            due_s = (min(frames[-1].t, recording.t_ns[-2]) - recording.t_ns[0]) / NS / 2
            assert time.monotonic() - started_s >= due_s - 0.002
            count += len(frames)
    assert count == 31 * 39


@pytest.mark.parametrize(("usual_hz", "wild_hz"), [(60, 52), (50, 58)])
def test_a_wild_frequency_does_not_change_a_recordings_grid(tmp_path, usual_hz, wild_hz):
    recording = fault().copy()
    recording.freq[:], recording.freq[40] = usual_hz, wild_hz
    write_csv(tmp_path / "a.csv", [recording])
    assert recorded([tmp_path / "a.csv"], ChannelMap()).nominal_hz == usual_hz


def test_the_help_lists_every_sequence(tsa_replay):
    text = "".join(tsa_replay("stream", "--help").out.split())
    assert [name for name in SEQUENCES if name not in text] == ["line-fault"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ((), "either a recording, or a fault"),
        (("--line", "28-29"), "needs --duration"),
        (("--line", "1-30", "--duration", 0.1), "no branch"),
        (("absent.csv",), "absent.csv"),
        (("absent.csv", "--duration", 0.1), "cannot change a recording"),
        ((*UNSTABLE, "--speed", 0), "above 0"),
        ((*UNSTABLE, "--sequence", "recluse"), "choose from"),
        ((*UNSTABLE, "--packet-loss", 10), "--packet-loss is 10: give a number from 0 to 1, written like"),
        ((*UNSTABLE, "--missing-pmus", 40), "whole number from 0 to 39"),
        ((*UNSTABLE, "--missing-pmus", 0.15), "6 or 15%"),
        ((*UNSTABLE, "--jitter", 20), "20ms"),
        ((*UNSTABLE, "--clock-error", "nan"), "--clock-error is nan"),
    ],
)
def test_bad_input_is_named_before_any_broker_is_needed(tsa_replay, words, cause):
    said = tsa_replay("stream", *words, "--broker", f"mqtt://127.0.0.1:{free_port()}")
    assert (said.status, said.out) == (2, "")
    assert cause in said.err


def test_switchings_are_replayed_with_or_without_a_fault():
    rng, config = np.random.default_rng(0), Config()
    alone = ReplayOptions(opens=["16-19@0.5"], trips=["38@2"]).source(config, rng)
    assert [(one.kind, one.buses) for one in alone.truth.disturbances] == [
        ("branch-open", (16, 19)),
        ("unit-trip", (38,)),
    ]
    assert len(next(alone.chunks)) == pytest.approx(8 * 60, abs=2)
    after = ReplayOptions(line="26-29", duration=0.1, trips=["38@0.65"]).source(config, rng)
    assert [one.kind for one in after.truth.disturbances] == ["fault", "branch-open", "unit-trip"]
    with pytest.raises(InputError, match="name its line"):
        ReplayOptions(opens=["16-19@0.5"], duration=0.1).source(config, rng)
