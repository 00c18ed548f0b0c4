"""Takes many MQTT messages from one read of the socket.

paho reads every packet in three or more system calls and aiomqtt then queues it, which together cost far more
than aligning its frame. Here PUBLISH packets at QoS 0 are cut straight from the stream, and every other
packet is handed to paho, in order, as if it had read it itself.
"""

import socket
import time
from collections.abc import Callable
from typing import Any

import aiomqtt
from paho.mqtt.client import MQTTv5
from paho.mqtt.enums import MQTTErrorCode

from tsadaemon.formats.msgpack import MAX_PAYLOAD_BYTES

# Topic, payload, whether it was retained, and `time.monotonic()` at its arrival.
OnMessage = Callable[[str, bytes, bool, float], None]

_READ_BYTES = 2**16  # bounds how long one read keeps the event loop from its other work
_PUBLISH, _PUBLISH_QOS_0, _RETAIN = 0x30, (0x30, 0x31), 0x01
_ROOM_FOR_HEADERS = 2**17  # a topic of the greatest length, and as much again for properties


class MalformedPacket(Exception):
    """The stream cannot be followed any further."""


class PacketSplitter:
    """MQTT's framing, with no I/O."""

    def __init__(
        self,
        on_message: OnMessage,
        on_packet: Callable[[bytes], None],
        on_oversized: Callable[[int], None],
        max_payload_bytes: int,
        has_properties: bool,
    ) -> None:
        self._on_message, self._on_packet, self._on_oversized = on_message, on_packet, on_oversized
        self._max_payload_bytes = max_payload_bytes
        self._has_properties = has_properties
        self._unfinished = bytearray()
        self._needed = 0  # the length of the unfinished packet, where its header has said
        self._to_skip = 0

    def feed(self, data: bytes, now_s: float) -> None:
        if self._unfinished:
            self._unfinished += data
            if len(self._unfinished) < self._needed:
                return
            data, self._unfinished = bytes(self._unfinished), bytearray()
        at, size, self._needed = self._to_skip, len(data), 0
        on_message, limit = self._on_message, self._max_payload_bytes
        while at < size:
            try:
                length, body = _variable_integer(data, at + 1)
            except IndexError:
                break
            first, end = data[at], body + length
            if length > limit + _ROOM_FOR_HEADERS:
                if first & 0xF0 != _PUBLISH:
                    raise MalformedPacket
                self._on_oversized(length)
            elif end > size:
                self._needed = end - at
                break
            elif first in _PUBLISH_QOS_0:
                topic, start = self._topic(data, body, end)
                if end - start > limit:
                    self._on_oversized(end - start)
                else:
                    on_message(topic, data[start:end], first & _RETAIN == _RETAIN, now_s)
            else:
                self._on_packet(data[at:end])
            at = end
        self._to_skip = max(at - size, 0)
        self._unfinished += data[at:]

    def _topic(self, data: bytes, body: int, end: int) -> tuple[str, int]:
        """A PUBLISH packet's topic, and where its payload starts."""
        try:
            start = body + 2 + (data[body] << 8 | data[body + 1])
            topic = data[body + 2 : start].decode()
            if self._has_properties:
                length, properties = _variable_integer(data, start)
                start = properties + length
        except (IndexError, UnicodeDecodeError):
            raise MalformedPacket from None
        if start > end:
            raise MalformedPacket
        return topic, start


def _variable_integer(data: bytes, at: int) -> tuple[int, int]:
    """Seven bits a byte, lowest first, in up to four bytes. Returns the value and where it ends."""
    value = 0
    for shift in (0, 7, 14, 21):
        byte = data[at]
        value |= (byte & 0x7F) << shift
        at += 1
        if byte < 0x80:
            return value, at
    raise MalformedPacket


def attach(
    client: aiomqtt.Client,
    on_message: OnMessage,
    max_payload_bytes: int = MAX_PAYLOAD_BYTES,
    on_oversized: Callable[[int], None] = lambda size: None,
) -> None:
    """Send every message to `on_message`, in place of `client.messages`.

    Call it once connected and before subscribing, on a client that serves only this one connection. A message
    over the limit is skipped as it streams past, and `on_oversized` is told its size.
    """
    _Receiver(client._client, on_message, max_payload_bytes, on_oversized)


class _Receiver:
    def __init__(
        self, paho: Any, on_message: OnMessage, max_payload_bytes: int, on_oversized: Callable[[int], None]
    ) -> None:
        self._paho = paho
        self._read_socket, self._paho_read = paho._sock_recv, paho.loop_read
        self._set_option = paho.socket().setsockopt
        self._for_paho = bytearray()
        self._splitter = PacketSplitter(
            on_message, self._hand_to_paho, on_oversized, max_payload_bytes, paho.protocol == MQTTv5
        )
        paho.loop_read, paho._sock_recv = self._read, self._serve_paho
        paho.on_message = lambda _client, _data, message: on_message(
            message.topic, message.payload, bool(message.retain), time.monotonic()
        )

    def _read(self) -> None:
        try:
            data = self._read_socket(_READ_BYTES)
            self._acknowledge_at_once()
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._paho._loop_rc_handle(MQTTErrorCode.MQTT_ERR_CONN_LOST)
            return
        try:
            self._splitter.feed(data, time.monotonic())
        except MalformedPacket:
            self._paho._loop_rc_handle(MQTTErrorCode.MQTT_ERR_PROTOCOL)

    def _acknowledge_at_once(self) -> None:
        """A broker with Nagle's algorithm holds the next frames until then. Linux keeps resetting this."""
        if hasattr(socket, "TCP_QUICKACK"):
            self._set_option(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def _hand_to_paho(self, packet: bytes) -> None:
        self._for_paho += packet
        self._paho_read()

    def _serve_paho(self, count: int) -> bytes:
        if not self._for_paho:
            raise BlockingIOError
        served = bytes(self._for_paho[:count])
        del self._for_paho[:count]
        return served
