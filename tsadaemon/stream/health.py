"""Each PMU's rate, loss, delay and clock, computed on request and not for every frame."""

from functools import cache, lru_cache
from statistics import median
from typing import Literal

import msgspec
import numpy as np

from tsadaemon.arrays import Flags, Ints
from tsadaemon.frames.recording import NS, Recording
from tsadaemon.frames.time_quality import Clock, clock_of
from tsadaemon.stream import rows
from tsadaemon.stream.align import Aligner
from tsadaemon.stream.instants import SLOWEST_NS, members

SILENT_S = 1.0  # a PMU with no usable value for this long is not reporting

_DELAY_ROWS = 16
_WORST_FIRST: tuple[Clock, ...] = ("failed", "arrival", "unlocked", "locked")


class PmuHealth(msgspec.Struct, frozen=True):
    reporting: bool
    rate_fps: float | None = None
    loss: float = 1.0  # the share of its recent frames that are missing or unusable
    delay_ms: float | None = None  # how long after most PMUs its frames arrive; negative if before
    clock: Clock | Literal["wrong"] = "locked"  # by its STAT word, or `wrong` for stamps far from the others'
    stamp_offset_s: float | None = None  # how far, when `wrong`
    bad_data: bool = False  # by its STAT word


def rate_fps(t_ns: Ints) -> float | None:
    """The rate that stamps were made at, in spite of gaps and of rounding to milliseconds."""
    if len(t_ns) < 3:
        return None
    steps = np.sort(np.diff(t_ns))
    unbroken = steps[steps < 1.5 * steps[len(steps) // 4]]
    return float(NS / unbroken.mean()) if len(unbroken) else None


def usable(recent: Recording) -> Flags:
    """[instant, PMU]: whether there is at least one phasor."""
    return rows.by_pmu(~np.isnan(recent.phasors), recent)


def pmu_health(
    recent: Recording, aligner: Aligner, now_s: float | None, flowing: bool
) -> dict[str, PmuHealth]:
    """For every PMU of the roster. `recent` is the last few seconds of rows."""
    recent = rows.conformed(recent, aligner.roster)
    names = recent.layout.pmus
    offsets_ns = _stamp_offsets_ns(aligner, now_s or 0.0)
    delays_s = _delays_s(aligner) if flowing and now_s is not None else {}
    present = usable(recent)
    latest = recent.t_ns > recent.t_ns.max(initial=0) - round(SILENT_S * NS)
    reporting = (present[latest].any(axis=0) & flowing).tolist()
    stat = np.ascontiguousarray(recent.stat[latest].T, np.uint16)
    attendance = np.ascontiguousarray(present.T)
    for index, offset_ns in list(offsets_ns.items()):
        # Late frames that fit no row, as when they are off the beat. Their clock is not to blame.
        if -SLOWEST_NS <= offset_ns <= 0 and not aligner.sequencer.stepped_back >> index & 1:
            delays_s.setdefault(index, -offsets_ns.pop(index) / NS)

    @cache  # most PMUs are alike in all of this
    def health(heard: bytes | None, stat: bytes, delay_s: float | None, offset_ns: int | None) -> PmuHealth:
        rate, loss = (None, 1.0) if heard is None else rhythm(heard, rows_due(delay_s or 0.0))
        clock, bad_data = _stat_says(stat)
        return PmuHealth(
            reporting=heard is not None,
            rate_fps=rate and round(rate, 1),
            loss=round(loss, 3),
            delay_ms=None if delay_s is None else round(1e3 * delay_s, 1),
            clock=clock if offset_ns is None else "wrong",
            stamp_offset_s=None if offset_ns is None else round(offset_ns / NS, 3),
            bad_data=bad_data,
        )

    def rows_due(delay_s: float) -> int:
        """A slow PMU's frames of the last rows are still on their way, and are not lost."""
        if delay_s < aligner.timeline.wait_s:
            return len(recent)
        return int(recent.t_ns.searchsorted(recent.t_ns[-1] - round(1.25 * delay_s * NS)))

    @cache
    def rhythm(heard: bytes, due: int) -> tuple[float | None, float]:
        return _rate_and_loss(recent.t_ns[:due], np.frombuffer(heard, bool)[:due])

    return {
        name: health(attendance[index].tobytes(), stat[index].tobytes(), delays_s.get(index), None)
        if reporting[index]
        else health(None, stat[index].tobytes(), delays_s.get(index), offsets_ns.get(index))
        for index, name in enumerate(names)
    }


def _rate_and_loss(t_ns: Ints, heard: Flags) -> tuple[float | None, float]:
    rate = rate_fps(t_ns[heard])
    if rate is None:
        return None, 1 - float(heard.mean()) if len(heard) else 1.0
    # Counted from its first frame, so that a PMU that has just come up has lost nothing.
    due = int((t_ns[-1] - t_ns[heard][0]) * rate / NS + 0.25) + 1
    return rate, max(0.0, 1 - int(heard.sum()) / due)


@lru_cache(maxsize=64)
def _stat_says(stat: bytes) -> tuple[Clock, bool]:
    """The worst state of the clock in some STAT words, and whether any of them disowns the data."""
    words = set(np.frombuffer(stat, np.uint16).tolist())
    clock = min(map(clock_of, words), key=_WORST_FIRST.index, default=_WORST_FIRST[-1])
    return clock, any(word & rows.STAT_BAD_DATA for word in words)


def _stamp_offsets_ns(aligner: Aligner, now_s: float) -> dict[int, int]:
    """By PMU, how far from the timeline its last frame was, for those that lately did not fit."""
    latest = {
        pmus: offset_ns for pmus, offset_ns, at_s in aligner.sequencer.misdated if now_s - at_s <= SILENT_S
    }
    return {index: offset_ns for pmus, offset_ns in latest.items() for index in members(pmus)}


def _delays_s(aligner: Aligner) -> dict[int, float]:
    """By PMU, for those that have lately been heard. Of several devices, the slowest counts."""
    history = aligner.timeline.history
    # A late frame is added to its row afterwards, so rows are sampled from further back too.
    sampled = [row for row in history[:: -max(1, len(history) // _DELAY_ROWS)] if row.arrivals]
    delays: dict[int, list[float]] = {}
    for row in sampled:
        usual_s = row.most_arrived_s(row.pmus) or 0.0
        for pmus, arrived_s in row.arrivals:
            delays.setdefault(pmus, []).append(arrived_s - usual_s)
    totals: dict[int, tuple[float, int]] = {}
    for pmus, seconds in delays.items():
        sum_s = median(seconds) * len(seconds)
        for index in members(pmus):
            before_s, count = totals.get(index, (0.0, 0))
            totals[index] = before_s + sum_s, count + len(seconds)
    by_device = sorted((total_s / count, index) for index, (total_s, count) in totals.items())
    return {aligner.roster.further.get(index, index): delay_s for delay_s, index in by_device}
