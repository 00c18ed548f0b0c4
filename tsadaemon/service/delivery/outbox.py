"""Sends each revision to its outputs, and keeps it on disk until they all have it.

A webhook is known by its URL, so one whose URL is corrected is a new output. When an output leaves the
configuration, each of its undelivered messages passes to the outputs of that kind that were added after the
message was queued. A message with no such successor is kept and reported for a day, and then given up.
"""

import asyncio
import sqlite3
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import msgspec
import structlog

from tsadaemon.assess.message import EventMessage, Forecast
from tsadaemon.service.delivery.output_queue import OutputQueue
from tsadaemon.service.outputs.base import Output
from tsadaemon.service.outputs.entry import OutboxEntry, aged
from tsadaemon.service.store import changes
from tsadaemon.service.store.writer import Writer
from tsadaemon.words import listed

KEEP_STRANDED_S = 86_400.0
_MOST_REPEATS = 3  # so that a connection that keeps failing does not repeat an alarm for ever

log = structlog.get_logger()


class Outbox:
    def __init__(self, store: Writer, outputs: Sequence[Output]) -> None:
        """Takes up what earlier runs left on disk, as soon as the store can be read."""
        self.queues: dict[str, OutputQueue] = {}
        self.dropped = 0  # messages that were given up
        self._store = store
        self._last_key = 0
        self._added_after: dict[str, int] | None = None  # by output, the last key before it was configured
        self._stranded: dict[tuple[str, int], OutboxEntry] = {}  # by removed output and key
        self._give_up_timer: asyncio.TimerHandle | None = None
        self._timed: set[tuple[str, int]] = set()  # what was stranded when that timer was started
        self.use(outputs)
        store.submit(partial(_close_interrupted, outputs=outputs))
        self._load()

    def use(self, outputs: Sequence[Output]) -> None:
        """Change the outputs. One that stays keeps its queue."""
        previous, self.queues = self.queues, {}
        for output in outputs:
            queue = previous.pop(output.name, None) or OutputQueue(output, self._settle)
            queue.output, self.queues[output.name] = output, queue
        for name, queue in previous.items():
            self._stranded |= {(name, key): entry for key, entry in queue.waiting.items()}
            queue.close()
        self._hand_over()

    def post(
        self, message: EventMessage, alarm: bool, run: str | None, forecast: Forecast | None, final: bool
    ) -> None:
        """Send first and store second: no alarm waits for the disk."""
        self._last_key = max(time.time_ns(), self._last_key + 1)
        entry = OutboxEntry(self._last_key, message, alarm, run)
        outputs = [name for name, queue in self.queues.items() if queue.output.wants(entry)]
        for name in outputs:
            self.queues[name].post(replace(entry))
        add = partial(changes.add_revision, entry=entry, outputs=outputs, forecast=forecast, final=final)
        self._store.submit(add, message)

    def retry_now(self) -> None:
        for queue in self.queues.values():
            queue.retry_now()

    def send_again(self, *names: str) -> None:
        """Queue what these outputs took lately, for a receiver that may have died before it saved them."""
        for name in names:
            for entry in self.queues[name].take_recent():
                if entry.repeats < _MOST_REPEATS:
                    self._enqueue(replace(entry, repeats=entry.repeats + 1), [name])

    def problem(self, now_s: float) -> str | None:
        if not self._stranded:
            return None
        names = sorted({name for name, _ in self._stranded})
        return (
            f"Messages for {listed(names)} are undelivered, and it is no longer configured "
            f"({len(self._stranded)} waiting): put it back or add a successor within a day"
        )

    async def close(self, timeout_s: float) -> None:
        """Wait that long for the messages in flight. The rest stay on disk for the next start."""
        deadline_s = time.monotonic() + timeout_s
        while time.monotonic() < deadline_s and any(one.busy for one in self.queues.values()):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        for name, queue in self.queues.items():
            if queue.waiting:
                log.warning("messages wait for the next start", output=name, count=len(queue.waiting))
            queue.close()

    def _load(self) -> None:
        asyncio.wrap_future(self._store.submit(changes.stored_outbox)).add_done_callback(self._loaded)

    def _loaded(self, found: asyncio.Future[changes.StoredOutbox]) -> None:
        if found.cancelled():  # the store's queue overflowed
            self._load()
            return
        stored = found.result() or changes.StoredOutbox({}, {})
        self._stranded |= stored.entries
        self._last_key = max([self._last_key, *(key for _, key in stored.entries)])
        self._added_after = stored.added_after
        self._hand_over()

    def _hand_over(self) -> None:
        """Give each message that is in no queue to its own output, or else to that output's successors."""
        if self._added_after is None:
            return
        added_after = {name: self._added_after.get(name, self._last_key) for name in self.queues}
        self._added_after = added_after
        for (name, key), entry in sorted(self._stranded.items()):
            successors = [
                other
                for other, queue in self.queues.items()
                if _kind(other) == _kind(name) and key <= added_after[other] and queue.output.wants(entry)
            ]
            if name in self.queues:
                self.queues[name].post(self._stranded.pop((name, key)))
            elif successors:
                self._enqueue(self._stranded.pop((name, key)), successors)
                self._settle(name, entry, None)
                log.info("passed a message on", id=entry.message.id, removed=name, to=successors)
        self._store.submit(partial(changes.remember_outputs, added_after=added_after))
        if self._give_up_timer and self._stranded.keys() != self._timed:
            self._give_up_timer.cancel()
            self._give_up_timer = None
        if self._stranded and not self._give_up_timer:
            self._timed = set(self._stranded)
            self._give_up_timer = asyncio.get_running_loop().call_later(KEEP_STRANDED_S, self._give_up)

    def _give_up(self) -> None:
        for (name, _), entry in self._stranded.items():
            self._settle(name, entry, "its output is no longer configured")
        self._stranded, self._give_up_timer = {}, None

    def _enqueue(self, entry: OutboxEntry, names: list[str]) -> None:
        self._store.submit(partial(changes.enqueue, entry=entry, outputs=names))
        for name in names:
            self.queues[name].post(replace(entry, refusals=0))

    def _settle(self, output: str, entry: OutboxEntry, given_up: str | None) -> None:
        if given_up:
            self.dropped += 1
            message = entry.message
            report = log.debug if message.test else log.error
            report("gave up a message", output=output, id=message.id, revision=message.revision, why=given_up)
        self._store.submit(partial(changes.settle, output=output, key=entry.key))


def _kind(output: str) -> str:
    return output.split()[0]


def _close_interrupted(database: sqlite3.Connection, outputs: Sequence[Output]) -> None:
    """Give an outcome to each event that a killed daemon left open. Its verdict and any alarm stand.

    The next number may already have been sent, if the kill came before its commit. It is used all the same:
    a consumer that has it drops this repeat, and keeps the newer verdict. With a higher number, the stored
    verdict would outrank that one, and could replace an instability with `stable`.
    """
    now_ns = time.time_ns()
    for key, (last, alarmed, run) in enumerate(changes.still_open(database), now_ns):
        reason = f"{last.reason.removesuffix('.')}; the outcome is unknown, because the daemon was cut off."
        message = msgspec.structs.replace(
            last, revision=last.revision + 1, outcome="unknown", reason=reason, latency_ms=None
        )
        entry = OutboxEntry(key, aged(message, now_ns), alarmed, run)
        names = [output.name for output in outputs if output.wants(entry)]
        changes.add_revision(database, entry, names, None, True)
        log.warning("closed an event that was left open", id=message.id)
