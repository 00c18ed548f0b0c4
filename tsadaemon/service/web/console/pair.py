"""Acknowledgements between the daemons of a redundant pair, through their broker.

Each daemon publishes its own acknowledgements at once. One with unacknowledged alarms also asks about them
every few seconds, so that it learns what it missed while it or the broker was down.
"""

import asyncio
import contextlib
from functools import partial
from typing import Annotated

import msgspec

from tsadaemon.assess.message import EventMessage, time_ns
from tsadaemon.frames.recording import NS
from tsadaemon.service.broker.link import unawaited
from tsadaemon.service.broker.topics import Topics
from tsadaemon.service.daemon import MAX_NOTE_CHARACTERS, Daemon
from tsadaemon.service.logs import Throttle
from tsadaemon.service.web.api import read_store
from tsadaemon.service.web.console.alarms import MOST_ALARMS, Alarms, causes_of
from tsadaemon.service.web.console.traces import Json

ASK_EVERY_S = 5.0
_SAME_MOMENT_NS = NS // 4  # two daemons that lose different frames make a revision a little apart

_Id = Annotated[str, msgspec.Meta(max_length=300)]


class _Question(msgspec.Struct, tag="question"):
    instance: str
    ids: Annotated[list[_Id], msgspec.Meta(max_length=2 * MOST_ALARMS)]


class _Acknowledgement(msgspec.Struct, tag="acknowledgement"):
    """It says what was on the screen, because two daemons may number their revisions differently."""

    instance: str
    id: _Id
    test: bool
    as_of_ns: int
    causes: set[str]
    time: Annotated[str, msgspec.Meta(pattern=r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z$")]
    note: Annotated[str, msgspec.Meta(max_length=MAX_NOTE_CHARACTERS)]


_decode = msgspec.json.Decoder(_Question | _Acknowledgement).decode


class Pair:
    def __init__(self, daemon: Daemon, alarms: Alarms, instance: str) -> None:
        self._daemon, self._alarms, self._instance = daemon, alarms, instance
        self._link, self._topic = daemon.intake.live_link, Topics(daemon.config.prefix).acknowledgements
        self._inbox: asyncio.Queue[_Question | _Acknowledgement] = asyncio.Queue(4 * MOST_ALARMS)
        self._log = Throttle("an acknowledgement was not shared")
        self._link.listen(self._topic, self._received)

    async def run(self) -> None:
        await asyncio.gather(self._ask(), self._serve())

    def tell(self, event_id: str) -> None:
        """Publish an event's acknowledgements, as if the other daemon had asked for them."""
        self._take(_Question(self._instance, [event_id]))

    def _received(self, payload: bytes) -> None:
        with contextlib.suppress(ValueError, RecursionError):
            if (message := _decode(payload)).instance != self._instance:
                self._take(message)

    def _take(self, message: _Question | _Acknowledgement) -> None:
        with contextlib.suppress(asyncio.QueueFull):  # it will be asked for again
            self._inbox.put_nowait(message)

    def _send(self, message: _Question | _Acknowledgement) -> None:
        unawaited(self._link.publish(self._topic, msgspec.json.encode(message), qos=0))

    async def _ask(self) -> None:
        while True:
            await asyncio.sleep(ASK_EVERY_S)
            if ids := self._alarms.unacknowledged:
                self._send(_Question(self._instance, ids))

    async def _serve(self) -> None:
        while message := await self._inbox.get():
            work = self._answer(message) if isinstance(message, _Question) else self._adopt(message)
            # A failing store may also cancel a change. The status says why, and we ask again.
            if failure := (await asyncio.gather(work, return_exceptions=True))[0]:
                self._log.warn(cause=repr(failure))

    async def _answer(self, question: _Question) -> None:
        unseen = self._alarms.unacknowledged if question.instance != self._instance else []
        for event_id in set(question.ids).difference(unseen):
            event, revisions = await self._stored(event_id)
            for one in event.get("acknowledgements", ()):
                seen = [revision for revision in revisions if revision.revision <= one["revision"]]
                causes = {cause for revision in seen for cause in causes_of(revision)}
                about = event_id, event["test"], _moment_ns(seen[-1]), causes
                self._send(_Acknowledgement(self._instance, *about, one["time"], one["note"]))

    async def _adopt(self, told: _Acknowledgement) -> None:
        event, revisions = await self._stored(told.id)
        if event.get("test") != told.test or any(
            one["time"] == told.time for one in event["acknowledgements"]
        ):
            return
        covered = 0
        for one in revisions:
            if _moment_ns(one) > told.as_of_ns + _SAME_MOMENT_NS or causes_of(one) - told.causes:
                break
            covered = one.revision
        if covered and await self._daemon.acknowledge(told.id, covered, told.note, told.time):
            self._alarms.acknowledge(told.id, covered)

    async def _stored(self, event_id: str) -> tuple[Json, list[EventMessage]]:
        event = await read_store(self._daemon, partial(self._daemon.history.event, event_id)) or {}
        return event, msgspec.convert(event.get("revisions", []), list[EventMessage])


def _moment_ns(revision: EventMessage) -> int:
    """What release 0.1.0 stored has no `as_of`, and goes by its causes alone."""
    return time_ns(revision.as_of) if revision.as_of else 0
