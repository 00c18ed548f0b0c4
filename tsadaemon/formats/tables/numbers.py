"""Numbers and STAT words as people and programs spell them."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache, partial

from tsadaemon.errors import InputError
from tsadaemon.formats.meaning.asking import ask_for
from tsadaemon.formats.meaning.columns import BAD_DATA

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
_MOST_LOST_WORDS = 50
# Words for a good status, or for none. Any other word marks the data as bad.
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
        cells = [row[at].strip() for row in sample for at in columns]
        self.decimal_mark = decimal_mark or _evident_mark(cells)
        words = [word for row in sample for at in status if (word := row[at].strip())]
        four_digits = all(re.fullmatch(r"[\dA-Fa-f]{2} ?[\dA-Fa-f]{2}", word) for word in words)
        hexadecimal = four_digits and any(word[0] == "0" or not word.isdigit() for word in words)
        self.status = partial(_status_word, self.decimal_mark, hexadecimal)
        self._status_columns = set(status)
        self.lost_words = frozenset[str]()  # those that the file has had in place of a number

    def of_row(self, line: int, cells: list[str]) -> list[float]:
        numbers = []
        for at in self._columns:
            try:
                number = (
                    self.status(cells[at])
                    if at in self._status_columns
                    else _number(self.decimal_mark, cells[at])
                )
            except ValueError:
                where = f"line {line}, column {self._headings[at]!r}"
                raise InputError(f"{where}: {cells[at].strip()[:40]!r} is not a number") from None
            if math.isnan(number) and len(self.lost_words) < _MOST_LOST_WORDS and len(cells[at]) < 40:
                self.lost_words |= {cells[at]}
            numbers.append(number)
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
