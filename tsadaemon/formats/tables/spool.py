"""Sort a table's rows by time on disk, since a long recording's do not fit in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np

from tsadaemon.arrays import Array, Floats, Ints
from tsadaemon.formats.merging import instants

_MARK_EVERY = 256  # rows
_NEVER = np.iinfo(np.int64).max
_PIECE_CELLS = 500_000


@dataclass(slots=True)
class _Run:
    """One block of the table, sorted."""

    first: int  # its place in the file, in rows
    count: int
    marks_ns: Ints  # every so many of its stamps


class Spool:
    """Its records have the fields `t_ns`, `owner` and `values`."""

    def __init__(self, file: IO[bytes], width: int) -> None:
        self._file, self._runs, self._count = file, list[_Run](), 0
        self._record = np.dtype([("t_ns", "i8"), ("row", "i4"), ("owner", "i4"), ("values", "f8", (width,))])
        self._marks_a_piece = _PIECE_CELLS // ((width + 2) * _MARK_EVERY) + 1

    def add(self, t_ns: Ints, owners: Ints, values: Floats) -> None:
        order = np.argsort(t_ns, kind="stable")
        records = np.empty(len(order), self._record)
        records["t_ns"], records["row"] = t_ns[order], order
        records["owner"], records["values"] = owners[order], values[order]
        self._file.write(records.tobytes())
        self._runs.append(_Run(self._count, len(order), t_ns[order[::_MARK_EVERY]]))
        self._count += len(order)

    def as_added(self) -> Iterator[Array]:
        for run in self._runs:
            records = self._read(run, 0, run.count)
            yield records[np.argsort(records["row"])]

    def by_time(self) -> Iterator[Array]:
        """In pieces of whole instants. Rows with the same stamp keep their order."""
        marks_ns = np.sort(np.concatenate([run.marks_ns for run in self._runs]))
        taken, held = [0] * len(self._runs), np.empty(0, self._record)
        for end_ns in [*np.unique(marks_ns[:: self._marks_a_piece])[1:], _NEVER]:
            parts = [held]
            for at, run in enumerate(self._runs):
                if taken[at] < run.count and run.marks_ns[0] < end_ns:
                    stop = min(_MARK_EVERY * int(run.marks_ns.searchsorted(end_ns)), run.count)
                    records = self._read(run, taken[at], stop)
                    parts.append(records[records["t_ns"] < end_ns])
                    taken[at] += len(parts[-1])
            records = np.concatenate(parts)
            records = records[np.argsort(records["t_ns"], kind="stable")]
            instant = instants(records["t_ns"])
            whole_rows = len(records) if end_ns == _NEVER else instant.searchsorted(instant[-1])
            whole, held = np.split(records, [whole_rows])  # more rows may join the last instant
            if len(whole):
                yield whole

    def _read(self, run: _Run, start: int, stop: int) -> Array:
        self._file.seek((run.first + start) * self._record.itemsize)
        return np.frombuffer(self._file.read((stop - start) * self._record.itemsize), self._record)
