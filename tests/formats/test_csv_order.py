"""Rows from several files, or in any order, come out by time and in constant memory."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.formats.sources import assert_same, column, random_recording, read
from tsadaemon.formats.recordings import read_recording
from tsadaemon.formats.tables import blocks, ordering
from tsadaemon.formats.tables.writer import write_csv
from tsadaemon.frames.recording import MISSING, NS, Layout


def test_files_merge_by_time(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 700)
    whole = random_recording(["BUS1.V", "BUS2.V"], 100)
    first, second = (whole.in_layout(Layout((channel,))) for channel in whole.layout.channels)
    second = second[20:80:2]
    second.t_ns = second.t_ns // 10**6 * 10**6
    for name, part in {"a": first[50:], "b": second, "c": first[:60]}.items():
        write_csv(tmp_path / f"{name}.csv", [part])
    absent = ~np.isin(np.arange(100), np.arange(20, 80, 2))
    whole.phasors[absent, 1], whole.stat[absent, 1] = MISSING, 0
    whole.freq[absent, 1] = whole.rocof[absent, 1] = np.nan
    assert_same(read(sorted(tmp_path.iterdir())), whole, time_ns=10**6)


@pytest.mark.parametrize("layout", ["wide", "newest first", "by time", "by PMU"])
def test_memory_does_not_grow_with_length(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 20_000)
    monkeypatch.setattr(ordering, "_PIECE_BYTES", 40_000)
    peaks = []
    (tmp_path / "a.csv").write_text("time,V.mag,V.deg\n0,1,2\n")
    read(tmp_path / "a.csv")  # so that no import is counted
    for count in (3000, 12_000):
        rows = [f"{n / 50},{pmu},200,60\n" for pmu in "AB" for n in range(count)]
        if layout == "by time":
            rows.sort(key=lambda row: float(row.partition(",")[0]))
        rows = {"wide": rows[:count], "newest first": rows[count - 1 :: -1]}.get(layout, rows)
        second = "pmu" if layout.startswith("by") else "note"
        (tmp_path / "a.csv").write_text(f"time,{second},V.mag,V.deg\n" + "".join(rows))
        tracemalloc.start()
        assert sum(map(len, read_recording(tmp_path / "a.csv"))) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


@given(st.permutations(range(120)), st.integers(100, 1000), st.integers(1, 900))
def test_a_long_layout_reads_alike_in_any_order_and_pieces(tmp_path_factory, order, block, piece):
    rows = [f"{1 + n // 3 / 4 + (n % 3 - 1) * 5e-4:.4f},{'ABC'[n % 3]},{n + 1},0\n" for n in order]
    (path := tmp_path_factory.getbasetemp() / "long.csv").write_text(
        "t [s],pmu,V.mag,V.deg\n" + "".join(rows)
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "_BLOCK_BYTES", block)
        patch.setattr(ordering, "_PIECE_BYTES", piece)
        recording = read(path)
    assert recording.t_ns.tolist() == [NS + n * NS // 4 - 500_000 for n in range(40)]
    assert np.column_stack([column(recording, f"{pmu}.V") for pmu in "ABC"]).ravel().tolist() == list(
        range(1, 121)
    )
