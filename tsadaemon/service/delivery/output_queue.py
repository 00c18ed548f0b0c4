"""One output's queue and its retries. Each output has its own, so a stalled one delays no other."""

import asyncio
import heapq
import time
from collections import deque
from collections.abc import Callable
from functools import partial

import msgspec

from tsadaemon.service import backoff
from tsadaemon.service.logs import Throttle
from tsadaemon.service.outputs.base import Output, Refused, Unreachable
from tsadaemon.service.outputs.entry import OutboxEntry, aged

MAX_WAITING = 10_000
STALLED_AFTER_S = 3.0
RECENT_S = 60.0  # longer than it takes to notice that a broker has died

# Called with the output's name, an entry that need not be kept, and why it was given up, if it was.
OnSettled = Callable[[str, OutboxEntry, str | None], None]


class OutputQueue:
    def __init__(self, output: Output, on_settled: OnSettled) -> None:
        self.output = output
        self.delivered = 0
        self.waiting: dict[int, OutboxEntry] = {}  # by key: all that is due, in flight or refused
        self._due: list[tuple[tuple[bool, bool, int], int]] = []  # a heap of ranks and keys
        self._in_flight: dict[asyncio.Future[None], float] = {}  # with the time each left
        self._refused: dict[int, asyncio.TimerHandle] = {}
        self._pause: asyncio.TimerHandle | None = None
        self._not_before_s = 0.0  # the end of a pause that the receiver asked for
        self._recent: deque[tuple[float, OutboxEntry]] = deque(maxlen=100)  # delivered, and when
        self._failures = 0
        self._error = ""
        self._on_settled = on_settled
        self._log = Throttle("delivery failed")

    def post(self, entry: OutboxEntry) -> None:
        if entry.key in self.waiting:
            return
        self.waiting[entry.key] = entry
        heapq.heappush(self._due, (entry.rank, entry.key))
        if len(self.waiting) > MAX_WAITING:
            self._shed()
        if entry.alarm:
            self._cut_pause_short()  # the receiver may be back, and an alarm is worth a try
        self._send_due()

    def retry_now(self) -> None:
        for key in list(self._refused):
            self._requeue(key)
        self._cut_pause_short()
        self._send_due()

    def take_recent(self) -> list[OutboxEntry]:
        """What was delivered in the last minute."""
        entries = [entry for at_s, entry in self._recent if time.monotonic() - at_s < RECENT_S]
        self._recent.clear()
        return entries

    def close(self) -> None:
        """Stop trying. What is undelivered stays in the outbox."""
        self.waiting.clear()
        for sending in list(self._in_flight):
            sending.cancel()

    @property
    def busy(self) -> bool:
        return bool(self._in_flight)

    def problem(self, now_s: float) -> str | None:
        stalled = now_s - next(iter(self._in_flight.values()), now_s) > STALLED_AFTER_S
        if not self.waiting or not (self._error or stalled):
            return None
        return f"{self.output.name}: {self._error or 'no answer'} ({len(self.waiting)} waiting)"

    def _send_due(self) -> None:
        while self._due and self._pause is None and len(self._in_flight) < self.output.window:
            entry = self.waiting.get(heapq.heappop(self._due)[1])
            if entry is not None:
                payload = msgspec.json.encode(aged(entry.message, time.time_ns()))
                sending = asyncio.ensure_future(self.output.send(entry, payload))
                self._in_flight[sending] = time.monotonic()
                sending.add_done_callback(partial(self._sent, entry))

    def _sent(self, entry: OutboxEntry, sending: asyncio.Future[None]) -> None:
        del self._in_flight[sending]
        if sending.cancelled():
            return
        if error := sending.exception():
            self._failed(entry, error)
        else:
            self.delivered += 1
            self._recent.append((time.monotonic(), entry))
            self._failures = 0
            self._error = self._error if self._refused else ""
            self._settle(entry)
        self._send_due()

    def _failed(self, entry: OutboxEntry, error: BaseException) -> None:
        loop = asyncio.get_running_loop()
        self._error = str(error) if isinstance(error, Refused | Unreachable) else type(error).__name__
        self._log.warn(output=self.output.name, cause=self._error, id=entry.message.id)
        if isinstance(error, Refused):
            entry.refusals += 1
            wait_s = backoff.delay_s(entry.refusals, 0.5, 60)
            self._refused[entry.key] = loop.call_later(wait_s, self._requeue, entry.key)
            return
        heapq.heappush(self._due, (entry.rank, entry.key))
        if self._pause is None:
            self._failures += 1
            asked_s = error.retry_after_s if isinstance(error, Unreachable) else 0.0
            self._not_before_s = time.monotonic() + asked_s
            wait_s = max(asked_s, backoff.delay_s(self._failures, 0.25, 15))
            self._pause = loop.call_later(wait_s, self._resume)

    def _requeue(self, key: int) -> None:
        self._refused.pop(key).cancel()
        if entry := self.waiting.get(key):
            heapq.heappush(self._due, (entry.rank, key))
            self._send_due()

    def _resume(self) -> None:
        self._pause = None
        self._send_due()

    def _cut_pause_short(self) -> None:
        if self._pause and time.monotonic() >= self._not_before_s:
            self._pause.cancel()
            self._pause = None

    def _shed(self) -> None:
        """Give up a hundredth of the queue: tests first, alarms last, and of each kind the oldest."""
        by_worth = sorted(self.waiting.values(), key=lambda one: (not one.message.test, one.alarm, one.key))
        for entry in by_worth[: max(MAX_WAITING // 100, 1)]:
            self._settle(entry, "the queue is full")
        self._due = sorted((rank, key) for rank, key in self._due if key in self.waiting)

    def _settle(self, entry: OutboxEntry, given_up: str | None = None) -> None:
        self.waiting.pop(entry.key, None)
        self._on_settled(self.output.name, entry, given_up)
