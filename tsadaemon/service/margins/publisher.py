"""Publishes each result on the broker, stores it in the history, and tells webhooks when the state changes.

Margins use the test runs' connection, for three reasons. No alarm queues behind them. A broker that hangs up
on a forbidden topic does not cut off the live frames. And a connection has only one last will: the live one
has the status's, which leaves this one to say that the margins are `unknown`.
"""

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from functools import partial

import msgspec
import structlog

from tsadaemon.assess.message import iso_time, time_ns
from tsadaemon.frames.recording import NS
from tsadaemon.service import backoff
from tsadaemon.service.broker.link import Link, unawaited
from tsadaemon.service.broker.mqtt import Will
from tsadaemon.service.broker.topics import Topics
from tsadaemon.service.config import Config
from tsadaemon.service.logs import Throttle
from tsadaemon.service.outputs.base import Output, Refused, Unreachable
from tsadaemon.service.outputs.webhook import Webhook
from tsadaemon.service.store.margins import Point, add_point, is_worth_keeping
from tsadaemon.service.store.writer import Writer
from tsadaemon.stability.margins.message import Margins

_MOST_WAITING = 20  # changes of state, for one webhook; the oldest go first
_MOST_REFUSALS = 5

log = structlog.get_logger()


class Publisher:
    def __init__(self, config: Config, link: Link, store: Writer, last_state: str) -> None:
        """`last_state` is the last run's. If that was killed, its webhooks have yet to hear `unknown`."""
        self._last_state = last_state
        self._instance, self._link, self._store = config.instance, link, store
        self._topic = Topics(config.prefix).margins(config.instance)
        self._latest = Margins(instance=config.instance, state="unknown", reason="The daemon is starting.")
        self._is_on = config.margins.enabled
        self._stored: Point | None = None
        self._refusal: str | None = None
        self._hooks: dict[str, _WebhookSender] = {}
        lost = msgspec.structs.replace(self._latest, reason="The broker has lost the daemon.")
        link.will = Will(self._topic, msgspec.json.encode(lost))

    @property
    def current(self) -> Margins:
        """The last message, or `unknown` if it is past its `valid_until`."""
        until = self._latest.valid_until
        if until and time_ns(until) < time.time_ns():
            return Margins(instance=self._instance, state="unknown", reason="The margins are out of date.")
        return self._latest

    def use(self, config: Config, outputs: Sequence[Output]) -> None:
        self._is_on = config.margins.enabled
        previous, self._hooks = self._hooks, {}
        for output in outputs:
            if isinstance(output, Webhook) and output.settings.send == "margins":
                hook = (
                    previous.pop(output.name)
                    if output.name in previous
                    else _WebhookSender(output, self._last_state)
                )
                self._hooks[output.name], hook.webhook = hook, output
        for hook in previous.values():
            hook.close()
        self._last_state = "unknown"  # for a webhook that a reload adds

    def publish(self, margins: Margins, valid_s: int | None) -> asyncio.Future[None]:
        """With no `valid_s` the message stands until the next."""
        valid_until = iso_time(time.time_ns() + valid_s * NS) if valid_s else None
        margins = msgspec.structs.replace(margins, instance=self._instance, valid_until=valid_until)
        is_news, self._latest = margins.state != self._latest.state, margins
        if is_news:
            report = log.warning if margins.state == "insecure" else log.info
            report("margins", state=margins.state, why=margins.reason)
        elif not self._is_on:  # nothing is sent, so the site need not allow the topic
            self._refusal, answer = None, asyncio.Future[None]()
            answer.set_result(None)
            return answer
        payload = msgspec.json.encode(margins)
        # Only QoS 1 tells of a refusal. The rest go at 0, so as not to fill an absent subscriber's queue.
        answer = self._send(payload, int(is_news or not valid_s or self._refusal is not None), valid_s)
        for hook in self._hooks.values():
            hook.offer(margins, payload)
        self._keep(margins)
        return answer

    def repeat(self) -> None:
        """Publish again on connecting, since the last will may have replaced the retained message."""
        if self._is_on and (until := self._latest.valid_until):
            self._send(msgspec.json.encode(self._latest), 1, max((time_ns(until) - time.time_ns()) // NS, 1))

    def problem(self) -> str | None:
        return self._refusal or next(filter(None, (hook.problem for hook in self._hooks.values())), None)

    async def close(self, reason: str, timeout_s: float) -> bool:
        """Publish `unknown`. Returns whether the broker took it, in which case no last will is needed."""
        answer = self.publish(Margins(state="unknown", reason=reason), None)
        sending = [hook.sending for hook in self._hooks.values() if hook.sending]
        await asyncio.wait([answer, *sending], timeout=timeout_s)
        for hook in self._hooks.values():
            hook.close()
        return answer.done() and not answer.exception()

    def _send(self, payload: bytes, qos: int, expiry_s: int | None) -> asyncio.Future[None]:
        answer = self._link.publish(self._topic, payload, qos=qos, retain=True, expiry_s=expiry_s)
        unawaited(answer)
        if qos:
            answer.add_done_callback(self._answered)
        return answer

    def _answered(self, answer: asyncio.Future[None]) -> None:
        error = None if answer.cancelled() else answer.exception()
        self._refusal = f"Cannot publish on {self._topic}: {error}" if isinstance(error, Refused) else None

    def _keep(self, margins: Margins) -> None:
        point = Point(time.time(), margins.state, None, None, None)
        if (worst := margins.worst) and worst.cct_s is not None:
            times_ms = round(worst.cct_s * 1e3), round(worst.clearing_s * 1e3)
            point = Point(point.time_s, point.state, worst.name, *times_ms)
        if is_worth_keeping(point, self._stored):
            self._stored = point
            self._store.submit(partial(add_point, point=point))


class _WebhookSender:
    """Sends one webhook its changes of state, in order, until it takes them."""

    def __init__(self, webhook: Webhook, last_heard: str) -> None:
        self.webhook = webhook
        self.problem: str | None = None
        self.sending: asyncio.Task[None] | None = None
        self._state = last_heard
        self._waiting: deque[bytes] = deque(maxlen=_MOST_WAITING)
        self._log = Throttle("delivery failed")

    def offer(self, margins: Margins, payload: bytes) -> None:
        if margins.state == self._state or (margins.test and not self.webhook.settings.tests):
            return
        self._state = margins.state
        self._waiting.append(payload)
        if not self.sending or self.sending.done():
            self.sending = asyncio.create_task(self._send())

    def close(self) -> None:
        if self.sending:
            self.sending.cancel()

    async def _send(self) -> None:
        failures = 0
        while self._waiting:
            payload = self._waiting[0]
            try:
                await self.webhook.post(payload)
            except (Unreachable, Refused) as error:
                failures += 1
                self.problem = f"Margins are not getting to {self.webhook.name}: {error}"
                self._log.warn(output=self.webhook.name, cause=str(error))
                # One that the receiver keeps refusing must not hold back a newer state.
                if isinstance(error, Unreachable) or failures < _MOST_REFUSALS or len(self._waiting) == 1:
                    asked_s = error.retry_after_s if isinstance(error, Unreachable) else 0.0
                    await asyncio.sleep(max(asked_s, backoff.delay_s(failures, 0.25, 15)))
                    continue
            failures, self.problem = 0, None
            if self._waiting[0] is payload:
                self._waiting.popleft()
