"""Native frames, as msgpack or as JSON."""

from collections.abc import Callable

import msgspec

from tsadaemon.errors import InputError
from tsadaemon.formats import msgpack
from tsadaemon.formats.meaning.mapping import Reading
from tsadaemon.formats.wire.frame_map import FrameMap
from tsadaemon.formats.wire.reader import Decoded, PayloadReader, parse_json
from tsadaemon.formats.wire.template import LEAST_BYTES, Templates
from tsadaemon.frames.channel_map import TopicEntry
from tsadaemon.frames.frame import Frame

_JSON_STARTS = frozenset(b"{[ \t\r\n\xef")  # no msgpack frame starts with one of these
_decode_exact_json = msgspec.json.Decoder(Frame | list[Frame]).decode


class Reader(PayloadReader):
    def __init__(self, entry: TopicEntry, reading: Reading, skipped: Callable[[str], None] | None) -> None:
        super().__init__(entry, reading, skipped)
        self._map = FrameMap(reading)
        self._templates = Templates(self._map)

    def decode(self, topic: str, payload: bytes) -> Decoded:
        if payload and payload[0] in _JSON_STARTS:
            return self._from_json(topic, payload)
        if len(payload) < LEAST_BYTES:
            return self._map.apply(msgpack.decode(payload, self.skipped))
        if row := self._templates.read(topic, payload):
            return row
        frames = msgpack.decode(payload, self.skipped)
        self._templates.learn(topic, payload, frames)
        return self._map.apply(frames)

    def _from_json(self, topic: str, payload: bytes) -> Decoded:
        """JSON is converted to msgpack, so that both have the same checks, and the same fast path."""
        msgpack.refuse_oversized(payload)
        try:
            parsed = _decode_exact_json(payload)
        except (ValueError, RecursionError):
            parsed = parse_json(payload)
        try:
            packed = msgspec.msgpack.encode(parsed)
            if packed[0] in _JSON_STARTS:
                raise InputError("not a JSON frame: expected an object or an array")
            return self.decode(topic, packed)
        except (OverflowError, UnicodeError, RecursionError) as error:
            raise InputError(f"not a JSON frame: {str(error)[:200]}") from None
        except InputError as error:
            raise InputError(str(error).replace("msgpack", "JSON", 1)) from None
