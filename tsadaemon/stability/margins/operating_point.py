"""The operating point to screen: the state estimate of the last quiet seconds, or why there is none.

The phasors are averaged under a Hann window first, which takes out most of what is left of a swing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tsadaemon.arrays import Flags, Phasors
from tsadaemon.errors import InputError
from tsadaemon.estimation import quiet_phasors
from tsadaemon.estimation.measurement_model import MeasurementModel, measurement_model
from tsadaemon.estimation.observability import observability
from tsadaemon.estimation.snapshot import Snapshot
from tsadaemon.estimation.steady import SteadyState, estimate_steady
from tsadaemon.frames.recording import MISSING, NS, Recording
from tsadaemon.grid.engine.dynamics import dynamics_of
from tsadaemon.grid.loads import LoadMix
from tsadaemon.grid.placement import VOLTAGE, Placement
from tsadaemon.grid.redispatch import given_point
from tsadaemon.grid.scenarios import Scenarios
from tsadaemon.words import listed, name_machines

_BLOCKS = 7
SPAN_S = _BLOCKS * quiet_phasors.SPAN_S
# How far a bus's angle may move against the others: in a short window, and in a full one.
_STILL_DEG, _SWAYING_DEG = 0.5, 4.0
_STILL_PU = 0.02
_MOST_BAD = 0.15  # of the channels that report
_STRAY_LOAD_PU = 0.4
_LITTLE_LOAD = 0.025  # pu for each second of H on the system base: 15% of it moves a CCT by about 5 ms
_RIVAL_COST = 9.0  # the estimator's penalty for an outage: a topology within it of the best is a rival


class NotKnown(Exception):
    """Its message is a sentence that says why."""


class NotQuiet(NotKnown):
    pass


@dataclass(frozen=True)
class Estimate:
    point: Scenarios
    rivals: Sequence[Scenarios] = ()  # with other lines out, where no PMU sees them, and fitting as well
    blindness: str | None = None  # why some outputs are only a guess
    states: Sequence[SteadyState] = ()  # the estimator's, from which the next estimate may start

    def with_loads(self, loads: LoadMix) -> "Estimate":
        point, *rivals = (one.with_loads(loads) for one in (self.point, *self.rivals))
        return replace(self, point=point, rivals=rivals)


def estimate_point(
    placement: Placement, prior: Snapshot, recent: Recording, earlier: Sequence[SteadyState] = ()
) -> Estimate:
    """`recent` is in the placement's layout, with no disturbance. `earlier` saves the search for outages."""
    model, measured = measurement_model(placement), still_phasors(placement, recent)
    best, *rivals = states = estimate_steady(model, measured, prior, earlier)
    rivals = [rival for rival in rivals if rival.cost < best.cost + _RIVAL_COST]
    reporting = ~np.isnan(measured)
    blindness = _blindness(model, prior, reporting & ~best.bad if np.isfinite(best.cost) else reporting)
    _require_fit(model, prior, best, reporting)
    try:
        return Estimate(_point(model, best), [_point(model, rival) for rival in rivals], blindness, states)
    except InputError as error:
        raise NotKnown(f"No margins can be found, since {error}.") from None


@np.errstate(invalid="ignore")
def still_phasors(placement: Placement, recent: Recording) -> Phasors:
    """By channel, per unit; NaN where the last rows lack it."""
    block_ns = round(quiet_phasors.SPAN_S * NS)
    count = min(round(int(np.ptp(recent.t_ns)) / block_ns), _BLOCKS) if len(recent) else 0
    if not count:
        raise NotQuiet("The grid has not been quiet for long enough.")
    # Two blocks that overlap are the least that can show a movement.
    ages_ns = np.arange(count) * block_ns if count > 1 else np.array([0, block_ns // 2])
    blocks = np.array(
        [
            quiet_phasors.quiet_phasors(recent, placement, int(recent.t_ns[-1] - age)).phasors
            for age in ages_ns
        ]
    )
    if np.isnan(blocks[0]).all():
        raise NotKnown("No PMU is reporting.")
    is_voltage = placement.kind == VOLTAGE
    is_live = is_voltage & (abs(blocks[0]) > 0.1)
    # Off its nominal frequency the whole grid turns, which is no swing.
    turns = np.nansum(blocks[:, is_live] * blocks[0, is_live].conj(), axis=1)
    blocks = blocks * np.exp(-1j * np.angle(turns))[:, None]
    moved = np.nan_to_num(blocks[:, is_live] / blocks[0, is_live], nan=1.0)
    most_deg = _SWAYING_DEG if count == _BLOCKS else _STILL_DEG
    sway = np.maximum(
        np.ptp(np.angle(moved, deg=True), axis=0) / most_deg, np.ptp(abs(moved), axis=0) / _STILL_PU
    )
    if np.count_nonzero(sway > 1) > (len(sway) > 3):  # one PMU alone is more likely a wandering clock
        raise NotQuiet("The grid is still swinging.")
    weights = np.hanning(len(blocks) + 2)[1:-1, None] * ~np.isnan(blocks)
    mean = np.nansum(blocks * weights, axis=0) / weights.sum(axis=0)
    return np.where(np.isnan(blocks[:2]).all(axis=0), MISSING, mean)


def _blindness(model: MeasurementModel, prior: Snapshot, sound: Flags) -> str | None:
    """A machine's output decides its margin. A recent snapshot may stand in where no PMU was ever placed.

    Raises where PMUs that should see one do not.
    """
    case = model.case
    unseen = case.in_spread & ~_seen_outputs(model, prior, sound)
    if not unseen.any():
        return None
    if (lost := unseen & _seen_outputs(model, prior, np.ones_like(sound))).any():
        raise NotKnown(f"The PMUs cannot see the output of {name_machines(case.buses_of(lost))}.")
    if prior.is_recent:
        return None
    lack = "The snapshot is too old to stand in." if prior.is_old else "A `snapshot` could stand in."
    return f"The PMUs cannot see the output of {name_machines(case.buses_of(unseen))}. {lack}"


def _seen_outputs(model: MeasurementModel, prior: Snapshot, sound: Flags) -> Flags:
    """By machine: its current is measured, or follows from the flows at a bus with little load."""
    case, seen = model.case, observability(model, sound)
    inertia = np.bincount(case.machine_buses, dynamics_of(case).inertia, model.buses)
    is_closed = abs(prior.load) < _LITTLE_LOAD * inertia + 1e-6
    is_closed[case.ends[~(seen.flows | seen.voltages[case.ends].all(axis=1))]] = False
    return np.asarray((seen.outputs | is_closed[case.machine_buses]) & seen.voltages[case.machine_buses])


def _require_fit(model: MeasurementModel, prior: Snapshot, state: SteadyState, reporting: Flags) -> None:
    """Power that appears or vanishes at a bus means that the grid is not connected as its model says."""
    if not np.isfinite(state.cost) or state.bad[reporting].mean() > _MOST_BAD:
        raise NotKnown("The measurements do not fit the grid's model.")
    drawn, expected = state.loads.real * abs(state.voltage) ** 2, prior.load.real
    stray = abs(drawn - expected) > abs(expected) + _STRAY_LOAD_PU
    # One PMU that the others contradict is set aside. Two at the ends of one branch point to the model.
    contradicted = np.isin(np.arange(model.buses), model.placement.bus[state.bad & reporting])
    stray[model.case.ends[contradicted[model.case.ends].all(axis=1)]] = True
    if stray.any():
        buses = listed(model.case.bus_numbers[stray].tolist())
        causes = "its topology may be out of date, or a fault may be on"
        raise NotKnown(f"The flows at bus {buses} do not fit the grid's model: {causes}.")


def _point(model: MeasurementModel, state: SteadyState) -> Scenarios:
    case, voltage = model.case, state.voltage
    generation = voltage[case.machine_buses] * state.current.conj()
    load = state.loads.conj() * abs(voltage) ** 2
    return given_point(case, voltage, load, generation, state.in_service, state.online)
