"""Phasors as arrays: which channel is in which column, and a run of instants."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors

NS = 1_000_000_000
MISSING = complex(np.nan, np.nan)


@dataclass(frozen=True)
class Layout:
    """The columns of a recording, as (PMU, channel). A voltage channel's name starts with `V`."""

    channels: tuple[tuple[str, str], ...]

    @cached_property
    def pmus(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(pmu for pmu, _ in self.channels))

    @cached_property
    def pmu_index(self) -> dict[str, int]:
        return {pmu: index for index, pmu in enumerate(self.pmus)}

    @cached_property
    def column(self) -> dict[tuple[str, str], int]:
        return {channel: index for index, channel in enumerate(self.channels)}

    @cached_property
    def pmu_of(self) -> Ints:
        """The index of each column's PMU."""
        return np.array([self.pmu_index[pmu] for pmu, _ in self.channels], np.int64)

    @cached_property
    def is_voltage(self) -> Flags:
        return np.array([name.startswith("V") for _, name in self.channels], bool)


@dataclass(slots=True, eq=False)
class Recording:
    """One row an instant, from a single row to a whole event. NaN is a lost value.

    Phasors are positive sequence, RMS, in primary line-to-neutral volts or amperes.
    """

    layout: Layout
    t_ns: Ints  # [instant], UTC
    phasors: Phasors  # [instant, column], complex64
    freq: Floats  # [instant, PMU], Hz
    rocof: Floats  # [instant, PMU], Hz/s
    stat: Ints  # [instant, PMU], the C37.118 STAT word
    test: bool = False

    @classmethod
    def blank(cls, layout: Layout, t_ns: Ints) -> "Recording":
        """A recording in which every value is lost."""
        by_pmu = (len(t_ns), len(layout.pmus))
        return cls(
            layout,
            t_ns,
            np.full((len(t_ns), len(layout.channels)), MISSING, np.complex64),
            np.full(by_pmu, np.nan, np.float32),
            np.full(by_pmu, np.nan, np.float32),
            np.zeros(by_pmu, np.uint16),
        )

    @classmethod
    def joined(cls, parts: Sequence["Recording"]) -> "Recording":
        """Consecutive parts as one recording, with every channel that any of them has."""
        layout = parts[0].layout
        if any(part.layout != layout for part in parts):
            layout = Layout(tuple(dict.fromkeys(name for part in parts for name in part.layout.channels)))
            parts = [part.in_layout(layout) for part in parts]
        return cls(
            layout,
            np.concatenate([part.t_ns for part in parts]),
            np.concatenate([part.phasors for part in parts]),
            np.concatenate([part.freq for part in parts]),
            np.concatenate([part.rocof for part in parts]),
            np.concatenate([part.stat for part in parts]),
            any(part.test for part in parts),
        )

    def __len__(self) -> int:
        return len(self.t_ns)

    def __getitem__(self, rows: slice | Ints | Flags) -> "Recording":
        return Recording(
            self.layout,
            self.t_ns[rows],
            self.phasors[rows],
            self.freq[rows],
            self.rocof[rows],
            self.stat[rows],
            self.test,
        )

    def copy(self) -> "Recording":
        return self[np.arange(len(self))]

    def in_layout(self, layout: Layout) -> "Recording":
        """The same data in other columns: channels that `layout` lacks go, and new ones are lost values."""
        if layout is self.layout or layout == self.layout:
            return self
        result = replace(Recording.blank(layout, self.t_ns), test=self.test)
        to, source = _shared(layout.channels, self.layout.channels)
        result.phasors[:, to] = self.phasors[:, source]
        to, source = _shared(layout.pmus, self.layout.pmus)
        result.freq[:, to] = self.freq[:, source]
        result.rocof[:, to] = self.rocof[:, source]
        result.stat[:, to] = self.stat[:, source]
        return result


def _shared(wanted: Iterable[object], present: Iterable[object]) -> tuple[list[int], list[int]]:
    """For the names that both have: their places in `wanted`, and in `present`."""
    position = {name: index for index, name in enumerate(present)}
    pairs = [(index, position[name]) for index, name in enumerate(wanted) if name in position]
    return [to for to, _ in pairs], [source for _, source in pairs]
