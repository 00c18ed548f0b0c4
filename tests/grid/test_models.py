from dataclasses import replace

import numpy as np
import pytest

from tests.grid.validation.cases import CASES, FILES, HERE, IN_ANDES, KEPT_FRAMES, RAW, expected, faults_of
from tsadaemon.errors import InputError
from tsadaemon.grid.engine.dynamics import dynamics_of
from tsadaemon.grid.models import MODELS
from tsadaemon.grid.psse import read_case
from tsadaemon.grid.scenarios import named_fault, own_point
from tsadaemon.grid.scripted import with_switchings
from tsadaemon.grid.signals_table import signals_of
from tsadaemon.grid.simulator import simulate


def difference_deg(name, case):
    """The largest from ANDES's rotor angles, each against the synchronous frame, over 3 s."""
    runs = simulate(case, faults_of(name, case), record_s=3.5)
    assert runs.unstable.tolist() == [angles is None for angles in expected(name)]
    pairs = zip(runs.angles_deg[..., case.has_rotor], expected(name), strict=True)
    return max(abs(ours[KEPT_FRAMES] - theirs).max() for ours, theirs in pairs if theirs)


def with_values(model, **values):
    case = read_case(*FILES[model])
    *others, device = case.machines[0].devices
    named = dict(zip(MODELS[model].parameters.split(), device.values, strict=True)) | values
    devices = (*others, replace(device, values=tuple(named.values())))
    return replace(case, machines=(replace(case.machines[0], devices=devices), case.machines[1]))


def swing_deg(case, **options):
    return simulate(case, named_fault(case, "2-3:1", 0.1, 0.3), record_s=3.5, **options).angles_deg[0]


@pytest.mark.parametrize("name", CASES)
def test_rotor_angles_follow_andes(name):
    # An inverter's energy depends on the very step in which its voltage leaves the dip.
    assert difference_deg(name, read_case(*CASES[name][0])) < (3 if name == "inverters" else 1)


@pytest.mark.parametrize("model", [name for name in IN_ANDES if MODELS[name].role != "generator"])
def test_a_validation_case_fails_without_its_control(model):
    assert difference_deg(model, read_case(*CASES[model][0], {model: "none"})) > 3


ODD_VALUES = [
    ("GENSAL", {"s10": 0.1, "s12": 0.4}),
    ("GENCLS", {"h": 0}),
    ("GENROU", {"tq1": 0}),
    ("IEEEG1", {"t3": 0}),
    ("HYGOV", {"tf": 0}),
    ("IEEET1", {"te": 0}),
    ("TGOV1", {"vmax": 0.5}),
    ("GAST", {"at": 0.5, "t2": 0, "t3": 0}),
    ("HYGOV", {"gmax": 0.5}),
    ("SEXS", {"te": 0, "emax": 1}),
    ("ESDC2A", {"ke": 0, "vrmax": 0}),
    ("EXST1", {"ta": 0, "tb": 0}),
    ("ESST1A", {"ilr": 1, "vos": 2}),
    ("ESST3A", {"tm": 0, "km": 1}),
    ("IEEET2", {"ke": 0, "ta": 0, "tf2": 0, "ka": 20}),
    ("EXAC1", {"kc": 2}),
    ("EXAC1", {"kc": 0.9}),
    ("EXAC2", {"vlr": 1, "e1": 3, "e2": 3}),
    ("ST2CUT", {"mode1": 2, "remote_bus1": 3, "mode2": 6, "remote_bus2": 2}),
    ("ESAC6A", {"vfelim": 0, "kd": 22}),
    ("ESST4B", {"kim": 0, "kir": 0, "vrmax": 0.1}),
    ("EXPIC1", {"te": 0, "kp": 0, "ki": 0, "ta2": 0, "ta4": 0, "tf2": 0}),
    ("GGOV1", {"ldref": 0.5, "vmax": 0.5, "trate": 0.5}),
    ("GGOV1", {"rselect": -2, "kpgov": 0, "kdgov": 1, "kpload": 0, "teng": 0.2, "dm": -2, "kimw": 0.01}),
    ("WSIEG1", {"iblock": 3, "pmin": 0, "pmax": 0, "k1": 0.3}),
    *(("IEEEST", {"mode": mode, "t5": 0 if mode == 5 else 3}) for mode in (2, 4, 5, 6)),
]


@pytest.mark.parametrize(("model", "values"), [(model, {}) for model in FILES] + ODD_VALUES, ids=str)
def test_an_undisturbed_run_stays_flat(model, values):
    case = with_values(model, **values)
    angles = simulate(case, own_point(case), record_s=4.9).angles_deg[0]
    assert abs(angles - angles[0]).max() < 0.05


@pytest.mark.parametrize(
    ("model", "values"),
    [
        ("SEXS", {"te": 0.002}),
        ("GENROU", {"tq2": 0.005}),
        ("GENCLS", {"h": 0.3, "d": 300}),
        ("EXST1", {"ka": 400, "kf": 0.05, "tc": 6, "ta": 0.01}),
        ("IEEEST", {"a1": 0.002, "a2": 1e-5}),
    ],
    ids=str,
)
def test_stiff_values_shorten_the_step_enough(model, values):
    case = with_values(model, **values)
    step_s = dynamics_of(case).step_s
    assert step_s < 1 / 60
    assert abs(swing_deg(case) - swing_deg(case, step_s=step_s / 4)).max() < 0.3


@pytest.mark.parametrize(
    ("model", "values", "message"),
    [
        ("SEXS", {"te": 1e-5}, r"bus 1 \(GENROU, SEXS\) need a step of 0.0"),
        ("GENROU", {"xd1": 0.15}, "GENROU at bus 1: X'' must be above zero, and XL below"),
        ("ESST4B", {"kp": 0, "ki": 0}, "bus 1 .* give no steady state"),
        ("IEEET1", {"tr": 0, "tf": 0}, "IEEET1 at bus 1 divides by a value that is zero: check TF$"),
        ("GENROU", {"td1": -6}, "GENROU at bus 1: TD1 is -6"),
        ("TGOV1", {"r": 0}, "TGOV1 at bus 1 divides by a value that is zero: check R"),
        ("IEEEG1", {"second_bus": 4}, "IEEEG1 at bus 1: cross-compound"),
        ("ST2CUT", {"mode1": 2, "remote_bus1": 9}, "no bus 9 in service"),
        ("GGOV1", {"rselect": 2}, "GGOV1 at bus 1: RSELECT is 2"),
        ("PSS2A", {"m": 5, "n": 2}, "PSS2A at bus 1: M and N"),
    ],
    ids=str,
)
def test_values_that_cannot_be_simulated_are_refused(model, values, message):
    with pytest.raises(InputError, match=message):
        swing_deg(with_values(model, **values))


def test_a_static_exciter_loses_its_ceiling_with_the_voltage():
    """Its ceiling is far above the field voltage that it starts with, until the fault."""
    weak, strong = (swing_deg(with_values("EXST1", vrmax=vrmax))[:37] for vrmax in (3, 99))
    unexcited = swing_deg(read_case(RAW, HERE / "GENROU.dyr"))[:37]
    assert weak[-1, 0] > unexcited[-1, 0] > strong[-1, 0]


def test_bus_frequency_tells_a_stabiliser_much_what_speed_does():
    def settled(**values):
        case = with_values("IEEEST", a1=0, a2=0, t1=0, t2=0, **values)
        angles = simulate(case, named_fault(case, "2-3:1", 0.01, x_fault=9), record_s=5).angles_deg[0]
        return angles[-1].mean()

    without, by_speed, by_frequency = (settled(mode=mode, ks=ks) for mode, ks in ((1, 0), (1, 9), (2, 9)))
    assert np.isclose(by_frequency - without, by_speed - without, rtol=0.2)
    assert abs(by_speed - without) > 3


def test_a_stabiliser_takes_its_input_from_the_bus_that_it_names():
    """With plain gains, Efd = Efd0 + K (change there - change here)."""
    plain = dict.fromkeys(["a1", "a2", "t1", "t2", "t5", "t6"], 0) | {"ks": 1, "lsmax": 9, "lsmin": -9}
    case = with_values("IEEEST", mode=5, remote_bus=3, **plain)
    generator, sexs, stabiliser = case.machines[0].devices
    devices = (generator, replace(sexs, values=(0, 0, 5, 0, -9, 9)), stabiliser)
    case = replace(case, machines=(replace(case.machines[0], devices=devices), case.machines[1]))
    signals = signals_of(case, with_switchings(case, own_point(case), ["2-3:1@0.5"], None), 2)
    efd, there = (signals[name][-1] - signals[name][110] for name in ("GEN1.efd", "BUS3.v"))
    here = signals["BUS1.v"][-2] - signals["BUS1.v"][109]  # a regulator with no lag sees it 5 ms late
    assert efd == pytest.approx(5 * (there - here), abs=5e-4)
    assert abs(efd) > 0.01


@pytest.mark.parametrize(("model", "relative"), [("GENSAE", "GENSAL"), ("GENROE", "GENROU")])
def test_without_saturation_an_exponential_machine_is_its_quadratic_relative(model, relative):
    case = with_values(model, s10=0)
    generator = replace(case.machines[0].devices[0], model=relative)
    other = replace(case, machines=(replace(case.machines[0], devices=(generator,)), case.machines[1]))
    assert swing_deg(case) == pytest.approx(swing_deg(other), abs=0.01)


def test_saturated_salient_poles_are_a_round_rotor_with_no_transient_in_its_q_axis():
    """Both start at the same angle and field voltage, which the saturation of both axes sets."""
    salient = with_values("GENSAE")
    same = {"xd": 1.1, "xq": 0.7, "xd1": 0.3, "xq1": 0.7, "xd2": 0.22, "xl": 0.15, "s10": 0.1, "s12": 0.35}
    ours, theirs = (signals_of(case, own_point(case), 1) for case in (salient, with_values("GENROE", **same)))
    for name in ("GEN1.angle", "GEN1.efd"):
        assert ours[name] == pytest.approx(theirs[name], abs=1e-3)


def test_a_compensated_exciter_holds_the_voltage_at_a_point_beyond_its_terminals():
    case = with_values("IEEEVC", comp_r=0.03, comp_x=0.1)
    run = signals_of(case, with_switchings(case, own_point(case), ["2-3:1@0.1"], []), 30)
    v, power = run["BUS1.v"], run["GEN1.p"] + 1j * run["GEN1.q"]
    compensated = abs(v + (0.03 + 0.1j) * power.conj() / v)
    assert 120 * (compensated[0] - compensated[-1]) == pytest.approx(
        run["GEN1.efd"][-1] - run["GEN1.efd"][0], abs=0.01
    )
    assert abs(v[-1] - v[0]) > 3 * abs(compensated[-1] - compensated[0])
