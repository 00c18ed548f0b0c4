"""What Mosquitto seldom or never does, from a scripted MQTT 5 broker."""

import asyncio
import contextlib

import mqtt5
import pytest

from tsadaemon.service.broker import connection, link
from tsadaemon.service.broker.link import Link
from tsadaemon.service.config import BrokerSettings
from tsadaemon.service.outputs.base import Unreachable

GOODBYE, TOO_FAST = b"\xe0\x02\x00\x00", b"\xe0\x01\x96"
GRANTED, NOT_AUTHORISED = b"\x00", b"\x87"
PING_ANSWER = b"\xd0\x00"


@contextlib.asynccontextmanager
async def linked(*answers, filters=("tsa/frames/#",), **limits):
    """Each subscription gets the next of the link's `answers`: a reason code, and whatever is to follow it.

    Nothing else is answered. The link's `sent` lists what the broker has read, and `write` sends to it.
    """

    async def serve(reader, writer):
        ours.write = writer.write
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError), contextlib.closing(writer):
            while True:
                header = await reader.readexactly(2)
                packet, _ = mqtt5.read(memoryview(header + await reader.readexactly(header[1])))
                ours.sent.append(packet)
                if isinstance(packet, mqtt5.ConnectPacket):
                    writer.write(mqtt5.ConnAckPacket(**limits).write())
                elif isinstance(packet, mqtt5.SubscribePacket):
                    writer.write(
                        b"\x90\x04" + packet.packet_id.to_bytes(2) + b"\x00" + await ours.answers.get()
                    )

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        broker = BrokerSettings(url=f"mqtt://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        ours = Link("live", broker, filters, print, print, 1000)
        ours.sent, ours.answers = [], asyncio.Queue()
        for answer in answers:
            ours.answers.put_nowait(answer)
        running = asyncio.create_task(ours.run())
        yield ours
        running.cancel()
        await asyncio.wait([running])


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


def sent(ours, kind):
    return [packet for packet in ours.sent if isinstance(packet, kind)]


async def test_a_refused_subscription_is_said_and_asked_for_again(monkeypatch):
    monkeypatch.setattr(link, "RESUBSCRIBE_S", 0.05)
    async with linked(NOT_AUTHORISED) as ours:
        await until(ours.up.is_set)
        assert "refused a subscription to tsa/frames/#: not authorized" in ours.problem
        ours.answers.put_nowait(GRANTED)
        await until(lambda: ours.problem is None)
        assert ours.connections == 1


async def test_a_polite_goodbye_from_the_broker_is_followed_by_a_reconnection():
    async with linked(GRANTED + GOODBYE, GRANTED) as ours:
        await until(lambda: ours.connections == 2 and ours.up.is_set())
        assert ours.problem is None


@pytest.mark.parametrize(("ending", "said"), [(TOO_FAST, "message rate too high"), (b"\x00\x00", "not MQTT")])
async def test_the_reason_for_a_disconnection_is_given(ending, said):
    async with linked(GRANTED + ending) as ours:
        await until(lambda: said in str(ours.problem))


@pytest.mark.parametrize(
    ("lacking", "refused", "said"),
    [("wildcard", "site/+", "no wildcards"), ("shared", "$share/group/site", "no shared subscriptions")],
)
async def test_a_kind_of_filter_that_the_broker_lacks_is_named_and_never_sent(lacking, refused, said):
    limits = {f"{lacking}_subscription_available": False}
    async with linked(GRANTED, filters=[refused, "plain"], **limits) as ours:
        await until(ours.up.is_set)
        assert f"{refused}: it allows {said}" in ours.problem
        assert [one.topic_filters[0].pattern for one in sent(ours, mqtt5.SubscribePacket)] == ["plain"]


async def test_no_more_messages_are_in_flight_than_the_receive_maximum():
    async with linked(GRANTED, GRANTED, GRANTED, receive_max=2) as ours:
        await until(ours.up.is_set)
        answers = [ours.publish("t", bytes([n])) for n in range(4)]
        await ours.use_filters(["tsa/frames/#", "a"])  # a round trip, so the broker has read all before it
        first, _ = sent(ours, mqtt5.PublishPacket)
        ours.write(mqtt5.PubAckPacket(first.packet_id).write())
        await answers[0]
        await ours.use_filters(["tsa/frames/#", "a", "b"])
        assert [one.payload[0] for one in sent(ours, mqtt5.PublishPacket)] == [0, 1, 2]
        ours.write(GOODBYE)
        failures = await asyncio.gather(*answers[1:], return_exceptions=True)
        assert all(isinstance(failure, Unreachable) for failure in failures)


async def test_pings_follow_the_server_keep_alive_and_silence_ends_the_connection(monkeypatch):
    monkeypatch.setattr(connection, "KEEPALIVE_S", 6000)
    async with linked(GRANTED, server_keep_alive=1) as ours:
        await until(lambda: "does not answer pings" in str(ours.problem))
        assert len(sent(ours, mqtt5.PingReqPacket)) >= 3


async def test_a_lost_acknowledgement_frees_its_place_and_costs_no_connection(monkeypatch):
    """Mosquitto drops them when a burst of frames has filled its queue."""
    monkeypatch.setattr(connection, "OVERTAKEN_AFTER_S", 0.0)
    async with linked(GRANTED, server_keep_alive=1, receive_max=1) as ours:

        async def answer_a_ping():
            pings = len(sent(ours, mqtt5.PingReqPacket))
            await until(lambda: len(sent(ours, mqtt5.PingReqPacket)) > pings)
            ours.write(PING_ANSWER)

        await until(ours.up.is_set)
        lost, next_one = ours.publish("t", b"1"), ours.publish("t", b"2")
        await answer_a_ping()
        with pytest.raises(Unreachable, match="did not acknowledge it"):
            await lost
        await answer_a_ping()  # a broker that is only slow must get to answer the second
        ours.write(mqtt5.PubAckPacket(sent(ours, mqtt5.PublishPacket)[1].packet_id).write())
        await next_one
        assert ours.connections == 1


async def test_a_message_that_is_never_acknowledged_ends_the_connection(monkeypatch):
    async with linked(GRANTED, server_keep_alive=1) as ours:
        await until(ours.up.is_set)
        monkeypatch.setattr(connection, "ANSWER_TIMEOUT_S", 0.0)
        with pytest.raises(Unreachable, match="does not acknowledge"):
            await ours.publish("t", b"")
