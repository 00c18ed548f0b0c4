"""What C37.118 frames and COMTRADE records say of their clocks reaches the STAT word."""

import pytest

from tests.formats.sources import random_recording, stream_of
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
