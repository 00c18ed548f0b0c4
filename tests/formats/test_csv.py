import gzip
import re
import tomllib
from datetime import UTC, datetime

import numpy as np
import pytest

from tests.formats.sources import ABC, START_NS, assert_same, column, names, polar, read
from tsadaemon.errors import InputError
from tsadaemon.formats.tables import blocks
from tsadaemon.frames.recording import NS

HEADER = "time,BUS1.V.mag,BUS1.V.deg,BUS1.I_2.mag,BUS1.I_2.deg,BUS1.freq,BUS1.stat"
ROWS = [f"2026-01-31T08:15:00.{20 * n:03}Z,199{n:03}.5,-12.25,1234.5,170.125,49.98,2048" for n in range(12)]
CLEAN = "\n".join([HEADER, *ROWS, ""])


@pytest.fixture
def load(tmp_path):
    def load(text, **channel_map):
        (tmp_path / "site.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read(tmp_path / "site.csv", **channel_map)

    return load


def rows_of(header, *values, stamp=lambda n: f"2026-01-31 08:15:00.{20 * n:03}"):
    return "\n".join([header, *(",".join(map(str, [stamp(n), *values])) for n in range(12))])


def test_native_values(load):
    recording = load(CLEAN)
    assert names(recording) == ["BUS1.V", "BUS1.I_2"]
    assert recording.t_ns[1] == START_NS + 20_000_000
    np.testing.assert_allclose(recording.phasors[1], polar([199_001.5, 1234.5], [-12.25, 170.125]), rtol=1e-7)
    assert (recording.freq[0, 0], recording.stat[0, 0]) == (np.float32(49.98), 2048)
    assert np.isnan(recording.rocof).all()


def semicolons(text):
    return re.sub(r"(\d)\.(\d)", r"\1,\2", text.replace(",", ";"))


SAVED_AS = {
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "degree signs in Latin-1": CLEAN.replace(".deg", " [°]").encode("latin-1"),
    "CR alone": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": semicolons(CLEAN),
    "thousands points": semicolons(CLEAN).replace("1234,5", "1.234,5").replace(";199", ";199."),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "quotes and spaces": "\n".join(", ".join(f'"{c}"' for c in row.split(",")) for row in [HEADER, *ROWS]),
    "quoted stamps": re.sub(r"(?m)^(2026[^,]*)", r'"\1"', CLEAN),
    "quoted decimal commas": re.sub(r",(-?\d+)\.(\d+)", r',"\1,\2"', CLEAN),
    "a typographic minus": semicolons(CLEAN).replace("-12,25", "−12,25"),
    "lower case": CLEAN.replace(HEADER, HEADER.lower()),
    "words": CLEAN.replace(HEADER, re.sub("[._]", " ", HEADER)),
    "no-break spaces": CLEAN.replace(HEADER, re.sub("[._]", "\xa0", HEADER)),
    "wrapped headings": CLEAN.replace("BUS1.V.mag", '"BUS1\nV\nmag"'),
    "wide brackets": CLEAN.replace(".deg", " angle\uff08deg\uff09"),
    "spaces for underscores": CLEAN.replace("_", " "),
    "a title": "Export of 31 January,,,,,,\nRate,50\n\n" + CLEAN,
    "a row of units": CLEAN.replace(HEADER, HEADER + "\nUTC,V,deg,A,deg,Hz,"),
    "empty rows": CLEAN.replace(ROWS[3], ROWS[3] + "\n\n  \n,,,,,,") + ",,,,,,\n",
    "spare separators on the first rows": CLEAN.replace("2048\n", "2048,,\n", 5),
    "a closing note in Latin-1": (CLEAN + "Tschüß\n").encode("latin-1"),
    "totals": CLEAN + "Total,1,2,3,4,5,6\n",
    "a last line cut short": CLEAN + ROWS[0][:33],
    "joined files": CLEAN.replace(ROWS[5], f"{ROWS[5]}\n{HEADER}"),
    "newest first": "\n".join([HEADER, *ROWS[::-1]]),
    "a title with numbers": "Export,2026-01-31,08:15,50,1\n" + CLEAN,
    "a remark among the rows": CLEAN.replace(ROWS[5], f"# resumed\n{ROWS[5]}"),
    "one row out of place": "\n".join([HEADER, *ROWS[:4], *ROWS[5:], ROWS[4]]),
    "the later half first": "\n".join([HEADER, *ROWS[6:], *ROWS[:6]]),
    "status as two bytes": CLEAN.replace("2048", "08 00"),
    "milliseconds apart": re.sub(r"\.(\d{3})Z", r",\1", CLEAN).replace("time", "time,Milliseconds"),
    "milliseconds twice": re.sub(r"\.(\d{3})Z", r".\1,\1", CLEAN).replace("time", "time,ms"),
    "local time first": "\n".join(
        [f"Local Time,UTC {HEADER}", *(f"{row[:23].replace('T08', ' 09')},{row}" for row in ROWS)]
    ),
    "every row twice": "\n".join([HEADER, *sorted(ROWS * 2)]),
    "reversed columns": "\n".join(",".join(row.split(",")[::-1]) for row in [HEADER, *ROWS]),
    "a note column": CLEAN.replace("stat\n", "stat,Note\n").replace("2048\n", '2048,"a, b\nc"\n'),
    "hexadecimal status": CLEAN.replace("2048", "0800"),
    "0x status": CLEAN.replace("2048", "0x800"),
    "date and time apart": CLEAN.replace("time", "Date,Time").replace("31T", "31,"),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_files_as_people_save_them(load, way):
    assert_same(load(SAVED_AS[way]), load(CLEAN), volts=0)


@pytest.mark.parametrize(
    ("stamp", "heading", "channel_map"),
    [
        (lambda s: f"31/01/2026 08:15:{s:06.3f}", "Timestamp", {}),
        (lambda s: f"1/31/26 8:15:{s:06.3f} AM", "Date/Time", {}),
        (lambda s: f"31-Jan-2026 08:15:{s:06.3f}", "time", {}),
        (lambda s: f"31 January 26 08:15:{s:06.3f}", "time", {}),
        (lambda s: f"2026-Jan-31 08:15:{s:06.3f}", "time", {}),
        (lambda s: f"20260131T08:15:{s:012.9f}", "time", {}),
        (lambda s: f"2026-01-31T13:45:{s:06.3f}+05:30", "time", {"timezone": "Asia/Tokyo"}),
        (lambda s: f"2026/01/31 03:15:{s:06.3f}", "time", {"timezone": "America/New_York"}),
        (lambda s: f"2026-01-31 09:15:{s:06.3f}", "Time (UTC+01:00)", {}),
        (lambda s: f"{START_NS // NS + s:.3f}", "t", {}),
        (lambda s: round(START_NS / 1e6 + s * 1e3), "timestamp_ms", {}),
        (lambda s: START_NS + round(s * NS), "", {}),
        (lambda s: (START_NS + round(s * NS)) // 100 + 621_355_968 * 10**9, "Timestamp", {}),
        (lambda s: f"Saturday, January 31st, 2026 8:15:{s:06.3f}\u202fAM".join('""'), "time", {}),
        (lambda s: f"Sat Jan 31 08:15:{s:06.3f} 2026", "time", {}),
        (lambda s: f"20260131T0815{s:06.3f}Z", "time", {}),
        (lambda s: f"202601310815{s:06.3f}", "time", {}),
        (lambda s: f"2026-031 08:15:00:{round(s * 1e3):03}", "time", {}),
        (lambda s: f"2026-01-31-08:15:{s:06.3f}", "time", {}),
        (lambda s: f"08:15:{s:06.3f} 31.01.2026", "time", {}),
        (lambda s: f"31.01.2026 09.15.{s:06.3f}", "time", {"timezone": "Europe/Oslo"}),
        (lambda s: f"2026-01-31 02:15:{s:06.3f} CST", "time", {"timezone": "America/Chicago"}),
        (lambda s: f"26-01-31 08:15:{s:06.3f}", "time", {"date_order": "ymd"}),
        (lambda s: f"2026-01-31 09:15:{s:06.3f}", "Time (CET)", {"timezone": "Europe/Oslo"}),
        (lambda s: f"{START_NS // NS},{round(s * 1e6)}", "SOC,FRACSEC [us]", {}),
        (lambda s: f"740013.{round((0.34375 + s / 86400) * 1e11)}", "time", {}),
        (lambda s: f"{46053.34375 + s / 86400:.11f}", "time", {}),
    ],
)
def test_stamps_as_programs_write_them(load, stamp, heading, channel_map):
    recording = load(rows_of(f"{heading},V.mag,V.deg", 1, 2, stamp=lambda n: stamp(n / 50)), **channel_map)
    np.testing.assert_allclose(recording.t_ns - START_NS, np.arange(12) * NS / 50, atol=1500)


@pytest.mark.parametrize(
    ("date", "heading", "asks_for"),
    [("26-02-03", "time", "date_order"), ("2026-02-03", "Time (CET)", "timezone")],
)
def test_a_stamp_that_could_mean_two_times_is_not_guessed_at(load, date, heading, asks_for):
    with pytest.raises(InputError, match=asks_for):
        load(rows_of(f"{heading},V.mag,V.deg", 1, 2, stamp=lambda n: f"{date} 08:15:00.{20 * n:03}"))


def test_times_from_a_trigger_keep_the_rows_before_it(load):
    recording = load(rows_of("time,V.mag,V.deg", 1, 2, stamp=lambda n: f"{n / 50 - 0.1:.2f}"))
    assert recording.t_ns.tolist() == [86_400 * NS + (n - 5) * NS // 50 for n in range(12)]


@pytest.mark.parametrize("zipped", [False, True])
def test_rows_are_sorted_wherever_in_a_long_file_they_stray(load, monkeypatch, zipped):
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 300)
    order = [*range(50), *range(150, 200), *range(50, 150), 120]
    text = ("time,V.mag,V.deg\n" + "".join(f"{n / 50},{n + 1},0\n" for n in order)).encode()
    assert load(gzip.compress(text) if zipped else text).phasors[:, 0].tolist() == list(range(1, 201))


def test_a_second_that_comes_twice_is_not_sorted_away(load):
    rows = [f"{(n - 50 * (n >= 400)) / 50},{n + 1},0\n" for n in range(1000)]
    assert load("time,V.mag,V.deg\n" + "".join(rows)).phasors[:, 0].tolist() == list(range(1, 1001))


def test_time_runs_on_through_the_end_of_summer_time(load):
    stamps = ["02:59:59.96", "02:59:59.98", "02:00:00.00", "02:00:00.02"]
    text = "time,V.mag,V.deg\n" + "".join(f"2026-10-25 {stamp},1,2\n" for stamp in stamps)
    recording = load(text, timezone="Europe/Oslo")
    assert set(np.diff(recording.t_ns)) == {NS // 50}
    assert recording.t_ns[2] == datetime(2026, 10, 25, 1, tzinfo=UTC).timestamp() * NS


def test_both_passes_of_the_repeated_hour_are_told_apart(load):
    rows = [f"2026-10-25 02:{minute:02}:00,1,2\n" for minute in range(60)]
    recording = load("time,V.mag,V.deg\n" + "".join(rows * 2), timezone="Europe/Oslo")
    assert np.diff(recording.t_ns).tolist() == [60 * NS] * 119


@pytest.mark.parametrize(
    ("header", "name", "scale"),
    [
        ("VoltageMag,VoltageAng", "site.V", 1),
        ("Station A Voltage Magnitude (kV),Station A Voltage Angle (deg)", "Station A.V", 1e3),
        ("North:V1:Magnitude,North:V1:Phase Angle", "North.V1", 1),
        ("North:VPHM,North:VPHA", "North.V", 1),
        ("BUS7_VM,BUS7_VA", "BUS7.V", 1),
        ("bus7_v_mag_kV,bus7_v_angle_deg", "BUS7.V", 1e3),
        ("Bus 7 Vm (kV),Bus 7 Va (deg)", "Bus 7.V", 1e3),
        ("V (kV) mag,V angle", "site.V", 1e3),
        ("Voltage Magnitude in kV,Voltage Angle in degrees", "site.V", 1e3),
        ("North I1 [kA],North I1 [°]", "North.I1", 1e3),
        ("Feeder 2 Mag [Arms],Feeder 2 Ang [Deg]", "site.I_Feeder 2", 1),
    ],
)
def test_headings_as_historians_write_them(load, header, name, scale):
    recording = load(rows_of(f"Timestamp,{header},Active Power [MW]", 200, 60, 5))
    assert names(recording) == [name]
    np.testing.assert_allclose(recording.phasors, polar(200 * scale, 60), rtol=1e-6)


def test_rectangular_parts_and_pmus_named_in_a_row_above(load):
    recording = load(rows_of(",East,,West,\nTime,V real,V imag,V real,V imag", 3, 4, 5, -12))
    assert names(recording) == ["East.V", "West.V"]
    assert recording.phasors[0].tolist() == [3 + 4j, 5 - 12j]


def test_numbered_phases_with_an_unnamed_time_column(load):
    header = "".join(f",L{n}-Ang [Deg],L{n}-Mag [Vrms]" for n in (1, 2, 3)) + ",Voltage-Sag [-]"
    values = [
        value for phase in 280 * ABC * [1, 1, 0.4] for value in (np.angle(phase, deg=True) % 360, abs(phase))
    ]
    recording = load(rows_of(header, *values, False, stamp=lambda n: START_NS + n * 8_333_333))
    np.testing.assert_allclose(column(recording, "site.V"), 280 * 0.8, atol=1e-3)


@pytest.mark.parametrize("order", ["by time", "by terminal"])
def test_a_row_for_each_terminal_with_mixed_rates_and_stamps_cut_differently(load, order):
    rows = [(f"{n / 60:.6f}", "North", 1, 100 + n) for n in range(12)]
    rows += [(f"{int(n / 60 * 1e3) / 1e3:.3f}", "North", 2, 200 + n) for n in range(0, 12, 2)]
    rows = sorted(rows) if order == "by time" else rows
    text = "Time,Station,TermID,VoltageMag,VoltageAng,Frequency\n"
    recording = load(text + "".join(",".join(map(str, [*row, 90, 60])) + "\n" for row in rows))
    np.testing.assert_allclose(column(recording, "North 1.V"), 1j * (100 + np.arange(12)), atol=1e-4)
    np.testing.assert_allclose(
        column(recording, "North 2.V")[::2], 1j * (200 + np.arange(0, 12, 2)), atol=1e-4
    )
    assert np.isnan(column(recording, "North 2.V")[1::2]).all()


def test_a_row_for_each_channel_or_tag(load):
    by_channel, by_tag = ["time,pmu,channel,magnitude,angle,freq,stat"], ["Tag,Timestamp,Value"]
    for stamp, v, v_deg, i, i_deg, *rest in (row.split(",") for row in ROWS):
        by_channel += [
            ",".join([stamp, "BUS1", *phasor, *rest]) for phasor in (("V", v, v_deg), ("I_2", i, i_deg))
        ]
        pairs = zip(HEADER.split(",")[1:], (v, v_deg, i, i_deg, *rest), strict=True)
        by_tag += [f"{tag},{stamp},{value}" for tag, value in pairs]
    assert_same(load("\n".join(by_channel)), load(CLEAN))
    assert_same(load("\n".join(by_tag)), load(CLEAN))


def test_a_name_is_one_pmu_however_its_rows_space_it(load):
    spellings = ["North Bay", " north  bay ", "North\xa0Bay", '"North\nBay"']
    rows = [f"{n / 50},{spellings[n % 4]},{n + 1},0\n" for n in range(12)]
    recording = load("time,pmu,V.mag,V.deg\n" + "".join(rows))
    assert (names(recording), recording.phasors[:, 0].tolist()) == (["North Bay.V"], list(range(1, 13)))


@pytest.mark.parametrize("cell", ["", "NaN", "inf", "n/a", "#DIV/0!", "I/O Timeout", "-5"])
def test_a_lost_value_costs_only_itself(load, cell):
    assert np.argwhere(np.isnan(load(CLEAN.replace("199003.5", cell)).phasors)).tolist() == [[3, 0]]


@pytest.mark.parametrize("word", ["Normal", "Good (0)", "n/a", "-", "NULL"])
def test_a_status_that_says_nothing_bad_keeps_the_values(load, word):
    assert not load(CLEAN.replace("2048", word)).stat.any()


@pytest.mark.parametrize("heading", ["Status", "Quality"])
def test_each_tag_has_its_own_unit_and_quality(load, heading):
    rows = [f"Time,Tag,Value,Units,{heading}"]
    for n in range(12):
        rows += [
            f"{n / 50},North V mag,200,kV,{'Bad' if n == 3 else 'Good'}",
            f"{n / 50},North V angle,1,rad,Good",
        ]
    phasors = column(load("\n".join(rows)), "North.V")
    assert np.flatnonzero(np.isnan(phasors)).tolist() == [3]
    assert phasors[0] == pytest.approx(2e5 * np.exp(1j))


@pytest.mark.parametrize(
    ("header", "values", "expected"),
    [
        ("UnitID,Angle,Voltage", (7, 60, 200), 200),
        ("U Betrag [kV],U Winkel [°]", (200, 60), 2e5),
        ("R1-PA1/VH,R1-PM1/V", (60, 200), 200),
        ("V,theta", (200, 60), 200),
    ],
)
def test_the_entry_that_is_shown_pairs_the_likely_columns(load, header, values, expected):
    text = rows_of(f"time,{header}", *values)
    with pytest.raises(InputError) as raised:
        load(text)
    recording = load(text, **tomllib.loads(str(raised.value).split("\n", 1)[1])["channel_map"])
    np.testing.assert_allclose(recording.phasors, polar(expected, 60), rtol=1e-6)


def test_a_status_in_words_is_good_only_if_it_says_so(load):
    recording = load(CLEAN.replace("2048", "Bad", 1).replace("2048", "Good"))
    assert recording.stat[:2, 0].tolist() == [0x8000, 0]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (rows_of("time,Feeder Mag,Feeder Ang", 200, 60), "'Feeder Mag' could be a voltage or a current"),
        (rows_of("time,PT100,PT101", 200, 60), "'PT100' is unknown"),
        (rows_of("time,V mag,V angle", 200, 1.5), "'V angle' could be in degrees or radians"),
        (rows_of("time,V.mag,V.deg,freq", 200, 60, -12), "'freq' looks like a deviation"),
        (rows_of("time,V.mag,V.deg,I.mag", 200, 60, 5), "'I.mag' has no column for its angle"),
        (rows_of("When,V.mag,V.deg", 200, 60), "perhaps 'When' is it"),
        (rows_of("time,V.mag,V.deg", 200, 60, stamp=lambda n: 20 * n), "steps of 20"),
        (CLEAN.replace("Z,", " CET,"), "'CET' is not named in full"),
        (
            rows_of("SOC,FRACSEC,V.mag,V.deg", 200, 60, stamp=lambda n: f"1769847300,{20_000 * n}"),
            "'FRACSEC'",
        ),
        (CLEAN.replace("2026-01-31T", "01/02/2026 "), "day or its month first"),
        (rows_of("time,V.mag,V.deg", '"199,123"', 60), "decimals or thousands"),
    ],
)
def test_an_ambiguity_is_named_with_an_entry_that_settles_it(load, text, named):
    with pytest.raises(InputError, match=re.escape(named)) as raised:
        load(text)
    assert len(load(text, **tomllib.loads(str(raised.value).split("\n", 1)[1])["channel_map"])) == 12


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        (HEADER, "no rows of data"),
        ("\n".join(ROWS), "no row of column headings"),
        (CLEAN.encode("utf-16"), "UTF-16"),
        (rows_of("time,V.mag,time,V.deg", 1, ROWS[0][:24], 2), "the columns called 'time' differ"),
        (b"PK\3\4\0\0", "Save the sheet as CSV"),
        (gzip.compress(CLEAN.encode())[:-30], "ended before"),
        (CLEAN.replace("199003.5", "about 199"), "line 5, column 'BUS1.V.mag': 'about 199'"),
        (CLEAN.replace("199003.5,", ""), "line 5: it has 6 cells"),
        (CLEAN.replace("199003.5", "199003,5"), "line 5: it has 8 cells"),
        (CLEAN.replace("01-31T08:15:00.060", "02-31T08:15:00.060"), "line 5: .* is not a date"),
        (CLEAN.replace("2026-01-31T08:15:00.060", "226-01-31T08:15:00.060"), "line 5: .* is not a date"),
        (CLEAN.replace("2026-01-31T08:15:00.060", "2610-01-31T08:15:00.060"), "line 5: .* is too far"),
        (CLEAN.replace("BUS1.I_2", "BUS1.V"), "two columns are called"),
        (re.sub(r"\.\d+Z", "", CLEAN), "lost their fractions"),
        (re.sub(r"2026-01-31T08:|Z", "", CLEAN), "line 2: '15:00.000' is not a time stamp"),
        ("x" * (blocks.MAX_LINE_BYTES + 2**21), "a line is longer"),
    ],
    ids=lambda value: value[:20] if len(value) < 60 else "",
)
def test_what_cannot_be_read_is_refused_with_the_cause(load, text, cause):
    with pytest.raises(InputError, match=rf"site\.csv: .*{cause}"):
        load(text)


@pytest.mark.parametrize(
    ("name", "lowest_pu"),
    [("2017-02-08T015828", 0.82), ("2017-06-13T133000", 0.74), ("2019-01-21T093453", 0.31)],
)
def test_real_sags_in_positive_sequence(shared, name, lowest_pu):
    level = abs(column(read(shared / f"samples/csv/lbnl/{name}.csv"), f"{name}.V"))
    assert level.min() / level[0] == pytest.approx(lowest_pu, abs=0.006)


def test_a_real_historian_export(shared):
    recording = read(shared / "samples/csv/alsetlab/Sample_Format_A.csv")
    assert names(recording) == ["1.V", "1.I"]
    assert recording.phasors[0, 0] == pytest.approx(polar(200_274.9, 75.21793), rel=1e-6)
    assert np.count_nonzero(np.diff(recording.t_ns) > NS / 20) == 14
