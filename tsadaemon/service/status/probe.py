"""A message to ourselves through the broker, which shows when its access rules discard messages silently."""

import asyncio
import contextlib
import secrets
import time

import msgspec

from tsadaemon.service.broker.link import Link, unawaited

PERIOD_S = 2.0
LOST_AFTER_S = 5.0


class _Ping(msgspec.Struct):
    sender: str
    sent_s: float


class Probe:
    def __init__(self, link: Link, topic: str) -> None:
        self.round_trip_s: float | None = None
        self._link, self._topic = link, topic
        self._sender = secrets.token_hex(8)
        self._unanswered_since_s: float | None = None
        self._other_daemon_s = -float("inf")
        link.listen(topic, self._received)

    async def run(self) -> None:
        while True:
            if not self._link.up.is_set():
                self._unanswered_since_s = self.round_trip_s = None
                await self._link.up.wait()
            ping = _Ping(self._sender, time.monotonic())
            self._unanswered_since_s = self._unanswered_since_s or ping.sent_s
            unawaited(self._link.publish(self._topic, msgspec.json.encode(ping), qos=0))
            await asyncio.sleep(PERIOD_S)

    def problem(self, now_s: float) -> str | None:
        if now_s - (self._unanswered_since_s or now_s) > LOST_AFTER_S:
            return (
                f"a probe on {self._topic} does not come back, so frames and alarms may not be getting "
                "through either; check the broker's access rules and its load"
            )
        if now_s - self._other_daemon_s < LOST_AFTER_S:
            return "another daemon has the same instance name and overwrites this status; give each its own"
        return None

    def _received(self, payload: bytes) -> None:
        with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            ping = msgspec.json.decode(payload, type=_Ping)
            if ping.sender == self._sender:
                self._unanswered_since_s, self.round_trip_s = None, time.monotonic() - ping.sent_s
            else:
                self._other_daemon_s = time.monotonic()
