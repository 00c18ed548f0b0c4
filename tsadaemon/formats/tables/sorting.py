"""Sort a table's rows by time on disk, since a long recording's do not fit in memory.

SQLite keeps each block's rows in one part for each second, and gives the parts back in order.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from operator import itemgetter

import numpy as np

from tsadaemon.arrays import Array, Floats, Ints
from tsadaemon.errors import InputError
from tsadaemon.formats.merging import instants
from tsadaemon.frames.recording import NS

_PIECE_BYTES = 4 * 2**20


@contextmanager
def scratch_database() -> Iterator[sqlite3.Connection]:
    """It has no name, so it is deleted on closing, and reaches the disk only once it is large."""
    try:
        with closing(sqlite3.connect("", check_same_thread=False)) as database:
            yield database
    except sqlite3.OperationalError as error:
        raise InputError(f"its rows cannot be sorted in TMPDIR: {error}") from None


class Sorter:
    """Its records have the fields `t_ns`, `owner` and `values`."""

    def __init__(self, database: sqlite3.Connection, width: int) -> None:
        self._database, self._blocks = database, 0
        self._record = np.dtype([("t_ns", "i8"), ("row", "i4"), ("owner", "i4"), ("values", "f8", (width,))])
        database.executescript(
            "CREATE TABLE parts (second INTEGER, block INTEGER, records BLOB);"
            "CREATE INDEX by_time ON parts (second, block);"
        )

    def add(self, t_ns: Ints, owners: Ints, values: Floats) -> None:
        order = np.argsort(t_ns, kind="stable")
        records = np.empty(len(order), self._record)
        records["t_ns"], records["row"] = t_ns[order], order
        records["owner"], records["values"] = owners[order], values[order]
        parts = np.split(records, np.flatnonzero(np.diff(records["t_ns"] // NS)) + 1)
        rows = ((int(part["t_ns"][0]) // NS, self._blocks, part.tobytes()) for part in parts)
        self._database.executemany("INSERT INTO parts VALUES (?, ?, ?)", rows)
        self._blocks += 1

    def as_added(self) -> Iterator[Array]:
        for data in self._grouped("SELECT block, records FROM parts ORDER BY rowid"):
            records = np.frombuffer(data, self._record)
            yield records[np.argsort(records["row"])]

    def by_time(self) -> Iterator[Array]:
        """In pieces of whole instants. Rows with the same stamp keep their order."""
        held = bytearray()
        for data in self._grouped("SELECT second, records FROM parts ORDER BY second, block"):
            held += data
            if len(held) >= _PIECE_BYTES:
                records = self._sorted(held)
                instant = instants(records["t_ns"])
                whole_rows = int(instant.searchsorted(instant[-1]))  # more rows may join the last instant
                held = bytearray(records[whole_rows:].tobytes())
                if whole_rows:
                    yield records[:whole_rows]
        yield self._sorted(held)

    def _grouped(self, query: str) -> Iterator[bytes]:
        for _, parts in groupby(self._database.execute(query), itemgetter(0)):
            yield b"".join(data for _, data in parts)

    def _sorted(self, data: bytearray) -> Array:
        records = np.frombuffer(bytes(data), self._record)
        return records.take(np.argsort(records["t_ns"], kind="stable"))
