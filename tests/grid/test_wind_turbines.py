"""The wind turbine's models against their block diagrams, worked by hand; and other inverter records.

With PFLAG = 1, or with a torque that stands still, the plant's power shows its generator's speed.
"""

from dataclasses import replace

import numpy as np
import pytest

from tests.grid.test_inverters import FILES, PLANT_CONTROL, STEP_S, changed, played
from tsadaemon.grid.psse import read_case
from tsadaemon.grid.psse.simplify import parse_simplify
from tsadaemon.grid.scenarios import draw, named_fault
from tsadaemon.grid.signals_table import signals_of
from tsadaemon.grid.simulator import simulate

DIP = {0.1: 0.3, 0.3: 1.0}  # in which it gives no active power
QUICK = {"REGCA1": {"lvplsw": 0, "rrpwr": 0, "tg": 0.005}, "REECA1": {"tpord": 0.005, "trv": 0, "kqv": 0}}
SHOWS_SPEED = QUICK | {"REECA1": QUICK["REECA1"] | {"pflag": 1}}
TORQUE = {"tp": 0.05, "twref": 1e6, "most_torque": 1.2}
TORQUE |= {"p1": 0.2, "spd1": 0.6, "p2": 0.4, "spd2": 0.8, "p3": 0.6, "spd3": 1, "p4": 1, "spd4": 1.4}
PITCH = {"tp": 0.01, "pitch_max": 30}
TURBINE = {
    "WTDTA1": {"h": 5, "htfrac": 0.85, "freq1": 1.8, "dshaft": 1.5},
    "WTARA1": {"ka": 0.007, "pitch_start": 5},
    "WTPTA1": {
        "kiw": 25,
        "kpw": 150,
        "kic": 30,
        "kpc": 3,
        "tp": 0.3,
        "pitch_max": 27,
        "rate_max": 10,
        "rate_min": -10,
    },
    "WTTQA1": TORQUE | {"kpp": 3, "kip": 0.6, "twref": 60},
}


@pytest.fixture(scope="module")
def case():
    return read_case(*FILES)


def power(case, steps=DIP, **models):
    at = played(case, steps, **models)
    return lambda t: at(t)[0]


@pytest.mark.parametrize("damp", [0, 2])
def test_one_mass_gains_the_energy_that_the_grid_did_not_take(case, damp):
    at = power(case, WTDTA1={"h": 4, "damp": damp}, **SHOWS_SPEED)
    gained = 0.8 * 0.2 / 8 * np.exp(-damp * 0.1 / 8)
    assert at(1.3) / 0.8 - 1 == pytest.approx(gained * np.exp(-(0.8 + damp) / 8), rel=0.04)


def test_two_masses_ring_at_the_shaft_s_frequency_and_its_damping_calms_them(case):
    def swings(dshaft):
        at = power(case, WTDTA1={"h": 5, "htfrac": 0.8, "freq1": 2, "dshaft": dshaft}, **SHOWS_SPEED)
        speed = np.array([at(t) for t in np.arange(0.5, 2.9, STEP_S)])
        peaks = 1 + np.flatnonzero((speed[1:-1] > speed[:-2]) & (speed[1:-1] >= speed[2:]))
        return np.diff(peaks) * STEP_S, np.ptp(speed[1000:]) / np.ptp(speed[:250])

    (periods, left), (_, damped) = swings(0), swings(1)
    assert periods == pytest.approx(0.5, abs=0.01)
    assert damped / left == pytest.approx(np.exp(-2 * (1 / 8 + 1 / 2) / 2), rel=0.15)


@pytest.mark.parametrize(("trate", "speed"), [(0, 1.2), (2, 0.8), (0.5, 1.4)])
def test_the_torque_control_starts_on_its_curve_and_brakes_a_fast_rotor(case, trate, speed):
    at = power(
        case, WTDTA1={"h": 400}, WTTQA1=TORQUE | {"kpp": 100, "most_torque": 3, "trate": trate}, **QUICK
    )
    gained = 0.8 * 0.2 / (800 * speed)
    assert at(0.09) == pytest.approx(0.8, abs=1e-4)
    assert at(0.4) - 0.8 == pytest.approx(100 * gained * (trate or 1) * speed, rel=0.08)


def test_the_torque_has_a_limit_and_its_integral_waits_for_the_dip_to_end(case):
    limited = power(case, WTDTA1={"h": 40}, WTTQA1=TORQUE | {"kpp": 100, "most_torque": 0.7}, **QUICK)
    assert limited(0.5) == pytest.approx(0.7 * 1.2, abs=3e-3)
    at = power(case, {0.1: 0.3, 1.1: 1}, WTDTA1={"h": 400}, WTTQA1=TORQUE | {"kip": 100}, **QUICK)
    assert at(1.6) - 0.8 == pytest.approx(100 * 0.8 / 800 * 0.5, rel=0.06)


def test_with_tflag_the_torque_follows_the_plant_s_reference(case):
    droop = PLANT_CONTROL | {"fflag": 1, "kig": 4, "ddn": 20}
    follows, ignores = (
        played(case, {}, hz=0.6, REPCA1=droop, WTTQA1=TORQUE | {"tflag": flag, "kpp": 1, "kip": 8})
        for flag in (1, 0)
    )
    assert (follows(2.9)[0], ignores(2.9)[0]) == pytest.approx((0.6, 0.8), abs=3e-3)


@pytest.mark.parametrize(
    ("values", "degrees"),
    [
        ({"kpw": 2000}, lambda t, speed: 2000 * speed),
        ({"kiw": 2000}, lambda t, speed: 2000 * speed * (t - 0.2)),
        ({"kpw": 1e5, "pitch_max": 12}, lambda t, speed: 2),
        ({"kpw": 1e5, "rate_max": 1.5}, lambda t, speed: 1.5 * (t - 0.1)),
    ],
    ids=["proportional", "integral", "limit", "rate"],
)
def test_the_blades_turn_out_of_the_wind_when_the_rotor_is_fast(case, values, degrees):
    """The rotor is heavy and the blades are weak, so that the speed stays near what the dip left."""

    def speed(**pitch):
        models = {"WTDTA1": {"h": 80}, "WTARA1": {"ka": 3e-4, "pitch_start": 10}, "WTPTA1": PITCH | pitch}
        at = power(case, **models, **SHOWS_SPEED)
        return np.array([at(1), at(2)]) / 0.8 - 1

    free, pitched = speed(), speed(**values)
    more = degrees(1.5, pitched.mean())
    assert 160 * -np.diff(pitched - free)[0] == pytest.approx(3e-4 * (10 + more) * more, rel=0.08)


@pytest.mark.parametrize("values", [{"kpc": 30}, {"kic": 30}, {"kcc": 1, "kpw": 30}], ids=str)
def test_the_blades_turn_out_of_the_wind_until_the_power_is_down_to_the_plant_s_reference(case, values):
    models = {"REPCA1": PLANT_CONTROL | {"fflag": 1, "kpg": 1, "ddn": 20}, "WTDTA1": {"h": 1}}
    models |= {"WTARA1": {"ka": 0.007}, "WTTQA1": TORQUE}
    free, pitched = (played(case, {}, hz=0.6, WTPTA1=PITCH | each, **models)(2.9)[0] for each in ({}, values))
    assert free == pytest.approx(0.8, abs=1e-3)
    assert 0.55 < pitched < 0.78


def test_a_whole_turbine_stays_flat_and_rides_through_faults(case):
    case = changed(case, **TURBINE)
    faults = draw(case, 48, 0)
    for point in (faults[k : k + 1] for k in range(2)):
        run = signals_of(case, replace(point, switchings=point.switchings[:, :0]), 5)
        assert np.ptp(run["GEN34.p"]) < 1e-3
    assert (simulate(case, faults).unstable == simulate(case, faults, step_s=1 / 240).unstable).all()


def plant_34(tmp_path, records, simplify=None):
    others = [record for record in FILES[1].read_text().split("/")[:-1] if record.split()[0] != "34"]
    (tmp_path / "plant.dyr").write_text("/".join([*others, *(f"\n34 {text} " for text in records), ""]))
    return read_case(FILES[0], tmp_path / "plant.dyr", simplify)


REGCA1 = "1 0.02 10 0.9 0.4 1.22 1.2 0.8 0.4 -1.3 0.02 0.7 100 -100 0.7"
_DIP, _REGULATORS, _POWER = (
    "0.9 1.1 .02 -.05 .05 2 1 -1 0",
    ".05 .6 -.6 1.2 0 0 .1 0 40",
    ".02 99 -99 1 0 1.3 .02",
)


def test_the_names_of_user_written_days_need_no_choice(tmp_path):
    turbine = ["'WTDTA1' 1 5 0 .8 2 1", "'WTARA1' 1 .007 0", "'WTPTA1' 1 25 150 30 3 0 .3 27 0 10 -10"]
    turbine += ["'WTTQA1' 1 0 3 .6 .05 60 1.2 0 .2 .58 .4 .72 .6 .86 .8 1 0"]
    old = [f"'USRMDL' 1 'REGCAU1' 101 1 1 14 3 4 {REGCA1}", "'USRMDL' 1 'WTDTAU1' 103 0 0 5 4 3 5 0 .8 2 1"]
    new, older = (
        plant_34(tmp_path, records) for records in ([f"'REGCA1' 1 {REGCA1}", *turbine], old + turbine[1:])
    )
    assert (older.machines, older.simplified, older.simplified_share) == (new.machines, {}, 0)


@pytest.mark.parametrize(
    "records",
    [
        ["'WT3G1' 1 300 0.8 30 0 0.1 1.5", "'WT3E1' 1 0 1 1", "'WT3T1' 1 1.25 5", "'WT3P1' 1 .3 150"],
        ["'WT3G2' 1 300 .02 .02 0 0 .1 1.5 .5 .9 1.1 1.2 2 5 .02", "'WT3E1' 1 0 1 1"],
        ["'WT4G1' 1 .02 .02 .4 .9 1.11 1.2 2 2 .02", "'WT4E1' 1 0 0 1 0"],
        [
            "'USRMDL' 1 'PVGU1' 101 1 0 9 3 3 .02 .02 .4 .9 1.11 1.2 2 2 .02",
            "'USRMDL' 1 'PVEU1' 102 0 4 24 10 4 0",
        ],
        [
            f"'REGCA1' 1 {REGCA1}",
            f"'REECC1' 1 0 0 1 0 0 {_DIP} {_REGULATORS} {_POWER} {'0 ' * 16} 999 .5 1 0",
        ],
        [
            "'REGCB1' 1 0 0 .02 .02 99 -99 10 .005 1.3",
            f"'REECD1' 1 0 1 0 0 0 0 {_DIP} 0 0 0 {_REGULATORS} 0 {_POWER} {'0 ' * 48}",
        ],
    ],
    ids=lambda records: records[1].replace("'USRMDL' 1 ", "").split()[0] + records[0].split()[0],
)
def test_a_stand_in_supports_the_voltage_in_a_fault_and_comes_back(tmp_path, records):
    case = plant_34(tmp_path, records, parse_simplify(["nearest"]))
    assert [device.model for device in case.machines[4].devices] == ["REGCA1", "REECA1"]
    run = signals_of(case, named_fault(case, "16-17", 0.1, x_fault=0.01), 3)
    p, iq = run["GEN34.p"], run["GEN34.q"] / run["BUS34.v"]
    assert iq[118] > iq[0] + 1
    assert p[-1] == pytest.approx(p[0], rel=0.02)
