"""Which PMUs and channels there are, and in which column each one's values go."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Flags, Ints
from tsadaemon.frames.frame import Frame
from tsadaemon.frames.recording import Layout

MAX_PMUS = 4096
MAX_CHANNELS = 32_768
MAX_NAME_LENGTH = 128
MAX_UNKNOWN_NAMES = 64

_MAX_REMEMBERED = 4 * MAX_PMUS
_MAX_SOURCE_CHANNELS = 4 * MAX_CHANNELS


@dataclass(frozen=True, slots=True)
class Source:
    """How the columns and PMUs of a concentrator's or a file's layout map onto the roster's."""

    layout: Layout
    columns: Ints
    to_columns: Ints
    pmus: Ints
    to_pmus: Ints
    everyone: int
    is_same: bool  # as the roster's layout, unless that has grown since


class Roster:
    """A bundle's layout, which is fixed; or, without one, a layout that grows as channels are first seen."""

    def __init__(self, layout: Layout | None, max_pmus: int = MAX_PMUS) -> None:
        self.unknown: dict[str, None] = {}  # the first few names that were left out, in order
        self.bit: dict[str, int] = {pmu: 1 << at for at, pmu in enumerate(layout.pmus if layout else ())}
        self.placed: dict[tuple[str, ...], list[int]] = {}  # `place`'s answers, by PMU and channel names
        self.expected = self.bits_of(layout.pmus) if layout else None
        self._fixed = layout is not None
        self._layout = layout or Layout(())
        self._column = dict(self._layout.column)
        self.max_pmus = max_pmus
        self._sources: dict[int, Source] = {}
        self._source_channels = 0

    @property
    def layout(self) -> Layout:
        if len(self._layout.channels) != len(self._column):
            self._layout = Layout(tuple(self._column))
        return self._layout

    def place(self, frame: Frame) -> list[int]:
        """The column of each of a frame's channels, or -1."""
        columns = [self._column_of(frame.pmu, channel) for channel in frame.phasors]
        if len(self.placed) >= _MAX_REMEMBERED:
            self.placed.clear()
        names = (frame.pmu, *frame.phasors)
        if max(columns, default=-1) >= 0 and sum(map(len, names)) <= 16 * MAX_NAME_LENGTH:
            self.placed[names] = columns
        return columns

    def source(self, layout: Layout) -> Source:
        # By identity, since comparing layouts costs more than copying a row. The entry keeps the id taken.
        known = self._sources.get(id(layout))
        if known is None:
            self._source_channels += len(layout.channels) + 8  # an entry itself weighs about this many
            if self._source_channels > _MAX_SOURCE_CHANNELS:
                self._sources, self._source_channels = {}, len(layout.channels)
            known = self._sources[id(layout)] = self._map(layout)
        return known

    def _map(self, layout: Layout) -> Source:
        to_columns = np.array([self._column_of(*channel) for channel in layout.channels], np.int64)
        to_pmus = np.array([self.bit.get(pmu, 0).bit_length() - 1 for pmu in layout.pmus], np.int64)
        columns, pmus = np.flatnonzero(to_columns >= 0), np.flatnonzero(to_pmus >= 0)
        if not self._fixed and layout == self.layout:
            self._layout = layout
        everyone = self.bits_of(layout.pmus)
        return Source(
            layout, columns, to_columns[columns], pmus, to_pmus[pmus], everyone, layout == self.layout
        )

    def bits_of(self, pmus: Iterable[str]) -> int:
        return sum(self.bit.get(pmu, 0) for pmu in pmus)

    def _column_of(self, pmu: str, channel: str) -> int:
        column = self._column.get((pmu, channel))
        if column is not None:
            return column
        has_room = len(self._column) < MAX_CHANNELS and (pmu in self.bit or len(self.bit) < self.max_pmus)
        if self._fixed or not has_room or max(len(pmu), len(channel)) > MAX_NAME_LENGTH:
            if len(self.unknown) < MAX_UNKNOWN_NAMES:
                self.unknown[(f"{pmu}.{channel}" if pmu in self.bit else pmu)[:MAX_NAME_LENGTH]] = None
            return -1
        self.bit.setdefault(pmu, 1 << len(self.bit))
        return self._column.setdefault((pmu, channel), len(self._column))


def as_bits(flags: Flags) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")
