"""The commands that simulate, as whole processes, on 39, 500 and 2,028 buses."""

import itertools
import math
import re
import tempfile
from pathlib import Path

from benchmarks.process import run_command
from benchmarks.report import Row, show
from benchmarks.simulator import LARGER, SAMPLES
from tsadaemon.grid.psse import shipped_files

_SECTION_END = re.compile(r"^\s*0\s*/.*\n", re.MULTILINE)
# For each of a RAW file's first sections: a record's lines, and how many bus numbers it starts with.
_RECORDS = ((1, 1), (1, 1), (1, 1), (1, 1), (1, 2), (4, 2))
_BRANCHES = 4


def tiled(copies: int, folder: Path) -> tuple[Path, Path]:
    """The 39-bus grid so many times over, in a square, each tied to its neighbours by three lines."""

    def renumbered(line: str, numbers: int, copy: int) -> str:
        return (
            re.sub(r"\d+", lambda bus: str(int(bus[0]) + 100 * copy), line, count=numbers)
            if numbers
            else line
        )

    raw, dyr = (path.read_text() for path in shipped_files())
    *titles, body = raw.split("\n", 3)
    sections = [text.splitlines() for text in _SECTION_END.split(body)]
    for k, (lines, numbers) in enumerate(_RECORDS):
        sections[k] = [
            renumbered(line, numbers * (row % lines == 0), copy)
            for copy in range(copies)
            for row, line in enumerate(sections[k])
        ]
    for step, buses in ((1, (4, 16, 26)), (math.isqrt(copies), (3, 8, 22))):
        for copy, bus in itertools.product(range(copies - step), buses):
            sections[_BRANCHES].append(f"{100 * copy + bus},{100 * (copy + step) + bus},'1',0.001,0.02")
    paths = folder / f"tiled{copies}.raw", folder / f"tiled{copies}.dyr"
    paths[0].write_text("\n".join([*titles, *(line for lines in sections for line in (*lines, "0"))]))
    records = dyr.split("/")[:-1]
    paths[1].write_text(
        "".join(f"{renumbered(one, 1, copy)}/\n" for copy in range(copies) for one in records)
    )
    return paths


def large_grid(folder: Path) -> tuple[str, str, tuple[object, ...]]:
    """About 500 buses: its name, one of its lines, and the options that name it."""
    if not SAMPLES.is_dir():
        return "507 buses, tiled", "16-17", ("--grid", *tiled(13, folder))
    files = [SAMPLES / file for file in LARGER[-1]]
    return "ACTIVSg500", "143-452", ("--grid", *files)


def _timed(size: str, command: str, *more: object) -> Row:
    """`more` are arguments that the row need not show."""
    done = run_command(*command.split(), *more)
    return Row(f"`{command}`, {size} ({done.cpu_s:.1f} s of CPU, {done.peak_mb:,.0f} MB)", done.wall_s, "s")


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        recording, faults = ("--out", folder / "fault.csv"), ("--out", folder / "faults.npz")
        simulate = "simulate --duration 0.1 --line"
        # So that compiling is not timed.
        run_command("evaluate", "--count", 1)
        run_command(*simulate.split(), "16-17", *recording)
        rows = [
            _timed("39 buses", f"{simulate} 16-17", *recording),
            _timed("39 buses", "screen"),
            _timed("39 buses", "dataset --count 10000", *faults),
            _timed("39 buses", "evaluate --count 50"),
        ]
        size, line, grid = large_grid(folder)
        huge = ("--grid", *tiled(52, folder))
        return [
            *rows,
            _timed(size, f"{simulate} {line}", *grid, *recording),
            _timed(size, "dataset --count 2000", *grid, *faults),
            _timed("2,028 buses, tiled", f"{simulate} 16-17", *huge, *recording),
            _timed("2,028 buses, tiled", "dataset --count 200", *huge, *faults),
        ]


if __name__ == "__main__":
    show(measure())
