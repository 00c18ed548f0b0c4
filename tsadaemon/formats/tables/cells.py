"""Read a table's blocks as time stamps, keys and numbers, with pyarrow.

A block is first parsed straight into numbers. If it has anything irregular, it is parsed again as text, which
leaves room to skip remarks and totals, to read numbers as people spell them, and to name the line at fault.
"""

import io
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc
from pyarrow import csv

from tsadaemon.arrays import Floats, Ints
from tsadaemon.errors import InputError
from tsadaemon.formats.meaning.asking import ask_for_columns
from tsadaemon.formats.meaning.headings import TIME_UNITS_NS
from tsadaemon.formats.meaning.mapping import Reading
from tsadaemon.formats.meaning.stamps import FURTHEST_NS, NotAStamp, StampReader
from tsadaemon.formats.tables.blocks import Block
from tsadaemon.formats.tables.numbers import evident_decimal_mark, read_number, status_reader
from tsadaemon.formats.tables.table import Table
from tsadaemon.frames.recording import NS

_MAX_FOOTER_ROWS = 10
_HAS_FRACTION = re.compile(r"(:\d\d:\d\d|^\d+)[.,:]0*[1-9]|^\d{12}")
_ISO_STAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,9})?(Z|[+-]\d\d:?\d\d)?")


class Wanted(NamedTuple):
    """Column numbers."""

    stamp: Sequence[int]  # a date's and a time's, or one for both
    stamp_unit: str  # or zone, as the heading states it
    fraction: tuple[int, str] | None  # a column that may hold the stamp's fraction of a second, and its unit
    keys: Sequence[int]
    numbers: Sequence[int]
    status: Sequence[int]  # those of the numbers that are STAT words


class Rows(NamedTuple):
    t_ns: Ints
    values: Floats  # [row, wanted column]
    keys: list[tuple[str, ...]]  # the different ones, in the order of their first rows
    key_of: Ints  # [row], the place in `keys`


class CellReader:
    """One pass through a table: either its rows, or the question whether they are in order."""

    def __init__(self, table: Table, wanted: Wanted, reading: Reading) -> None:
        self._table, self._wanted, self._reading = table, wanted, reading
        self._width = 1 + max(at for at, name in enumerate(table.headings) if name or at in wanted.stamp)
        sample = [[*map(str.strip, cells)] for cells in table.sample if len(cells) >= self._width]
        stamps = [" ".join(cells[at] for at in wanted.stamp) for cells in sample]
        heading, channel_map = table.headings[wanted.stamp[-1]], reading.channel_map
        self._read_stamp = StampReader(channel_map, stamps, wanted.stamp_unit, heading, table.start)
        self._timing, self._fraction_ns = list(wanted.stamp), 0
        if wanted.fraction and not any(map(_HAS_FRACTION.search, stamps)):
            at, unit = wanted.fraction
            if unit not in TIME_UNITS_NS:
                name = table.headings[at]
                raise ask_for_columns(f"column {name!r} counts in no stated unit", {name: "fraction [us]"})
            self._timing, self._fraction_ns = [*wanted.stamp, at], TIME_UNITS_NS[unit]
        self._mark = channel_map.decimal_mark or evident_decimal_mark(
            [cells[at] for cells in sample for at in wanted.numbers]
        )
        self._read_number = partial(read_number, mark=self._mark)
        self._read_status = status_reader([cells[at] for cells in sample for at in wanted.status], self._mark)
        self._is_status = np.isin(wanted.numbers, wanted.status)
        plain = {str(at): pa.float64() for at in np.compress(~self._is_status, wanted.numbers)}
        texts = {str(at): pa.string() for at in (*wanted.status, *wanted.keys, *self._timing)}
        self._usual_width = len(sample[0]) if sample else self._width
        empty = {str(at): pa.null() for at in range(len(table.headings), self._usual_width)}
        self._as_text, self._as_numbers = dict.fromkeys(plain, pa.string()) | texts, plain | texts | empty
        iso = _ISO_STAMP.fullmatch(stamps[0]) if stamps and len(self._timing) == 1 else None
        if iso and (iso[1] or self._read_stamp.is_in_utc):
            self._as_numbers[str(self._timing[0])] = pa.timestamp("ns", "UTC" if iso[1] else None)
        self._footer: list[tuple[int, str, str]] = []  # unreadable rows at the end: line, first cell, cause

    def __iter__(self) -> Iterator[Rows]:
        is_empty = True
        parsed = (
            self._regular(b.data, self._usual_width) or self._irregular(b) for b in self._table.blocks()
        )
        with ThreadPoolExecutor(1) as worker:  # it parses the next block while this one is used
            following = worker.submit(next, parsed, None)
            while rows := following.result():
                following = worker.submit(next, parsed, None)
                if len(rows.t_ns):
                    is_empty = False
                    yield rows
        if is_empty:
            raise self._footer_error() if self._footer else InputError("there are no rows of data")
        # Totals, a closing note, or a last line that was cut short.
        dated = sum(start.strip(' "')[:1].isdigit() for _, start, _ in self._footer)
        for line, _, cause in self._footer:
            self._reading.omit(f"left out line {line}: {cause}", could_hide_fault=dated > 1)

    def steps_back(self) -> bool:
        """Whether any row is dated before the one above it. Only the start of each line is parsed."""
        last_ns, width, mark = -FURTHEST_NS, max(self._timing) + 1, re.escape(self._table.separator)
        start_of = re.compile(rf"(?:[^{mark}\n]*{mark}){{{width}}}".encode()).match
        self._as_numbers = {name: self._as_numbers[name] for name in map(str, self._timing)}
        # What cannot be read is reported when its turn comes, after the rows before it.
        with suppress(InputError, EOFError, OSError, zlib.error), closing(self._table.look_ahead()) as blocks:
            for block in blocks:
                starts = b"\n".join(found[0] for found in map(start_of, io.BytesIO(block.data)) if found)
                t_ns = (self._regular(starts, width + 1) or self._irregular(block)).t_ns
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
                column_types=types, include_columns=list(types), null_values=[""], decimal_point=self._mark
            ),
        )

    def _regular(self, data: bytes, width: int) -> Rows | None:
        """None unless every row is one of data, with `width` cells and plain numbers."""
        with suppress(pa.ArrowInvalid, InputError):
            cells = self._parse(data, width, self._as_numbers)
            if len(cells) and not self._footer:
                t_ns, unreadable = self._stamps(cells)
                return None if unreadable else self._rows(cells, t_ns, np.zeros(len(cells), int))
        return None

    def _irregular(self, block: Block) -> Rows:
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
        t_ns, unreadable = self._stamps(cells)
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
            is_remark = row.actual_columns == 1 and text.lstrip().startswith(("#", "```"))
            if spare and not "".join(spare[len(self._table.headings) - self._width :]).strip(' "'):
                trimmed[row.number - 1] = text
            elif row.text.strip(f' "\t{separator}') and not is_remark:
                cause = f"it has {row.actual_columns} cells, but there are {self._width} headings"
                self._footer.append((block.first_line + row.number - 1, text[:9], cause))
        rows = np.delete(np.arange(len(cells) + len(odd)), [row.number - 1 for row in odd])
        if trimmed:
            more = self._parse("\n".join(trimmed.values()).encode(), self._width, self._as_text)
            rows = np.append(rows, list(trimmed))
            cells = pa.concat_tables([cells, more]).take(np.argsort(rows))
        return cells, block.first_line + np.sort(rows)

    def _stamps(self, cells: Any) -> tuple[Ints, dict[int, tuple[str, str]]]:
        """Each row's time; and by row, the stamps that are unreadable, with the cause."""
        columns = [cells[str(at)].combine_chunks() for at in self._timing]
        if columns[0].type != pa.string():
            t_ns = np.array(columns[0]).view(np.int64)  # an empty cell gives the least integer
            if t_ns.min() <= -FURTHEST_NS or t_ns.max() >= FURTHEST_NS:
                raise NotAStamp
            return t_ns, {}
        if len(columns) == 1 and (counted := _counted(columns[0], self._read_stamp.counts)) is not None:
            return counted, {}
        # The rows of one instant share their stamp, which is read once.
        codes = [column.dictionary_encode().indices.to_numpy() for column in columns]
        starts = np.flatnonzero(np.diff(codes, prepend=-1).any(axis=0))
        counts, stamps = np.diff(starts, append=len(cells)), list[int]()
        unreadable: dict[int, tuple[str, str]] = {}
        for texts in zip(*(column.take(starts).to_pylist() for column in columns), strict=True):
            try:
                stamps.append(self._stamp(texts))
            except NotAStamp as error:
                rows = starts[len(stamps)] + np.arange(counts[len(stamps)])
                unreadable |= dict.fromkeys(rows.tolist(), (texts[0], str(error)))
                stamps.append(0)
        return np.repeat(np.array(stamps, np.int64), counts), unreadable

    def _stamp(self, texts: Sequence[str]) -> int:
        t_ns = self._read_stamp(" ".join(map(str.strip, texts[: len(self._wanted.stamp)])))
        if not self._fraction_ns:
            return t_ns
        with suppress(ValueError):
            if 0 <= (fraction_ns := float(texts[-1].replace(",", ".")) * self._fraction_ns) < NS:
                return t_ns // NS * NS + round(fraction_ns)
        raise NotAStamp(f"{texts[-1][:40]!r} is not a fraction of a second, in its column's unit")

    def _rows(self, cells: Any, t_ns: Ints, lines: Ints) -> Rows:
        values = np.empty((len(self._wanted.numbers), len(cells)))
        for places, read in ((~self._is_status, self._read_number), (self._is_status, self._read_status)):
            if len(cells) and (names := [*map(str, np.compress(places, self._wanted.numbers))]):
                values[places] = self._numbers(cells.select(names), read, lines).reshape(len(names), -1)
        if not self._wanted.keys:
            return Rows(t_ns, values.T, [()], np.zeros(len(cells), np.int32))
        joined = pc.binary_join_element_wise(*(cells[str(at)] for at in self._wanted.keys), "\0")
        keys = joined.combine_chunks().dictionary_encode()
        spelt = [tuple(key.split("\0", len(self._wanted.keys) - 1)) for key in keys.dictionary.to_pylist()]
        return Rows(t_ns, values.T, spelt, keys.indices.to_numpy())

    def _numbers(self, cells: Any, read: Callable[[str], float], lines: Ints) -> Floats:
        """The columns end to end. `read` is called once for each spelling that is not a plain number."""
        if cells[0].type == pa.float64():
            return np.asarray(cells.to_batches()[0].to_tensor(null_to_nan=True, row_major=False)).T
        column, plain = pa.concat_arrays([part for column in cells.columns for part in column.chunks]), 0
        if read is self._read_number:
            is_plain = pc.match_substring_regex(column, rf"^-?\d+([{self._mark}]\d+)?$")
            plain = pc.replace_substring(pc.if_else(is_plain, column, "0"), ",", ".").cast(pa.float64())
            column = pc.if_else(is_plain, "0", column)
        coded, numbers = column.dictionary_encode(), list[float]()
        for text in coded.dictionary.to_pylist():
            try:
                numbers.append(read(text))
            except ValueError:
                at, row = divmod(column.index(text).as_py(), len(cells))
                where = f"line {lines[row]}, column {self._table.headings[int(cells.column_names[at])]!r}"
                raise InputError(f"{where}: {text.strip()[:40]!r} is not a number") from None
        return np.asarray(np.take(numbers, coded.indices.to_numpy()) + np.asarray(plain))


def _counted(stamps: Any, counts: tuple[int, int] | None) -> Ints | None:
    """Stamps that are all plain counts, at once. Decimals keep the nanoseconds, which floats would lose."""
    if not (counts and pc.all(pc.match_substring_regex(stamps, r"^\d{1,19}([.,]\d{1,12})?$")).as_py()):
        return None
    exact = pc.replace_substring(stamps, ",", ".").cast(pa.decimal256(31, 12))
    t_ns = pc.add(pc.round(pc.multiply(exact, counts[0])), Decimal(counts[1]))
    return np.array(t_ns.cast(pa.int64())) if pc.max(pc.abs(t_ns)).as_py() < FURTHEST_NS else None
