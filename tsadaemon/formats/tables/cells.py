"""Read a table's blocks as time stamps, keys and numbers."""

import logging
import math
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Floats, Ints
from tsadaemon.errors import InputError
from tsadaemon.formats.meaning.asking import ask_for, ask_for_columns
from tsadaemon.formats.meaning.columns import BAD_DATA
from tsadaemon.formats.meaning.headings import TIME_UNITS_NS
from tsadaemon.formats.meaning.stamps import NotAStamp, StampReader
from tsadaemon.formats.tables.text import Block, Table
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.frames.recording import NS

_MAX_FOOTER_ROWS = 10
_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}'\N{RIGHT SINGLE QUOTATION MARK}"
# Numbers that can only have this decimal mark, and numbers with it and with marks between thousands.
_SHOWS_MARK = {
    mark: re.compile(
        rf"[+-]?(0?|\d{{4,}}|\d.*[^\d{mark}]\d{{3}})[{mark}]\d+|[+-]?\d+[{mark}](\d\d?|\d{{4,}}|\d+[eE].*)"
    )
    for mark in ".,"
}
_GROUPED = {
    mark: re.compile(rf"[+-]?\d{{1,3}}([{other}{_SPACES}]\d{{3}})+([{mark}]\d*)?")
    for mark, other in (".,", ",.")
}
_HAS_FRACTION = re.compile(r"(:\d\d:\d\d|^\d+)[.,:]0*[1-9]|^\d{12}")
# A status in words that are good, or that only say that there is none.
_NOT_BAD = re.compile(r"(?i)good.*|ok|valid|normal|no ?error|nan|#?n/?a|null|none|-*")


@dataclass(slots=True)
class Rows:
    t_ns: Ints
    keys: list[tuple[str, ...]]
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
    def __init__(
        self, table: Table, wanted: Wanted, stamp_unit: str, channel_map: ChannelMap, name: str
    ) -> None:
        self._table, self._wanted, self._name = table, wanted, name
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
        self._read_stamp = StampReader(channel_map, stamps, stamp_unit, table.headings[wanted.stamp[-1]])
        self._fraction = self._needed_fraction(stamps)
        self._last_text = max(*wanted.stamp, *wanted.keys, self._fraction[0] if self._fraction else 0)
        self._mark = channel_map.decimal_mark or self._evident_mark(sample)
        words = [word for cells in sample for column in wanted.status if (word := cells[column].strip())]
        four_digits = all(re.fullmatch(r"[\dA-Fa-f]{2} ?[\dA-Fa-f]{2}", word) for word in words)
        self._hexadecimal = four_digits and any(word[0] == "0" or not word.isdigit() for word in words)
        self._footer: list[InputError] = []

    def __iter__(self) -> Iterator[Rows]:
        for block in self._table.blocks():
            rows = self._read_plain(block) or self._read_any(block)
            if len(rows.t_ns):
                yield rows
        # Totals, a closing note, or a last line that was cut short.
        for error in self._footer:
            logging.getLogger(__name__).warning("%s: left out %s", self._name, error)

    def steps_back(self) -> bool:
        """Whether any row is dated before the one above it. Much faster than reading the numbers too."""
        table, last_ns = self._table, -math.inf
        # What cannot be read is reported when its turn comes, after the rows before it.
        with table.looking_ahead(), suppress(InputError, EOFError, OSError, zlib.error):
            for block in table.blocks():
                if any('"' in line for line in block.lines):
                    rows = [cells for _, cells in table.rows(block)]
                else:
                    rows = [line.split(table.separator, self._last_text + 1) for line in block.lines]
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

    def _evident_mark(self, sample: list[list[str]]) -> str:
        numbers = [cells[column].strip() for cells in sample for column in self._wanted.numbers]
        with_comma = [number for number in numbers if "," in number]
        for mark in ",." if with_comma else ():
            if any(map(_SHOWS_MARK[mark].fullmatch, numbers)):
                return mark
        if with_comma:
            raise ask_for(
                f"in {with_comma[0][:30]!r} the comma could mark decimals or thousands",
                'decimal_mark = ","  # or "."',
            )
        return "."

    def _read_plain(self, block: Block) -> Rows | None:
        """The fast way, for a block with nothing unusual in it."""
        separator, wanted, lines = self._table.separator, self._wanted, block.lines
        if self._mark != "." or self._hexadecimal or self._footer or not lines:
            return None
        if any(line.count(separator) != self._width - 1 or '"' in line for line in lines):
            return None
        texts = [line.split(separator, self._last_text + 1) for line in lines]
        empty, lost = separator * 2, f"{separator}nan{separator}"
        filled = [f"{separator}{line}{separator}".replace(empty, lost).replace(empty, lost) for line in lines]
        try:
            columns = [column + 1 for column in wanted.numbers]
            values = np.loadtxt(filled, delimiter=separator, usecols=columns, comments=None, ndmin=2)
            t_ns = [self._stamp(cells) for cells in texts]
        except (ValueError, InputError):
            return None
        return Rows(np.array(t_ns, np.int64), self._keys(texts), values)

    def _keys(self, rows: list[list[str]]) -> list[tuple[str, ...]]:
        return list(
            zip(*([cells[column].strip() for cells in rows] for column in self._wanted.keys), strict=True)
        )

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
            values.append(self._numbers(number, cells))
        table = np.array(values, np.float64).reshape(len(kept), len(self._wanted.numbers))
        if self._footer and not kept and block is self._table.first_block:
            raise self._footer[0]
        return Rows(np.array(stamps, np.int64), self._keys(kept), table)

    def _numbers(self, line: int, cells: list[str]) -> list[float]:
        numbers, status = [], set(self._wanted.status)
        for column in self._wanted.numbers:
            text = cells[column].strip()
            try:
                numbers.append(self._status(text) if column in status else self._number(text))
            except ValueError:
                heading = self._table.headings[column]
                raise InputError(f"line {line}, column {heading!r}: {text[:40]!r} is not a number") from None
        return numbers

    def _number(self, text: str) -> float:
        try:
            if "_" not in text and (self._mark == "." or "." not in text):
                return float(text.replace(self._mark, ".").replace("−", "-"))
        except ValueError:
            pass
        if _GROUPED[self._mark].fullmatch(text):
            return float(re.sub(rf"[^\d{self._mark}-]", "", text).replace(",", "."))
        if any(pattern.fullmatch(text) for pattern in _SHOWS_MARK.values()):
            return float(text.replace(",", "."))
        if text.startswith("#") or not any(map(str.isdigit, text)):  # n/a, Bad, I/O Timeout, #DIV/0!
            return math.nan
        raise ValueError(text)

    def _status(self, text: str) -> float:
        if _NOT_BAD.fullmatch(text):
            return 0
        if self._hexadecimal or text.lower().startswith("0x"):
            return min(int(text.replace(" ", ""), 16), 2**32)
        word = self._number(text)
        return BAD_DATA if math.isnan(word) else word
