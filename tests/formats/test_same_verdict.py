"""An unstable fault gets the same first verdict from a gateway's JSON, or from any kind of file."""

import json
from functools import cache

import msgspec
import numpy as np
import pytest

from tests.assess import sites
from tests.formats.sources import assert_same_alarm, raw_stream
from tsadaemon.assess.pipeline import Pipeline, assess_recording
from tsadaemon.formats import msgpack
from tsadaemon.formats.decoder import Decoder
from tsadaemon.formats.recordings import read_recording
from tsadaemon.formats.tables.writer import write_csv
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.frames.recording import Layout

fault = cache(lambda: sites.fault(0.3, until_s=1.05))


def first_of(revisions):
    return json.loads(msgspec.json.encode(next(iter(revisions)).message))


@cache
def expected():
    verdict = first_of(assess_recording(sites.shipped(), [fault()]))
    assert verdict["verdict"] == "unstable"
    return verdict


def villas_messages(recording):
    parts = np.stack([recording.phasors.real, recording.phasors.imag], axis=2).tolist()
    for t_ns, row in zip(recording.t_ns.tolist(), parts, strict=True):
        data = [{"real": real, "imag": imaginary} for real, imaginary in row]
        yield json.dumps([{"ts": {"origin": divmod(t_ns, 10**9)}, "data": data}])


def sogno_messages(recording):
    for frames in msgpack.frames_of(recording):
        for frame in frames:
            readings = [
                {
                    "component": name,
                    "measurand": ("volt" if name == "V" else "curr") + part,
                    "phase": "A",
                    "data": value,
                }
                for name, pair in frame.phasors.items()
                for part, value in zip(("magnitude", "angle"), pair, strict=True)
            ]
            yield json.dumps(
                {"device": frame.pmu, "timestamp": f"{np.datetime64(frame.t, 'ns')}Z", "readings": readings}
            )


@pytest.mark.parametrize("gateway", ["villas", "sogno"])
def test_from_a_gateway(gateway):
    layout, pmus = fault().layout, {}
    for pmu, name in layout.channels:
        pmus.setdefault(pmu, {"channels": {}})["channels"][name] = f"{name[0]}A_{name}"
    topic = {
        "topic": "site",
        "format": gateway,
        "columns": [".".join(channel) for channel in layout.channels],
    }
    decoder = Decoder(ChannelMap(topics=[topic], pmus=pmus if gateway == "sogno" else {}))
    pipeline, revisions = Pipeline(sites.shipped()), []
    for message in {"villas": villas_messages, "sogno": sogno_messages}[gateway](fault()):
        revisions += pipeline.push(decoder.decode("site", message.encode()), now_s=0.0)
    assert_same_alarm(first_of(revisions), expected())


def test_from_native_csv_exactly(tmp_path):
    write_csv(tmp_path / "a.csv", [fault()])
    assert first_of(assess_recording(sites.shipped(), read_recording(tmp_path / "a.csv"))) == expected()


def test_from_files_of_two_formats_that_each_hold_some_pmus(tmp_path):
    channels = fault().layout.channels
    near, far = (Layout(tuple(c for c in channels if (int(c[0][3:]) < 20) == side)) for side in (True, False))
    write_csv(tmp_path / "a.csv", [fault().in_layout(near)])
    (tmp_path / "b.bin").write_bytes(raw_stream(fault().in_layout(far)))
    assert_same_alarm(
        first_of(assess_recording(sites.shipped(), read_recording(tmp_path.iterdir()))), expected()
    )


def test_a_50_hz_stream_is_unassessable_on_a_60_hz_bundle(tmp_path):
    recording = fault().copy()
    recording.freq -= 10
    (tmp_path / "a.bin").write_bytes(raw_stream(recording, formats=[7], nominal_hz=50))
    verdict = first_of(assess_recording(sites.shipped(), read_recording(tmp_path / "a.bin")))
    assert verdict["verdict"] == "unassessable"
    assert "50 Hz" in verdict["reason"]
