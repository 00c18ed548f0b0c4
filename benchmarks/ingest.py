"""What a frame costs the whole daemon, behind a real Mosquitto.

The daemon's figure is all its threads' processor time, so it includes its timers, checks and status.
"""

import contextlib
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import paho.mqtt.client as paho

from benchmarks.recordings import quiet, thousand_pmus
from benchmarks.report import Row, show
from tests.brokers import Broker, Daemon, wait_until
from tsadaemon.assess.bundle import load_bundle
from tsadaemon.formats.msgpack import encode, frames_of
from tsadaemon.frames.recording import NS, Recording

PEER = "a bare aiomqtt loop, one frame a message"
SECONDS, WARM_UP_S = 3, 1

Instants = list[list[tuple[str, bytes]]]  # the topics and payloads of each


def by_frame(recording: Recording) -> Instants:
    return [[(f"tsa/frames/{one.pmu}", encode(one)) for one in frames] for frames in frames_of(recording)]


def by_instant(recording: Recording) -> Instants:
    return [[("tsa/frames/all", encode(frames))] for frames in frames_of(recording)]


def cpu_s(pid: int) -> float:
    return (
        sum(int(file.read_text().split()[0]) for file in Path(f"/proc/{pid}/task").glob("*/schedstat")) / NS
    )


@contextlib.contextmanager
def publisher(broker: Broker) -> Iterator[paho.Client]:
    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.connect(broker.host, broker.port, keepalive=600)
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    while not client.is_connected():
        client.loop()
    yield client
    client.disconnect()


def send(client: paho.Client, topic: str, payload: bytes) -> None:
    client.publish(topic, payload)
    while client.want_write():
        client.loop(0.01)


def play(client: paho.Client, instants: Instants, speed: float) -> None:
    start_s = time.monotonic()
    for row, messages in enumerate(instants):
        time.sleep(max(0.0, start_s + row / 60 / speed - time.monotonic()))
        for topic, payload in messages:
            send(client, topic, payload)
    time.sleep(0.05)


def us_per_frame(
    client: paho.Client, instants: Instants, speed: float, pid: int, count: Callable[[], int], pmus: int
) -> float:
    warm_up = round(WARM_UP_S * 60 * speed)
    before = count()
    play(client, instants[:warm_up], speed)
    start_s = cpu_s(pid)
    play(client, instants[warm_up:], speed)
    spent_s = cpu_s(pid) - start_s
    wait_until(lambda: count() - before == len(instants) * pmus, "every frame to be taken in", 10)
    return 1e6 * spent_s / (len(instants) - warm_up) / pmus


def peer_us(broker: Broker, client: paho.Client, instants: Instants, speed: float) -> float:
    command = [sys.executable, "-m", "benchmarks.peers.bare_aiomqtt", str(broker.port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as peer:

        def count() -> int:
            send(client, "count", b"")
            return int(peer.stdout.readline())

        try:
            peer.stdout.readline()
            return us_per_frame(client, instants, speed, peer.pid, count, len(instants[0]))
        finally:
            peer.kill()


def floor_us(broker: Broker, client: paho.Client, instants: Instants) -> float:
    command = [sys.executable, "-m", "benchmarks.peers.bare_socket", str(broker.port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as peer:
        peer.stdout.readline()
        start_s = cpu_s(peer.pid)
        play(client, instants, 1)
        spent_s = cpu_s(peer.pid) - start_s
        peer.kill()
    return 1e6 * spent_s / len(instants) / 39


def daemon_us(daemon: Daemon, client: paho.Client, instants: Instants, speed: float, pmus: int) -> float:
    return us_per_frame(
        client, instants, speed, daemon.process.pid, lambda: daemon.json("/api/status")["frames"], pmus
    )


def idle_ms(daemon: Daemon) -> float:
    time.sleep(WARM_UP_S)
    start_s = cpu_s(daemon.process.pid)
    time.sleep(2)
    return (cpu_s(daemon.process.pid) - start_s) * 1e3 / 2


def through_a_broker(folder: Path) -> Iterator[Row]:
    lossless = "allow_anonymous true\nmax_queued_messages 0"  # a busy machine must not drop frames
    with Broker(folder / "broker", lossless).start() as broker, publisher(broker) as client:
        for speed, pace in ((1, "in real time"), (8, "at 8 times real time")):
            rows = (SECONDS + WARM_UP_S) * 60 * speed
            recording = quiet(load_bundle(), 2 * rows, time.time_ns())
            singly, together = by_frame(recording[:rows]), by_instant(recording[rows:])
            theirs = peer_us(broker, client, singly, speed)
            if speed == 1:
                work = "Only waking and reading the socket, one instant a message, for each of 39 frames"
                yield Row(work, floor_us(broker, client, together), "µs", PEER, theirs)
            with Daemon(folder / f"daemon{speed}", broker.url).start() as daemon:
                if speed == 1:
                    yield Row(
                        "The idle daemon, which the figures below include", idle_ms(daemon), "ms a second"
                    )
                for shape, instants, target in (("frame", singly, "2×"), ("instant", together, "10×")):
                    ours = daemon_us(daemon, client, instants, speed, 39)
                    yield Row(
                        f"CPU per frame, one {shape} a message, 39 PMUs {pace}",
                        ours,
                        "µs",
                        PEER,
                        theirs,
                        target,
                    )
        recording = thousand_pmus((SECONDS + WARM_UP_S) * 60, 60, time.time_ns())
        theirs, instants = peer_us(broker, client, by_frame(recording[:90]), 1), by_instant(recording)
        with Daemon(folder / "large", broker.url, "--bundle", "none").start() as daemon:
            ours = daemon_us(daemon, client, instants, 1, 1000)
        yield Row(
            "CPU per frame, one instant a message, 1,000 PMUs in real time", ours, "µs", PEER, theirs, "10×"
        )


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        return list(through_a_broker(Path(folder)))


if __name__ == "__main__":
    show(measure())
