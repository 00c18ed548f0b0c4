"""The rows given out lately, kept to tell frames that are sent again from those of a clock that stepped back.

Both carry stamps that the timeline has passed. With z the frame's phasors, z_then those of the row with
that stamp and z_now those of the newest row, a frame sent again has |z - z_then| near zero. One from a clock
that stepped is a new measurement, so it is at least about as near to z_now as to z_then.
"""

from bisect import bisect_right
from collections import deque

import numpy as np

from tsadaemon.frames.recording import NS, Recording
from tsadaemon.stream.instants import SAME_INSTANT_NS

_SPAN_NS = 5 * NS
_RESENT_RATIO = 0.1  # of the squared distances; it allows for values that an archive has rounded
_LEAST_NOISE = 1e-4  # of a value: taken for its distance from z_now, where that is missing


def is_resent(from_then: float, from_now: float) -> bool:
    """By sums of `ReleasedRows.distances`. True also where there was nothing to compare with."""
    return from_then <= _RESENT_RATIO * from_now


class ReleasedRows:
    """Of one timeline. It keeps the blocks themselves, so no row is copied."""

    def __init__(self) -> None:
        self._first_ns: int | None = None
        self._blocks: deque[Recording] = deque()
        self._starts_ns: deque[int] = deque()

    def add(self, block: Recording) -> None:
        start_ns, starts_ns = block.t_ns.item(0), self._starts_ns
        if self._first_ns is None:
            self._first_ns = start_ns
        self._blocks.append(block)
        starts_ns.append(start_ns)
        while len(starts_ns) > 1 and starts_ns[1] < start_ns - _SPAN_NS:
            self._blocks.popleft()
            starts_ns.popleft()

    def began_before(self, t_ns: int) -> bool:
        return self._first_ns is not None and self._first_ns <= t_ns + SAME_INSTANT_NS

    def distances(self, row: Recording) -> tuple[float, float]:
        """|z - z_then|² and |z - z_now|² for one row, over the channels that it and z_then have."""
        t_ns = row.t_ns.item(0)
        at = bisect_right(self._starts_ns, t_ns + SAME_INSTANT_NS) - 1
        if at < 0 or t_ns < self._blocks[-1].t_ns[-1] - _SPAN_NS:
            return 0.0, 0.0
        block = self._blocks[at]
        place = int(block.t_ns.searchsorted(t_ns + SAME_INSTANT_NS, "right")) - 1
        if block.t_ns[place] < t_ns - SAME_INSTANT_NS:
            return 0.0, 0.0
        others = block[place : place + 1], self._blocks[-1][-1:]
        then, now = (abs(row.phasors - other.in_layout(row.layout).phasors) ** 2 for other in others)
        now = np.where(np.isnan(now), (_LEAST_NOISE * abs(row.phasors)) ** 2, now)
        shared = np.isfinite(then)
        return float(then[shared].sum()), float(now[shared].sum())
