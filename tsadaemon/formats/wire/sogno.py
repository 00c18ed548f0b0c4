"""SOGNO's JSON readings: per-phase RMS volts and amperes, with angles in radians."""

from collections.abc import Callable
from typing import Annotated

import msgspec
import numpy as np

from tsadaemon.bounded import remember
from tsadaemon.errors import InputError
from tsadaemon.formats.meaning.columns import Columns
from tsadaemon.formats.meaning.headings import Meaning
from tsadaemon.formats.meaning.mapping import MAX_CHANNELS, Reading
from tsadaemon.formats.meaning.stamps import StampReader
from tsadaemon.formats.wire.reader import Decoded, PayloadReader, parse_json
from tsadaemon.frames.channel_map import TopicEntry

_PHASOR_MEASURANDS = {
    "voltmagnitude": ("V", 0),
    "voltangle": ("V", 1),
    "currmagnitude": ("I", 0),
    "currangle": ("I", 1),
}
_Name = Annotated[str, msgspec.Meta(max_length=200)]


class _Reading(msgspec.Struct):
    measurand: str
    data: float | None
    component: _Name = ""
    phase: _Name = ""


class _Message(msgspec.Struct):
    device: _Name
    timestamp: _Name
    readings: list[_Reading]


class Reader(PayloadReader):
    """A device is a PMU. Its channels are called `VA_<component>`, `IB_<component>` and so on."""

    def __init__(self, entry: TopicEntry, reading: Reading, skipped: Callable[[str], None] | None) -> None:
        super().__init__(entry, reading, skipped)
        self._read_stamp = StampReader(reading.channel_map)
        self._devices: dict[str, tuple[dict[str, int], Columns]] = {}

    def decode(self, topic: str, payload: bytes) -> Decoded:
        try:
            message = msgspec.convert(parse_json(payload), _Message)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise InputError(f"not SOGNO readings: {str(error)[:200]}") from None
        t_ns = self._read_stamp(message.timestamp)
        found, freq = {}, None
        for reading in message.readings:
            if known := _PHASOR_MEASURANDS.get(reading.measurand):
                letter, half = known
                name = f"{letter}{reading.phase.upper()}_{reading.component}".removesuffix("_")
                found[name, half] = reading.data
            elif reading.measurand == "frequency" and freq is None:
                freq = reading.data
        if not found:
            return []
        positions, columns = self._device(message.device, {name for name, _ in found})
        values = np.full((1, 2 * len(positions) + 1), np.nan)
        for (name, half), value in found.items():
            values[0, 2 * positions[name] + half] = value
        values[0, -1] = freq
        return columns.recording(np.array([t_ns], np.int64), values)

    def _device(self, device: str, names: set[str]) -> tuple[dict[str, int], Columns]:
        """Every channel that it has ever sent, so that one left out of a message is a lost value."""
        known = self._devices.get(device)
        if known and names <= known[0].keys():
            return known
        ordered = sorted(names.union(known[0] if known else ()))
        if len(ordered) > MAX_CHANNELS:
            raise InputError(f"device {device!r} has more than {MAX_CHANNELS} channels")
        meanings = [
            Meaning(part, device, name, unit)
            for name in ordered
            for part, unit in (("mag", "v" if name[0] == "V" else "a"), ("angle", "rad"))
        ]
        meanings.append(Meaning("freq", device, unit="hz"))
        columns = Columns(
            [meaning.channel or "frequency" for meaning in meanings], meanings, device, self.reading
        )
        positions = {name: position for position, name in enumerate(ordered)}
        return remember(self._devices, device, (positions, columns))
