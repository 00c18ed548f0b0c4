import aiomqtt
import pytest

from tests.brokers import Broker
from tsadaemon.errors import InputError
from tsadaemon.service.broker.embedded import embedded_broker
from tsadaemon.service.broker.mqtt import connected
from tsadaemon.service.config import BrokerSettings
from tsadaemon.service.host.addresses import free_port


async def round_trip(url):
    async with connected(BrokerSettings(url=url)) as client:
        await client.subscribe("a/#")
        await client.publish("a/b", b"hello", qos=1)
        return (await anext(client.messages)).payload


async def test_a_message_crosses_the_broker(broker):
    assert await round_trip(broker.url) == b"hello"


async def test_the_embedded_broker_serves_loopback():
    async with embedded_broker() as url:
        assert url.startswith("mqtt://127.0.0.1:")
        assert await round_trip(url) == b"hello"


async def test_the_embedded_broker_runs_as_a_process(tmp_path):
    with Broker(tmp_path, embedded=True) as broker:
        assert await round_trip(broker.start().url) == b"hello"


async def test_a_library_that_has_changed_inside_is_named_before_any_connection(monkeypatch):
    monkeypatch.delattr(aiomqtt.Client, "_on_publish")
    with pytest.raises(InputError, match=r"aiomqtt\.client has no `_on_publish`"):
        await round_trip(f"mqtt://127.0.0.1:{free_port()}")


async def test_an_absent_broker_is_named():
    url = f"mqtt://127.0.0.1:{free_port()}"
    with pytest.raises(InputError, match=f"no connection to the broker at {url}"):
        await round_trip(url)
