"""The state before the fault: voltages, loads, dispatch, lines out, wrong clocks and bad channels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors
from tsadaemon.estimation import steady_fit
from tsadaemon.estimation.measurement_model import NO_CURRENT_PU, MeasurementModel, Rows, rows_of
from tsadaemon.estimation.snapshot import Snapshot
from tsadaemon.grid.graph import losable_lines
from tsadaemon.grid.placement import MACHINE_CURRENT, VOLTAGE

_MEASURED_SIGMA, _SIGMA_FLOOR_PU = 0.0015, 0.001  # of each part of a phasor
_OUTAGE_COST, _DEAD_CHANNEL_COST = 9.0, 18.0  # −2 ln of the odds that a given line is out, or channel dead
_OUTLYING, _WORSE = 16.0, 1.2  # a row's misfit of 4 σ; and how much a fit may worsen with noise alone
_RIVAL_COST, _MOST_RIVALS, _MOST_CANDIDATES, _MOST_UNSEEN_OUTAGES = 14.0, 4, 40, 3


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
    misfits: Floats  # by row of the equations, in σ²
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
    case, placement = model.case, model.placement
    size = model.at_ends(abs(measured))
    seen = np.isfinite(size).sum(axis=1) > 0
    in_service = np.where(seen, (size > NO_CURRENT_PU).any(axis=1), snapshot.in_service)
    is_silent = (size <= NO_CURRENT_PU) & ~in_service[:, None]
    online, metered = snapshot.online.copy(), (placement.kind == MACHINE_CURRENT) & ~np.isnan(measured)
    online[placement.element[metered]] = abs(measured[metered]) > NO_CURRENT_PU
    problem = _problem(model, snapshot, measured, online)

    def solved(in_service: Flags, start: Floats) -> SteadyState:
        unknowns, misfits = start.copy(), np.empty(len(problem.targets))
        coefficients = model.coefficients(in_service)
        # A line that reads nothing and is in service is idle, or its current transformers are dead.
        silent, sigmas = model.branch_channels[in_service[:, None] & is_silent], problem.sigmas.copy()
        sigmas[silent] = np.inf
        cost = steady_fit.fit(problem._replace(sigmas=sigmas), coefficients, unknowns, misfits)
        state = _state(model, measured, in_service, online, coefficients, unknowns, misfits)
        cost += _OUTAGE_COST * np.count_nonzero(in_service != snapshot.in_service)
        return replace(state, cost=cost + _DEAD_CHANNEL_COST * np.count_nonzero(state.bad[silent]))

    found = [
        solved(state.in_service | (seen & in_service), _turned(model, state.unknowns, measured))
        for state in earlier
    ]
    if (
        found
        and found[0].misfits.max() < max(_OUTLYING, _WORSE * earlier[0].misfits.max())
        and found[0].cost < _WORSE * earlier[0].cost
    ):
        return _likeliest(found)
    found = [solved(in_service, _turned(model, _first_guess(model, snapshot), measured))]
    for line in np.flatnonzero(snapshot.in_service & ~in_service)[:_MOST_CANDIDATES].tolist():
        closed = solved(found[0].in_service | (np.arange(len(seen)) == line), found[0].unknowns)
        found = [min(found[0], closed, key=lambda state: state.cost)]
    for _ in range(_MOST_UNSEEN_OUTAGES):
        best = found[0]
        lines = losable_lines(case, frozenset(np.flatnonzero(~best.in_service).tolist()))
        lines = np.concatenate([lines, np.flatnonzero(~best.in_service & ~snapshot.in_service)])
        flipped = [
            best.in_service ^ (np.arange(len(seen)) == line)
            for line in _suspects(model, best, lines[~seen[lines]])
        ]
        flipped.sort(key=lambda each: steady_fit.promise(problem, model.coefficients(each), best.unknowns))
        found += [solved(each, best.unknowns) for each in flipped[:_MOST_RIVALS]]
        found.sort(key=lambda state: state.cost)
        if found[0] is best or found[0].misfits.max() < _OUTLYING:
            break
    return _likeliest(found)


def _likeliest(found: list[SteadyState]) -> list[SteadyState]:
    found = sorted(found, key=lambda state: state.cost)
    return [state for state in found[:_MOST_RIVALS] if not state.cost > found[0].cost + _RIVAL_COST]


def _suspects(model: MeasurementModel, state: SteadyState, lines: Ints) -> Ints:
    """All of a few lines. Of too many to try, those at whose ends the fit is poor."""
    strain = state.misfits[model.bus_rows][model.case.ends[lines]].sum(axis=1)
    if len(lines) > _MOST_CANDIDATES:
        lines, strain = lines[strain > _OUTLYING], strain[strain > _OUTLYING]
    return lines[np.argsort(-strain)[:_MOST_CANDIDATES]]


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
    misfits: Floats,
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
        misfits,
        0.0,
        unknowns,
    )
