"""Read a table's blocks as time stamps, keys and numbers."""

import math
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from tsadaemon.arrays import Floats, Ints
from tsadaemon.errors import InputError
from tsadaemon.formats.meaning.asking import ask_for_columns
from tsadaemon.formats.meaning.headings import TIME_UNITS_NS
from tsadaemon.formats.meaning.mapping import Reading
from tsadaemon.formats.meaning.stamps import NotAStamp, StampReader
from tsadaemon.formats.tables.numbers import NumberReader
from tsadaemon.formats.tables.text import Block, Table
from tsadaemon.frames.recording import NS

_MAX_FOOTER_ROWS = 10
_HAS_FRACTION = re.compile(r"(:\d\d:\d\d|^\d+)[.,:]0*[1-9]|^\d{12}")


@dataclass(slots=True)
class Rows:
    t_ns: Ints
    keys: list[list[str]]  # [key column][row]
    values: Floats  # [row, wanted column]


@dataclass(frozen=True, slots=True)
class Wanted:
    """Column numbers."""

    stamp: Sequence[int]  # a date's and a time's, or one for both
    fraction: tuple[int, str] | None  # a column that may hold the stamp's fraction of a second, and its unit
    keys: Sequence[int]
    numbers: Sequence[int]
    status: Sequence[int]  # those of the numbers that are STAT words


class CellReader:
    def __init__(self, table: Table, wanted: Wanted, stamp_unit: str, reading: Reading) -> None:
        self._table, self._wanted, self._reading, channel_map = table, wanted, reading, reading.channel_map
        self._width = len(table.headings)
        self._named_width = (
            max(c for c, heading in enumerate(table.headings) if heading or c in wanted.stamp) + 1
        )
        first = table.first_block
        sample = [
            cells
            for _, cells in table.rows(Block(first.first_line, first.lines[: 2000 : 1 + self._width // 8]))
        ]
        sample = [cells for cells in sample if len(cells) >= self._named_width]
        stamps = [self._stamp_text(cells) for cells in sample]
        self._read_stamp = StampReader(
            channel_map, stamps, stamp_unit, table.headings[wanted.stamp[-1]], table.start
        )
        self._fraction = self._needed_fraction(stamps)
        self._timing = [*wanted.stamp, *(self._fraction or ())[:1]]
        self._last_text = max([*self._timing, *wanted.keys])
        self._numbers = NumberReader(
            table.headings, wanted.numbers, wanted.status, sample, channel_map.decimal_mark
        )
        self._footer: list[InputError] = []

    def __iter__(self) -> Iterator[Rows]:
        is_empty = True
        for block in self._table.blocks():
            rows = self._read_plain(block) or self._read_any(block)
            if len(rows.t_ns):
                is_empty = False
                yield rows
        # Totals, a closing note, or a last line that was cut short.
        for error in self._footer:
            self._reading.omit(f"left out {error}", could_hide_fault=False)
        if is_empty:
            raise InputError("there are no rows of data below the headings")

    def steps_back(self) -> bool:
        """Whether any row is dated before the one above it. Much faster than reading the numbers too."""
        table, last_ns = self._table, -math.inf
        # What cannot be read is reported when its turn comes, after the rows before it.
        with table.looking_ahead(), suppress(InputError, EOFError, OSError, zlib.error):
            for block in table.blocks():
                if lines := table.unquoted(block):
                    rows = [line.split(table.separator, self._last_text + 1) for line in lines]
                else:
                    rows = [cells for _, cells in table.rows(block)]
                for cells in rows:
                    with suppress(NotAStamp, IndexError):
                        if (t_ns := self._stamp(cells)) < last_ns:
                            return True
                        last_ns = t_ns
        return False

    def _needed_fraction(self, stamps: list[str]) -> tuple[int, int] | None:
        """The column to add to stamps that are whole seconds, and the nanoseconds in one of its counts."""
        if not self._wanted.fraction or any(map(_HAS_FRACTION.search, stamps)):
            return None
        column, unit = self._wanted.fraction
        if unit not in TIME_UNITS_NS:
            heading = self._table.headings[column]
            raise ask_for_columns(f"column {heading!r} counts in no stated unit", {heading: "fraction [us]"})
        return column, TIME_UNITS_NS[unit]

    def _stamp(self, cells: Sequence[str]) -> int:
        t_ns = self._read_stamp(self._stamp_text(cells))
        if not self._fraction:
            return t_ns
        column, step_ns = self._fraction
        with suppress(ValueError):
            if 0 <= (fraction_ns := float(cells[column].replace(",", ".")) * step_ns) < NS:
                return t_ns // NS * NS + round(fraction_ns)
        raise NotAStamp(f"{cells[column][:40]!r} is not a fraction of a second, in its column's unit")

    def _stamp_text(self, cells: Sequence[str]) -> str:
        return " ".join([cells[column].strip() for column in self._wanted.stamp])

    def _read_plain(self, block: Block) -> Rows | None:
        """The fast way, for a block with nothing unusual in it."""
        separator, lines = self._table.separator, self._table.unquoted(block)
        if self._footer or not lines or {line.count(separator) for line in lines} != {self._width - 1}:
            return None
        # One flat list: a list for each of a long layout's many rows would keep the garbage collector busy.
        stride = min(self._last_text + 2, self._width)
        cells = [cell for line in lines for cell in line.split(separator, stride - 1)]
        t_ns: list[int] = []
        try:
            values = self._numbers.of_plain_lines(lines, separator)
            for _, alike in groupby(zip(*(cells[at::stride] for at in self._timing), strict=True)):
                start = len(t_ns) * stride
                t_ns += [self._stamp(cells[start : start + stride])] * len(list(alike))
        except (ValueError, InputError):
            return None
        return Rows(np.array(t_ns, np.int64), [cells[at::stride] for at in self._wanted.keys], values)

    def _read_any(self, block: Block) -> Rows:
        stamps, kept, values = [], [], []
        for number, cells in self._table.rows(block):
            if cells == self._table.header_cells:
                continue  # files that were joined end to end
            try:
                if len(cells) < self._named_width or any(map(str.strip, cells[self._width :])):
                    raise NotAStamp(f"it has {len(cells)} cells, but there are {self._named_width} headings")
                stamps.append(self._stamp(cells))
            except NotAStamp as error:
                self._footer.append(InputError(f"line {number}: {error}"))
                if len(self._footer) > _MAX_FOOTER_ROWS:
                    raise self._footer[0] from None
                continue
            if self._footer:
                raise self._footer[0]
            kept.append(cells)
            values.append(self._numbers.of_row(number, cells))
        table = np.array(values, np.float64).reshape(len(kept), len(self._wanted.numbers))
        if self._footer and not kept and block is self._table.first_block:
            raise self._footer[0]
        keys = [[cells[at] for cells in kept] for at in self._wanted.keys]
        return Rows(np.array(stamps, np.int64), keys, table)
