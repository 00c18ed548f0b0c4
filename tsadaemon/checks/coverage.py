"""How much of a recording had a voltage to watch, since finding no fault says nothing about the rest."""

import numpy as np

from tsadaemon.assess.bundle import Bundle
from tsadaemon.checks.dead_voltages import LONGEST_STEP_NS
from tsadaemon.frames.recording import NS, Recording
from tsadaemon.stream.rows import STAT_BAD_DATA

_SHORTEST_NS = 100_000_000


class Coverage:
    """With a bundle, only its channels count."""

    def __init__(self, bundle: Bundle | None) -> None:
        self.instants = 0
        self._layout = bundle.placement.layout if bundle else None
        self._last_ns: int | None = None
        self._end_ns = self._watched_ns = self._unwatched_ns = self._gaps = 0

    @property
    def is_too_short(self) -> bool:
        return self._watched_ns + self._unwatched_ns < _SHORTEST_NS

    def add(self, chunk: Recording) -> None:
        layout = chunk.layout
        wanted = [self._layout is None or name in self._layout.column for name in layout.channels]
        columns = np.flatnonzero(layout.is_voltage & wanted)
        is_good = (chunk.stat & STAT_BAD_DATA == 0)[:, layout.pmu_of[columns]]
        t_ns = chunk.t_ns[((abs(chunk.phasors[:, columns]) > 0) & is_good).any(axis=1)]
        self.instants += len(t_ns)
        if self._last_ns is None:
            self._last_ns = int(chunk.t_ns[0])
        steps_ns = np.diff(t_ns, prepend=self._last_ns).clip(0)
        is_gap = steps_ns > LONGEST_STEP_NS
        self._watched_ns += int(steps_ns[~is_gap].sum())
        self._unwatched_ns += int(steps_ns[is_gap].sum())
        self._gaps += int(is_gap.sum())
        self._last_ns, self._end_ns = int(t_ns[-1]) if len(t_ns) else self._last_ns, int(chunk.t_ns[-1])

    def shortfall(self) -> str:
        """A sentence about the time in which a fault would not have been seen, if there is any."""
        tail_ns = self._end_ns - (self._last_ns or 0)
        gaps, unwatched_ns = self._gaps, self._unwatched_ns
        if tail_ns > LONGEST_STEP_NS:
            gaps, unwatched_ns = gaps + 1, unwatched_ns + tail_ns
        if gaps:
            where = f"{gaps:,} gaps" if gaps > 1 else "one gap"
            return f"No voltage is known for {unwatched_ns / NS:,.1f} s, in {where}."
        return f"The recording lasts only {self._watched_ns / 1e6:.0f} ms." if self.is_too_short else ""
