"""Whole runs of ACTIVSg2000 with all its models, and of that grid five times over.

No peer stands beside them: ANDES 2.0 cannot start the case, and DPsim 1.4 is still starting after minutes.
"""

import sys
import tempfile
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.arithmetic import arithmetic_limit_us
from benchmarks.report import Row, cpu_s, show
from benchmarks.simulator import SAMPLES
from benchmarks.tiling import tiled
from tsadaemon.grid.case import Case
from tsadaemon.grid.psse import read_case
from tsadaemon.grid.scenarios import line_fault
from tsadaemon.grid.simulator import simulate

_FAULTS = 32
_TIED_BUSES = (1079, 5033, 5204, 5394, 6062, 6292, 7130, 7400)  # at 500 kV, spread over the grid


def texas_files(name: str) -> tuple[Path, Path]:
    return SAMPLES / f"{name}.raw", SAMPLES / f"{name}.dyr"


def texas(name: str) -> Case:
    return read_case(*texas_files(name), {"MISSING": "load"})


def texas_five_times(folder: Path) -> tuple[Path, Path]:
    """The files of five copies in a row, each tied to the next."""
    ties = [(bus, copy, copy + 1) for copy in range(4) for bus in _TIED_BUSES]
    return tiled(texas_files("ACTIVSg2000"), 5, ties, folder)


def costs(case: Case) -> tuple[float, float, float]:
    """The seconds to set up, a 5 s run's milliseconds in a batch, and the batch's megabytes."""
    began = time.process_time()
    faults = line_fault(case, np.random.default_rng(0).choice(case.lines, _FAULTS), 0.08)
    set_up_s = time.process_time() - began
    run_ms = cpu_s(lambda: simulate(case, faults, workers=1), 3) / _FAULTS * 1e3
    tracemalloc.start()
    simulate(case, faults, workers=1)
    peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return set_up_s, run_ms, peak_mb


def measure() -> list[Row]:
    if not SAMPLES.is_dir():
        print("skipped: the ACTIVSg2000 files are not beside the checkout", file=sys.stderr)
        return []
    case = texas("ACTIVSg2000")
    simulate(case, line_fault(case, case.lines[0], 0.08))  # so that compiling is not timed
    with tempfile.TemporaryDirectory() as folder:
        five_times = read_case(*texas_five_times(Path(folder)), {"MISSING": "load"})
    one, five = costs(replace(case)), costs(five_times)
    growth = zip(("Setting up", "A run", "Memory"), five, ("s", "ms", "MB"), one, strict=True)
    return [
        Row("One whole 5 s run of ACTIVSg2000, in a batch", one[1], "ms", target="40 ms"),
        Row("Its arithmetic", one[1], "ms", "at the processor's limit", arithmetic_limit_us(case) / 1e3),
        Row("The form with inverter plants", costs(texas("ACTIVSg2000_inverters"))[1], "ms", target="40 ms"),
        *(
            Row(f"{what}, 10,000 buses", x, unit, "2,000 buses", base, "1/7")
            for what, x, unit, base in growth
        ),
    ]


if __name__ == "__main__":
    show(measure())
