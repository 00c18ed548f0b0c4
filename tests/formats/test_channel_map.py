"""One map, through every source."""

import subprocess
import sys

import numpy as np
import pytest
from pydantic import ValidationError

from tests.formats.sources import ABC, assert_same, column, names, polar, random_recording, raw_stream, read
from tsadaemon.errors import InputError
from tsadaemon.formats import msgpack
from tsadaemon.formats.decoder import Decoder
from tsadaemon.formats.tables.writer import write_csv
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.frames.frame import Frame

V = polar(200_000, 25)
LINES = V * (ABC - np.roll(ABC, -1))


def site(values):
    recording = random_recording(values, rows=1)
    recording.phasors[0] = list(values.values())
    return recording


def through_csv(recording, channel_map, tmp_path):
    write_csv(tmp_path / "a.csv", [recording])
    result = read(tmp_path / "a.csv", **channel_map)
    return dict(zip(names(result), result.phasors[0], strict=True))


def through_c37118(recording, channel_map, _):
    result = Decoder(ChannelMap.model_validate(channel_map)).decode("t", raw_stream(recording))
    return dict(zip(names(result), result.phasors[0], strict=True))


def through_msgpack(recording, channel_map, _):
    decoder = Decoder(ChannelMap.model_validate({"angle_unit": "rad", **channel_map}))
    frames = decoder.decode("t", msgpack.encode(next(msgpack.frames_of(recording))))
    return {
        f"{f.pmu}.{name}": size * np.exp(1j * angle)
        for f in frames
        for name, (size, angle) in f.phasors.items()
    }


def phases(pattern, values, marks="ABC"):
    return {pattern.format(mark): value for mark, value in zip(marks, values, strict=False)}


CASES = {
    "names": (
        {"North 1.V1": V, "North 1.IL": 5j, "South.V": 7},
        {"north  1": {"name": " Bus16", "channels": {"v": "v1", "I_17": "IL"}}},
        {"BUS16.V": V, "BUS16.I_17": 5j, "South.V": 7},
    ),
    "reversed, scaled and turned": (
        {"P.V": V, "P.I_2": 5j},
        {"P": {"channels": {"I_2": {"reversed": True}, "V": {"scale": 2, "shift_deg": 90}}}},
        {"P.V": 2j * V, "P.I_2": -5j},
    ),
    "swapped": (
        {"P.I_2": 2, "P.I_3": 3},
        {"P": {"channels": {"I_2": "I_3", "I_3": "I_2"}}},
        {"P.I_2": 3, "P.I_3": 2},
    ),
    "a line-to-line base": (
        {"P.V": V * 3**0.5, "P.I": 5},
        {"*": {"line_to_line": True}},
        {"P.V": V, "P.I": 5},
    ),
    "listed phases": (
        phases("P.V{}", V * ABC + 900, "qwz"),
        {"P": {"channels": {"V": ["Vq", "Vw", "Vz"]}}},
        {"P.V": V},
    ),
    "listed line voltages": (
        phases("P.V{}", LINES, "qwz"),
        {"P": {"channels": {"V": {"from": ["Vq", "Vw", "Vz"], "line_to_line": True}}}},
        {"P.V": V},
    ),
    "an open delta": (phases("P.V{}", LINES, "qw"), {"P": {"channels": {"V": ["Vq", "Vw"]}}}, {"P.V": V}),
    "a combined channel, reversed": (
        phases("P.I{}", 5 * ABC),
        {"P": {"channels": {"I_4": {"from": "I", "reversed": True}}}},
        {"P.I_4": -5},
    ),
    "one device at two buses": (
        {"P.V345": V, "P.V22": 9, "P.Vspare": 1},
        {"P": {"name": "BUS2", "channels": {"V": "V345", "BUS30.V": "V22"}, "ignore": ["*"]}},
        {"BUS2.V": V, "BUS30.V": 9},
    ),
    "a source that lacks a channel": (
        {"P.V": V, "P.I_2": 5, "P.I_9": 1},
        {"P": {"channels": {"I_2": "IL"}, "ignore": ["I_9"]}},
        {"P.V": V},
    ),
    "phases by letter": ({**phases("P.V{}", V * ABC), "P.VN": 3}, {}, {"P.V": V}),
    "phases by number": (phases("P.V{}", V * ABC, "123"), {}, {"P.V": V}),
    "three buses by number": (phases("P.V{}", [V, V, V], "123"), {}, phases("P.V{}", [V, V, V], "123")),
    "three buses by letter": (phases("P.V1 bus {}", [V] * 3), {}, phases("P.V1 bus {}", [V] * 3)),
    "lines to buses 1, 2 and 3": (phases("P.I_{}", ABC, "123"), {}, phases("P.I_{}", ABC, "123")),
    "line voltages": (phases("P.V{}", LINES, ["AB", "BC", "CA"]), {}, {"P.V": V}),
    "rotation A, C, B": (
        {**phases("P.V{}", V * ABC.conj()), **phases("P.I{}", 9 * ABC.conj() * [1, 0, 0])},
        {},
        {"P.V": V, "P.I": 3},
    ),
    "sequences": ({"P.V1": V, "P.V2": 900, "P.V0": 300}, {}, {"P.V1": V}),
    "phases beside their sequence": ({**phases("P.V{}LPM", 2 * V * ABC), "P.V1LPM": V}, {}, {"P.V1LPM": V}),
    "two circuits": (
        {**phases("P.I{}W", 5 * ABC), **phases("P.I{}X", 7 * ABC)},
        {},
        {"P.I+W": 5, "P.I+X": 7},
    ),
}


@pytest.mark.parametrize("source", [through_csv, through_c37118, through_msgpack])
@pytest.mark.parametrize("case", CASES)
def test_every_source_is_mapped_alike(tmp_path, source, case):
    values, pmus, expected = CASES[case]
    assert source(site(values), {"pmus": pmus}, tmp_path) == pytest.approx(expected, rel=1e-5)


def test_units_fill_in_only_where_the_source_states_none(tmp_path):
    channel_map = {"voltage_unit": "KV", "pmus": {"Q": {"voltage_unit": "V", "current_unit": "kA"}}}
    recording = site({"P.V": 200, "Q.V": 200, "Q.I": 2})
    for source in (through_csv, through_msgpack):
        assert source(recording, channel_map, tmp_path) == pytest.approx({"P.V": 2e5, "Q.V": 200, "Q.I": 2e3})
    assert through_c37118(recording, channel_map, tmp_path) == pytest.approx(
        {"P.V": 200, "Q.V": 200, "Q.I": 2}
    )


def test_frames_in_degrees_and_millihertz_but_not_those_of_a_replay():
    decoder = Decoder(ChannelMap(angle_unit="deg", frequency_unit="mHz-deviation", nominal_hz=50))
    frame = Frame("P", 1, {"V": (5.0, 90.0)}, 0x800, -20.0, 0.5)
    assert decoder.decode("tsa/frames/p", msgpack.encode(frame)) == [
        Frame("P", 1, {"V": (5, np.pi / 2)}, 0x800, 49.98, 0.5)
    ]
    assert decoder.decode("tsa/test/run/frames/p", msgpack.encode(frame)) == [frame]
    frame.test = True
    assert decoder.decode("tsa/frames/p", msgpack.encode(frame)) == [frame]


def test_two_devices_can_feed_one_pmu_but_not_one_channel(tmp_path):
    recording, pmus = site({"A.V": V, "B.V": V, "B.I_2": 5}), {"A": {"name": "BUS1"}, "B": {"name": "BUS1"}}
    recording.stat[0] = [0x800, 0x2000]
    write_csv(tmp_path / "a.csv", [recording])
    with pytest.raises(InputError, match=r"'A' and 'B' both give BUS1\.V"):
        read(tmp_path / "a.csv", pmus=pmus)
    pmus["B"]["ignore"] = ["V"]
    result = read(tmp_path / "a.csv", pmus=pmus)
    assert (names(result), result.stat.tolist()) == (["BUS1.V", "BUS1.I_2"], [[0x2800]])


@pytest.mark.parametrize(
    ("channel_map", "cause"),
    [
        ({"voltage_units": "kV"}, "Extra inputs"),
        ({"timezone": "../CET"}, "no time zone"),
        ({"pmus": {"P": {"frequency_unit": "mHz-deviation"}}}, "needs `nominal_hz`"),
        ({"pmus": {"P": {}, "p": {}}}, "two entries"),
        ({"pmus": {"P": {"name": "BUS1", "channels": {"V": "a", "BUS1.V": "b"}}}}, "mapped twice"),
        ({"pmus": {"P": {"channels": {"V": ["a", "a", "c"]}}}}, "listed twice"),
        ({"pmus": {"P": {"channels": {"V": {"scale": 0}}}}}, "greater than 0"),
        ({"pmus": {"P": {"channels": {"Bus volts": "V"}}}}, "start with V or I"),
        ({"pmus": {"P": {"channels": {"I_2": ["a", "b"]}}}}, "three phases"),
        ({"topics": [{"topic": "a/#/b", "format": "json"}]}, "whole last level"),
    ],
)
def test_a_wrong_map_is_refused(channel_map, cause):
    with pytest.raises(ValidationError, match=cause):
        ChannelMap.model_validate(channel_map)


def test_an_entry_for_a_column_must_mean_something(tmp_path):
    write_csv(tmp_path / "a.csv", [site({"P.V": V})])
    with pytest.raises(InputError, match=r"'P\.frq' is not something that a column can hold"):
        read(tmp_path / "a.csv", columns={"P.freq": "P.frq"})


def convert(*arguments):
    command = [sys.executable, "-m", "tsadaemon", "convert", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_convert_keeps_every_channel_and_its_result_is_not_mapped_again(tmp_path):
    pmus = {"BUS1": {"channels": {"I_2": {"reversed": True}}}}
    recording = site({**phases("BUS1.V{}", V * ABC), "BUS1.VN": 3, "BUS1.I_2": 5})
    (raw := tmp_path / "a.bin").write_bytes(raw_stream(recording))
    (config := tmp_path / "c.toml").write_text("[channel_map.pmus.BUS1.channels]\nI_2 = { reversed = true }")
    out = tmp_path / "out.csv"
    assert convert(raw, out, "--config", config).returncode == 0
    assert set(names(read(out, every_channel=True))) == {"BUS1.V", *names(recording)}
    assert_same(read(out, pmus=pmus), read(raw, pmus=pmus))
    assert column(read(out, pmus=pmus), "BUS1.I_2") == pytest.approx(-5)
    again = tmp_path / "again.csv"
    assert convert(out, again).returncode == 0
    assert_same(read(again, pmus=pmus), read(out, pmus=pmus))
    refused = convert(out, raw)
    assert (refused.returncode, "looks like an input" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    "name",
    ["comtrade/field/3.cfg", "comtrade/field/4.CFG", "c37118/stream.bin", "csv/lbnl/2019-01-21T093453.csv"],
)
def test_a_converted_real_recording_reads_as_the_original(shared, tmp_path, name):
    write_csv(tmp_path / "a.csv", [read(shared / "samples" / name, every_channel=True)])
    assert_same(read(tmp_path / "a.csv"), read(shared / "samples" / name))
