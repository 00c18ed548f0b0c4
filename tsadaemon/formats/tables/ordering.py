"""Turn rows that come in any order, or several to an instant, into one row an instant."""

import sqlite3
from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np

from tsadaemon.arrays import Array, Floats, Ints
from tsadaemon.errors import InputError
from tsadaemon.formats.meaning.asking import ask_for_columns
from tsadaemon.formats.merging import instants
from tsadaemon.formats.tables.cells import Rows
from tsadaemon.formats.tables.sorting import Sorter
from tsadaemon.formats.tables.table import MAX_COLUMNS
from tsadaemon.frames.channel_map import folded

_CHUNK_CELLS = 500_000
_FEW_ROWS = 2


class Pivot:
    """Turns a long table into a wide one: each key, such as a PMU's name, gets columns of its own."""

    def __init__(self, blocks: Iterable[Rows], width: int, scratch: sqlite3.Connection) -> None:
        self.keys: list[tuple[str, ...]] = []
        self._sorter, self._width = Sorter(scratch, width), width
        numbers: dict[tuple[str, ...], int] = {}

        @lru_cache(MAX_COLUMNS)
        def owner(key: tuple[str, ...]) -> int:
            """A key's number. Case and spacing do not count, and its first spelling is kept."""
            if (number := numbers.setdefault(tuple(map(folded, key)), len(numbers))) == len(self.keys):
                self.keys.append(tuple(" ".join(name.split()) for name in key))
            return number

        for rows in blocks:
            owners = np.fromiter(map(owner, rows.keys), np.int32)[rows.key_of]
            if len(self.keys) * width > MAX_COLUMNS:
                raise InputError(f"the rows name more than {MAX_COLUMNS:,} different series")
            self._sorter.add(rows.t_ns, owners, rows.values)

    def unless_the_clock_stepped_back(self) -> Iterator[tuple[Ints, Floats]]:
        """For rows with no keys: sorted, unless stamps come again with new values, as in a leap second."""
        changed = 0
        for records in self._sorter.by_time():
            again = np.flatnonzero(np.diff(instants(records["t_ns"])) == 0)
            first, second = records["values"][again], records["values"][again + 1]
            changed += int(np.count_nonzero(((first < second) | (first > second)).any(axis=1)))
        if changed <= _FEW_ROWS:
            return iter(self)
        return ((records["t_ns"].copy(), records["values"]) for records in self._sorter.as_added())

    def __iter__(self) -> Iterator[tuple[Ints, Floats]]:
        step = _CHUNK_CELLS // (self._width * len(self.keys)) + 1
        for records in self._sorter.by_time():
            instant = instants(records["t_ns"])
            cuts = instant.searchsorted(range(step, instant[-1] + 1, step))
            for part, at in zip(np.split(records, cuts), np.split(instant % step, cuts), strict=True):
                yield part["t_ns"][np.diff(at, prepend=-1) > 0], self._side_by_side(part, at)

    def _side_by_side(self, records: Array, at: Ints) -> Floats:
        given, owners = records["values"], records["owner"]
        values = np.full((at[-1] + 1, len(self.keys), self._width), np.nan)
        row, column = np.nonzero(np.isfinite(given))
        values[at[row], owners[row], column] = given[row, column]
        overwritten = np.unique(row[values[at[row], owners[row], column] != given[row, column]])
        if len(overwritten) > max(_FEW_ROWS, len(records) / 4):
            raise ask_for_columns(
                "many rows have the same time stamp but different values. If the stamps lost their "
                "fractions of a second, export them again; otherwise a column must name each row's PMU",
                {"ITS HEADING": "pmu"},
            )
        return values.reshape(len(values), -1)
