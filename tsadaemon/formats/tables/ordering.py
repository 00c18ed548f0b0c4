"""Put rows that come in any order into time order, without holding their values in memory."""

from collections.abc import Iterable, Iterator
from tempfile import TemporaryFile

import numpy as np

from tsadaemon.arrays import Floats, Ints
from tsadaemon.errors import InputError
from tsadaemon.formats.meaning.asking import ask_for_columns
from tsadaemon.formats.merging import instants
from tsadaemon.formats.tables.cells import Rows
from tsadaemon.formats.tables.text import MAX_COLUMNS

_CHUNK_CELLS = 500_000
_FEW_ROWS = 2


class Pivot:
    """Rows, each with a key, as one row an instant with a run of columns for each key."""

    def __init__(self, blocks: Iterable[Rows], width: int) -> None:
        self.keys: dict[tuple[str, ...], int] = {}
        stamps, owners = [], []
        with TemporaryFile() as spool:
            for rows in blocks:
                stamps.append(rows.t_ns)
                keys = rows.keys or [()] * len(rows.t_ns)
                owners.append(np.array([self.keys.setdefault(key, len(self.keys)) for key in keys], np.int32))
                if len(self.keys) * width > MAX_COLUMNS:
                    raise InputError(f"the rows name more than {MAX_COLUMNS:,} different series")
                spool.write(rows.values.tobytes())
            spool.flush()
            self._t_ns, self._owners = np.concatenate(stamps), np.concatenate(owners)
            self._values = np.memmap(spool, np.float64, "r", shape=(len(self._t_ns), width))
        self._order = np.argsort(self._t_ns, kind="stable")
        self._instant = instants(self._t_ns[self._order])

    def unless_the_clock_stepped_back(self) -> Iterator[tuple[Ints, Floats]]:
        """For rows with no keys. If stamps come again with new values, as in a leap second, nothing moves."""
        again = np.flatnonzero(np.diff(self._instant) == 0)
        step = _CHUNK_CELLS // self._values.shape[1] + 1
        changed = 0
        for at in np.split(again, range(step, len(again), step)):
            first, second = self._values[self._order[at]], self._values[self._order[at + 1]]
            changed += int(np.count_nonzero(((first < second) | (first > second)).any(axis=1)))
        if changed <= _FEW_ROWS:
            yield from self
            return
        for start in range(0, len(self._t_ns), step):
            yield self._t_ns[start : start + step], np.array(self._values[start : start + step])

    def __iter__(self) -> Iterator[tuple[Ints, Floats]]:
        order, instant = self._order, self._instant
        count, width = int(instant[-1]) + 1, self._values.shape[1]
        step = _CHUNK_CELLS // (width * len(self.keys)) + 1
        for first in range(0, count, step):
            start, stop = np.searchsorted(instant, [first, first + step])
            rows, at = order[start:stop], instant[start:stop] - first
            given, owners = self._values[rows], self._owners[rows]
            values = np.full((at[-1] + 1, len(self.keys), width), np.nan)
            row, column = np.nonzero(np.isfinite(given))
            values[at[row], owners[row], column] = given[row, column]
            overwritten = np.unique(row[values[at[row], owners[row], column] != given[row, column]])
            if len(overwritten) > max(_FEW_ROWS, len(rows) / 4):
                raise ask_for_columns(
                    "many rows have the same time stamp but different values. If the stamps lost their "
                    "fractions of a second, export them again; otherwise a column must name each row's PMU",
                    {"ITS HEADING": "pmu"},
                )
            yield self._t_ns[rows[np.diff(at, prepend=-1) > 0]], values.reshape(len(values), -1)
