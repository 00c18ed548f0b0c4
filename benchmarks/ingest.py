"""What a frame costs the whole daemon, behind a real Mosquitto; and `assess` of a long recording.

The daemon's figure is all its threads' processor time, so it includes its timers, checks and status.
"""

import contextlib
import os
import re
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
from tsadaemon.formats.tables.writer import write_csv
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


def cost_of(command: list[str]) -> tuple[float, float]:
    """Processor seconds and peak megabytes. The kernel's own peak would include this process's."""
    before, peak_mb = os.times(), 0.0
    with subprocess.Popen(command) as child:
        while child.poll() is None:
            if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text()):
                peak_mb = int(found[1]) / 1024
            time.sleep(0.05)
    assert child.returncode == 0
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4]), peak_mb


def long_recording(folder: Path) -> Iterator[Row]:
    """Two lengths, to show that memory does not grow."""
    piece = quiet(load_bundle(), 3600, time.time_ns())

    def minutes(count: int) -> Iterator[Recording]:
        for _ in range(count):
            yield piece
            piece.t_ns = piece.t_ns + 60 * NS

    for count in (1, 10):
        write_csv(path := folder / "long.csv", minutes(count))
        command = [sys.executable, "-m", "tsadaemon", "assess", "--json", str(path)]
        spent_s, peak_mb = cost_of(command)
        work = f"`assess` of {count} min of 39 PMUs as CSV"
        if count > 1:
            yield Row(
                f"{work}, start-up included",
                spent_s,
                "s",
                "real time",
                60 * count,
                "100×",
            )
        yield Row(f"{work}: peak memory", peak_mb, "MB", target="constant")


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        return [*through_a_broker(Path(folder)), *long_recording(Path(folder))]


if __name__ == "__main__":
    show(measure())
