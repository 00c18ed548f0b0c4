"""Stepwise selection: the set of hypotheses with the least 12 ln(J + 30) + the sum of its penalties.

Hypotheses are added while they pay for themselves, and dropped once others have made them needless.
"""

from typing import NamedTuple

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors, kernel

EVIDENCE, CHANCE = 12.0, 30.0  # the two numbers in 12 ln(J + 30)
LARGEST_CURRENT_PU = 200.0  # the prior σ of a freed current
_LEAST_GAIN, _MOST_CHOSEN = 12.0, 24
_MOST_ALONE = 4  # of several places, so many are also tried as the only one


class Problem(NamedTuple):
    sensitivity: Phasors  # of the rows searched
    residuals: Phasors
    total: float  # their J
    first: Ints  # by hypothesis, of its directions
    places: Ints  # [direction, 2], among the rows searched
    scales: Floats  # [direction, 2]
    penalties: Floats
    shares: Floats
    is_data: Flags


@kernel
def _ridge(problem: Problem, direction: int) -> float:
    """What keeps a direction that nothing observes from explaining rounding errors."""
    a, b = problem.scales[direction]
    return float(1e-9 * (a * a + b * b) + (b != 0) * LARGEST_CURRENT_PU**-2 + 1e-30)


@kernel
def _gain(
    problem: Problem, sensitivity: Phasors, residuals: Phasors, directions: Ints, lower: Phasors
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
def _apply(problem: Problem, sensitivity: Phasors, residuals: Phasors, hypothesis: int) -> float:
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
def _cost(problem: Problem, chosen: Flags) -> float:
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
def _forward(problem: Problem, start: Flags, with_places: bool) -> Flags:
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
def _backward(problem: Problem, start: Flags) -> tuple[Flags, float]:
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


def select(problem: Problem, previous: Flags, unmoved: Flags) -> Flags:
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
