from dataclasses import replace

import numpy as np
import pytest

from tsadaemon.frames.degrade import Degradation
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.psse import shipped_case
from tsadaemon.grid.simulator import simulate
from tsadaemon.studies import fl_cnn
from tsadaemon.studies.active_transfer import study as active_transfer
from tsadaemon.studies.common import faults
from tsadaemon.studies.compare import windows
from tsadaemon.studies.ddpm import images
from tsadaemon.studies.ddpm import study as ddpm
from tsadaemon.studies.de_elm import features
from tsadaemon.studies.de_elm import study as de_elm
from tsadaemon.studies.stgcn import inputs, sampling


@pytest.fixture(scope="module")
def fault(case39):
    """On 16-17 at the case's own load, for 80 ms."""
    return faults.every_fault(case39, faults.at_levels(case39, [1.0]), case39.find_branch("16-17"), 0.5, 0.08)


def test_the_grids_of_faults_have_the_papers_counts(case39):
    assert len(active_transfer.source_faults(case39)) == 15_300
    names = ("6-11 out", "4-14 and 10-11 out", "extreme loads")
    assert [len(active_transfer.target_faults(case39, name, 1)[0]) for name in names] == [4455, 4320, 4080]
    assert len(ddpm.scenarios(case39)) == 11_400
    assert len(de_elm.scenarios(case39)) == 1200


def test_fl_cnn_faults_are_distinct_and_have_the_classes_asked_for():
    case = shipped_case(classical=True)
    chosen = fl_cnn.scenarios(case, 300, 100)
    assert simulate(case, chosen).unstable.tolist() == [False] * 300 + [True] * 100
    assert len(set(zip(chosen.level, chosen.line, chosen.position, chosen.clear_s, strict=True))) == 400


@pytest.mark.parametrize(
    ("describe", "shape"),
    [
        (fl_cnn.describe, (32, 146)),
        (active_transfer.describe, (32, 190)),
        (images.describe, (32, 68)),
        (inputs.describe, (32, 39 * 6)),
        (features.describe, (1, 23)),
    ],
)
def test_inputs_have_the_papers_channels(case39, fault, describe, shape):
    assert faults.record(case39, fault, describe, 32).inputs.shape == (1, *shape)


def test_a_window_shows_sharp_switchings_and_ends_100_ms_after_clearing(case39, fault):
    voltage = faults.record(case39, fault, lambda signals: abs(signals.voltage), 20).inputs[0, :, 15]
    assert voltage[:2] == pytest.approx(abs(fault.voltage[0, 15]), abs=1e-4)
    assert (voltage[2:10] < 0.45).all()
    assert (voltage[10:] > 0.85).all()


def test_before_the_fault_the_signals_are_the_power_flow(case39, fault):
    def first(describe):
        return faults.record(case39, fault, describe, 20).inputs[0, 0]

    assert first(lambda signals: signals.load_power) == pytest.approx(fault.load[0], abs=2e-3)
    assert first(lambda signals: signals.machine_power) == pytest.approx(fault.generation[0], abs=2e-3)


def test_a_split_shares_no_fault_and_keeps_the_classes_in_proportion():
    unstable = np.arange(1000) < 250
    train, test = faults.split(unstable, 0.2)
    assert sorted([*train, *test]) == list(range(1000))
    assert (len(test), unstable[test].sum()) == (200, 50)


def test_the_de_elm_line_stays_in_service(case39):
    one = de_elm.scenarios(case39)[:1]
    flow = faults.record(case39, one, lambda signals: abs(signals.branch_currents[0]), 1).inputs
    assert flow[0, 0, one.line[0]] > 0.1


def test_stgcn_faults_keep_the_limits_and_their_graphs_follow_the_switchings(case39):
    drawn = sampling.scenarios(case39, 200, 0)
    assert abs(drawn.voltage).min() > 0.9 and abs(drawn.voltage).max() < 1.1
    assert (drawn.generation.real >= 0).all()
    assert set((~drawn.in_service).sum(1)) <= {0, 1}
    before, during, after = inputs.graphs(case39, drawn).swapaxes(0, 1)
    own = np.arange(200), drawn.line
    assert ((before[:, :46] > 0) == drawn.in_service).all()
    assert (during[own] < before[own]).all()
    assert not after[own].any()
    assert np.isfinite(during.astype(np.float16)).all()


def test_the_comparison_reads_nothing_after_the_window_and_nothing_of_the_angle_reference(case39):
    clean, _ = next(windows.field_faults(Placement(case39), 40, 0))
    assert (clean.t_s[:, -1] >= 0.1).all() and (clean.t_s[:, -2] < 0.1).all()
    assert not clean.faulted[:, :2].any()
    turned = replace(clean, phasors=clean.phasors * np.complex64(np.exp(2j)))
    assert np.allclose(fl_cnn.describe(turned.signals), fl_cnn.describe(clean.signals), atol=2e-3)


def test_lost_frames_are_held_and_silent_pmus_stay_missing(case39):
    clean, _ = next(windows.field_faults(Placement(case39), 4, 0))
    kinds = [Degradation(packet_loss=0.3), Degradation(missing_pmus=6)]
    voltage = windows.degraded(clean, kinds, np.random.default_rng(0)).signals.voltage
    assert np.isnan(voltage).any(1).sum(1).tolist() == [0, 6, 0, 6]
