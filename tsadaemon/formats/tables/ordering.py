"""Turn rows that come in any order, or several to an instant, into one row an instant.

A long recording does not fit in memory, and pyarrow sorts only there. So SQLite orders the rows by their
second, in a temporary file, and NumPy orders a few megabytes of them at a time.
"""

import sqlite3
import weakref
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from operator import itemgetter

import numpy as np

from tsadaemon.arrays import Array, Floats, Ints
from tsadaemon.errors import InputError
from tsadaemon.formats.meaning.asking import ask_for_columns
from tsadaemon.formats.merging import instants
from tsadaemon.formats.tables.cells import Rows
from tsadaemon.formats.tables.table import MAX_COLUMNS
from tsadaemon.frames.channel_map import folded
from tsadaemon.frames.recording import NS

_PIECE_BYTES = 4 * 2**20
_CHUNK_CELLS = 500_000
_FEW_ROWS = 2


class Pivot:
    """Turns a long table into a wide one: each key, such as a PMU's name, gets `width` columns of its own."""

    def __init__(self, blocks: Iterable[Rows], width: int) -> None:
        self.keys: list[tuple[str, ...]] = []
        self._width, self._key_numbers = width, dict[tuple[str, ...], int]()
        self._record = np.dtype([("t_ns", "i8"), ("key", "i8"), ("values", "f8", (width,))])
        # A database with no name reaches the disk only once it is large, and is deleted on closing.
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.executescript("CREATE TABLE runs (second, records); CREATE INDEX i ON runs (second)")
        try:
            self._database.executemany("INSERT INTO runs VALUES (?, ?)", self._runs(blocks))
        except sqlite3.OperationalError as error:
            raise InputError(f"its rows cannot be sorted in TMPDIR: {error}") from None

    def _runs(self, blocks: Iterable[Rows]) -> Iterator[tuple[int, bytes]]:
        """Consecutive rows of one second are stored together, which is far faster than one by one."""
        key_number, size = lru_cache(MAX_COLUMNS)(self._key_number), self._record.itemsize
        for rows in blocks:
            keys = np.fromiter(map(key_number, rows.keys), int)[rows.key_of]
            if len(self.keys) * self._width > MAX_COLUMNS:
                raise InputError(f"the rows name more than {MAX_COLUMNS:,} different series")
            records = np.empty(len(keys), self._record)
            records["t_ns"], records["key"], records["values"] = rows.t_ns, keys, rows.values
            if len(self.keys) > 1:  # for longer runs; rows with no keys may be wanted in the file's order
                records = records.take(np.argsort(rows.t_ns, kind="stable"))
            data, seconds = records.tobytes(), records["t_ns"] // NS
            starts = [0, *(np.flatnonzero(np.diff(seconds)) + 1).tolist()]
            for second, start, end in zip(
                seconds[starts].tolist(), starts, [*starts[1:], len(keys)], strict=True
            ):
                yield second, data[start * size : end * size]

    def _key_number(self, key: tuple[str, ...]) -> int:
        """Case and spacing do not count, and the first spelling is kept."""
        number = self._key_numbers.setdefault(tuple(map(folded, key)), len(self.keys))
        if number == len(self.keys):
            self.keys.append(tuple(" ".join(name.split()) for name in key))
        return number

    def _pieces(self, order: str) -> Iterator[Array]:
        """The records, a few megabytes of whole seconds at a time."""
        held = bytearray()
        for _, runs in groupby(self._database.execute(f"SELECT * FROM runs ORDER BY {order}"), itemgetter(0)):
            if len(held) >= _PIECE_BYTES:
                yield np.frombuffer(held, self._record)
                held = bytearray()
            held += b"".join(data for _, data in runs)
        yield np.frombuffer(held, self._record)

    def _by_time(self) -> Iterator[Array]:
        """The records, in pieces of whole instants. Those with the same stamp keep their order."""
        held = np.empty(0, self._record)
        for piece in self._pieces("second, rowid"):
            instant = instants(held["t_ns"])
            if last := int(np.count_nonzero(instant < instant[-1:])):  # the last may go on in this piece
                yield held[:last]
            held = np.concatenate([held[last:], piece])
            held = held.take(np.argsort(held["t_ns"], kind="stable"))
        yield held

    def sorted_unless_time_repeats(self) -> Iterator[tuple[Ints, Floats]]:
        """For rows with no keys. If stamps come again with new values, as in a leap second, none is moved."""
        changed = 0
        for records in self._by_time():
            again = np.flatnonzero(np.diff(instants(records["t_ns"])) == 0)
            first, second = records["values"][again], records["values"][again + 1]
            changed += int(np.count_nonzero(((first < second) | (first > second)).any(axis=1)))
        if changed <= _FEW_ROWS:
            return iter(self)
        return ((records["t_ns"].copy(), records["values"]) for records in self._pieces("rowid"))

    def __iter__(self) -> Iterator[tuple[Ints, Floats]]:
        step = _CHUNK_CELLS // (self._width * len(self.keys)) + 1
        for records in self._by_time():
            instant = instants(records["t_ns"])
            cuts = instant.searchsorted(range(step, instant[-1] + 1, step))
            for part, at in zip(np.split(records, cuts), np.split(instant % step, cuts), strict=True):
                yield part["t_ns"][np.diff(at, prepend=-1) > 0], self._side_by_side(part, at)

    def _side_by_side(self, records: Array, at: Ints) -> Floats:
        """`at` is each record's row in the wide table."""
        given, keys = records["values"], records["key"]
        values = np.full((at[-1] + 1, len(self.keys), self._width), np.nan)
        row, column = np.nonzero(np.isfinite(given))
        values[at[row], keys[row], column] = given[row, column]
        overwritten = np.unique(row[values[at[row], keys[row], column] != given[row, column]])
        if len(overwritten) > max(_FEW_ROWS, len(records) / 4):
            raise ask_for_columns(
                "many rows have the same time stamp but different values. If the stamps lost their "
                "fractions of a second, export them again; otherwise a column must name each row's PMU",
                {"ITS HEADING": "pmu"},
            )
        return values.reshape(len(values), -1)
