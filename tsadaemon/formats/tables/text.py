"""Find the table in a CSV file: its separator, its headings, and its rows in blocks."""

import csv
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import zip_longest
from typing import TextIO

from tsadaemon.errors import InputError
from tsadaemon.formats.meaning.asking import ask_for
from tsadaemon.formats.meaning.headings import UNITS, Meaning, plain_unit, read_heading

MAX_LINE_CHARACTERS = 8 * 2**20
MAX_COLUMNS = 100_000
_BLOCK_CHARACTERS = 2**20
_PREAMBLE_LINES = 200
_MOST_NUMERIC_TITLES = 8
_ONLY_UNITS = UNITS - {"va", "v"}  # those two also name voltages
_NUMERIC = re.compile(r"[\s.,+-]*\d[\d\s.,:/+eETZ-]*")
_VALUE = re.compile(rf"{_NUMERIC.pattern}|.{{0,40}}\d:\d\d:\d\d.*")  # a number or a time stamp


@dataclass(frozen=True, slots=True)
class Block:
    first_line: int  # counted from 1
    lines: list[str]


class Table:
    def __init__(self, file: TextIO, meaning_of: Callable[[str], Meaning]) -> None:
        self._file = file
        lines = self._read_lines()
        if not any(line.strip() for line in lines):
            raise InputError("the file is empty")
        if "\0" in "".join(lines[:3]):
            raise ask_for(
                "not a recording in a known format, unless it is CSV in UTF-16", 'encoding = "utf-16"'
            )
        lines[0] = lines[0].removeprefix("\N{BYTE ORDER MARK}")
        self.separator = _separator(lines[:_PREAMBLE_LINES])
        above, scores, numeric_rows = list[tuple[int, list[str]]](), list[tuple[int, int]](), 0
        first_row: list[str] = []
        for number, cells in self.rows(Block(1, lines[:_PREAMBLE_LINES])):
            if not _is_data(cells):
                above.append((number, cells))
                scores.append(_heading_score(cells, meaning_of))
            elif any(understood >= 2 for understood, _ in scores):
                first_row = cells
                break  # before the headings, it is a title with numbers in it
            elif (numeric_rows := numeric_rows + 1) > _MOST_NUMERIC_TITLES:
                break
        if not above:
            raise InputError("there is no row of column headings above the data")
        at = scores.index(max(scores))
        last_line, self.header_cells = above[at]
        self.headings = _with_groups(self.header_cells, above[at - 1][1] if at else [])
        self.units = [""] * len(self.headings)
        self.start = ""  # the date and time that a column of seconds counts from
        rows_of_units = [cells for _, cells in above[:at] if _is_row_of_units(cells)]
        for number, cells in above[at + 1 :]:
            if values := [column for column, cell in enumerate(cells) if _VALUE.fullmatch(cell)]:
                if len(values) > 1 or not _is_start(cells, first_row, values[0]):
                    break
                self.start = cells[values[0]].strip()
            last_line = number
            rows_of_units.append(cells)
        for cells in rows_of_units:
            stated = zip_longest(self.units, map(plain_unit, cells[: len(self.units)]), fillvalue="")
            self.units = [new if new in UNITS else old for old, new in stated]
        self.first_block = Block(last_line + 1, lines[last_line:])

    def blocks(self) -> Iterator[Block]:
        block = self.first_block
        yield block
        while lines := self._read_lines():
            block = Block(block.first_line + len(block.lines), lines)
            yield block

    @contextmanager
    def looking_ahead(self) -> Iterator[None]:
        """Blocks that are read inside can be read again afterwards."""
        position = self._file.tell()
        yield
        self._file.seek(position)

    def rows(self, block: Block) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, with the number of its last line."""
        lines = (f"{line}\n" for line in block.lines)  # or the words of a wrapped cell would run together
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        try:
            for cells in reader:
                if len(cells) > MAX_COLUMNS:
                    raise InputError(f"there are more than {MAX_COLUMNS:,} columns")
                is_remark = len(cells) == 1 and cells[0].startswith(("#", "```"))
                if any(map(str.strip, cells)) and not is_remark:
                    yield block.first_line + reader.line_num - 1, cells
        except csv.Error as error:
            raise InputError(f"line {block.first_line + reader.line_num - 1}: {error}") from None

    def unquoted(self, block: Block) -> list[str] | None:
        """Lines that can simply be split at the separator; None if a cell needs its quotes."""
        if not any('"' in line for line in block.lines):
            return block.lines
        parts = "\n".join(block.lines).split('"')
        quoted, has_inner_quote = "".join(parts[1::2]), "" in parts[2:-1:2]
        if has_inner_quote or self.separator in quoted or "\n" in quoted:
            return None
        return "".join(parts).split("\n")

    def _read_lines(self) -> list[str]:
        text = self._file.read(_BLOCK_CHARACTERS)
        rest = self._file.readline(MAX_LINE_CHARACTERS)
        if len(rest) == MAX_LINE_CHARACTERS:
            raise InputError(f"a line is longer than {MAX_LINE_CHARACTERS:,} characters")
        text += rest
        if text.count('"') % 2:  # a quoted cell with line breaks in it goes on
            for _ in range(100):
                text += (line := self._file.readline(MAX_LINE_CHARACTERS // 100))
                if line.count('"') % 2:
                    break
        return text.removesuffix("\n").split("\n") if text else []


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
