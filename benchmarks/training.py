"""`adapt` and `train` as whole processes: `python -m benchmarks.training [PART [OPTION...]]`.

adapt   two lines out of 39 buses: a minute or two
avx2    the same, with the libraries and the simulator held to AVX2. The first run compiles for that
train   the 39-bus grid
large   `train` on ACTIVSg2000, with 500 PMUs: about 25 minutes

With no PART, all but `train` are run. Options, such as `--events 5000`, go to the command.
"""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.large import texas, texas_files
from benchmarks.process import run_command
from benchmarks.report import Row, show
from benchmarks.simulator import SAMPLES
from tsadaemon.assess.bundle import REPORT
from tsadaemon.grid.case import FIRST_INTERNAL_BUS, Case

_HARDEST_CHANGE = ("--outage", "4-14", "--outage", "10-11")  # of the active-transfer paper's three
_MACHINE_WORTH = 10  # in buses
# ONNX Runtime has no such setting.
_AVX2_ALONE = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
}


def sparse_pmus(case: Case, count: int) -> list[int]:
    """Each in turn goes where it sees most that is still unseen: its own bus, and its branches' far ends."""
    worth = np.ones(len(case.bus_numbers))
    worth[case.machine_buses] = _MACHINE_WORTH
    sees = {
        int(number): list({bus, *(far for far, _ in case.links[bus])})
        for bus, number in enumerate(case.bus_numbers)
        if number < FIRST_INTERNAL_BUS
    }
    pmus = []
    for _ in range(count):
        pmus.append(max(sees, key=lambda number: worth[sees[number]].sum()))
        worth[sees.pop(pmus[-1])] *= 0.01
    return sorted(pmus)


def _made(work: str, target: str, folder: Path, *command: object, **environment: str) -> list[Row]:
    """What the command cost, and how good its bundle is."""
    rows = run_command(*command, "--out", folder / "bundle", **environment).rows(work, target)
    report = json.loads((folder / "bundle" / REPORT).read_text())
    for change in report["adaptation"][:1]:
        rows += [Row(f"The networks wrong {when}", 100 - change[when], "%") for when in ("before", "after")]
    for one in report["conditions"]:
        if one["condition"] in ("clean", "near-limit"):
            faults = f"{one['events']:,} `{one['condition']}` faults"
            rows += [
                Row(f"Its verdict wrong, of {faults}", 100 - one["accuracy"], "%", target="1%"),
                Row(f"Its networks wrong, of {faults}", 100 - one["ensemble"], "%"),
                Row(f"Missed, of their {one['unstable']} instabilities", one["missed"], "", target="0"),
            ]
    return rows


def _adapt(folder: Path, *options: str, **environment: str) -> list[Row]:
    command = ("adapt", *_HARDEST_CHANGE)
    # So that compiling is not timed.
    run_command(*command, "--events", 2000, "--out", folder / "first", **environment)
    work = f"`{' '.join(command)}`{', with AVX2 alone' * bool(environment)}"
    return _made(work, "120 s", folder, *command, *options, **environment)


def _train(folder: Path, *options: str) -> list[Row]:
    return _made("`train`, 39 buses", "1,200 s", folder, "train", *options)


def texas_options(folder: Path) -> tuple[object, ...]:
    """What `train` needs for ACTIVSg2000 with 500 PMUs."""
    (folder / "pmus.txt").write_text("\n".join(map(str, sparse_pmus(texas("ACTIVSg2000"), 500))))
    grid = ("--grid", *texas_files("ACTIVSg2000"), "--simplify", "MISSING=load")
    return *grid, "--pmus", folder / "pmus.txt"


def _train_large(folder: Path, *options: str) -> list[Row]:
    if not SAMPLES.is_dir():
        print("skipped: the ACTIVSg2000 files are not beside the checkout", file=sys.stderr)
        return []
    command = ("train", *texas_options(folder), *options)
    return _made("`train`, ACTIVSg2000 with 500 PMUs", "3,600 s, 8 GB", folder, *command)


_PARTS = {"adapt": _adapt, "avx2": partial(_adapt, **_AVX2_ALONE), "train": _train, "large": _train_large}


def measure(part: str | None = None, *options: str) -> list[Row]:
    if part is None:
        return [*measure("adapt"), *measure("avx2"), *measure("large")]
    if part not in _PARTS:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        return _PARTS[part](Path(folder), *options)


if __name__ == "__main__":
    show(measure(*sys.argv[1:]))
