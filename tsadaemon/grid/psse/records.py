"""PSS/E's free format: fields set apart by commas or blanks, quoted text, and a slash that ends the data."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile
from pathlib import Path

from tsadaemon.errors import InputError

MAX_FILE_MB = 200

_TOKEN = re.compile(
    r"""'([^',;]*'\w[^',;]*)'(?=\s*[,;]) | '([^']*)' | "([^"]*)"  # quoted; the first is a name like 'O'HARE'
    | ([,;]) | (/) | ([^\s,;/'"]+) | ['"]""",
    re.VERBOSE,
)
# Nearly every line has no empty field and no odd quoting, and is read several times faster with these.
_PLAIN_FIELD = re.compile(r"""'([^',;]*+)'|([^\s,;/'"]++)""")
_PLAIN_LINE = re.compile(
    rf"\s*+(?:(?:{_PLAIN_FIELD.pattern})(?:\s*+,\s*+|\s++|$))*+(?P<remark>/.*)?", re.DOTALL
)


@dataclass(frozen=True)
class Record:
    """A line's fields, with the names that the format gives them."""

    where: str
    fields: tuple[str, ...]
    remark: str = ""  # from the slash that ends the data, if there is one
    places: Mapping[str, int] = field(default_factory=dict)  # of the fields, by name

    def named(self, names: str) -> "Record":
        return Record(self.where, self.fields, self.remark, _places(names))

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.where}: {problem}")

    def text(self, name: str, default: str = "") -> str:
        """A field that is empty, left off, or not in this version of the format has its default."""
        place = self.places.get(name, len(self.fields))
        return (self.fields[place].strip().upper() if place < len(self.fields) else "") or default

    def number(self, name: str, default: float | None = None) -> float:
        text = self.text(name)
        return default if not text and default is not None else self.parse(text, name)

    def integer(self, name: str, default: int | None = None) -> int:
        value = self.number(name, default)
        if value != int(value):
            raise self.error(f"{name} must be a whole number, not {value}")
        return int(value)

    def positive(self, name: str, default: float | None = None) -> float:
        value = self.number(name, default)
        if value < 1e-9:
            raise self.error(f"{name} must be above zero, not {value}")
        return value

    def pair(self, real: str, imaginary: str) -> complex:
        return complex(self.number(real, 0), self.number(imaginary, 0))

    def parse(self, text: str, name: str) -> float:
        try:
            value = float(text.upper().replace("D", "E"))  # Fortran's exponent
        except ValueError:
            value = math.nan
        if not abs(value) < 1e20:
            raise self.error(f"{name} must be a number, not {text!r}" if text else f"{name} is missing")
        return value


@cache
def _places(names: str) -> dict[str, int]:
    return {name: place for place, name in enumerate(names.split())}


def read_lines(path: Path) -> Iterator[Record]:
    """Every line but the `@!` comments, blank ones included: a RAW file's titles may be blank."""
    if path.stat().st_size > MAX_FILE_MB * 1e6:
        raise InputError(f"{path} is larger than {MAX_FILE_MB} MB")
    # Only names and titles stray from ASCII, and the file does not say how they are encoded.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            if "\0" in line:
                raise InputError(f"{path} is not plain text: export it from PSS/E, or save it as UTF-8")
            if not line.lstrip().startswith("@!"):
                yield _split(f"{path}:{number}", line)


def _split(where: str, line: str) -> Record:
    if plain := _PLAIN_LINE.fullmatch(line):
        remark = plain["remark"] or ""
        found = _PLAIN_FIELD.findall(line, 0, len(line) - len(remark))
        return Record(where, tuple([bare or quoted.strip() or " " for quoted, bare in found]), remark)
    fields: list[str] = []
    awaited = True  # nothing since the last comma, so that another would leave a field empty
    tokens = list(takewhile(lambda token: token[0] != "/", _TOKEN.finditer(line)))
    if "," in line and any(token[0] == ";" for token in tokens):  # from a spreadsheet with decimal commas
        return _split(where, line.replace(",", "."))
    for token in tokens:
        *quoted, comma, _, bare = token.groups()
        if awaited or not comma:
            # Blank text in quotes still takes up a place.
            blank = " " if any(text is not None for text in quoted) else ""
            fields.append(next(filter(None, [*quoted, bare]), "").strip() or blank)
        awaited = bool(comma)
    return Record(where, tuple(fields), "".join(line[tokens[-1].end() if tokens else 0 :].partition("/")[1:]))
