"""Finds the wiring mistakes that explain why measurements fail the network's equations, by trying each.

A greedy search: the cost is Σ min(r² / 2, 1) over the residuals r of Ohm's and Kirchhoff's laws, in units of
their tolerances. A change of scale, polarity, phase or order is kept if it clearly lowers that most.
"""

import cmath
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, permutations, product

import numpy as np

from tsadaemon.arrays import Floats, Phasors
from tsadaemon.assess.data_checks.flow_tests import flow_tests_of
from tsadaemon.assess.data_checks.inspection import NORMAL_VOLTAGE_PU
from tsadaemon.grid.placement import Placement

_ROOT_3 = math.sqrt(3)
_VOLTAGE_SCALES = (1 / _ROOT_3, _ROOT_3, 1e3, 1e3 / _ROOT_3, 1e-3, 1e-3 / _ROOT_3)
_CURRENT_SCALES: tuple[complex, ...] = (1, 1e3, 1e-3, _ROOT_3, 1 / _ROOT_3, 3, 1 / 3, 2, 0.5, 5, 0.2, 10, 0.1)
# A reversed transformer, a delta winding, or the wrong phase.
_VOLTAGE_SHIFTS = (-1, *(cmath.rect(1, math.radians(deg)) for deg in (30, -30, 120, -120)))
_MOST_TO_PERMUTE = 5
_ROUNDS = 12
# In failed tests: what a move must gain, its lead over the next best, and its cost for each channel changed.
_LEAST_GAIN, _LEAST_LEAD, _COST_OF_A_CHANGE = 0.5, 0.1, 0.05

Move = dict[int, tuple[int, complex]]  # {slot: (source slot, factor)}: a trial change of the wiring


@dataclass(frozen=True)
class Fix:
    """The bundle's `channel` of `pmu` is what now arrives as `source`, times `factor`."""

    pmu: str
    channel: str
    source: str
    factor: complex


class WiringSearch:
    """`x` is per unit, in the placement's layout. `spare` holds, in amperes, currents with unknown names."""

    def __init__(self, x: Phasors, spare: Mapping[tuple[str, str], complex], placement: Placement) -> None:
        self._tests, self._placement = flow_tests_of(placement), placement
        layout = placement.layout
        # A slot is one of the bundle's columns or, after those, a spare current.
        self._names = [*layout.channels, *spare]
        self._pmu_of = np.array([layout.pmu_index[pmu] for pmu, _ in self._names])
        amperes = placement.base[self._tests.voltages[self._pmu_of[len(x) :]] + 1]
        self._values = np.concatenate([x, np.array(list(spare.values()), complex) / amperes])
        self._source = np.arange(len(self._values))
        self._factor = np.ones(len(self._values), complex)
        self._scale_voltages()
        self._fill_empty_columns()
        self._fix_all_currents()
        settled = self._values.copy(), self._source.copy(), self._factor.copy()
        for _ in range(_ROUNDS):
            if not self._fix_suspects():
                break
        # A change that leaves its PMU failing is a guess, however much it helped.
        failing = self._tests.failing_pmus(self.x)
        # So is any change while most PMUs fail: the mistake is then one that is not tried here.
        reporting = np.count_nonzero(~np.isnan(self.x[self._tests.voltages]))
        guessed = np.isin(self._pmu_of, failing) | (2 * len(failing) > reporting)
        for now, before in zip((self._values, self._source, self._factor), settled, strict=True):
            now[guessed] = before[guessed]
        self._empty_unproven_columns()

    @property
    def x(self) -> Phasors:
        return self._values[: len(self._placement.base)]

    @property
    def cost(self) -> float:
        return float(self._cost(self._values))

    @property
    def fixes(self) -> list[Fix]:
        changed = (self._source != np.arange(len(self._source))) | (abs(self._factor - 1) > 1e-6)
        return [
            Fix(*self._names[column], self._names[self._source[column]][1], complex(self._factor[column]))
            for column in np.flatnonzero(changed[: len(self.x)] & ~np.isnan(self.x))
        ]

    def _cost(self, values: Phasors) -> Floats:
        """About the number of failed tests. One that lacks a value fails, so hiding a value gains nothing."""
        tests, x = self._tests, values[..., : len(self._placement.base)]

        def failed(residual: Floats) -> Floats:
            return np.asarray(np.fmin(residual**2 / 2, 1).sum(axis=-1))

        fit = tests.branch_fit(x)
        certain = failed(np.where(fit.is_open, 0, fit.residual)) + failed(tests.bus_residual(x))
        # Mending one end of a branch must lower the cost too, or two wrong ends could never be found.
        return certain + failed(tests.machine_residual(x)) + 0.4 * failed(tests.one_ended_residual(x))

    def _apply(self, move: Move) -> None:
        slots, (sources, factors) = list(move), map(list, zip(*move.values(), strict=True))
        self._values[slots] = self._values[sources] * factors
        self._factor[slots] = self._factor[sources] * factors
        self._source[slots] = self._source[sources]

    def _best(self, moves: list[Move], cost_of_a_change: float) -> tuple[float, float, Move]:
        """The best move's gain, its lead over the next that gives other values, and the move."""
        trials = np.tile(self._values, (len(moves), 1))
        for trial, move in zip(trials, moves, strict=True):
            for slot, (source, factor) in move.items():
                trial[slot] = self._values[source] * factor
        costs = self._cost(trials) + cost_of_a_change * np.array([len(move) for move in moves])
        best = int(costs.argmin())
        differs = ~np.isclose(trials, trials[best], rtol=0.02, equal_nan=True)[:, : len(self.x)].all(axis=1)
        return self.cost - costs[best], costs[differs].min(initial=np.inf) - costs[best], moves[best]

    def _scale_voltages(self) -> None:
        for column in self._tests.voltages.tolist():
            v_pu = abs(self._values[column])
            if not NORMAL_VOLTAGE_PU[0] <= v_pu <= NORMAL_VOLTAGE_PU[1]:
                scales = (*_VOLTAGE_SCALES, self._placement.base[column])  # the last for per-unit data
                if fitting := [scale for scale in scales if 0.88 <= v_pu * scale <= 1.12]:
                    self._apply({column: (column, fitting[0])})

    def _current_slots(self, pmu: int) -> list[int]:
        return [
            slot for slot in np.flatnonzero(self._pmu_of == pmu).tolist() if slot != self._tests.voltages[pmu]
        ]

    def _fill_empty_columns(self) -> None:
        """Give spare currents to the empty columns, in any order. The search then finds the right one."""
        for pmu in set(self._pmu_of[len(self.x) :].tolist()):
            slots = self._current_slots(pmu)
            empty = [slot for slot in slots if slot < len(self.x) and np.isnan(self._values[slot])]
            for column, spare in zip(empty, [slot for slot in slots if slot >= len(self.x)], strict=False):
                self._apply({column: (spare, 1), spare: (column, 1)})

    def _empty_unproven_columns(self) -> None:
        """A spare current keeps its column only if the branch's far end agrees, or there was no choice."""
        tests = self._tests
        sound = tests.branch_fit(self.x).residual <= 1
        unproven = (self._source >= len(self.x)) & ~np.isnan(self._values)
        unproven[tests.near[sound]] = unproven[tests.far[sound]] = False
        failing = tests.failing_pmus(self.x)
        for pmu in np.unique(self._pmu_of[unproven]):
            slots = np.flatnonzero(unproven & (self._pmu_of == pmu))
            empty = np.isnan(self.x[self._pmu_of[: len(self.x)] == pmu]).any()
            if (
                pmu in failing
                or empty
                or not np.allclose(self._values[slots], self._values[slots[0]], rtol=0.05)
            ):
                self._values[slots] = np.nan

    def _fix_all_currents(self) -> None:
        """Units and the direction of currents are usually a whole site's convention."""
        slots = [slot for pmu in range(len(self._tests.voltages)) for slot in self._current_slots(pmu)]
        amperes = self._placement.base[self._tests.voltages[self._pmu_of] + 1]
        scales = [np.full(len(amperes), scale) for scale in _CURRENT_SCALES] + [amperes]
        moves: list[Move] = [
            {slot: (slot, sign * scale[slot]) for slot in slots} for scale in scales for sign in (1, -1)
        ]
        gain, lead, move = self._best(moves, cost_of_a_change=0)
        if min(gain, lead) > 2 * _LEAST_GAIN:
            self._apply(move)

    def _fix_suspects(self) -> bool:
        """Fix the failing PMUs, greatest gain first. Each is tried anew, after its neighbours' fixes."""

        def best_for(pmu: int) -> tuple[float, float, Move]:
            return self._best(list(self._moves(pmu)), _COST_OF_A_CHANGE)

        changed = False
        for pmu in sorted(self._tests.failing_pmus(self.x).tolist(), key=lambda pmu: -best_for(pmu)[0]):
            gain, lead, move = best_for(pmu)
            if gain > _LEAST_GAIN and lead > _LEAST_LEAD:
                self._apply(move)
                changed = True
        return changed

    def _moves(self, pmu: int) -> Iterator[Move]:
        voltage, slots = int(self._tests.voltages[pmu]), self._current_slots(pmu)
        yield from ({voltage: (voltage, shift)} for shift in _VOLTAGE_SHIFTS)
        for scale, sign in product(_CURRENT_SCALES, (1, -1)):
            yield from ({slot: (slot, sign * scale)} for slot in slots if slot < len(self.x))
            yield {slot: (slot, sign * scale) for slot in slots}
        for near, far in zip(self._tests.near.tolist(), self._tests.far.tolist(), strict=True):
            if near in slots or far in slots:  # two reversed ends agree with each other
                yield {near: (near, -1), far: (far, -1)}
        for (a, b), sign_a, sign_b in product(combinations(slots, 2), (1, -1), (1, -1)):
            yield {a: (b, sign_a), b: (a, sign_b)}
            yield {a: (a, sign_a), b: (b, sign_b)}
        if len(slots) <= _MOST_TO_PERMUTE:
            for order in permutations(slots):
                yield {slot: (source, 1) for slot, source in zip(slots, order, strict=True) if slot != source}
