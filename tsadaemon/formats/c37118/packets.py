"""The TCP segments and UDP datagrams in a pcap or pcapng file."""

import struct
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import dpkt

from tsadaemon.bounded import remember
from tsadaemon.errors import InputError
from tsadaemon.formats.meaning.mapping import Reading

# The sender's address, the rest of what tells connections apart, TCP's sequence number (None for UDP),
# whether it opens the connection, and its payload.
Segment = tuple[bytes, bytes, int | None, bool, bytes]

_MOST_DATAGRAMS, _MOST_FRAGMENTS = 2000, 64  # being put together at once, and of one
_DAMAGED = (dpkt.Error, struct.error, ValueError, IndexError, AttributeError, MemoryError, RecursionError)
_ETHERNET, _LOOPBACK, _RAW_IP, _LINUX_COOKED, _LINUX_COOKED_2 = 1, 0, 101, 113, 276
# Ethernet type and IP version, length, fragment, protocol, source, destination and ports; then TCP's
# sequence number, header length and flags.
_PLAIN = struct.Struct(">12x3sxH2xHxB2x4s8sI4xBB")
_IPV4_WITHOUT_OPTIONS, _FRAGMENT_BITS = b"\x08\0\x45", 0x3FFF
_IP_AT, _TRANSPORT_AT, _UDP_HEADER_BYTES = 14, 34, 8
_TCP, _UDP, _SYN = dpkt.ip.IP_PROTO_TCP, dpkt.ip.IP_PROTO_UDP, dpkt.tcp.TH_SYN


def _ip_packet(data: bytes) -> Any:
    return (dpkt.ip6.IP6 if data[0] >> 4 == 6 else dpkt.ip.IP)(data)


_LINKS: dict[int, Callable[[bytes], Any]] = {
    _ETHERNET: lambda data: dpkt.ethernet.Ethernet(data).data,
    _LOOPBACK: lambda data: _ip_packet(data[4:]),
    _RAW_IP: _ip_packet,
    _LINUX_COOKED: lambda data: _ip_packet(data[16:]),
    _LINUX_COOKED_2: lambda data: _ip_packet(data[20:]),
}


def segments(file: BinaryIO, reading: Reading) -> Iterator[Segment]:
    try:
        capture = dpkt.pcap.UniversalReader(file)
    except _DAMAGED:
        raise InputError("the capture's header is damaged") from None
    if (link := capture.datalink()) not in _LINKS:
        raise InputError(f"link type {link} is not supported; Ethernet, Linux cooked and raw IP are")
    dissector, cut_bytes = _Dissector(link), capture.snaplen
    try:
        for _, data in capture:
            if len(data) == cut_bytes:
                reading.omit(
                    f"packets were cut to {cut_bytes} bytes; capture them whole (-s 0)", could_hide_fault=True
                )
                cut_bytes = None
            if segment := (link == _ETHERNET and _plain_segment(data)) or dissector.segment(data):
                yield segment
    except _DAMAGED:
        reading.omit("the capture is cut short or damaged; read up to there", could_hide_fault=True)


def _plain_segment(data: bytes) -> Segment | None:
    """The commonest packets, of which an hour has millions, several times faster than dpkt reads them."""
    if len(data) < _PLAIN.size:
        return None
    kind, length, fragment, protocol, sender, flow, sequence, words, flags = _PLAIN.unpack_from(data)
    if kind != _IPV4_WITHOUT_OPTIONS or fragment & _FRAGMENT_BITS or not length:
        return None
    if protocol == _TCP:
        payload = data[_TRANSPORT_AT + 4 * (words >> 4) : _IP_AT + length]
        return sender, flow, sequence, bool(flags & _SYN), payload
    payload = data[_TRANSPORT_AT + _UDP_HEADER_BYTES : _IP_AT + length]
    return (sender, flow, None, False, payload) if protocol == _UDP else None


class _Dissector:
    def __init__(self, link: int) -> None:
        self._unwrap = _LINKS[link]
        self._fragments: dict[tuple[bytes, bytes, int], dict[int, Any]] = {}

    def segment(self, data: bytes) -> Segment | None:
        try:
            packet = self._unwrap(data)
        except _DAMAGED:
            return None
        if not isinstance(packet, dpkt.ip.IP | dpkt.ip6.IP6):
            return None
        inner = packet.data
        if isinstance(packet, dpkt.ip.IP) and packet.p == _UDP and (packet.mf or packet.offset):
            return packet.src, b"", None, False, self._reassembled(packet)
        if isinstance(inner, dpkt.tcp.TCP):
            flow = packet.dst + struct.pack(">HH", inner.sport, inner.dport)
            return packet.src, flow, inner.seq, bool(inner.flags & _SYN), inner.data
        return (packet.src, b"", None, False, inner.data) if isinstance(inner, dpkt.udp.UDP) else None

    def _reassembled(self, packet: Any) -> bytes:
        """A UDP datagram's payload, once every fragment is there."""
        key = (packet.src, packet.dst, packet.id)
        parts, datagram = self._fragments.pop(key, {}) | {packet.offset: packet}, b""
        while (part := parts.get(len(datagram) // 8)) is not None and (data := bytes(part.data)):
            datagram += data
            if not part.mf:
                return datagram[_UDP_HEADER_BYTES:]
            if len(data) % 8:
                break
        if len(parts) <= _MOST_FRAGMENTS:
            remember(self._fragments, key, parts, _MOST_DATAGRAMS)
        return b""
