"""What `train` and `adapt` share: their options, and the reading of what users type for them."""

import re
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from tsadaemon.errors import InputError

Out = Annotated[Path, Option(metavar="DIR", help="A new or empty folder for the bundle.")]
Events = Annotated[
    int | None,
    Option(min=2000, max=20_000_000, help="Faults to simulate; by default, as many as suit the grid's size."),
]
Graded = Annotated[
    int | None,
    Option(
        min=20,
        max=100_000,
        help="Clean faults to grade the bundle on; by default, in proportion to --events.",
    ),
]

_LARGEST_LIST_BYTES = 1_000_000
# Further columns may hold names but no bus number, for then the first column may only count the rows.
_BUS_LINE = re.compile(
    r"""(?:bus)?\s*(\d{1,9})(?:\.0)?"""
    r"""(?:["']?[,;\t](?!.*\bbus\s*\d|.*[,;\t][ "']*\d+(?:\.0)?[ "']*(?:[,;\t]|$))[ "']*[^\W\d].*)?""",
    re.I,
)
_COLUMN_HEADING = re.compile(r"bus([ _](number|no\.?|id))?|pmu", re.I)
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")  # but not a spreadsheet's error, like #REF!
_LOAD_LEVELS = (0.1, 3.0)


def require_training_extra() -> None:
    if not all(map(find_spec, ("torch", "onnx", "sklearn"))):
        raise InputError("training needs PyTorch and more: pip install 'tsadaemon[train]'")


def say(line: str) -> None:
    print(line, file=sys.stderr)


def read_pmus(path: Path) -> list[int]:
    """One bus number a line. Blank lines, `#` comments, titles and a column of names are passed over."""
    with path.open("rb") as file:
        content = file.read(_LARGEST_LIST_BYTES + 1)
    if len(content) > _LARGEST_LIST_BYTES:
        raise InputError(f"{path} is over 1 MB, too large for a list of bus numbers")
    buses: list[int] = []
    in_titles = True
    for number, line in enumerate(content.decode("utf-8-sig", "replace").splitlines(), 1):
        text = _COMMENT.sub("", line).strip(" \t,;\"'")
        if match := _BUS_LINE.fullmatch(text):
            buses.append(int(match[1]))
        elif text and (buses or not in_titles or re.match(r"#|(bus)?\W*\d", text, re.I)):
            raise InputError(f"{path}, line {number}: expected one bus number, not {text[:40]!r}")
        elif _COLUMN_HEADING.fullmatch(text):
            in_titles = False
    if not buses:
        raise InputError(f"{path} lists no PMUs: write one bus number a line, as UTF-8 text")
    return buses


def parse_load_level(text: str) -> tuple[float, float]:
    """`0.7:0.75`, or `70:75` in percent."""
    try:
        low, high = (float(part.strip().removesuffix("%")) for part in text.split(":"))
    except ValueError:
        raise InputError(f"--load-level takes LOW:HIGH, like 1.25:1.3, not {text!r}") from None
    least, most = _LOAD_LEVELS
    if "%" in text or low > most:
        low, high = low / 100, high / 100
    if not least <= low <= high <= most:
        raise InputError(f"--load-level {text}: LOW comes first, and both lie between {least} and {most:g}")
    return low, high
