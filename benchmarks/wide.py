"""1,000 PMUs in real time: each format, with a channel map and without; the console; `bridge`."""

import asyncio
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
import psutil

from benchmarks.endpoints import time_route
from benchmarks.ingest import Instants, by_frame, by_instant, cpu_s, daemon_us, publisher
from benchmarks.recordings import thousand_pmus
from benchmarks.report import Row, show
from tests.brokers import Broker, Daemon, Process
from tests.formats import sources
from tsadaemon.formats.c37118.framing import Kind
from tsadaemon.formats.msgpack import frames_of
from tsadaemon.frames.recording import NS, Recording
from tsadaemon.service.host.addresses import free_port
from tsadaemon_replay.concentrator import serve

ROWS = 180
SITE_MAP = """
[channel_map.pmus."P*"]
line_to_line = true
channels = {I_9 = {from = "I_1", reversed = true}}
"""


def as_json(recording: Recording) -> Instants:
    return [[("tsa/frames/all", msgspec.json.encode(frames))] for frames in frames_of(recording)]


def as_c37118(recording: Recording) -> Instants:
    configuration, frames = sources.stream_of(recording, Kind.CONFIGURATION_3)
    instants = [[("tsa/frames/pdc", frame)] for frame in frames]
    instants[0].insert(0, ("tsa/frames/pdc/config", b"".join(configuration)))
    return instants


FORMATS: dict[str, Callable[[Recording], Instants]] = {
    "msgpack, one instant a message": by_instant,
    "JSON, one instant a message": as_json,
    "C37.118": as_c37118,
    "msgpack, one frame a message": by_frame,
}


def streams(folder: Path, broker: Broker) -> Iterator[Row]:
    start_ns = time.time_ns()
    for name, config in ("no map", ""), ("a channel map", SITE_MAP):
        daemon = Daemon(folder / name, broker.url, "--bundle", "none", config=config)
        with daemon.start(), publisher(broker) as client:
            for number, (shape, encoded) in enumerate(FORMATS.items()):
                instants = encoded(thousand_pmus(ROWS, 60, start_ns + number * ROWS * NS // 60))
                spent_us = daemon_us(daemon, client, instants, 1, 1000)
                yield Row(f"1,000 PMUs at 60 fps, {shape}, {name}", 6 * spent_us, "% of a core")
            if not config:
                for path in "/console/data/live/0", "/api/status", "/metrics":
                    yield time_route(daemon, path, f"`{path}` with 1,000 PMUs")
            yield Row(f"Resident, {name}", psutil.Process(daemon.process.pid).memory_info().rss / 1e6, "MB")


async def bridge(folder: Path, broker: Broker) -> Row:
    port, recording = free_port(), thousand_pmus(2 * ROWS, 60, time.time_ns())
    command = [sys.executable, "-m", "tsadaemon", "bridge", f"tcp://127.0.0.1:{port}", "--id", 1]
    with Process(folder / "bridge.log") as process:
        process.spawn([*command, "--broker", broker.url])
        marks_s = []

        def thirds() -> Iterator[Recording]:
            for start in range(0, len(recording), 120):
                marks_s.append(cpu_s(process.process.pid))
                yield recording[start : start + 120]

        await serve(thirds(), "127.0.0.1", port, 1, 60)
        assert "receiving" in process.log, process.log
        spent_s = cpu_s(process.process.pid) - marks_s[1]
    return Row("`bridge`, 1,000 PMUs at 60 fps", 100 * spent_s / 4, "% of a core")


def measure() -> list[Row]:
    lossless = "allow_anonymous true\nmax_queued_messages 0"  # a busy machine must not drop frames
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder), lossless).start() as broker:
        return [*streams(Path(folder), broker), asyncio.run(bridge(Path(folder), broker))]


if __name__ == "__main__":
    show(measure())
