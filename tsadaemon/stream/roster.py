"""Which PMUs and channels there are, in which column each one's values go, and which devices send them.

The timeline waits for devices, each a bit. A PMU's first device has the bit of the PMU's index. Where a
substation has one for each bay, the others have bits above those of all PMUs.
"""

from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Flags, Ints
from tsadaemon.frames.frame import Frame
from tsadaemon.frames.recording import Layout
from tsadaemon.stream.instants import members

MAX_PMUS = 4096
MAX_FURTHER_DEVICES = 4096  # in all, beside each PMU's first; the frames of any more are duplicates
MAX_CHANNELS = 32_768
MAX_NAME_LENGTH = 128
MAX_UNKNOWN_NAMES = 64

_MAX_REMEMBERED = 4 * MAX_PMUS
_MAX_SOURCE_CHANNELS = 4 * MAX_CHANNELS

Names = tuple[str, ...]  # of a frame's PMU and its channels
Place = tuple[int, list[int]]  # a frame's devices, and the column of each of its channels or -1


@dataclass(slots=True)
class _Device:
    bit: int
    columns: set[int]
    names: Names  # of the frame that gave `columns`; none for a block


@dataclass(frozen=True, slots=True)
class Source:
    """How the columns and PMUs of a concentrator's or a file's layout map onto the roster's."""

    layout: Layout
    columns: Ints
    to_columns: Ints
    pmus: Ints
    to_pmus: Ints
    devices: dict[int, int]  # by the index of the roster's PMU
    everyone: int
    is_same: bool  # as the roster's layout, unless that has grown since

    def devices_of(self, pmus: int) -> int:
        return sum(self.devices[index] for index in members(pmus))


class Roster:
    """A bundle's layout, which is fixed; or, without one, a layout that grows as channels are first seen."""

    def __init__(self, layout: Layout | None, max_pmus: int = MAX_PMUS) -> None:
        self.unknown: dict[str, None] = {}  # the first few names that were left out, in order
        self.bit: dict[str, int] = {pmu: 1 << at for at, pmu in enumerate(layout.pmus if layout else ())}
        self.placed: dict[Names, Place] = {}  # `place`'s answers
        self.further: dict[int, int] = {}  # by its bit's index, the PMU of each device after a PMU's first
        self.may_have_more = False  # a device gives only some of its PMU's channels
        self.expected = sum(self.bit.values()) if layout else None
        self._fixed = layout is not None
        self._layout = layout or Layout(())
        self._column = dict(self._layout.column)
        self.max_pmus = max_pmus
        self._devices: dict[str, list[_Device]] = {}
        self._widths = np.bincount(self._layout.pmu_of).tolist()
        self._sources: dict[int, Source] = {}
        self._source_channels = 0

    @property
    def layout(self) -> Layout:
        if len(self._layout.channels) != len(self._column):
            self._layout = Layout(tuple(self._column))
        return self._layout

    def place(self, frame: Frame) -> Place:
        columns = [self._column_of(frame.pmu, channel) for channel in frame.phasors]
        if len(self.placed) >= _MAX_REMEMBERED:
            self.placed.clear()
        names = (frame.pmu, *frame.phasors)
        if max(columns, default=-1) < 0:  # it must not take the turn of a device that has something to give
            return 0 if columns else self.bit.get(frame.pmu, 0), columns
        is_short = sum(map(len, names)) <= 16 * MAX_NAME_LENGTH
        place = self._senders(frame.pmu, set(columns) - {-1}, names if is_short else ()), columns
        if is_short:
            self.placed[names] = place
        return place

    def source(self, layout: Layout) -> Source:
        # By identity, since comparing layouts costs more than copying a row. The entry keeps the id taken.
        known = self._sources.get(id(layout))
        if known is None:
            self._source_channels += len(layout.channels) + 8  # an entry itself weighs about this many
            if self._source_channels > _MAX_SOURCE_CHANNELS:
                self._sources, self._source_channels = {}, len(layout.channels)
            known = self._map(layout)
            self._sources[id(layout)] = known
        return known

    def _map(self, layout: Layout) -> Source:
        to_columns = np.array([self._column_of(*channel) for channel in layout.channels], np.int64)
        given: dict[str, set[int]] = {}
        for (pmu, _), column in zip(layout.channels, to_columns.tolist(), strict=True):
            if column >= 0:
                given.setdefault(pmu, set()).add(column)
        devices = {self._index(pmu): self._senders(pmu, own, ()) for pmu, own in given.items()}
        to_pmus = np.array([self._index(pmu) if pmu in given else -1 for pmu in layout.pmus], np.int64)
        columns, pmus = np.flatnonzero(to_columns >= 0), np.flatnonzero(to_pmus >= 0)
        if not self._fixed and layout == self.layout:
            self._layout = layout
        everyone, is_same = sum(devices.values()), layout == self.layout
        return Source(layout, columns, to_columns[columns], pmus, to_pmus[pmus], devices, everyone, is_same)

    def _senders(self, pmu: str, columns: set[int], names: Names) -> int:
        """The devices that these columns come from: several, if a concentrator has joined them.

        More channels than a device last gave, or fewer, are still its own. Others are another device's.
        """
        devices, index = self._devices.setdefault(pmu, []), self._index(pmu)
        self.may_have_more |= self._fixed and len(columns) < self._widths[index]
        found = [one for one in devices if one.columns <= columns or columns <= one.columns]
        if not found and not columns.difference(*(one.columns for one in devices)):
            found = [one for one in devices if one.columns & columns]
        if not found and devices and len(self.further) == MAX_FURTHER_DEVICES:
            return devices[0].bit
        if not found:
            if devices:
                index = (len(self.bit) if self._fixed else self.max_pmus) + len(self.further)
                self.further[index] = self._index(pmu)
                self.placed.clear()  # what gives the whole PMU now answers for this device too
                self._sources.clear()
            devices.append(_Device(1 << index, columns, names))
            return 1 << index
        # A device's last frame is forgotten, so that a return to its channels is noticed. A block's layout
        # is too dear to map again, so the columns that it gave never grow.
        last = found[0]
        if len(found) == 1 and (
            columns < last.columns or (names and (last.names or columns == last.columns))
        ):
            self.placed.pop(last.names, None)
            last.columns, last.names = columns, names
        return sum(one.bit for one in found)

    def take_over(self, old: "Roster", live: int) -> int:
        """Learn the devices among `live` from the roster before this one, and return their bits here."""
        channels, bits = old.layout.channels, 0
        for pmu, devices in old._devices.items():
            for device in devices:
                columns = {self._column.get(channels[column], -1) for column in device.columns} - {-1}
                if columns and device.bit & live:
                    bits |= self._senders(pmu, columns, device.names)
        return bits

    def _index(self, pmu: str) -> int:
        return self.bit[pmu].bit_length() - 1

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
