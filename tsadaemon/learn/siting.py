"""What a placement leaves unseen, and where one more PMU would help most."""

import msgspec
import numpy as np

from tsadaemon.assess.pseudo_measurements import PseudoMeasurements
from tsadaemon.frames.recording import MISSING
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.scenarios import Ranges, draw, own_point
from tsadaemon.grid.simulator import simulate
from tsadaemon.learn.mixture import SeedUse

_FAULTS = 2000
_SUGGESTIONS = 3
_LINE_WEIGHT = 0.25  # an unseen line can be told from its effects more easily than an unseen rotor


class Suggestion(msgspec.Struct, frozen=True):
    bus: int
    machines: list[int]  # the buses of those that come into sight
    lines: list[str]
    instabilities: float  # in percent, those in which one of these machines separates


class Observability(msgspec.Struct, frozen=True):
    unseen_machines: list[int]
    unseen_lines: int
    suggestions: list[Suggestion]


def observability_of(placement: Placement, ranges: Ranges) -> Observability:
    """Buses are ranked by what they would show of the machines that separate and the lines that trip."""
    case, everywhere = placement.case, Placement(placement.case)
    # Row 0 is the placement as it is, and each further row has one more PMU.
    candidates = np.setdiff1d(case.bus_numbers, placement.buses)
    numbers = case.bus_numbers[everywhere.bus]
    present = np.isin(numbers, placement.buses) | (numbers == np.r_[-1, candidates][:, None])
    quiet = simulate(case, own_point(case), everywhere).before[0]
    deduction = PseudoMeasurements(everywhere)
    slots = deduction(
        np.ones((len(present), 1), bool), np.where(present, quiet, np.complex64(MISSING))[:, None]
    )
    known = ~np.isnan(slots[:, 0])
    machines = known[:, deduction.first_machine :] & known[:, case.machine_buses]
    lines = known[:, len(case.bus_numbers) : deduction.first_machine : 2]

    scenarios = draw(case, _FAULTS, [SeedUse.PILOT, 1], ranges)
    runs = simulate(case, scenarios)
    ahead, tripped = runs.ahead[runs.unstable], scenarios.line[runs.unstable]
    share_ahead = ahead.mean(axis=1, keepdims=True)
    separating = np.where(ahead, share_ahead <= 0.5, share_ahead >= 0.5)  # the smaller side, or both halves
    new_machines, new_lines = machines[1:] & ~machines[0], lines[1:] & ~lines[0]
    shares = separating / separating.sum(axis=1, keepdims=True).clip(1)
    gain = new_machines @ shares.sum(axis=0) + _LINE_WEIGHT * new_lines[:, tripped].sum(axis=1)
    suggestions = [
        Suggestion(
            int(candidates[k]),
            case.buses_of(new_machines[k]),
            list(map(case.branch_name, case.lines[new_lines[k, case.lines]].tolist())),
            round(100 * float(separating[:, new_machines[k]].any(axis=1).mean()), 1),
        )
        for k in np.argsort(-gain, kind="stable")[:_SUGGESTIONS]
        if gain[k] > 0
    ]
    return Observability(case.buses_of(~machines[0]), int(np.sum(~lines[0, case.lines])), suggestions)
