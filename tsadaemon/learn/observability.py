"""PMU placement: what is not observable, and where one more PMU would help most.

A bus gains Σ w over the machines that it makes observable, and a quarter of that sum over the lines, where
w is the weight of the simulated instabilities in which the machine separates or the line trips.
"""

import msgspec
import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints
from tsadaemon.assess.pseudo_measurements import PseudoMeasurements
from tsadaemon.frames.recording import MISSING
from tsadaemon.grid.case import Case
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.scenarios import Ranges, own_point
from tsadaemon.grid.simulator import simulate
from tsadaemon.learn.importance_sampling import ImportanceSampler
from tsadaemon.learn.mixture import SeedUse, Variation

_FAULTS, _AIMED_FAULTS = 2000, 320
_SUGGESTIONS = 3
_LINE_WEIGHT = 0.25  # a line's state is easier to infer from other measurements than a rotor's


class Suggestion(msgspec.Struct, frozen=True):
    bus: int
    machines: list[int]  # the buses of those that become observable
    lines: list[str]
    instabilities: float  # in percent, those in which one of these machines separates


class Observability(msgspec.Struct, frozen=True):
    unseen_machines: list[int]
    unseen_lines: int
    suggestions: list[Suggestion]


def observability_of(
    placement: Placement, ranges: Ranges, sampler: ImportanceSampler | None = None
) -> Observability:
    """Buses are ranked by what they would show of the machines that separate and the lines that trip."""
    case, everywhere = placement.case, Placement(placement.case)
    quiet = simulate(case, own_point(case), everywhere, horizon_s=0).before[0]
    pseudo_measurements, numbers = PseudoMeasurements(everywhere), case.bus_numbers[everywhere.bus]
    has_pmu, first_machine = np.isin(numbers, placement.buses), pseudo_measurements.first_machine

    def seen_with(bus: int | None) -> tuple[Flags, Flags]:
        """The machines and the branches that are observable with one more PMU at `bus`."""
        phasors = np.where(has_pmu | (numbers == bus), quiet, np.complex64(MISSING))
        known = ~np.isnan(pseudo_measurements(np.ones((1, 1), bool), phasors[None, None])[0, 0])
        machines = known[first_machine:] & known[case.machine_buses]
        return machines, known[len(case.bus_numbers) : first_machine : 2]

    machines, branches = seen_with(None)
    unseen = case.buses_of(~machines), int(np.sum(~branches[case.lines]))
    if not any(unseen):
        return Observability(*unseen, [])
    separating, tripped, weight = _instabilities(case, ranges, sampler)
    machine_gain = weight @ (separating / separating.sum(axis=1, keepdims=True).clip(1)) * ~machines
    branch_gain = _LINE_WEIGHT * np.bincount(tripped, weight, len(branches)) * ~branches

    def gain(bus: int) -> float:
        with_machines, with_branches = seen_with(bus)
        return float(machine_gain @ with_machines + branch_gain @ with_branches)

    def suggestion(bus: int) -> Suggestion:
        with_machines, with_branches = seen_with(bus)
        new_machines, new_lines = with_machines & ~machines, (with_branches & ~branches)[case.lines]
        share = np.average(separating[:, new_machines].any(axis=1), weights=weight)
        lines = list(map(case.branch_name, case.lines[new_lines].tolist()))
        return Suggestion(bus, case.buses_of(new_machines), lines, round(100 * float(share), 1))

    gains = {bus: gain(bus) for bus in np.setdiff1d(everywhere.buses, placement.buses).tolist()}
    best = sorted(filter(gains.get, gains), key=lambda bus: -gains[bus])[:_SUGGESTIONS]
    return Observability(*unseen, list(map(suggestion, best)))


def _instabilities(
    case: Case, ranges: Ranges, sampler: ImportanceSampler | None
) -> tuple[Flags, Ints, Floats]:
    """For each in a sample: the machines that separate, the line that trips, and its weight."""
    count = _AIMED_FAULTS if sampler else _FAULTS
    scenarios, weight = Variation(1.0, ranges).draw(case, count, [SeedUse.PILOT, 1], sampler)
    runs = simulate(case, scenarios, strict=False)
    ahead = runs.ahead[runs.unstable]
    share_ahead = ahead[:, case.in_spread].mean(axis=1, keepdims=True)
    separating = np.where(ahead, share_ahead <= 0.5, share_ahead >= 0.5)  # the smaller side, or both halves
    return separating & case.in_spread, scenarios.line[runs.unstable], weight[runs.unstable]
