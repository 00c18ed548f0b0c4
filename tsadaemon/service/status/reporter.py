"""The daemon's status: retained on the broker, and in more detail over HTTP.

A broker that dies publishes no last will, and may come back with the last status that it saved. So a status
expires unless it is renewed. Only `stopped` and `lost` last.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import Literal

import msgspec
import structlog

from tsadaemon.assess.health import State
from tsadaemon.assess.message import iso_time
from tsadaemon.frames.recording import NS
from tsadaemon.service.broker.link import unawaited
from tsadaemon.service.broker.mqtt import Will
from tsadaemon.service.broker.topics import Topics
from tsadaemon.service.delivery.outbox import Outbox
from tsadaemon.service.host import systemd
from tsadaemon.service.intake.intake import Intake
from tsadaemon.service.outputs.base import Refused
from tsadaemon.service.status import diagnosis
from tsadaemon.service.status.problems import Problem, Problems

PERIOD_S = 1.0
HEARTBEAT_S = 5.0
VALID_S = 15

log = structlog.get_logger()


class Status(msgspec.Struct, kw_only=True, frozen=True):
    instance: str | None
    state: State | Literal["stopped", "lost"]
    reason: str
    time: str | None = None
    valid_until: str | None = None
    problems: dict[str, str] = {}
    pmus_reporting: int = 0
    pmus_missing: list[str] = []
    data_age_s: float | None = None
    snapshot_age_s: float | None = None
    adapt_command: str | None = None
    dropped: dict[str, int] = {}
    bundle: str | None = None


class StatusReporter:
    def __init__(
        self,
        intake: Intake,
        outbox: Outbox,
        others: dict[str, Callable[[float], str | None]],
        dropped: Callable[[], dict[str, int]],
    ) -> None:
        """`others` are further checks, by kind of problem. Each takes the time, and gives a cause or None."""
        self._intake, self._outbox, self._others, self._dropped = intake, outbox, others, dropped
        self._link = intake.live_link
        self._instance = intake.config.instance
        self._topic = Topics(intake.config.prefix).status(self._instance)
        self._problems = Problems()
        self._published: Status | None = None
        self._published_s = 0.0
        self._refusal: str | None = None
        self._stopped = False
        self.health = intake.live.pipeline.health(time.monotonic())
        self.current = self._examine(time.monotonic())
        lost = Status(instance=self._instance, state="lost", reason="The broker has lost the daemon.")
        self._link.will = Will(self._topic, msgspec.json.encode(lost))
        self._link.listen(self._topic, self._status_received)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(PERIOD_S)
            self.update()

    def update(self, announce: bool = False) -> None:
        now_s = time.monotonic()
        self.health = self._intake.live.health(now_s) or self.health
        before, self.current = self.current, self._examine(now_s)
        if _essentials(before) != _essentials(self.current) or announce:
            report = log.info if self.current.state == "running" else log.warning
            report("status", state=self.current.state, reason=self.current.reason)
        if before.reason != self.current.reason or announce:
            systemd.notify(status=f"{self.current.state}: {self.current.reason}")
        is_news = self._published is None or _essentials(self._published) != _essentials(self.current)
        if announce or (self._link.up.is_set() and (is_news or now_s - self._published_s > HEARTBEAT_S)):
            # A broker does not keep QoS 0 for an absent subscriber, whose queue must have room for alarms.
            self._publish(self.current, qos=1 if announce or is_news or self._refusal else 0)

    async def say_stopped(self, reason: str, timeout_s: float) -> bool:
        """Whether the broker took it."""
        self._stopped = True
        stopped = Status(
            instance=self._instance,
            state="stopped",
            reason=reason,
            time=iso_time(time.time_ns()),
            bundle=self.current.bundle,
        )
        answer = self._publish(stopped, qos=1)
        await asyncio.wait([answer], timeout=timeout_s)
        return answer.done() and not answer.exception()

    def _examine(self, now_s: float) -> Status:
        health, now_ns = self.health, time.time_ns()
        age_s = None if health.newest_ns is None else round((now_ns - health.newest_ns) / 1e9, 3)
        causes = {kind: ask(now_s) for kind, ask in self._others.items()} | {"status": self._refusal}
        present = [
            *diagnosis.of_intake(self._intake, now_s),
            *diagnosis.of_data(health, age_s, self._intake, now_s),
            *diagnosis.of_bundle(self._intake.live.pipeline.bundle),
            *diagnosis.of_delivery(self._outbox, now_s),
            *((kind, Problem(cause)) for kind, cause in causes.items() if cause),
        ]
        self._problems.update(dict(present), now_s)
        sentences = {kind: _sentence(problem.text) for kind, problem in self._problems.raised.items()}
        frames = {f"{reason} frames": count for reason, count in health.dropped.items()}
        return Status(
            instance=self._instance,
            state=self._problems.state,
            reason=" ".join(sentences.values()) or f"Watching {len(health.reporting)} PMUs.",
            time=iso_time(now_ns),
            valid_until=iso_time(now_ns + VALID_S * NS),
            problems=sentences,
            pmus_reporting=len(health.reporting),
            pmus_missing=health.missing,
            data_age_s=age_s,
            snapshot_age_s=self._intake.snapshot_age_s,
            adapt_command=health.adapt_command,
            dropped=self._dropped() | frames,
            bundle=self._intake.bundle_label,
        )

    def _publish(self, status: Status, qos: int) -> asyncio.Future[None]:
        self._published, self._published_s = status, time.monotonic()
        payload, expiry_s = msgspec.json.encode(status), VALID_S if status.valid_until else None
        answer = self._link.publish(self._topic, payload, qos=qos, retain=True, expiry_s=expiry_s)
        unawaited(answer)
        answer.add_done_callback(self._answered)
        return answer

    def _answered(self, answer: asyncio.Future[None]) -> None:
        error = None if answer.cancelled() else answer.exception()
        self._refusal = f"Cannot publish on {self._topic}: {error}" if isinstance(error, Refused) else None

    def _status_received(self, payload: bytes) -> None:
        """Publish again if a last will, or another daemon of this name, has overwritten the status."""
        with contextlib.suppress(ValueError, RecursionError):
            state = msgspec.json.decode(payload, type=Status).state
            if state in ("lost", "stopped") and not self._stopped:
                self._published = None


def _essentials(status: Status) -> tuple[object, ...]:
    return status.state, status.problems.keys(), status.bundle


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:].rstrip(".") + "."
