"""Writes the RAW and DYR files of a large grid, made of copies of a smaller one."""

import math
import re
from collections.abc import Iterable
from pathlib import Path

from tsadaemon.grid.psse import shipped_files

_SECTION_END = re.compile(r"^\s*0\s*/.*\n", re.MULTILINE)
_BRANCHES = 4
# By section of a version 33 RAW file: a record's lines, and how many bus numbers it starts with. They are the
# buses, loads, fixed shunts, generators, branches, two-winding transformers and switched shunts.
_RECORDS = {0: (1, 1), 1: (1, 1), 2: (1, 1), 3: (1, 1), _BRANCHES: (1, 2), 5: (4, 2), 16: (1, 1)}


def tiled(
    files: tuple[Path, Path], copies: int, ties: Iterable[tuple[int, int, int]], folder: Path
) -> tuple[Path, Path]:
    """Each of `ties` is a bus, and two copies that a line joins there. No record may name a remote bus."""
    raw, dyr = (path.read_text() for path in files)
    *titles, body = raw.split("\n", 3)
    sections = [text.splitlines() for text in _SECTION_END.split(body)]
    stride = 10 ** max(len(bus.split(",")[0].strip()) for bus in sections[0])

    def renumbered(record: str, numbers: int, copy: int) -> str:
        return re.sub(r"\d+", lambda bus: str(int(bus[0]) + stride * copy), record, count=numbers)

    for k in _RECORDS.keys() & range(len(sections) - 1):
        lines, numbers = _RECORDS[k]
        sections[k] = [
            line if row % lines else renumbered(line, numbers, copy)
            for copy in range(copies)
            for row, line in enumerate(sections[k])
        ]
    sections[_BRANCHES] += [f"{bus + stride * a},{bus + stride * b},'1',0.001,0.02" for bus, a, b in ties]
    raw_path, dyr_path = (folder / f"{files[0].stem}x{copies}{suffix}" for suffix in (".raw", ".dyr"))
    raw_path.write_text("\n".join([*titles, *(line for lines in sections for line in (*lines, "0"))]))
    records = dyr.split("/")[:-1]
    dyr_path.write_text(
        "".join(f"{renumbered(one, 1, copy)}/\n" for copy in range(copies) for one in records)
    )
    return raw_path, dyr_path


def new_england_tiled(copies: int, folder: Path) -> tuple[Path, Path]:
    """The 39-bus grid so many times over, in a square, each tied to its neighbours by three lines."""
    steps = ((1, (4, 16, 26)), (math.isqrt(copies), (3, 8, 22)))
    ties = [(bus, k, k + step) for step, buses in steps for k in range(copies - step) for bus in buses]
    return tiled(shipped_files(), copies, ties, folder)
