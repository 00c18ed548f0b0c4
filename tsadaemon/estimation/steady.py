"""The state before the fault: voltages, loads, dispatch, lines out, wrong clocks and bad channels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from tsadaemon.arrays import Flags, Floats, Phasors
from tsadaemon.estimation import steady_fit
from tsadaemon.estimation.measurement_model import NO_CURRENT_PU, MeasurementModel, Rows, rows_of
from tsadaemon.estimation.snapshot import Snapshot
from tsadaemon.grid.case import Case
from tsadaemon.grid.engine.dynamics import dynamics_of
from tsadaemon.grid.graph import losable_lines
from tsadaemon.grid.placement import BRANCH_CURRENT, MACHINE_CURRENT, VOLTAGE

_MEASURED_SIGMA, _SIGMA_FLOOR_PU = 0.0015, 0.001  # of each part of a phasor
_OUTAGE_COST, _DEAD_CHANNEL_COST = 9.0, 18.0  # −2 ln of the odds that a given line is out, or channel dead
_OUTLYING, _WORSE = 16.0, 1.2  # a row's residual of 4 σ; and how much a fit may worsen with noise alone
_ALTERNATIVE_COST, _MOST_ALTERNATIVES, _MOST_CANDIDATES, _MOST_UNSEEN_OUTAGES = 14.0, 4, 40, 3


@dataclass(frozen=True)
class SteadyState:
    in_service: Flags
    online: Flags
    voltage: Phasors  # by bus
    current: Phasors  # by machine
    loads: Phasors  # by bus, as admittances
    level: float
    offsets_rad: Floats  # by PMU, from the middle clock
    expected: Phasors  # by channel, as a perfect PMU would read
    bad: Flags  # channels that the others contradict
    squares: Floats  # by row of the equations, in σ²
    cost: float  # -2 log of its probability, but for a constant
    unknowns: Floats

    def emfs(self, model: MeasurementModel, impedances: Phasors) -> Phasors:
        return self.voltage[model.case.machine_buses] + impedances * self.current


def estimate_steady(
    model: MeasurementModel, measured: Phasors, snapshot: Snapshot, earlier: Sequence[SteadyState] = ()
) -> list[SteadyState]:
    """The likeliest state for per-unit phasors (NaN where missing), then any that fit nearly as well.

    A line that carries no current, or that no PMU sees, is tried both in and out, unless the `earlier`
    states' lines still fit as well as they did.
    """
    fitter = _Fitter(model, measured, snapshot)
    found = [
        fitter.fit(state.in_service | fitter.carrying, _turned(model, state.unknowns, measured), state.bad)
        for state in earlier
    ]
    if found and _fits_as_well(found[0], earlier[0]):
        return _likeliest(found)
    in_service = fitter.carrying | (snapshot.in_service & ~fitter.seen)
    best = fitter.fit(in_service, _turned(model, _first_guess(model, snapshot), measured))
    found = [fitter.with_silent_lines_closed(best)]
    for _ in range(_MOST_UNSEEN_OUTAGES):
        best = found[0]
        found = sorted([*found, *fitter.with_an_unseen_line_switched(best)], key=_cost_of)
        if found[0] is best or found[0].squares.max() < _OUTLYING:
            break
    return _likeliest(found)


class _Fitter:
    """Fits one set of phasors on several networks."""

    def __init__(self, model: MeasurementModel, measured: Phasors, snapshot: Snapshot) -> None:
        self._model, self._measured, self._snapshot = model, measured, snapshot
        placement, size = model.placement, model.at_ends(abs(measured))
        self.seen = np.asarray(np.isfinite(size).any(axis=1))
        self.carrying = np.asarray((size > NO_CURRENT_PU).any(axis=1))
        # A spur that carries nothing says only that what is at its end has stopped.
        case = model.case
        is_stopped = model.is_unseen_spur & ~_touches(case, self.carrying | ~self.seen)
        self.seen &= ~is_stopped[case.ends].any(axis=1)
        self._is_silent = (abs(measured) <= NO_CURRENT_PU) & (placement.kind == BRANCH_CURRENT)
        self._online = snapshot.online & ~is_stopped[case.machine_buses]
        metered = (placement.kind == MACHINE_CURRENT) & ~np.isnan(measured)
        self._online[placement.element[metered]] = abs(measured[metered]) > NO_CURRENT_PU
        self._hidden = self._online & ~np.isin(np.arange(model.machines), placement.element[metered])
        self._problem = _problem(model, snapshot, measured, self._online)

    def fit(self, in_service: Flags, start: Floats, suspect: Flags | bool = False) -> SteadyState:
        """The `suspect` channels that read nothing are taken to be dead."""
        model, dead, sigmas = self._model, self._is_silent & suspect, self._problem.sigmas.copy()
        sigmas[: model.channels][dead] = np.inf
        unknowns, squares, coefficients = start.copy(), np.empty(len(sigmas)), model.coefficients(in_service)
        cost = steady_fit.fit(self._problem._replace(sigmas=sigmas), coefficients, unknowns, squares)
        cost += _OUTAGE_COST * np.count_nonzero(in_service != self._snapshot.in_service)
        cost += _DEAD_CHANNEL_COST * np.count_nonzero(dead)
        state = _state(model, self._measured, in_service, self._online, coefficients, unknowns, squares, cost)
        return replace(state, current=self._shared_out(state))

    def _shared_out(self, state: SteadyState) -> Phasors:
        """Only the sum of a bus's unmetered units is known: power goes by dispatch, reactive by rating."""
        case, hidden, current = self._model.case, self._hidden, state.current.copy()
        buses = case.machine_buses[hidden]

        def shared(values: Floats, weights: Floats) -> Floats:
            return np.asarray(
                weights * np.bincount(buses, values)[buses] / np.bincount(buses, weights)[buses]
            )

        if hidden.any():
            power, ratings = state.voltage[buses] * current[hidden].conj(), dynamics_of(case).ratings[hidden]
            dispatch = abs(self._snapshot.power.real[hidden]) + 1e-3 * ratings
            power = shared(power.real, dispatch) + 1j * shared(power.imag, ratings)
            current[hidden] = (power / state.voltage[buses]).conj()
        return current

    def with_silent_lines_closed(self, state: SteadyState) -> SteadyState:
        """A line that reads nothing may be out, or idle, or seen through dead current transformers."""
        silent = np.flatnonzero(self._snapshot.in_service & ~state.in_service).tolist()
        as_out = self._promise(state) if silent else 0.0
        if idle := [line for line in silent if self._promise(state, line) < as_out + _OUTAGE_COST]:
            state = min(state, self.fit(_switched(state, idle), state.unknowns), key=_cost_of)
        for line in [line for line in silent if line not in idle][:_MOST_UNSEEN_OUTAGES]:
            dead = state.bad | np.isin(np.arange(len(state.bad)), self._model.branch_channels[line])
            state = min(state, self.fit(_switched(state, line), state.unknowns, dead), key=_cost_of)
        return state

    def with_an_unseen_line_switched(self, state: SteadyState) -> list[SteadyState]:
        """All of a few lines are ranked. Of too many, only those at whose ends the fit is poor."""
        model, case = self._model, self._model.case
        lines = losable_lines(case, frozenset(np.flatnonzero(~state.in_service).tolist()))
        lines = np.concatenate([lines, np.flatnonzero(~state.in_service & ~self._snapshot.in_service)])
        lines = lines[~self.seen[lines]]
        if len(lines) > _MOST_CANDIDATES:
            strain = state.squares[model.bus_rows][case.ends[lines]].sum(axis=1)
            lines = lines[np.argsort(-strain)[: min(np.count_nonzero(strain > _OUTLYING), _MOST_CANDIDATES)]]
        ranked = sorted(lines.tolist(), key=lambda line: self._promise(state, line))
        return [
            self.fit(_switched(state, line), state.unknowns, state.bad)
            for line in ranked[:_MOST_ALTERNATIVES]
        ]

    def _promise(self, state: SteadyState, *lines: int) -> float:
        return steady_fit.promise(
            self._problem, self._model.coefficients(_switched(state, lines)), state.unknowns
        )


def _touches(case: Case, branches: Flags) -> Flags:
    return np.bincount(case.ends[branches].ravel(), minlength=len(case.load)) > 0


def _switched(state: SteadyState, lines: int | Sequence[int]) -> Flags:
    return state.in_service ^ np.isin(np.arange(len(state.in_service)), lines)


def _cost_of(state: SteadyState) -> float:
    return state.cost


def _fits_as_well(state: SteadyState, earlier: SteadyState) -> bool:
    is_even = state.squares.max() < max(_OUTLYING, _WORSE * earlier.squares.max())
    return bool(is_even and state.cost < _WORSE * earlier.cost)


def _likeliest(found: list[SteadyState]) -> list[SteadyState]:
    found = sorted(found, key=_cost_of)
    return [
        state for state in found[:_MOST_ALTERNATIVES] if not state.cost > found[0].cost + _ALTERNATIVE_COST
    ]


@lru_cache(maxsize=8)
def _real_rows(model: MeasurementModel) -> Rows:
    layout = model.placement.layout
    offsets = 2 * (model.buses + model.machines)
    level = offsets + len(layout.pmus)
    last = np.r_[offsets + layout.pmu_of, np.full(model.buses + model.machines, level)]
    return rows_of(steady_fit.real_unknowns(model.unknowns_by_row, last), level + 1)


def _problem(
    model: MeasurementModel, snapshot: Snapshot, measured: Phasors, online: Flags
) -> steady_fit.Problem:
    case, present = model.case, ~np.isnan(measured)
    power = snapshot.power * online
    regulated = case.regulated[case.machine_buses] & online
    second = np.where(regulated, abs(snapshot.voltage[case.machine_buses]), power.imag)
    targets = np.concatenate([np.where(present, measured, 0), snapshot.load, power.real + 1j * second])
    channels = np.where(present, np.hypot(_MEASURED_SIGMA * abs(measured), _SIGMA_FLOOR_PU), np.inf)
    loads = abs(snapshot.load)[:, None] * [0.06, 0.02] + 0.003
    dispatch = abs(power.real) * np.where(case.machine_buses == case.slack, 0.12, 0.06) + 0.01
    machines = np.column_stack([dispatch, np.where(regulated, 0.004, dispatch)])
    sigmas = np.concatenate([np.column_stack([channels, channels]), loads, machines])
    tied = _tied(model, present)
    rows = _real_rows(model)
    return steady_fit.Problem(rows, model.rows, targets, sigmas, regulated, tied, model.channels)


def _tied(model: MeasurementModel, present: Flags) -> Flags:
    rows, pmu_of = model.rows, model.placement.layout.pmu_of
    counts = np.diff(rows.first[: model.channels + 1])
    terms = np.repeat(present, counts)
    sees = np.zeros((pmu_of.max() + 1, model.buses + model.machines), bool)
    sees[np.repeat(pmu_of, counts)[terms], rows.unknown[: len(terms)][terms]] = True
    return np.asarray(sees[:, sees.sum(axis=0) > 1].any(axis=1))


def _first_guess(model: MeasurementModel, snapshot: Snapshot) -> Floats:
    current = (snapshot.power / snapshot.voltage[model.case.machine_buses]).conj()
    phasors = np.r_[snapshot.voltage, current].astype(complex)
    return np.concatenate([phasors.view(float), np.zeros(len(model.placement.layout.pmus)), [1.0]])


def _turned(model: MeasurementModel, unknowns: Floats, measured: Phasors) -> Floats:
    """To the PMUs' present angle reference."""
    turned, voltages = unknowns.copy(), model.placement.kind == VOLTAGE
    phasors = turned[: 2 * (model.buses + model.machines)].view(complex)
    phasors *= np.exp(
        1j * np.angle(np.nansum(measured[voltages] * phasors[model.placement.bus[voltages]].conj()))
    )
    return turned


def _state(
    model: MeasurementModel,
    measured: Phasors,
    in_service: Flags,
    online: Flags,
    coefficients: Phasors,
    unknowns: Floats,
    squares: Floats,
    cost: float,
) -> SteadyState:
    count = model.buses + model.machines
    middle = np.median(unknowns[2 * count : -1])
    phasors = unknowns[: 2 * count].view(complex) * np.exp(1j * middle)
    rows = model.apply(coefficients, phasors)
    voltage, expected = phasors[: model.buses], rows[: model.channels]
    # Instrument transformers and line data are off by a percent or two without being bad.
    offsets = np.angle(np.exp(1j * (unknowns[2 * count : -1] - middle)))
    error = abs(measured * np.exp(-1j * offsets[model.placement.layout.pmu_of]) - expected)
    bad = error > 0.04 * abs(expected) + 0.02
    loads = rows[model.bus_rows] * voltage.conj() / (abs(voltage) ** 2 + 1e-9)
    loads[abs(loads) < NO_CURRENT_PU] = 0
    current = phasors[model.buses :]
    return SteadyState(
        in_service,
        online,
        voltage,
        current,
        loads,
        unknowns[-1],
        offsets,
        expected,
        bad,
        squares,
        cost,
        unknowns,
    )
