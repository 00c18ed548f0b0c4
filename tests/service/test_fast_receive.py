import asyncio
import contextlib
from itertools import pairwise

import aiomqtt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tsadaemon.service.broker.fast_receive import MalformedPacket, PacketSplitter, attach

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
    return PacketSplitter(
        lambda *message: seen.append(message[:3]), seen.append, seen.append, LIMIT, has_properties
    )


@given(st.lists(st.integers(0, 700), max_size=30), st.booleans())
def test_packets_come_out_whole_and_in_order_however_the_stream_is_cut(cuts, mqtt5):
    properties = b"\x02\x01\x01" if mqtt5 else b""
    at_qos_1 = publish(b"c", b"\x00\x01x", first=0x32)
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
    assert seen == [("a/b", b"x" * 200, False), PINGRESP, ("é", b"", True), LIMIT + 1, at_qos_1, PUBACK]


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


@pytest.mark.parametrize("qos", [0, 1])
async def test_through_a_broker_with_acknowledgements_in_between(broker, qos):
    seen, oversized, done = [], [], asyncio.Event()

    def on_message(topic, payload, retained, now_s):
        seen.append((topic, payload, retained))
        if payload == b"end":
            done.set()

    async with aiomqtt.Client(broker.host, broker.port) as client:
        attach(client, on_message, max_payload_bytes=100_000, on_oversized=oversized.append)
        await client.publish("t/kept", b"old", qos=1, retain=True)
        await client.subscribe("t/#", qos=qos)
        payloads = [bytes([k]) * (k * k * 10) for k in range(1, 100)]
        for payload in [*payloads, *[bytes(500_000)] * (qos == 0), b"end"]:
            await client.publish("t/x", payload, qos=1)
        await asyncio.wait_for(done.wait(), 30)
    assert seen == [("t/kept", b"old", True), *(("t/x", payload, False) for payload in [*payloads, b"end"])]
    assert len(oversized) == (qos == 0)


async def test_a_lost_connection_is_noticed(broker):
    with pytest.raises(aiomqtt.MqttError):
        async with asyncio.timeout(30), aiomqtt.Client(broker.host, broker.port) as client:
            attach(client, print)
            await asyncio.to_thread(broker.stop)
            await anext(client.messages)
