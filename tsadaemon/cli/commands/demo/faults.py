"""Finds, on any grid, one line where a short fault holds and a longer one does not."""

from dataclasses import dataclass

import numpy as np

from tsadaemon.errors import InputError
from tsadaemon.grid.case import Case
from tsadaemon.grid.graph import losable_lines
from tsadaemon.grid.scenarios import line_fault
from tsadaemon.grid.simulator import simulate

_DURATIONS_S = np.array([0.06, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.45, 0.6])
_MOST_LINES = 64


@dataclass(frozen=True)
class DemoFault:
    line: str
    duration_s: float

    @property
    def options(self) -> list[str]:
        return ["--line", self.line, "--duration", f"{self.duration_s:g}", "--speed", "4"]


def stable_and_unstable(case: Case) -> tuple[DemoFault, DemoFault]:
    """The weakest line with room to spare on both sides of its critical clearing time."""
    lines = losable_lines(case)
    lines = lines[:: len(lines) // _MOST_LINES + 1]
    faults = line_fault(case, lines.repeat(len(_DURATIONS_S)), np.tile(_DURATIONS_S, len(lines)))
    unstable = simulate(case, faults).unstable.reshape(len(lines), -1)
    for step in range(2, len(_DURATIONS_S) - 1):
        critical_here = ~unstable[:, :step].any(axis=1) & unstable[:, step:].all(axis=1)
        if critical_here.any():
            name = case.branch_name(lines[critical_here.argmax()])
            return DemoFault(name, _DURATIONS_S[step - 2]), DemoFault(name, _DURATIONS_S[step + 1])
    raise InputError(f"{case.name} has no line where a short fault holds and a longer one does not")
