"""Native CSV is written exactly, and whole or not at all."""

import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.formats.sources import assert_same, random_recording, read
from tsadaemon.errors import InputError
from tsadaemon.formats.recordings import read_recording
from tsadaemon.formats.tables import blocks
from tsadaemon.formats.tables.writer import write_csv
from tsadaemon.frames.recording import MISSING, Layout, Recording


@given(seed=st.integers(0, 99), block=st.integers(400, 3000))
def test_what_is_written_reads_back_in_any_blocks(tmp_path_factory, seed, block):
    recording = random_recording(["BUS1.V", "BUS1.I_2", 'St. "Anne", 2.V', "=cmd().I_GEN"], 30, seed)
    recording.phasors[np.random.default_rng(seed).random(recording.phasors.shape) < 0.2] = MISSING
    path = tmp_path_factory.getbasetemp() / "written.csv"
    write_csv(path, [recording[:7], recording[7:]])
    assert ",=" not in path.read_text()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "_BLOCK_BYTES", block)
        assert_same(read(path), recording, volts=0.002, hertz=0)


@given(st.floats(0, 2**30, width=32), st.floats(allow_infinity=False, width=32))
def test_numbers_of_any_size_are_written_to_their_last_bit(tmp_path_factory, volts, rocof):
    recording, path = random_recording(["BUS1.V"]), tmp_path_factory.getbasetemp() / "written.csv"
    recording.phasors[:], recording.rocof[:] = volts, rocof
    write_csv(path, [recording])
    np.testing.assert_allclose(read(path).phasors, recording.phasors, rtol=0, atol=1e-20)
    np.testing.assert_allclose(read(path).rocof, recording.rocof, rtol=0, atol=1e-20)


@pytest.mark.parametrize("mapped", [False, True])
def test_channels_that_appear_later_are_written_too(tmp_path, mapped):
    recording = random_recording(["BUS1.V", "BUS2.V"])
    chunks = [recording[:2].in_layout(Layout((("BUS1", "V"),))), recording[2:]]
    write_csv(tmp_path / "a.csv", chunks, mapped)
    assert len({line.count(",") for line in (tmp_path / "a.csv").read_text().splitlines()}) == 1
    assert_same(read(tmp_path / "a.csv"), Recording.joined(chunks))


def test_a_failed_read_leaves_the_old_file(tmp_path):
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(InputError, match="No such file"):
        write_csv(tmp_path / "out.csv", read_recording(tmp_path / "absent.csv"))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_link_or_a_pipe_is_written_through_and_not_replaced(tmp_path):
    link, pipe, recording = tmp_path / "link.csv", tmp_path / "pipe.csv", random_recording(["BUS1.V"])
    link.symlink_to("real.csv")
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as piped:
        for path in (link, pipe):
            write_csv(path, [recording])
        assert piped.read() == (tmp_path / "real.csv").read_text() != ""
    assert link.is_symlink() and pipe.is_fifo()


def test_a_folder_that_is_not_there_is_named_before_anything_is_read(tmp_path):
    with pytest.raises(OSError, match=r"absent/out\.csv'"):
        write_csv(tmp_path / "absent/out.csv", read_recording(tmp_path / "absent.csv"))
