"""Read a table's numbers and STAT words, however people and programs spell them."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from tsadaemon.arrays import Floats, Ints
from tsadaemon.errors import InputError
from tsadaemon.formats.meaning.asking import ask_for
from tsadaemon.formats.meaning.columns import BAD_DATA
from tsadaemon.formats.tables.table import Table

_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}'\N{RIGHT SINGLE QUOTATION MARK}"
# By decimal mark: the numbers that prove it is in use, such as 1,5 or 0,125.
_SHOWS_MARK = {
    mark: re.compile(
        rf"[+-]?(0?|\d{{4,}}|\d.*[^\d{mark}]\d{{3}})[{mark}]\d+|[+-]?\d+[{mark}](\d\d?|\d{{4,}}|\d+[eE].*)"
    )
    for mark in ".,"
}
# By decimal mark: the numbers with marks between thousands, such as 1.234,5.
_GROUPED = {
    mark: re.compile(rf"[+-]?\d{{1,3}}([{other}{_SPACES}]\d{{3}})+([{mark}]\d*)?")
    for mark, other in (".,", ",.")
}
# Words for a good status, or for none. Any other word marks the data as bad.
_NOT_BAD = re.compile(r"(?i)good.*|ok|valid|normal|no ?error|nan|#?n/?a|null|none|-*")


class NumberColumns:
    """`status` are those of the `columns` that hold STAT words, and `mark` is the decimal mark, if known."""

    def __init__(self, table: Table, columns: list[int], status: list[int], mark: str | None) -> None:
        self.columns, self._headings, self._is_status = columns, table.headings, np.isin(columns, status)
        self.measured: list[int] = np.compress(~self._is_status, columns).tolist()
        self.mark = mark or _evident_decimal_mark([cells[at] for cells in table.sample for at in columns])
        words = [cells[at] for cells in table.sample for at in status if cells[at]]
        four_digits = all(re.fullmatch(r"[\dA-Fa-f]{2} ?[\dA-Fa-f]{2}", word) for word in words)
        self._is_hexadecimal = four_digits and any(word[0] == "0" or not word.isdigit() for word in words)

    def read(self, cells: Any, lines: Ints) -> Floats:
        """[row, column] from pyarrow's table. `lines` are the rows' places in the file, for messages."""
        values = np.empty((len(self.columns), len(cells)))
        for places, read in ((~self._is_status, self._number), (self._is_status, self._status_word)):
            if len(cells) and (names := [*map(str, np.compress(places, self.columns))]):
                values[places] = self._end_to_end(cells.select(names), read, lines).reshape(len(names), -1)
        return values.T

    def _end_to_end(self, cells: Any, read: Callable[[str], float], lines: Ints) -> Floats:
        """pyarrow converts the plain numbers, and `read` is called once for each other spelling."""
        if cells[0].type == pa.float64():
            return np.asarray(cells.to_batches()[0].to_tensor(null_to_nan=True, row_major=False)).T
        texts, plain = pa.concat_arrays([part for column in cells.columns for part in column.chunks]), 0
        if read == self._number:
            is_plain = pc.match_substring_regex(texts, rf"^-?\d+([{self.mark}]\d+)?$")
            plain = pc.replace_substring(pc.if_else(is_plain, texts, "0"), ",", ".").cast(pa.float64())
            texts = pc.if_else(is_plain, "0", texts)
        coded, numbers = texts.dictionary_encode(), list[float]()
        for text in coded.dictionary.to_pylist():
            try:
                numbers.append(read(text.strip()))
            except ValueError:
                at, row = divmod(texts.index(text).as_py(), len(cells))
                where = f"line {lines[row]}, column {self._headings[int(cells.column_names[at])]!r}"
                raise InputError(f"{where}: {text.strip()[:40]!r} is not a number") from None
        return np.asarray(np.take(numbers, coded.indices.to_numpy()) + np.asarray(plain))

    def _number(self, text: str) -> float:
        """A word is a lost value."""
        text, mark = text.replace("−", "-"), self.mark
        if "_" not in text and (mark == "." or "." not in text):
            with suppress(ValueError):
                return float(text.replace(mark, "."))
        if _GROUPED[mark].fullmatch(text):
            return float(re.sub(rf"[^\d{mark}-]", "", text).replace(",", "."))
        if any(pattern.fullmatch(text) for pattern in _SHOWS_MARK.values()):
            return float(text.replace(",", "."))
        if text.startswith("#") or not any(map(str.isdigit, text)):  # n/a, Bad, I/O Timeout, #DIV/0!
            return math.nan
        raise ValueError(text)

    def _status_word(self, text: str) -> float:
        if _NOT_BAD.fullmatch(text):
            return 0
        if self._is_hexadecimal or text.lower().startswith("0x"):
            return min(int(text.replace(" ", ""), 16), 2**32)
        word = self._number(text)
        return BAD_DATA if math.isnan(word) else word


def _evident_decimal_mark(numbers: list[str]) -> str:
    with_comma = next((number for number in numbers if "," in number), None)
    if with_comma is None:
        return "."
    for mark in ",.":
        if any(map(_SHOWS_MARK[mark].fullmatch, numbers)):
            return mark
    raise ask_for(
        f"in {with_comma[:30]!r} the comma could mark decimals or thousands", 'decimal_mark = ","  # or "."'
    )
