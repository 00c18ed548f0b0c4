"""A small MQTT 3.1.1 broker for the demo and tests. It admits anyone, so it only ever binds loopback."""

import asyncio
import contextlib
import logging
import sys
from collections.abc import AsyncIterator

from amqtt.broker import Broker

from tsadaemon.service.host.addresses import free_port

_MQTT_5 = b"\x00\x04MQTT\x05"
_UNACCEPTABLE_VERSION = b"\x20\x02\x00\x01"


class _Broker(Broker):  # type: ignore[misc]
    async def stream_connected(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, listener_name: str
    ) -> None:
        """amqtt misreads an MQTT 5 greeting and waits for more, so the client would have to time out."""
        with contextlib.suppress(ConnectionError), contextlib.closing(writer):
            greeting = await reader.read(sys.maxsize)
            if _MQTT_5 in greeting[:12]:
                writer.write(_UNACCEPTABLE_VERSION)
            elif greeting:
                reader.feed_data(greeting)
                await super().stream_connected(reader, writer, listener_name)


@contextlib.asynccontextmanager
async def embedded_broker(port: int | None = None) -> AsyncIterator[str]:
    """Serve in this event loop, on a free port unless one is given, and yield the URL."""
    address = f"127.0.0.1:{port or free_port()}"
    # amqtt logs every client that leaves as an error.
    logging.getLogger("amqtt").setLevel(logging.CRITICAL)
    logging.getLogger("transitions").setLevel(logging.ERROR)
    broker = _Broker(
        {
            "listeners": {"default": {"type": "tcp", "bind": address}},
            "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
        }
    )
    await broker.start()
    try:
        yield f"mqtt://{address}"
    finally:
        await broker.shutdown()


async def _serve(port: int) -> None:
    async with embedded_broker(port):
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1])))
