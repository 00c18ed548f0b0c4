"""The files' load models: against their equations worked by hand, against ANDES's motors, and in a grid."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import brentq

from tests.grid.played_loads import alone, drawn, played
from tests.grid.small_case import DYR, adding
from tests.grid.validation.cases import HERE
from tsadaemon.errors import InputError
from tsadaemon.grid.models import MODELS
from tsadaemon.grid.models.blocks import saturation
from tsadaemon.grid.psse import read_case, shipped_files
from tsadaemon.grid.scenarios import Ranges, draw, named_fault
from tsadaemon.grid.signals_table import signals_of
from tsadaemon.grid.simulator import simulate

CIRCUIT = {"kind": 1, "ra": 0.02, "xa": 0.1, "xm": 3.0, "r1": 0.015, "x1": 0.15, "pmult": 1.25, "h": 0.4}
SECOND_CAGE = {"r2": 0.08, "x2": 0.1}
FEEDER = {"rfdr": 0.04, "xfdr": 0.04, "xxf": 0.08, "tfixhs": 1, "tfixls": 1, "bss": 0.05}
TAP_CHANGER = {"ltc": -1, "tmin": 0.9, "tmax": 1.1, "step": 0.00625, "vmin": 1.025, "vmax": 1.04}
MOTOR = {"mtyp": 3, "lf": 0.75, "ra": 0.04, "ls": 1.8, "lp": 0.12, "lpp": 0.104, "tpo": 0.095, "tppo": 0.0021}
MOTOR |= {"h": 0.5, "etrq": 2}
COOLING = {"fmd": 1, "tstall": 0.03, "trst": 0.3, "tv": 0.02, "complf": 1, "comppf": 0.98, "vstall": 0.56}
COOLING |= {"rstall": 0.1, "xstall": 0.1, "np1": 1, "kq1": 6, "nq1": 2, "kp2": 12, "np2": 3.2, "kq2": 11}
COOLING |= {"nq2": 2.5, "vbrk": 0.86, "vrst": 0.95}
COOLING_Q = np.tan(np.arccos(0.98))
STALLED = 5 + 5j  # at 1 pu


def motor(letter, share, **changes):
    return {f"fm{letter}": share} | {f"{name}_{letter}": value for name, value in (MOTOR | changes).items()}


RELAYS = {
    "vtr1": 0.65,
    "ttr1": 0.1,
    "ftr1": 0.2,
    "vrc1": 9,
    "vtr2": 0.5,
    "ttr2": 0.02,
    "ftr2": 0.7,
    "vrc2": 0.7,
}
COMPOSITE = FEEDER | TAP_CHANGER | COOLING | {"fmd": 0.2, "frst": 0.2, "cmpkpf": 1, "cmpkqf": -3.3, "tf": 0.1}
COMPOSITE |= motor("a", 0.2, h=0.1, etrq=0, **RELAYS) | motor("b", 0.15, tpo=0.2) | motor("c", 0.05, h=0.1)
COMPOSITE |= {"vc1off": 0.5, "vc2off": 0.4, "vc1on": 0.6, "vc2on": 0.5, "tth": 15, "th1t": 0.7, "th2t": 1.9}
COMPOSITE |= {"fel": 0.15, "vd1": 0.7, "vd2": 0.5, "frcel": 0.8, "pfs": 0.95, "p1e": 2, "p1c": 0.5, "p2e": 1}
COMPOSITE |= {"p2c": 0.5, "q1e": 2, "q1c": 1, "qfrq": -1}


def text_of(model, values):
    return " ".join(str(values.get(name, 0)) for name in MODELS[model].parameters.split())


def close(value, within=3e-3):
    return pytest.approx(value, abs=within)


def test_the_static_load_follows_its_exponents_and_the_frequency():
    terms = {"a1": 0.3, "n1": 2, "a2": 0.5, "n2": 1.4, "a3": 0.2, "a4": 2, "n4": 3.5, "a7": 2, "a8": -1.5}
    at = played(alone("IEEL", **terms), {0.5: 0.8, 1: 0.35}, hz=0.6)

    def power(v):
        return (0.3 * v**2 + 0.5 * v**1.4 + 0.2) * 1.02 + 0.3j * v**3.5 * 0.985

    assert [at(0.4), at(0.9), at(1.5)] == close([power(1), power(0.8), power(0.7) / 4], 1e-3)


def circuit_power(p, slip, v):
    """The equivalent circuit's power and torque, on the motor's base."""
    if "r2" not in p:
        rotor = p["r1"] / slip + 1j * p["x1"]
    else:
        shared, own = (0, p["x1"]) if p["kind"] == 1 else (p["x1"], 0)
        rotor = 1j * shared + 1 / (1 / (p["r1"] / slip + 1j * own) + 1 / (p["r2"] / slip + 1j * p["x2"]))
    current = v / (p["ra"] + 1j * p["xa"] + 1 / (1 / rotor + 1 / (1j * p["xm"])))
    power = v * current.conjugate()
    return power, power.real - p["ra"] * abs(current) ** 2


@pytest.mark.parametrize(
    "values",
    [{}, SECOND_CAGE | {"d": 2}, {"kind": 2, "r1": 0.08, "x1": 0.06, "r2": 0.015, "x2": 0.15, "d": 0.5}],
)
def test_a_motor_settles_where_its_circuit_gives_the_torque_that_its_load_asks(values):
    p = CIRCUIT | values
    start = brentq(lambda slip: circuit_power(p, slip, 1)[0].real - 0.8, 1e-4, 0.04)
    torque = circuit_power(p, start, 1)[1]

    def surplus(slip):
        return circuit_power(p, slip, 0.85)[1] - torque * ((1 - slip) / (1 - start)) ** p.get("d", 0)

    at = played(alone("CIM5", **p), {0.1: 0.85})
    assert at(0.05) == close(1.25 * circuit_power(p, start, 1)[0], 1e-3)
    assert at(2.9) == close(1.25 * circuit_power(p, brentq(surplus, 1e-4, 0.05), 0.85)[0], 1e-3)


@pytest.mark.parametrize("values", [{}, {"r2": 0.04, "x2": 0.5}])
def test_a_motor_stalls_in_a_long_sag_and_recovers_from_a_short_one(values):
    case = alone("CIM5", **CIRCUIT | values)
    assert played(case, {0.1: 0.3, 0.15: 1})(2.9).real == close(1)
    assert played(case, {0.1: 0.3, 1.5: 1})(2.9) == close(
        1.25 * circuit_power(CIRCUIT | values, 1, 1)[0], 0.01
    )


def test_saturation_draws_more_reactive_power_at_a_high_voltage_only():
    curve = {"e1": 1, "se1": 0.06, "e2": 1.2, "se2": 0.6}
    plain, saturated = (played(alone("CIM5", **CIRCUIT | more), {0.5: 1.2, 1.5: 0.8}) for more in ({}, curve))
    assert saturated(0.4) == close(saturated(0), 1e-4)
    assert saturated(0).real == close(1, 1e-3)
    cage = 3**2 / 3.15
    e = abs(1.2 - (0.02 + 1j * (3.1 - cage)) * saturated(1.4).conjugate() / 1.25 / 1.2)
    further_current = saturation(e, *curve.values()) / 3.1
    assert saturated(1.4).imag - plain(1.4).imag == pytest.approx(1.25 * 1.2 * further_current, rel=0.1)
    assert saturated(2.9) == close(plain(2.9))


def test_a_motor_s_relay_counts_cycles_and_trips_for_good():
    case = alone("CIM5", **CIRCUIT, vi=0.9, ti=12, tb=6)
    at = played(case, {0.1: 0.85, 0.35: 1})
    assert abs(at(0.39)) > 0.9
    assert [at(0.41), at(2)] == close([0, 0], 1e-4)
    assert played(case, {0.1: 0.85, 0.29: 1})(2).real == close(1)


@pytest.mark.parametrize("name", ["Motor3", "Motor5"])
def test_motors_follow_andes_through_a_fault(name):
    results = json.loads((HERE / "motors.json").read_text())
    c, theirs = results["circuit"], {key: np.array(values) for key, values in results[name].items()}
    power, w0 = theirs["p"] + 1j * theirs["q"], 120 * np.pi
    if name == "Motor3":
        circuit = {"ra": c["rs"], "xa": c["xs"], "xm": c["xm"], "r1": c["rr1"], "x1": c["xr1"], "h": c["Hm"]}
        case = alone("CIM5", power[0], kind=1, pmult=1 / power[0].real, **circuit)
    else:
        first = 1 / (1 / c["xm"] + 1 / c["xr1"])
        values = {
            "ls": c["xs"] + c["xm"],
            "lp": c["xs"] + first,
            "lpp": c["xs"] + 1 / (1 / first + 1 / c["xr2"]),
        }
        values |= {
            "tpo": (c["xm"] + c["xr1"]) / (w0 * c["rr1"]),
            "tppo": (first + c["xr2"]) / (w0 * c["rr2"]),
        }
        case = alone(
            "CMLD", power[0], **motor("a", 1, lf=power[0].real, ra=c["rs"], h=c["Hm"], etrq=0, **values)
        )
    rows_s, times = np.arange(len(power)) / 200, np.arange(5 * len(power) - 4) / 1000
    # The voltage jumps 1 ms before a row, and not on a slope between two.
    before_jump = np.where(
        np.isin(np.ceil(times * 200 - 1e-6), (20, 40)), np.floor(times * 200 + 1e-6) / 200, times
    )
    voltage = np.interp(before_jump, rows_s, theirs["v"] * np.exp(1j * theirs["angle"]))
    errors = (drawn(case, times, voltage[:, None])[::5, 0] - power)[(rows_s + 1e-6) % 0.1 > 0.01]
    assert abs(errors.real).max() < 0.02 * np.ptp(power.real)
    assert abs(errors.imag).max() < 0.02 * np.ptp(power.imag)


def through_feeder(v, far_power, ratio, length=1.0):
    """What enters at `v`, where the far end draws `far_power(|V|)`; per unit on the feeder's base."""

    def entering(far):
        current = np.conj(far_power(far) / far)
        low = far + length * (0.04 + 0.04j) * current
        current = (current + 0.05j * low) * ratio
        return low / ratio + 0.08j * current, current

    high, current = entering(brentq(lambda far: abs(entering(far)[0]) - v, 0.5, 1.3))
    return high * np.conj(current)


@pytest.mark.parametrize(
    ("changes", "ratio"), [(TAP_CHANGER, 1.05), (TAP_CHANGER | {"tmax": 1.02}, 1.02), ({}, 1)]
)
def test_the_feeder_and_its_tap_carry_a_constant_power(changes, ratio):
    """With no tap changer, the far end would start below 0.95 pu, and the feeder is shortened."""
    low = (1 - 0.08j * (0.8 - 0.24j)) * ratio
    current = (0.8 - 0.24j) / ratio - 0.05j * low
    length = 1 if changes else brentq(lambda k: abs(low - k * (0.04 + 0.04j) * current) - 0.95, 0, 1)
    far = low - length * (0.04 + 0.04j) * current
    start = far * np.conj(current)
    after = through_feeder(0.85, lambda v: start.real + 1j * start.imag * (v / abs(far)) ** 2, ratio, length)
    at = played(alone("CMLD", **FEEDER | changes), {0.1: 0.85})
    assert [at(0.05), at(1)] == close([1 + 0.3j, after / 0.8], 2e-4)


def test_the_composite_s_static_part_follows_its_terms():
    terms = {
        "p1e": 2,
        "p1c": 0.3,
        "p2e": 1.5,
        "p2c": 0.5,
        "pfrq": 1,
        "q1e": 3,
        "q1c": 1,
        "qfrq": -2,
        "pfs": -0.8,
    }
    at = played(alone("CMLD", 1 - 0.75j, **terms), {0.1: 0.8}, hz=0.6)
    assert at(1) == close((0.3 * 0.8**2 + 0.5 * 0.8**1.5 + 0.2) * 1.01 - 0.75j * 0.8**3 * 0.98, 1e-3)


def test_electronic_load_drops_off_and_part_of_it_returns():
    at = played(
        alone("CMLD", 1 + 0j, fel=1, vd1=0.7, vd2=0.5, frcel=0.6), {0.1: 0.75, 0.5: 0.55, 1: 0.65, 2: 1}
    )
    assert [at(0.4), at(0.9), at(1.9), at(2.9)] == close([1, 0.25, 0.25 + 0.6 * 0.5, 0.25 + 0.6 * 0.75])


def test_each_of_a_motor_s_relays_trips_its_share_and_one_closes_again():
    case = alone("CMLD", **motor("b", 1, **RELAYS, trc2=1.5))
    at = played(case, {0.1: 0.4, 0.3: 1})
    assert [at(1.75).real, at(2.9).real] == close([0.1, 0.8])
    assert played(case, {0.1: 0.6, 0.18: 1})(1.5).real == close(1)


def test_shares_beyond_the_whole_are_scaled_down():
    at = played(alone("CMLD", fel=1, vd1=0.9, vd2=0.85, **motor("c", 1)), {0.1: 0.8, 0.2: 1})
    assert at(2).real == close(0.5)


def cooling(steps, hz=0.0, **changes):
    return played(alone("CMLD", 1 + 1j * COOLING_Q, **COOLING | changes), steps, hz=hz)


def test_running_air_conditioners_follow_their_curves():
    at = cooling({0.5: 0.9, 1: 0.7, 1.5: 0.4}, hz=0.6, cmpkpf=1, cmpkqf=-3, tstall=99)
    least = COOLING_Q - 6 * 0.14**2
    assert at(0.9) == close(1.01 + 0.97j * (least + 6 * 0.04**2))
    assert at(1.4) == close(1.01 * (1 + 12 * 0.16**3.2) + 0.97j * (least + 11 * 0.16**2.5))
    assert at(1.9) == close(STALLED * 0.4**2)


def test_air_conditioners_stall_after_their_time_and_only_some_restart():
    running = 1 + 1j * COOLING_Q
    assert cooling({0.1: 0.5, 0.13: 1}, frst=0.2)(0.3) == close(running)
    at = cooling({0.1: 0.5, 0.2: 1}, frst=0.2)
    assert [at(0.5), at(0.56)] == close([STALLED, 0.8 * STALLED + 0.2 * running])
    assert cooling({0.1: 0.5, 0.2: 1}, complf=0.5, lfadj=0.4)(0.5) == close(running)  # VSTALL is now 0.45


def test_thermal_protection_takes_stalled_air_conditioners_off():
    at = cooling({0.1: 0.5, 0.2: 1}, tth=4, th1t=0.7, th2t=1.9)
    heat = 5 - (5 - 0.13) * np.exp(-(1.2 - 0.21) / 4)  # I^2 R is 5, and the sag has left it at 0.13
    assert [at(0.6), at(1.2), at(2.9)] == close([STALLED, STALLED * (1.9 - heat) / 1.2, 0], 0.05)


def test_contactors_open_and_close_along_two_lines_and_the_relay_trips_for_good():
    values = {
        "vc1off": 0.5,
        "vc2off": 0.4,
        "vc1on": 0.6,
        "vc2on": 0.5,
        "fuvr": 0.1,
        "uvtr2": 0.6,
        "ttr2": 1.8,
    }
    steps = {0.1: 0.43, 0.5: 0.52, 1: 0.58, 1.5: 0.59, 2.5: 1}
    at = cooling(steps, **values)
    shares = [
        at(t).real / 5 / v**2 for t, v in ((0.45, 0.43), (0.95, 0.52), (1.45, 0.58), (2.4, 0.59), (2.9, 1))
    ]
    assert shares == close([0.3, 0.3, 0.8, 0.9 * 0.9, 0.9])


def static(scope, number, load_id, exponent):
    return f"{number} 'IEEL{scope}' {load_id} 1 0 0 1 0 0 0 0 {exponent} 0 0 2 0 0 /\n"


def test_the_narrowest_record_that_covers_a_load_is_its_model(read):
    # Area, zone, the powers, and owner. The case's own load is in area 1.
    groups = [(2, 1, 1), (2, 3, 1), (2, 3, 4), (2, 3, 4), (2, 3, 4)]
    loads = [
        f"{40 - 33 * (k > 2)},'{k}A',1,{a},{z},{k + 1},0,0,0,0,0,{o}" for k, (a, z, o) in enumerate(groups)
    ]
    records = [
        ("AL", 0, "*"),
        ("AR", 2, "*"),
        ("ZN", 3, "*"),
        ("OW", 4, "*"),
        ("BL", 7, "*"),
        ("BL", 7, "'4A'"),
    ]
    dyr = DYR + "".join(static(*record, k) for k, record in enumerate(records))
    case = read(adding(load="\n".join(loads)), dyr)
    assert [(load.device.values[8], 100 * load.power.real) for load in case.load_models] == [
        (k, pytest.approx(k or 150)) for k in range(6)
    ]
    assert not case.plain_load.any()
    without = read(adding(load="\n".join(loads)), dyr, {"IEELAL": "none"})
    assert (without.plain_load[2], without.simplified) == (pytest.approx(1.5 + 0.3j), {"IEELAL": "none"})


def composite(version, values, target="40 'USRLOD' 1 'CMLDBLU"):
    text = text_of("CMLD", values)
    heading = f"{target}{version}' 12 1 {'0 132 27 146 48' if version == 1 else '2 133 27 146 48 0 0'}"
    return f"{heading} {text.rpartition(' ')[0] if version == 1 else text} /\n"


def test_both_versions_of_the_composite_are_read_and_a_base_in_mva_follows_the_load(read):
    first, second = (read(dyr=DYR + composite(k, COMPOSITE | {"mva": 300})).load_models[0] for k in (1, 2))
    assert first.device.values == (*second.device.values[:-1], 1)
    assert (second.device.values[0], second.device.values[-1]) == (2, 0.8)


def test_a_load_that_generates_gets_no_motor(read):
    case = read(adding(load="7,'1',1,1,1,-5,1"), DYR + f"0 'CIM5AL' * {text_of('CIM5', CIRCUIT)} /")
    assert [load.bus for load in case.load_models] == [2]
    assert "draws no active power" in case.notes[0]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ("40 'IEELBL' 1 1 2 3 /", "small.dyr:3: IEELBL needs 14 values, and has 3"),
        (2 * static("BL", 40, 1, 1), r"small.dyr:4: these loads already have a model \(IEELBL\)"),
        ("40 'IEEL' 1 1 2 3 /", "IEEL +load model"),
        (f"40 'CIM5BL' 1 {text_of('CIM5', CIRCUIT | {'kind': 3})} /", "CIM5 at bus 40: .* must be 1 or 2"),
        (
            f"40 'CIM5BL' 1 {text_of('CIM5', CIRCUIT | {'h': 0})} /",
            "CIM5 at bus 40 divides by a value that is zero",
        ),
        (composite(2, motor("a", 0.5, mtyp=1)), "CMLD at bus 40: motor A must be of type 3"),
    ],
    ids=lambda text: "" if "/" in text else text,
)
def test_errors_name_their_cause_and_place(read, record, message):
    def run():
        case = read(dyr=DYR + record)
        simulate(case, named_fault(case, "7-40", 0.01))

    with pytest.raises(InputError, match=message):
        run()


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """The 39-bus grid with a composite load at most buses, and a motor, a static load and none at others."""
    raw, dyr = shipped_files()
    records = [
        composite(2, COMPOSITE, f"{bus} 'USRLOD' * 'CMLDBLU") for bus in (3, 4, 7, 8, 15, 16, 21, 24, 27)
    ]
    records += [f"23 'CIM5BL' * {text_of('CIM5', CIRCUIT | SECOND_CAGE | {'vi': 0.6, 'ti': 6, 'd': 2})} /\n"]
    records += [f"26 'CIM5BL' * {text_of('CIM5', CIRCUIT | {'mbase': 30})} /\n", static("BL", 20, "*", 1.2)]
    path = tmp_path_factory.mktemp("mixed") / "mixed.dyr"
    path.write_text(dyr.read_text() + "".join(records))
    return read_case(raw, path)


def test_undisturbed_runs_stay_flat_whatever_the_rest_of_the_load_is(mixed):
    """The motor at bus 26 is far too small for its load, and takes only what it can carry."""
    points = draw(mixed, 3, 0, Ranges(load_mixes=((0.2, 0.3, 0, 0.4, 0.3),)))
    for point in (points[k : k + 1] for k in range(3)):
        run = signals_of(mixed, replace(point, switchings=point.switchings[:, :0]), 2)
        assert max(np.ptp(values) for name, values in run.items() if name[-2:] in (".v", ".p", ".q")) < 1e-3
        assert run["BUS4.v"][0] == pytest.approx(abs(point.voltage[0, 3]), abs=1e-4)


def test_stalled_air_conditioners_hold_the_voltage_down_after_a_fault(mixed, case39):
    with_models, without = (
        signals_of(c, named_fault(c, "4-14", 0.08, 0.1), 2)["BUS4.v"] for c in (mixed, case39)
    )
    assert with_models[-1] < without[-1] - 0.1


def test_labels_survive_halving_the_step(mixed):
    faults = draw(mixed, 64, 1)
    runs, finer = simulate(mixed, faults), simulate(mixed, faults, step_s=1 / 240)
    assert 0 < runs.unstable.mean() < 0.9
    assert (runs.unstable == finer.unstable).all()
