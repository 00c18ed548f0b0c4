"""What Mosquitto never does, from a scripted MQTT 5 broker."""

import asyncio
import contextlib

from tsadaemon.service.broker import link
from tsadaemon.service.broker.link import Link
from tsadaemon.service.config import BrokerSettings

CONNECT, SUBSCRIBE = 0x10, 0x82
ACCEPTED, GOODBYE = b"\x20\x03\x00\x00\x00", b"\xe0\x02\x00\x00"
GRANTED, NOT_AUTHORISED = b"\x00", b"\x87"


@contextlib.asynccontextmanager
async def linked(answers):
    """Each subscription gets the next answer: a reason code, and whatever is to follow it."""

    async def serve(reader, writer):
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError), contextlib.closing(writer):
            while True:
                kind, length = await reader.readexactly(2)
                body = await reader.readexactly(length)
                if kind == CONNECT:
                    writer.write(ACCEPTED)
                elif kind == SUBSCRIBE:
                    writer.write(b"\x90\x04" + body[:2] + b"\x00" + await answers.get())

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        broker = BrokerSettings(url=f"mqtt://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        ours = Link("live", broker, ["tsa/frames/#"], print, print, 1000)
        running = asyncio.create_task(ours.run())
        yield ours
        running.cancel()
        await asyncio.wait([running])


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def test_a_refused_subscription_is_said_and_asked_for_again(monkeypatch):
    monkeypatch.setattr(link, "RESUBSCRIBE_S", 0.05)
    answers = asyncio.Queue()
    async with linked(answers) as ours:
        answers.put_nowait(NOT_AUTHORISED)
        await until(ours.up.is_set)
        assert "refused a subscription to tsa/frames/#" in ours.problem
        answers.put_nowait(GRANTED)
        await until(lambda: ours.problem is None)
        assert ours.connections == 1


async def test_a_polite_goodbye_from_the_broker_is_followed_by_a_reconnection():
    answers = asyncio.Queue()
    answers.put_nowait(GRANTED + GOODBYE)
    answers.put_nowait(GRANTED)
    async with linked(answers) as ours:
        await until(lambda: ours.connections == 2 and ours.up.is_set())
        assert ours.problem is None
