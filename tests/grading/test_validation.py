"""Playback names each planted error, and nobody else."""

from collections import Counter

import numpy as np
import pytest

from tests.grading.planted import events, with_inverters
from tsadaemon.frames.degrade import Degradation, degrade
from tsadaemon.frames.recording import MISSING
from tsadaemon.grid import pmu
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.psse import shipped_case
from tsadaemon.stability.terminal_records import terminal_records
from tsadaemon.stability.validation import check_plants


def checked(placement, recorded):
    for recording, span_ns in recorded:
        records = terminal_records(placement, recording.in_layout(placement.layout), *span_ns)
        yield from zip(map(int, records.case.machine_names), check_plants(records), strict=True)


def findings(placement, recorded):
    return Counter((bus, check.finding) for bus, check in checked(placement, recorded) if check.finding)


def test_each_planted_error_is_named_at_its_own_plant(case39):
    planted = events(4, manual=[38], no_stabiliser=[32], factors={(35, "h"): 1.5, (33, "xd1"): 1.7})
    checks = list(checked(Placement(case39), planted))
    found = Counter((bus, check.finding) for bus, check in checks if check.finding)
    assert found.keys() == {(38, "regulator"), (32, "stabiliser"), (35, "inertia"), (33, "misfit")}
    assert min(found.values()) >= 3
    ratios = [check.inertia_ratio for bus, check in checks if bus == 35 and check.inertia_ratio]
    assert ratios == pytest.approx([1.5] * len(ratios), rel=0.1)


def test_an_inverter_is_told_from_a_machine_and_from_a_light_rotor(case39):
    inverters = with_inverters()
    planted = events(3, case=inverters, factors={(38, "h"): 0.45})
    wrong = {(34, "inverter"), (36, "inverter"), (37, "inverter"), (38, "inertia")}
    assert findings(Placement(case39), planted).keys() == wrong
    assert findings(Placement(inverters), planted).keys() == {(38, "inertia")}


def test_a_classical_machine_has_only_its_inertia_to_be_wrong():
    classical = shipped_case(classical=True)
    planted = events(3, case=classical, factors={(35, "h"): 1.5})
    assert findings(Placement(classical), planted).keys() == {(35, "inertia")}


def test_a_pmu_beyond_the_step_up_transformer_will_do(case39):
    checks = list(checked(Placement(case39, [16, 29]), events(3, manual=[38])))
    assert {(bus, check.finding) for bus, check in checks if check.tested} == {(38, "regulator")}


@pytest.mark.parametrize(
    "sequence", ["line-fault", "line-switching", "unit-trip", "reclose", "stuck-breaker"]
)
def test_good_files_are_not_blamed_for_noise_lost_frames_or_a_dying_pmu(case39, sequence):
    rng, recorded = np.random.default_rng(0), []
    for recording, span_ns in events(4, 1, sequence=sequence):
        for _ in range(3):  # twice the usual errors
            recording.phasors = pmu.with_errors(recording.phasors, rng)
        recording.phasors[150:, recording.layout.pmu_of == 33] = MISSING
        recorded.append((degrade(recording, Degradation(packet_loss=0.05), rng), span_ns))
    checks = [check for _, check in checked(Placement(case39), recorded)]
    assert any(check.tested for check in checks)
    assert not [check.finding for check in checks if check.finding]


@pytest.mark.parametrize(
    ("channels", "rows", "factor"),
    [
        (["V", "I_GEN"], slice(120, 124), -1),
        (["V", "I_GEN"], slice(150, None), np.exp(0.05j)),
        (["V"], slice(150, 156), 0.5),
        (["I_GEN"], slice(150, 156), 0.5),
    ],
)
def test_a_plant_is_not_blamed_for_its_pmus_glitch(case39, channels, rows, factor):
    recorded = events(2, 2)
    for recording, _ in recorded:
        recording.phasors[rows, [recording.layout.column["BUS35", name] for name in channels]] *= factor
    assert not findings(Placement(case39), recorded)
