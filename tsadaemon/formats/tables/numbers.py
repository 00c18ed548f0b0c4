"""Numbers and STAT words as people and programs spell them."""

import math
import re
from collections.abc import Callable
from functools import partial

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
# Words for a good status, or for none. Any other word marks the data as bad.
_NOT_BAD = re.compile(r"(?i)good.*|ok|valid|normal|no ?error|nan|#?n/?a|null|none|-*")


def status_reader(sample: list[str], mark: str) -> Callable[[str], float]:
    """`sample` is a file's first STAT words, which show whether they are hexadecimal."""
    words = list(filter(None, sample))
    four_digits = all(re.fullmatch(r"[\dA-Fa-f]{2} ?[\dA-Fa-f]{2}", word) for word in words)
    return partial(_status_word, mark, four_digits and any(w[0] == "0" or not w.isdigit() for w in words))


def read_number(text: str, mark: str) -> float:
    """`mark` is the decimal mark. A word is a lost value."""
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


def _status_word(mark: str, hexadecimal: bool, text: str) -> float:
    text = text.strip()
    if _NOT_BAD.fullmatch(text):
        return 0
    if hexadecimal or text.lower().startswith("0x"):
        return min(int(text.replace(" ", ""), 16), 2**32)
    word = read_number(text, mark)
    return BAD_DATA if math.isnan(word) else word


def evident_decimal_mark(numbers: list[str]) -> str:
    with_comma = next((number for number in numbers if "," in number), None)
    if with_comma is None:
        return "."
    for mark in ",.":
        if any(map(_SHOWS_MARK[mark].fullmatch, numbers)):
            return mark
    raise ask_for(
        f"in {with_comma[:30]!r} the comma could mark decimals or thousands", 'decimal_mark = ","  # or "."'
    )
