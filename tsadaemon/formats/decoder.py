"""MQTT payloads in, mapped frames out."""

import importlib
import re
from collections.abc import Callable

from tsadaemon.errors import InputError
from tsadaemon.formats.c37118.framing import CONFIGURATION_LEVEL, CONFIGURATIONS, SYNC, kind_of
from tsadaemon.formats.meaning.mapping import Reading
from tsadaemon.formats.wire.reader import Decoded, PayloadReader
from tsadaemon.frames.channel_map import ChannelMap, TopicEntry

FORMATS = {  # each with the module of `wire` that has its `Reader`
    "msgpack": "native",
    "json": "native",
    "c37118": "c37118",
    "villas": "villas",
    "sogno": "sogno",
}


def subscriptions(channel_map: ChannelMap, prefix: str = "tsa", shared: bool = True) -> list[str]:
    """The topic filters that live frames arrive on. None covers another, since brokers then send twice.

    A listener beside the daemon passes `shared=False`: in the `$share/` group it would take frames away.
    """
    filters = {  # a shared subscription takes the place of an ordinary one to the same topics
        _unshared(one): one
        for one in [f"{prefix}/frames/#", *(f for entry in channel_map.topics for f in _filters(entry))]
    }
    return [
        one if shared else topics
        for topics, one in filters.items()
        if not any(other != topics and _covers(other, topics) for other in filters)
    ]


def matches(topic_filter: str, topic: str) -> bool:
    return bool(re.fullmatch(_pattern(topic_filter), topic))


def is_configuration(payload: bytes) -> bool:
    """Whether this is a C37.118 configuration: the only payload that is used even if it was retained."""
    return len(payload) > 1 and payload[0] == SYNC and kind_of(payload) in CONFIGURATIONS


class Decoder:
    """On the daemon's own topics a payload's first byte gives its format; on others, the channel map does.

    `skipped` is told of bad frames in a payload that also has good ones. Without it the whole payload fails.
    """

    def __init__(
        self, channel_map: ChannelMap, prefix: str = "tsa", skipped: Callable[[str], None] | None = None
    ) -> None:
        def own(format_name: str, channel_map: ChannelMap) -> PayloadReader:
            return _reader(TopicEntry(topic="#", format=format_name), channel_map, skipped)

        self._test_topics = f"{prefix}/test/"
        self._live, self._raw = own("msgpack", channel_map), own("c37118", channel_map)
        self._replayed = own("msgpack", ChannelMap())  # a replay has applied the map already
        self._configured = [
            (re.compile("|".join(map(_pattern, _filters(entry)))), _reader(entry, channel_map, skipped))
            for entry in channel_map.topics
        ]

    def decode(self, topic: str, payload: bytes) -> Decoded:
        """Raises `InputError` if the payload is malformed."""
        is_test = topic.startswith(self._test_topics)
        for pattern, reader in () if is_test else self._configured:
            if pattern.fullmatch(topic):
                return reader.decode(topic, payload)
        if payload and payload[0] == SYNC:
            return self._raw.decode(topic, payload)
        return (self._replayed if is_test else self._live).decode(topic, payload)


def _reader(
    entry: TopicEntry, channel_map: ChannelMap, skipped: Callable[[str], None] | None
) -> PayloadReader:
    try:
        if entry.format.lower() not in FORMATS:
            raise InputError(f"no format is called {entry.format!r}; there are {', '.join(FORMATS)}")
        module = importlib.import_module(f"tsadaemon.formats.wire.{FORMATS[entry.format.lower()]}")
        reader: PayloadReader = module.Reader(entry, Reading(channel_map), skipped)
        return reader
    except InputError as error:
        raise InputError(f"channel_map.topics, {entry.topic!r}: {error}") from None


def _filters(entry: TopicEntry) -> list[str]:
    if entry.format.lower() == "c37118" and not entry.topic.endswith("#"):
        return [entry.topic, entry.topic + CONFIGURATION_LEVEL]
    return [entry.topic]


def _unshared(topic_filter: str) -> str:
    """The messages of a shared subscription, `$share/GROUP/FILTER`, arrive on the topics of FILTER."""
    return re.sub(r"^\$share/[^/]+/", "", topic_filter)


def _pattern(topic_filter: str) -> str:
    pattern = "/".join(
        {"+": "[^/]*", "#": "#"}.get(level, re.escape(level)) for level in _unshared(topic_filter).split("/")
    )
    return re.sub(r"^#$", ".*", re.sub(r"/#$", "(?:/.*)?", pattern))


def _covers(wide: str, narrow: str) -> bool:
    return matches(wide, narrow) and (wide.endswith("#") or not narrow.endswith("#"))
