"""A connection to the broker that keeps coming back, and subscribes again when it does."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Sequence

import aiomqtt
import structlog

from tsadaemon.errors import InputError
from tsadaemon.service import backoff
from tsadaemon.service.broker import fast_receive
from tsadaemon.service.broker.mqtt import explain
from tsadaemon.service.broker.session import Session
from tsadaemon.service.config import BrokerSettings
from tsadaemon.service.logs import Throttle
from tsadaemon.service.outputs.base import Refused, Unreachable

ECHO_TIMEOUT_S = 5.0
RESUBSCRIBE_S = 5.0  # after a refusal
_STEADY_AFTER_S = 5.0  # a connection that ends sooner counts as a failed attempt

log = structlog.get_logger()


class Link:
    def __init__(
        self,
        name: str,
        broker: BrokerSettings,
        filters: Sequence[str],
        on_message: fast_receive.OnMessage,
        on_oversized: Callable[[int], None],
        max_payload_bytes: int,
    ) -> None:
        self.will: aiomqtt.Will | None = None
        self.on_up: Callable[[], Awaitable[None]] | None = None
        self.on_down: Callable[[], None] | None = None
        self.up = asyncio.Event()  # connected and subscribed
        self.problem: str | None = f"not yet connected to the broker at {broker.url}"
        self.connections = 0
        self._name = name
        self._broker = broker
        self._filters = list(filters)
        self._on_message = on_message
        self._on_oversized = on_oversized
        self._max_payload_bytes = max_payload_bytes
        self._listeners: dict[str, Callable[[bytes], None]] = {}
        self._witnessed: str | None = None
        self._echoes: dict[bytes, asyncio.Event] = {}
        self._session: Session | None = None
        self._hurry = asyncio.Event()
        self._leaving = False
        self._log = Throttle("trouble with the broker")

    @property
    def protocol(self) -> str | None:
        if self._session is None:
            return None
        return "5" if self._session.has_reason_codes else "3.1.1"

    def listen(self, topic: str, handler: Callable[[bytes], None]) -> None:
        """Have one topic's messages go to `handler`. Call it before `run`."""
        self._listeners[topic] = handler

    def witness(self, topic: str) -> None:
        """MQTT 3.1.1 acknowledges a message that it discards, so there one on `topic` must also come back."""
        self._witnessed = topic
        self.listen(topic, lambda payload: self._echoes[payload].set() if payload in self._echoes else None)

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> asyncio.Future[None]:
        """Publish at once, with QoS 1. The future fails with Unreachable or Refused."""
        if self._session is None:
            failed = asyncio.get_running_loop().create_future()
            failed.set_exception(Unreachable("no connection to the broker"))
            return failed
        answer = self._session.send(topic, payload, retain)
        if topic != self._witnessed or self._session.has_reason_codes:
            return answer
        echo = self._echoes[payload] = asyncio.Event()
        return asyncio.ensure_future(self._came_back(answer, echo, payload))

    def unread_bytes(self) -> int:
        return self._session.unread_bytes() if self._session else 0

    def hurry(self) -> None:
        """Cut short the wait before the next attempt."""
        self._hurry.set()

    async def use_filters(self, filters: Sequence[str]) -> None:
        """Change the subscriptions without touching those that stay."""
        old, self._filters = self._filters, list(filters)
        if session := self._session:
            with contextlib.suppress(aiomqtt.MqttError):  # the next connection subscribes to them all
                await self._subscribe(session, [one for one in filters if one not in old])
                for dropped in set(old) - set(filters):
                    await session.unsubscribe(dropped)

    async def run(self) -> None:
        failures = 0
        while not self._leaving:
            began_s = time.monotonic()
            try:
                await self._serve(await Session.open(self._broker, self.will))
            except InputError as error:
                self.problem = str(error)
            except aiomqtt.MqttError as error:
                self.problem = explain(error, self._broker)
            except Exception as error:  # paho passes on whatever a broken stream makes it raise
                self.problem = f"the connection to the broker at {self._broker.url} failed: {error!r}"
            if not self._leaving:
                self._log.warn(link=self._name, cause=self.problem)
            failures = 1 if time.monotonic() - began_s > _STEADY_AFTER_S else failures + 1
            self._hurry.clear()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._hurry.wait(), backoff.delay_s(failures, 0.1, 5))

    async def say_goodbye(self) -> None:
        """Disconnect cleanly, so that the broker discards the last will."""
        self._leaving = True
        if self._session:
            with contextlib.suppress(aiomqtt.MqttError):
                await self._session.__aexit__(None, None, None)

    async def _serve(self, session: Session) -> None:
        try:
            fast_receive.attach(session, self._received, self._max_payload_bytes, self._on_oversized)
            self._session = session
            own = [topic for topic in self._listeners if topic != self._witnessed]
            if self._witnessed and not session.has_reason_codes:
                own.append(self._witnessed)
            if own:
                await session.subscribe([(topic, 0) for topic in own])
            self.connections += 1
            log.info("connected", link=self._name, broker=self._broker.url, mqtt=self.protocol)
            while True:
                if self.problem or not self.up.is_set():
                    await self._subscribe(session, self._filters)
                    if self.on_up and not (self.problem and self.up.is_set()):
                        await self.on_up()
                    self.up.set()
                await session.last(RESUBSCRIBE_S)
        finally:
            self.up.clear()
            self._session = None
            session.abandon()
            if self.on_down and not self._leaving:
                self.on_down()

    async def _subscribe(self, session: Session, filters: Sequence[str]) -> None:
        # At QoS 0: a frame that has to be sent again is too late to be of use.
        codes = await session.subscribe([(one, 0) for one in filters]) if filters else []
        refused = [
            one for one, code in zip(filters, codes, strict=True) if getattr(code, "is_failure", False)
        ]
        if refused:
            self.problem = f"the broker refused a subscription to {refused[0]}; check its access rules"
            self._log.warn(link=self._name, cause=self.problem)
        elif filters == self._filters:
            self.problem = None

    def _received(self, topic: str, payload: bytes, retained: bool, now_s: float) -> None:
        if topic in self._listeners:
            self._listeners[topic](payload)
        else:
            self._on_message(topic, payload, retained, now_s)

    async def _came_back(self, answer: Awaitable[None], echo: asyncio.Event, payload: bytes) -> None:
        try:
            await answer
            await asyncio.wait_for(echo.wait(), ECHO_TIMEOUT_S)
        except TimeoutError:
            raise Refused(
                "the broker took it but did not pass it back; check that its access rules let the daemon "
                f"write and read {self._witnessed}"
            ) from None
        finally:
            self._echoes.pop(payload, None)


def unawaited(answer: asyncio.Future[None]) -> None:
    """For a message whose failure needs no handling, as it will be sent or asked for again."""
    answer.add_done_callback(lambda done: done.cancelled() or done.exception())
