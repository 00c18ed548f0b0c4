"""Delivers to one output, at least once. Each output has its own, so a stalled one delays no other."""

import asyncio
import heapq
import time
from collections.abc import Callable
from functools import partial

import msgspec

from tsadaemon.service import backoff
from tsadaemon.service.logs import Throttle
from tsadaemon.service.outputs.base import Output, Refused, Unreachable
from tsadaemon.service.outputs.parcel import Parcel, aged

MAX_WAITING = 10_000
STALLED_AFTER_S = 3.0


class Courier:
    def __init__(self, output: Output, on_settled: Callable[[str, Parcel], None]) -> None:
        """`on_settled` hears of each parcel that needs keeping no longer."""
        self.output = output
        self.delivered = 0
        self.dropped = 0
        self.waiting: dict[int, Parcel] = {}  # everything undelivered, wherever it is below
        self._due: list[tuple[tuple[bool, bool, int], int]] = []  # a heap of ranks and keys
        self._in_flight: dict[asyncio.Future[None], float] = {}  # with the time each left
        self._refused: dict[int, asyncio.TimerHandle] = {}
        self._pause: asyncio.TimerHandle | None = None
        self._failures = 0
        self._error = ""
        self._on_settled = on_settled
        self._log = Throttle("delivery failed")

    def post(self, parcel: Parcel) -> None:
        if parcel.key in self.waiting:
            return
        self.waiting[parcel.key] = parcel
        heapq.heappush(self._due, (parcel.rank, parcel.key))
        if len(self.waiting) > MAX_WAITING:
            self._shed()
        if parcel.alarm:
            self._end_pause()  # the receiver may be back, and an alarm is worth a try
        self._pump()

    def retry_now(self) -> None:
        for key in list(self._refused):
            self._requeue(key)
        self._end_pause()
        self._pump()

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

    def _pump(self) -> None:
        while self._due and self._pause is None and len(self._in_flight) < self.output.window:
            parcel = self.waiting.get(heapq.heappop(self._due)[1])
            if parcel is not None:
                payload = msgspec.json.encode(aged(parcel.message, time.time_ns()))
                sending = asyncio.ensure_future(self.output.send(parcel, payload))
                self._in_flight[sending] = time.monotonic()
                sending.add_done_callback(partial(self._sent, parcel))

    def _sent(self, parcel: Parcel, sending: asyncio.Future[None]) -> None:
        del self._in_flight[sending]
        if sending.cancelled():
            return
        if error := sending.exception():
            self._failed(parcel, error)
        else:
            self.delivered += 1
            self._failures = 0
            self._error = self._error if self._refused else ""
            self._settle(parcel)
        self._pump()

    def _failed(self, parcel: Parcel, error: BaseException) -> None:
        loop = asyncio.get_running_loop()
        self._error = str(error) if isinstance(error, Refused | Unreachable) else type(error).__name__
        self._log.warn(output=self.output.name, cause=self._error, id=parcel.message.id)
        if isinstance(error, Refused):
            parcel.refusals += 1
            wait_s = backoff.delay_s(parcel.refusals, 0.5, 60)
            self._refused[parcel.key] = loop.call_later(wait_s, self._requeue, parcel.key)
            return
        heapq.heappush(self._due, (parcel.rank, parcel.key))
        if self._pause is None:
            self._failures += 1
            self._pause = loop.call_later(backoff.delay_s(self._failures, 0.25, 15), self._resume)

    def _requeue(self, key: int) -> None:
        self._refused.pop(key).cancel()
        if parcel := self.waiting.get(key):
            heapq.heappush(self._due, (parcel.rank, key))
            self._pump()

    def _resume(self) -> None:
        self._end_pause()
        self._pump()

    def _end_pause(self) -> None:
        if self._pause:
            self._pause.cancel()
            self._pause = None

    def _shed(self) -> None:
        """Give up a hundredth of the queue: tests first, alarms last, and of each kind the oldest."""
        by_worth = sorted(self.waiting.values(), key=lambda one: (not one.message.test, one.alarm, one.key))
        for parcel in by_worth[: max(MAX_WAITING // 100, 1)]:
            self.dropped += 1
            self._settle(parcel)
        self._due = sorted(entry for entry in self._due if entry[1] in self.waiting)

    def _settle(self, parcel: Parcel) -> None:
        self.waiting.pop(parcel.key, None)
        self._on_settled(self.output.name, parcel)
