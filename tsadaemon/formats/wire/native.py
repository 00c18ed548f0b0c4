"""Our own frames, as msgpack or as JSON."""

import math
from cmath import rect
from collections.abc import Callable

import msgspec
import numpy as np

from tsadaemon.bounded import remember
from tsadaemon.errors import InputError
from tsadaemon.formats import msgpack
from tsadaemon.formats.meaning.headings import is_voltage
from tsadaemon.formats.meaning.mapping import Mapping, Reading, Terms, frequency_reading
from tsadaemon.formats.meaning.phases import SiteChannel
from tsadaemon.formats.wire.reader import PayloadReader, parse_json
from tsadaemon.frames.channel_map import TopicEntry
from tsadaemon.frames.frame import Frame

JSON_STARTS = frozenset(b"{[ \t\r\n\xef")  # no msgpack frame starts with one of these
_MAX_NAME_CHARACTERS = 4000  # in all, of a frame that is to be mapped: plans are kept


class Reader(PayloadReader):
    def __init__(self, entry: TopicEntry, reading: Reading, skipped: Callable[[str], None] | None) -> None:
        super().__init__(entry, reading, skipped)
        self._changes_frames = reading.channel_map.changes_frames
        self._plans: dict[tuple[str, ...], _Plan] = {}

    def decode(self, topic: str, payload: bytes) -> list[Frame]:
        frames = (
            self._from_json(payload)
            if payload and payload[0] in JSON_STARTS
            else msgpack.decode(payload, self.skipped)
        )
        if not self._changes_frames:
            return frames
        mapped = []
        for frame in frames:
            if frame.test:  # a replay has applied the map already
                mapped.append(frame)
            elif frame.phasors:
                if (plan := self._plans.get(key := (frame.pmu, *frame.phasors))) is None:
                    remember(self._plans, key, plan := _Plan(frame, self.reading))
                mapped += plan.apply(frame)
        return mapped

    def _from_json(self, payload: bytes) -> list[Frame]:
        """By way of msgpack, so that one set of rules says what a frame is."""
        try:
            return msgpack.decode(msgspec.msgpack.encode(parse_json(payload)), self.skipped)
        except (OverflowError, UnicodeError, RecursionError) as error:
            raise InputError(f"not a JSON frame: {str(error)[:200]}") from None
        except InputError as error:
            raise InputError(str(error).replace("msgpack", "JSON", 1)) from None


class _Plan:
    """The map for frames with these channels. One frame is too small for arrays to pay."""

    def __init__(self, frame: Frame, reading: Reading) -> None:
        if sum(map(len, (frame.pmu, *frame.phasors))) > _MAX_NAME_CHARACTERS:
            raise InputError(f"a frame's names have more than {_MAX_NAME_CHARACTERS:,} characters")
        entry = reading.channel_map.entry(frame.pmu)
        self._radians = math.pi / 180 if entry.angle_unit == "deg" else 1.0
        self._hertz = frequency_reading(entry)
        channels = [SiteChannel(frame.pmu, name, bool(is_voltage(name)), None) for name in frame.phasors]
        self._targets: dict[str, dict[str, Terms]] = {}
        for (pmu, name), terms in Mapping(channels, np.array([self._values(frame)]), reading).terms.items():
            self._targets.setdefault(pmu, {})[name] = terms

    def _values(self, frame: Frame) -> list[complex]:
        return [
            rect(magnitude, angle * self._radians)
            if 0 <= magnitude < 1e30 and abs(angle) < 1e30
            else math.nan
            for magnitude, angle in frame.phasors.values()
        ]

    def apply(self, frame: Frame) -> list[Frame]:
        values, frames = self._values(frame), []
        freq = None if frame.freq is None else frame.freq * self._hertz[0] + self._hertz[1]
        for pmu, channels in self._targets.items():
            phasors = {}
            for name, terms in channels.items():
                total = 0j
                for column, weight in terms:
                    total += values[column] * weight
                phasors[name] = math.hypot(total.real, total.imag), math.atan2(total.imag, total.real)
            frames.append(Frame(pmu, frame.t, phasors, frame.stat, freq, frame.rocof))
        return frames
