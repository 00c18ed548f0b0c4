"""Inverter plants: each limit and branch against the block diagrams, worked by hand, and in a grid."""

from dataclasses import replace

import numpy as np
import pytest

from tests.grid.validation.cases import CASES
from tsadaemon.errors import InputError
from tsadaemon.grid.case import Device
from tsadaemon.grid.engine import integrate
from tsadaemon.grid.engine.dynamics import Dynamics
from tsadaemon.grid.models import MODELS
from tsadaemon.grid.psse import read_case
from tsadaemon.grid.scenarios import Ranges, draw, named_fault, own_point
from tsadaemon.grid.scripted import with_switchings
from tsadaemon.grid.signals_table import signals_of
from tsadaemon.grid.simulator import simulate
from tsadaemon.stability.playback import NO_SOURCES

FILES = CASES["inverters"][0]
STEP_S = 0.002
PLANT_CONTROL = {"tfltr": 0.02, "tfv": 0.05, "emax": 1, "emin": -1, "qmax": 0.5, "qmin": -0.5, "tp": 0.02}
PLANT_CONTROL |= {"femax": 9, "femin": -9, "pmax": 1, "tg": 0.02}


@pytest.fixture(scope="module")
def case():
    return read_case(*FILES)


def changed(case, **models):
    """The case with other values, or other models, in the plant at bus 34."""
    plant = case.machines[4]
    filed = {
        d.model: dict(zip(MODELS[d.model].parameters.split(), d.values, strict=True)) for d in plant.devices
    }
    if "REECB1" in models:
        filed["REECB1"] = filed.pop("REECA1")
    named = {model: filed.get(model, {}) | models.get(model, {}) for model in filed | models}
    devices = [Device(m, tuple(named[m].get(k, 0) for k in MODELS[m].parameters.split())) for m in named]
    return replace(
        case, machines=(*case.machines[:4], replace(plant, devices=tuple(devices)), *case.machines[5:])
    )


def played(case, steps, hz=0.0, **models):
    """Its (ip, iq) at a time, from 0.8 + j0.1 at 1 pu, as its voltage takes the {time: size} steps."""
    case = changed(case, **models)
    dynamics = Dynamics(replace(case, machines=case.machines[4:5]))
    plant = dynamics.start(np.ones((1, 1), complex), np.array([[0.8 - 0.1j]]) * dynamics.ratings)
    times = np.arange(0, 3, STEP_S)
    size = np.array([1.0, *steps.values()])[np.searchsorted(list(steps), times + 1e-9)]
    voltage = (size * np.exp(2j * np.pi * hz * times)).astype(np.complex64)
    trace = np.empty((1, len(times), 1, 3), np.float32)
    integrate.play(
        plant.table, plant.memory, plant.terminals, voltage[:, None, None], np.diff(times), trace, NO_SOURCES
    )
    current = (trace[0, :, 0, 0] + 1j * trace[0, :, 0, 1] - voltage) * plant.sources[0, 0] / dynamics.ratings
    aligned = current * size / voltage
    return lambda t: (aligned[round(t / STEP_S)].real, -aligned[round(t / STEP_S)].imag)


def close(*values):
    return pytest.approx(values, abs=0.012)


def test_in_a_dip_reactive_current_comes_first_and_active_current_gets_the_rest(case):
    at = played(case, {0.1: 0.6}, REGCA1={"lvplsw": 0, "lvpnt1": 0.4, "lvpnt0": 0.1})
    iq = 0.1 + 2 * (0.4 - 0.05)
    assert at(0.05) == close(0.8, 0.1)
    assert at(0.6) == close(np.sqrt(1.3**2 - iq**2), iq)


def test_with_priority_to_active_current_reactive_current_gets_the_rest(case):
    at = played(case, {0.1: 0.65}, REGCA1={"lvplsw": 0, "lvpnt1": 0.5}, REECA1={"pqflag": 1})
    assert at(0.6) == close(0.8 / 0.65, np.sqrt(1.3**2 - (0.8 / 0.65) ** 2))


def test_low_voltage_takes_active_current_away_and_it_returns_at_its_ramp_rate(case):
    at = played(case, {0.1: 0.6, 1.0: 1.0}, REGCA1={"rrpwr": 0.5})
    limit = 1.22 * (0.6 - 0.4) / (0.9 - 0.4)
    assert at(0.6)[0] == pytest.approx(limit * (0.6 - 0.4) / (0.8 - 0.4), abs=0.005)
    assert at(1.4)[0] == pytest.approx(limit + 0.5 * 0.4, abs=0.005)
    assert at(2.5) == close(0.8, 0.1)


def test_high_voltage_makes_the_converter_absorb_down_to_its_limit(case):
    quiet = {"kqv": 0}
    assert played(case, {0.1: 1.3}, REECA1=quiet)(0.6)[1] == pytest.approx(0.1 - 0.7 * 0.1, abs=0.005)
    assert played(case, {0.1: 1.3}, REECA1=quiet, REGCA1={"khv": 50})(0.6)[1] == pytest.approx(
        -1.3, abs=0.005
    )


def test_momentary_cessation_stops_both_currents_and_may_outlast_the_dip(case):
    table = {"vq1": 0.88, "iq1": 0, "vq2": 0.89, "iq2": 1.3, "vq3": 0, "iq3": 0}
    table |= {name.replace("q", "p"): value for name, value in table.items()}
    at = played(case, {0.1: 0.85, 0.5: 1.0}, REECA1=table | {"thld2": 0.5})
    assert at(0.45) == close(0, 0)
    assert at(0.95) == close(0, 0.1)
    assert at(1.3) == close(0.8, 0.1)


@pytest.mark.parametrize(("hold_s", "added"), [(0, 0), (0.5, 0.3), (-0.5, 2 * (0.08 - 0.05))])
def test_after_a_dip_the_added_current_ends_is_frozen_or_goes_on(case, hold_s, added):
    at = played(case, {0.1: 0.7, 0.3: 0.92}, REECA1={"iq_hold_s": hold_s, "iqfrz": 0.3})
    assert at(0.7)[1] == pytest.approx(0.1 / 0.92 + added, abs=0.005)
    assert at(1.2)[1] == pytest.approx(0.1 / 0.92, abs=0.005)


def test_the_solar_control_supports_the_voltage_outside_a_dip_too(case):
    assert played(case, {0.1: 0.92}, REECB1={})(1)[1] == pytest.approx(0.1 / 0.92 + 2 * 0.03, abs=0.005)


def test_local_voltage_control_integrates_the_error_except_in_a_dip(case):
    control = {"qflag": 1, "vflag": 0, "kvp": 1, "kvi": 4, "kqv": 0}
    assert played(case, {0.1: 0.95}, REECA1=control)(1.1)[1] == pytest.approx(
        0.1 + 0.05 + 4 * 0.05, abs=0.012
    )
    assert played(case, {0.1: 0.85}, REECA1=control)(1.1)[1] == pytest.approx(0.1 + 0.15, abs=0.005)


def test_coordinated_control_brings_the_reactive_power_back(case):
    control = {"qflag": 1, "vflag": 1, "kqp": 0.5, "kqi": 2, "kvp": 1, "kvi": 20}
    at = played(case, {0.1: 0.95}, REECA1=control)
    assert at(0.25)[1] > 0.13
    assert at(2.9)[1] == pytest.approx(0.1 / 0.95, abs=0.003)


def test_the_plant_control_follows_its_droop_and_the_power_factor_follows_it(case):
    droop = PLANT_CONTROL | {"fflag": 1, "kig": 4, "ddn": 20, "fdbd1": -0.001, "fdbd2": 0.001}
    less = 20 * (0.6 / 60 - 0.001)
    at = played(case, {}, hz=0.6, REPCA1=droop, REECA1={"pfflag": 1})
    assert at(2.9) == close(0.8 - less, (0.8 - less) / 8)
    assert played(case, {}, hz=-0.6, REPCA1=droop)(2.9) == close(0.8, 0.1)  # DUP = 0: it has no headroom


@pytest.mark.parametrize(
    ("values", "q"),
    [
        ({}, 0.1 + 2 * 0.05),
        ({"dbd1": -0.02, "dbd2": 0.02}, 0.1 + 2 * 0.03),
        ({"emax": 0.01}, 0.1 + 2 * 0.01),
        ({"ki": 50}, 0.5),
        ({"ki": 50, "vfrz": 0.96}, 0.1 + 2 * 0.05),
        ({"kc": 0.5}, 0.1 + 2 * 0.05 / (1 + 2 * 0.5)),
        ({"vcflag": 1, "line_x": 0.001}, 0.1 + 2 * 0.05),
    ],
    ids=str,
)
def test_the_plant_control_regulates_the_voltage(case, values, q):
    at = played(case, {0.1: 0.95}, REPCA1=PLANT_CONTROL | {"refflag": 1, "kp": 2} | values)
    assert at(2)[1] * 0.95 == pytest.approx(q, abs=0.005)


def test_the_plant_control_holds_the_reactive_power_in_a_branch(case):
    watching = PLANT_CONTROL | {"from_bus": 20, "to_bus": 34, "remote_bus": 20, "ki": -3, "qmax": 1}
    case = changed(case, REPCA1=watching)
    run = signals_of(case, with_switchings(case, own_point(case), ["16-17@0.1"], []), 12)
    near, far = (run[f"BUS{n}.v"] * np.exp(1j * np.radians(run[f"BUS{n}.deg"])) for n in (20, 34))
    branch = case.find_branch("20-34")
    end = int(case.branch_buses(branch)[1] == 20)
    q = (near * (case.admittances[branch, end, [end, 1 - end]] @ [near, far]).conj()).imag
    assert abs(q - q[0]).max() > 0.005 > 10 * abs(q[-1] - q[0])


def test_undisturbed_runs_stay_flat(case):
    case = changed(case, REPCA1=PLANT_CONTROL | {"refflag": 1, "kp": 2, "ki": 5, "remote_bus": 20})
    points = draw(case, 3, 0, Ranges(offline_share=0.5, parameter_error=0.05))
    for point in (points[k : k + 1] for k in range(3)):
        run = signals_of(case, replace(point, switchings=point.switchings[:, :0]), 2)
        assert max(np.ptp(values) for name, values in run.items() if name[-2:] in (".v", ".p", ".q")) < 1e-3


@pytest.mark.parametrize("line", ["20-34", "19-20", "23-36"])
def test_a_fault_at_the_terminals_converges_and_a_plant_left_alone_trips(case, line):
    fault = named_fault(case, line, 0.1, 0.999)
    run, plant = signals_of(case, fault, 1), line.replace("19-20", "-34")[-2:]
    assert abs(run[f"GEN{plant}.p"][105:118]).max() < 0.1
    assert run[f"GEN{plant}.p"][-1] == 0
    assert not simulate(case, fault).unstable[0]


def test_inverters_take_no_part_in_the_spread_and_labels_survive_halving_the_step(case):
    faults = draw(case, 400, 2)
    runs, finer = simulate(case, faults), simulate(case, faults, step_s=1 / 240)
    assert 0.1 < runs.unstable.mean() < 0.4
    assert (runs.unstable == finer.unstable).all()
    assert not runs.ahead[:, ~case.has_rotor].any()


def test_a_fast_voltage_control_shortens_the_step_until_it_is_stable(case):
    case = changed(case, REECA1={"qflag": 1, "kvp": 40, "kvi": 5})

    def drift_deg(step_s):
        return np.ptp(simulate(case, own_point(case), record_s=4, step_s=step_s).angles_deg, axis=1).max()

    assert drift_deg(None) < 0.05 < drift_deg(1 / 120)


def test_a_control_of_the_other_kind_of_plant_is_refused(tmp_path):
    dyr = tmp_path / "mixed.dyr"
    dyr.write_text(FILES[1].read_text() + "34 'SEXS' 1 0.1 10 100 0.05 -4 5 /\n")
    with pytest.raises(InputError, match="SEXS is no control for a REGCA1 plant"):
        read_case(FILES[0], dyr)


@pytest.mark.parametrize(
    ("dyr", "results", "columns"),
    [
        ("DEFAULT_FLAG", "DEFAULT_FLAGS", ["GEN103.p", "GEN103.q", "BUS103.v"]),
        ("NOFREQFLAG_with_REF_FLAG", "NOFREQ_REF_FLAG", ["BUS103.deg", "BUS103.v"]),
    ],
)
def test_a_solar_plant_follows_psse(shared, dyr, results, columns):
    folder = shared / "samples/psse/RENA"
    case = read_case(folder / "ThreeBusRenewable.raw", folder / f"ThreeBus_REN_A_{dyr}.dyr")
    times, *theirs = np.genfromtxt(folder / f"TEST_RENA_{results}.csv", delimiter=",", skip_header=1).T
    ours = signals_of(case, with_switchings(case, own_point(case), ["101-103@1"], []), times[-1])
    for name, values in zip(columns, theirs, strict=False):
        errors = abs(np.interp(times, ours["time"], ours[name]) - values)[abs(times - 1) > 0.04]
        assert errors.max() < 0.02 * np.ptp(values)
