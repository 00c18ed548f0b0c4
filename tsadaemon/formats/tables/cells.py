"""Read a table's blocks as time stamps, keys and numbers, with pyarrow.

A block is first parsed straight into numbers. If it has anything irregular, it is parsed again as text, which
leaves room to skip remarks and totals, to read numbers as people spell them, and to name the line at fault.
"""

import io
import re
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc
from pyarrow import csv

from tsadaemon.arrays import Floats, Ints
from tsadaemon.errors import InputError
from tsadaemon.formats.meaning.mapping import Reading
from tsadaemon.formats.meaning.stamps import FURTHEST_NS
from tsadaemon.formats.tables.blocks import Block
from tsadaemon.formats.tables.numbers import NumberColumns
from tsadaemon.formats.tables.table import Table, is_remark
from tsadaemon.formats.tables.times import TimeColumns

_MAX_FOOTER_ROWS = 10
_PARSERS = 2
_UNREADABLE = InputError, EOFError, OSError, zlib.error


class Rows(NamedTuple):
    t_ns: Ints
    values: Floats  # [row, wanted column]
    keys: list[tuple[str, ...]]  # the different ones, in the order of their first rows
    key_of: Ints  # [row], the place in `keys`


class CellReader:
    """One pass through a table: either for its rows, or to learn whether they are in order.

    `keys` are the columns that name each row's PMU, channel or tag. pyarrow knows a column by its number.
    """

    def __init__(
        self, table: Table, times: TimeColumns, numbers: NumberColumns, keys: Sequence[int], reading: Reading
    ) -> None:
        self._table, self._times, self._numbers, self._reading = table, times, numbers, reading
        self._keys = [*map(str, keys)]
        self._width = 1 + max(at for at, name in enumerate(table.headings) if name or at in times.columns)
        # Rows may end in spare separators, which make empty columns.
        self._usual_width = next((len(row) for row in table.sample if len(row) >= self._width), self._width)
        self._as_text = {str(at): pa.string() for at in (*numbers.columns, *keys, *times.columns)}
        self._as_numbers = (
            self._as_text
            | {str(at): pa.float64() for at in numbers.measured}
            | {str(at): times.arrow_type for at in times.columns}
            | {str(at): pa.null() for at in range(len(table.headings), self._usual_width)}
        )
        self._footer: list[tuple[int, str, str]] = []  # unreadable rows at the end: line, first cell, cause

    def __iter__(self) -> Iterator[Rows]:
        is_empty = True
        for block, cells in self._parsed_ahead():
            rows = self._regular(cells.result()) or self._irregular(block)
            if len(rows.t_ns):
                is_empty = False
                yield rows
        if is_empty:
            raise self._footer_error() if self._footer else InputError("there are no rows of data")
        # Totals, a closing note, or a last line that was cut short. Two dated rows are more than that.
        dated = sum(start.strip(' "')[:1].isdigit() for _, start, _ in self._footer)
        for line, _, cause in self._footer:
            self._reading.omit(f"left out line {line}: {cause}", could_hide_fault=dated > 1)

    def _parsed_ahead(self) -> Iterator[tuple[Block, Future[Any]]]:
        """Each block with its cells as numbers. The next ones are parsed while this one is used."""
        pending = deque[tuple[Block, Future[Any]]]()
        with ThreadPoolExecutor(_PARSERS) as parsers:
            try:
                for block in self._table.blocks():
                    pending.append((block, parsers.submit(self._as_plain, block.data, self._usual_width)))
                    if len(pending) > _PARSERS:
                        yield pending.popleft()
            except _UNREADABLE:
                yield from pending  # the rows before the damage are still read
                raise
            yield from pending

    def steps_back(self) -> bool:
        """Whether any row is dated before the one above it. Only the start of each line is parsed."""
        last_ns, width, mark = -FURTHEST_NS, max(self._times.columns) + 1, re.escape(self._table.separator)
        start_of = re.compile(rf"(?:[^{mark}\n]*{mark}){{{width}}}".encode()).match
        self._as_numbers = {name: self._as_numbers[name] for name in map(str, self._times.columns)}
        # What cannot be read is reported when its turn comes, after the rows before it.
        with suppress(*_UNREADABLE), closing(self._table.look_ahead()) as blocks:
            for block in blocks:
                starts = b"\n".join(found[0] for found in map(start_of, io.BytesIO(block.data)) if found)
                t_ns = (self._regular(self._as_plain(starts, width + 1)) or self._irregular(block)).t_ns
                if (np.diff(t_ns, prepend=last_ns) < 0).any():
                    return True
                last_ns = int(t_ns.max(initial=last_ns))
        return False

    def _parse(self, data: bytes, width: int, types: dict[str, Any], on_odd_row: Any = None) -> Any:
        separator, has_quotes = self._table.separator, b'"' in data
        if has_quotes:  # pyarrow takes a quote after a space for text
            data = re.sub(rf'(?m)(^|{re.escape(separator)}) +"'.encode(), rb'\1"', data)
        return csv.read_csv(
            pa.py_buffer(data or b"\n"),
            csv.ReadOptions(column_names=[*map(str, range(width))], use_threads=False, block_size=2**30),
            csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=has_quotes,
                ignore_empty_lines=not on_odd_row,
                invalid_row_handler=on_odd_row,
            ),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[""],
                decimal_point=self._numbers.mark,
            ),
        )

    def _as_plain(self, data: bytes, width: int) -> Any:
        """None unless every row has `width` cells and plain numbers. Any thread may call it."""
        with suppress(pa.ArrowInvalid):
            return self._parse(data, width, self._as_numbers)
        return None

    def _regular(self, cells: Any) -> Rows | None:
        """None unless every row is one of data."""
        with suppress(pa.ArrowInvalid, InputError):
            if cells and not self._footer:
                t_ns, unreadable = self._times.read(cells)
                return None if unreadable else self._rows(cells, t_ns, np.zeros(len(cells), int))
        return None

    def _irregular(self, block: Block) -> Rows:
        """Skips blank rows and repeated headings. Only the last few rows of a file may be unreadable."""
        try:
            cells, lines = self._text_cells(block)
        except pa.ArrowInvalid as error:
            raise InputError(f"after line {block.first_line}: {error}") from None
        is_blank, is_heading = np.ones((2, len(lines)), bool)  # files may be joined end to end
        for name, column in zip(cells.column_names, cells.columns, strict=True):
            if (is_blank | is_heading).any():
                column = pc.utf8_trim_whitespace(column)
                is_blank &= pc.equal(column, "").to_numpy()
                is_heading &= pc.equal(column, self._table.header_cells[int(name)].strip()).to_numpy()
        cells, lines = cells.filter(~(is_blank | is_heading)), lines[~(is_blank | is_heading)]
        t_ns, unreadable = self._times.read(cells)
        self._footer += [(int(lines[row]), start, cause) for row, (start, cause) in unreadable.items()]
        self._footer.sort()
        good = len(lines) - len(unreadable)
        if len(self._footer) > _MAX_FOOTER_ROWS or (
            self._footer and good and np.delete(lines, list(unreadable))[-1] > self._footer[0][0]
        ):
            raise self._footer_error()
        return self._rows(cells[:good], t_ns[:good], lines)

    def _footer_error(self) -> InputError:
        line, _, cause = self._footer[0]
        return InputError(f"line {line}: {cause}")

    def _text_cells(self, block: Block) -> tuple[Any, Ints]:
        """The rows that have a cell for every heading, and their lines. Others join the footer."""
        odd, trimmed, separator = list[Any](), dict[int, str](), self._table.separator

        def set_aside(row: Any) -> str:
            odd.append(row)
            return "skip"

        cells = self._parse(block.data, self._width, self._as_text, set_aside)
        for row in odd:
            text, *spare = row.text.rsplit(separator, max(row.actual_columns - self._width, 0))
            if spare and not "".join(spare[len(self._table.headings) - self._width :]).strip(' "'):
                trimmed[row.number - 1] = text
            elif row.text.strip(f' "\t{separator}') and not is_remark(row.actual_columns, text):
                cause = f"it has {row.actual_columns} cells, but there are {self._width} headings"
                self._footer.append((block.first_line + row.number - 1, text[:9], cause))
        rows = np.delete(np.arange(len(cells) + len(odd)), [row.number - 1 for row in odd])
        if trimmed:  # of their spare separators
            more = self._parse("\n".join(trimmed.values()).encode(), self._width, self._as_text)
            rows = np.append(rows, list(trimmed))
            cells = pa.concat_tables([cells, more]).take(np.argsort(rows))
        return cells, block.first_line + np.sort(rows)

    def _rows(self, cells: Any, t_ns: Ints, lines: Ints) -> Rows:
        values = self._numbers.read(cells, lines)
        if not self._keys:
            return Rows(t_ns, values, [()], np.zeros(len(cells), np.int32))
        joined = pc.binary_join_element_wise(*cells.select(self._keys).columns, "\0")
        keys = joined.combine_chunks().dictionary_encode()
        spelt = [tuple(key.split("\0", len(self._keys) - 1)) for key in keys.dictionary.to_pylist()]
        return Rows(t_ns, values, spelt, keys.indices.to_numpy())
