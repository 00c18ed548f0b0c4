import cmath
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tsadaemon.errors import InputError
from tsadaemon.grid.models import MODELS
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.psse import read_case, shipped_files
from tsadaemon.grid.psse.simplify import parse_simplify

DYR = "901 'GENCLS' 1 5.0 1.0 /\n7 'GENCLS' 1 4.0 0.0 /\n"
RATINGS = "0," * 12
V33 = {
    "bus": "901,'A, B/C',20,3,1,1,1,1.02,0\n7,'B',230,2,1,1,1,1.01,-3\n40,'C',230,1,1,1,1,0.98,-5",
    "load": "40,'1',1,1,1,150,30,0,0,0,0",
    "shunt": "40,'1',1,1,20",
    "machine": "901,'1',100,10,99,-99,1.02,0,200,0,0.3,0,0,1,1\n7,'1',50,5,99,-99,1.01,0,80,0,0.25,0,0,1,1",
    "branch": "7,-40,'1',0.01,0.1,0.02,0,0,0,0,0.01,0,0.03,1\n7,40,'2',0.01,0.1,0.02,0,0,0,0,0,0,0,0",
    "transformer": "901,40,0,'1',1,1,1,0,0,2,'T',1\n0.002,0.05,100\n1.05,0,10\n1,0",
    "area": "1,0,0,10,'AREA'",
    **dict.fromkeys(["dc", "vsc", "correction", "multi_dc", "sections", "zone", "transfer", "owner"], ""),
    "facts": "",
    "switched": "7,1,0,1,1.05,0.95,0,100,'',15,1,15",
}
V34 = (
    {"settings": "GENERAL, THRSHZ=0.0001\nRATING, 1, 'RATE1', 'SET 1'"}
    | dict(list(V33.items())[:4])
    | {"branch": f"@! I, J\n7,40,'1',0.01,0.1,0.02,'NAME',{RATINGS}0,0.01,0,0.03,1", "switch": ""}
    | dict(list(V33.items())[5:])
)
VERSIONS = {
    23: {
        "bus": "901,3,0,0,0,0,1,1.02,0,'A',20,1\n7,2,0,0,0,0,1,1.01,-3,'B',230,1\n"
        "40,1,150,30,1,20,1,0.98,-5,'C',230,1",
        "machine": V33["machine"],
        "branch": "7,-40,'1',0.01,0.1,0.02,0,0,0,0,0,0,0.01,0,0.03,1\n901,40,'1',0.002,0.05,0,0,0,0,1.05,10",
        **dict.fromkeys(["adjustment", "area", "dc"], ""),
        "switched": "7,1,1.05,0.95,0,15,1,15",
    },
    30: {
        "bus": "901,'A',20,3,0,0,1,1,1.02,0\n7,'B',230,2,0,0,1,1,1.01,-3\n40,'C',230,1,1,20,1,1,0.98,-5,1",
        **{name: V33[name] for name in ["load", "machine", "branch", "transformer", "area", "dc", "vsc"]},
        "switched": "7,1,1.05,0.95,0,100,'',15,1,15",
    },
    31: V33 | {"switched": "7,1,1.05,0.95,0,100,'',15,1,15"},
    32: V33,
    33: V33,
    34: V34,
    35: V34
    | {
        "machine": "901,'1',100,10,99,-99,1.02,0,0,200,0,0.3,0,0,1,1\n7,'1',50,5,99,-99,1.01,0,0,80,0,0.25",
        "switched": "7,'1',1,0,1,1.05,0.95,0,0,100,'',15,1,1,15",
    },
}
VERSIONS[29] = VERSIONS[30] | {"switched": "7,1,1.05,0.95,0,'',15.0,1,15.0"}


def raw_text(version=33, **changes):
    sections = (VERSIONS[version] | changes).values()
    header = f"0, 100.0, {version}, 0, 1, 60.0 / a case" if version > 30 else "0 100.0"
    header += " / PSS/E-29.5    THU, JAN 01 2004" * (version == 29)
    return f"{header}\nA title\n\n" + "".join(f"{text}\n0 / end\n".lstrip() for text in sections) + "Q\n"


def adding(**records):
    return raw_text(**{name: f"{V33[name]}\n{text}" for name, text in records.items()})


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("case")

    def read(raw=None, dyr=DYR, simplify=None):
        (folder / "small.raw").write_text(raw_text() if raw is None else raw, newline="")
        (folder / "small.dyr").write_text(dyr, newline="")
        return read_case(folder / "small.raw", folder / "small.dyr", simplify)

    return read


def imbalance(case):
    current = case.shunt * case.voltage
    np.add.at(current, case.ends, np.einsum("bij,bj->bi", case.admittances, case.voltage[case.ends]))
    power = case.voltage * current.conj() + case.load
    np.subtract.at(power, case.machine_buses, [machine.power for machine in case.machines])
    return power


def assert_is_the_small_case(case):
    assert case.bus_numbers.tolist() == [901, 7, 40]
    assert (case.slack, case.regulated.tolist(), case.base_kv.tolist()) == (0, [1, 1, 0], [20, 230, 230])
    assert case.voltage[2] == pytest.approx(cmath.rect(0.98, math.radians(-5)))
    assert case.load == pytest.approx([0, 0, 1.5 + 0.3j])
    assert case.shunt == pytest.approx([0, 0.15j, 0.01 + 0.2j])
    line, transformer = case.branches
    assert (line.impedance, line.charging, line.shunts, line.is_line) == (
        0.01 + 0.1j,
        0.02,
        (0.01j, 0.03j),
        True,
    )
    assert (transformer.impedance, transformer.is_line) == (0.002 + 0.05j, False)
    assert transformer.tap == pytest.approx(cmath.rect(1.05, math.radians(10)))
    machine = case.machines[1]
    assert (machine.bus, machine.power, machine.rating, machine.source_impedance) == (
        1,
        0.5 + 0.05j,
        0.8,
        0.25j,
    )
    assert [(device.model, device.values) for device in machine.devices] == [("GENCLS", (4, 0))]


@pytest.mark.parametrize("version", VERSIONS)
def test_every_version_gives_the_same_case(read, version):
    assert_is_the_small_case(read(raw_text(version)))


@pytest.mark.parametrize(
    "resave",
    [
        str.lower,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", " ; "),
        lambda text: text.replace(",", ";").replace(".", ",") if "title" in text else text,
        lambda text: text.replace("'", '"'),
        lambda text: text.replace("'B'", "'O'HARE '"),
        lambda text: "\n" + text.replace("/ end\n", "/ end\n\n,,,\n"),
        lambda text: text.replace(",0,0,1,1\n", ",,,,\n").replace("0.25", "2.5D-1").replace("4.0 ", "\n4.0 "),
    ],
)
def test_a_file_saved_another_way_reads_the_same(read, resave):
    assert_is_the_small_case(read(resave(raw_text()), resave(DYR)))


def test_the_shipped_case_is_solved(case39):
    assert (len(case39.voltage), len(case39.branches), len(case39.machines)) == (39, 46, 10)
    assert abs(imbalance(case39)).max() < 2e-3


# One transformer: 200 MVA, 21/241.5 kV, tapped to 22.05 kV, 0.004 + j0.1 pu, core 0.001 - j0.005 pu.
Z, I0 = math.hypot(0.004, 0.1), math.hypot(0.001, 0.005)
CORE = 2 / 1.05**2


@pytest.mark.parametrize(
    "record",
    [
        f"901,40,0,'1',1,1,1,{0.001 * CORE},{-0.005 * CORE}\n0.002,0.05,200\n1.1025,21\n1.05,241.5",
        f"901,40,0,'1',2,2,2,200000,{I0}\n0.004,0.1,200\n22.05,21\n241.5,241.5",
        f"901,40,0,'1',3,3,2,200000,{I0}\n800000,{Z},200\n1.05,21\n1,241.5",
    ],
)
def test_transformer_codes_describe_one_transformer(read, record):
    y, t1, t2 = 1 / (0.002 + 0.05j), 1.1025, 1.05
    expected = [[y / t1**2 + (0.001 - 0.005j) * CORE, -y / t1 / t2], [-y / t1 / t2, y / t2**2]]
    assert read(raw_text(transformer=record)).branches[1].admittance == pytest.approx(np.array(expected))


@pytest.mark.parametrize(
    ("version", "winding", "table"),
    [
        (33, "1.05,0,0,0,0,0,1,0,0,0,0,0,33,4", "4,1.0,1.0,1.1,1.4,0,0"),
        (35, f"1.05,0,0,{RATINGS}1,0,0,0,0,0,0,33,4", "4,1.0,1.0,0,1.1,1.4,0,0,0,0"),
        (33, "1,0,10,0,0,0,3,0,0,0,0,0,33,4", "4,0,1.0,20,1.4"),
        (
            34,
            f"1.05,0,0,{RATINGS}1,0,0,0,0,0,33,4",
            "4,.5,1,0,.6,1,0,.7,1,0,.8,1,0,.9,1,0,1,1,0\n1.1,1.4,0,0,0,0",
        ),
    ],
)
def test_impedance_correction(read, version, winding, table):
    case = read(raw_text(version, transformer=f"901,40,0,'1'\n0,0.05\n{winding}\n1", correction=table))
    assert case.branches[1].impedance == pytest.approx(0.06j)


@pytest.mark.parametrize(("status", "legs"), [(1, [0.04, 0.06, 0.16]), (2, [0.04, 0.16]), (3, [0.04, 0.06])])
def test_three_windings_meet_at_a_star_point(read, status, legs):
    record = f"901,40,7,'1',1,2,1,0,0,2,'T',{status}\n0,0.1,100,0,0.11,50,0,0.4,200\n1.02\n1\n1"
    case = read(raw_text(transformer=record))
    assert [branch.impedance.imag for branch in case.branches[1:]] == pytest.approx(legs)
    assert {branch.end for branch in case.branches[1:]} == {3}
    assert abs(imbalance(case)[3]) < 1e-9
    assert Placement(case).buses == (7, 40, 901)


def test_load_parts_are_summed_at_the_stored_voltage(read):
    case = read(raw_text(34, load="40,'1',1,1,1,10,1,20,2,30,-3,1,1,0,5,0,1\n40,'2',0,1,1,99,99"))
    assert case.load[2] * 100 == pytest.approx((10 + 1j) * (1 + 2 * 0.98 + 3 * 0.98**2) - 5)


def test_parallel_circuits_and_shared_buses_get_names_of_their_own(read):
    raw = adding(branch="40,7,'b',0,0.2\n40,7,'B',0,0.3", machine="7,'g2',5,0,9,-9,1.01,0,10,0,0.2")
    case = read(raw, DYR + "7,'gencls','G2',3,0/")
    assert [case.branch_name(k) for k in range(4)] == ["7-40:1", "40-7:B", "40-7:BR2", "901-40"]
    assert [(machine.id, machine.devices[0].values[0]) for machine in case.machines[1:]] == [
        ("1", 4),
        ("G2", 3),
    ]
    with pytest.raises(InputError, match="ambiguous"):
        case.find_branch("7-40")


@pytest.mark.parametrize(
    ("machine", "held"),
    [("5,99,-99,1.03,0", 1.03), ("5,99,-99,0.98,40", 1.01), ("99,99,-99,1.08,0", 1.01)],
    ids=["a new set-point", "remote", "at its limit"],
)
def test_the_voltage_that_a_machine_holds(read, machine, held):
    case = read(raw_text().replace("5,99,-99,1.01,0", machine))
    assert abs(case.voltage[1]) == pytest.approx(held)


def test_a_step_up_transformer_in_the_machine_record_becomes_a_branch(read):
    case = read(raw_text().replace("0.25,0,0,1,1", "0.25,0.002,0.12,1.05,1"))
    assert case.machines[1].bus == 3
    assert case.branches[-1].impedance == pytest.approx(0.0025 + 0.15j)
    assert case.regulated.tolist() == [True, False, False, True]
    assert imbalance(case) == pytest.approx([*imbalance(read()), 0])


def test_dead_equipment_is_left_out(read):
    raw = adding(
        bus="50,'ISOLATED',230,4\n51,'CUT OFF',230,1",
        load="50,'1',1,1,1,10\n51,'1',1,1,1,10",
        machine="50,'1',10\n7,'2',10,0,0,0,1,0,10,0,1,0,0,1,0",
        branch="50,40,'1',0,0.1",
    )
    assert_is_the_small_case(read(raw, DYR + "7 'REGCA1' 2 1 2 3 /\n99 'GENCLS' 1 3 0 /"))


def test_unsupported_models_are_listed_by_name_and_bus_until_simplified(read):
    raw = adding(machine="40,'S',30,6\n40,'X',20,0")
    dyr = DYR + "40 'WT3E1' S 0 /\n40 'WT3G1' S 0 /\n7 'USRMDL' 1 'MYGOV' 5 0 /\n40 'CLODBL' * 1 /"
    with pytest.raises(InputError) as refusal:
        read(raw, dyr)
    assert str(refusal.value).splitlines()[1:] == [
        "  Model    What                           Units   MW  At buses  Nearest",
        "  CLODBL   load model                         1  150  40        --simplify CLODBL=none",
        "  MYGOV    governor                           1   50  7         --simplify MYGOV=TGOV1",
        "  WT3G1    plant                              1   30  40        --simplify WT3G1=load",
        "  MISSING  unit with no generator record      1   20  40        --simplify MISSING=load",
        "Name a simplification for each, or take all of these with --simplify nearest",
    ]
    case = read(raw, dyr, parse_simplify(["clodbl=NONE,missing=load", "MYGOV=none", "WT3G1=load", "X=none"]))
    assert case.simplified == {"CLODBL": "none", "MISSING": "load", "MYGOV": "none", "WT3G1": "load"}
    assert case.simplified_share == pytest.approx(100 / 200)
    assert case.load[2] == pytest.approx(1 + 0.24j)


def test_a_new_generator_model_needs_no_particular_name(read, monkeypatch):
    monkeypatch.setitem(MODELS, "CLASSIC", replace(MODELS["GENCLS"], name="CLASSIC"))
    assert len(read(dyr=DYR.replace("GENCLS", "CLASSIC")).machines) == 2


def test_an_unrelated_model_cannot_stand_in(read):
    with pytest.raises(InputError, match="SEXS cannot stand in for EXAC1"):
        read(simplify={"EXAC1": "SEXS"})


def test_a_dc_line_is_refused_or_taken_as_what_it_carries(read, case39):
    raw, dyr = (path.read_text() for path in shipped_files())
    lines = [line for line in raw.splitlines() if not line.replace(" ", "").startswith("1,2,")]
    at = next(k for k, line in enumerate(lines) if "BEGIN TWO-TERMINAL" in line) + 1
    raw = "\n".join([*lines[:at], "'LINK',1,5,100,500", "1,2,20,5", "2,2,20,15", *lines[at:]])
    with pytest.raises(InputError, match=r"DC line +1 +124 +1, 2 +--simplify DC=load"):
        read(raw, dyr)
    flow = case39.voltage[:2] * (case39.admittances[0] @ case39.voltage[:2]).conj()
    assert read(raw, dyr, {"DC": "load"}).load[:2] == pytest.approx(flow, abs=2e-3)
    with pytest.raises(InputError, match="only in a solved case"):
        read(raw_text(facts="'SVC',40,0,1"), DYR, {"FACTS": "load"})


@pytest.mark.parametrize(
    ("raw", "dyr", "message"),
    [
        ("", DYR, "small.raw is empty"),
        (raw_text(), "\n", "small.dyr has no records"),
        (DYR, raw_text(), r"small.raw:1: a whole RAW case starts with 0"),
        (raw_text().replace(", 33,", ", 36,"), DYR, "version 36 is not supported"),
        (raw_text(29).replace("/E-29", "(tm)E-28"), DYR, "version 28 is not supported"),
        (raw_text(29).replace("PSS/E-29.5", ""), DYR, "a switched shunt of version 29"),
        (raw_text(30).replace("0 100.0", "0 100.0 33"), DYR, r"small.raw:\d+: "),
        (raw_text().split("0.002")[0], DYR, r"small.raw:\d+: the file is cut short"),
        (raw_text().split("7,40,'2'")[0], DYR, "ends within its branch data"),
        (adding(load="41,'1',1,1,1,5"), DYR, "small.raw:9: bus 41 is not in the bus data"),
        (adding(load="40,'2',1,1,1,abc"), DYR, "small.raw:9: PL must be a number, not 'ABC'"),
        (adding(bus="7,'AGAIN'"), DYR, "bus 7 is given twice"),
        (raw_text(transformer=""), DYR, "not one synchronous grid"),
        (raw_text(), DYR.rstrip("/\n"), "small.dyr:2: the record has no slash"),
        (raw_text(), DYR + DYR, "small.dyr:3: the machine already has a generator"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_errors_name_their_cause_and_place(read, raw, dyr, message):
    with pytest.raises(InputError, match=message):
        read(raw, dyr)


JUNK = st.sampled_from(["", "0", "-1", "4", "7", "1e19", "1e-300", "nan", "'", "/", "\n", "\n0\n", "Q", "²"])


@settings(max_examples=400)
@given(
    st.sampled_from(list(VERSIONS)), st.lists(st.tuples(st.integers(0, 400), JUNK), min_size=1, max_size=3)
)
def test_damaged_files_give_a_finite_case_or_a_message(read, version, damage):
    fields = (raw_text(version) + ",\f," + DYR.replace(" ", ",")).split(",")
    for at, junk in damage:
        fields[at % len(fields)] = junk
    raw, _, dyr = ",".join(fields).partition("\f")
    try:
        case = read(raw, dyr)
    except InputError as error:
        assert "small" in str(error)
    else:
        assert np.isfinite(imbalance(case)).all()
