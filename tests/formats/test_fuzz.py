"""Damaged input gives a recording or an `InputError`: never another exception, and never a warning."""

import contextlib
import json
import random

import dpkt
import pytest

from tests.formats import sources, test_comtrade, test_csv, test_json
from tsadaemon.errors import InputError
from tsadaemon.formats.c37118 import framing
from tsadaemon.formats.c37118.session import Session
from tsadaemon.formats.decoder import Decoder
from tsadaemon.frames.channel_map import ChannelMap

pytestmark = pytest.mark.filterwarnings("error")
ROUNDS = 150
TOKENS = [
    b"",
    b",",
    b";",
    b"\n",
    b'"',
    b"-",
    b"0",
    b"9" * 25,
    b"1e999",
    b"1e-320",
    b"nan",
    b"\xff" * 4,
    b"\0" * 4,
    b"\x80\0",
]
TOKENS += [b"\x7f\x80\0\1", b"[", b"null", b"{}", b".", b":", b"\xc2\xb2", b"\\ud800", b" ", b"1e38"]
RECORDING = sources.random_recording(["A.VA", "A.VB", "A.VC", "A.I_2", "B.V"], rows=6)


def damaged(data, rng):
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        new = rng.choice([rng.choice(TOKENS), rng.choice(TOKENS), rng.randbytes(1), data[other : other + 20]])
        data = data[:at] + new + data[at + rng.choice([0, 1, len(new), len(new), 7]) :]
    return data[: rng.randrange(len(data) + 1)] if rng.random() < 0.05 else data


def damaged_but_intact(frame, rng):
    """With a right length and CRC, so that the damage reaches the parser."""
    return framing.build(framing.Kind(framing.kind_of(frame)), 7, damaged(framing.body_of(frame), rng))


def fuzz(attempt):
    """`attempt(rng)` returns what was read. Some rounds must get through and some be refused."""
    accepted = 0
    for seed in range(ROUNDS):
        with contextlib.suppress(InputError):
            result = attempt(random.Random(seed))
            assert isinstance(result, list) or result.phasors.shape == (
                len(result),
                len(result.layout.channels),
            )
            accepted += 1
    assert 0 < accepted < ROUNDS


def fuzz_files(*paths):
    originals = [path.read_bytes() for path in paths]

    def attempt(rng):
        victim = rng.choice(paths)
        for path, original in zip(paths, originals, strict=True):
            path.write_bytes(damaged(original, rng) if path == victim else original)
        return sources.read(paths[0], every_channel=rng.random() < 0.5)

    fuzz(attempt)


@pytest.mark.parametrize(
    "text",
    [
        test_csv.CLEAN[:290],
        test_csv.SAVED_AS["thousands points"][:290],
        "t,Station,VoltageMag,VoltageAng,Status\n0.02,A,1,20,0\n0.02,B,1,20,0\n0.04,A,1,21,0\n",
        ",,A,,B,\nDate,Time,V re,V im,V re,V im\n"
        "31/01/26,8:15:00 PM,1,2,3,4\n31/01/26,8:15:00.5 PM,1,2,3,4\n",
        "tag,time,value\nA.V.mag,1769847300000,5\nA.V.deg,1769847300000,6\n",
    ],
    ids=range(5),
)
def test_damaged_csv(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    fuzz_files(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("name", "kind", "rates"), [("a.cfg", "ASCII", ()), ("a.cfg", "BINARY", None), ("a.cff", "FLOAT32", ())]
)
def test_damaged_comtrade(tmp_path, name, kind, rates):
    channels = [*test_comtrade.SIX[:3], ("I1 Mag", "", "A"), ("I1 Ang", "", "deg"), ("F", "", "Hz")]
    test_comtrade.record(
        tmp_path / name, channels, test_comtrade.T_S[:80:2], kind=kind, year=2013, rates=rates
    )
    fuzz_files(*sorted(tmp_path.iterdir()))


@pytest.mark.parametrize("writer", [dpkt.pcap.Writer, dpkt.pcapng.Writer])
def test_damaged_captures(tmp_path, writer):
    configuration, data = sources.stream_of(RECORDING)
    packets = sources.tcp_packets(b"".join(configuration + data), 60) + list(map(sources.udp_packet, data))
    fuzz_files(sources.write_capture(tmp_path / "a.pcap", packets, writer))


@pytest.mark.parametrize("kind", framing.CONFIGURATIONS)
@pytest.mark.parametrize("formats", [(15,), (0, 1)])
def test_damaged_c37118(kind, formats):
    configuration, data = sources.stream_of(RECORDING, kind, formats=formats)

    def attempt(rng):
        frames, session = [*configuration, data[0]], Session(7, 0)
        frames[victim] = damaged_but_intact(frames[victim := rng.randrange(2)], rng)
        for frame in frames:
            session.receive(frame, 0)
        return Decoder(ChannelMap()).decode("t", b"".join(frames))

    fuzz(attempt)


@pytest.mark.parametrize(
    ("topic", "message"),
    [
        (
            "tsa/frames/a",
            {"pmu": "A", "t": 1, "freq": 1.5, "phasors": {"VA": [1, 0], "VB": [1, 4], "VC": [1, 2]}},
        ),
        ("villas/a", [test_json.sample([200.5, 25.5, {"real": 3.5, "imag": 4.5}, True, 49.9])]),
        ("sogno/a", test_json.message(test_json.readings(sources.ABC))),
    ],
)
def test_damaged_json(topic, message):
    channel_map = ChannelMap(topics=[test_json.VILLAS, test_json.SOGNO], voltage_unit="kV")
    fuzz(lambda rng: Decoder(channel_map).decode(topic, damaged(json.dumps(message).encode(), rng)))
    with pytest.raises(InputError):
        Decoder(channel_map).decode(topic, b"[" * 100_000)
