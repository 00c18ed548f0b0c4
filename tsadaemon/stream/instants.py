"""Batches of frames, and the instants that the timeline gathers them into.

A set of PMUs is an integer with one bit for each, which is cheap at any number. Where several devices feed
one PMU, each counts here as a PMU; the roster knows which is which.
"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tsadaemon.frames.frame import Frame
from tsadaemon.frames.recording import NS, Recording

# Stamps this close are one instant. It absorbs stamps cut to milliseconds, and keeps 240 fps apart.
SAME_INSTANT_NS = 3_000_000
# A PMU up to this far behind the others is slow. Further off, its clock is wrong, as by a whole second.
SLOWEST_S = 0.75
SLOWEST_NS = round(SLOWEST_S * NS)

# What the Python objects take, beside the characters of their names.
_BATCH_BYTES, _FRAME_BYTES, _CHANNEL_BYTES = 500, 500, 220

DROP_REASONS = (
    "duplicate",  # that PMU had already sent that stamp
    "bunched",  # it had sent another stamp, too close to be another instant
    "replayed",  # it is marked as a test, and real frames are flowing
    "late",  # its instant had been released, and it could not be added
    "wrong_time",  # stamped far from the other PMUs
    "surplus",  # between the instants of most PMUs
    "unknown_pmu",  # not in the bundle, or beyond the limit
    "bad_stat",  # its STAT word disowns the data
    "bad_value",  # a magnitude that is negative, infinite or absurd
)


def is_majority(some: int, everyone: int) -> bool:
    return 2 * (some & everyone).bit_count() > everyone.bit_count()


def members(pmus: int) -> Iterator[int]:
    while pmus:
        lowest = pmus & -pmus
        yield lowest.bit_length() - 1
        pmus ^= lowest


@dataclass(slots=True, eq=False)
class FrameBatch:
    """Frames that arrived together with one stamp."""

    t_ns: int
    pmus: int
    answered: int  # `pmus`, and those that their concentrator reports as missing
    content: list[Frame] | Recording
    arrived_s: float
    columns: Sequence[int] = ()  # of its frames' channels

    def size_bytes(self) -> int:
        """About the memory that holding it takes."""
        content = self.content
        if isinstance(content, Recording):
            return 2 * _BATCH_BYTES + content.phasors.nbytes + 3 * content.freq.nbytes
        names = "".join([name for frame in content for name in (frame.pmu, *frame.phasors)])
        objects = _BATCH_BYTES + _FRAME_BYTES * len(content) + _CHANNEL_BYTES * len(self.columns)
        return objects + sys.getsizeof(names)


@dataclass(slots=True, eq=False)
class Instant:
    t_ns: int
    pmus: int = 0
    answered: int = 0  # need not be waited for, as in `FrameBatch`
    passed: int = 0  # have sent something later
    lent: int = 0  # gave their frame to a neighbouring instant
    quorum_s: float | None = None  # when most PMUs had got this far, which starts the wait for the rest
    closed_s: float = 0.0  # when the last frame that it was released with arrived
    batches: list[FrameBatch] = field(default_factory=list)
    arrivals: list[tuple[int, float]] = field(default_factory=list)  # PMUs and when, kept after release
    size_bytes: int = 0  # of its batches, counted only while many instants are waiting

    def usual_stamp_ns(self) -> int:
        """The stamp of the median PMU, so that no single PMU chooses it."""
        if len({batch.t_ns for batch in self.batches}) == 1:
            return self.t_ns
        stamps = sorted(batch.t_ns for batch in self.batches for _ in range(batch.pmus.bit_count()))
        return stamps[len(stamps) // 2]

    def most_arrived_s(self, everyone: int) -> float | None:
        arrived = 0
        for pmus, arrived_s in self.arrivals:
            arrived |= pmus
            if is_majority(arrived, everyone):
                return arrived_s
        return None
