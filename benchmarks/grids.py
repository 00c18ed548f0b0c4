"""The commands that simulate, as whole processes, on 39, 500, 2,000 and 10,000 buses."""

import sys
import tempfile
from pathlib import Path

from benchmarks.large import texas_files, texas_five_times
from benchmarks.process import Finished, run_command, run_program
from benchmarks.report import Row, show
from benchmarks.simulator import LARGER, SAMPLES
from benchmarks.tiling import new_england_tiled

_SIMULATE = "simulate --duration 0.1 --line"
_READ = "from tsadaemon.grid.psse import read_case; case = read_case(*sys.argv[1:], {'MISSING': 'load'})"
# `screen` itself times every line, so its work grows with the square of the grid. This is its work for 16.
_SCREEN = """
from tsadaemon.grid import contingencies, critical_clearing, scenarios, screening
point, lines = scenarios.own_point(case), case.lines[:1600:100]
faults = contingencies.branch_faults(case, lines, 0, point.in_service[0], point.generation[0].real)
screening.time_all(case, point, faults, critical_clearing.scan)
"""


def large_grid(folder: Path) -> tuple[str, str, tuple[object, ...]]:
    """About 500 buses: its name, one of its lines, and the options that name it."""
    if not SAMPLES.is_dir():
        return "507 buses, tiled", "16-17", ("--grid", *new_england_tiled(13, folder))
    files = [SAMPLES / file for file in LARGER[-1]]
    return "ACTIVSg500", "143-452", ("--grid", *files)


def _timed(size: str, command: str, *more: object) -> Row:
    """`more` are arguments that the row need not show."""
    done = run_command(*command.split(), *more)
    return Row(f"`{command}`, {size} ({done.cpu_s:.1f} s of CPU, {done.peak_mb:,.0f} MB)", done.wall_s, "s")


def _costs(files: tuple[Path, Path], line: str, folder: Path) -> dict[str, Finished]:
    grid = ("--grid", *files, "--simplify", "MISSING=load")
    simulate = (*_SIMULATE.split(), line, *grid, "--out", folder / "fault.csv")
    nothing_compiled = tempfile.mkdtemp(dir=folder)
    run_command(*simulate)
    return {
        "Reading the files": run_program(sys.executable, "-c", f"import sys; {_READ}", *files),
        "`simulate`, with nothing compiled yet": run_command(*simulate, NUMBA_CACHE_DIR=nothing_compiled),
        "`simulate`": run_command(*simulate),
        "`dataset --count 128`": run_command(
            "dataset", "--count", 128, *grid, "--out", folder / "faults.npz"
        ),
        "Screening 16 lines": run_program(sys.executable, "-c", f"import sys; {_READ}{_SCREEN}", *files),
    }


def growth(folder: Path) -> list[Row]:
    """Processor time and memory at 10,000 buses, beside those at 2,000."""
    if SAMPLES.is_dir():
        line, grids = "1001-1064:1", (texas_files("ACTIVSg2000"), texas_five_times(folder))
    else:
        line, grids = "16-17", (new_england_tiled(52, folder), new_england_tiled(260, folder))
    small, large = (_costs(files, line, folder) for files in grids)
    return [
        row
        for work, done in large.items()
        for row in (
            Row(f"{work}, 10,000 buses: CPU", done.cpu_s, "s", "2,000 buses", small[work].cpu_s, "1/7"),
            Row("Its peak memory", done.peak_mb, "MB", "2,000 buses", small[work].peak_mb, "1/7"),
        )
    ]


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        recording, faults = ("--out", folder / "fault.csv"), ("--out", folder / "faults.npz")
        # So that compiling is not timed.
        run_command("evaluate", "--count", 1)
        run_command(*_SIMULATE.split(), "16-17", *recording)
        rows = [
            _timed("39 buses", f"{_SIMULATE} 16-17", *recording),
            _timed("39 buses", "screen"),
            _timed("39 buses", "dataset --count 10000", *faults),
            _timed("39 buses", "evaluate --count 50"),
        ]
        size, line, grid = large_grid(folder)
        return [
            *rows,
            _timed(size, f"{_SIMULATE} {line}", *grid, *recording),
            _timed(size, "dataset --count 2000", *grid, *faults),
            *growth(folder),
        ]


if __name__ == "__main__":
    show(measure())
