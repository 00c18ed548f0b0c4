"""Merge the recordings of several devices by time."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from tsadaemon.arrays import Ints
from tsadaemon.frames.recording import Layout, Recording

# Devices round or cut the stamp of one instant differently; the fastest PMUs report every 4 ms.
SAME_INSTANT_NS = 1_500_000
# Two measurements of one voltage agree within this, except in a few instants at the ends of a record.
_SAME_VOLTAGE, _FEW_INSTANTS = 0.03, 2


def instants(sorted_ns: Ints) -> Ints:
    """For stamps in order, the number of the instant that each belongs to."""
    starts = np.diff(sorted_ns, prepend=sorted_ns[:1] - 2 * SAME_INSTANT_NS) > SAME_INSTANT_NS
    # A simulator's rows can be closer together than that, and must not all run into one.
    since_start = (sorted_ns - sorted_ns[starts][np.cumsum(starts) - 1]) // (2 * SAME_INSTANT_NS)
    numbers: Ints = np.cumsum(starts | (np.diff(since_start, prepend=0) > 0)) - 1
    return numbers


def merge(sources: Sequence[Iterator[Recording]]) -> Iterator[Recording]:
    """One row an instant, holding about one chunk of each source at a time."""
    if len(sources) == 1:
        yield from sources[0]
        return
    waiting = {source: chunk for source in sources if (chunk := next(source, None)) is not None}
    layout, ended, shared_names = Layout(()), set(), _SharedNames(sources)
    while waiting:
        open_sources = [source for source in waiting if source not in ended]
        if not open_sources:
            yield one_row_an_instant(shared_names.renamed_where_needed(waiting), layout)
            return
        # How far each source has come. Its last three rows count, since one stamp may be years ahead.
        reached_ns = {source: waiting[source].t_ns[-3:].min() for source in open_sources}
        slowest = min(open_sources, key=reached_ns.__getitem__)
        horizon_ns = reached_ns[slowest] - 2 * SAME_INSTANT_NS
        stamps = np.sort(np.concatenate([chunk.t_ns for chunk in waiting.values()]))
        instant = instants(stamps)
        cut_ns = stamps[np.searchsorted(instant, instant[np.searchsorted(stamps, horizon_ns)])]
        if stamps[0] < cut_ns:
            due = {source: chunk[chunk.t_ns < cut_ns] for source, chunk in waiting.items()}
            merged = one_row_an_instant(shared_names.renamed_where_needed(due), layout)
            layout = merged.layout
            yield merged
            waiting = {source: chunk[chunk.t_ns >= cut_ns] for source, chunk in waiting.items()}
        if (more := next(slowest, None)) is None:
            ended.add(slowest)
        else:
            waiting[slowest] = Recording.joined([waiting[slowest], more])


class _SharedNames:
    """Sources that share a PMU's name are parts of one PMU's record, unless their voltages disagree."""

    def __init__(self, sources: Sequence[Iterator[Recording]]) -> None:
        self._place = {source: place for place, source in enumerate(sources, 1)}
        self._renamed: dict[Iterator[Recording], dict[str, str]] = {source: {} for source in sources}

    def renamed_where_needed(self, chunks: dict[Iterator[Recording], Recording]) -> list[Recording]:
        """The chunks. A PMU whose voltage has contradicted an earlier source's is renamed, as `Mill#2`."""
        parts, earlier = [], dict[tuple[str, str], list[Recording]]()
        for source, chunk in chunks.items():
            renamed = self._renamed[source]
            for channel in compress(chunk.layout.channels, chunk.layout.is_voltage):
                if (pmu := channel[0]) in renamed:
                    continue
                if any(_disagree(other, chunk, channel) for other in earlier.get(channel, ())):
                    renamed[pmu] = f"{pmu}#{self._place[source]}"
                    logging.getLogger(__name__).warning(
                        "two devices are called %s, and their voltages differ: the second is %s",
                        pmu,
                        renamed[pmu],
                    )
                elif len(chunk):
                    earlier.setdefault(channel, []).append(chunk)
            if renamed:
                channels = tuple((renamed.get(pmu, pmu), name) for pmu, name in chunk.layout.channels)
                chunk = replace(chunk, layout=Layout(channels))
            parts.append(chunk)
        return parts


def _disagree(one: Recording, other: Recording, channel: tuple[str, str]) -> bool:
    rows = np.searchsorted(one.t_ns, other.t_ns - SAME_INSTANT_NS).clip(max=len(one) - 1)
    ones, others = (
        one.phasors[rows, one.layout.column[channel]],
        other.phasors[:, other.layout.column[channel]],
    )
    is_same_instant = abs(one.t_ns[rows] - other.t_ns) <= SAME_INSTANT_NS
    differs = abs(ones - others) > _SAME_VOLTAGE * np.maximum(abs(ones), abs(others))
    return int(np.count_nonzero(is_same_instant & differs)) > _FEW_INSTANTS


def one_row_an_instant(parts: Sequence[Recording], layout: Layout) -> Recording:
    """The parts in one recording, with the columns of `layout` first. NaN never replaces a value."""
    channels = dict.fromkeys([*layout.channels, *(name for part in parts for name in part.layout.channels)])
    layout = layout if len(channels) == len(layout.channels) else Layout(tuple(channels))
    stamps = np.sort(np.concatenate([part.t_ns for part in parts]))
    t_ns = stamps[np.diff(instants(stamps), prepend=-1) > 0]
    merged = Recording.blank(layout, t_ns)
    for part in parts:
        rows = np.searchsorted(t_ns, part.t_ns, side="right") - 1
        columns = np.array([layout.column[name] for name in part.layout.channels], np.intp)
        pmus = np.array([layout.pmu_index[name] for name in part.layout.pmus], np.intp)
        for name, at in (("phasors", columns), ("freq", pmus), ("rocof", pmus)):
            values = getattr(part, name)
            row, column = np.nonzero(np.isfinite(values))
            getattr(merged, name)[rows[row], at[column]] = values[row, column]
        merged.stat[np.ix_(rows, pmus)] |= part.stat
    return merged
