"""Cuts the bytes from a broker into packets, and many messages from one read of the socket. No I/O.

Messages are taken straight from the stream, in either version of MQTT. So one that is too large is skipped as
it passes, never held, and no property that its publisher set can end the connection.
"""

from collections.abc import Callable
from typing import NamedTuple

from tsadaemon.formats.msgpack import MAX_PAYLOAD_BYTES
from tsadaemon.service.broker.packets import MalformedPacket, variable_integer

# Topic, payload, whether it was retained, and `time.monotonic()` at its arrival.
OnMessage = Callable[[str, bytes, bool, float], None]

_PUBLISH, _QOS_1, _RETAIN = 0x30, 0x02, 0x01
_KIND_AND_QOS_2 = 0xF4
_ROOM_FOR_HEADERS = 2**17  # a topic of the greatest length, and as much again for properties


class Inbox(NamedTuple):
    """Where a connection's messages go. `on_oversized` is told the size of each that is skipped."""

    on_message: OnMessage = lambda topic, payload, retained, now_s: None
    on_oversized: Callable[[int], None] = lambda size: None
    max_payload_bytes: int = MAX_PAYLOAD_BYTES


class PacketSplitter:
    def __init__(
        self, on_packet: Callable[[bytes], None], acknowledge: Callable[[int], None], version_5: bool
    ) -> None:
        """`on_packet` gets all but messages, and `acknowledge` the id of each message at QoS 1."""
        self.inbox = Inbox()
        self._on_packet, self._acknowledge, self._has_properties = on_packet, acknowledge, version_5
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
        on_message, on_oversized, limit = self.inbox
        while at < size:
            try:
                length, body = variable_integer(data, at + 1)
            except IndexError:
                break
            first, end = data[at], body + length
            if length > limit + _ROOM_FOR_HEADERS:
                if first & _KIND_AND_QOS_2 != _PUBLISH:
                    raise MalformedPacket(f"a packet of {length} bytes")
                on_oversized(length)
            elif end > size:
                self._needed = end - at
                break
            elif first & _KIND_AND_QOS_2 == _PUBLISH:
                topic, start = self._header(data, body, end, first & _QOS_1)
                if end - start > limit:
                    on_oversized(end - start)
                else:
                    on_message(topic, data[start:end], first & _RETAIN == _RETAIN, now_s)
            else:
                self._on_packet(data[at:end])
            at = end
        self._to_skip = max(at - size, 0)
        self._unfinished += data[at:]

    def _header(self, data: bytes, body: int, end: int, has_id: int) -> tuple[str, int]:
        """A PUBLISH packet's topic, and where its payload starts."""
        try:
            start = body + 2 + (data[body] << 8 | data[body + 1])
            topic = data[body + 2 : start].decode()
            if has_id:
                self._acknowledge(data[start] << 8 | data[start + 1])
                start += 2
            if self._has_properties:
                length, properties = variable_integer(data, start)
                start = properties + length
            if start <= end:
                return topic, start
        except (IndexError, ValueError):
            pass
        raise MalformedPacket("a message with an unreadable header")
