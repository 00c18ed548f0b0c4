"""pyarrow reads regular blocks, and gives exactly what reading them row by row gives."""

import gzip
import random
import subprocess
import sys

import numpy as np
import pytest

from tests.formats.sources import assert_same, read
from tests.formats.test_csv import CLEAN, HEADER, ROWS, SAVED_AS
from tests.formats.test_fuzz import damaged
from tsadaemon.errors import InputError
from tsadaemon.formats.recordings import read_recording
from tsadaemon.formats.tables import blocks, cells


@pytest.fixture
def slow_lines(monkeypatch):
    """The first line of each block of data that pyarrow could not read."""
    lines, row_by_row = [], cells.CellReader._row_by_row

    def recorded(self, block):
        lines.append(block.first_line)
        return row_by_row(self, block)

    monkeypatch.setattr(cells, "_SMALL_BYTES", 0)
    monkeypatch.setattr(cells.CellReader, "_row_by_row", recorded)
    return lines


@pytest.mark.parametrize(
    "way",
    [
        "byte-order mark and CRLF",
        "CR alone",
        "tabs",
        "decimal commas",
        "quoted decimal commas",
        "quoted stamps",
        "0x status",
        "date and time apart",
    ],
)
def test_the_usual_exports_never_take_the_slow_way(tmp_path, slow_lines, way):
    (tmp_path / "a.csv").write_bytes(SAVED_AS[way].encode())
    assert (len(read(tmp_path / "a.csv")), slow_lines) == (12, [])


def test_a_word_for_a_lost_value_is_learnt_but_a_bad_status_stays_bad(tmp_path, slow_lines, monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 200)
    rows = [f"{n / 50},{'Bad' if n % 2 else 5},0,{'Bad' if n % 3 else 'Good'}\n" for n in range(300)]
    (tmp_path / "a.csv").write_text("time,V.mag,V.deg,stat\n" + "".join(rows))
    recording = read(tmp_path / "a.csv")
    assert slow_lines == [2]
    assert np.isnan(recording.phasors[:, 0]).tolist() == [n % 2 > 0 for n in range(300)]
    assert recording.stat[:, 0].tolist() == [0x8000 * (n % 3 > 0) for n in range(300)]


def test_an_error_far_into_a_file_has_its_line(tmp_path, slow_lines, monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 200)
    rows = [f"{n / 50},{'5 or 6' if n == 250 else 5},0\r\n" + "\r\n" * (n == 9) for n in range(300)]
    (tmp_path / "a.csv").write_text("time,V.mag,V.deg\n" + "".join(rows))
    with pytest.raises(InputError, match=r"line 253, column 'V\.mag'"):
        read(tmp_path / "a.csv")


def test_the_rows_before_a_damaged_part_are_given(tmp_path, slow_lines, monkeypatch):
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
    def result(small_bytes):
        monkeypatch.setattr(cells, "_SMALL_BYTES", small_bytes)
        try:
            return read(tmp_path / "a.csv")
        except InputError as error:
            return str(error)

    header, rows = text.encode().split(b"\n", 1)
    for seed in range(100):
        (tmp_path / "a.csv").write_bytes(header + b"\n" + damaged(rows, random.Random(seed)))
        fast, slow = result(0), result(2**30)
        if isinstance(slow, str):
            assert fast == slow
        else:
            assert_same(fast, slow, volts=0, hertz=0)


def test_a_small_file_is_read_without_importing_pyarrow(tmp_path):
    (tmp_path / "a.csv").write_text("\n".join([HEADER, *ROWS]))
    program = "import sys, tsadaemon.formats.recordings as r; list(r.read_recording(sys.argv[1]))"
    program += "; sys.exit('pyarrow' in sys.modules)"
    subprocess.run([sys.executable, "-c", program, tmp_path / "a.csv"], check=True)
