"""Merge the recordings of several devices by time."""

from collections.abc import Iterator, Sequence

import numpy as np

from tsadaemon.arrays import Ints
from tsadaemon.frames.recording import Layout, Recording

# Devices round or cut the stamp of one instant differently; the fastest PMUs report every 4 ms.
SAME_INSTANT_NS = 1_500_000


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
    layout, ended = Layout(()), set()
    while waiting:
        open_sources = [source for source in waiting if source not in ended]
        if not open_sources:
            yield one_row_an_instant(list(waiting.values()), layout)
            return
        # By the last few rows, so that one stamp dated years ahead does not let the others run on.
        reached_ns = {source: waiting[source].t_ns[-3:].min() for source in open_sources}
        slowest = min(open_sources, key=reached_ns.__getitem__)
        horizon_ns = reached_ns[slowest] - 2 * SAME_INSTANT_NS
        stamps = np.sort(np.concatenate([chunk.t_ns for chunk in waiting.values()]))
        instant = instants(stamps)
        cut_ns = stamps[np.searchsorted(instant, instant[np.searchsorted(stamps, horizon_ns)])]
        if stamps[0] < cut_ns:
            merged = one_row_an_instant([chunk[chunk.t_ns < cut_ns] for chunk in waiting.values()], layout)
            layout = merged.layout
            yield merged
            waiting = {source: chunk[chunk.t_ns >= cut_ns] for source, chunk in waiting.items()}
        if (more := next(slowest, None)) is None:
            ended.add(slowest)
        else:
            waiting[slowest] = Recording.joined([waiting[slowest], more])


def one_row_an_instant(parts: Sequence[Recording], layout: Layout) -> Recording:
    """The parts' values in one recording that has the columns of `layout` first. Lost values hide nothing."""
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
