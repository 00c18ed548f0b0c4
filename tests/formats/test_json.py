import json

import numpy as np
import pytest

from tests.formats.sources import ABC, START_NS, column, names, polar
from tsadaemon.errors import InputError
from tsadaemon.formats.decoder import Decoder, subscriptions
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.frames.frame import Frame

V = polar(200_000, 25)
VILLAS = {
    "topic": "villas/+",
    "format": "villas",
    "columns": ["V.mag [kV]", "V.deg", "I_2", "ignore", "freq"],
}
SOGNO = {"topic": "sogno/#", "format": "sogno"}


def decoder(*topics, **rest):
    chosen = Decoder(ChannelMap.model_validate({"topics": topics, **rest}))
    return lambda topic, message: chosen.decode(topic, json.dumps(message).encode())


def sample(data, ns=0):
    return {"ts": {"origin": [START_NS // 10**9, ns], "received": [1, 2]}, "sequence": 1, "data": data}


def readings(phasors, component="line7", kind="volt"):
    return [
        {"component": component, "measurand": kind + measurand, "phase": phase, "data": value}
        for phase, phasor in zip("ABC", phasors, strict=False)
        for measurand, value in (("magnitude", abs(phasor)), ("angle", np.angle(phasor)))
    ]


def message(readings):
    return {"device": "pmu1", "timestamp": "2026-01-31T09:15:00.020000+01:00", "readings": readings}


def test_our_frame_as_json():
    frame = {
        "t": START_NS + 1,
        "pmu": "BUS1",
        "phasors": {"V": [2, 0.5], "I_2": [float("nan"), 0]},
        "extra": {},
    }
    (decoded,) = decoder()("tsa/frames/a", frame)
    assert (decoded.pmu, decoded.t, decoded.phasors["V"]) == ("BUS1", START_NS + 1, (2, 0.5))
    assert np.isnan(decoded.phasors["I_2"][0])
    del frame["phasors"]["I_2"]
    mapped = decoder({"topic": "site/#", "format": "json"}, pmus={"BUS1": {"name": "BUS9"}})("site", [frame])
    assert mapped == [Frame("BUS9", START_NS + 1, {"V": (pytest.approx(2), pytest.approx(0.5))})]


def test_villas_samples():
    samples = [sample([200, 25, {"real": 3, "imag": 4}, True, 49.9], ns) for ns in (0, 20_000_000)]
    recording = decoder(VILLAS)("villas/BUS4", samples)
    assert names(recording) == ["BUS4.V", "BUS4.I_2"]
    assert recording.t_ns.tolist() == [START_NS, START_NS + 20_000_000]
    np.testing.assert_allclose(recording.phasors[1], [V, 3 + 4j], rtol=1e-6)
    assert recording.freq[0, 0] == np.float32(49.9)
    assert decoder({**VILLAS, "pmu": "East"})("villas/x", samples[0]).layout.pmus == ("East",)


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        ([sample([200, {"real": 3, "imag": 4}, True, 49.9])], "has 4 values, but `columns` lists 5"),
        ([sample([200, 25, 5, True, 49.9])], "'I_2' should be complex"),
        ([{"ts": {"received": [1, 2]}, "data": []}], "origin"),
    ],
)
def test_a_villas_sample_that_does_not_fit_is_refused(samples, cause):
    with pytest.raises(InputError, match=cause):
        decoder(VILLAS)("villas/BUS4", samples)


def test_sogno_readings_and_one_left_out():
    decode = decoder(
        SOGNO, pmus={"pmu1": {"name": "BUS4", "channels": {"I_5": {"from": "I", "reversed": True}}}}
    )
    others = [
        {"component": "x", "measurand": m, "phase": "A", "data": 50.1} for m in ("frequency", "activepower")
    ]
    everything = readings(V * ABC) + readings(8j * ABC, kind="curr") + others
    recording = decode("sogno/a/b", message(everything[::-1]))
    assert recording.t_ns.tolist() == [START_NS + 20_000_000]
    assert dict(zip(names(recording), recording.phasors[0], strict=True)) == pytest.approx(
        {"BUS4.V": V, "BUS4.I_5": -8j}
    )
    assert recording.freq[0, 0] == np.float32(50.1)
    partial = decode("sogno/a/b", message(everything[1:]))
    assert partial.layout is recording.layout
    assert np.isnan(column(partial, "BUS4.V")[0])
    assert column(partial, "BUS4.I_5")[0] == pytest.approx(-8j)


def test_sogno_with_one_phase_of_several_components():
    pmus = {"pmu1": {"channels": {"BUS1.V": "VA_n1", "BUS2.V": "VA_n2"}}}
    recording = decoder(SOGNO, pmus=pmus)("sogno", message(readings([V], "n1") + readings([2 * V], "n2")))
    assert names(recording) == ["BUS1.V", "BUS2.V"]
    np.testing.assert_allclose(recording.phasors[0], [V, 2 * V], rtol=1e-6)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"format": "xml"}, "no format is called 'xml'"),
        ({"format": "villas"}, "needs `columns`"),
        ({"format": "villas", "columns": ["V.mag", "V.angle"]}, "`.deg` or `.rad`"),
        ({"format": "villas", "columns": ["V.mag", "freq"]}, "no column for its angle"),
    ],
)
def test_a_wrong_topic_entry_is_refused_at_once(entry, cause):
    with pytest.raises(InputError, match=cause):
        decoder({"topic": "a", **entry})


def test_subscriptions_do_not_cover_each_other():
    topics = [
        ("grid/frames/v", "json"),
        ("pdc/+", "c37118"),
        ("a/+", "json"),
        ("a/b", "json"),
        ("a/#", "json"),
    ]
    channel_map = ChannelMap(topics=[{"topic": topic, "format": name} for topic, name in topics])
    assert subscriptions(channel_map, "grid") == ["grid/frames/#", "pdc/+", "pdc/+/config", "a/#"]
