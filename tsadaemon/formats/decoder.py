"""MQTT payloads in, mapped frames out."""

from tsadaemon.formats import msgpack
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.frames.frame import Frame
from tsadaemon.frames.recording import Recording


def subscriptions(channel_map: ChannelMap, prefix: str = "tsa") -> list[str]:
    """The topic filters that live frames arrive on."""
    return list(dict.fromkeys([f"{prefix}/frames/#", *(entry.topic for entry in channel_map.topics)]))


def is_configuration(payload: bytes) -> bool:
    """Whether this is a C37.118 configuration frame: the one payload that counts though retained."""
    return len(payload) > 1 and payload[0] == 0xAA and payload[1] >> 4 in (2, 3, 5)


class Decoder:
    def __init__(self, channel_map: ChannelMap, prefix: str = "tsa") -> None:
        self._channel_map = channel_map

    def decode(self, topic: str, payload: bytes) -> list[Frame] | Recording:
        return msgpack.decode(payload)
