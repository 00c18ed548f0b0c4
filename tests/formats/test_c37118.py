from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.formats import wireshark
from tests.formats.sources import (
    assert_same,
    column,
    configuration_of,
    names,
    random_recording,
    read,
    stream_of,
    tcp_packets,
    write_capture,
)
from tsadaemon.errors import InputError
from tsadaemon.formats.c37118 import framing
from tsadaemon.formats.c37118.configuration import Assembler, Phasor, configuration_frames
from tsadaemon.formats.c37118.data import DataFrames
from tsadaemon.formats.c37118.encoding import data_frames
from tsadaemon.formats.c37118.framing import Command, Kind, Splitter
from tsadaemon.formats.c37118.session import SILENCE_S, Session
from tsadaemon.formats.decoder import Decoder, is_configuration
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.frames.recording import MISSING

EVERY_FORMAT = range(16)
SIXTEEN_PMUS = [f"BUS{bus}.{name}" for bus in range(1, 17) for name in ("V", "I_20", "I_GEN")[: 1 + bus % 3]]
SMALL = random_recording(["BUS1.V", "BUS1.I_2", "BUS2.V"])
(CONFIGURATION,), DATA = stream_of(SMALL)


def decoded(configuration, data, **channel_map):
    decoder = Decoder(ChannelMap.model_validate(channel_map))
    assert decoder.decode("tsa/frames/x/config", b"".join(configuration)) == []
    return decoder.decode("tsa/frames/x", b"".join(data))


@pytest.mark.parametrize("kind", framing.CONFIGURATIONS)
def test_every_number_format_in_one_stream(kind):
    recording = random_recording(SIXTEEN_PMUS, nominal_hz=50)
    stream = stream_of(recording, kind, formats=EVERY_FORMAT, nominal_hz=50, analogs=3, digital_words=2)
    assert_same(decoded(*stream), recording, volts=15, time_ns=500, hertz=6e-4)


@wireshark.needs_tshark
@pytest.mark.parametrize("kind", framing.CONFIGURATIONS)
def test_wireshark_reads_every_number_format_as_we_do(tmp_path, kind):
    recording = random_recording(SIXTEEN_PMUS)
    offset_rad = 0.3 * (kind is Kind.CONFIGURATION_3)  # of integer phasors
    options = {"formats": EVERY_FORMAT, "analogs": 1, "digital_words": 1, "offset_rad": offset_rad}
    configuration, data = stream_of(recording, kind, **options)
    text = wireshark.dissect(write_capture(tmp_path / "a.pcap", tcp_packets(b"".join(configuration + data))))
    ours = decoded(configuration, data)
    theirs = wireshark.data_frames(text)
    wireshark.assert_agrees(theirs, ours.t_ns, ours.phasors, ours.freq, ours.rocof, ours.stat, volts=0.1)


@pytest.mark.parametrize("form", [0, 1, 15])
def test_absent_values_are_lost_values(form):
    recording = SMALL.copy()
    recording.phasors[1, 1] = recording.phasors[2, 2] = MISSING
    recording.freq[2, 1] = np.nan
    result = decoded(*stream_of(recording, formats=[form]))
    np.testing.assert_array_equal(np.isnan(result.phasors), np.isnan(recording.phasors))
    assert np.isnan(result.freq[2, 1])
    assert result.stat[2, 1] == 0x8000


def test_a_polar_magnitude_of_0x8000_is_a_value():
    recording = SMALL.copy()
    recording.phasors[:] = 9.0 * 0x8000
    np.testing.assert_allclose(decoded(*stream_of(recording, formats=[1])).phasors, 9.0 * 0x8000, rtol=1e-6)


def test_a_float_frequency_may_be_a_deviation():
    recording = SMALL.copy()
    recording.freq[:] = [-0.02, 49.97]
    np.testing.assert_allclose(
        decoded(*stream_of(recording, nominal_hz=50)).freq[0], [49.98, 49.97], rtol=1e-6
    )
    in_mhz = {"BUS2": {"frequency_unit": "mHz-deviation", "nominal_hz": 50}}
    assert decoded(*stream_of(recording, nominal_hz=50), pmus=in_mhz).freq[0, 1] == pytest.approx(50.04997)


def test_configuration_3_in_parts():
    recording = random_recording(
        [f"A substation with a long name, number {n}.V" for n in range(1000)], rows=1
    )
    configuration, data = stream_of(recording, Kind.CONFIGURATION_3)
    assert len(configuration) > 1
    assert_same(decoded(configuration, data), recording)
    with pytest.raises(InputError, match="out of turn"):
        decoded(configuration[1:], data)


def test_configuration_3_says_which_channels_are_phases():
    recording = random_recording(["P.Vx1", "P.Vy2", "P.Vz3", "P.Vw4"], rows=1)
    recording.phasors[0] = [*(100 * np.exp(-2j * np.pi / 3 * np.arange(3))), 3]
    plain = configuration_of(recording)
    phasors = tuple(replace(p, component=c) for p, c in zip(plain.stations[0].phasors, "abc-", strict=True))
    stated = replace(plain, stations=(replace(plain.stations[0], phasors=phasors),))
    result = decoded(configuration_frames(stated, Kind.CONFIGURATION_3), data_frames(stated, recording))
    assert names(result) == ["P.V"]
    assert result.phasors[0, 0] == pytest.approx(100, abs=1e-3)


def test_a_current_with_a_bundles_name_is_a_current_whatever_its_unit_says():
    plain = configuration_of(SMALL)
    first = replace(plain.stations[0], phasors=(Phasor("V", True), Phasor("I_2", True)))
    mistyped = replace(plain, stations=(first, plain.stations[1]))
    assert_same(decoded(configuration_frames(mistyped, Kind.CONFIGURATION_2), DATA), SMALL, time_ns=500)


def test_blank_and_repeated_names_stay_apart():
    plain = configuration_of(SMALL)
    first = replace(plain.stations[0], name="PMU", phasors=(Phasor("", True), Phasor("", False)))
    unnamed = replace(plain, stations=(first, replace(plain.stations[1], name="PMU")))
    result = decoded(configuration_frames(unnamed, Kind.CONFIGURATION_2), DATA)
    assert names(result) == ["PMU#1.V_#1", "PMU#1.I_#2", "PMU#2.V"]


def test_a_new_configuration_takes_effect_and_a_repeated_one_keeps_the_layout():
    decoder = Decoder(ChannelMap())
    with pytest.raises(InputError, match="without a configuration"):
        decoder.decode("tsa/frames/x", DATA[0])
    assert is_configuration(CONFIGURATION)
    assert not is_configuration(DATA[0])
    first = decoder.decode("tsa/frames/x", CONFIGURATION + DATA[0])
    assert decoder.decode("tsa/frames/x", CONFIGURATION + DATA[1]).layout is first.layout
    larger = random_recording(["BUS2.V", "BUS2.I_1", "BUS1.V", "BUS1.I_2"])
    (configuration,), data = stream_of(larger)
    with pytest.raises(InputError, match="its configuration describes"):
        decoder.decode("tsa/frames/x", data[0])
    decoder.decode("tsa/frames/x/config", configuration)
    assert_same(decoder.decode("tsa/frames/x", data[0]), larger[:1])


def test_one_wrong_bit_anywhere_is_refused():
    decoder = Decoder(ChannelMap())
    decoder.decode("tsa/frames/x", CONFIGURATION)
    for bit in range(8 * len(DATA[0])):
        with pytest.raises(InputError):
            decoder.decode("tsa/frames/x", (int.from_bytes(DATA[0]) ^ 1 << bit).to_bytes(len(DATA[0])))


garbage = st.lists(
    st.sampled_from([b"\xaa", b"\xaa\x01\xff\xf0", b"\xaa\x31\x00\x20", DATA[0][:-3]])
    | st.binary(max_size=9),
    max_size=4,
)


@given(st.lists(garbage.map(b"".join), min_size=5, max_size=5), st.integers(1, 200))
def test_frames_are_found_in_garbage_in_any_chunks_without_waiting(between, size):
    stream, splitter = b"".join(noise + frame for noise, frame in zip(between, DATA, strict=True)), Splitter()
    found = [frame for at in range(0, len(stream), size) for frame in splitter.feed(stream[at : at + size])]
    assert found == DATA
    assert splitter.skipped_bytes == sum(map(len, between))


def test_false_starts_cost_linear_time(monkeypatch):
    checked = []
    monkeypatch.setattr(
        framing, "is_intact", lambda frame, real=framing.is_intact: checked.append(len(frame)) or real(frame)
    )
    splitter, noise = Splitter(), b"\xaa\x01\xff\xf0" * 50_000
    assert splitter.feed(noise) == []
    assert splitter.feed(b"".join(DATA) * 300)[-len(DATA) :] == DATA
    assert sum(checked) < 100 * len(noise)


def test_the_standards_example_frames(shared):
    vector = {path.stem: path.read_bytes() for path in (shared / "samples/c37118/vectors").glob("*.bin")}
    t_ns, phasors, freq, _, stat = DataFrames(Assembler().add(vector["cfg2"])).decode([vector["data"]])
    assert abs(phasors[0, 0]) == pytest.approx(133_987.376, abs=0.02)
    assert (t_ns[0], freq[0, 0], stat[0, 0]) == (1_149_580_800_016_817_000, 62.5, 0)
    both = decoded([vector["cfg2_2pmu"]], [vector["data_2pmu"]])
    assert len(both.layout.pmus) == 2
    assert abs(both.phasors[0, 0]) == pytest.approx(133_987, rel=1e-4)
    assert framing.command_of(vector["command"]) == Command.START
    assert Splitter().feed(b"".join(vector.values())) == list(vector.values())


@wireshark.needs_tshark
@pytest.mark.parametrize(("name", "count"), [("1PMU_TCP", 252), ("1PMU_UDP", 356), ("4in1PMU_TCP", 1342)])
def test_real_captures_read_as_in_wireshark(shared, name, count):
    path = shared / f"samples/c37118/C37.118_{name}.pcap"
    text, ours = wireshark.dissect(path), read(path, every_channel=True)
    listed = text.split("Protocol, Data Frame")[1].split('Station: "')[1:]
    own = [
        next(
            c
            for c in ours.layout.channels
            if c[0] == station.split('"')[0].strip() and c[1].endswith(phasor.split('"')[1].strip())
        )
        for station in listed
        for phasor in station.split("Phasor #")[1:]
    ]
    phasors = ours.phasors[:, [ours.layout.column[channel] for channel in own]]
    assert len(ours) == count
    wireshark.assert_agrees(wireshark.data_frames(text), ours.t_ns, phasors, ours.freq, ours.rocof, ours.stat)


def test_real_streams_give_positive_sequence_alone(shared):
    folder = shared / "samples/c37118"
    given_by_the_pmu = read(folder / "C37.118_1PMU_TCP.pcap")
    assert names(given_by_the_pmu) == ["Blue PMU.V1LPM"]
    assert abs(given_by_the_pmu.phasors[0, 0]) == pytest.approx(100_044.3, abs=0.1)
    np.testing.assert_allclose(abs(column(read(folder / "C37.118_1PMU_UDP.pcap"), "PMU1.V")), 100, atol=0.1)
    assert_same(read(folder / "stream.bin"), read(folder / "C37.118_4in1PMU_TCP.pcap"), volts=0)


def streaming_session():
    session = Session(7, now_s=0)
    assert session.receive(CONFIGURATION, 0.1) == []
    assert session.commands == [Command.SEND_CONFIGURATION_2, Command.START]
    session.commands.clear()
    return session


def flagged(recording, stat):
    return replace(recording, stat=np.full_like(recording.stat, stat))


def test_data_waits_for_the_configuration_when_the_change_flag_moves():
    session, swapped = streaming_session(), random_recording(["BUS1.I_2", "BUS1.V", "BUS2.V"])
    (configuration,), data = stream_of(flagged(swapped, 0x0400))
    assert len(data[0]) == len(DATA[0])
    assert session.receive(DATA[0], 0.2) == [(CONFIGURATION, DATA[0])]
    assert session.receive(data[1], 0.3) == session.receive(data[2], 0.31) == []
    assert session.commands == [Command.SEND_CONFIGURATION_2]
    assert session.receive(configuration, 0.32) == [(configuration, data[1]), (configuration, data[2])]
    assert session.receive(data[3], 0.33) == [(configuration, data[3])]


def test_data_flows_again_if_the_device_does_not_answer():
    session, data = streaming_session(), stream_of(flagged(SMALL, 0x0400))[1]
    assert session.receive(data[0], 1.0) == []
    assert session.tick(1.6) == [(CONFIGURATION, data[0])]


def test_a_pmu_dropping_out_is_no_change_of_configuration():
    session = streaming_session()
    assert len(session.receive(stream_of(flagged(SMALL, 0xFFFF))[1][0], 0.2)) == 1
    assert session.commands == []


def test_a_silent_device_is_asked_both_ways_and_then_given_up_with_the_cause():
    session = Session(8, now_s=0)
    session.tick(1.1)
    assert session.commands == [Command.SEND_CONFIGURATION_2, Command.SEND_CONFIGURATION_3]
    assert session.receive(DATA[0], 2) == []
    with pytest.raises(InputError, match="ID code 7, not 8"):
        session.tick(SILENCE_S + 0.1)
