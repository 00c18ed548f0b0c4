"""Raw C37.118 frames, as the bridge forwards them: data on a topic, the configuration on TOPIC/config."""

from collections.abc import Callable
from itertools import groupby

from tsadaemon.bounded import remember
from tsadaemon.errors import InputError
from tsadaemon.formats.c37118.data import warm_up
from tsadaemon.formats.c37118.framing import (
    CONFIGURATION_LEVEL,
    CONFIGURATIONS,
    Kind,
    idcode_of,
    kind_of,
    whole_frames,
)
from tsadaemon.formats.c37118.stream import UNCONFIGURED, Stream
from tsadaemon.formats.meaning.mapping import Reading
from tsadaemon.formats.wire.reader import Decoded, PayloadReader
from tsadaemon.frames.channel_map import TopicEntry
from tsadaemon.frames.recording import Recording


class Reader(PayloadReader):
    def __init__(self, entry: TopicEntry, reading: Reading, skipped: Callable[[str], None] | None) -> None:
        super().__init__(entry, reading, skipped)
        self._streams: dict[tuple[str, int], Stream] = {}
        warm_up()

    def decode(self, topic: str, payload: bytes) -> Decoded:
        frames = whole_frames(payload)
        if len(frames) == 1 and kind_of(payload) == Kind.DATA:
            return self._stream(topic, idcode_of(payload)).decode(frames)
        if len(set(map(idcode_of, frames))) > 1:
            raise InputError("a message holds C37.118 frames of several streams")
        topic, parts = topic.removesuffix(CONFIGURATION_LEVEL), []
        for kind, run in groupby(frames, kind_of):
            if kind == Kind.DATA:
                parts.append(self._stream(topic, idcode_of(payload)).decode(list(run)))
            elif kind in CONFIGURATIONS:
                key = topic, idcode_of(payload)
                stream = self._streams.get(key) or Stream(self.reading)
                for frame in run:
                    stream.configure(frame)
                remember(self._streams, key, stream)
        return Recording.joined(parts) if parts else []

    def _stream(self, topic: str, idcode: int) -> Stream:
        if (stream := self._streams.get((topic, idcode))) is None:
            raise InputError(UNCONFIGURED)
        return stream
