"""VILLASnode's JSON samples. They are positional, so the topic's `columns` say what each value is."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

import msgspec
import numpy as np

from tsadaemon.bounded import remember
from tsadaemon.errors import InputError
from tsadaemon.formats.meaning.columns import Columns
from tsadaemon.formats.meaning.headings import Meaning, read_heading
from tsadaemon.formats.meaning.mapping import Reading
from tsadaemon.formats.wire.reader import Decoded, PayloadReader, parse_json
from tsadaemon.frames.channel_map import TopicEntry
from tsadaemon.frames.recording import NS


class _Times(msgspec.Struct):
    origin: tuple[Annotated[int, msgspec.Meta(ge=0, lt=2**32)], Annotated[int, msgspec.Meta(ge=0, le=NS)]]


class _Complex(msgspec.Struct):
    real: float
    imag: float


class _Sample(msgspec.Struct):
    ts: _Times
    data: list[float | bool | _Complex | None]


class Reader(PayloadReader):
    def __init__(self, entry: TopicEntry, reading: Reading, skipped: Callable[[str], None] | None) -> None:
        super().__init__(entry, reading, skipped)
        if not entry.columns:
            raise InputError('it needs `columns`, such as ["V.mag", "V.rad", "freq"]')
        # Each position takes two numbers, a real and an imaginary part.
        self._meanings, self._is_complex = list[Meaning](), list[bool | None]()
        for meaning in map(read_heading, entry.columns):
            if meaning.part == "angle" and not meaning.unit:
                raise InputError(f"write `.deg` or `.rad` for the angle of {meaning.channel!r}")
            parts = (meaning.part, "ignore") if meaning.part or not meaning.channel else ("re", "im")
            self._meanings += [replace(meaning, part=part) for part in parts]
            self._is_complex.append(None if parts[0] in ("", "ignore") else parts[1] == "im")
        self._by_topic: dict[str, Columns] = {}
        self._columns("")  # to refuse a bad list now, not at the first message

    def _columns(self, topic: str) -> Columns:
        headings = [heading for heading in self.entry.columns for _ in range(2)]
        return Columns(headings, self._meanings, self.entry.pmu or topic.rpartition("/")[2], self.reading)

    def decode(self, topic: str, payload: bytes) -> Decoded:
        try:
            found = msgspec.convert(parse_json(payload), list[_Sample] | _Sample)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise InputError(f"not a VILLASnode sample: {str(error)[:200]}") from None
        samples = found if isinstance(found, list) else [found]
        if not samples:
            return []
        values = np.array([self._numbers(sample) for sample in samples], np.float64)
        t_ns = np.array([sample.ts.origin[0] * NS + sample.ts.origin[1] for sample in samples], np.int64)
        if (columns := self._by_topic.get(topic)) is None:
            remember(self._by_topic, topic, columns := self._columns(topic))
        return columns.recording(t_ns, values)

    def _numbers(self, sample: _Sample) -> list[float]:
        # A sample that has lost a value has all the later ones in the wrong places.
        if len(sample.data) != len(self._is_complex):
            raise InputError(
                f"a sample has {len(sample.data)} values, but `columns` lists {len(self._is_complex)}"
            )
        numbers: list[float] = []
        for value, is_complex, heading in zip(sample.data, self._is_complex, self.entry.columns, strict=True):
            if value is None or is_complex is None:
                numbers += math.nan, math.nan
            elif isinstance(value, _Complex) != is_complex:
                raise InputError(
                    f"the value for {heading!r} should be {'complex' if is_complex else 'a number'}"
                )
            else:
                numbers += (value.real, value.imag) if isinstance(value, _Complex) else (value, 0.0)
        return numbers
