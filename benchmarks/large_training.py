"""`train` on a large grid with a PMU at one bus in four, as a whole process.

Give the RAW and DYR files, then any further options of `train`, such as `--simplify MISSING=load`.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.process import run_command
from benchmarks.report import Row, show
from tsadaemon.assess.bundle import REPORT
from tsadaemon.grid.case import FIRST_INTERNAL_BUS, Case
from tsadaemon.grid.psse import read_case
from tsadaemon.grid.psse.simplify import parse_simplify

_MACHINE_WORTH = 10  # in buses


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


def trained(raw: str, dyr: str, *options: str) -> list[Row]:
    choices = [options[k + 1] for k, option in enumerate(options) if option == "--simplify"]
    case = read_case(Path(raw), Path(dyr), parse_simplify(choices))
    pmus = sparse_pmus(case, len(case.bus_numbers) // 4)
    with tempfile.TemporaryDirectory() as folder:
        listed, out = Path(folder, "pmus.txt"), Path(folder, "bundle")
        listed.write_text("\n".join(map(str, pmus)))
        training = run_command("train", "--grid", raw, dyr, "--pmus", listed, "--out", out, *options)
        report = json.loads((out / REPORT).read_text())
    rows = training.rows(f"`train` on {case.name}, with {len(pmus)} PMUs", "3,600 s")
    for one in report["conditions"][:2]:
        faults = f"{one['events']} `{one['condition']}` faults"
        rows += [
            Row(f"Its verdict wrong, of {faults}", 100 - one["accuracy"], "%", target="1%"),
            Row(f"Its networks wrong, of {faults}", 100 - one["ensemble"], "%"),
            Row(f"Missed, of their {one['unstable']} instabilities", one["missed"], "", target="0"),
        ]
    return rows


if __name__ == "__main__":
    show(trained(*sys.argv[1:]))
