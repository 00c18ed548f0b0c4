"""What every payload format provides."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from tsadaemon.errors import InputError
from tsadaemon.formats.meaning.mapping import Reading
from tsadaemon.formats.msgpack import refuse_oversized
from tsadaemon.frames.channel_map import TopicEntry
from tsadaemon.frames.frame import Frame
from tsadaemon.frames.recording import Recording

Decoded = list[Frame] | Recording


class PayloadReader(ABC):
    """Reads the payloads of one entry of `channel_map.topics`. `skipped` is told of frames left out."""

    def __init__(self, entry: TopicEntry, reading: Reading, skipped: Callable[[str], None] | None) -> None:
        self.entry, self.reading, self.skipped = entry, reading, skipped

    @abstractmethod
    def decode(self, topic: str, payload: bytes) -> Decoded:
        """Mapped frames. Raises `InputError` if the payload is malformed."""


def parse_json(payload: bytes) -> Any:
    """With the standard library's parser, which takes the NaN that many gateways write."""
    refuse_oversized(payload)
    try:
        return json.loads(payload)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not JSON: {str(error)[:200]}") from None
