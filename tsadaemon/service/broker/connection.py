"""One MQTT connection, which keeps within the limits that the broker states when it accepts it.

| The broker's limit            | What is done                                              |
| Receive Maximum               | Further messages wait here, in order                      |
| Maximum Packet Size           | A larger message is refused here, with both sizes         |
| Maximum QoS, Retain Available | Messages go at QoS 0 or unretained; `shortfall` says so   |
| Server Keep Alive             | Pings are that frequent                                   |
| No wildcards, or no `$share/` | Such a filter is refused here, with the cause             |

A broker disconnects a client that breaks any of them. `mqtt.connect` opens a connection.
"""

import array
import asyncio
import fcntl
import itertools
import socket
import termios
import time
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import mqtt5

from tsadaemon.service.broker import packets
from tsadaemon.service.broker.splitter import Inbox, PacketSplitter
from tsadaemon.service.outputs.base import Refused, Unreachable
from tsadaemon.words import in_plain_words

KEEPALIVE_S = 10
ANSWER_TIMEOUT_S = 60.0
OVERTAKEN_AFTER_S = 2.0  # an acknowledgement is lost if a ping that left this much later is answered first
_SILENT_PINGS = 3
_READ_BYTES = 2**16  # bounds how long one read keeps the event loop from its other work
_MOST_IN_FLIGHT = 20  # also where the broker states no limit, as in MQTT 3.1.1
_NOT_AUTHORIZED = 0x87


class BrokerError(Unreachable):
    """The connection could not be made, or has ended. The text says why, and what to look at."""


class _Unsent(NamedTuple):
    packet: bytes
    packet_id: int | None  # None at QoS 0
    done: asyncio.Future[None]


class Connection(asyncio.BufferedProtocol):
    def __init__(self, url: str, version_5: bool) -> None:
        self.version_5 = version_5
        self.limits = mqtt5.ConnAckPacket()
        self._loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[str] = self._loop.create_future()  # with the cause
        self._url = url
        self._splitter = PacketSplitter(self._received, self._acknowledge, version_5)
        self._buffer = memoryview(bytearray(_READ_BYTES))
        self._accepted: asyncio.Future[mqtt5.ConnAckPacket | None] = self._loop.create_future()
        self._ids = itertools.cycle(range(1, 2**16))
        self._unsent: deque[_Unsent] = deque()
        self._in_flight: dict[int, tuple[asyncio.Future[None], float]] = {}  # by id, with when it left
        self._requests: dict[int, asyncio.Future[bytes]] = {}  # subscriptions and their ends, by id
        self._writable = asyncio.Event()
        self._writable.set()
        self._silent_pings = 0
        self._pinged_s = 0.0
        self._has_given_up = False  # on lost acknowledgements, since the last that came

    @property
    def confirms_delivery(self) -> bool:
        """Whether the broker says if it has refused a message. MQTT 3.1.1 and QoS 0 cannot."""
        return self.version_5 and int(self.limits.max_qos) > 0

    @property
    def shortfall(self) -> str | None:
        """What the broker lacks of what the daemon relies on, and the cost."""
        lacks = []
        if int(self.limits.max_qos) == 0:
            lacks.append("QoS 1, so an alarm may not reach its subscribers")
        if not self.limits.retain_available:
            lacks.append("retained messages, so a new subscriber is not told the status")
        return f"the broker at {self._url} refuses {', and '.join(lacks)}" if lacks else None

    async def greet(self, packet: mqtt5.ConnectPacket) -> mqtt5.ConnAckPacket | None:
        """The broker's answer, or None if it hung up."""
        self._write(packet)
        if answer := await self._accepted:
            self.limits = answer
            self._loop.call_later(self._ping_period_s, self._keep_alive)
        return answer

    def deliver_to(self, inbox: Inbox) -> None:
        self._splitter.inbox = inbox

    def publish(
        self, topic: str, payload: bytes, *, qos: int = 1, retain: bool = False, expiry_s: int | None = None
    ) -> asyncio.Future[None]:
        """Write a message to the socket now, unless too many await their answers. Messages keep their order.

        The future is done when the broker has accepted it, or at QoS 0 when it is written. It fails with
        Refused or BrokerError. Under MQTT 5, the broker discards a message that is `expiry_s` old.
        """
        qos = min(qos, int(self.limits.max_qos))
        packet_id = next(self._ids) if qos else None
        message = mqtt5.PublishPacket(
            topic,
            payload,
            qos=mqtt5.QoS(qos),
            retain=retain and self.limits.retain_available,
            packet_id=packet_id,
            message_expiry_interval=expiry_s,
        )
        packet, done = packets.write(message, self.version_5), self._loop.create_future()
        if self.ended.done():
            done.set_exception(BrokerError(self.ended.result()))
        elif too_large := self._too_large(packet):
            done.set_exception(Refused(too_large))
        else:
            self._unsent.append(_Unsent(packet, packet_id, done))
            self._send_unsent()
        return done

    async def stream(self, topic: str, payload: bytes) -> None:
        """Publish at QoS 0, and wait while the broker is slow to read."""
        await self.publish(topic, payload, qos=0)
        await asyncio.sleep(0)  # a sender that never waits must still let answers in
        await self._writable.wait()

    async def subscribe(self, filters: Sequence[str], qos: int = 0) -> None:
        """Raises Refused, naming the first filter that the broker would not take, after trying them all."""
        answers = await asyncio.gather(*(self._subscribe(one, qos) for one in filters))
        for topic_filter, cause in zip(filters, answers, strict=True):
            if cause:
                raise Refused(f"the broker refused a subscription to {topic_filter}: {cause}")

    async def unsubscribe(self, topic_filter: str) -> None:
        await self._request(mqtt5.UnsubscribePacket(next(self._ids), [topic_filter]))

    def unread_bytes(self) -> int:
        count = array.array("i", [0])
        if not self.ended.done() and self._socket.fileno() >= 0:
            fcntl.ioctl(self._socket.fileno(), termios.FIONREAD, count)
        return count[0]

    async def say_goodbye(self, timeout_s: float = 2.0) -> None:
        """Disconnect cleanly, so that the broker reads all that was sent and discards the last will."""
        self._write(mqtt5.DisconnectPacket())
        await asyncio.wait([self.ended], timeout=timeout_s)
        self.abort()

    def abort(self, cause: str = "it was closed") -> None:
        """Close the socket with no goodbye, so that the broker publishes the last will."""
        if self.ended.done():
            return
        self.ended.set_result(f"the connection to the broker at {self._url} was lost: {cause}")
        self._transport.abort()
        self._writable.set()
        if not self._accepted.done():
            self._accepted.set_result(None)
        waiting: list[asyncio.Future[Any]] = [*self._requests.values(), *(one.done for one in self._unsent)]
        for answer in waiting + [done for done, _ in self._in_flight.values()]:
            _fail(answer, BrokerError(self.ended.result()))
        self._unsent.clear()

    # asyncio calls these.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._socket = transport.get_extra_info("socket")

    def connection_lost(self, exc: Exception | None) -> None:
        self.abort((exc and in_plain_words(exc)) or "it closed the connection")

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._silent_pings = 0
        # A broker with Nagle's algorithm holds the next frames until TCP acknowledges these. Linux keeps
        # resetting this option.
        if hasattr(socket, "TCP_QUICKACK") and self._socket.fileno() >= 0:
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        try:
            self._splitter.feed(self._buffer[:nbytes].tobytes(), time.monotonic())
        except packets.MalformedPacket as error:
            self.abort(f"it sent what is not MQTT ({error})")

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def _received(self, data: bytes) -> None:
        match packets.read(data, self.version_5):
            case mqtt5.ConnAckPacket() as answer if not self._accepted.done():
                self._accepted.set_result(answer)
            case mqtt5.DisconnectPacket() as goodbye:
                self.abort(f"it gave the reason '{packets.in_words(int(goodbye.reason_code))}'")
            case packets.Acknowledgement(packet_id, codes) if packet_id in self._in_flight:
                (done, _), self._has_given_up = self._in_flight.pop(packet_id), False
                if cause := _refusal(codes):
                    _fail(done, Refused(f"the broker refused it: {cause}"))
                elif not done.done():
                    done.set_result(None)
                self._send_unsent()
            case packets.Acknowledgement(packet_id, codes):
                if (request := self._requests.get(packet_id)) and not request.done():
                    request.set_result(codes)
            case None:  # the answer to a ping
                self._give_up_overtaken()

    def _give_up_overtaken(self) -> None:
        """Mosquitto drops acknowledgements along with frames while its queue to a client is full.

        Their messages fail, so that they are sent again and hold back no others. If that is not answered
        either, `ANSWER_TIMEOUT_S` ends the connection.
        """
        if self._has_given_up or self.unread_bytes() >= _READ_BYTES // 2:  # they may be in the backlog
            return
        for packet_id, (done, sent_s) in list(self._in_flight.items()):
            if sent_s < self._pinged_s - OVERTAKEN_AFTER_S:
                self._has_given_up = True
                del self._in_flight[packet_id]
                _fail(done, BrokerError("the broker did not acknowledge it, and may be overloaded"))
        self._send_unsent()

    def _acknowledge(self, packet_id: int) -> None:
        self._write(mqtt5.PubAckPacket(packet_id))

    def _write(self, packet: packets.Outgoing) -> None:
        if not self._transport.is_closing():
            self._transport.write(packets.write(packet, self.version_5))

    def _send_unsent(self) -> None:
        most = min(self.limits.receive_max, _MOST_IN_FLIGHT)
        while self._unsent and not self._transport.is_closing():
            if self._unsent[0].packet_id and len(self._in_flight) >= most:
                return
            packet, packet_id, done = self._unsent.popleft()
            self._transport.write(packet)
            if packet_id:
                self._in_flight[packet_id] = done, time.monotonic()
            elif not done.done():
                done.set_result(None)

    def _too_large(self, packet: bytes) -> str | None:
        most = self.limits.max_packet_size
        if most is None or len(packet) <= most:
            return None
        return f"a packet of {len(packet):,} bytes is over the broker's Maximum Packet Size of {most:,}"

    async def _subscribe(self, topic_filter: str, qos: int) -> str | None:
        """Why it was refused, if it was."""
        if not self.limits.wildcard_subscription_available and {"+", "#"} & set(topic_filter):
            return "it allows no wildcards"
        if not self.limits.shared_subscription_available and topic_filter.startswith("$share/"):
            return "it allows no shared subscriptions"
        # The retain flag must mark only what the broker had stored, as it does in MQTT 3.1.1.
        wanted = mqtt5.TopicFilter(topic_filter, max_qos=mqtt5.QoS(qos), retain_as_published=False)
        packet = mqtt5.SubscribePacket(next(self._ids), [wanted])
        return self._too_large(packet.write()) or _refusal(await self._request(packet))

    async def _request(self, packet: mqtt5.SubscribePacket | mqtt5.UnsubscribePacket) -> bytes:
        if not self.ended.done():
            self._write(packet)
            self._requests[packet.packet_id] = self._loop.create_future()
            try:
                async with asyncio.timeout(ANSWER_TIMEOUT_S):
                    return await self._requests[packet.packet_id]
            except TimeoutError:
                self.abort("it does not answer a subscription")
            finally:
                del self._requests[packet.packet_id]
        raise BrokerError(self.ended.result())

    @property
    def _ping_period_s(self) -> float:
        return min(self.limits.server_keep_alive or KEEPALIVE_S, KEEPALIVE_S) / 2

    def _keep_alive(self) -> None:
        """Silence is counted in pings, not seconds, so that a pause of this process does not count."""
        oldest_s = min((sent_s for _, sent_s in self._in_flight.values()), default=time.monotonic())
        if self._silent_pings >= _SILENT_PINGS:
            self.abort("it does not answer pings")
        elif time.monotonic() - oldest_s > ANSWER_TIMEOUT_S:
            self.abort("it does not acknowledge messages")
        elif not self.ended.done():
            self._silent_pings, self._pinged_s = self._silent_pings + 1, time.monotonic()
            self._write(mqtt5.PingReqPacket())
            self._loop.call_later(self._ping_period_s, self._keep_alive)


def _refusal(codes: bytes) -> str | None:
    if not codes or codes[0] < packets.FIRST_FAILURE:
        return None
    # MQTT 3.1.1 has only the first of these codes.
    advice = "; check its access rules" if codes[0] in (packets.FIRST_FAILURE, _NOT_AUTHORIZED) else ""
    return packets.in_words(codes[0]) + advice


def _fail(answer: asyncio.Future[Any], error: Exception) -> None:
    if not answer.done():
        answer.set_exception(error)
