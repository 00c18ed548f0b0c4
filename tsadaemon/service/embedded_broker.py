"""A small MQTT 3.1.1 broker for the demo and tests. It admits anyone, so it only ever binds loopback."""

import asyncio
import contextlib
import logging
import sys
from collections.abc import AsyncIterator

from amqtt.broker import Broker

from tsadaemon.service.addresses import free_port


@contextlib.asynccontextmanager
async def embedded_broker(port: int | None = None) -> AsyncIterator[str]:
    """Serve in this event loop, on a free port unless one is given, and yield the URL."""
    address = f"127.0.0.1:{port or free_port()}"
    # amqtt logs every client that leaves, or first tries MQTT 5, as an error.
    logging.getLogger("amqtt").setLevel(logging.CRITICAL)
    logging.getLogger("transitions").setLevel(logging.ERROR)
    broker = Broker(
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
