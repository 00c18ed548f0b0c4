"""The bridge and the concentrator, as processes and over real sockets."""

import asyncio
import queue
import socket
import sys
import threading

import msgspec
import paho.mqtt.client as paho
import pytest

from tests.brokers import PATIENCE_S, Process, free_port, needs_mosquitto, wait_until
from tests.formats import wireshark
from tests.formats.sources import (
    assert_same,
    assert_same_alarm,
    random_recording,
    stream_of,
    tcp_packets,
    write_capture,
)
from tests.service import streams
from tsadaemon.errors import InputError
from tsadaemon.formats import msgpack
from tsadaemon.formats.c37118.framing import Command, Kind, Splitter, command_frame, command_of, kind_of
from tsadaemon.formats.decoder import Decoder
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.frames.recording import Recording
from tsadaemon.service.bridge import Device
from tsadaemon_replay.concentrator import serve

RECORDING = random_recording(["BUS1.V", "BUS2.V", "BUS2.I_1"], rows=20, rate_fps=50, nominal_hz=50)


@pytest.fixture
def start_bridge(tmp_path, broker, cleanup):
    def start(url, *arguments):
        bridge = cleanup.enter_context(Process(tmp_path / "bridge.log"))
        bridge.spawn(
            [sys.executable, "-m", "tsadaemon", "bridge", url, "--id", 7, "--broker", broker.url, *arguments]
        )
        bridge.wait_until(lambda: "publishing" in bridge.log, "the bridge to reach the broker")
        return bridge

    return start


@pytest.fixture
def subscribe(broker, cleanup):
    """Gives a function that waits for so many instants, decoded as the daemon would."""

    def start():
        messages, subscribed, decoder = queue.Queue(), threading.Event(), Decoder(ChannelMap())
        client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.on_message = lambda _, __, message: messages.put(message)
        client.on_subscribe = lambda *_: subscribed.set()
        client.connect(broker.host, broker.port)
        client.subscribe("tsa/frames/#")
        client.loop_start()
        cleanup.callback(client.loop_stop)
        cleanup.callback(client.disconnect)
        assert subscribed.wait(PATIENCE_S)

        def instants(count):
            parts = []
            while len(parts) < count:
                message = messages.get(timeout=PATIENCE_S)
                parts += filter(len, [decoder.decode(message.topic, message.payload)])
            return Recording.joined(parts)

        return instants

    return start


@pytest.fixture
def pmu(cleanup):
    """A listening socket, on which a test plays the device by hand."""
    server = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    server.settimeout(PATIENCE_S)
    return server


def url_of(pmu):
    return f"tcp://127.0.0.1:{pmu.getsockname()[1]}"


def expect(link, command):
    while command_of(link.recv(18, socket.MSG_WAITALL)) != command:
        pass


def accept(pmu, configuration):
    link, _ = pmu.accept()
    link.settimeout(PATIENCE_S)
    expect(link, Command.SEND_CONFIGURATION_2)
    link.sendall(b"".join(configuration))
    expect(link, Command.START)
    return link


def test_garbage_a_new_configuration_a_lost_device_and_a_lost_broker(pmu, broker, start_bridge, subscribe):
    instants, bridge = subscribe(), start_bridge(url_of(pmu))
    configuration, data = stream_of(RECORDING)
    with accept(pmu, configuration) as link:
        link.sendall(data[0] + b"\xaa\x01\xff\xffjunk" + data[1][:-1] + b"".join(data[2:5]))
        assert_same(instants(4), RECORDING[[0, 2, 3, 4]])
        late_subscriber = subscribe()
        link.sendall(data[5])
        assert_same(late_subscriber(1), RECORDING[5:6])

        other = random_recording(["BUS3.V"], rows=2)
        other_configuration, other_data = stream_of(other)
        link.sendall(other_data[0])
        expect(link, Command.SEND_CONFIGURATION_2)
        link.sendall(b"".join(other_configuration) + other_data[1])
        assert late_subscriber(1).layout == other.layout

    with accept(pmu, configuration) as link:
        broker.stop()
        broker.start()
        after_restart = subscribe()
        wait_until(lambda: link.sendall(data[6]) or bridge.log.count("publishing") == 2)
        link.sendall(data[6])
        assert_same(after_restart(1), RECORDING[6:7])
        assert bridge.stop() == 0
        expect(link, Command.STOP)
    assert "Traceback" not in bridge.log


@needs_mosquitto
def test_a_broker_that_discards_the_frames_is_reported(pmu, broker, start_bridge, tmp_path):
    (tmp_path / "acl").write_text("topic read #\n")
    broker.stop()
    broker.conf.write_text(f"{broker.conf.read_text()}acl_file {tmp_path / 'acl'}\n")
    broker.start()
    bridge, (configuration, data) = start_bridge(url_of(pmu)), stream_of(RECORDING)
    with accept(pmu, configuration) as link:
        link.sendall(data[0])
        bridge.wait_until(lambda: "check its access rules" in bridge.log, "the refusal")


@pytest.mark.parametrize("transport", ["tcp", "udp"])
def test_an_absent_device_is_reported_in_plain_words(start_bridge, transport):
    bridge = start_bridge(f"{transport}://127.0.0.1:{free_port()}")
    bridge.wait_until(lambda: "no data from" in bridge.log, "the warning")
    assert "nothing listens there" in bridge.log
    assert "Errno" not in bridge.log


def test_commands_over_tcp_and_data_over_udp(pmu, start_bridge, subscribe):
    instants, port = subscribe(), free_port()
    start_bridge(url_of(pmu), "--data-port", port)
    configuration, data = stream_of(RECORDING)
    with accept(pmu, configuration), socket.socket(type=socket.SOCK_DGRAM) as sender:
        for frame in data:
            sender.sendto(frame, ("127.0.0.1", port))
        assert_same(instants(len(data)), RECORDING)


@pytest.mark.parametrize("transport", ["tcp", "udp"])
def test_from_the_concentrator_through_the_bridge(start_bridge, subscribe, transport):
    instants, port = subscribe(), free_port()
    start_bridge(f"{transport}://127.0.0.1:{port}")
    later = random_recording(["BUS1.V", "BUS9.V"], rows=3)
    assert asyncio.run(serve([RECORDING, later], "127.0.0.1", port, 7, 50, speed=10)) == 23
    first = instants(20)
    assert first.test
    assert_same(first, RECORDING)
    assert_same(instants(3), later, time_ns=500)


@wireshark.needs_tshark
@pytest.mark.parametrize("request_", [Command.SEND_CONFIGURATION_2, Command.SEND_CONFIGURATION_3])
async def test_wireshark_reads_the_concentrator_as_correct(tmp_path, request_):
    port = free_port()
    playing = asyncio.create_task(serve([RECORDING], "127.0.0.1", port, 7, 50, speed=100))
    while True:
        try:
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            break
        except ConnectionRefusedError:
            await asyncio.sleep(0.01)
    writer.write(command_frame(8, Command.SEND_HEADER, 0))  # for another device
    for command in (Command.SEND_HEADER, Command.SEND_CONFIGURATION_1, request_, Command.START):
        writer.write(command_frame(7, command, 0))
    sent = await reader.read()
    writer.close()
    await playing
    assert [kind_of(frame) for frame in Splitter().feed(sent)].count(Kind.HEADER) == 1
    text = wireshark.dissect(write_capture(tmp_path / "a.pcap", tcp_packets(sent, 300)))
    assert text.count("[Checksum Status: Good]") == 3 + len(RECORDING)
    assert "Malformed" not in text
    assert "Nominal line frequency: 50Hz" in text
    assert "Rate of transmission: 50 frame(s) per second" in text
    values = (RECORDING.t_ns, RECORDING.phasors, RECORDING.freq, RECORDING.rocof, RECORDING.stat)
    wireshark.assert_agrees(wireshark.data_frames(text), *values, volts=0.1)


@pytest.mark.parametrize("url", ["pmu:4712", "http://pmu", "tcp://", "tcp://pmu:99999", "udp://a..b"])
def test_a_wrong_address_is_refused(url):
    with pytest.raises(InputError, match="tcp://HOST:PORT"):
        Device.at(url, 1)


def test_an_unstable_fault_raises_the_same_alarm_however_it_is_sent(
    pmu, broker, start_bridge, run_daemon, listen, subscribe
):
    fault, listener = streams.fault()[: streams.closing_row() + 2], listen("+/alarms")

    def first_alarm(prefix):
        return listener.wait_for(f"{prefix}/alarms", lambda message: message["revision"] == 1)

    for name, encode in {"msgpack": msgpack.encode, "json": msgspec.json.encode}.items():
        run_daemon(broker.url, f"prefix = '{name}'", name)
        for frames in msgpack.frames_of(fault):
            listener.publish(f"{name}/frames/pdc", encode(frames))
    expected = first_alarm("msgpack")
    assert expected["severity"] == "critical"
    assert streams.substance(first_alarm("json")) == streams.substance(expected)

    configuration, data = stream_of(fault)
    instants = subscribe()
    start_bridge(url_of(pmu))
    with accept(pmu, configuration) as link:
        link.sendall(data[0])
        instants(1)
        # The daemon starts after the bridge, so it has only the retained configuration to go by.
        run_daemon(broker.url, name="c37118")
        link.sendall(b"".join(data))
        assert_same_alarm(first_alarm("tsa"), expected)
