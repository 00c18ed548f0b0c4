"""Test runs: each has a pipeline of its own, and all give way to the live stream."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from tsadaemon.bounded import remember
from tsadaemon.service.intake.counts import MessageCounts
from tsadaemon.service.intake.processor import StreamProcessor

IDLE_S = 5.0  # a run that is silent for this long has ended
IDLE_WHEN_FULL_S = 1.0
_NAME = re.compile(r"[^\x00-\x1f\x7f-\x9f]{1,64}")


class Mark(msgspec.Struct):
    """Sent by a replay, and answered once all its frames before this have been handled."""

    n: int = 0
    end: bool = False


@dataclass
class _Run:
    processor: StreamProcessor
    heard_s: float


class Runs:
    def __init__(
        self,
        prefix: str,
        limit: int,
        counts: MessageCounts,
        new_processor: Callable[[str], StreamProcessor],
        answer: Callable[[str, dict[str, object]], None],
    ) -> None:
        self.limit = limit
        self.shedding = False
        self._below = f"{prefix}/test/"
        self._counts, self._new_processor, self._answer = counts, new_processor, answer
        self._open: dict[str, _Run] = {}
        self._shed: dict[str, tuple[int, str]] = {}  # by run: how many messages, and why

    def __len__(self) -> int:
        return len(self._open)

    @property
    def filters(self) -> list[str]:
        return [f"{self._below}+/frames/#", f"{self._below}+/mark"]

    def receive(self, topic: str, payload: bytes, retained: bool, now_s: float) -> None:
        name, _, rest = topic.removeprefix(self._below).partition("/")
        if name not in self._open and not _NAME.fullmatch(name):
            self._counts.drop("malformed", "a test run's name has 1 to 64 printable characters", topic=topic)
        elif rest == "mark":
            if not retained:
                self._marked(name, payload)
        elif self.shedding:
            self._drop(name, "the daemon is overloaded, and the live stream comes first")
        elif run := self._open.get(name) or self._begin(name, now_s):
            run.heard_s = now_s
            run.processor.receive(topic, payload, retained, now_s)

    def tick(self, now_s: float) -> None:
        for name, run in list(self._open.items()):
            if now_s - run.heard_s > IDLE_S:
                self._end(name)
            else:
                run.processor.tick(now_s)

    def finish(self) -> None:
        for name in list(self._open):
            self._end(name)

    def _begin(self, name: str, now_s: float) -> _Run | None:
        if len(self._open) >= self.limit:
            idlest = min(self._open, key=lambda other: self._open[other].heard_s)
            if now_s - self._open[idlest].heard_s < IDLE_WHEN_FULL_S:
                self._drop(name, f"more than {self.limit} test runs at once (limits.test_runs)")
                return None
            self._end(idlest)
        run = self._open[name] = _Run(self._new_processor(name), now_s)
        return run

    def _end(self, name: str) -> None:
        if run := self._open.pop(name, None):
            run.processor.finish()

    def _drop(self, name: str, why: str) -> None:
        self._counts.drop("shed", why, run=name)
        remember(self._shed, name, (self._shed.get(name, (0, why))[0] + 1, why))

    def _marked(self, name: str, payload: bytes) -> None:
        try:
            mark = msgspec.json.decode(payload, type=Mark)
        except (ValueError, RecursionError) as error:
            self._counts.drop("malformed", f"not a mark: {error}", run=name)
            return
        answer: dict[str, object] = {"n": mark.n, "end": mark.end}
        if name in self._shed:
            answer["dropped"], answer["reason"] = self._shed[name]
        if mark.end:
            self._end(name)
            self._shed.pop(name, None)
        self._answer(name, answer)
