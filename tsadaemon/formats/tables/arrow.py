"""Parse blocks of rows with pyarrow. This module is imported only for a file that repays its start-up."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

from tsadaemon.arrays import Floats, Ints
from tsadaemon.formats.tables.blocks import decoded
from tsadaemon.formats.tables.wanted import Texts


class Parsed(NamedTuple):
    t_ns: Ints | None  # of the column of ISO stamps, if there is one
    texts: dict[int, Texts]
    numbers: Floats  # [row, column]


class Parser:
    """Reads rows of `width` cells. Columns go by their numbers, and those in `empty` must hold nothing.

    `iso` is a column of ISO 8601 stamps, and whether they state a zone. Those that do not are in UTC.
    """

    def __init__(
        self,
        width: int,
        separator: str,
        decimal_mark: str,
        iso: tuple[int, bool] | None,
        texts: Sequence[int],
        numbers: Sequence[int] = (),
        empty: Sequence[int] = (),
    ) -> None:
        self._names, self._separator = list(map(str, range(width))), separator
        self._iso, self._texts, self._numbers = iso, texts, numbers
        types = dict.fromkeys(numbers, pa.float64()) | dict.fromkeys(empty, pa.null())
        types |= dict.fromkeys(texts, pa.dictionary(pa.int32(), pa.binary()))
        if iso:
            types[iso[0]] = pa.timestamp("ns", "UTC" if iso[1] else None)
        named = {str(column): kind for column, kind in types.items()}
        self._conversion = cache(
            lambda lost: csv.ConvertOptions(
                column_types=named,
                include_columns=list(named),
                null_values=["", *lost],
                decimal_point=decimal_mark,
            )
        )

    def parse(self, data: bytes, lost: frozenset[str] = frozenset()) -> Parsed | None:
        """None unless every row is regular. `lost` are the words that stand for a lost value."""
        has_quotes = b'"' in data
        if has_quotes and f'{self._separator} "'.encode() in data:
            return None  # pyarrow would keep these quotes as text
        reading = csv.ReadOptions(column_names=self._names, use_threads=False, block_size=len(data) + 1)
        parsing = csv.ParseOptions(delimiter=self._separator, newlines_in_values=has_quotes)
        try:
            batches = csv.read_csv(pa.py_buffer(data), reading, parsing, self._conversion(lost)).to_batches()
        except pa.ArrowInvalid:
            return None
        return self._arrays(batches[0]) if len(batches) == 1 else None

    def _arrays(self, batch: Any) -> Parsed | None:
        t_ns = None
        if self._iso:
            if (stamps := batch.column(str(self._iso[0]))).null_count:
                return None
            t_ns = np.from_dlpack(stamps.view(pa.int64())).astype(np.int64)
        texts = {column: _texts(batch.column(str(column))) for column in self._texts}
        numbers = np.empty((batch.num_rows, 0))
        if self._numbers:
            wanted = batch.select(range(len(self._numbers)))
            numbers = wanted.to_tensor(null_to_nan=True, row_major=False).to_numpy()
        return Parsed(t_ns, texts, numbers)


def _texts(column: Any) -> Texts:
    return Texts(
        list(map(decoded, column.dictionary.to_pylist())), np.from_dlpack(column.indices).view(np.int32)
    )
