import cmath
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.grid.small_case import DYR, RATINGS, VERSIONS, adding, imbalance, raw_text
from tsadaemon.errors import InputError
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.scenarios import named_fault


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


@pytest.mark.parametrize("version", [23, 30, 35])
def test_buses_keep_the_names_that_say_more_than_their_numbers(read, version):
    raw = raw_text(version).replace("'B'", "'Bus 7  '").replace("'C'", "'ODESSA  2 '")
    names = read(raw).bus_names
    assert (sorted(names), names[40]) == ([40, 901], "ODESSA 2")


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
    assert_is_the_small_case(read(raw, DYR + "7 'REGCB1' 2 1 2 3 /\n99 'GENCLS' 1 3 0 /"))


@pytest.mark.parametrize("regulated", [77, 50], ids=["absent", "isolated"])
def test_a_machine_whose_regulated_bus_is_gone_keeps_its_voltage(read, regulated):
    case = read(adding(bus="50,'ISOLATED',230,4").replace("5,99,-99,1.01,0", f"5,99,-99,1.05,{regulated}"))
    assert abs(case.voltage[1]) == pytest.approx(1.01)


def test_a_whole_case_is_read_though_it_is_marked_as_changes(read):
    assert_is_the_small_case(read("1" + raw_text()[1:]))


@pytest.mark.parametrize("title", ["2018, 100, 3 areas", "1 2 3", "39 bus case, 345 kV"])
def test_a_title_may_start_with_numbers(read, title):
    assert_is_the_small_case(read(raw_text().replace("A title", title)))


GENROU = "901 'GENROU' 1 7 .03 .7 .05 4 0 1.8 1.7 .3 .5 .25 .15 .05 .3 /\n7 'GENCLS' 1 4 0 /\n"
STEAM = "20 0 0 .2 .5 -.5 1 0 .4 1"


@pytest.mark.parametrize("simplify", [{}, {"WSIEG1": "IEEEG1"}])
@pytest.mark.parametrize("second_shaft", ["0 0", "0 ' '", "0,'',", "0 'L'"])
def test_last_values_that_mean_none_may_be_left_off(read, simplify, second_shaft):
    case = read(dyr=f"{GENROU}901 'WSIEG1' 1 {second_shaft} {STEAM} /", simplify=simplify)
    values = case.machines[0].devices[1].values
    assert values[:12] == (0, 0, *map(float, STEAM.split()))
    assert values[12:] == (0,) * (10 if simplify else 24)
    assert case.notes == ("WSIEG1, 1 record: the values from K2 on are missing, and taken as zero",)


def test_a_turbine_s_rating_is_taken_to_the_machine_s_base(read):
    case = read(dyr=f"{GENROU}901 'GGOV1' 1 {'1 ' * 29} 150 0 4 5 99 -99 /")
    assert case.machines[0].devices[1].values[29] == 150 / 200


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
        (raw_text().replace("A title\n", ""), DYR, "small.raw:3: a title line is missing"),
        (raw_text(23).replace("A title\n\n", ""), DYR, "small.raw:2: a title line is missing"),
        ("1" + raw_text()[1:].replace("20,3,", "20,2,"), DYR, "holds changes to another case"),
        (raw_text(branch="", transformer=""), DYR, "no branch in service, read as a file of version 33"),
        (raw_text(), GENROU + "901 'SEXS' 1 .1 10 100 .05 -4 /", "SEXS needs 6 values .* and has 5"),
        (raw_text(), DYR.replace("4.0", "4.0 1"), "GENCLS needs 2 values .* and has 3"),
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


def test_a_record_that_has_lost_its_last_line_ends_where_the_next_starts(read):
    converter = "7 'REGCA1' 1 1 .02 10 .9 .4 1.22\n 1.2 .9 .5 -1.3 .02\n"
    case = read(dyr=converter + "901 'GENCLS' 1 5.0 1.0 /")
    assert [machine.devices[0].values[-5:] for machine in case.machines] == [(5, 1), (0.02, 0, 0, 0, 0)]
    assert case.notes == ("REGCA1, 1 record: the values from KHV on are missing, and taken as zero",)


def test_a_line_copied_from_the_console_is_found(case39):
    assert case39.find_branch("29\N{EN DASH}28") == case39.find_branch("28-29")
    assert named_fault(case39, "29\N{EN DASH}28", 0.1, position=0.25).position == 0.75
