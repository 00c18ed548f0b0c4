"""Slips across a tie so weak that the machines' own voltages stay near normal."""

from pathlib import Path

import numpy as np
import pytest

from tsadaemon.detection.out_of_step import OutOfStepDetector
from tsadaemon.frames.recording import NS
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.pmu import EPOCH_NS, report
from tsadaemon.grid.psse import read_case
from tsadaemon.grid.scenarios import line_fault
from tsadaemon.grid.sequences import as_sequence
from tsadaemon.grid.simulator import simulate
from tsadaemon.stream.ring import Ring

VALIDATION = Path(__file__).parents[1] / "grid" / "validation"


@pytest.fixture(scope="module")
def placement(tmp_path_factory):
    raw = tmp_path_factory.mktemp("grid") / "weak.raw"
    text = (VALIDATION / "two_machines.raw").read_text().replace("0.03,0.4,0.05", "0.03,3.0,0.0")
    raw.write_text(text.replace("10.0,2.0,0", "45.0,2.0,0"))
    return Placement(read_case(raw, VALIDATION / "GENCLS.dyr"), (1, 4))


def first_slip(placement, recording, following):
    ring = Ring(placement.layout, 10.0)
    ring.extend(recording)
    return OutOfStepDetector(ring, placement).advance(ring.newest_ns, following, fault_on=False)


@pytest.mark.parametrize("following", [False, True])
def test_a_slip_shows_in_the_beat_of_voltages_that_never_dip_far(placement, following):
    case = placement.case
    opening = as_sequence(case, line_fault(case, case.find_branch("2-3:1"), 0.1), "line-switching")
    runs = simulate(case, opening, placement, 8.0)
    assert abs(runs.phasors[0][:, placement.layout.is_voltage]).min() > 0.8
    slip = first_slip(placement, report(placement, runs.phasors[0], np.random.default_rng(0)), following)
    assert slip.machines == [1]
    assert (slip.apart_ns - EPOCH_NS) / NS == pytest.approx(runs.slip_s[0], abs=0.15)


@pytest.mark.parametrize(("swing_hz", "is_slip"), [(0.3, False), (1.0, True), (2.5, False)])
def test_voltages_that_swing_at_another_pace_than_the_angles_turn_show_no_slip(placement, swing_hz, is_slip):
    t_s = np.arange(480)[:, None] / 60
    steady = simulate(placement.case, line_fault(placement.case, 0, 0.1), placement).before
    turning = np.exp(2j * np.pi * t_s * (placement.layout.pmu_of == 0))
    phasors = steady * turning * (1 + 0.05 * np.cos(2 * np.pi * swing_hz * t_s))
    slip = first_slip(placement, report(placement, phasors, np.random.default_rng(0)), following=True)
    assert (slip is not None) == is_slip
