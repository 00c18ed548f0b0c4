import numpy as np
import pytest

from tests.formats.sources import ABC, START_NS, column, names, polar, read, waves, write_comtrade
from tsadaemon.errors import InputError
from tsadaemon.formats.comtrade import dat
from tsadaemon.formats.comtrade.cfg import parse
from tsadaemon.formats.meaning.mapping import Reading
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.frames.recording import NS

V, I = polar(199_000, 40), polar(800, -20)  # noqa: E741
SIX = [(f"{kind}{phase}", phase, unit) for kind, unit in (("V", "kV"), ("I", "A")) for phase in "ABC"]
STEADY = np.r_[V * ABC / 1e3, I * ABC]
T_S = np.arange(192) / 960


def record(path, channels=SIX, t_s=T_S, phasors=STEADY, hertz=60, **options):
    return write_comtrade(path, channels, t_s, waves(t_s, phasors, hertz or 60), hertz=hertz, **options)


def assert_steady(recording, rtol=1e-4):
    assert names(recording) == ["North.V", "North.I"]
    np.testing.assert_allclose(recording.phasors, np.tile([V, I], (len(recording), 1)), rtol=rtol)


@pytest.mark.parametrize(
    ("name", "kind", "year"),
    [
        ("a.cfg", "ASCII", 1991),
        ("a.cfg", "BINARY", 1991),
        ("A.CFG", "ASCII", 1999),
        ("a.cfg", "BINARY32", 2013),
        ("a.cff", "FLOAT32", 2013),
        ("a.cff", "ASCII", 2013),
    ],
)
def test_editions_and_data_types(tmp_path, name, kind, year):
    recording = read(record(tmp_path / name, kind=kind, year=year, digitals={"TRIP": T_S > 0.1}))
    assert_steady(recording)
    np.testing.assert_allclose(recording.t_ns - START_NS, np.arange(12) * NS / 60, atol=1)
    assert (recording.freq == 60).all()


@pytest.mark.parametrize(
    ("old", "new"),
    [(b",kV,", b",kV pri,"), (b",kV,", b",kVolts,"), (b",A,,A,", b",A,,,"), (b"\n", b"\r\r\n")],
)
def test_configurations_as_devices_spell_them(tmp_path, old, new):
    path = record(tmp_path / "a.cfg")
    text = path.read_bytes()
    assert old in text
    path.write_bytes(text.replace(old, new))
    assert_steady(read(path))


def test_any_of_a_records_files_names_it_once(tmp_path):
    record(tmp_path / "a.cfg")
    assert len(read(tmp_path / "a.dat")) == len(read([tmp_path / "a.cfg", tmp_path / "a.dat"])) == 12


def test_secondary_values_at_50_hz_with_uneven_stamps_harmonics_and_an_offset(tmp_path):
    t_s = np.cumsum(np.r_[0, np.random.default_rng(0).normal(1 / 803, 2e-6, 300)])
    values = waves(t_s, STEADY, 50) + waves(t_s, 0.05 * STEADY, 150) + 20
    recording = read(write_comtrade(tmp_path / "a.cfg", SIX, t_s, values, hertz=50, rates=(), ratio=3300))
    assert_steady(recording[1:-1], rtol=1e-3)
    assert set(np.diff(recording.t_ns)) == {NS // 50}
    assert (recording.freq == 50).all()


def test_the_sample_rate_changes(tmp_path):
    t_s = np.r_[np.arange(385) / 3840, 0.1 + np.arange(1, 60) / 600]
    assert_steady(read(record(tmp_path / "a.cfg", t_s=t_s, rates=[(3840, 385), (600, len(t_s))])))


def test_angles_refer_to_the_clock_whenever_the_record_starts_and_however_late_it_samples(tmp_path):
    values = waves(T_S + 0.004321 + 200e-6, STEADY)
    path = write_comtrade(
        tmp_path / "a.cfg", SIX, T_S, values, start="31/01/2026,08:15:00.004321", skew_us=200
    )
    assert_steady(read(path))


def test_a_step_is_smeared_evenly_about_its_instant_in_any_blocks(tmp_path, monkeypatch):
    path = record(tmp_path / "a.cfg", phasors=STEADY * np.where(T_S < 0.1, 1, 0.4)[:, None])
    whole = read(path)
    np.testing.assert_allclose(abs(whole.phasors[4:9, 0] / V), [1, 1, 0.68, 0.4, 0.4], atol=0.005)
    monkeypatch.setattr(dat, "_BLOCK_BYTES", 130)
    np.testing.assert_allclose(read(path).phasors, whole.phasors, rtol=1e-6)


@pytest.mark.parametrize("kind", ["ASCII", "BINARY", "BINARY32", "FLOAT32"])
def test_a_missing_sample_loses_the_phasors_around_it(tmp_path, kind):
    values = waves(T_S, STEADY)
    values[88, 1] = np.nan
    recording = read(write_comtrade(tmp_path / "a.cfg", SIX, T_S, values, kind, 2013))
    assert np.argwhere(np.isnan(recording.phasors)).tolist() == [[5, 0], [6, 0]]


@pytest.mark.parametrize(
    ("options", "channel_map", "hours"),
    [
        ({"year": 2013, "zone": "-5h30"}, {"timezone": "Asia/Tokyo"}, 5.5),
        ({"year": 2013, "zone": "1"}, {}, -1),
        ({}, {"timezone": "Europe/Oslo"}, -1),
        ({"start": "01/31/2026,08:15:00.000000"}, {}, 0),
        ({"start": "01/02/2026,08:15:00.000000"}, {"date_order": "mdy"}, 24),
        ({"start": "02/01/26,08:15:00.000000", "year": 1991}, {}, 24),
    ],
)
def test_dates_and_zones(tmp_path, options, channel_map, hours):
    assert read(record(tmp_path / "a.cfg", **options), **channel_map).t_ns[0] - START_NS == hours * 3600 * NS


def test_two_line_voltages_and_numbered_currents(tmp_path):
    channels = [
        ("U21", "0", "V"),
        ("U32", "1", "V"),
        ("Vo", "6", "V"),
        *((f"I{n}", f"{n + 6}", "A") for n in (1, 2, 3)),
    ]
    phasors = np.r_[V * (ABC - np.roll(ABC, -1))[:2], 10, I * ABC]
    assert_steady(read(record(tmp_path / "a.cfg", channels, phasors=phasors)))


def test_a_relays_own_phasors_yield_to_its_waveforms_but_are_converted(tmp_path):
    channels = [(f"F{n}-{name}", phase, unit) for n, (name, phase, unit) in enumerate(SIX)]
    channels += [("SRC 1 V1 Mag", "_", "kV"), ("SRC 1 V1 Angle", "_", "deg")]
    values = np.c_[waves(T_S, STEADY), np.tile([150, 30], (len(T_S), 1))]
    path = write_comtrade(tmp_path / "a.cfg", channels, T_S, values)
    assert_steady(read(path))
    np.testing.assert_allclose(column(read(path, True), "North.V_SRC 1 V1"), polar(150e3, 30), rtol=1e-4)


def test_a_record_of_phasors_from_two_pmus(tmp_path):
    channels = [
        ("East:V1", "+m", "kV"),
        ("East:V1", "+a", "rad"),
        ("East:Freq", "F", "Hz"),
        ("East:df/dt", "df", "Hz/s"),
    ]
    channels += [("West:Line 4", "Pr", "A"), ("West:Line 4", "Pi", "A")]
    values, t_s = np.tile([199, np.radians(40), 49.9, 0.5, I.real, I.imag], (4, 1)), np.arange(4) / 25
    digitals = {"West_DTVLD": [0, 0, 1, 0], "East_SYNC": [0, 1, 0, 0]}
    recording = read(write_comtrade(tmp_path / "a.cfg", channels, t_s, values, hertz=50, digitals=digitals))
    assert names(recording) == ["East.V1", "West.I_Line 4"]
    np.testing.assert_allclose(recording.phasors[3], [V, I], rtol=1e-4)
    np.testing.assert_allclose(recording.freq[0], [49.9, 50], rtol=1e-4)
    assert recording.rocof[0, 0] == pytest.approx(0.5)
    assert recording.stat.tolist() == [[0, 0], [0x2000, 0], [0, 0x8000], [0, 0]]


def test_one_phase_alone_is_better_than_no_voltage(tmp_path):
    recording = read(record(tmp_path / "a.cfg", SIX[:1], phasors=STEADY[:1]))
    np.testing.assert_allclose(column(recording, "North.VA"), V, rtol=1e-4)


def test_a_record_with_no_line_frequency_needs_it_from_the_map(tmp_path):
    path = record(tmp_path / "a.cfg", hertz=0)
    with pytest.raises(InputError, match="nominal_hz = 50"):
        read(path)
    assert_steady(read(path, nominal_hz=60))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda cfg, data: data.unlink(), "a.dat, is not beside it"),
        (lambda cfg, data: data.write_bytes(data.read_bytes()[:200]), "a phasor takes a whole cycle"),
        (lambda cfg, data: data.write_bytes(data.read_bytes()[7:]), "not BINARY with the channels"),
        (
            lambda cfg, data: cfg.write_text(cfg.read_text().replace("6A", "9A")),
            "line 9 should give an analog",
        ),
        (lambda cfg, data: cfg.write_text(cfg.read_text().replace("BINARY", "ASCII")), "not ASCII"),
    ],
)
def test_damage_is_named(tmp_path, damage, cause):
    path = record(tmp_path / "a.cfg")
    damage(path, tmp_path / "a.dat")
    with pytest.raises(InputError, match=cause):
        read(path)


@pytest.mark.parametrize(
    "name",
    [
        "field/3.cfg",
        "field/4.CFG",
        *(f"format/sample_{name}.cfg" for name in ("ascii", "bin", "iso8859-1_bin")),
    ],
)
def test_real_samples_are_those_that_another_reader_finds(shared, name):
    comtrade = pytest.importorskip("comtrade")
    path = shared / "samples/comtrade" / name
    theirs = comtrade.load(str(path), encoding="latin-1", ignore_warnings=True)
    cfg = parse(path.read_text("latin-1"), ChannelMap())
    with path.with_suffix(".dat" if name.islower() else ".DAT").open("rb") as file:
        (ours,) = dat.read_samples(file, cfg, Reading(ChannelMap()))
    ratios = [c.primary / c.secondary if c.pors.upper() == "S" else 1 for c in theirs.cfg.analog_channels]
    count = theirs.total_samples
    np.testing.assert_allclose(
        ours.analog[:count], np.transpose(theirs.analog) * ratios, rtol=1e-6, atol=1e-3
    )
    np.testing.assert_allclose(ours.t_s[:count], theirs.time, atol=1e-6)
    np.testing.assert_array_equal(ours.digital[:count], np.transpose(theirs.status))


def test_a_real_relays_fault(shared):
    recording = read(shared / "samples/comtrade/field/3.cfg", every_channel=True)
    t_s = (recording.t_ns - 1_333_694_579_391_076_000) / NS
    ours, relays = (abs(column(recording, f"W2D-C60-1.{name}")) for name in ("V_F6-VB", "V_SRC 1 Vbg"))
    assert ours[10] == pytest.approx(relays[10], rel=0.01)
    level = abs(column(recording, "W2D-C60-1.V"))
    assert t_s[np.argmax(level < 0.9 * level[0])] == pytest.approx(0.47, abs=0.02)


@pytest.mark.parametrize(("old", "new"), [(b",A,,kV", b" Mill, east,A,,kV"), (b",,kV", b",Bay 1, east,kV")])
def test_a_comma_in_a_channels_name_or_circuit(tmp_path, old, new):
    path = record(tmp_path / "a.cfg")
    path.write_bytes(path.read_bytes().replace(old, new))
    assert_steady(read(path))


def test_decimal_commas_in_a_configuration_are_refused(tmp_path):
    path = record(tmp_path / "a.cfg")
    path.write_bytes(path.read_bytes().replace(b"kV,8.", b"kV,8,"))
    with pytest.raises(InputError, match=r"line 3 has 14 fields.*extra comma"):
        read(path)


@pytest.mark.parametrize("block_bytes", [2**20, 200])
@pytest.mark.parametrize("rates", [[(960, 192)], [(960, 96), (960, 192)]])
def test_stamps_that_jump_ahead_leave_a_gap(tmp_path, monkeypatch, rates, block_bytes):
    monkeypatch.setattr(dat, "_BLOCK_BYTES", block_bytes)
    recording = read(record(tmp_path / "a.cfg", t_s=T_S + 5.005 * (T_S >= 0.1), rates=rates))
    known = recording[np.isfinite(recording.phasors[:, 0])]
    assert_steady(known, rtol=1e-3)  # a stamp has whole microseconds
    assert (known.t_ns[-1] - START_NS) / NS == pytest.approx(5.2, abs=0.02)


@pytest.mark.parametrize(
    "stamps_s",
    [0 * T_S, T_S.round(3), 1000 * T_S, T_S % 0.05, T_S + 9 * (T_S[70] == T_S), T_S * (T_S[70] != T_S)],
    ids=["zero", "rounded", "in another unit", "starting again", "one ahead", "one behind"],
)
def test_stamps_that_cannot_be_right_yield_to_the_rates(tmp_path, stamps_s):
    path = write_comtrade(tmp_path / "a.cfg", SIX, stamps_s, waves(T_S, STEADY), rates=[(960, 192)])
    assert_steady(recording := read(path), rtol=1e-3)
    assert len(recording) == 12


def test_a_magnitude_that_overflowed_is_lost(tmp_path, caplog):
    channels, values = [("A:V1", "Pm", "V"), ("A:V1", "Pa", "Rads")], np.array([[1e5, 0.3], [-1.79e5, 0.3]])
    phasors = read(write_comtrade(tmp_path / "a.cfg", channels, np.arange(2) / 30, values)).phasors[:, 0]
    assert phasors[0] == pytest.approx(1e5 * np.exp(0.3j), rel=1e-4) and np.isnan(phasors[1])
    assert "negative magnitudes in A:V1" in caplog.text
