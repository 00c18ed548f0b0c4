"""A replay's side of the broker: test runs, and the marks by which it keeps pace with the daemon.

A mark follows a run's frames, and the daemon answers it once it has dealt with them. So a replay that
waits for its marks never has more than a few messages queued at the broker, ahead of live frames.
"""

import asyncio
import contextlib
import math
import secrets
import sys
from collections.abc import AsyncIterator, Callable, Iterator

import msgspec

from tsadaemon.assess.message import EventMessage
from tsadaemon.formats.msgpack import encode
from tsadaemon.frames.frame import Frame
from tsadaemon.service.broker.connection import BrokerError, Connection
from tsadaemon.service.broker.mqtt import connected
from tsadaemon.service.broker.splitter import Inbox
from tsadaemon.service.broker.topics import Topics
from tsadaemon.service.config import Config

FRAMES_A_MESSAGE = 400
_FRAMES_A_MARK = 800
_MARKS_AHEAD = 2
_PATIENCE_S = 30.0
_ASK_EVERY_S = 0.5


class Marked(msgspec.Struct):
    """A daemon's answer to a mark."""

    n: int
    instance: str | None = None
    bundle: str | None = None
    dropped: int = 0  # messages of this run that it shed
    reason: str = ""


class DaemonSilent(Exception):
    """A daemon that had answered no longer does."""


class Link:
    def __init__(self, client: Connection, prefix: str, patience_s: float) -> None:
        self.client, self.prefix, self.patience_s = client, prefix, patience_s
        self.daemons: dict[str | None, str | None] = {}  # instance: bundle, in the order that they answered
        self.handlers: dict[str, Callable[[bytes], None]] = {}  # by topic
        self.on_other: Callable[[str, bytes, bool], None] = lambda topic, payload, retained: None
        self._news = asyncio.Event()
        client.deliver_to(Inbox(self._receive))
        client.ended.add_done_callback(lambda _: self._news.set())

    def _receive(self, topic: str, payload: bytes, retained: bool, now_s: float) -> None:
        handler = self.handlers.get(topic)
        with contextlib.suppress(ValueError, RecursionError):  # then it was not a daemon's
            if handler and not retained:
                handler(payload)
            else:
                self.on_other(topic, payload, retained)
        self._news.set()

    async def until(self, condition: Callable[[], object], timeout_s: float) -> bool:
        """Whether messages made the condition true in time."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while not condition() and not self.client.ended.done():
                    self._news.clear()
                    await self._news.wait()
        if self.client.ended.done():
            raise BrokerError(self.client.ended.result())
        return bool(condition())

    async def find_daemon(self, timeout_s: float, instance: str | None = None) -> bool:
        """Whether a daemon answers: the one called `instance`, if that is given.

        The question is repeated, since a daemon that is still connecting does not get it.
        """

        def has_answered() -> bool:
            return instance in self.daemons if instance else bool(self.daemons)

        tries = math.ceil(timeout_s / _ASK_EVERY_S)
        with self.run("probe") as run:
            for _ in range(tries):
                await run.mark(end=True)
                if await self.until(has_answered, timeout_s / tries):
                    return True
        return False

    @contextlib.contextmanager
    def run(self, kind: str) -> Iterator["Run"]:
        run = Run(self, f"{kind}-{secrets.token_hex(6)}")
        try:
            yield run
        finally:
            del self.handlers[run.topics.events], self.handlers[run.topics.marked]

    def absent_daemon(self, broker_url: str) -> str:
        return (
            f"no daemon answers under {self.prefix}/test/ at {broker_url}. Start `tsadaemon run` with this "
            f"broker and prefix, and check that the broker lets this user read and write {self.prefix}/test/#"
        )

    def warn_of_other_bundles(self, label: str) -> None:
        for theirs in set(self.daemons.values()) - {label}:
            print(
                f"note: the daemon's bundle is {theirs or 'none'}, and this one is {label}", file=sys.stderr
            )


class Run:
    """Frames for one of the daemon's test pipelines, and its answers."""

    def __init__(self, link: Link, name: str) -> None:
        self.link, self.name, self.topics = link, name, Topics(link.prefix, name)
        self.frames_topic = f"{self.topics.frames}/replay"
        self.messages: list[EventMessage] = []
        self.on_message: Callable[[EventMessage], None] = lambda _: None
        self.frames_sent = 0
        self.shed: str | None = None  # why the daemon dropped some of this run
        self._marks_sent = self._unmarked_frames = 0
        self._answered: dict[str | None, int] = {}
        self._seen: set[tuple[str | None, str, int]] = set()
        link.handlers |= {self.topics.events: self.take_event, self.topics.marked: self._take_answer}

    async def send(self, frames: list[Frame]) -> None:
        """Publish, and wait while a daemon is behind."""
        for start in range(0, len(frames), FRAMES_A_MESSAGE):
            await self.link.client.stream(self.frames_topic, encode(frames[start : start + FRAMES_A_MESSAGE]))
        self.frames_sent += len(frames)
        self._unmarked_frames += len(frames)
        if self._unmarked_frames >= _FRAMES_A_MARK:
            await self.mark()
            await self._answered_up_to(self._marks_sent - _MARKS_AHEAD + 1)

    async def end(self) -> None:
        """Have the daemon settle what is open, and wait for all that it has to say."""
        await self.mark(end=True)
        await self._answered_up_to(self._marks_sent)

    async def mark(self, end: bool = False) -> None:
        self._marks_sent += 1
        self._unmarked_frames = 0
        await self.link.client.stream(
            self.topics.mark, msgspec.json.encode({"n": self._marks_sent, "end": end})
        )

    def take_event(self, payload: bytes) -> None:
        message = msgspec.json.decode(payload, type=EventMessage)
        identity = (message.instance, message.id, message.revision)
        if message.test and identity not in self._seen:
            self._seen.add(identity)
            self.messages.append(message)
            self.on_message(message)

    def _take_answer(self, payload: bytes) -> None:
        answer = msgspec.json.decode(payload, type=Marked)
        self.link.daemons[answer.instance] = answer.bundle
        self._answered[answer.instance] = answer.n
        if answer.dropped:
            self.shed = answer.reason or "it was overloaded"

    async def _answered_up_to(self, mark: int) -> None:
        def behind() -> list[str | None]:
            return [daemon for daemon in self.link.daemons if self._answered.get(daemon, 0) < mark]

        if not await self.link.until(lambda: not behind(), self.link.patience_s):
            raise DaemonSilent(
                f"the daemon stopped answering: nothing from it for {self.link.patience_s:g} s"
            )


@contextlib.asynccontextmanager
async def open_link(config: Config) -> AsyncIterator[Link]:
    async with connected(config.broker) as client:
        link, every_run = Link(client, config.prefix, _PATIENCE_S), Topics(config.prefix, "+")
        await client.subscribe([every_run.events, every_run.marked], qos=1)
        yield link
