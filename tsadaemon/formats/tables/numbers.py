"""Numbers and STAT words as people and programs spell them."""

import math
import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np

from tsadaemon.arrays import Floats
from tsadaemon.errors import InputError
from tsadaemon.formats.meaning.asking import ask_for
from tsadaemon.formats.meaning.columns import BAD_DATA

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
_COMMA_TO_POINT = str.maketrans(",.", ".?")  # a point may stand between thousands, so it is not plain
# A status in words that are good, or that only say that there is none.
_NOT_BAD = re.compile(r"(?i)good.*|ok|valid|normal|no ?error|nan|#?n/?a|null|none|-*")


class NumberReader:
    """Reads `columns` of a table's rows, of which `status` hold STAT words. `sample` is its first few."""

    def __init__(
        self,
        headings: Sequence[str],
        columns: Sequence[int],
        status: Sequence[int],
        sample: list[list[str]],
        decimal_mark: str | None,
    ) -> None:
        self._headings, self._columns = headings, columns
        self._mark = decimal_mark or _evident_mark([row[at].strip() for row in sample for at in columns])
        words = [word for row in sample for at in status if (word := row[at].strip())]
        four_digits = all(re.fullmatch(r"[\dA-Fa-f]{2} ?[\dA-Fa-f]{2}", word) for word in words)
        hexadecimal = four_digits and any(word[0] == "0" or not word.isdigit() for word in words)
        self._status = dict.fromkeys(status, partial(_status_word, self._mark, hexadecimal))
        self._number = partial(_number, self._mark)
        is_decimal = not hexadecimal and all(map(str.isdigit, words))
        self._load: Callable[..., Floats] = partial(
            np.loadtxt,
            usecols=columns,
            converters=None if is_decimal else self._status,
            comments=None,
            ndmin=2,
        )

    def of_plain_lines(self, lines: list[str], separator: str) -> Floats:
        """The fast way, for lines with no quotes. Raises `ValueError` at anything but a plain number."""
        if self._mark == ",":
            lines = [line.translate(_COMMA_TO_POINT) for line in lines]
        try:
            return self._load(lines, delimiter=separator)
        except ValueError:  # looking for empty cells first would cost half as much again
            empty, lost = separator * 2, f"{separator}nan{separator}"
            ended = (f"{separator}{line}{separator}" for line in lines)
            filled = [line.replace(empty, lost).replace(empty, lost)[1:-1] for line in ended]
            return self._load(filled, delimiter=separator)

    def of_row(self, line: int, cells: list[str]) -> list[float]:
        numbers = []
        for at in self._columns:
            try:
                numbers.append(self._status.get(at, self._number)(cells[at]))
            except ValueError:
                where = f"line {line}, column {self._headings[at]!r}"
                raise InputError(f"{where}: {cells[at].strip()[:40]!r} is not a number") from None
        return numbers


def _number(mark: str, text: str) -> float:
    text = text.strip().replace("−", "-")
    try:
        if "_" not in text and (mark == "." or "." not in text):
            return float(text.replace(mark, "."))
    except ValueError:
        pass
    if _GROUPED[mark].fullmatch(text):
        return float(re.sub(rf"[^\d{mark}-]", "", text).replace(",", "."))
    if any(pattern.fullmatch(text) for pattern in _SHOWS_MARK.values()):
        return float(text.replace(",", "."))
    if text.startswith("#") or not any(map(str.isdigit, text)):  # n/a, Bad, I/O Timeout, #DIV/0!
        return math.nan
    raise ValueError(text)


@lru_cache(256)
def _status_word(mark: str, hexadecimal: bool, text: str) -> float:
    text = text.strip()
    if _NOT_BAD.fullmatch(text):
        return 0
    if hexadecimal or text.lower().startswith("0x"):
        return min(int(text.replace(" ", ""), 16), 2**32)
    word = _number(mark, text)
    return BAD_DATA if math.isnan(word) else word


def _evident_mark(numbers: list[str]) -> str:
    with_comma = next((number for number in numbers if "," in number), None)
    if with_comma is None:
        return "."
    for mark in ",.":
        if any(map(_SHOWS_MARK[mark].fullmatch, numbers)):
            return mark
    raise ask_for(
        f"in {with_comma[:30]!r} the comma could mark decimals or thousands", 'decimal_mark = ","  # or "."'
    )
