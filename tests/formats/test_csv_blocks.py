"""A file reads alike however it is cut into blocks, and whether a block is parsed as numbers or as text."""

import gzip
import random

import numpy as np
import pytest

from tests.formats.sources import assert_same, read
from tests.formats.test_csv import CLEAN, ROWS, SAVED_AS
from tests.formats.test_fuzz import damaged
from tsadaemon.errors import InputError
from tsadaemon.formats.recordings import read_recording
from tsadaemon.formats.tables import blocks, cells


def test_a_word_is_a_lost_value_or_a_bad_status(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 200)
    rows = [f"{n / 50},{'Bad' if n % 2 else 5},0,{'Bad' if n % 3 else 'Good'}\n" for n in range(300)]
    (tmp_path / "a.csv").write_text("time,V.mag,V.deg,stat\n" + "".join(rows))
    recording = read(tmp_path / "a.csv")
    assert np.isnan(recording.phasors[:, 0]).tolist() == [n % 2 > 0 for n in range(300)]
    assert recording.stat[:, 0].tolist() == [0x8000 * (n % 3 > 0) for n in range(300)]


def test_an_error_far_into_a_file_has_its_line(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 200)
    rows = [f"{n / 50},{'5 or 6' if n == 250 else 5},0\r\n" + "\r\n" * (n == 9) for n in range(300)]
    (tmp_path / "a.csv").write_text("time,V.mag,V.deg\n" + "".join(rows))
    with pytest.raises(InputError, match=r"line 253, column 'V\.mag'"):
        read(tmp_path / "a.csv")


def test_the_rows_before_a_damaged_part_are_given(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 2000)
    text = "time,V.mag,V.deg\n" + "".join(f"{n / 50},{n},0\n" for n in range(5000))
    (tmp_path / "a.csv").write_bytes(gzip.compress(text.encode())[:-4])
    count = 0
    with pytest.raises(InputError, match="ended before"):
        for chunk in read_recording(tmp_path / "a.csv"):
            count += len(chunk)
    assert count > 4400


LONG = "time,pmu,V.mag,V.deg\n" + "".join(
    f"{row[:24]},{pmu},1.5,2\n" for row in ROWS for pmu in ("A", '"B, 2"')
)


@pytest.mark.parametrize("text", [CLEAN, SAVED_AS["decimal commas"], LONG], ids=["wide", "commas", "long"])
def test_damaged_files_read_alike_either_way(tmp_path, monkeypatch, text):
    def result(way):
        monkeypatch.setattr(cells.CellReader, "_regular", way)
        try:
            return read(tmp_path / "a.csv")
        except InputError as error:
            return str(error)

    regular = cells.CellReader._regular
    header, rows = text.encode().split(b"\n", 1)
    for seed in range(60):
        (tmp_path / "a.csv").write_bytes(header + b"\n" + damaged(rows, random.Random(seed)))
        fast, slow = result(regular), result(lambda *_: None)
        if isinstance(slow, str):
            assert fast == slow
        else:
            assert_same(fast, slow, volts=0, hertz=0)
