"""The demo, and the commands that read short recordings, each timed as a whole process."""

import json
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import dpkt
import numpy as np

from benchmarks.process import Finished, run_command
from benchmarks.recordings import thousand_pmus
from benchmarks.report import Row, show
from tests.formats import sources
from tsadaemon.assess.bundle import Bundle, load_bundle
from tsadaemon.cli.commands.demo.player import following_on
from tsadaemon.formats.tables.writer import write_csv
from tsadaemon.frames.recording import NS, Layout, Recording
from tsadaemon.grading.conditions import CONDITIONS
from tsadaemon.grading.trials import trials
from tsadaemon.grid.pmu import report
from tsadaemon.grid.scenarios import named_fault
from tsadaemon.grid.simulator import simulate

FAULT_EVERY_MIN, SMALL_FILES = 6, 300
REPLAY = "tsadaemon_replay"


def with_faults(bundle: Bundle, minutes: int) -> Iterator[Recording]:
    """A quiet grid that rides through a fault every few minutes, and has its line back as a further event."""
    fault = named_fault(bundle.case, "16-17", 0.06)
    swing = simulate(bundle.case, fault, bundle.placement, 6.0).phasors[0]
    exact = np.concatenate([swing[:1].repeat(FAULT_EVERY_MIN * 3600 - len(swing), axis=0), swing])
    piece = report(bundle.placement, exact, np.random.default_rng(0))
    for _ in range(minutes // FAULT_EVERY_MIN):
        yield piece
        piece = replace(following_on(piece, piece), t_ns=piece.t_ns + FAULT_EVERY_MIN * 60 * NS)


def write_capture(path: Path, pieces: Iterable[Recording], each_pmu_apart: bool = False) -> Path:
    """TCP streams, with a segment for each frame."""
    with path.open("wb") as file:
        capture, sent = dpkt.pcap.Writer(file, snaplen=65535), Counter[int]()
        for piece in pieces:
            groups = groupby(piece.layout.channels, lambda channel: each_pmu_apart and channel[0])
            streams = [sources.stream_of(piece.in_layout(Layout(tuple(group)))) for _, group in groups]
            for frames in zip(*(configuration + data for configuration, data in streams), strict=True):
                for host, frame in enumerate(frames):
                    (packet,) = sources.tcp_packets(frame, len(frame), sent[host], host)
                    packet.sum = packet.data.sum = 1  # or dpkt works them out, slowly
                    capture.writepkt(bytes(12) + b"\x08\x00" + bytes(packet), ts=0)
                    sent[host] += len(frame)
    return path


def row(work: str, ours: Finished, peer: str = "", theirs: Finished | None = None, target: str = "") -> Row:
    def beside_wall(cost: Finished) -> str:
        return f"({cost.cpu_s:.1f} s of CPU, {cost.peak_mb:,.0f} MB)"

    peer = f"{peer} {beside_wall(theirs)}" if theirs else ""
    return Row(f"{work} {beside_wall(ours)}", ours.wall_s, "s", peer, theirs and theirs.wall_s, target)


def assessed(faults: int, *arguments: object) -> Finished:
    done = run_command("assess", "--json", *arguments)
    messages = map(json.loads, done.stdout.splitlines())
    assert sum(one["revision"] == 1 and bool(one["fault_time"]) for one in messages) == faults
    return done


def small_inputs(bundle: Bundle, folder: Path) -> Iterator[Row]:
    yield row("`tsadaemon --help`", run_command("--help"), target="0.3 s")
    yield row("`tsa-replay --help`", run_command("--help", module=REPLAY), target="0.3 s")
    write_csv(fault := folder / "fault.csv", [next(with_faults(bundle, FAULT_EVERY_MIN))[-420:]])
    page, cold = folder / "fault.html", str(folder / "cold")
    yield row("First `demo` after installing", run_command("demo", NUMBA_CACHE_DIR=cold), target="60 s")
    run_command("demo")
    yield row("`demo`", run_command("demo"))
    yield row("`assess`, 7 s of 39 PMUs as CSV", assessed(1, fault))
    yield row("`check`, the same", run_command("check", fault))
    yield row("`convert`, the same", run_command("convert", fault, folder / "copy.csv"))
    yield row("`explain`, the same", run_command("explain", fault, "--out", page))
    files = [folder / f"{number}.csv" for number in range(SMALL_FILES)]
    for file, (_, recording) in zip(files, trials(bundle, CONDITIONS["clean"], SMALL_FILES, 0), strict=True):
        write_csv(file, [recording])
    yield row(f"`assess`, {SMALL_FILES} files of one fault each", assessed(SMALL_FILES, *files))


def many_pmus(folder: Path) -> Iterator[Row]:
    write_csv(wide := folder / "wide.csv", [thousand_pmus(600, 60)])
    yield row("`assess --bundle none`, 10 s of 1,000 PMUs as CSV", assessed(0, wide, "--bundle", "none"))
    yield row("`check --bundle none`, the same", run_command("check", wide, "--bundle", "none"))
    yield row("`convert`, the same", run_command("convert", wide, folder / "copy.csv"))


def measure() -> list[Row]:
    bundle = load_bundle()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        return [*small_inputs(bundle, folder), *many_pmus(folder)]


if __name__ == "__main__":
    show(measure())
