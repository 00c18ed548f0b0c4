"""Read a file of raw frames, or the frames found in a capture."""

import math
from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, BinaryIO

import numpy as np

from tsadaemon.errors import InputError
from tsadaemon.formats.c37118.configuration import Assembler
from tsadaemon.formats.c37118.framing import CONFIGURATIONS, SOC, Kind, Splitter, idcode_of, kind_of
from tsadaemon.formats.c37118.stream import UNCONFIGURED, Stream
from tsadaemon.formats.meaning.mapping import Reading
from tsadaemon.formats.merging import merge
from tsadaemon.frames.recording import NS, Recording

MAX_STREAMS = 500
_CHUNK_BYTES = 2**18
_LAG_S = 30  # of one stream behind another, where only the start of a file is read
_DATA = Kind.DATA.value  # looking a member up costs as much as spooling a frame
_WANTED = {_DATA, *CONFIGURATIONS}


def read(path: Path, file: BinaryIO, reading: Reading) -> Iterator[Recording]:
    return read_frames(((None, frame) for frame in _split(file, reading)), reading)


def _split(file: IO[bytes], reading: Reading) -> Iterator[bytes]:
    splitter, longest = Splitter(), 0
    while data := file.read(_CHUNK_BYTES):
        frames = splitter.feed(data)
        longest = max(longest, max(map(len, frames), default=0))
        yield from frames
    if splitter.skipped_bytes:
        reading.omit(
            f"left out {splitter.skipped_bytes} bytes that are not intact frames",
            could_hide_fault=splitter.skipped_bytes > 2 * longest,  # more than a frame cut at each end
        )


def read_frames(frames: Iterable[tuple[Hashable, bytes]], reading: Reading) -> Iterator[Recording]:
    """Intact frames, each with its sender. Each stream goes to its own temporary file, since some may lag."""
    enough_s = (reading.first_s or math.inf) + _LAG_S
    with ExitStack() as spools:
        streams: dict[tuple[Hashable, int], _Spooled] = {}
        for sender, frame in frames:
            if kind_of(frame) not in _WANTED:
                continue
            if (stream := streams.get(key := (sender, idcode_of(frame)))) is None:
                if len(streams) == MAX_STREAMS:
                    raise InputError(f"it holds more than {MAX_STREAMS} C37.118 streams")
                stream = streams[key] = _Spooled(spools.enter_context(TemporaryFile()))
            stream.add(frame)
            if stream.seconds > enough_s and all(one.first_configuration for one in streams.values()):
                break
        with_data = {key: stream for key, stream in streams.items() if stream.seconds}
        if not with_data:
            raise InputError("it holds no C37.118 data frames")
        if not any(stream.first_configuration for stream in with_data.values()):
            raise InputError(UNCONFIGURED)
        sources = [stream.chunks(idcode, reading) for (_, idcode), stream in with_data.items()]
        yield from merge(sources)


class _Spooled:
    def __init__(self, file: IO[bytes]) -> None:
        self.seconds = 0  # changes of its stamps' second; a span would be wrong if one stamp were years out
        self.first_configuration: list[bytes] = []
        self._file, self._assembler, self._soc = file, Assembler(), b""
        self._recent: deque[bytes] = deque(maxlen=16)

    def add(self, frame: bytes) -> None:
        if kind_of(frame) == _DATA:
            if frame in self._recent:  # captured on its way to a second client
                return
            if (soc := frame[SOC]) != self._soc:
                self._soc, self.seconds = soc, self.seconds + 1
            self._recent.append(frame)
        elif not self.first_configuration and self._assembler.add(frame):
            self.first_configuration = self._assembler.frames
        self._file.write(frame)

    def chunks(self, idcode: int, reading: Reading) -> Iterator[Recording]:
        stream, batch, undescribed = Stream(reading), list[bytes](), 0
        for frame in self.first_configuration:  # a capture often starts before the configuration is sent
            stream.configure(frame)
        self._file.seek(0)
        while start := self._file.read(4):
            frame = start + self._file.read(int.from_bytes(start[2:]) - 4)
            is_data = kind_of(frame) == _DATA
            if batch and (not is_data or len(batch) * len(frame) > _CHUNK_BYTES):
                yield _in_order(stream.decode(batch))
                batch = []
            if not is_data:
                stream.configure(frame)
            elif len(frame) == stream.data_frame_bytes:
                batch.append(frame)
            else:
                undescribed += 1
        if batch:
            yield _in_order(stream.decode(batch))
        if undescribed:
            text = f"left out {undescribed} data frames of stream {idcode} that no configuration describes"
            reading.omit(text, could_hide_fault=True)


def _in_order(rows: Recording) -> Recording:
    """Sorts datagrams that overtook each other. A step back of over 0.5 s is left for the aligner."""
    steps_ns = np.diff(rows.t_ns)
    is_shuffled = -NS // 2 < steps_ns.min(initial=0) < 0
    return rows[np.argsort(rows.t_ns, kind="stable")] if is_shuffled else rows
