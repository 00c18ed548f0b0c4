"""Find the table in a CSV file: its separator, its headings and their units, and where its data starts."""

import csv
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import cached_property
from itertools import zip_longest
from typing import BinaryIO

from tsadaemon.errors import InputError
from tsadaemon.formats.meaning.asking import ask_for
from tsadaemon.formats.meaning.headings import UNITS, Meaning, plain_unit, read_heading
from tsadaemon.formats.tables.blocks import Block, read_blocks

MAX_COLUMNS = 100_000
_PREAMBLE_LINES, _SAMPLED_LINES = 200, 2000
_MOST_NUMERIC_TITLES = 8
_ONLY_UNITS = UNITS - {"va", "v"}  # those two also name voltages
_NUMERIC = re.compile(r"[\s.,+-]*\d[\d\s.,:/+eETZ-]*")
_VALUE = re.compile(rf"{_NUMERIC.pattern}|.{{0,40}}\d:\d\d:\d\d.*")  # a number or a time stamp

_Row = tuple[int, list[str]]  # the number of its last line, and its cells


class Table:
    """The headings are the row above the data in which most is understood. Rows around it may give units."""

    def __init__(self, file: BinaryIO, encoding: str, meaning_of: Callable[[str], Meaning]) -> None:
        self._file, self._encoding = file, encoding
        self._rest = read_blocks(file, encoding)
        block = next(self._rest, Block(1, b""))
        lines = block.lines(_PREAMBLE_LINES)
        if not any(line.strip() for line in lines):
            raise InputError("the file is empty")
        if "\0" in "".join(lines[:3]):
            problem = "not a recording in a known format, unless it is CSV in UTF-16"
            raise ask_for(problem, 'encoding = "utf-16"')
        self.separator = _separator(lines)
        above, at, first_data = _rows_above_data(self._split(lines, 1), meaning_of)
        last_line, self.header_cells = above[at]
        self.headings = _with_groups(self.header_cells, above[at - 1][1] if at else [])
        self.start = ""  # the date and time that a column of seconds counts from
        rows_of_units = [cells for _, cells in above[:at] if _is_row_of_units(cells)]
        for number, cells in above[at + 1 :]:
            if values := [column for column, cell in enumerate(cells) if _VALUE.fullmatch(cell)]:
                if len(values) > 1 or not _is_start(cells, first_data, values[0]):
                    break
                self.start = cells[values[0]].strip()
            last_line = number
            rows_of_units.append(cells)
        self.units = [""] * len(self.headings)
        for cells in rows_of_units:
            stated = zip_longest(self.units, map(plain_unit, cells[: len(self.units)]), fillvalue="")
            self.units = [new if new in UNITS else old for old, new in stated]
        self.first_block = block.from_line(last_line + 1)

    @cached_property
    def sample(self) -> list[list[str]]:
        """Some of the first whole rows: the wider the table, the fewer."""
        lines = self.first_block.lines(_SAMPLED_LINES)[:: 1 + len(self.headings) // 8]
        rows = [[*map(str.strip, cells)] for _, cells in self._split(lines, self.first_block.first_line)]
        width = max(at + 1 for at, heading in enumerate(self.headings) if heading)
        return [cells for cells in rows if len(cells) >= width]

    def blocks(self) -> Iterator[Block]:
        yield self.first_block
        yield from self._rest

    def look_ahead(self) -> Generator[Block, None, None]:
        """The same blocks, leaving the position in the file as it was. The file must not be a pipe."""
        position = self._file.tell()
        self._file.seek(0)
        try:
            for block in read_blocks(self._file, self._encoding):
                yield block.from_line(self.first_block.first_line)
        finally:
            self._file.seek(position)

    def _split(self, lines: Iterable[str], first_line: int) -> Iterator[_Row]:
        """The rows at the top differ in width, which pyarrow does not allow."""
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        try:
            for cells in reader:
                if len(cells) > MAX_COLUMNS:
                    raise InputError(f"there are more than {MAX_COLUMNS:,} columns")
                if any(map(str.strip, cells)) and not is_remark(len(cells), cells[0]):
                    yield first_line + reader.line_num - 1, cells
        except csv.Error as error:
            raise InputError(f"line {first_line + reader.line_num - 1}: {error}") from None


def is_remark(cells: int, text: str) -> bool:
    return cells == 1 and text.lstrip().startswith(("#", "```"))


def _rows_above_data(
    rows: Iterable[_Row], meaning_of: Callable[[str], Meaning]
) -> tuple[list[_Row], int, list[str]]:
    """Those rows, the place of the headings among them, and the first row of data."""
    above, scores, numeric_rows, first_data = list[_Row](), list[tuple[int, int]](), 0, list[str]()
    for number, cells in rows:
        if not _is_data(cells):
            above.append((number, cells))
            scores.append(_heading_score(cells, meaning_of))
        elif any(understood >= 2 for understood, _ in scores):
            first_data = cells
            break
        elif (numeric_rows := numeric_rows + 1) > _MOST_NUMERIC_TITLES:  # a title may have numbers in it
            break
    if not above:
        raise InputError("there is no row of column headings above the data")
    return above, scores.index(max(scores)), first_data


def _separator(lines: list[str]) -> str:
    """The comma comes last, since files with other separators have commas in their numbers."""
    recent = [line for line in lines if line.strip()][-9:]
    counts = {mark: sum(line.count(mark) >= 2 for line in recent) for mark in "\t;|,"}
    return next(
        (mark for mark, count in counts.items() if 2 * count > len(recent)),
        max(counts, key=counts.__getitem__),
    )


def _is_data(cells: list[str]) -> bool:
    filled = [cell for cell in cells[:40] if cell.strip()]
    numbers = sum(bool(_NUMERIC.fullmatch(cell)) for cell in filled)
    return len(filled) >= 3 and numbers >= 2 and 2 * numbers > len(filled)


def _is_row_of_units(cells: list[str]) -> bool:
    return 2 * sum(plain_unit(cell) in UNITS for cell in cells) > len(cells)


def _is_start(cells: list[str], first_row: list[str], column: int) -> bool:
    """In a row of descriptions, a time of day stands over a column of plain numbers."""
    return ":" in cells[column] and bool(re.fullmatch(r"\s*-?[\d.,]+\s*", "".join(first_row[column:][:1])))


def _heading_score(cells: list[str], meaning_of: Callable[[str], Meaning]) -> tuple[int, int]:
    """How many different cells are understood as headings, and how many could be."""
    named = [cell for cell in cells if cell.strip() and plain_unit(cell) not in _ONLY_UNITS]
    return sum(bool(meaning_of(cell).part) for cell in set(named)), len(named)


def _with_groups(cells: list[str], groups: list[str]) -> list[str]:
    """Headings that repeat belong to the PMU named in the row above, in a cell merged over its columns."""
    headings = [cell.strip() for cell in cells]
    named = [heading for heading in headings if heading]
    if len(set(named)) == len(named) or sum(bool(group.strip()) for group in groups) < 2:
        return headings
    group = ""
    for column, above in enumerate((groups + [""] * len(headings))[: len(headings)]):
        group = above.strip() or group
        if group and headings[column] and read_heading(headings[column]).part not in ("time", "date"):
            headings[column] = f"{group}:{headings[column]}"
    return headings
