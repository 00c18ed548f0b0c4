"""Which hypotheses explain a frame's weighted residual: bad data identification and fault location in one.

A hypothesis frees a few directions A of the measurement model: a channel's error, all of a PMU's errors, a
current at a bus, the currents at a branch's two ends, or a machine's EMF. With S the residual sensitivity
matrix, it lowers the sum of squares J = rᴴ r by

    ΔJ = rᴴ A (Aᴴ S A)⁻¹ Aᴴ r

which for one channel is the largest normalised residual test. The size of the model's own errors is unknown,
so ratios of J count, not differences: the set chosen has the least 12 ln(J + 30) + the sum of its penalties.
It is found by stepwise selection.
"""

from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors, kernel
from tsadaemon.estimation import cholesky, stepwise
from tsadaemon.estimation.measurement_model import MeasurementModel, Rows
from tsadaemon.grid.placement import MACHINE_CURRENT, VOLTAGE


class Cause(IntEnum):
    CHANNEL = 0  # one current is wrong
    PMU = 1  # its voltage, its clock or all of it is wrong
    BUS = 2  # a fault there, or a change of load
    BRANCH = 3  # a fault on it, or it has been switched
    MACHINE = 4  # it has tripped, or is not a voltage behind a reactance


# −2 ln of each cause's prior odds. Where a change in the grid explains a frame as well as a bad PMU, it wins.
_PENALTIES = np.array([4.5, 7.0, 5.0, 6.0, 7.5])
_TRANSFORMER_PENALTY = 2.0  # more than a line's
_MACHINE_CHANNEL_PENALTY = 1.0  # more than another channel's
_UNMOVED_PENALTY = 2.0  # of a PMU that still reads what it read before: late or frozen
_STOPPED_CREDIT = 6.0  # for a machine whose measured current has vanished
_MOST_BAD, _MOST_UNMOVED = 0.25, 0.5  # of the PMUs: beyond that it is the model that is wrong
MOST_BUSES, _SEEDS = 64, 8  # a search covers this many buses, around this many of the largest residuals


class Table(NamedTuple):
    """Every hypothesis that a placement allows. Each direction adds to one row and takes from another."""

    cause: Ints
    element: Ints  # the channel, PMU, bus, branch or machine
    first: Ints  # of its directions
    rows: Ints  # [direction, 2], or -1


@lru_cache(maxsize=8)
def table_of(model: MeasurementModel) -> Table:
    layout, bus_row = model.placement.layout, model.channels
    of_pmu: list[list[tuple[int, int]]] = [[] for _ in layout.pmus]
    for channel, pmu in enumerate(layout.pmu_of.tolist()):
        of_pmu[pmu].append((channel, -1))
    currents = np.flatnonzero(model.placement.kind != VOLTAGE).tolist()
    ends = np.stack([model.branch_channels, bus_row + model.case.ends], axis=-1).tolist()
    found = [
        *((Cause.CHANNEL, channel, [(channel, -1)]) for channel in currents),
        *((Cause.PMU, pmu, directions) for pmu, directions in enumerate(of_pmu)),
        *((Cause.BUS, bus, [(-1, bus_row + bus)]) for bus in range(model.buses)),
        *((Cause.BRANCH, branch, directions) for branch, directions in enumerate(ends)),
        *((Cause.MACHINE, m, [(-1, model.machine_rows.start + m)]) for m in range(model.machines)),
    ]
    return Table(
        np.array([cause for cause, _, _ in found], np.int64),
        np.array([element for _, element, _ in found]),
        np.cumsum([0, *(len(directions) for _, _, directions in found)]),
        np.array([rows for _, _, directions in found for rows in directions]),
    )


def best_explanation(
    model: MeasurementModel,
    system: tuple[Phasors, Floats, Phasors],
    residuals: Phasors,
    unmoved: Flags,
    stopped: Flags,
    previous: list[int],
) -> list[int]:
    """The hypotheses, as places in the table, for the `residuals` of a frame with none of them applied.

    `system` is the frame's coefficients, weights and factors. `unmoved` is by PMU, and `stopped` by machine.
    """
    table, weights, squares = table_of(model), system[1], abs(residuals) ** 2
    searched = _rows_to_search(model, table, squares, previous)
    position = np.full(len(weights) + 1, -1)
    position[searched] = np.arange(len(searched))
    places, is_pmu = position[table.rows], table.cause == Cause.PMU
    # A direction in the grid is in per unit, so that it can have a prior. A channel's error may be any size.
    scales = np.append(np.sqrt(weights), 0)[table.rows] * [1, -1]
    scales[table.rows[:, 1] < 0, 0] = scales[table.rows[:, 1] < 0, 0] > 0
    is_outside = np.add.reduceat(((table.rows >= 0) & (places < 0)).any(axis=1), table.first[:-1]) > 0
    is_idle = np.add.reduceat(scales.any(axis=1), table.first[:-1]) == 0
    penalties = np.where(is_outside | is_idle, np.inf, _PENALTIES[table.cause])
    penalties[table.cause == Cause.BRANCH] += _TRANSFORMER_PENALTY * ~model.is_line
    # A stiff machine makes up for load lost at its own bus, so that only its current changes.
    kinds = model.placement.kind[table.element[table.cause == Cause.CHANNEL]]
    penalties[table.cause == Cause.CHANNEL] += _MACHINE_CHANNEL_PENALTY * (kinds == MACHINE_CURRENT)
    penalties[table.cause == Cause.MACHINE] -= _STOPPED_CREDIT * stopped
    reporting = np.count_nonzero(~is_idle[is_pmu])
    penalties[is_pmu] = np.where(
        unmoved & np.isfinite(penalties[is_pmu]), _UNMOVED_PENALTY, penalties[is_pmu]
    )
    # Each bad PMU uses up a share of what may be set aside.
    shares = np.zeros(len(penalties))
    shares[is_pmu] = 1 / np.maximum(
        np.where(unmoved, _MOST_UNMOVED, _MOST_BAD) * reporting, min(reporting / 2, 1)
    )
    problem = stepwise.Problem(
        _sensitivity(model.rows, *system, searched),
        residuals[searched],
        float(squares[searched].sum()),  # errors elsewhere in a large grid must not drown these
        table.first,
        places.clip(0),
        scales,
        penalties,
        shares,
        table.cause <= Cause.PMU,
    )
    known, still = np.zeros((2, len(penalties)), bool)
    known[previous], still[is_pmu] = True, unmoved
    is_allowed = np.isfinite(penalties)
    return list(np.flatnonzero(stepwise.select(problem, known & is_allowed, still & is_allowed)).tolist())


def _rows_to_search(model: MeasurementModel, table: Table, squares: Floats, previous: list[int]) -> Ints:
    """All of a small grid's. Of a large one, those near the largest residuals and the hypotheses so far."""
    if model.buses <= MOST_BUSES:
        return np.arange(len(squares))
    bus_of = np.concatenate([model.placement.bus, np.arange(model.buses), model.case.machine_buses])
    held = [row for k in previous for row in table.rows[table.first[k] : table.first[k + 1]].flat if row >= 0]
    worst = np.argsort(-np.bincount(bus_of, squares))[:_SEEDS]
    near = list(dict.fromkeys([*bus_of[held].tolist(), *worst.tolist()]))
    for bus in near:
        if len(near) >= MOST_BUSES:
            break
        near += {far for far, _ in model.case.links[bus]}.difference(near)
    return np.flatnonzero(np.isin(bus_of, near))


@kernel
def _sensitivity(
    rows: Rows, coefficients: Phasors, weights: Floats, factors: Phasors, chosen: Ints
) -> Phasors:
    """The `chosen` rows and columns of S = I − √W H G⁻¹ Hᴴ √W."""
    from_rows = np.zeros((len(rows.pattern.order), len(chosen)), np.complex128)
    for side, row in enumerate(chosen):
        for term in range(rows.first[row], rows.first[row + 1]):
            from_rows[rows.unknown[term], side] = np.sqrt(weights[row]) * np.conj(coefficients[term])
    cholesky.solve(rows.pattern, factors, from_rows)
    sensitivity = np.zeros((len(chosen), len(chosen)), np.complex128)
    for k, row in enumerate(chosen):
        sensitivity[k, k] = 1
        for term in range(rows.first[row], rows.first[row + 1]):
            unknown, coefficient = rows.unknown[term], np.sqrt(weights[row]) * coefficients[term]
            for side in range(len(chosen)):
                sensitivity[k, side] -= coefficient * from_rows[unknown, side]
    return sensitivity
