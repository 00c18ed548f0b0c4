"""`assess` says "No fault." only of data that would have shown one, and `check` names the same trouble."""

import numpy as np
import pytest

from tests.assess.sites import quiet
from tests.formats.sources import ABC, read, waves, write_comtrade
from tsadaemon.assess.bundle import load_bundle
from tsadaemon.checks.dead_voltages import DeadVoltages
from tsadaemon.checks.survey import survey_of_file
from tsadaemon.cli.commands.assess.show import show_table
from tsadaemon.cli.playback import Playback
from tsadaemon.errors import InputError
from tsadaemon.formats.tables.writer import write_csv
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.frames.recording import Layout

T_S = np.arange(480) / 480
NOISE = np.random.default_rng(0).rayleigh(80, 50)


@pytest.fixture
def assess(capsys, caplog):
    def assess(*paths, bundle=None, **channel_map):
        caplog.clear()
        show_table(Playback(paths, ChannelMap.model_validate(channel_map), bundle))
        return capsys.readouterr().out + caplog.text

    return assess


def findings(path):
    return {one.kind: one for one in survey_of_file(path, ChannelMap(), None, 3).findings}


def table(path, **columns):
    """A second of data. Each keyword is a voltage's PMU, with its magnitudes."""
    header = "time" + "".join(f",{pmu}.V.mag,{pmu}.V.deg" for pmu in columns)
    values = np.column_stack([np.broadcast_to(each, 50) for each in columns.values()])
    rows = [f"{n / 50}" + "".join(f",{value},10" for value in row) for n, row in enumerate(values)]
    path.write_text("\n".join([header, *rows]))
    return path


def record(path, *buses):
    """Each bus is its name, unit and level."""
    channels = [(f"U{phase} {name}", phase, unit) for name, unit, _ in buses for phase in "abc"]
    return write_comtrade(path, channels, T_S, waves(T_S, np.concatenate([bus[2] * ABC for bus in buses])))


@pytest.mark.parametrize("level", [1.02, 63.5, 230, 132_790])
def test_a_live_voltage_in_any_usual_unit_has_no_fault(tmp_path, assess, level):
    path = table(tmp_path / "a.csv", A=level)
    assert assess(path).endswith("No fault.\n")
    assert not findings(path)


@pytest.mark.parametrize(("level", "said"), [(0.08, "0.08 V"), (1, "1.00 V"), (12, "12 V")])
def test_a_dead_bus_is_an_error(tmp_path, assess, level, said):
    path = record(tmp_path / "a.cfg", ("bus", "V", level))
    with pytest.raises(InputError, match=rf"No usable voltage comes from North.V \({said}\)"):
        assess(path)
    assert findings(path)["dead"].doubt


@pytest.mark.parametrize(
    ("values", "said"),
    [
        (0.01, "B.V (0.01 V)"),
        (np.nan, "B.V (nothing)"),
        (NOISE, "B.V (noise of"),
        (7.97, "set `voltage_unit`"),
        (np.where(np.arange(50) < 20, 3, 2e5), "B.V for 0.4 s"),
        (np.where(np.arange(50) < 40, 2e5, np.nan), "B.V for 0.2 s"),
    ],
    ids=["dead", "lost", "noise", "perhaps kV", "energised late", "lost at the end"],
)
def test_a_live_bus_does_not_speak_for_a_dead_one(tmp_path, assess, values, said):
    output = assess(table(tmp_path / "a.csv", A=2e5, B=values))
    assert "No fault." not in output and said in output


@pytest.mark.parametrize(
    "shares",
    [
        np.where(np.arange(50) < 30, 1, 0.5),
        np.where(np.arange(50) < 15, 0.5, 1),
        np.linspace(1, 0.5, 50),
    ],
    ids=["falls for good", "starts in a sag", "sinks"],
)
def test_a_voltage_that_leaves_its_level_is_never_passed_over(tmp_path, assess, shares):
    output = assess(table(tmp_path / "a.csv", A=2e5 * shares))
    assert "No fault." not in output and "not steady at A.V (down to 0.5" in output


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda v, t_s: np.where(t_s < 1, v, v[60]), "frozen at BUS3.V for 2.0 s"),
        (lambda v, t_s: v * (0.96 + 0.04 * np.exp(9j * t_s)), "not steady at BUS3.V"),
    ],
    ids=["frozen", "a distant slip"],
)
def test_a_voltage_that_is_frozen_or_beats_is_never_passed_over(tmp_path, assess, spoil, said):
    recording = quiet(rows=180).in_layout(Layout((("BUS3", "V"),)))
    write_csv(tmp_path / "quiet.csv", [recording])
    assert assess(tmp_path / "quiet.csv").endswith("No fault.\n")
    recording.phasors[:, 0] = spoil(recording.phasors[:, 0], np.arange(180) / 60)
    write_csv(tmp_path / "a.csv", [recording])
    output = assess(tmp_path / "a.csv")
    assert "No fault." not in output and said in output


def test_a_dead_phase_is_named(tmp_path, assess):
    channels = [(f"U{phase}", phase, "kV") for phase in "abc"]
    output = assess(write_comtrade(tmp_path / "a.cfg", channels, T_S, waves(T_S, 63 * ABC * [1, 1e-3, 1])))
    assert "No fault." not in output and "phase Ub of North is dead" in output


@pytest.mark.parametrize(("hertz", "is_wrong"), [(50, True), (100, True), (58, False)])
def test_waveforms_far_from_the_stated_frequency_are_named(tmp_path, assess, hertz, is_wrong):
    channels = [(f"U{phase}", phase, "kV") for phase in "abc"]
    output = assess(write_comtrade(tmp_path / "a.cfg", channels, T_S, waves(T_S, 63 * ABC, hertz)))
    assert (f"at {hertz} Hz, not 60 Hz" in output) == is_wrong


@pytest.mark.parametrize("phases", ["R Y B", "R W B", "U V W", "Red Yellow Blue"])
def test_each_country_s_phases_make_one_voltage(tmp_path, phases):
    header = "time" + "".join(f",BAY_V{phase} Magnitude,BAY_V{phase} Angle" for phase in phases.split())
    (tmp_path / "a.csv").write_text(f"{header}\n0.02,60,10,90,-110,120,130\n")
    assert abs(read(tmp_path / "a.csv").phasors).tolist() == [[pytest.approx(90)]]


def test_a_channel_in_an_unknown_unit_could_have_shown_a_fault(tmp_path, assess):
    path = record(tmp_path / "a.cfg", ("aux", "V", 230), ("bus", "kVolt eff", 63))
    output = assess(path)
    assert "could have been missed" in output and "Ua bus, Ub bus, Uc bus" in output
    assert "'kVolt eff'" in findings(path)["left_out"].text
    ignored = {"North": {"ignore": ["Ua bus", "Ub bus", "Uc bus"]}}
    assert assess(path, pmus=ignored).endswith("No fault.\n")


@pytest.mark.parametrize("names", [("Uab", "Ubc", "Uca"), ("Ua RMS", "Ub RMS", "Uc RMS")])
def test_an_auxiliary_supply_does_not_speak_for_the_bus(tmp_path, assess, names):
    channels = [(f"U{phase} aux", phase, "V") for phase in "abc"] + [(name, "", "kV") for name in names]
    path = write_comtrade(tmp_path / "a.cfg", channels, T_S, waves(T_S, np.r_[230 * ABC, 110 * ABC]))
    output = assess(path)
    assert "could have been missed" in output and f"left out {', '.join(names)}" in output


def test_a_record_that_is_cut_short_could_have_had_a_fault(tmp_path, assess):
    path, data = record(tmp_path / "a.cfg", ("bus", "kV", 63)), tmp_path / "a.dat"
    data.write_bytes(data.read_bytes()[: 14 * 300])
    assert "could have been missed" in assess(path)


@pytest.mark.parametrize(("heading", "could_miss"), [("U Betrag [kV]", True), ("Temperature", False)])
def test_a_column_that_is_left_out_is_named(tmp_path, assess, caplog, heading, could_miss):
    caplog.set_level("INFO")
    path = tmp_path / "a.csv"
    path.write_text(f"time,V.mag,V.deg,{heading}\n" + "".join(f"{n / 50},230,10,63\n" for n in range(50)))
    output = assess(path)
    assert f"'{heading}'" in output and ("No fault." not in output) == could_miss
    assert assess(path, columns={heading: "ignore"}).endswith("No fault.\n")


def test_a_pmu_that_the_bundle_lacks_was_not_watched(tmp_path, assess):
    rows = quiet()
    more = rows.in_layout(Layout((*rows.layout.channels, ("Mill", "V"))))
    more.phasors[:, -1] = 2e5
    write_csv(tmp_path / "a.csv", [more])
    output = assess(tmp_path / "a.csv", bundle=load_bundle(None))
    assert "could have been missed" in output and "Mill" in output


@pytest.mark.parametrize(
    ("files", "start"),
    [
        ("cp1251_sag.cfg cp1251_quiet.cfg", "10:00:00.69"),
        ("cp1251_quiet.cfg cp1251_sag.cfg", "10:00:00.69"),
        ("unknown_unit.cfg", "10:00:00.69"),
        ("segments.cfg", "10:00:06.49"),
        ("comma_in_name.cfg", "10:00:00.69"),
        ("four_header_rows.csv", "10:00:00.78"),
        ("bay_ryb.csv", "10:00:00.69"),
        ("gpa_tags.csv", "10:00:00.78"),
    ],
)
def test_sags_in_awkward_files(shared, assess, files, start):
    output = assess(*(shared / "faults/files" / name for name in files.split()))
    assert f"2024-03-14T{start}" in output and "0.40 pu" in output


@pytest.mark.parametrize("rows_a_chunk", [7, 240])
@pytest.mark.parametrize("has_bundle", [False, True])
def test_dead_spells_are_timed_across_chunks(rows_a_chunk, has_bundle):
    rows = quiet(rows=240)
    first, second, third, fourth = np.flatnonzero(rows.layout.is_voltage)[:4]
    rows.phasors[:120, first] *= 1e-3
    rows.phasors[60:120, second] *= 1e-3
    rows.phasors[180:, third] = np.nan
    rows.phasors[100, fourth] *= 1e3  # a spike sets no level
    voltages = DeadVoltages(rows.layout if has_bundle else None)
    for start in range(0, 240, rows_a_chunk):
        voltages.add(rows[start : start + rows_a_chunk])
    lost = "" if has_bundle else ", BUS3.V for 1.0 s"
    assert (
        voltages.interruptions()
        == f"The voltage is dead or lost at BUS1.V for 2.0 s, BUS2.V for 1.0 s{lost}."
    )
    assert voltages.finding() is None
