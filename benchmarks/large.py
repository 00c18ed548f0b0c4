"""Whole runs of ACTIVSg2000 with all its models, and of that grid five times over.

No peer stands beside them: ANDES 2.0 cannot start the case, and DPsim 1.4 is still starting after minutes.
"""

import sys
import time
import tracemalloc
from dataclasses import replace

import numpy as np

from benchmarks.arithmetic import arithmetic_limit_us
from benchmarks.report import Row, cpu_s, show
from benchmarks.simulator import SAMPLES
from tsadaemon.grid.case import Branch, Case
from tsadaemon.grid.psse import read_case
from tsadaemon.grid.scenarios import line_fault
from tsadaemon.grid.simulator import simulate

_FAULTS, _TIES = 32, 8


def texas(name: str) -> Case:
    return read_case(SAMPLES / f"{name}.raw", SAMPLES / f"{name}.dyr", {"MISSING": "load"})


def chained(case: Case, copies: int) -> Case:
    """Copies in a row, each tied to the next at some buses of the highest voltage."""
    size, shifts = len(case.bus_numbers), range(0, copies * len(case.bus_numbers), len(case.bus_numbers))
    highest = np.flatnonzero(case.base_kv == case.base_kv.max())
    tied = highest[:: len(highest) // _TIES].tolist()
    branches = [replace(b, start=b.start + by, end=b.end + by) for by in shifts for b in case.branches]
    branches += [Branch(bus + by, bus + by + size, "1", 0.001 + 0.02j) for by in shifts[:-1] for bus in tied]
    by_bus = ("base_kv", "voltage", "regulated", "load", "shunt")
    return replace(
        case,
        **{name: np.tile(getattr(case, name), copies) for name in by_bus},
        bus_numbers=np.concatenate([case.bus_numbers + 10_000 * copy for copy in range(copies)]),
        branches=tuple(branches),
        machines=tuple(replace(m, bus=m.bus + by) for by in shifts for m in case.machines),
    )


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
    one, five = costs(replace(case)), costs(chained(case, 5))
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
