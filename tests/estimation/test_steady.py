"""The pre-fault state estimate, against the simulator's own operating points."""

from dataclasses import replace

import numpy as np
import pytest

from tests.assess.sites import shipped
from tsadaemon.estimation.measurement_model import measurement_model
from tsadaemon.estimation.quiet_phasors import quiet_phasors
from tsadaemon.estimation.snapshot import snapshot_of
from tsadaemon.estimation.steady import estimate_steady
from tsadaemon.grid.pmu import report
from tsadaemon.grid.scenarios import FIELD, draw
from tsadaemon.grid.simulator import simulate

GENERATORS = range(30, 40)
SUBSTATIONS = (2, 4, 6, 8, 10, 14, 16, 17, 22, 25, 26, 29)


def measured(seed, buses=range(1, 40), **ranges):
    """A scenario, and its pre-fault frames as the PMUs at `buses` report it."""
    case, placement = shipped().case, shipped().placement
    scenario = draw(case, 1, seed, replace(FIELD, **ranges))
    exact = simulate(case, scenario, placement).before.repeat(20, axis=0)
    recording = report(placement, exact, np.random.default_rng(seed))
    phasors = quiet_phasors(recording, placement, recording.t_ns[-1]).phasors
    return scenario, np.where(np.isin(case.bus_numbers[placement.bus], buses), phasors, np.nan)


def estimate(phasors, snapshot=None):
    return estimate_steady(measurement_model(shipped().placement), phasors, snapshot or shipped().prior)[0]


def column(name):
    return shipped().placement.layout.column[tuple(name.split("."))]


@pytest.mark.parametrize("buses", [range(1, 40), SUBSTATIONS, GENERATORS])
@pytest.mark.parametrize("seed", range(3))
def test_the_dispatch_and_the_line_that_is_out_are_found(buses, seed):
    scenario, phasors = measured(seed, buses, outage_share=0, outages=("6-7",))
    state = estimate(phasors)
    power = state.voltage[shipped().case.machine_buses] * state.current.conj()
    assert (state.in_service == scenario.in_service[0]).all()
    assert power.real == pytest.approx(
        scenario.generation[0].real, rel=0.12 if buses is SUBSTATIONS else 0.01
    )
    assert not state.bad.any()


@pytest.mark.parametrize("buses", [range(1, 40), [bus for bus in range(1, 40) if bus != 39]])
def test_a_line_that_ends_at_an_idle_bus_is_still_in_service(buses):
    scenario, phasors = measured(1, buses, outage_share=0, outages=("8-9",))
    assert (estimate(phasors).in_service == scenario.in_service[0]).all()


def test_lines_that_a_bundle_knows_to_be_out_are_out_where_no_pmu_sees_them():
    outages = ("4-14", "10-11")
    adapted = replace(shipped(), ranges=(replace(FIELD, outages=outages),))
    for seed in range(5):
        scenario, phasors = measured(seed, GENERATORS, outage_share=0, outages=outages)
        assert (estimate(phasors, adapted.prior).in_service == scenario.in_service[0]).all()


def test_wrong_clocks_are_measured_to_a_fifth_of_a_degree():
    _, phasors = measured(2)
    offsets_deg = np.zeros(39)
    offsets_deg[[3, 4, 15, 29, 37, 38]] = 21.6, -21.6, 5, -12, 1.5, 18
    state = estimate(phasors * np.exp(1j * np.radians(offsets_deg))[shipped().placement.layout.pmu_of])
    assert np.degrees(state.offsets_rad) == pytest.approx(offsets_deg, abs=0.2)
    assert not state.bad.any()


@pytest.mark.parametrize(("name", "factor"), [("BUS16.I_19", -1), ("BUS4.V", 0), ("BUS22.V", 3**0.5)])
def test_one_bad_channel_is_found_and_does_not_bend_the_estimate(name, factor):
    scenario, phasors = measured(3, outage_share=0)
    phasors[column(name)] *= factor
    state = estimate(phasors)
    assert np.flatnonzero(state.bad).tolist() == [column(name)]
    assert abs(state.voltage) == pytest.approx(abs(scenario.voltage[0]), abs=0.003)


def test_a_machine_that_is_offline_is_found():
    scenario, phasors = measured(4, offline_share=1)
    assert not scenario.online.all()
    assert (estimate(phasors).online == scenario.online[0]).all()


def test_a_snapshot_supplies_the_dispatch_and_the_outage_that_no_pmu_sees():
    case = shipped().case
    scenario, phasors = measured(5, (2, 6), outage_share=0, outages=("23-24",))
    now = replace(
        case,
        voltage=scenario.voltage[0],
        load=scenario.load[0],
        branches=tuple(np.array(case.branches)[scenario.in_service[0]]),
        machines=tuple(
            replace(m, power=p) for m, p in zip(case.machines, scenario.generation[0], strict=True)
        ),
    )

    def worst_error(state):
        return abs(state.voltage[case.machine_buses] * state.current.conj() - scenario.generation[0]).max()

    told = estimate(phasors, snapshot_of(case, now))
    assert (told.in_service == scenario.in_service[0]).all()
    assert worst_error(told) < 0.1 < worst_error(estimate(phasors)) / 2


def test_a_line_read_through_a_dead_current_transformer_is_still_in_service():
    _, phasors = measured(0, [bus for bus in range(1, 40) if bus != 19], outage_share=0)
    phasors[column("BUS16.I_19")] = 0
    state = estimate(phasors)
    assert state.in_service.all()
    assert np.flatnonzero(state.bad).tolist() == [column("BUS16.I_19")]


@pytest.mark.parametrize("buses", [range(1, 40), GENERATORS])
def test_starting_from_earlier_states_finds_the_same_and_notices_a_new_outage(buses):
    model, prior = measurement_model(shipped().placement), shipped().prior
    earlier = estimate_steady(model, measured(0, buses, outage_share=0)[1], prior)
    for outages in (), ("6-7",):
        scenario, phasors = measured(0, buses, outage_share=0, outages=outages)
        state = estimate_steady(model, phasors * np.exp(2j), prior, earlier)[0]
        assert (state.in_service == scenario.in_service[0]).all()
        assert state.voltage == pytest.approx(estimate(phasors).voltage * np.exp(2j), abs=1e-3)
