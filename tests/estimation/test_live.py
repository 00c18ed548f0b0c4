"""The estimate of each frame, and the hypothesis that it picks when the residual jumps."""

from functools import cache

import numpy as np
import pytest

from tests.assess.disturbances import (
    START_S,
    at,
    branch,
    machine,
    recorded,
    run_of,
    scenario,
    silenced,
    switched,
)
from tests.assess.sites import shipped
from tsadaemon.estimation.hypotheses import Cause
from tsadaemon.estimation.live import LiveEstimate
from tsadaemon.estimation.measurement_model import measurement_model
from tsadaemon.estimation.pre_fault import pre_fault_state
from tsadaemon.grid.placement import VOLTAGE
from tsadaemon.grid.switching import add_shunt, open_line, trip_machine

QUIET_ROWS, AFTER_ROW = 30, 39  # the switchings come between rows 36 and 37


def estimating(recording):
    model = measurement_model(shipped().placement)
    before = pre_fault_state(model, shipped().prior, recording, int(recording.t_ns[QUIET_ROWS - 2]))
    live = LiveEstimate(model, before)
    assert live.follow(recording.phasors, QUIET_ROWS - 1, QUIET_ROWS) == (QUIET_ROWS, False)
    return live


def explained(live, frame):
    assert live.estimate(frame), "the residual did not jump"
    live.explain(frame)
    assert live.residual < 3 * live.usual
    return [(Cause(live.table.cause[k]), live.table.element[k]) for k in live.hypotheses]


@cache
def faulted():
    return recorded(scenario(0.15, "16-17"), 2.0)


@pytest.mark.parametrize(("silent", "error_pu"), [((), 0.004), (range(1, 30), 0.01)], ids=["all", "machines"])
def test_a_swing_leaves_the_residual_low_and_every_voltage_right(silent, error_pu):
    recording, placement = silenced(faulted(), *silent), shipped().placement
    live, true = estimating(recording), run_of(scenario(0.15, "16-17"), 2.0).phasors[0]
    live.set_network(
        np.arange(len(live.in_service)) != branch("16-17"), live.online, live.before.states[0].loads
    )
    for row in range(50, len(recording)):
        has_jumped = live.estimate(recording.phasors[row], is_switching=True)
        live.accept(recording.phasors[row])
        assert row < 53 or not has_jumped
        assert abs(live.voltage) == pytest.approx(abs(true[row, placement.kind == VOLTAGE]), abs=error_pu)


def test_a_fault_is_a_current_on_its_branch():
    live = estimating(faulted())
    assert explained(live, faulted().phasors[AFTER_ROW]) == [(Cause.BRANCH, branch("16-17"))]
    assert abs(live.anomalies[0].sum()) > 30


def test_an_opening_moves_a_current_from_end_to_end_and_draws_none():
    recording = recorded(switched(open_line(START_S, branch("21-22"))), 0.7)
    live = estimating(recording)
    assert explained(live, recording.phasors[AFTER_ROW]) == [(Cause.BRANCH, branch("21-22"))]
    assert abs(live.anomalies[0].sum()) < 0.1 * abs(live.anomalies[0]).min()


@pytest.mark.parametrize("silent", [(), range(1, 30)], ids=["all", "machines"])
def test_a_tripped_machine_is_not_blamed_on_its_pmu(silent):
    recording = silenced(recorded(switched(trip_machine(START_S, machine(36))), 0.7), *silent)
    assert (Cause.MACHINE, machine(36)) in explained(estimating(recording), recording.phasors[AFTER_ROW])


@pytest.mark.parametrize("number", [8, 39])
def test_lost_load_is_a_current_at_its_bus_even_beside_a_stiff_machine(number):
    bus = shipped().case.bus_index(number)
    recording = recorded(switched(add_shunt(START_S, bus, -0.5 * shipped().case.load[bus].conj())), 0.7)
    assert explained(estimating(recording), recording.phasors[AFTER_ROW]) == [(Cause.BUS, bus)]


@pytest.mark.parametrize("factor", [-1, 0.5, np.exp(0.2j)])
@pytest.mark.parametrize("channel", ["I_11", ""], ids=["one-current", "whole-pmu"])
def test_bad_data_is_told_from_the_grid_with_a_fault_on_and_without(factor, channel):
    recording, columns = faulted(), at(faulted(), 6, channel=channel)
    for row, places in (QUIET_ROWS + 2, []), (AFTER_ROW, [branch("16-17")]):
        live, frame = estimating(recording), recording.phasors[row].copy()
        frame[columns] *= factor
        explained(live, frame)
        assert live.table.element[live.places].tolist() == places
        assert set(columns) <= set(live.bad_channels) <= set(columns if places else at(recording, 6))
