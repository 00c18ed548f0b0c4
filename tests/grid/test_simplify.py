from dataclasses import replace

import numpy as np
import pytest

from tests.grid.bench import Bench
from tests.grid.small_case import DYR, adding, imbalance, raw_text
from tests.grid.validation.cases import FILES, RAW
from tsadaemon.errors import InputError
from tsadaemon.grid.models import MODELS
from tsadaemon.grid.psse import read_case, shipped_files
from tsadaemon.grid.psse.nearest import STAND_INS
from tsadaemon.grid.psse.simplify import departures, parse_simplify
from tsadaemon.grid.scenarios import named_fault, own_point
from tsadaemon.grid.simulator import simulate

NEAREST = parse_simplify(["nearest"])
ROUND_ROTOR = FILES["GENROU"][1].read_text()


def test_unsupported_models_are_listed_by_name_and_bus_until_simplified(read):
    raw = adding(machine="40,'S',30,6\n40,'X',20,0")
    dyr = DYR + "40 'WT2E1' S 0 /\n40 'WT2G1' S 0 /\n7 'USRMDL' 1 'MYGOV' 5 0 /\n40 'CLODBL' * 1 /"
    with pytest.raises(InputError) as refusal:
        read(raw, dyr)
    assert str(refusal.value).splitlines()[1:] == [
        "  Model    What                           Units   MW  At buses  Nearest",
        "  CLODBL   load model                         1  150  40        --simplify CLODBL=none",
        "  MYGOV    governor                           1   50  7         --simplify MYGOV=TGOV1",
        "  WT2G1    plant                              1   30  40        --simplify WT2G1=load",
        "  MISSING  unit with no generator record      1   20  40        --simplify MISSING=load",
        "Name a simplification for each, or take all of these with --simplify nearest",
    ]
    case = read(raw, dyr, parse_simplify(["clodbl=NONE,missing=load", "MYGOV=none", "WT2G1=load", "X=none"]))
    assert case.simplified == {"CLODBL": "none", "MISSING": "load", "MYGOV": "none", "WT2G1": "load"}
    assert case.simplified_share == pytest.approx(100 / 200)
    assert case.load[2] == pytest.approx(1 + 0.24j)


def test_a_new_generator_model_needs_no_particular_name(read, monkeypatch):
    monkeypatch.setitem(MODELS, "CLASSIC", replace(MODELS["GENCLS"], name="CLASSIC"))
    assert len(read(dyr=DYR.replace("GENCLS", "CLASSIC")).machines) == 2


def test_a_cross_compound_governor_is_left_out_alone(read):
    dyr = DYR + "7 'IEEEG1' 1 40 '1' 20 0 0 0.1 1 -1 1 0 0.3 0.5 0.5 /"
    with pytest.raises(InputError, match=r"CROSS +cross-compound governor +1 +50 +7 +--simplify CROSS=none"):
        read(dyr=dyr)
    assert read(dyr=dyr, simplify=NEAREST).simplified == {"CROSS": "none"}


def test_an_unrelated_model_cannot_stand_in(read):
    with pytest.raises(InputError, match="SEXS cannot stand in for EXAC1"):
        read(simplify={"EXAC1": "SEXS"})


def test_a_dc_line_may_be_taken_as_what_it_carries(read, case39):
    raw, dyr = (path.read_text() for path in shipped_files())
    lines = [line for line in raw.splitlines() if not line.replace(" ", "").startswith("1,2,")]
    at = next(k for k, line in enumerate(lines) if "BEGIN TWO-TERMINAL" in line) + 1
    raw = "\n".join([*lines[:at], "'LINK',1,5,100,500", "1,2,20,5", "2,2,20,15", *lines[at:]])
    flow = case39.voltage[:2] * (case39.admittances[0] @ case39.voltage[:2]).conj()
    assert read(raw, dyr, {"DC": "load"}).load[:2] == pytest.approx(flow, abs=2e-3)
    with pytest.raises(InputError, match="only in a solved case"):
        read(raw_text(facts="'SVC',40,0,1"), DYR, {"FACTS": "load"})


def test_what_a_terminal_exchanges_through_a_tie_is_not_lost(read):
    """The stored voltages are the same at both ends of a tie, so they show no flow in it."""
    raw, dyr = (path.read_text() for path in shipped_files())
    whole = read(raw, dyr)
    lines = [line for line in raw.splitlines() if not line.replace(" ", "").startswith("4,'1',1,")]
    bus_4 = next(line for line in lines if line.split(",")[0].strip() == "4")
    for section, record in (("LOAD", bus_4.replace("4", "44", 1)), ("TRANSFORMER", "4,44,'1',0,0.0001")):
        lines.insert(next(k for k, line in enumerate(lines) if f"BEGIN {section}" in line), record)
    lines.insert(next(k for k, line in enumerate(lines) if "BEGIN FACTS" in line) + 1, "'SVC',44,0,1")
    case = read("\n".join(lines), dyr, NEAREST)
    assert case.load[case.bus_index(44)] == pytest.approx(whole.load[whole.bus_index(4)], abs=2e-3)
    assert case.load[case.bus_index(44)].real == pytest.approx(5, abs=2e-3)


def test_a_real_case_with_terminals_beside_ties_keeps_its_balance(shared):
    case = read_case(*(shared / f"samples/grids/t_psse_case3.{kind}" for kind in ("raw", "dyr")), NEAREST)
    slack_mw = own_point(case).generation[0, case.machine_buses == case.slack].real.sum() * 100
    assert (slack_mw, case.load[case.bus_index(153)].real * 100) == pytest.approx((1295, 550), abs=1)
    assert abs(imbalance(case).real.sum()) < 0.01


def test_records_that_cannot_matter_are_listed_and_passed_over(read):
    case = read(dyr=DYR + "Line 'Toggle' L8 2.0 /\n7 'LCFB1' 1 1 1 0 1 /\n901 'OLTC1T' 40 1 30 0 5 /")
    assert not case.simplified
    assert departures(case) == [
        "LCFB1, 1 record: passed over, as a control that takes longer than a run",
        "OLTC1T, 1 record: passed over, as a control that takes longer than a run",
        "TOGGLE, 1 record: passed over, as another simulator's disturbance",
    ]


@pytest.mark.parametrize(
    ("record", "what"),
    [
        ("7 'DISTR1' 40 1 1 /", "relay"),
        ("40 'LDSHBL' 1 59 0 .1 /", "load shedding"),
        ("0 'LVSHAL' * 0.8 /", "load shedding"),
        ("7 'MAXEX1' 1 3 /", "field limiter"),
        ("7 'USRMDL' 1 'OURS' 7 0 /", "field limiter"),
        ("7 'LOEXR1T' 1 3 /", "plant relay"),
        ("99 'NEVERSEEN' 1 3 /", "unknown"),
    ],
)
def test_protection_and_limiters_are_never_passed_over(read, record, what):
    with pytest.raises(InputError, match=f" {what} +1 .*=none"):
        read(dyr=DYR + record)
    assert departures(read(dyr=DYR + record, simplify=NEAREST))[0].split(":")[0].endswith("=none")


def test_a_load_s_record_does_not_go_with_a_machine_of_the_same_id(read):
    with pytest.raises(InputError, match="LDSHBL"):
        read(adding(machine="40,'1',20,0"), DYR + "40 'LDSHBL' 1 59 /", {"MISSING": "load"})


def test_a_unit_with_no_generator_takes_its_controls_and_relays_with_it(read):
    controls = "40 'AC7B' X 1 /\n40 'SEXS' X 1 /\n40 'MAXEX1' X 1 /\n4001 'VTGTPAT' 7 40 'X' .5 5 0 .1 /"
    case = read(adding(machine="40,'X',20,0"), DYR + controls, {"MISSING": "load"})
    assert case.simplified == {"MISSING": "load"}


def test_nearest_says_what_it_chose_and_each_choice_can_be_named(read):
    dyr = DYR + "7 'EXAC4' 1 0 1 -1 1 10 200 .02 5.6 -4.5 0 /\n7 'USRMDL' 1 'OURS' 5 0 /\n7 'PSS4B' 1 0 /"
    case = read(dyr=dyr, simplify=NEAREST | {"PSS4B": "none"})
    assert departures(case) == [
        "simplified PSS4B=none, EXAC4=SEXS, OURS=TGOV1: 33% of the generation",
        "OURS, 1 record: its values are not understood, so TGOV1 has typical ones",
    ]
    assert case.machines[1].devices[1].values == (0.1, 10, 200, 0.02, -4.5, 5.6)
    assert read(dyr=dyr, simplify=case.simplified).machines == case.machines
    with pytest.raises(InputError, match="SEXS cannot stand in for OURS, whose kind is governor"):
        read(dyr=dyr, simplify=NEAREST | {"OURS": "SEXS"})


@pytest.mark.parametrize("model", ["WSIEG1", "GENROE", "GENSAE", "ESDC1A"])
def test_a_supported_model_is_replaced_only_by_name(model):
    relative = STAND_INS[model].model
    filed, kept, replaced = (
        read_case(*FILES[model], choices).machines[0].devices[-1]
        for choices in ({}, NEAREST, {model: relative})
    )
    assert kept == filed
    assert (replaced.model, replaced.values) == (relative, filed.values[: len(replaced.values)])


def nearest_to(record, tmp_path):
    (tmp_path / "unit.dyr").write_text(f"{ROUND_ROTOR}1 {record} /")
    return read_case(RAW, tmp_path / "unit.dyr", NEAREST)


# Each record, its steady gain from the voltage error to the field voltage, and its ceiling.
EXCITERS = [
    ("'ESAC4A' 1 0 1 -1 1 10 200 .015 5.6 -4.5 0", 200, 5.6),
    ("'ESAC5A' 1 0 400 .02 7.3 -7.3 1 .8 .03 1 0 0 0 0 0 0", 400, 7.3),
    ("'ESAC2A' 1 0 0 0 400 .01 8 -8 25 105 -95 .6 6 1 .03 1 0 0 1 0 0 0 0", 400 * 25 / 26, 6 * 100 / 101),
    ("'ESAC8B' 1 0 80 5 10 .1 1 0 10 0 1.2 1 0 0 0 0", 80, 10),
    ("'AC8B' 1 0 80 5 10 .1 99 -99 1 0 35 0 0 0 1 1.2 6 0 0 0 0 0", 80, 6),
    ("'DC4B' 1 0 0 0 20 5 2 .02 6 -2 2 .2 1 .8 0 0 0 0 0 0 0", 40, 0.5 * 6),
    ("'AC7B' 1 0 15 2 0 .03 6 -6 60 30 1 -1 10 10 0 .15 0 1 0 0 1 1.2 7 0 0 0 0 0", 100, 7),
    ("'ST5B' 1 0 .8 6 .08 .01 200 5 -4 .004 0 2 10 .1 .05 .1 2 .08 .08", 200, 0.5 * 5),
    ("'ST6B' 1 1 0 18 45 0 0 4.8 -3.8 1 1 1 17 4 4.8 -3.8 1 .02", 18, 0.5 * 4.8),
    ("'ST7B' 1 1 1 0 1 1 1.1 .9 40 5 -4.5 1 1 1 1 1 3", 40, 0.5 * 5),
    ("'ESST2A' 1 0 120 .15 1 0 1 .5 .05 1 4.9 8 1.8 3.6", 120 * 4.9, 3.6),
]


@pytest.mark.parametrize(("record", "gain", "ceiling"), EXCITERS, ids=[row[0].split()[0] for row in EXCITERS])
def test_an_exciter_s_stand_in_has_its_gain_and_ceiling(tmp_path, record, gain, ceiling):
    case = nearest_to(record, tmp_path)
    device = case.machines[0].devices[1]
    bench = Bench(
        device.model, **dict(zip(MODELS[device.model].parameters.split(), device.values, strict=True))
    )
    assert bench.gain("vs", [0])[0] == pytest.approx(gain, rel=0.01)
    assert bench.run(7, 0.004, v=0.5)(7) == pytest.approx(ceiling, rel=0.01)
    assert not simulate(case, named_fault(case, "2-3:1", 0.05)).unstable[0]


@pytest.mark.parametrize("model", STAND_INS)
def test_every_stand_in_gets_the_values_that_it_cannot_do_without(model):
    stand_in = STAND_INS[model]
    device = stand_in.device(np.linspace(1, 2, len(stand_in.layout.split())))
    named = dict(zip(MODELS[device.model].parameters.split(), device.values, strict=True))
    needed = {
        "k",
        "ka",
        "emax",
        "vrmax",
        "r",
        "vmax",
        "pmax",
        "gmax",
        "tw",
        "tr" * ("tw" in named),
        "h",
        "xd2",
    }
    assert all(named[name] for name in needed & set(named))
