"""Turns released instants into a recording, without the values that cannot be trusted."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors, kernel
from tsadaemon.frames.frame import Frame
from tsadaemon.frames.recording import MISSING, Layout, Recording
from tsadaemon.stream.instants import Instant
from tsadaemon.stream.roster import Roster

# The STAT word of IEEE C37.118. Bit 11, the trigger, is set during faults and is no error.
STAT_BAD_DATA = 0xC000

# Beyond any grid's volts and amperes even when read a thousand times too large, which `check` must see.
LARGEST_VALUE = 1e9


def assemble(instants: Sequence[Instant], roster: Roster, dropped: Counter[str]) -> Recording:
    """One row for each instant. Where a PMU was heard twice, what came first stands."""
    first = instants[0].batches[0].content
    if len(instants) == len(instants[0].batches) == 1 and isinstance(first, Recording):
        return screened(conformed(first, roster), dropped)
    blocks: list[tuple[int, Recording]] = []
    frames: list[Frame] = []
    columns: list[int] = []
    rows: list[int] = []
    for row, instant in enumerate(instants):
        for batch in reversed(instant.batches):
            if isinstance(batch.content, Recording):
                blocks.append((row, batch.content))
            else:
                frames += batch.content
                columns += batch.columns
        rows.append(len(frames))
    result = _from_frames(frames, columns, rows, [one.t_ns for one in instants], roster.layout, dropped)
    for row, block in blocks:
        _copy_in(block, result, row, roster, dropped)
    if blocks:
        result.test = (result.test or not frames) and all(block.test for _, block in blocks)
    # A PMU has one STAT word, so a device that disowns its data loses the others', as it does in a file.
    return screened(result, Counter()) if roster.further else result


def _from_frames(
    frames: list[Frame],
    columns: list[int],
    row_ends: list[int],
    t_ns: list[int],
    layout: Layout,
    dropped: Counter[str],
) -> Recording:
    scalars: list[float | None] = []
    test = bool(frames)  # one PMU in test mode must not make a real row a test
    for frame in frames:
        scalars += (len(frame.phasors), frame.stat, frame.freq, frame.rocof)
        test &= frame.test
    pairs = chain.from_iterable([frame.phasors.values() for frame in frames])
    by_pmu = (len(t_ns), len(layout.pmus))
    result = Recording(
        layout,
        np.array(t_ns, np.int64),
        np.empty((len(t_ns), len(layout.channels)), np.complex64),
        np.empty(by_pmu, np.float32),
        np.empty(by_pmu, np.float32),
        np.empty(by_pmu, np.uint16),
        test,
    )
    bad_stat, bad_value = _fill(
        np.array(row_ends, np.int64),
        np.fromiter(scalars, np.float64, len(scalars)),
        np.fromiter(columns, np.int64, len(columns)),
        np.fromiter(chain.from_iterable(pairs), np.float64, 2 * len(columns)),
        layout.pmu_of,
        result.phasors,
        result.freq,
        result.rocof,
        result.stat,
    )
    if bad_stat or bad_value:
        dropped.update(bad_stat=bad_stat, bad_value=bad_value)
    return result


@kernel
def _fill(
    row_ends: Ints,
    scalars: Floats,
    columns: Ints,
    polar: Floats,
    pmu_of: Ints,
    phasors: Phasors,
    freq: Floats,
    rocof: Floats,
    stat: Ints,
) -> tuple[int, int]:
    """`scalars` holds, for each frame: how many of `columns` are its own, STAT, frequency and ROCOF."""
    phasors[:] = MISSING
    freq[:] = np.nan
    rocof[:] = np.nan
    stat[:] = 0
    bad_stat = bad_value = row = end = 0
    for frame in range(len(scalars) // 4):
        while frame >= row_ends[row]:
            row += 1
        start, end = end, end + int(scalars[4 * frame])
        word, hz, hz_per_s = scalars[4 * frame + 1], scalars[4 * frame + 2], scalars[4 * frame + 3]
        bits = int(word) if 0 <= word <= 0xFFFF else STAT_BAD_DATA
        disowned = (bits & STAT_BAD_DATA) != 0
        absurd = False
        for at in range(start, end):
            if columns[at] < 0:
                continue
            pmu = pmu_of[columns[at]]
            stat[row, pmu] |= bits
            if disowned:
                continue
            if abs(hz) <= LARGEST_VALUE:
                freq[row, pmu] = hz
            if abs(hz_per_s) <= LARGEST_VALUE:
                rocof[row, pmu] = hz_per_s
            magnitude, angle = polar[2 * at], polar[2 * at + 1]
            if magnitude < 0 or magnitude > LARGEST_VALUE or abs(angle) > LARGEST_VALUE:
                absurd = True
            else:
                phasors[row, columns[at]] = complex(magnitude * math.cos(angle), magnitude * math.sin(angle))
        bad_stat += disowned
        bad_value += absurd
    return bad_stat, bad_value


def is_sound(block: Recording) -> bool:
    """A quick test that every value is there and usable. It may fail a block that is."""
    energy = np.vdot(block.phasors, block.phasors).real
    return bool(energy < LARGEST_VALUE**2) and not np.count_nonzero(block.stat)


def screened(block: Recording, dropped: Counter[str]) -> Recording:
    """The block itself if all is well; otherwise a copy with the bad values lost."""
    absurd = np.abs(block.phasors) > LARGEST_VALUE
    if block.stat.max(initial=0) < 0x4000 and not absurd.any():
        return block
    disowned = block.stat & STAT_BAD_DATA != 0
    absurd &= ~disowned[:, block.layout.pmu_of]
    dropped.update(bad_stat=int(disowned.sum()), bad_value=int(by_pmu(absurd, block).sum()))
    return replace(
        block,
        phasors=np.where(absurd | disowned[:, block.layout.pmu_of], np.complex64(MISSING), block.phasors),
        freq=np.where(disowned, np.float32(np.nan), block.freq),
        rocof=np.where(disowned, np.float32(np.nan), block.rocof),
    )


def by_pmu(flags: Flags, block: Recording) -> Flags:
    """[instant, PMU]: whether any of the PMU's columns is flagged."""
    pmu_of = block.layout.pmu_of
    if not len(pmu_of):
        return flags
    order = np.argsort(pmu_of, kind="stable")
    starts = np.searchsorted(pmu_of[order], np.arange(len(block.layout.pmus)))
    flagged: Flags = np.logical_or.reduceat(flags[:, order], starts, axis=1)
    return flagged


def reported(block: Recording) -> Flags:
    """[instant, PMU]: whether there was a frame, usable or not."""
    heard: Flags = by_pmu(~np.isnan(block.phasors), block) | (block.stat != 0)
    return heard


def conformed(block: Recording, roster: Roster) -> Recording:
    """The block in the roster's layout."""
    source, layout = roster.source(block.layout), roster.layout
    if block.layout is layout:
        return block
    if source.is_same and len(block.layout.channels) == len(layout.channels):
        return Recording(layout, block.t_ns, block.phasors, block.freq, block.rocof, block.stat, block.test)
    result = Recording.blank(layout, block.t_ns)
    result.phasors[:, source.to_columns] = block.phasors[:, source.columns]
    result.freq[:, source.to_pmus] = block.freq[:, source.pmus]
    result.rocof[:, source.to_pmus] = block.rocof[:, source.pmus]
    result.stat[:, source.to_pmus] = block.stat[:, source.pmus]
    result.test = block.test
    return result


def _copy_in(block: Recording, result: Recording, row: int, roster: Roster, dropped: Counter[str]) -> None:
    source, sound = roster.source(block.layout), is_sound(block)
    if not sound:
        block = screened(block, dropped)
        result.stat[row, source.to_pmus] |= block.stat[0, source.pmus].astype(np.uint16)
    for values, at, into, to in (
        (block.phasors, source.columns, result.phasors, source.to_columns),
        (block.freq, source.pmus, result.freq, source.to_pmus),
        (block.rocof, source.pmus, result.rocof, source.to_pmus),
    ):
        taken = values[0].take(at)
        if not sound or roster.further:  # what it lacks, another concentrator or device may have given
            present = ~np.isnan(taken)
            to, taken = to[present], taken[present]
        into[row].put(to, taken)
