"""Small recordings, captures and records, made the way that devices make them."""

import struct
from datetime import datetime

import dpkt
import numpy as np
import pytest

from tsadaemon.formats.c37118.configuration import Configuration, Phasor, Station, configuration_frames
from tsadaemon.formats.c37118.encoding import data_frames
from tsadaemon.formats.c37118.framing import Kind
from tsadaemon.formats.recordings import read_recording
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.frames.recording import NS, Layout, Recording

START_NS = 1_769_847_300 * NS  # 2026-01-31T08:15:00Z
ABC = np.exp(-2j * np.pi / 3 * np.arange(3))


def polar(magnitude, degrees):
    return magnitude * np.exp(1j * np.radians(degrees))


def read(paths, every_channel=False, **channel_map):
    return Recording.joined(
        list(read_recording(paths, ChannelMap.model_validate(channel_map), every_channel))
    )


def column(recording, name):
    return recording.phasors[:, recording.layout.column[tuple(name.rsplit(".", 1))]]


def names(recording):
    return [".".join(channel) for channel in recording.layout.channels]


def random_recording(channels, rows=5, seed=0, rate_fps=60, nominal_hz=60):
    rng = np.random.default_rng(seed)
    layout = Layout(tuple(tuple(name.rsplit(".", 1)) for name in channels))
    recording = Recording.blank(layout, START_NS + np.rint(np.arange(rows) * NS / rate_fps).astype(np.int64))
    shape = recording.phasors.shape
    recording.phasors[:] = polar(rng.uniform(1e3, 2e5, shape), rng.uniform(-180, 180, shape))
    recording.freq[:] = rng.normal(nominal_hz, 0.05, recording.freq.shape)
    recording.rocof[:] = rng.normal(0, 0.5, recording.freq.shape)
    recording.stat[:] = rng.choice([0, 0x0800, 0x2000, 0x1000, 0x4000], recording.freq.shape)
    return recording


def assert_same(actual, expected, volts=0.1, time_ns=0, hertz=1e-5):
    assert set(actual.layout.channels) == set(expected.layout.channels)
    actual = actual.in_layout(expected.layout)
    assert len(actual) == len(expected)
    assert np.abs(actual.t_ns - expected.t_ns).max() <= time_ns
    np.testing.assert_allclose(actual.phasors, expected.phasors, rtol=0, atol=volts)
    np.testing.assert_allclose(actual.freq, expected.freq, rtol=0, atol=hertz)
    np.testing.assert_allclose(actual.rocof, expected.rocof, rtol=0, atol=10 * hertz)
    np.testing.assert_array_equal(actual.stat, expected.stat)


def configuration_of(recording, formats=(15,), idcode=7, offset_rad=0.0, **station):
    """`formats` is cycled over the PMUs."""
    stations = []
    for number, pmu in enumerate(recording.layout.pmus):
        form = formats[number % len(formats)]
        phasors = tuple(
            Phasor(name, name[0] == "V", *((1.0, 0.0) if form & 2 else (9.0, offset_rad)))
            for owner, name in recording.layout.channels
            if owner == pmu
        )
        stations.append(Station(pmu, number + 1, phasors, format=form, **station))
    return Configuration(idcode, tuple(stations), 60)


def stream_of(recording, kind=Kind.CONFIGURATION_2, **options):
    """The configuration's frames, and the data frames."""
    configuration = configuration_of(recording, **options)
    return configuration_frames(configuration, kind), data_frames(configuration, recording)


def raw_stream(recording, **options):
    configuration, data = stream_of(recording, **options)
    return b"".join(configuration + data)


def ip_packet(payload, protocol, host=1, **fields):
    return dpkt.ip.IP(
        src=bytes([10, 0, 0, host]), dst=bytes([10, 0, 0, 99]), p=protocol, data=payload, **fields
    )


def tcp_packets(stream, size=1400, first=1000, host=1):
    return [
        ip_packet(
            dpkt.tcp.TCP(
                sport=4712, dport=40000, seq=(first + at) % 2**32, flags=16, data=stream[at : at + size]
            ),
            6,
            host,
        )
        for at in range(0, len(stream), size)
    ]


def udp_packet(frame, host=1):
    return ip_packet(dpkt.udp.UDP(sport=4713, dport=40000, ulen=8 + len(frame), data=frame), 17, host)


def write_capture(path, packets, writer=dpkt.pcap.Writer, link=1):
    before = {
        1: bytes(12) + b"\x08\x00",
        0: b"\x02\0\0\0",
        101: b"",
        113: bytes(14) + b"\x08\x00",
        276: b"\x08" + bytes(19),
    }
    with path.open("wb") as file:
        capture = writer(file, snaplen=65535, linktype=link)
        for number, packet in enumerate(packets):
            capture.writepkt(before[link] + bytes(packet), ts=1e9 + number / 100)
    return path


def waves(t_s, phasors, hertz=60):
    """[sample, channel] from RMS phasors that are constant or [sample, channel]."""
    return np.sqrt(2) * (phasors * np.exp(2j * np.pi * hertz * t_s)[:, None]).real


def write_comtrade(path, channels, t_s, values, kind="BINARY", year=1999, hertz=60, rates=None, **options):
    """`channels` are (name, phase, unit). `rates` lists (rate, last sample), or is () for stamps alone."""
    digitals, ratio = options.get("digitals", {}), options.get("ratio", 1)
    scales = np.maximum(np.nanmax(np.abs(values), axis=0), 1e-9) / ratio / 32000
    counts = np.rint(values / ratio / scales)
    lines = [
        f"North,relay{f',{year}' * (year > 1991)}",
        f"{len(channels) + len(digitals)},{len(channels)}A,{len(digitals)}D",
    ]
    for number, ((name, phase, unit), scale) in enumerate(zip(channels, scales, strict=True), 1):
        side = f",{ratio},1,{'S' if ratio > 1 else 'P'}" * (year > 1991)
        lines.append(
            f"{number},{name},{phase},,{unit},{scale:.9e},0,{options.get('skew_us', 0)},-32767,32767{side}"
        )
    lines += [f"{number},{name}{',,' * (year > 1991)},0" for number, name in enumerate(digitals, 1)]
    rates = [(round(1 / (t_s[1] - t_s[0]), 6), len(t_s))] if rates is None else rates
    start = options.get("start", ("31/01/2026" if year > 1991 else "01/31/26") + ",08:15:00.000000")
    lines += [
        str(hertz),
        str(len(rates)),
        *(f"{r},{last}" for r, last in rates or [(0, len(t_s))]),
        start,
        start,
        kind,
    ]
    lines += ["1"] * (year > 1991) + [f"{options.get('zone', '0')},0", "0,0"] * (year >= 2013)
    data = b""
    for number, (stamp, row) in enumerate(
        zip(np.rint(t_s * 1e6).astype(int).tolist(), counts.tolist(), strict=True)
    ):
        bits = [int(states[number]) for states in digitals.values()]
        if kind == "ASCII":
            row = [99999 if value != value else int(value) for value in row]
            data += ",".join(map(str, [number + 1, stamp, *row, *bits])).encode() + b"\r\n"
        else:
            code, lost = {"BINARY": ("h", -(2**15)), "BINARY32": ("i", -(2**31)), "FLOAT32": ("f", np.nan)}[
                kind
            ]
            row = [lost if value != value else int(value) for value in row]
            data += struct.pack(f"<II{len(row)}{code}", number + 1, stamp, *row)
            data += sum(bit << at for at, bit in enumerate(bits)).to_bytes(2 * bool(bits), "little")
    cfg = "\r\n".join([*lines, ""]).encode()
    if path.suffix == ".cff":
        between = f"--- file type: INF ---\r\n--- file type: DAT {kind}: {len(data)} ---\r\n"
        path.write_bytes(b"--- file type: CFG ---\r\n" + cfg + between.encode() + data)
    else:
        path.write_bytes(cfg)
        path.with_suffix(".dat" if path.suffix.islower() else ".DAT").write_bytes(data)
    return path


def assert_same_alarm(actual, expected):
    """But for what a format's rounding can move."""
    for key in ("id", "verdict", "severity", "line", "machines", "test", "quality"):
        assert actual[key] == expected[key]
    assert actual["scores"] == pytest.approx(expected["scores"], abs=1e-3)
    for key in ("fault_time", "clear_time", "window_end", "slip_time"):
        assert (
            abs(datetime.fromisoformat(actual[key]) - datetime.fromisoformat(expected[key])).total_seconds()
            < 1e-3
        )
