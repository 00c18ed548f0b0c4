"""Public grids run as they come: nothing is simplified but units that have no record."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.peers.ask_andes import shipped_with_andes
from benchmarks.report import PEER_PYTHON
from tsadaemon.grid.engine.dynamics import dynamics_of
from tsadaemon.grid.placement import VOLTAGE
from tsadaemon.grid.psse import read_case
from tsadaemon.grid.scenarios import Ranges, Scenarios, draw, own_point
from tsadaemon.grid.simulator import simulate

SAMPLES = {
    "ACTIVSg2000": ("ACTIVSg2000", "ACTIVSg2000"),
    "ACTIVSg2000_inverters": ("ACTIVSg2000_inverters", "ACTIVSg2000_inverters"),
    "WECC 240": ("240busWECC_2018_PSS_fixedshunt", "240busWECC_2018_PSS_mod"),
    "sd133": ("sd133", "sd133"),
    "300 buses": ("300bus_composite", "300bus_composite"),
}
OF_ANDES = {
    "Nordic44": ("nordic44/N44_BC", "nordic44/N44_BC"),
    "NPCC": ("npcc/npcc", "npcc/npcc_full"),
    "WECC 179": ("wecc/wecc", "wecc/wecc_full"),
    "14 buses": ("ieee14/ieee14_ieeevc", "ieee14/ieee14_ieeevc"),
}
# Near the stored load, where every one of them has a power flow; and long faults, so that some slip.
FAULTS = Ranges(load_level=(0.97, 1.0), scatter=0.02, duration_s=(0.05, 0.6))


@pytest.fixture(scope="module", params=SAMPLES | OF_ANDES)
def case(request):
    if request.param in SAMPLES:
        folder = request.getfixturevalue("shared") / "samples/grids"
    elif Path(PEER_PYTHON).exists():
        folder = shipped_with_andes()
    else:
        pytest.skip("ANDES is not installed: set PEER_PYTHON")
    raw, dyr = (SAMPLES | OF_ANDES)[request.param]
    return read_case(folder / f"{raw}.raw", folder / f"{dyr}.dyr", {"MISSING": "load"})


@pytest.fixture(scope="module")
def faults(case):
    return draw(case, 32, 0, FAULTS)


def test_undisturbed_runs_stay_flat(case, faults):
    points = Scenarios.joined([own_point(case), replace(faults[:3], switchings=faults.switchings[:3, :0])])
    buses = np.zeros((len(case.load), 4), np.int64)
    buses[:, 0], buses[:, 1] = VOLTAGE, np.arange(len(buses))
    runs = simulate(case, points, buses, 5, rate_fps=4, detailed=True)
    assert abs(abs(runs.phasors) - abs(points.voltage[:, None])).max() < 0.001
    assert np.ptp(runs.details[:, :, case.has_rotor], axis=1).max() < 0.001  # speeds and field voltages


def test_labels_survive_halving_the_step(case, faults):
    runs, finer = simulate(case, faults), simulate(case, faults, step_s=dynamics_of(case).step_s / 2)
    assert not runs.unstable.all()
    assert (runs.unstable == finer.unstable).all()
    assert abs(runs.max_spread_deg - finer.max_spread_deg)[~runs.unstable].max() < 3
