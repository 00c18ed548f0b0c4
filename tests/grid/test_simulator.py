from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tsadaemon.errors import InputError
from tsadaemon.grid import simulator, sparse
from tsadaemon.grid.engine.dynamics import dynamics_of
from tsadaemon.grid.graph import islands, losable_lines
from tsadaemon.grid.loads import parse_load_mix
from tsadaemon.grid.models.zip_load import LEAST_CURRENT_PU, LOWEST_HELD
from tsadaemon.grid.placement import VOLTAGE, Placement
from tsadaemon.grid.psse import read_case, shipped_case
from tsadaemon.grid.scenarios import Ranges, draw, named_fault, own_point
from tsadaemon.grid.simulator import simulate
from tsadaemon.grid.switching import fault_line, timeline, trip_machine

SAMPLES = {
    "kundur": ("kundur-twoarea_v33.raw", "kundur-twoarea.dyr", {}, (11, 4, 0)),
    "145": ("IEEE145.raw", "IEEE145_classicGen.dyr", {}, (145, 50, 0)),
    "240": (
        "240busWECC_2018_PSS_fixedshunt.raw",
        "240busWECC_2018_PSS_mod.dyr",
        {"REGCA1": "load"},
        (243, 103, 0.18),
    ),
    "500": (
        "ACTIVSg500_rmsmallgen_pslfv23.raw",
        "tamu_500bus_detail.dyr",
        {"WSIEG1": "IEEEG1"},
        (500, 32, 1),
    ),
}


def drawn_by_loads(placement, phasors):
    """[..., bus]: the power that Kirchhoff's law leaves for each bus's load, and the bus's voltage."""
    sign = np.select([placement.kind == VOLTAGE, placement.kind == 2], [0, 1], -1)
    current = phasors @ (sign[:, None] * (placement.bus[:, None] == np.arange(39)))
    voltage = phasors[..., placement.kind == VOLTAGE]
    return voltage * current.conj(), voltage


def test_the_power_flow_finds_the_stored_solution_from_a_flat_start(case39):
    flat = np.where(case39.regulated, abs(case39.voltage), 1).astype(complex)
    assert own_point(replace(case39, voltage=flat)).voltage[0] == pytest.approx(case39.voltage, abs=2e-5)


def test_an_overloaded_case_is_refused(case39):
    with pytest.raises(InputError, match="power flow of ieee39 does not converge"):
        own_point(replace(case39, load=case39.load * 3))


@pytest.mark.parametrize("classical", [False, True])
def test_undisturbed_runs_stay_flat_on_any_operating_point(classical):
    case = shipped_case(classical)
    ranges = Ranges(offline_share=0.5, parameter_error=0.05, load_mixes=((0, 0, 0, 0), (0, 1, 0, 1)))
    points = draw(case, 32, 0, ranges)
    runs = simulate(case, replace(points, switchings=points.switchings[:, :0]), record_s=4.9)
    assert abs(runs.angles_deg - runs.angles_deg[:, :1]).max() < 0.05


@pytest.mark.parametrize("classical", [False, True])
def test_labels_survive_halving_the_step(classical):
    case = shipped_case(classical)
    faults = draw(case, 3000, 1)
    runs, finer = simulate(case, faults), simulate(case, faults, step_s=1 / 240)
    assert dynamics_of(case).step_s == 1 / 120
    assert 0.15 < runs.unstable.mean() < 0.4
    assert (runs.unstable == finer.unstable).all()
    assert np.nanpercentile(abs(runs.slip_s - finer.slip_s), 95) < 2e-3


def test_a_scenario_does_not_depend_on_its_batch(case39):
    faults = draw(case39, 600, 2)
    together, alone = simulate(case39, faults), simulate(case39, faults[550:551])
    assert together.max_spread_deg[550] == alone.max_spread_deg[0]


@pytest.mark.parametrize("shift", [0, 0.05])  # a phase shifter makes the matrix unsymmetric
def test_the_sparse_and_the_reduced_network_agree(case39, monkeypatch, shift):
    shifter = replace(case39.branches[3], tap=np.exp(1j * shift), is_line=False)
    case39 = replace(case39, branches=(*case39.branches[:3], shifter, *case39.branches[4:]))
    faults, placement = draw(case39, 40, 3, Ranges(offline_share=0.3)), Placement(case39)
    faults = replace(faults, switchings=timeline(*faults.switchings.T, trip_machine(1.0, 6)))
    reduced = simulate(case39, faults, placement, 1.2)
    monkeypatch.setattr(simulator, "_SPARSE_ENTRY_COST", 0)
    whole = simulate(case39, faults, placement, 1.2)
    assert (whole.unstable == reduced.unstable).all()
    assert 0 < abs(whole.angles_deg - reduced.angles_deg).max() < 0.01
    assert abs(whole.phasors - reduced.phasors).max() < 0.01


@pytest.mark.parametrize("loads", ["1:0:0", "0:1:0,1:0:0", "20:30:50"])
def test_the_pmus_see_loads_follow_their_model(case39, loads):
    placement, mix = Placement(case39), parse_load_mix(loads)
    fault = named_fault(case39, "16-17", 0.1).with_loads(mix)
    run = simulate(case39, fault, placement, 1.5, rate_fps=240, filter_s=1e-4)
    power, voltage = drawn_by_loads(placement, run.phasors[0, ~np.isin(np.arange(361), (120, 144))])
    v = abs(voltage / fault.voltage)
    sag = 1 / np.maximum(v, LOWEST_HELD)
    held = np.maximum(abs(voltage), LEAST_CURRENT_PU)
    per_volt = np.sqrt(1 - np.maximum(1 - 2 * held, 0) ** 2) * abs(fault.voltage) / held
    p, q = (v**2 * (1 + i * (per_volt - 1) + w * (sag**2 - 1)) for i, w in (mix[:2], mix[2:4]))
    assert v.min() < 0.2
    assert abs(power - (case39.load.real * p + 1j * case39.load.imag * q)).max() < 0.01
    assert run.before[0] == pytest.approx(run.phasors[0, 0], abs=1e-4)


@pytest.mark.parametrize("text", ["1:2", "a:b:c", "0:0:0", "1:-1:1", "1:0:0,1", "1:inf:0", "nan:1:1"])
def test_a_bad_load_model_is_refused(text):
    with pytest.raises(InputError, match="three shares"):
        parse_load_mix(text)


def test_the_filter_smears_a_step_over_two_cycles_about_its_instant(case39):
    fault = named_fault(case39, "16-17", 0.2, 0)
    voltage = abs(simulate(case39, fault, Placement(case39, [16]), 0.55, rate_fps=120).phasors[0, :, 0])
    assert voltage[57:64] / voltage[0] == pytest.approx([1, 1, 0.875, 0.5, 0.125, 0, 0], abs=2e-3)


def test_a_position_is_measured_from_the_bus_named_first(case39):
    one, other = (named_fault(case39, name, 0.1, at) for name, at in (("28-29", 0.25), ("29-28", 0.75)))
    assert one.switchings.tobytes() == other.switchings.tobytes()


def test_a_branch_with_a_negligible_fault_is_the_branch(case39):
    transformer = case39.find_branch("6-31")
    assert case39.branches[transformer].tap != 1
    faulted = fault_line(case39, 0, transformer, 0.3, 1e9)["y"]
    assert faulted == pytest.approx(case39.admittances[transformer].ravel())


def test_losable_lines_are_those_that_leave_one_piece(case39):
    branches = np.arange(len(case39.branches))
    whole = [k for k in branches[1:] if not islands(case39, (branches != k) & (branches != 0)).any()]
    assert losable_lines(case39, frozenset({0})).tolist() == [k for k in whole if case39.branches[k].is_line]


@given(st.integers(0, 10_000))
def test_the_sparse_factors_solve_what_numpy_solves(seed):
    rng = np.random.default_rng(seed)
    pairs = rng.integers(0, 12, (20, 2)).tolist()
    pattern, place = sparse.analyse(12, pairs)
    dense, flat = np.eye(12) * 50j, np.zeros(pattern.size, complex)
    for a, b in pairs:
        dense[a, b] += complex(*rng.normal(size=2))
    for (a, b), at in place.items():
        flat[at] = dense[a, b]
    sides = rng.normal(size=(12, 3)).astype(complex)
    solution = np.linalg.solve(dense, sides)
    sparse.factor(pattern, flat)
    sparse.solve(pattern, flat, sides)
    assert sides == pytest.approx(solution)


@pytest.mark.parametrize("name", SAMPLES)
def test_real_grids_run(shared, name):
    raw, dyr, simplify, size = SAMPLES[name]
    case = read_case(shared / "samples/grids" / raw, shared / "samples/grids" / dyr, simplify)
    assert (len(case.voltage), len(case.machines), round(case.simplified_share, 2)) == size
    angles = simulate(case, own_point(case), record_s=4.9).angles_deg[0]
    assert np.ptp(angles - angles[0], axis=1).max() < 0.01
    faults = draw(case, 64, 0, Ranges(duration_s=(0.05, 0.9)))
    runs, finer = simulate(case, faults), simulate(case, faults, step_s=dynamics_of(case).step_s / 2)
    assert 0 < runs.unstable.sum() < 64
    assert (runs.unstable == finer.unstable).all()
