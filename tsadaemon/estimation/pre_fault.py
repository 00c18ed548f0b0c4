"""The quiet operating point that an event starts from, and each channel's calibration against it."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tsadaemon.arrays import Phasors
from tsadaemon.estimation.measurement_model import MeasurementModel
from tsadaemon.estimation.quiet_phasors import QuietPhasors, quiet_phasors
from tsadaemon.estimation.snapshot import Snapshot
from tsadaemon.estimation.steady import SteadyState, estimate_steady
from tsadaemon.frames.recording import MISSING, Recording
from tsadaemon.grid.case import Case
from tsadaemon.grid.engine.dynamics import dynamics_of
from tsadaemon.grid.placement import VOLTAGE

_CALIBRATED_FROM_PU = 0.2  # a smaller reading says little about its channel's gain


class TooLittleData(Exception):
    """Its message says what is lacking."""


@dataclass(frozen=True)
class PreFaultState:
    quiet: QuietPhasors
    prior: Snapshot
    states: list[SteadyState]  # the likeliest first
    impedances: Phasors  # of the machines' sources
    gains: Phasors  # by column: undoes each channel's clock and fixed error; NaN where it is of no use


def pre_fault_state(
    model: MeasurementModel,
    prior: Snapshot,
    recording: Recording,
    end_ns: int,
    earlier: PreFaultState | None = None,
) -> PreFaultState:
    """From the quiet frames that end at `end_ns`. Where no PMU sees the grid, `prior` fills in."""
    quiet = quiet_phasors(recording, model.placement, end_ns)
    if np.isnan(quiet.phasors).all():
        raise TooLittleData("no PMU reported just before it")
    states = estimate_steady(
        model, quiet.phasors, prior, earlier.states if earlier and earlier.prior is prior else ()
    )
    if not np.isfinite(states[0].cost) or states[0].online.sum() < 2:
        raise TooLittleData("the readings before it are too few, or do not fit the grid's model")
    gains = _calibration(model, states[0], quiet.phasors)
    return PreFaultState(quiet, prior, states, _source_impedances(model.case), gains)


def _calibration(model: MeasurementModel, state: SteadyState, measured: Phasors) -> Phasors:
    """With these gains the pre-fault frames read as the estimate, so the machines start at rest."""
    pmu_of = model.placement.layout.pmu_of
    turn = np.exp(-1j * state.offsets_rad[pmu_of])
    reading = measured * turn
    inverse = reading.conj() * (1 / (abs(reading) ** 2 + _CALIBRATED_FROM_PU**2))
    no_voltage = state.bad[model.placement.kind == VOLTAGE]
    return np.where(
        state.bad | no_voltage[pmu_of], MISSING, turn * (1 + (state.expected - reading) * inverse)
    )


@lru_cache(maxsize=8)
def _source_impedances(case: Case) -> Phasors:
    voltage = case.voltage[case.machine_buses][None]
    impedances: Phasors = 1 / dynamics_of(case).start(voltage, 0.1 * voltage).admittance[0]
    return impedances
