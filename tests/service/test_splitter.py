import contextlib
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from tsadaemon.service.broker.packets import MalformedPacket, read
from tsadaemon.service.broker.splitter import Inbox, PacketSplitter

PINGRESP, PUBACK = b"\xd0\x00", b"\x40\x02\x00\x07"
LIMIT = 300


def publish(topic, payload, first=0x30, properties=b""):
    body = len(topic).to_bytes(2, "big") + topic + properties + payload
    length, header = len(body), [first]
    while length > 127:
        header.append(length & 127 | 128)
        length >>= 7
    return bytes([*header, length]) + body


def splitter(seen, has_properties=False):
    made = PacketSplitter(seen.append, seen.append, has_properties)
    made.inbox = Inbox(lambda *message: seen.append(message[:3]), seen.append, LIMIT)
    return made


@given(st.lists(st.integers(0, 700), max_size=30), st.booleans())
def test_packets_come_out_whole_and_in_order_however_the_stream_is_cut(cuts, mqtt5):
    properties = b"\x02\x01\x01" if mqtt5 else b""
    at_qos_1 = publish(b"c", b"x", first=0x32, properties=b"\x00\x09" + properties)
    packets = [
        publish(b"a/b", b"x" * 200, properties=properties),
        PINGRESP,
        publish("é".encode(), b"", first=0x31, properties=properties),
        publish(b"big", bytes(LIMIT + 1), properties=properties),
        at_qos_1,
        PUBACK,
    ]
    stream, seen = b"".join(packets), []
    reader = splitter(seen, mqtt5)
    for start, end in pairwise([0, *sorted(cuts), len(stream)]):
        reader.feed(stream[start:end], 0.0)
    assert seen == [
        ("a/b", b"x" * 200, False),
        PINGRESP,
        ("é", b"", True),
        LIMIT + 1,
        9,
        ("c", b"x", False),
        PUBACK,
    ]


def test_a_huge_message_is_skipped_without_being_kept():
    stream, seen = publish(b"t", bytes(3_000_000)) + publish(b"t", b"next"), []
    reader = splitter(seen)
    for start in range(0, len(stream), 65_536):
        reader.feed(stream[start : start + 65_536], 0.0)
        assert not reader._unfinished
    assert seen == [3_000_003, ("t", b"next", False)]


@settings(max_examples=300)
@given(st.lists(st.binary(max_size=12).map(lambda tail: b"\x30" + tail), max_size=4), st.booleans())
def test_garbage_never_yields_more_than_it_holds(pieces, mqtt5):
    seen = []
    reader = splitter(seen, mqtt5)
    with contextlib.suppress(MalformedPacket):
        for piece in pieces:
            reader.feed(piece, 0.0)
    assert sum(len(item[1]) for item in seen if isinstance(item, tuple)) <= sum(map(len, pieces))


@settings(max_examples=500)
@given(st.integers(0, 15), st.binary(max_size=20), st.booleans())
def test_any_other_packet_is_read_or_called_malformed(kind, body, mqtt5):
    with contextlib.suppress(MalformedPacket):
        packet = read(bytes([kind << 4, len(body)]) + body, mqtt5)
        assert (packet is None) == (kind << 4 == PINGRESP[0])
