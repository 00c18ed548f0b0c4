"""Read the C37.118 traffic in a pcap or pcapng file, on whatever ports it used."""

import logging
import struct
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import dpkt

from tsadaemon.bounded import remember
from tsadaemon.errors import InputError
from tsadaemon.formats.c37118.files import read_frames
from tsadaemon.formats.c37118.framing import Splitter
from tsadaemon.formats.meaning.mapping import Reading
from tsadaemon.frames.recording import Recording

# Past these, the oldest is forgotten. A frame that this cuts in two fails its CRC.
_MAX_FLOWS, _MAX_EARLY_SEGMENTS = 2000, 64
_DAMAGED = (dpkt.Error, struct.error, ValueError, IndexError, AttributeError, MemoryError, RecursionError)
_ETHERNET, _LOOPBACK, _RAW_IP, _LINUX_COOKED, _LINUX_COOKED_2 = 1, 0, 101, 113, 276
_log = logging.getLogger(__name__)


def _ip_packet(data: bytes) -> Any:
    return (dpkt.ip6.IP6 if data[0] >> 4 == 6 else dpkt.ip.IP)(data)


_LINKS: dict[int, Callable[[bytes], Any]] = {
    _ETHERNET: lambda data: dpkt.ethernet.Ethernet(data).data,
    _LOOPBACK: lambda data: _ip_packet(data[4:]),
    _RAW_IP: _ip_packet,
    _LINUX_COOKED: lambda data: _ip_packet(data[16:]),
    _LINUX_COOKED_2: lambda data: _ip_packet(data[20:]),
}


def read(path: Path, file: BinaryIO, reading: Reading) -> Iterator[Recording]:
    return read_frames(path, _frames(_packets(path, file)), reading)


def _packets(path: Path, file: BinaryIO) -> Iterator[Any]:
    try:
        capture = dpkt.pcap.UniversalReader(file)
    except _DAMAGED:
        raise InputError("the capture's header is damaged") from None
    if (unwrap := _LINKS.get(capture.datalink())) is None:
        raise InputError(
            f"link type {capture.datalink()} is not supported; Ethernet, Linux cooked and raw IP are"
        )
    is_cut = False
    try:
        for _, data in capture:
            if len(data) == capture.snaplen and not is_cut:
                is_cut = True
                _log.warning("%s: packets were cut to %d bytes; capture them whole (-s 0)", path, len(data))
            try:
                packet = unwrap(data)
            except _DAMAGED:
                continue
            if isinstance(packet, dpkt.ip.IP | dpkt.ip6.IP6):
                yield packet
    except _DAMAGED:
        _log.warning("%s: the capture is cut short or damaged; read up to there", path)


def _frames(packets: Iterator[Any]) -> Iterator[tuple[Hashable, bytes]]:
    flows: dict[tuple[Any, ...], _TcpFlow] = {}
    fragments: dict[tuple[Any, ...], dict[int, Any]] = {}
    for packet in packets:
        segment, frames = packet.data, []
        if _is_udp_fragment(packet):
            key = (packet.src, packet.dst, packet.id)
            parts = remember(fragments, key, fragments.get(key, {}), _MAX_FLOWS)
            parts[packet.offset] = packet
            if datagram := _reassembled(parts):
                frames = Splitter().feed(datagram)
            if datagram or len(parts) > _MAX_EARLY_SEGMENTS:
                del fragments[key]
        elif isinstance(segment, dpkt.udp.UDP):
            frames = Splitter().feed(segment.data)
        elif isinstance(segment, dpkt.tcp.TCP):
            ends = (packet.src, segment.sport, packet.dst, segment.dport)
            frames = remember(flows, ends, flows.get(ends) or _TcpFlow(), _MAX_FLOWS).receive(segment)
        for frame in frames:
            yield packet.src, frame
    for (sender, *_), flow in flows.items():
        yield from ((sender, frame) for frame in flow.release(keep=0))


def _is_udp_fragment(packet: Any) -> bool:
    is_udp = isinstance(packet, dpkt.ip.IP) and packet.p == dpkt.ip.IP_PROTO_UDP
    return is_udp and bool(packet.mf or packet.offset)


def _reassembled(fragments: dict[int, Any]) -> bytes:
    """A UDP datagram's payload, once every fragment is there."""
    datagram = b""
    while (fragment := fragments.get(len(datagram) // 8)) is not None and (data := bytes(fragment.data)):
        datagram += data
        if not fragment.mf:
            return datagram[8:]
        if len(data) % 8:
            break
    return b""


class _TcpFlow:
    """One direction of a connection: repeats are dropped, and segments that come early wait their turn."""

    def __init__(self) -> None:
        self._splitter = Splitter()
        self._next: int | None = None
        self._early: dict[int, bytes] = {}

    def receive(self, segment: Any) -> list[bytes]:
        frames = []
        if (opening := bool(segment.flags & dpkt.tcp.TH_SYN)) or self._next is None:
            frames = self.release(keep=0)
            self._next = segment.seq + opening
        ahead = (segment.seq + opening - self._next + 2**31) % 2**32 - 2**31
        if len(segment.data) > len(self._early.get(self._next + ahead, b"")):
            self._early[self._next + ahead] = segment.data
        return frames + self.release(keep=_MAX_EARLY_SEGMENTS)

    def release(self, keep: int) -> list[bytes]:
        """Frames from the segments that are due. With more than `keep` waiting, the capture missed one."""
        frames = []
        while self._early and self._next is not None:
            start = min(self._early)
            if start > self._next and len(self._early) <= keep:
                break
            data = self._early.pop(start)
            frames += self._splitter.feed(data[max(self._next - start, 0) :])
            self._next = max(self._next, start + len(data))
        return frames
