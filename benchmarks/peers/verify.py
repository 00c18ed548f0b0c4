"""Compares random faults with ANDES on its own Kundur, NPCC and WECC cases.

`python -m benchmarks.peers.verify [COUNT]` takes several seconds for each fault, the first time.
"""

import sys
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.peers.ask_andes import Answer, first_swing_error_deg, run_andes, shipped_with_andes
from tsadaemon.arrays import Floats
from tsadaemon.grid.case import Case, Device
from tsadaemon.grid.graph import losable_lines
from tsadaemon.grid.psse import read_case
from tsadaemon.grid.scenarios import FIELD, Scenarios, line_fault
from tsadaemon.grid.simulator import Runs, simulate

# With the longest fault on each: long enough that some slip.
GRIDS = {"Kundur": ("kundur", 0.8), "NPCC": ("npcc", 0.6), "WECC 179": ("wecc", 0.5)}
# ANDES's error at a regulator's limit is of first order in its step: where it differs, it gets a finer one.
STEP_S, FINE_STEP_S = 1 / 120, 1 / 600


@dataclass(frozen=True)
class Comparison:
    case: Case
    faults: Scenarios
    runs: Runs
    answers: list[Answer]

    @property
    def errors_deg(self) -> Floats:
        """NaN but for the faults that both find stable."""
        errors = np.full(len(self.answers), np.nan)
        for k, answer in enumerate(self.answers):
            if not (answer.failed or answer.unstable or self.runs.unstable[k]):
                errors[k] = first_swing_error_deg(
                    self.runs.angles_deg[k], answer.angles_deg, self.faults.clear_s[k]
                )
        return errors

    def row(self, title: str) -> str:
        done = [k for k, answer in enumerate(self.answers) if not answer.failed]
        same = sum(self.answers[k].unstable == self.runs.unstable[k] for k in done)
        errors = self.errors_deg[~np.isnan(self.errors_deg)]
        cells = [title, f"{len(done)} of {len(self.answers)}", self.runs.unstable[done].sum(), same]
        cells += [
            f"{(errors <= 2).sum()} of {len(errors)}",
            f"{np.median(errors):.2f}°",
            f"{errors.max():.2f}°",
        ]
        return f"| {' | '.join(map(str, cells))} |"


def random_faults(case: Case, count: int, longest_s: float) -> Scenarios:
    line, duration, position, kind, depth = np.random.default_rng(0).random((count, 5)).T
    lines = losable_lines(case)
    x_fault = np.where(kind < FIELD.bolted_share, 1e-4, np.interp(depth, (0, 1), FIELD.x_fault))
    duration_s = np.interp(duration, (0, 1), (0.05, longest_s))
    at = np.interp(position, (0, 1), FIELD.position)
    return line_fault(case, lines[(line * len(lines)).astype(int)], duration_s, at, x_fault)


def as_andes_reads(case: Case) -> Case:
    """Its EXDC2 has fixed limits. Its ESDC2A has no TR, keeps a KE of 0, and has no limit for VRMAX = 0."""

    def reread(device: Device) -> Device:
        if device.model == "EXDC2":
            return replace(device, model="IEEEX1")
        if device.model != "ESDC2A":
            return device
        _, *regulator, vrmax, vrmin, ke = device.values[:8]
        return replace(
            device, values=(0.0, *regulator, vrmax or 999.0, vrmin, ke or 1e-9, *device.values[8:])
        )

    machines = tuple(replace(m, devices=tuple(map(reread, m.devices))) for m in case.machines)
    return case if machines == case.machines else replace(case, machines=machines)


def compare(title: str, count: int) -> None:
    name, longest_s = GRIDS[title]
    folder = shipped_with_andes() / name
    files = folder / f"{name}.raw", folder / f"{name}_full.dyr"
    case = as_andes_reads(read_case(*files))
    faults = random_faults(case, count, longest_s)
    runs = simulate(case, faults, record_s=5.5, rate_fps=60)
    found = Comparison(case, faults, runs, run_andes(case, files, faults, STEP_S))
    print(found.row(f"{title}, at 1/120 s"), flush=True)
    labels = np.array([answer.unstable and not answer.failed for answer in found.answers])
    failed = np.array([answer.failed for answer in found.answers])
    doubtful = np.flatnonzero(((labels != runs.unstable) & ~failed) | (found.errors_deg > 2))
    for k, answer in zip(doubtful, run_andes(case, files, faults[doubtful], FINE_STEP_S), strict=True):
        found.answers[k] = found.answers[k] if answer.failed else answer
    if len(doubtful):
        print(found.row(f"{title}, {len(doubtful)} of them again at 1/600 s"), flush=True)


if __name__ == "__main__":
    print("| Grid | ANDES finished | Unstable | Same label | Within 2° | Median | Worst |")
    print("|---" * 7 + "|")
    for title in GRIDS:
        compare(title, int(sys.argv[1]) if sys.argv[1:] else 10)
