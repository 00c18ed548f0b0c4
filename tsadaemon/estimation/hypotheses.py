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
from tsadaemon.estimation import cholesky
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
EVIDENCE, CHANCE = 12.0, 30.0  # the two numbers in 12 ln(J + 30)
LARGEST_CURRENT_PU = 200.0  # the prior σ of a freed current
_LEAST_GAIN, _MOST_CHOSEN = 12.0, 24
_MOST_ALONE = 4  # of several places, so many are also tried as the only one
_MOST_BAD, _MOST_UNMOVED = 0.25, 0.5  # of the PMUs: beyond that it is the model that is wrong
_MOST_BUSES, _SEEDS = 64, 8  # a search covers this many buses, around this many of the largest residuals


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
    problem = _Problem(
        _sensitivity(model.rows, *system, searched),
        residuals[searched],
        float(squares.sum()),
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
    return list(np.flatnonzero(_search(problem, known & is_allowed, still & is_allowed)).tolist())


def _rows_to_search(model: MeasurementModel, table: Table, squares: Floats, previous: list[int]) -> Ints:
    """All of a small grid's. Of a large one, those near the largest residuals and the hypotheses so far."""
    if model.buses <= _MOST_BUSES:
        return np.arange(len(squares))
    bus_of = np.concatenate([model.placement.bus, np.arange(model.buses), model.case.machine_buses])
    held = [row for k in previous for row in table.rows[table.first[k] : table.first[k + 1]].flat if row >= 0]
    worst = np.argsort(-np.bincount(bus_of, squares))[:_SEEDS]
    near = list(dict.fromkeys([*bus_of[held].tolist(), *worst.tolist()]))
    for bus in near:
        if len(near) >= _MOST_BUSES:
            break
        near += {far for far, _ in model.case.links[bus]}.difference(near)
    return np.flatnonzero(np.isin(bus_of, near))


class _Problem(NamedTuple):
    sensitivity: Phasors  # of the rows searched
    residuals: Phasors
    total: float  # J, of all rows
    first: Ints  # by hypothesis, of its directions
    places: Ints  # [direction, 2], among the rows searched
    scales: Floats  # [direction, 2]
    penalties: Floats
    shares: Floats
    is_data: Flags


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


@kernel
def _ridge(problem: _Problem, direction: int) -> float:
    """What keeps a direction that nothing observes from explaining rounding errors."""
    a, b = problem.scales[direction]
    return float(1e-9 * (a * a + b * b) + (b != 0) * LARGEST_CURRENT_PU**-2 + 1e-30)


@kernel
def _gain(
    problem: _Problem, sensitivity: Phasors, residuals: Phasors, directions: Ints, lower: Phasors
) -> float:
    """ΔJ for these directions together, by Cholesky's method. `lower` is room to work in."""
    places, scales, gain, last = problem.places, problem.scales, 0.0, len(lower) - 1
    for i, one in enumerate(directions):
        for j in range(i + 1):
            other, value = directions[j], 0j
            for a in range(2):
                for b in range(2):
                    value += scales[one, a] * scales[other, b] * sensitivity[places[one, a], places[other, b]]
            for k in range(j):
                value -= lower[i, k] * np.conj(lower[j, k])
            if j < i:
                lower[i, j] = value * lower[j, j].real
            else:
                lower[i, i] = 1 / np.sqrt(max(value.real, 0.0) + _ridge(problem, one))
        value = scales[one, 0] * residuals[places[one, 0]] + scales[one, 1] * residuals[places[one, 1]]
        for k in range(i):
            value -= lower[i, k] * lower[last, k]
        value = lower[last, i] = value * lower[i, i].real
        gain += value.real**2 + value.imag**2
    return gain


@kernel
def _apply(problem: _Problem, sensitivity: Phasors, residuals: Phasors, hypothesis: int) -> float:
    """Take a hypothesis's directions out of the sensitivity and the residuals. Returns ΔJ."""
    gain, along = 0.0, np.empty(len(residuals), np.complex128)
    for direction in range(problem.first[hypothesis], problem.first[hypothesis + 1]):
        (p, q), (a, b) = problem.places[direction], problem.scales[direction]
        for row in range(len(along)):
            along[row] = a * sensitivity[p, row] + b * sensitivity[q, row]
        inverse = 1 / (max((a * along[p] + b * along[q]).real, 0.0) + _ridge(problem, direction))
        value = a * residuals[p] + b * residuals[q]
        gain += (value.real**2 + value.imag**2) * inverse
        for row in range(len(along)):
            multiple = np.conj(along[row]) * inverse
            residuals[row] -= multiple * value
            for column in range(len(along)):
                sensitivity[row, column] -= multiple * along[column]
    return gain


@kernel
def _cost(problem: _Problem, chosen: Flags) -> float:
    directions, count, penalty = np.empty(len(problem.places), np.int64), 0, 0.0
    for hypothesis in range(len(chosen)):
        if chosen[hypothesis]:
            penalty += problem.penalties[hypothesis]
            for direction in range(problem.first[hypothesis], problem.first[hypothesis + 1]):
                directions[count] = direction
                count += 1
    lower = np.empty((count + 1, count), np.complex128)
    left = problem.total - _gain(problem, problem.sensitivity, problem.residuals, directions[:count], lower)
    return float(EVIDENCE * np.log(max(left, 0.0) + CHANCE) + penalty)


@kernel
def _forward(problem: _Problem, start: Flags, with_places: bool) -> Flags:
    """Add the best hypothesis again and again, and return the best of the sets on the way."""
    sensitivity, residuals = problem.sensitivity.copy(), problem.residuals.copy()
    chosen, best = start.copy(), start.copy()
    left = problem.total
    penalty, used, least, widest = 0.0, 0.0, np.inf, 0
    for hypothesis in range(len(start)):
        widest = max(widest, problem.first[hypothesis + 1] - problem.first[hypothesis])
        if start[hypothesis]:
            left -= _apply(problem, sensitivity, residuals, hypothesis)
            used += problem.shares[hypothesis]
    lower, directions = np.empty((widest + 1, widest), np.complex128), np.arange(len(problem.places))
    for _ in range(_MOST_CHOSEN):
        cost = EVIDENCE * np.log(max(left, 0.0) + CHANCE) + penalty
        if cost < least:
            least, best = cost, chosen.copy()
        pick, lowest = -1, np.inf
        for k in range(len(chosen)):
            is_open = not chosen[k] and (with_places or problem.is_data[k])
            if is_open and problem.penalties[k] < np.inf and used + problem.shares[k] < 1.001:
                own = directions[problem.first[k] : problem.first[k + 1]]
                gain = _gain(problem, sensitivity, residuals, own, lower)
                if gain > _LEAST_GAIN:
                    # Among many errors each explains only a little, and its penalty counts as little.
                    worth = np.log((max(left - gain, 0.0) + CHANCE) / (left + CHANCE)) * EVIDENCE
                    score = worth + problem.penalties[k] * min(-worth / EVIDENCE, 1.0)
                    if score < lowest:
                        pick, lowest = k, score
        if pick < 0 or EVIDENCE * np.log(CHANCE) + penalty + problem.penalties[pick] > least:
            break
        left -= _apply(problem, sensitivity, residuals, pick)
        chosen[pick], penalty, used = True, penalty + problem.penalties[pick], used + problem.shares[pick]
    return best


@kernel
def _backward(problem: _Problem, start: Flags) -> tuple[Flags, float]:
    """Drop hypotheses that the others have made needless."""
    chosen = start.copy()
    least = _cost(problem, chosen)
    while True:
        needless = -1
        for k in range(len(chosen)):
            if chosen[k]:
                chosen[k] = False
                cost = _cost(problem, chosen)
                if cost < least:
                    needless, least = k, cost
                chosen[k] = True
        if needless < 0:
            return chosen, least
        chosen[needless] = False


def _search(problem: _Problem, previous: Flags, unmoved: Flags) -> Flags:
    """Stepwise selection can take a wrong turn early, so it starts from several sets."""
    best, least = _backward(problem, previous)
    tried: set[bytes] = set()

    def improve(start: Flags, with_places: bool) -> None:
        nonlocal best, least
        if (key := start.tobytes() + bytes([with_places])) not in tried:
            tried.add(key)
            found, cost = _backward(problem, _forward(problem, start, with_places))
            if cost < least - 1e-9:
                best, least = found, cost

    improve(previous & problem.is_data, True)
    if np.count_nonzero(best) > 1:
        if problem.shares[unmoved].sum() <= 0.5:
            improve(unmoved, True)
        improve(best & problem.is_data, True)
        improve(best & ~problem.is_data, False)
        places, data = np.flatnonzero(best & ~problem.is_data), best & problem.is_data
        for place in places[:_MOST_ALONE] if len(places) > 1 else ():
            improve(data | (np.arange(len(best)) == place), False)
    return best
