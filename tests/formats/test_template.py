"""The short cut gives what the full decoder gives, or leaves the payload to it."""

import contextlib
import json

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tsadaemon.errors import InputError
from tsadaemon.formats.decoder import Decoder
from tsadaemon.formats.msgpack import decode
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.frames.recording import Recording
from tsadaemon.stream.align import Aligner

ENOUGH = 200  # payloads to learn a shape from


def instant(k):
    values = iter(np.random.default_rng(k).uniform(0, 3, 200).tolist())
    return [
        {
            "phasors": {name: [next(values), next(values)] for name in ("V", "I_1")},
            "site": "x",
            "pmu": f"P{pmu}",
        }
        | {"t": 1767225600 * 10**9 + k * 16_666_667, "stat": 0x0800 * (pmu == 3), "rocof": None}
        | ({"freq": next(values)} if pmu else {})
        for pmu in range(16)
    ]


def taught(single=False):
    decoder = Decoder(ChannelMap())
    for _ in range(ENOUGH):
        decoder.decode("t", msgpack.packb(INSTANT, use_single_float=single))
    return decoder


INSTANT = instant(0)
TAUGHT = taught()


def rows(data):
    aligner = Aligner(None)
    return [item for item in aligner.push(data, 0.0) + aligner.finish() if isinstance(item, Recording)]


def assert_same_rows(decoded, payload):
    for ours, expected in zip(rows(decoded), rows(decode(payload)), strict=True):
        assert ours.layout == expected.layout
        for field in ("t_ns", "phasors", "freq", "rocof", "stat"):
            np.testing.assert_array_equal(getattr(ours, field), getattr(expected, field))


@pytest.mark.parametrize("single", [False, True])
def test_a_shape_that_keeps_coming_is_read_straight_into_a_row(single):
    payload = msgpack.packb(instant(7), use_single_float=single)
    row = taught(single).decode("t", payload)
    assert isinstance(row, Recording)
    assert_same_rows(row, payload)


@pytest.mark.parametrize(
    "change",
    [{"pmu": "Q3"}, {"stat": 0x8000}, {"t": 2**63}, {"phasors": {"I_1": [1.0, 2.0], "V": [3.0, 4.0]}}]
    + [{"phasors": {"V": [magnitude, 2.0], "I_1": [3.0, 4.0]}} for magnitude in (-1.0, np.nan, np.inf)],
)
def test_any_other_payload_of_that_length_is_decoded_in_full(change):
    frames = instant(1)
    frames[3] |= change
    assert len(msgpack.packb(frames)) == len(msgpack.packb(INSTANT))
    assert isinstance(taught().decode("t", msgpack.packb(frames)), list)


@pytest.mark.parametrize(
    "change", [{"pmu": "P2"}, {"t": 5}, {"phasors": {"V": [1, 0]}}, {"phasors": {}}, {"pmu": 1}]
)
def test_what_is_not_one_plain_instant_is_never_learnt(change):
    frames, decoder = instant(1), Decoder(ChannelMap(), skipped=len)
    frames[3] |= change
    assert all(isinstance(decoder.decode("t", msgpack.packb(frames)), list) for _ in range(ENOUGH))


SITE = {
    "angle_unit": "deg",
    "frequency_unit": "mHz-deviation",
    "nominal_hz": 60,
    "pmus": {
        "P0": {"ignore": ["*"]},
        "P1": {"name": "North", "voltage_unit": "kV", "line_to_line": True, "angle_unit": "rad"},
        "P2": {"channels": {"I_7": {"from": "I_1", "reversed": True, "scale": 2, "shift_deg": 30}}},
        "P3": {"channels": {"North.I_3": "I_1"}},
        "P4": {"channels": {"V": ["V", "I_1"]}},
    },
}


@pytest.mark.parametrize("encode", [msgpack.packb, lambda frames: json.dumps(frames).encode()])
def test_a_channel_map_is_applied_alike_on_both_paths(encode):
    decoder = Decoder(ChannelMap(**SITE))
    for k in range(ENOUGH):
        decoder.decode("t", encode(instant(k)))
    quick = decoder.decode("t", payload := encode(instant(77)))
    (full,) = rows(Decoder(ChannelMap(**SITE)).decode("t", payload))
    assert isinstance(quick, Recording) and set(quick.layout.channels) == set(full.layout.channels)
    for field in ("t_ns", "phasors", "freq", "rocof", "stat"):
        np.testing.assert_allclose(getattr(quick.in_layout(full.layout), field), getattr(full, field), 1e-5)

    lent = instant(77)[3]["phasors"]["I_1"][0]
    assert abs(full.phasors[0, full.layout.column["North", "I_3"]]) == pytest.approx(lent)
    assert full.stat[0, full.layout.pmu_index["North"]] == 0x0800


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 5000), st.integers(0, 255)), max_size=3))
def test_damage_never_makes_the_two_paths_differ(changes):
    payload = bytearray(msgpack.packb(INSTANT))
    for at, byte in changes:
        payload[at % len(payload)] = byte
    decoded = None
    with contextlib.suppress(InputError):
        decoded = TAUGHT.decode("t", bytes(payload))
    if isinstance(decoded, Recording) or not changes:
        assert isinstance(decoded, Recording)
        assert_same_rows(decoded, bytes(payload))
