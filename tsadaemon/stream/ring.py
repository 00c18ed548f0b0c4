"""The last seconds of a stream."""

import numpy as np

from tsadaemon.frames.recording import NS, Layout, Recording

_SPARE_ROWS = 64


class Ring:
    """Keeps at least the last `span_s` seconds, contiguous so that kernels read them in place.

    A row is written once: when the storage is full, the rows still wanted move to new storage. So another
    thread may read a slice that was handed out. It changes only where `fill` supplies a missing value.
    """

    def __init__(self, layout: Layout, span_s: float) -> None:
        self._span_ns = round(span_s * NS)
        self._storage = Recording.blank(layout, np.zeros(0, np.int64))
        self.t_ns, self.phasors = self._storage.t_ns, self._storage.phasors
        self.newest_ns = -1

    @property
    def layout(self) -> Layout:
        return self._storage.layout

    def extend(self, rows: Recording) -> None:
        """Append rows that are later than those held. Channels that are new go after the others."""
        if rows.layout is not self.layout:
            rows = self._adopt(rows)
        if len(self.t_ns) + len(rows) > len(self._storage):
            self._move(self.layout, len(rows))
        self._write(rows)

    def fill(self, late: Recording) -> None:
        """Put values that came late into the rows with their stamps, where those have none."""
        if late.layout is not self.layout:
            late = self._adopt(late)
        late = late[self.t_ns.searchsorted(late.t_ns) < self.t_ns.searchsorted(late.t_ns, "right")]
        storage, at = self._storage, self.t_ns.searchsorted(late.t_ns)
        for held, new in (
            (storage.phasors, late.phasors),
            (storage.freq, late.freq),
            (storage.rocof, late.rocof),
        ):
            values = held[at]
            held[at] = np.where(np.isnan(values), new, values)
        storage.stat[at] |= late.stat

    def between(self, first_ns: int, last_ns: int) -> Recording:
        return self._storage[self.t_ns.searchsorted(first_ns) : self.t_ns.searchsorted(last_ns, "right")]

    def first_from(self, t_ns: int) -> int | None:
        """The time of the first row at or after `t_ns`, if it has come."""
        return None if t_ns > self.newest_ns else int(self.t_ns[self.t_ns.searchsorted(t_ns)])

    def _adopt(self, rows: Recording) -> Recording:
        if rows.layout.channels[: len(self.layout.channels)] == self.layout.channels:
            layout = rows.layout
        else:
            layout = Layout(tuple(dict.fromkeys(self.layout.channels + rows.layout.channels)))
        if layout != self.layout:
            self._move(layout, len(rows))
        self._storage.layout = layout  # the same object, so that the next rows need no comparing
        return rows.in_layout(layout)

    def _move(self, layout: Layout, coming: int) -> None:
        kept = self.between(self.newest_ns - self._span_ns, self.newest_ns).in_layout(layout)
        size = len(kept) + max(len(kept) // 2, coming) + _SPARE_ROWS
        by_pmu = (size, len(layout.pmus))
        self._storage = Recording(
            layout,
            np.empty(size, np.int64),
            np.empty((size, len(layout.channels)), np.complex64),
            np.empty(by_pmu, np.float32),
            np.empty(by_pmu, np.float32),
            np.empty(by_pmu, np.uint16),
        )
        self.t_ns = self.t_ns[:0]
        if len(kept):
            self._write(kept)

    def _write(self, rows: Recording) -> None:
        storage, place = self._storage, slice(len(self.t_ns), len(self.t_ns) + len(rows))
        storage.t_ns[place] = rows.t_ns
        storage.phasors[place] = rows.phasors
        storage.freq[place] = rows.freq
        storage.rocof[place] = rows.rocof
        storage.stat[place] = rows.stat
        storage.test = rows.test
        self.t_ns, self.phasors = storage.t_ns[: place.stop], storage.phasors[: place.stop]
        self.newest_ns = rows.t_ns.item(-1)
