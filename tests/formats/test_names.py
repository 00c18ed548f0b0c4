"""Names in other encodings and scripts stay whole, and stay apart."""

import numpy as np
import pytest
from pydantic import ValidationError

from tests.formats.sources import column, configuration_of, names, random_recording, read
from tests.formats.test_comtrade import STEADY, T_S, V, assert_steady, record
from tsadaemon.formats.c37118 import framing
from tsadaemon.formats.c37118.configuration import configuration_frames
from tsadaemon.formats.c37118.encoding import data_frames
from tsadaemon.formats.tables.writer import write_csv
from tsadaemon.frames.channel_map import ChannelMap


def respelt(path, old, new):
    path.write_bytes(path.read_bytes().replace(old, new))
    return path


def as_csv(path, name):
    path.write_bytes(b"time,%b.V.mag,%b.V.deg\n0,1,2\n0.02,1,2\n" % (name, name))
    return path


def as_comtrade(path, name):
    return respelt(record(path.with_suffix(".cfg")), b"North", name)


def as_frames(path, name):
    recording = random_recording(["#####.V"])
    configuration = configuration_of(recording)
    body = framing.body_of(configuration_frames(configuration, framing.Kind.CONFIGURATION_2)[0])
    first = framing.build(framing.Kind.CONFIGURATION_2, 7, body.replace(b"#####", name))
    path.write_bytes(b"".join([first, *data_frames(configuration, recording)]))
    return path


@pytest.mark.parametrize("write", [as_csv, as_comtrade, as_frames])
def test_no_byte_of_a_name_is_lost(tmp_path, write, caplog):
    caplog.set_level("INFO")
    paths = [write(tmp_path / name, name.encode("cp1251")) for name in ("Южная", "Лужки")]
    assert read(paths, encoding="cp1251").layout.pmus == ("Южная", "Лужки")
    assert not caplog.text
    assert read(paths).layout.pmus == (r"\xde\xe6\xed\xe0\xff", r"\xcb\xf3\xe6\xea\xe8")
    assert "set `encoding`" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "gb18030"])
def test_a_table_in_the_maps_encoding(tmp_path, encoding):
    path = tmp_path / "a.csv"
    path.write_text("time,东站:V mag [千伏],东站:V angle [度]\n0,1,0\n0.02,1,0\n", encoding)
    assert column(read(path, encoding=encoding), "东站.V").tolist() == [1000, 1000]


@pytest.mark.parametrize("encoding", ["klingon", "hex", "idna"])
def test_an_encoding_that_cannot_read_text_is_refused(encoding):
    with pytest.raises(ValidationError, match="no text encoding"):
        ChannelMap(encoding=encoding)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1251"])
def test_units_in_russian(tmp_path, encoding):
    path = respelt(record(tmp_path / "a.cfg"), b",kV,", ",кВ,".encode(encoding))
    assert_steady(read(path, encoding=encoding))


def test_two_devices_of_one_name_are_kept_apart(tmp_path, caplog):
    sag = STEADY * np.where(T_S > 0.1, 0.4, 1)[:, None]
    first, same, other = (
        record(tmp_path / "a.cfg"),
        record(tmp_path / "b.cfg"),
        record(tmp_path / "c.cfg", phasors=sag),
    )
    assert_steady(read([first, same]))
    merged = read([first, other])
    assert [abs(column(merged, name)[-1] / V) for name in ("North.V", "North#2.V")] == pytest.approx(
        [1, 0.4], 1e-3
    )
    assert "two devices are called North" in caplog.text


def test_control_characters_do_not_reach_a_header(tmp_path):
    recording = random_recording(["A\x1b[2J.V", "A\x07[2J.V", "B\r\nC.V", " =D\u202e.V"])
    write_csv(tmp_path / "a.csv", [recording])
    header, *rows = (tmp_path / "a.csv").read_bytes().decode().split("\n")
    assert header.isprintable() and ", =" not in header and len(rows) == len(recording) + 1
    assert names(read(tmp_path / "a.csv"))[:3] == [r"A\x1b[2J.V", r"A\x07[2J.V", r"B\r\nC.V"]
