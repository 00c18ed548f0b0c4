"""Headings as historians write them, beyond a single row of plain words."""

import tomllib

import numpy as np
import pytest

from tests.formats.sources import START_NS, column, names, polar, read
from tests.formats.test_csv import rows_of
from tsadaemon.errors import InputError
from tsadaemon.frames.recording import NS


@pytest.fixture
def load(tmp_path):
    def load(text, **channel_map):
        (tmp_path / "site.csv").write_text(text)
        return read(tmp_path / "site.csv", **channel_map)

    return load


@pytest.mark.parametrize("pmus", [["site"], ["Stn:4:Ln:2", "Stn:5:Ln:1"]])
def test_rows_of_names_types_units_and_descriptions(load, pmus):
    header = [
        "Time" + "".join(f",{pmu}" * 5 for pmu in pmus),
        "T" + ",F,VM,VA,IM,IA" * len(pmus),
        "sec" + ",Hz,KV,DEG,AMP,DEG" * len(pmus),
        "2026-01-31 08:15:00" + ",500 kV line" * 5 * len(pmus),
    ]
    recording = load(rows_of("\n".join(header), *[60, 200, 10, 400, -5] * len(pmus), stamp=lambda n: n / 50))
    assert names(recording) == [f"{pmu}.{channel}" for pmu in pmus for channel in "VI"]
    np.testing.assert_allclose(recording.phasors[0, -2:], polar([2e5, 400], [10, -5]), rtol=1e-6)
    assert recording.t_ns[1] == START_NS + NS // 50 and (recording.freq == 60).all()


def test_units_above_the_row_that_is_understood(load):
    recording = load(rows_of("T,PT1,PT2\nsec,kV,deg\nTime,Voltage magnitude,Voltage angle", 200, 1))
    np.testing.assert_allclose(recording.phasors, polar(2e5, 1), rtol=1e-6)


def test_im_beside_a_real_part_is_still_the_imaginary_part(load):
    assert load(rows_of("time,V RE,V IM,BUS1_IM,BUS1_IA [deg]", 3, 4, 5, 0)).phasors[0].tolist() == [
        3 + 4j,
        5,
    ]


@pytest.mark.parametrize("phases", ["RYB", "RST"])
def test_phases_by_other_letters(load, phases):
    header = "".join(f",BAY7_{kind}{p} Magnitude,BAY7_{kind}{p} Angle" for kind in "VI" for p in phases)
    values = [value for size in (2e5, 300) for degrees in (30, -90, 150) for value in (size, degrees)]
    recording = load(rows_of(f"time{header}", *values))
    assert names(recording) == ["BAY7.V", "BAY7.I"]
    np.testing.assert_allclose(recording.phasors[0], polar([2e5, 300], [30, 30]), rtol=1e-6)


def test_the_advice_for_three_phases_keeps_all_three(load):
    header = "".join(f",Feeder {phase} Mag,Feeder {phase} Ang" for phase in "ABC")
    text = rows_of(f"time{header}", 300, 30, 300, -90, 0, 150)
    with pytest.raises(InputError) as raised:
        load(text)
    recording = load(text, **tomllib.loads(str(raised.value).split("\n", 1)[1])["channel_map"])
    np.testing.assert_allclose(column(recording, "site.V"), polar(200, 30), rtol=1e-6)


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ("MILL-FQ,MILL-SF,MILL-PM1:V,MILL-PA1:VH", "MILL.V1"),
        ("MILL:F,MILL:S,MILL-PM12:ABBI,MILL-PA12:ABBIH", "MILL.I12"),
        ("MILL:F,MILL:S,MILL-EAST:V,MILL-EAST:VH", "MILL-EAST.V"),
        ("MILL.FREQ,MILL.STAT,MILL.B500.VP.MAG,MILL.B500.VP.ANG [deg]", "MILL.B500.VP"),
    ],
)
def test_tags_and_the_frequency_of_their_device(load, header, name):
    recording = load(rows_of(f"time,{header}", 60, 2048, 200, 2))
    np.testing.assert_allclose(column(recording, name), polar(200, 2), rtol=1e-6)
    assert (recording.freq[0, 0], recording.stat[0, 0]) == (60, 2048)


def test_a_frequency_of_no_pmu_is_named(load, caplog):
    caplog.set_level("INFO")
    assert np.isnan(load(rows_of("time,MILLER.freq,MILL.V.mag,MILL.V.deg", 60, 200, 2)).freq).all()
    assert "left out the columns 'MILLER.freq'" in caplog.text


@pytest.mark.parametrize(
    ("start", "advice"), [(b"\xd0\xcf\x11\xe0", "Save the sheet as CSV"), (b"\x89HDF", "Export CSV")]
)
def test_other_formats_are_named(tmp_path, start, advice):
    (tmp_path / "a.xls").write_bytes(start + b"\xaa\0" * 50)
    with pytest.raises(InputError, match=advice):
        read(tmp_path / "a.xls")
