import numpy as np
import pytest

from tsadaemon.assess.message import DisturbanceEntry
from tsadaemon.grading.grade import _named
from tsadaemon.grading.truth import true_disturbances
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.scenarios import FIELD, Scenarios, draw, line_fault
from tsadaemon.grid.sequences import SURPRISES, as_sequence
from tsadaemon.grid.simulator import simulate
from tsadaemon.grid.surprises import with_controls_off


def sequence(case, name):
    return as_sequence(case, line_fault(case, case.find_branch("3-4"), 0.1), name)


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("line-fault", "fault branch-open"),
        ("ends-apart", "fault branch-open"),
        ("reclose", "fault branch-open branch-close fault branch-open"),
        ("good-reclose", "fault branch-open branch-close"),
        ("bus-fault", "fault"),
        ("line-switching", "branch-open"),
        ("load-step", ""),
        ("two-lines", "fault branch-open branch-open"),
        ("load-loss", "fault load-loss branch-open"),
    ],
)
def test_a_sequence_lists_its_disturbances(case39, name, kinds):
    found = true_disturbances(case39, sequence(case39, name), 0)
    assert [one.kind for one in found] == kinds.split()
    assert not any(one.is_on for one in found)


def test_joined_scenarios_run_as_they_did_apart(case39):
    parts = [
        rework(case39, draw(case39, 4, 1, stressed(FIELD)), np.random.default_rng([1, 1]))
        for stressed, rework in SURPRISES.values()
    ]
    joined = Scenarios.joined(parts)
    apart = np.concatenate([simulate(case39, part).max_spread_deg for part in parts])
    assert np.minimum(simulate(case39, joined).max_spread_deg, 360) == pytest.approx(
        np.minimum(apart, 360), abs=0.5
    )
    assert true_disturbances(case39, joined, 0) == true_disturbances(case39, parts[0], 0)


def test_a_fixed_field_lets_the_terminal_voltage_sink(case39):
    fault, placement = line_fault(case39, case39.find_branch("26-28"), 0.05), Placement(case39, [38])
    is_38 = case39.bus_numbers[case39.machine_buses][None] == 38
    regulated, manual = (
        abs(simulate(case39, scenario, placement, 5.0).phasors[0, -1, 0])
        for scenario in (fault, with_controls_off(case39, fault, is_38, is_38))
    )
    assert manual < regulated - 0.03


def test_naming_needs_every_disturbance_and_no_other(case39):
    true = true_disturbances(case39, sequence(case39, "two-lines"), 0)
    said = [DisturbanceEntry.of(one) for one in true]
    assert _named(said[::-1], true)
    assert not _named(said[:2], true)
    assert not _named(said, true[:2])
    assert not _named([*said, DisturbanceEntry("load-loss", said[0].time, [4])], true)
