"""A connection to the broker that is made again whenever it ends, with its subscriptions."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Sequence

import structlog

from tsadaemon.errors import InputError
from tsadaemon.service import backoff
from tsadaemon.service.broker.connection import BrokerError, Connection
from tsadaemon.service.broker.mqtt import Will, connect
from tsadaemon.service.broker.splitter import Inbox, OnMessage
from tsadaemon.service.config import BrokerSettings
from tsadaemon.service.logs import Throttle
from tsadaemon.service.outputs.base import Refused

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
        on_message: OnMessage,
        on_oversized: Callable[[int], None],
        max_payload_bytes: int,
    ) -> None:
        self.will: Will | None = None
        self.on_up: Callable[[], Awaitable[None]] | None = None
        self.on_down: Callable[[], None] | None = None
        self.up = asyncio.Event()  # connected and subscribed
        self.problem: str | None = f"not yet connected to the broker at {broker.url}"
        self.connections = 0
        self._name = name
        self._broker = broker
        self._filters = list(filters)
        self._on_message = on_message
        self._inbox = Inbox(self._received, on_oversized, max_payload_bytes)
        self._listeners: dict[str, Callable[[bytes], None]] = {}
        self._echoed_topic: str | None = None
        self._echoes: dict[bytes, asyncio.Event] = {}
        self._connection: Connection | None = None
        self._hurry = asyncio.Event()
        self._leaving = False
        self._log = Throttle("trouble with the broker")

    @property
    def protocol(self) -> str | None:
        if self._connection is None:
            return None
        return "5" if self._connection.version_5 else "3.1.1"

    @property
    def shortfall(self) -> str | None:
        return self._connection.shortfall if self._connection else None

    def listen(self, topic: str, handler: Callable[[bytes], None]) -> None:
        """Have one topic's messages go to `handler`. Call it before `run`."""
        self._listeners[topic] = handler

    def confirm_by_echo(self, topic: str) -> None:
        """Where the broker cannot report a refusal, a message on `topic` counts only once it comes back."""
        self._echoed_topic = topic
        self.listen(topic, lambda payload: self._echoes[payload].set() if payload in self._echoes else None)

    def publish(
        self, topic: str, payload: bytes, *, qos: int = 1, retain: bool = False, expiry_s: int | None = None
    ) -> asyncio.Future[None]:
        """As `Connection.publish`. The future fails with Unreachable or Refused."""
        if self._connection is None:
            failed = asyncio.get_running_loop().create_future()
            failed.set_exception(BrokerError("no connection to the broker"))
            return failed
        answer = self._connection.publish(topic, payload, qos=qos, retain=retain, expiry_s=expiry_s)
        if topic != self._echoed_topic or self._connection.confirms_delivery:
            return answer
        echo = self._echoes[payload] = asyncio.Event()
        return asyncio.ensure_future(self._came_back(answer, echo, payload))

    def unread_bytes(self) -> int:
        return self._connection.unread_bytes() if self._connection else 0

    def hurry(self) -> None:
        """Cut short the wait before the next attempt."""
        self._hurry.set()

    async def use_filters(self, filters: Sequence[str]) -> None:
        """Change the subscriptions without touching those that stay."""
        old, self._filters = self._filters, list(filters)
        if connection := self._connection:
            with contextlib.suppress(BrokerError):  # the next connection subscribes to them all
                await self._subscribe(connection, [one for one in filters if one not in old])
                for dropped in set(old) - set(filters):
                    await connection.unsubscribe(dropped)

    async def run(self) -> None:
        failures = 0
        while not self._leaving:
            began_s = time.monotonic()
            try:
                await self._serve(await connect(self._broker, self.will))
            except (InputError, BrokerError) as error:
                self.problem = str(error)
            if not self._leaving:
                self._log.warn(link=self._name, cause=self.problem)
            failures = 1 if time.monotonic() - began_s > _STEADY_AFTER_S else failures + 1
            self._hurry.clear()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._hurry.wait(), backoff.delay_s(failures, 0.1, 5))

    async def say_goodbye(self) -> None:
        """Disconnect cleanly, so that the broker discards the last will."""
        self._leaving = True
        if self._connection:
            await self._connection.say_goodbye()

    async def _serve(self, connection: Connection) -> None:
        try:
            connection.deliver_to(self._inbox)
            self._connection = connection
            unneeded = self._echoed_topic if connection.confirms_delivery else None
            with contextlib.suppress(Refused):  # the probe and the echoes then fail, and say why
                await connection.subscribe([topic for topic in self._listeners if topic != unneeded])
            self.connections += 1
            log.info("connected", link=self._name, broker=self._broker.url, mqtt=self.protocol)
            while not connection.ended.done():
                if self.problem or not self.up.is_set():
                    await self._subscribe(connection, self._filters)
                    if self.on_up and not (self.problem and self.up.is_set()):
                        await self.on_up()
                    self.up.set()
                await asyncio.wait([connection.ended], timeout=RESUBSCRIBE_S)
            raise BrokerError(connection.ended.result())
        finally:
            self.up.clear()
            self._connection = None
            connection.abort()
            if self.on_down and not self._leaving:
                self.on_down()

    async def _subscribe(self, connection: Connection, filters: Sequence[str]) -> None:
        try:
            await connection.subscribe(filters)  # at QoS 0: a frame that has to be sent again is too late
        except Refused as error:
            self.problem = str(error)
            self._log.warn(link=self._name, cause=self.problem)
        else:
            if filters == self._filters:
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
                f"write and read {self._echoed_topic}"
            ) from None
        finally:
            self._echoes.pop(payload, None)


def unawaited(answer: asyncio.Future[None]) -> None:
    """For a message whose failure needs no handling, as it will be sent or asked for again."""
    answer.add_done_callback(lambda done: done.cancelled() or done.exception())
