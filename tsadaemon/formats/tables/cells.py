"""Read a table's blocks as time stamps, keys and numbers.

pyarrow parses a block whose rows are all regular. Any other goes row by row through the `csv` module, which
leaves room to skip remarks and totals, to read numbers as people spell them, and to name the line at fault.
"""

import io
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from tsadaemon.arrays import Ints
from tsadaemon.errors import InputError
from tsadaemon.formats.meaning.asking import ask_for_columns
from tsadaemon.formats.meaning.headings import TIME_UNITS_NS
from tsadaemon.formats.meaning.mapping import Reading
from tsadaemon.formats.meaning.stamps import FURTHEST_NS, NotAStamp, StampReader
from tsadaemon.formats.tables.blocks import Block, with_results
from tsadaemon.formats.tables.numbers import NumberReader
from tsadaemon.formats.tables.table import Table
from tsadaemon.formats.tables.wanted import Rows, Texts, Wanted
from tsadaemon.frames.recording import NS

if TYPE_CHECKING:
    from tsadaemon.formats.tables.arrow import Parsed, Parser

_SMALL_BYTES = 2**16  # a file under this is read sooner than pyarrow is imported
_MAX_FOOTER_ROWS = 10
_HAS_FRACTION = re.compile(r"(:\d\d:\d\d|^\d+)[.,:]0*[1-9]|^\d{12}")
_ISO_STAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,9})?(Z|[+-]\d\d:?\d\d)?")


class CellReader:
    """One pass through a table: either its rows, or the question whether they are in order."""

    def __init__(self, table: Table, wanted: Wanted, reading: Reading) -> None:
        self._table, self._wanted, self._reading = table, wanted, reading
        self._width = len(table.headings)
        self._named_width = 1 + max(
            at for at, name in enumerate(table.headings) if name or at in wanted.stamp
        )
        self._sample = [cells for cells in table.sample if len(cells) >= self._named_width]
        stamps = [_joined([cells[at] for at in wanted.stamp]) for cells in self._sample]
        heading, channel_map = table.headings[wanted.stamp[-1]], reading.channel_map
        self._read_stamp = StampReader(channel_map, stamps, wanted.stamp_unit, heading, table.start)
        self._fraction_ns = self._fraction_unit_ns(stamps)
        self._timing = (
            [*wanted.stamp, wanted.fraction[0]] if wanted.fraction and self._fraction_ns else wanted.stamp
        )
        self._numbers = NumberReader(
            table.headings, wanted.numbers, wanted.status, self._sample, channel_map.decimal_mark
        )
        self._footer: list[InputError] = []  # the unreadable rows since the last good one
        self._dated_footer_rows = 0

    def __iter__(self) -> Iterator[Rows]:
        is_empty = True
        for block, parsed in with_results(self._parse, self._table.blocks()):
            rows = self._all_at_once(parsed) or self._row_by_row(block)
            if len(rows.t_ns):
                is_empty = False
                yield rows
        # Totals, a closing note, or a last line that was cut short.
        for error in self._footer:
            self._reading.omit(f"left out {error}", could_hide_fault=self._dated_footer_rows > 1)
        if is_empty:
            raise InputError("there are no rows of data below the headings")

    def steps_back(self) -> bool:
        """Whether any row is dated before the one above it. Only the stamps are parsed."""
        last_ns, parser = -FURTHEST_NS, None
        # What cannot be read is reported when its turn comes, after the rows before it.
        with (
            suppress(InputError, EOFError, OSError, zlib.error),
            closing(self._table.looking_ahead()) as blocks,
        ):
            for block in blocks:
                t_ns = None
                if not self._is_small(block):
                    width = max(self._timing) + 1
                    parser = parser or self._new_parser(width)
                    t_ns = self._stamps(parser.parse(_first_cells(block, self._table.separator, width)))
                t_ns = self._row_by_row(block).t_ns if t_ns is None else t_ns
                if (np.diff(t_ns, prepend=last_ns) < 0).any():
                    return True
                last_ns = int(t_ns.max(initial=last_ns))
        return False

    def _fraction_unit_ns(self, stamps: list[str]) -> int:
        """Of the column that is added to stamps in whole seconds; 0 if none is needed."""
        if not self._wanted.fraction or any(map(_HAS_FRACTION.search, stamps)):
            return 0
        column, unit = self._wanted.fraction
        if unit not in TIME_UNITS_NS:
            heading = self._table.headings[column]
            raise ask_for_columns(f"column {heading!r} counts in no stated unit", {heading: "fraction [us]"})
        return TIME_UNITS_NS[unit]

    def _stamp(self, cells: Sequence[str]) -> int:
        """From a row's cells in the columns `_timing`."""
        if not self._fraction_ns:
            return self._read_stamp(_joined(cells))
        t_ns = self._read_stamp(_joined(cells[:-1]))
        with suppress(ValueError):
            if 0 <= (fraction_ns := float(cells[-1].replace(",", ".")) * self._fraction_ns) < NS:
                return t_ns // NS * NS + round(fraction_ns)
        raise NotAStamp(f"{cells[-1][:40]!r} is not a fraction of a second, in its column's unit")

    def _is_small(self, block: Block) -> bool:
        return len(block.data) < _SMALL_BYTES or not self._sample

    def _new_parser(
        self, width: int, texts: Sequence[int] = (), numbers: Sequence[int] = (), empty: Sequence[int] = ()
    ) -> "Parser":
        from tsadaemon.formats.tables.arrow import Parser

        iso, first = None, _ISO_STAMP.fullmatch(self._sample[0][self._timing[0]])
        if first and len(self._timing) == 1 and (first[1] or self._read_stamp.is_in_utc):
            iso = self._timing[0], bool(first[1])
        texts = texts if iso else [*self._timing, *texts]
        return Parser(width, self._table.separator, self._numbers.decimal_mark, iso, texts, numbers, empty)

    @cached_property
    def _parser(self) -> "Parser":
        wanted, width = self._wanted, len(self._sample[0])
        numbers = [wanted.numbers[place] for place in self._plain_places]
        return self._new_parser(width, [*wanted.keys, *wanted.status], numbers, range(self._width, width))

    @cached_property
    def _plain_places(self) -> list[int]:
        """The places, among the wanted numbers, of those that are not STAT words."""
        status = set(self._wanted.status)
        return [place for place, column in enumerate(self._wanted.numbers) if column not in status]

    def _parse(self, block: Block) -> "Parsed | None":
        return None if self._is_small(block) else self._parser.parse(block.data, self._numbers.lost_words)

    def _all_at_once(self, parsed: "Parsed | None") -> Rows | None:
        if self._footer or parsed is None or (t_ns := self._stamps(parsed)) is None:
            return None
        values = np.empty((len(t_ns), len(self._wanted.numbers)), order="F")
        values[:, self._plain_places] = parsed.numbers
        try:
            for place, column in enumerate(self._wanted.numbers):
                if words := parsed.texts.get(column):
                    values[:, place] = np.array([*map(self._numbers.status, words.spellings)])[words.codes]
        except ValueError:
            return None
        return Rows(t_ns, [parsed.texts[column] for column in self._wanted.keys], values)

    def _stamps(self, parsed: "Parsed | None") -> Ints | None:
        if parsed is None:
            return None
        if parsed.t_ns is not None:
            return parsed.t_ns if abs(parsed.t_ns).max() < FURTHEST_NS else None
        # The rows of one instant share their stamp, which is read once.
        columns = [parsed.texts[column] for column in self._timing]
        starts = np.flatnonzero(np.diff([column.codes for column in columns], prepend=-1).any(axis=0))
        try:
            t_ns = [self._stamp(cells) for cells in zip(*(one.at(starts) for one in columns), strict=True)]
        except InputError:
            return None
        return np.repeat(np.array(t_ns, np.int64), np.diff(starts, append=len(columns[0].codes)))

    def _row_by_row(self, block: Block) -> Rows:
        stamps, keys, values = [], [], []
        for number, cells in self._table.rows(block):
            if cells == self._table.header_cells:
                continue  # files that were joined end to end
            try:
                if len(cells) < self._named_width or any(map(str.strip, cells[self._width :])):
                    raise NotAStamp(f"it has {len(cells)} cells, but there are {self._named_width} headings")
                stamps.append(self._stamp([cells[at] for at in self._timing]))
            except NotAStamp as error:
                self._footer.append(InputError(f"line {number}: {error}"))
                self._dated_footer_rows += any(
                    cell.strip()[:1].isdigit() for cell in cells[self._timing[0] :][:1]
                )
                if len(self._footer) > _MAX_FOOTER_ROWS:
                    raise self._footer[0] from None
                continue
            if self._footer:
                raise self._footer[0]
            keys.append([cells[at] for at in self._wanted.keys])
            values.append(self._numbers.of_row(number, cells))
        if self._footer and not stamps and block is self._table.first_block:
            raise self._footer[0]
        table = np.array(values, np.float64).reshape(len(stamps), len(self._wanted.numbers))
        return Rows(np.array(stamps, np.int64), [*map(Texts.of, zip(*keys, strict=True))], table)


def _joined(cells: Sequence[str]) -> str:
    return " ".join([cell.strip() for cell in cells])


def _first_cells(block: Block, separator: str, count: int) -> bytes:
    """The block with its lines cut short. Where that splits a quoted cell, no stamp comes of it."""
    mark = separator.encode()
    return b"\n".join([mark.join(line.split(mark, count)[:count]) for line in io.BytesIO(block.data)])
