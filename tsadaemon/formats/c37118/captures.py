"""Read the C37.118 traffic in a pcap or pcapng file, on whatever ports it used."""

from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from tsadaemon.bounded import remember
from tsadaemon.formats.c37118.files import read_frames
from tsadaemon.formats.c37118.framing import Splitter
from tsadaemon.formats.c37118.packets import Segment, segments
from tsadaemon.formats.meaning.mapping import Reading
from tsadaemon.frames.recording import Recording

# Past these, the oldest is forgotten. A frame that this cuts in two fails its CRC.
_MAX_FLOWS, _MAX_EARLY_SEGMENTS = 2000, 64


def read(path: Path, file: BinaryIO, reading: Reading) -> Iterator[Recording]:
    return read_frames(_frames(segments(file, reading)), reading)


def _frames(segments: Iterable[Segment]) -> Iterator[tuple[Hashable, bytes]]:
    flows: dict[tuple[bytes, bytes], _TcpFlow] = {}
    for sender, name, sequence, opens, payload in segments:
        if sequence is None:
            frames = Splitter().feed(payload)
        else:
            flow = remember(flows, (sender, name), flows.get((sender, name)) or _TcpFlow(), _MAX_FLOWS)
            frames = flow.receive(sequence, opens, payload)
        for frame in frames:
            yield sender, frame
    for (sender, _), flow in flows.items():
        yield from ((sender, frame) for frame in flow.release(keep=0))


class _TcpFlow:
    """One direction of a connection: repeats are dropped, and segments that come early wait their turn."""

    def __init__(self) -> None:
        self._splitter = Splitter()
        self._next: int | None = None
        self._early: dict[int, bytes] = {}

    def receive(self, sequence: int, opens: bool, payload: bytes) -> list[bytes]:
        frames = []
        if opens or self._next is None:
            frames = self.release(keep=0)
            self._next = sequence + opens
        ahead = (sequence + opens - self._next + 2**31) % 2**32 - 2**31
        if not ahead and not self._early:
            self._next += len(payload)
            return frames + self._splitter.feed(payload)
        if len(payload) > len(self._early.get(self._next + ahead, b"")):
            self._early[self._next + ahead] = payload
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
