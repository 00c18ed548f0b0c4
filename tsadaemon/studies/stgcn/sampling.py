"""The paper's faults: any load and dispatch that keeps the limits, any one line out, and 100 ms to clear."""

import numpy as np

from tsadaemon.grid.case import Case
from tsadaemon.grid.graph import losable_lines
from tsadaemon.grid.scenarios import Scenarios, operating_points
from tsadaemon.studies.common import faults

DURATION_S = 0.1
_VOLTAGE_LIMITS_PU = (0.9, 1.1)
_LARGEST_OUTPUT_PU = 11.0  # the machine at bus 39 is an equivalent, whose rating says nothing of its output
_BUS_FAULT_SHARE = 1 / 3


def scenarios(case: Case, count: int, seed: int) -> Scenarios:
    rng, parts = np.random.default_rng(seed), list[Scenarios]()
    while sum(map(len, parts)) < count:
        parts.append(_attempt(case, 20_000, rng))
    return Scenarios.joined(parts)[:count]


def _attempt(case: Case, tries: int, rng: np.random.Generator) -> Scenarios:
    """The few of `tries` that the slack machine can balance within its rating."""
    rated = np.minimum([machine.rating for machine in case.machines], _LARGEST_OUTPUT_PU)
    slack = case.machine_buses == case.slack
    load = case.load * rng.uniform(0.5, 1.5, (tries, len(case.load)))
    dispatch = rng.uniform(0, rated, (tries, len(rated)))
    shortfall = load.real.sum(1) - dispatch[:, ~slack].sum(1)
    balanced = (shortfall > -1) & (shortfall < rated[slack])  # roughly, before the losses are known
    load, dispatch, count = load[balanced], dispatch[balanced], int(balanced.sum())

    out = rng.choice([-1, *losable_lines(case)], count)
    in_service = np.arange(len(case.branches)) != out[:, None]
    level, online = load.real.sum(1) / case.load.real.sum(), np.ones(dispatch.shape, bool)
    points, solved = operating_points(case, level, load, dispatch, in_service, online)
    line = np.array([rng.choice(losable_lines(case, frozenset({k} - {-1}))) for k in out.tolist()])
    at_bus = rng.random(count) < _BUS_FAULT_SHARE
    position = np.where(at_bus, rng.integers(2, size=count), rng.random(count))
    drawn = faults.bolted(case, points, line, position, np.full(count, DURATION_S))

    (lowest, highest), voltage, output = _VOLTAGE_LIMITS_PU, abs(points.voltage), points.generation.real
    secure = ((voltage > lowest) & (voltage < highest)).all(1) & ((output >= 0) & (output <= rated)).all(1)
    return drawn[solved & secure]
