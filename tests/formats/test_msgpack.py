import contextlib
import math

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tsadaemon.errors import InputError
from tsadaemon.formats.msgpack import MAX_FRAMES, MAX_PAYLOAD_BYTES, decode, encode, frames_of
from tsadaemon.frames.frame import Frame
from tsadaemon.frames.recording import Layout, Recording
from tsadaemon.stream.align import Aligner

T = 1767225600016666667
GOOD = {
    "pmu": "BUS16",
    "t": T,
    "stat": 0,
    "freq": 60.002,
    "phasors": {"V": [205690.0, -0.108], "I_17": [372, 0]},
}
FRAME = Frame("BUS16", T, {"V": (205690.0, -0.108), "I_17": (372.0, 0.0)}, freq=60.002)


def test_one_map_or_an_array_with_keys_in_any_order_and_unknown_ones():
    shuffled = {"site": {"deep": [1, {"a": None}]}, **dict(reversed(GOOD.items()))}
    assert decode(msgpack.packb(shuffled)) == [FRAME]
    assert decode(msgpack.packb([GOOD, shuffled])) == [FRAME, FRAME]
    assert decode(msgpack.packb([])) == []


def test_another_library_reads_what_is_written():
    assert msgpack.unpackb(encode(FRAME)) == {key: value for key, value in GOOD.items() if key != "stat"}


def test_single_precision_floats_are_read():
    (frame,) = decode(msgpack.packb(GOOD, use_single_float=True))
    assert frame.phasors["V"] == pytest.approx((205690.0, -0.108))


def test_nil_is_a_missing_value():
    phasors = {"V": [1.0, 2.0], "I_1": None, "I_2": [None, 0.0]}
    (frame,) = decode(msgpack.packb({**GOOD, "stat": None, "freq": None, "phasors": phasors}))
    assert (frame.stat, frame.freq, frame.phasors["V"]) == (0, None, (1.0, 2.0))
    assert math.isnan(frame.phasors["I_1"][0]) and math.isnan(frame.phasors["I_2"][0])


def test_a_float_stamp_is_read_as_nanoseconds():
    assert decode(msgpack.packb({**GOOD, "t": float(T)}))[0].t == pytest.approx(T, abs=256)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"t": 1767225600.0167}, "UTC nanoseconds"),
        ({"t": math.nan}, "UTC nanoseconds"),
        ({"t": "2026-01-01"}, r"\$\.t"),
        ({"pmu": 16}, r"\$\.pmu"),
        ({"phasors": {"V": [1.0]}}, "length 2"),
        ({"phasors": [[1.0, 0.0]]}, r"\$\.phasors"),
    ],
)
def test_a_malformed_frame_is_refused_with_its_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        decode(msgpack.packb({**GOOD, **change}))


def test_a_bad_frame_in_an_array_costs_only_itself():
    notes = []
    assert decode(msgpack.packb([GOOD, {"pmu": "X"}, 7, GOOD]), notes.append) == [FRAME, FRAME]
    assert notes == ["2 of 4 frames skipped: not a msgpack frame: Object missing required field `t`"]


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (bytes(MAX_PAYLOAD_BYTES + 1), "over the limit"),
        (msgpack.packb([None] * (MAX_FRAMES + 1)), f"<= {MAX_FRAMES}"),
        (b"\x81\xa1x" + b"\x91" * 100_000 + b"\x00", "nested too deeply"),
        (b"\xdd\xff\xff\xff\xff", "not a msgpack frame"),
        (b"\x81\xa7phasors\xdf\xff\xff\xff\xff", "truncated"),
        (msgpack.packb(GOOD) + b"\x00", "trailing"),
        (b"", "truncated"),
    ],
    ids=["size", "count", "nesting", "claimed array", "claimed map", "trailing", "empty"],
)
def test_limits(payload, cause):
    with pytest.raises(InputError, match=cause):
        decode(payload, skipped=print)


@settings(max_examples=500)
@given(st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), max_size=4), st.booleans())
def test_damaged_payloads_are_refused_or_aligned(changes, as_array):
    payload = bytearray(msgpack.packb([GOOD, GOOD] if as_array else GOOD))
    for at, byte in changes:
        payload[at % len(payload)] = byte
    aligner = Aligner(None)
    aligned = []
    with contextlib.suppress(InputError):
        aligned += aligner.push(decode(bytes(payload), skipped=len), 0.0)
    aligned += aligner.finish()
    assert aligned or changes
    assert not any(np.isinf(rows.phasors).any() for rows in aligned)


def test_a_recording_becomes_frames_without_its_lost_values():
    recording = Recording.blank(Layout((("A", "V"), ("A", "I"), ("B", "V"))), np.array([T]))
    recording.phasors[0, 0], recording.freq[0, 0], recording.test = 2j, 60, True
    assert list(frames_of(recording)) == [[Frame("A", T, {"V": (2.0, math.pi / 2)}, freq=60.0, test=True)]]


def test_a_status_word_may_be_a_whole_float():
    def payload(stat):
        return msgpack.packb({"pmu": "A", "t": 1, "phasors": {}, "stat": stat})

    assert repr(decode(payload(32768.0))[0].stat) == "32768"
    with pytest.raises(InputError, match="16-bit word"):
        decode(payload(0.5))
