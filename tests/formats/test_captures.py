import gzip

import dpkt
import numpy as np
import pytest

from tests.formats.sources import (
    assert_same,
    ip_packet,
    random_recording,
    raw_stream,
    read,
    stream_of,
    tcp_packets,
    udp_packet,
    write_capture,
)
from tsadaemon.errors import InputError
from tsadaemon.formats.recordings import read_recording
from tsadaemon.frames.recording import Layout, Recording

RECORDING = random_recording(["BUS1.V", "BUS1.I_2", "BUS2.V"], rows=200, rate_fps=50)
CONFIGURATION, DATA = stream_of(RECORDING)
STREAM = b"".join(CONFIGURATION + DATA)


@pytest.mark.parametrize("link", [0, 1, 101, 113, 276])
@pytest.mark.parametrize("writer", [dpkt.pcap.Writer, dpkt.pcapng.Writer])
def test_file_and_link_types(tmp_path, writer, link):
    assert_same(read(write_capture(tmp_path / "a.cap", tcp_packets(STREAM, 97), writer, link)), RECORDING)


def test_segments_repeated_reordered_and_across_the_sequence_wrap(tmp_path):
    packets = tcp_packets(STREAM, 97, first=2**32 - 500)
    packets[3], packets[6] = packets[6], packets[3]
    packets[20:20] = packets[10:12] + tcp_packets(STREAM, 150, first=2**32 - 500)[12:15]
    assert_same(read(write_capture(tmp_path / "a.pcap", packets)), RECORDING)


@pytest.mark.parametrize("lost", [10, -5])
def test_a_segment_that_the_capture_missed_costs_only_its_frames(tmp_path, lost):
    packets = tcp_packets(STREAM, 40)
    del packets[lost]
    result = read(write_capture(tmp_path / "a.pcap", packets))
    assert len(RECORDING) - 2 <= len(result) < len(RECORDING)
    assert_same(result, RECORDING[np.isin(RECORDING.t_ns, result.t_ns)])


@pytest.mark.parametrize("tag", [b"", b"\x81\0\0\x07"], ids=["plain", "VLAN"])
def test_padding_and_tcp_options_are_no_part_of_the_stream(tmp_path, tag):
    with (tmp_path / "a.pcap").open("wb") as file:
        capture = dpkt.pcap.Writer(file)
        for packet in tcp_packets(STREAM, 97):
            packet.data.opts, packet.data.off = b"\1" * 12, 8
            capture.writepkt(bytes(12) + tag + b"\x08\0" + bytes(packet) + b"padding", 0)
    assert_same(read(tmp_path / "a.pcap"), RECORDING)


def test_datagrams_in_fragments(tmp_path):
    packets = []
    for number, frame in enumerate(CONFIGURATION + DATA):
        whole = bytes(udp_packet(frame).data)
        packets += [
            ip_packet(whole[32:], 17, id=number, offset=4),
            ip_packet(whole[:32], 17, id=number, mf=1),
        ]
    assert_same(read(write_capture(tmp_path / "a.pcap", packets)), RECORDING)


def test_devices_with_one_id_code_merge_by_time_however_late_one_is(tmp_path):
    packets = []
    for host, channels in enumerate([RECORDING.layout.channels[:2], RECORDING.layout.channels[2:]]):
        configuration, data = stream_of(RECORDING.in_layout(Layout(channels)))
        packets += [udp_packet(frame, host) for frame in configuration + data]
    assert_same(read(write_capture(tmp_path / "a.pcap", packets)), RECORDING)


def test_data_before_its_configuration_and_sent_to_two_clients(tmp_path):
    frames = [frame for frame in DATA[:50] + CONFIGURATION + DATA[50:] for _ in range(2)]
    assert_same(read(write_capture(tmp_path / "a.pcap", map(udp_packet, frames))), RECORDING)


def test_datagrams_that_overtook_each_other_are_put_back(tmp_path):
    frames = CONFIGURATION + DATA[:20] + DATA[23:26] + DATA[20:23] + DATA[26:]
    assert_same(read(write_capture(tmp_path / "a.pcap", map(udp_packet, frames))), RECORDING)


def test_a_short_snap_length_is_named(tmp_path, caplog):
    with (tmp_path / "a.pcap").open("wb") as file:
        writer = dpkt.pcap.Writer(file, snaplen=60, linktype=101)
        for frame in CONFIGURATION + DATA:
            writer.writepkt(bytes(udp_packet(frame))[:60], 0)
    with pytest.raises(InputError):
        read(tmp_path / "a.pcap")
    assert caplog.text.count("cut to 60 bytes") == 1


def test_a_capture_that_was_cut_short_is_read_up_to_there(tmp_path):
    path = write_capture(tmp_path / "a.pcap", map(udp_packet, CONFIGURATION + DATA))
    path.write_bytes(path.read_bytes()[:-20])
    assert_same(read(path), RECORDING[:-1])


def test_raw_frames_with_garbage_and_a_change_of_configuration(tmp_path, caplog):
    caplog.set_level("INFO")
    later = random_recording(["BUS1.V", "BUS3.V"], rows=3, rate_fps=50)
    later.t_ns += 10**10
    path = tmp_path / "a.bin.gz"
    path.write_bytes(gzip.compress(b"\xaa\x01junk" + STREAM + raw_stream(later)))
    assert_same(read(path), RECORDING.joined([RECORDING, later]))
    assert "left out 6 bytes" in caplog.text


@pytest.mark.parametrize(
    ("frames", "cause"), [(DATA, "without a configuration frame"), (CONFIGURATION, "no C37.118 data frames")]
)
def test_half_a_stream_is_refused_with_the_cause(tmp_path, frames, cause):
    with pytest.raises(InputError, match=cause):
        read(write_capture(tmp_path / "a.pcap", map(udp_packet, frames)))


@pytest.mark.parametrize("configured_at_s", [0, 50])
def test_the_start_of_a_long_file_is_read_without_the_rest(tmp_path, configured_at_s):
    recording = random_recording(["BUS1.V"], 1000, rate_fps=10)
    configuration, data = stream_of(recording)
    at = 10 * configured_at_s
    (tmp_path / "long.bin").write_bytes(b"".join([*data[:at], *configuration, *data[at:]]))
    start = Recording.joined(list(read_recording(tmp_path / "long.bin", first_s=3)))
    assert 30 < len(start) < 600
    assert_same(start, recording[: len(start)])
