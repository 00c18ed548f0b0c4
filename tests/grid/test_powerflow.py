from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.grid.small_case import imbalance
from tsadaemon.grid.case import Branch
from tsadaemon.grid.powerflow import solve_power_flows
from tsadaemon.grid.scenarios import own_point


def solved(case, *levels):
    level = np.array(levels)[:, None]
    everything = (np.ones((len(levels), len(items)), bool) for items in (case.branches, case.machines))
    return solve_power_flows(case, case.load * level, case.dispatch * level, *everything)


def assert_balanced(case, flows, level):
    machines = tuple(
        replace(m, power=power) for m, power in zip(case.machines, flows.generation[0], strict=True)
    )
    point = replace(case, voltage=flows.voltage[0], load=case.load * level, machines=machines)
    assert flows.converged[0]
    assert abs(imbalance(point)).max() < 1e-5


def with_room(case, room):
    limits = [(m.power.imag - pu, m.power.imag + pu) for m, pu in zip(case.machines, room, strict=True)]
    return replace(
        case,
        machines=tuple(replace(m, reactive_limits=x) for m, x in zip(case.machines, limits, strict=True)),
    )


@given(st.floats(0.9, 1.1), st.lists(st.floats(0.1, 2), min_size=10, max_size=10))
def test_a_machine_holds_its_voltage_or_stands_at_the_limit_that_explains_why_not(case39, level, room):
    case = with_room(case39, room)
    flows = solved(case, level)
    assume(flows.converged[0])
    assert_balanced(case, flows, level)
    short = (abs(case.voltage) - abs(flows.voltage[0]))[case.machine_buses]
    for machine, q, sag in zip(case.machines, flows.generation[0].imag, short, strict=True):
        low, high = machine.reactive_limits
        if abs(sag) > 0.005:
            assert q == pytest.approx(high if sag > 0 else low, abs=1e-5)
        assert abs(sag) < 1e-6 or min(q - low, high - q) < 1e-5
        assert machine.bus == case.slack or low - 1e-5 <= q <= high + 1e-5


def test_limits_bind_in_both_directions(case39):
    case = with_room(case39, [0.1, 9] * 5)
    flows = solved(case, 0.85, 1.1)
    assert flows.converged.all()
    light, heavy = (abs(flows.voltage) - abs(case.voltage))[:, case.machine_buses]
    assert light.max() > 0.005
    assert heavy.min() < -0.005


def test_the_file_s_own_point_stays_though_it_is_beyond_the_limits(case39):
    case = replace(case39, machines=tuple(replace(m, reactive_limits=(0.0, 0.1)) for m in case39.machines))
    assert own_point(case).generation == pytest.approx(own_point(case39).generation, abs=1e-9)


def test_machines_at_one_bus_each_keep_their_own_limit(case39):
    half = replace(case39.machines[2], power=case39.machines[2].power / 2)
    tight = replace(half, id="2", reactive_limits=(0.0, half.power.imag + 0.01))
    case = replace(case39, machines=(*case39.machines[:2], half, *case39.machines[3:], tight))
    flows = solved(case, 1.15)
    assert_balanced(case, flows, 1.15)
    assert flows.generation[0, -1].imag == pytest.approx(tight.reactive_limits[1])
    assert flows.voltage == pytest.approx(solved(case39, 1.15).voltage)


def test_a_series_capacitor_that_leaves_a_zero_pivot(case39, monkeypatch):
    """At the middle bus the two reactances cancel, so its power does not depend on its own angle."""
    slack, far = (
        replace(machine, bus=bus, power=0j) for machine, bus in zip(case39.machines, (1, 3), strict=False)
    )
    branches = [(0, 1, 0.2j), (0, 2, -0.2j), (1, 2, 0.1j), (2, 3, 0.1j), (1, 3, 0.1j)]
    case = replace(
        case39,
        bus_numbers=np.arange(1, 5),
        voltage=np.ones(4, complex),
        regulated=np.array([False, True, False, True]),
        slack=1,
        load=np.array([0.1, 0, 0.5 + 0.1j, 0]),
        shunt=np.zeros(4, complex),
        branches=tuple(Branch(a, b, "1", z) for a, b, z in branches),
        machines=(slack, far),
    )
    assert_balanced(case, solved(case, 1.0), 1.0)
    monkeypatch.setattr("tsadaemon.grid.newton._pivoted", lambda *_: False)
    assert not solved(case, 1.0).converged[0]


def test_a_collapsed_solution_is_not_converged(case39):
    """From a start that is far off, Newton's method finds the lower half of the nose curve."""
    case = replace(
        case39,
        bus_numbers=np.arange(1, 3),
        voltage=np.array([1, 0.45 * np.exp(-1.3j)]),
        regulated=np.array([True, False]),
        slack=0,
        load=np.array([0, 2 + 0j]),
        shunt=np.zeros(2, complex),
        branches=(Branch(0, 1, "1", 0.1j),),
        machines=(replace(case39.machines[0], bus=0),),
    )
    flows = solved(case, 1.0)
    assert abs(flows.voltage[0, 1]) == pytest.approx(0.204, abs=1e-3)
    assert not flows.converged[0]
