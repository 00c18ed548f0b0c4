"""Two-terminal DC lines: the converters and each control, worked by hand, and the islands beyond them."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.grid.played_loads import played
from tests.grid.small_case import DYR, V33, raw_text
from tsadaemon.errors import InputError
from tsadaemon.grid.filed_loads import start_filed_loads
from tsadaemon.grid.models.cdc4t import RECORD
from tsadaemon.grid.psse.simplify import parse_simplify
from tsadaemon.grid.scenarios import Ranges, draw, line_fault, own_point
from tsadaemon.grid.signals_table import signals_of
from tsadaemon.grid.simulator import simulate
from tsadaemon.grid.switching import add_shunt, timeline
from tsadaemon.stability.margins.site import Site

# 100 MW at the rectifier, at 250 kV through 10 ohms. It comes from a machine of its own, at bus 60.
HEAD = "'POLE 1',1,10,100,250,0,0,0.1"
CONVERTERS = "61,2,40,5,0,20,230,0.46,1\n40,2,40,15,0,20,230,0.46,1"
ISLAND = {
    "bus": "60,'D',20,3,1,1,1,1.03,0\n61,'E',230,1,1,1,1,1,-3",
    "machine": "60,'1',100,40,99,-99,1.03,0,300,0,0.2,0,0,1,1",
    "branch": "60,61,'1',0,0.05,0,0,0,0,0,0,0,0,1\n7,40,'3',0.01,0.1,0.02,0,0,0,0,0,0,0,1",
}
CONTROLS = {"alfdy": 5, "gamdy": 15, "tvdc": 0.05, "tidc": 0.05, "vunbl": 0.7, "vunby": 0.9}
KA = (np.sqrt(250**2 + 4 * 10 * 100) - 250) / 20
DROP_OHM = 2 * 3 / np.pi * 20
NO_LOAD_KV = 2 * 3 * np.sqrt(2) / np.pi * 230 * 0.46 * np.array([1, 0.98])  # at the stored voltages
COS_5, COS_15 = np.cos(np.radians([5, 15]))


@pytest.fixture(scope="module")
def link(read):
    def link(head=HEAD, converters=CONVERTERS, model="CDC4T", simplify=None, machine="GENCLS", **controls):
        sections = {name: f"{V33[name]}\n{text}" for name, text in ISLAND.items()}
        values = " ".join(str((CONTROLS | controls).get(name, 0)) for name in RECORD.split())
        dyr = DYR + f"60 '{machine}' 1 3 0 /\n" + f"'POLE 1' '{model}' {values} /" * bool(model)
        return read(raw_text(**sections, dc=f"{head}\n{converters}"), dyr, simplify)

    return link


def converter(no_load_kv, kv, ka):
    """P + jQ in MW, from the firing angle and the overlap, as textbooks have it."""
    alpha = np.arccos((kv + DROP_OHM * ka) / no_load_kv)
    end = np.arccos((kv - DROP_OHM * ka) / no_load_kv)
    tangent = (2 * (end - alpha) + np.sin(2 * alpha) - np.sin(2 * end)) / (
        np.cos(2 * alpha) - np.cos(2 * end)
    )
    return kv * ka * (1 + 1j * tangent)


def both_ends(inverter_kv, ka, rectifier_pu=1, inverter_pu=1):
    rectifier = converter(NO_LOAD_KV[0] * rectifier_pu, inverter_kv + 10 * ka, ka)
    inverter = -converter(NO_LOAD_KV[1] * inverter_pu, inverter_kv, ka).conjugate() if inverter_kv else 0
    return pytest.approx(np.array([rectifier, inverter]) / 100, abs=2e-3)


def test_what_a_line_draws_comes_from_its_records(link):
    case = link()
    assert np.array(case.dc_lines[0].powers) == both_ends(250, KA)
    assert case.load == pytest.approx(case.dc_load + np.array([0, 0, 1.5 + 0.3j, 0, 0]))
    assert (case.simplified, case.notes) == ({}, ())


@pytest.mark.parametrize(
    ("head", "inverter_kv", "ka"),
    [
        ("'POLE 1',1,10,-100,250", 250, 0.4),
        ("'POLE 1',2,10,300,250", 250, 0.3),
        ("'POLE 1',1,10,100,250,0,10", 246, 0.4),
    ],
)
def test_the_schedule_may_be_the_inverter_s_power_or_a_current_and_may_be_compounded(
    link, head, inverter_kv, ka
):
    assert np.array(link(head).dc_lines[0].powers) == both_ends(inverter_kv, ka)


def test_a_stale_tap_is_brought_back_into_the_angle_s_range(link):
    power = link(converters=CONVERTERS.replace("0.46,1", "0.46,1.3", 1)).dc_lines[0].powers[0]
    kv = 250 + 10 * KA
    assert power == pytest.approx(converter((kv + DROP_OHM * KA) / COS_5, kv, KA) / 100, abs=3e-3)


def test_small_changes_of_voltage_move_only_the_angles(link):
    assert played(link(), {0.1: 0.97}, {0.1: 1.05})(1) == both_ends(250, KA, 0.97, 1.05)


def at_least_gamma(v, ka):
    return NO_LOAD_KV[1] * v * COS_15 - DROP_OHM * ka


def test_at_its_least_angle_the_inverter_lowers_the_voltage_and_the_current_holds_the_power(link):
    ka = min(np.roots([10 - DROP_OHM, at_least_gamma(0.85, 0), -100]))
    assert played(link(), {}, {0.1: 0.85})(1) == both_ends(at_least_gamma(0.85, ka), ka, 1, 0.85)
    in_current_mode = played(link(HEAD.replace(",1,10,100,", ",2,10,400,")), {}, {0.1: 0.85})
    assert in_current_mode(1) == both_ends(at_least_gamma(0.85, 0.4), 0.4, 1, 0.85)


def test_below_vcmod_it_holds_its_current_for_at_least_its_time(link):
    at = played(link(HEAD.replace("250,0", "250,230"), tcmode=1), {}, {0.1: 0.85, 0.5: 0.95})
    assert at(0.45) == both_ends(at_least_gamma(0.85, KA), KA, 1, 0.85)
    assert at(1.05) == both_ends(at_least_gamma(0.95, KA), KA, 1, 0.95)
    assert at(1.5)[0].real == pytest.approx(1, abs=1e-3)


def test_at_its_least_angle_the_rectifier_gives_up_the_margin(link):
    ka = 0.9 * 0.4
    kv = NO_LOAD_KV[0] * 0.8 * COS_5 - (DROP_OHM + 10) * ka
    assert played(link(HEAD.replace(",1,10,100,", ",2,10,400,")), {0.1: 0.8}, {})(1) == both_ends(kv, ka, 0.8)


def test_the_current_order_falls_with_the_voltage_down_to_its_least(link):
    curve = {"v1": 100, "c1": 100, "v2": 200, "c2": 300, "v3": 240, "c3": 600}
    at = played(link(**curve, c0=120), {}, {0.1: 0.6, 1.5: 0.3})
    ka = (0.1 + 0.002 * (at_least_gamma(0.6, 0) - 100)) / (1 + 0.002 * DROP_OHM)
    assert at(1.4) == both_ends(at_least_gamma(0.6, ka), ka, 1, 0.6)
    assert at(2.9) == both_ends(at_least_gamma(0.3, 0.12), 0.12, 1, 0.3)


RAMPS = {"rsvolt": 100, "vramp": 1, "rscur": 100, "cramp": 0.5}


def test_it_blocks_for_its_time_and_until_the_voltage_is_back_and_then_ramps_up(link):
    case = link(HEAD.replace(",1,10,100,", ",2,10,400,"), vblock=0.6, tblock=0.5, vbypas=150, **RAMPS)
    at = played(case, {0.1: 0.5, 0.2: 1}, {})
    assert [*at(0.12), *at(0.58)] == pytest.approx([0] * 4, abs=1e-4)
    assert at(0.906)[1].real == pytest.approx(-(100 + 250 * 0.3) * (0.1 + 0.2 * 0.29) / 100, abs=4e-3)
    assert at(2.9) == both_ends(250, 0.4)
    assert played(case, {0.1: 0.5, 0.2: 0.65}, {})(2.9) == pytest.approx([0, 0], abs=1e-4)


def test_a_bypassed_inverter_takes_no_power_while_the_rectifier_keeps_its_current(link):
    case = link(HEAD.replace(",1,10,100,", ",2,10,400,"), vbypas=200, tbypas=0.5, **RAMPS)
    at = played(case, {}, {0.1: 0.7, 0.2: 1})
    assert at(0.58) == both_ends(0, 0.4)
    assert at(0.902) == both_ends(100 + 250 * 0.3, 0.4)
    assert at(2) == both_ends(250, 0.4)
    assert played(case, {}, {0.1: 0.7, 0.2: 0.88})(2) == both_ends(0, 0.4)


def test_a_line_with_no_record_has_typical_controls_and_says_so(link):
    case = link(model="")
    assert case.notes == (
        "DC, 1 record: with no DYR record, the line has CDC4T's controls with typical values",
    )
    at = played(case, {0.1: 0.3, 0.2: 1}, {})
    assert (abs(at(0.15)).max(), at(1)) == (pytest.approx(0, abs=1e-4), both_ends(250, KA))


def test_another_control_needs_a_choice_and_a_relative_keeps_its_values(link):
    with pytest.raises(
        InputError, match=r"CDC6T +DC or FACTS control +1 +98 +40, 61 +--simplify CDC6T=CDC4T"
    ):
        link(model="CDC6T")
    assert link(model="CDC6T", simplify=parse_simplify(["nearest"])).dc_lines == link().dc_lines
    assert link(model="CEELT", simplify={"CEELT": "none"}).dc_lines == link(model="").dc_lines


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"head": HEAD.replace(",1,10,", ",0,10,")}, "not one synchronous grid"),
        ({"head": HEAD.replace(",10,100,", ",900,-100,")}, "cannot carry"),
        ({"converters": CONVERTERS.replace("61", "40")}, "joins bus 40 to itself"),
        ({"converters": "61,2,40,5\n40,2,40,15"}, "XC is missing"),
    ],
)
def test_errors_name_their_cause(link, changes, message):
    with pytest.raises(InputError, match=message):
        link(**changes)


def test_with_no_machine_at_one_end_the_other_is_a_load(link):
    case = link(machine="GENXYZ", simplify={"GENXYZ": "load"})
    assert (case.dc_lines, len(case.bus_numbers)) == ((), 3)
    assert case.load[2] == pytest.approx(link().load[2])
    assert "plain load" in case.notes[0]


def test_drawn_points_keep_the_schedule_and_each_island_its_balance_and_stay_flat(link):
    case = link()
    points = draw(case, 4, 0, Ranges(outage_share=0, offline_share=0.5, commitment=True))
    assert np.ptp(points.load[:, 2].real) > 0.1
    assert points.generation[:, 2].real == pytest.approx(1)
    run = signals_of(case, replace(points[:1], switchings=points.switchings[:1, :0]), 2)
    assert max(np.ptp(values) for name, values in run.items() if name[-2:] in (".v", ".p", ".q")) < 1e-3


def test_a_line_that_is_seen_at_half_its_schedule_starts_there(link):
    case = link()
    voltage = own_point(case).voltage
    devices, plain = start_filed_loads(case, voltage, case.load[None] - case.dc_load / 2)
    at = voltage[:, devices.buses]
    assert (at * (devices.sources * (at - devices.emfs)).conj())[0] == pytest.approx(case.dc_load[[4, 2]] / 2)
    assert plain[0] == pytest.approx(case.plain_load)


def test_an_island_s_rotor_runs_away_when_the_line_blocks_and_that_is_no_slip(link):
    case = link(vblock=0.6, tblock=60)
    fault = timeline(add_shunt(np.array([0.5]), 4, -1e3j), add_shunt(np.array([0.55]), 4, 1e3j))
    runs = simulate(case, replace(line_fault(case, 0, 0.1), switchings=fault), record_s=3)
    assert case.in_spread.tolist() == [True, True, False]
    assert runs.angles_deg[0, -1, 2] > 720 + runs.angles_deg[0, -1, 0]
    assert not runs.unstable[0]


@given(st.integers(0, 200), st.sampled_from(["", "0", "-1", "2", "90", "1e19", "1e-300", "nan", "'"]))
@settings(max_examples=200)
def test_damaged_records_give_a_finite_line_or_a_message(link, at, junk):
    fields = f"{HEAD},\f,{CONVERTERS}".split(",")
    fields[at % len(fields)] = junk
    head, _, converters = ",".join(fields).partition(",\f,")
    try:
        case = link(head, converters)
    except InputError as error:
        assert "small" in str(error)
    else:
        assert np.isfinite(case.load).all()
        assert all(np.isfinite(line.device.values).all() for line in case.dc_lines)


def test_the_unit_whose_loss_is_screened_is_of_the_main_grid(link):
    case = link()
    point = replace(own_point(case), generation=np.array([[0.2, 0.3, 1.0]], complex))
    assert [one.trips for one in Site().contingencies(case, point) if one.kind == "unit"] == [(1,)]
