"""A device for each bay, each with a stream of its own, gives what the same data gives in one message."""

import json
from functools import cache

import msgspec
import pytest

from tests.assess import sites
from tests.formats.sources import assert_same_alarm, raw_stream, stream_of, tcp_packets, write_capture
from tests.service import streams
from tsadaemon.assess.pipeline import assess_recording
from tsadaemon.checks.survey import message_source, survey
from tsadaemon.formats import msgpack
from tsadaemon.formats.recordings import read_recording
from tsadaemon.formats.tables.writer import write_csv
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.frames.recording import Layout
from tsadaemon.service.config import StreamSettings

SHARED = ("BUS16", "BUS26", "BUS28", "BUS29", "BUS38")  # the fault is seen at these
MAP = ChannelMap(pmus={f"{bus} *": {"name": bus} for bus in SHARED})
MAP_TOML = "".join(f'[channel_map.pmus."{bus} *"]\nname = "{bus}"\n' for bus in SHARED)


def devices(recording):
    """One for each channel of the shared PMUs, and a concentrator for the rest."""
    channels = recording.layout.channels
    rest = recording.in_layout(Layout(tuple(channel for channel in channels if channel[0] not in SHARED)))
    bays = [recording.in_layout(Layout((channel,))) for channel in channels if channel[0] in SHARED]
    return [rest, *(sites.renamed(bay, lambda pmu, name: (f"{pmu} {name}", name)) for bay in bays)]


def messages(recording, form):
    """Topic, payload and arrival. The devices are up to three frames apart."""
    sent = []
    for number, device in enumerate(devices(recording)):
        topic = f"tsa/frames/{number}"
        if form == "c37118":
            configuration, payloads = stream_of(device)
            sent.append((f"{topic}/config", b"".join(configuration), -1.0))
        else:
            encode = msgspec.json.encode if form == "json" else msgpack.encode
            payloads = map(encode, msgpack.frames_of(device))
        sent += [(topic, payload, (k + 3 * number % 4) / 60) for k, payload in enumerate(payloads)]
    return sorted(sent, key=lambda message: message[2])


def first_verdict(chunks):
    return json.loads(msgspec.json.encode(next(assess_recording(sites.shipped(), chunks)).message))


@cache
def expected():
    verdict = first_verdict([streams.fault()])
    assert verdict["verdict"] == "unstable"
    return verdict


@pytest.mark.parametrize("form", ["msgpack", "json", "c37118"])
def test_live(form, broker, listen, run_daemon, monkeypatch):
    monkeypatch.setattr(StreamSettings, "wait_s", 1.5)  # load may pause the sender
    heard = listen("tsa/alarms")
    daemon = run_daemon(broker.url, MAP_TOML)
    for topic, payload, _ in messages(streams.fault(), form):
        heard.publish(topic, payload)
    assert_same_alarm(heard.wait_for("tsa/alarms"), expected())
    assert not any(daemon.daemon.intake.live.pipeline.health().dropped.values())


@pytest.mark.parametrize("form", ["msgpack", "c37118"])
def test_check_finds_nothing_and_names_a_dead_device(form):
    def findings(sent):
        found = survey(message_source(sent, "tsa", {}), MAP, sites.shipped(), 3.0)
        return [(finding.kind, finding.pmus) for finding in found.findings]

    sent = messages(sites.quiet(), form)
    assert findings(sent) == []
    assert findings([one for one in sent if one[0] != "tsa/frames/1"]) == [("missing_channels", ("BUS16",))]


def test_a_capture(tmp_path):
    streams_of_bays = enumerate(map(raw_stream, devices(streams.fault())), 1)
    packets = [packet for host, stream in streams_of_bays for packet in tcp_packets(stream, host=host)]
    capture = write_capture(tmp_path / "bays.pcap", packets)
    assert_same_alarm(first_verdict(read_recording(capture, MAP)), expected())


def test_files_given_together(tmp_path):
    for number, device in enumerate(devices(streams.fault())):
        if number % 2:
            write_csv(tmp_path / f"{number}.csv", [device])
        else:
            (tmp_path / f"{number}.bin").write_bytes(raw_stream(device))
    assert_same_alarm(first_verdict(read_recording(tmp_path.iterdir(), MAP)), expected())
