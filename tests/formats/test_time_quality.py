"""What C37.118 frames and COMTRADE records say of their clocks reaches the STAT word."""

import numpy as np
import pytest

from tests.formats.sources import random_recording, read, stream_of, write_comtrade
from tests.formats.test_comtrade import record
from tsadaemon.formats.c37118.framing import HEADER, Kind, body_of, build
from tsadaemon.formats.decoder import Decoder
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.frames.time_quality import clock_of


@pytest.mark.parametrize(
    ("header", "stat", "clock"),
    [
        (0x00, 0x0000, "locked"),
        (0x70, 0x0800, "locked"),  # the leap second's flags
        (0x05, 0x00C0, "locked"),  # within 10 µs, by both codes
        (0x06, 0x0000, "unlocked"),
        (0x08, 0x0040, "unlocked"),
        (0x00, 0x0100, "unlocked"),
        (0x00, 0x0010, "unlocked"),  # for over 10 s
        (0x06, 0x01C0, "failed"),
        (0x09, 0x0000, "failed"),
        (0x0F, 0x0000, "failed"),
        (0x00, 0x01C0, "failed"),
    ],
)
def test_both_codes_of_a_data_frame(header, stat, clock):
    recording = random_recording(["A.V", "B.V"], rows=2)
    recording.stat[:] = [[0], [stat]]
    configuration, (first, second) = stream_of(recording)
    *_, soc, fraction = HEADER.unpack_from(second)
    second = build(Kind.DATA, 7, body_of(second), soc, header << 24 | fraction)
    decoded = Decoder(ChannelMap()).decode("t", b"".join([*configuration, first, second]))
    assert [list(map(clock_of, row)) for row in decoded.stat.tolist()] == [["locked"] * 2, [clock] * 2]
    assert abs(decoded.t_ns - recording.t_ns).max() < 1000
    assert not (decoded.stat & 0xC000).any()  # the magnitudes are still good


@pytest.mark.parametrize(
    ("code", "clock"), [("0", "locked"), ("4", "locked"), ("7", "unlocked"), ("F", "failed")]
)
def test_the_code_of_a_comtrade_record(tmp_path, code, clock):
    path = record(tmp_path / "a.cfg", year=2013)
    path.write_text(path.read_text().removesuffix("0,0\n") + f"{code},0\n")
    assert set(map(clock_of, read(path).stat[:, 0].tolist())) == {clock}


def test_the_status_bits_of_a_record_of_phasors(tmp_path):
    digitals = {f"TQ_CNT{bit}": [0, 1, bit in (1, 2), 0] for bit in range(4)} | {"A:UNLK1": [0, 0, 0, 1]}
    channels, values = [("A:V1", "Pm", "V"), ("A:V1", "Pa", "rad")], np.ones((4, 2))
    path = write_comtrade(tmp_path / "a.cfg", channels, np.arange(4) / 30, values, digitals=digitals)
    assert list(map(clock_of, read(path).stat[:, 0].tolist())) == ["locked", "failed", "unlocked", "unlocked"]
