import asyncio

import pytest

from tests.brokers import Broker, free_port, needs_mosquitto
from tsadaemon.errors import InputError
from tsadaemon.service.broker import mqtt
from tsadaemon.service.broker.connection import Connection
from tsadaemon.service.broker.embedded import embedded_broker
from tsadaemon.service.broker.mqtt import connected
from tsadaemon.service.broker.splitter import Inbox
from tsadaemon.service.config import BrokerSettings


async def round_trip(url):
    received = asyncio.Queue()
    async with connected(BrokerSettings(url=url)) as client:
        client.deliver_to(Inbox(lambda topic, payload, *_: received.put_nowait(payload)))
        await client.subscribe(["a/#", "b"])
        await client.unsubscribe("b")
        await client.publish("b", b"unwanted")
        await client.publish("a/b", b"hello")
        return await received.get()


async def test_a_message_crosses_the_broker(broker):
    assert await round_trip(broker.url) == b"hello"


async def test_the_embedded_broker_serves_loopback():
    async with embedded_broker() as url:
        assert url.startswith("mqtt://127.0.0.1:")
        assert await round_trip(url) == b"hello"


async def test_the_embedded_broker_runs_as_a_process(tmp_path):
    with Broker(tmp_path, embedded=True) as broker:
        assert await round_trip(broker.start().url) == b"hello"


@needs_mosquitto
@pytest.mark.parametrize("version_5", [True, False])
@pytest.mark.parametrize("qos", [0, 1])
async def test_messages_of_every_size_with_acknowledgements_in_between(broker, monkeypatch, qos, version_5):
    monkeypatch.setattr(mqtt, "Connection", lambda url, _: Connection(url, version_5))
    seen, oversized, done = [], [], asyncio.Event()

    def on_message(topic, payload, retained, now_s):
        seen.append((topic, payload, retained))
        if payload == b"end":
            done.set()

    async with connected(BrokerSettings(url=broker.url)) as client:
        client.deliver_to(Inbox(on_message, oversized.append, 100_000))
        await client.publish("t/kept", b"old", retain=True)
        await client.subscribe(["t/#"], qos)
        payloads = [bytes([k]) * (k * k * 10) for k in range(1, 100)]
        sent = [*payloads, bytes(500_000), b"end"]
        await asyncio.gather(*(client.publish("t/x", payload, retain=True) for payload in sent))
        await asyncio.wait_for(done.wait(), 60)
    assert seen == [("t/kept", b"old", True), *(("t/x", payload, False) for payload in [*payloads, b"end"])]
    assert len(oversized) == 1


async def test_a_lost_connection_ends_a_command_with_its_cause(broker):
    with pytest.raises(InputError, match=f"the connection to the broker at {broker.url} was lost"):
        async with asyncio.timeout(60), connected(BrokerSettings(url=broker.url)) as client:
            await asyncio.to_thread(broker.kill)
            await client.publish("a", b"")


async def test_an_absent_broker_is_named():
    url = f"mqtt://127.0.0.1:{free_port()}"
    with pytest.raises(InputError, match=f"no connection to the broker at {url}"):
        await round_trip(url)
