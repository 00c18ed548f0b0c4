"""The commands that read recordings, the replay tool and the demo, each timed as a whole process."""

import json
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import dpkt
import numpy as np

from benchmarks.process import Finished, run_command, run_program
from benchmarks.recordings import thousand_pmus
from benchmarks.report import PEER_PYTHON, Row, show
from tests.brokers import Broker, Daemon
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

FAULT_EVERY_MIN, SMALL_FILES, DRILL_FAULTS = 6, 300, 10_000
REPLAY = "tsadaemon_replay"
PANDAS = "import pandas, sys; pandas.read_csv(sys.argv[1])"
COMTRADE = "import comtrade, sys; comtrade.load(sys.argv[1])"


def with_faults(bundle: Bundle, minutes: int) -> Iterator[Recording]:
    """A quiet grid that rides through a fault every few minutes, and then has its line back."""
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


def write_long_csv(path: Path, recording: Recording) -> Path:
    stamps = np.datetime_as_string(recording.t_ns.astype("M8[ns]"))
    with path.open("w") as file:
        file.write("time,pmu,channel,magnitude,angle [deg]\n")
        for stamp, phasors in zip(stamps.tolist(), recording.phasors, strict=True):
            polar = abs(phasors).tolist(), np.angle(phasors, deg=True).tolist()
            for (pmu, name), size, deg in zip(recording.layout.channels, *polar, strict=True):
                file.write(f"{stamp},{pmu},{name},{size:.2f},{deg:.3f}\n")
    return path


def write_comtrade(path: Path, pieces: Iterator[Recording]) -> Path:
    """In the standard's schema for phasor data, as floats."""
    count = 0
    with path.with_suffix(".dat").open("wb") as file:
        for piece in pieces:
            polar = np.stack([abs(piece.phasors), np.angle(piece.phasors)], axis=2).reshape(len(piece), -1)
            rows = np.zeros(len(piece), [("n", "<u4"), ("stamp", "<u4"), ("values", "<f4", polar.shape[1:])])
            rows["n"], rows["values"] = count + 1 + np.arange(len(piece)), polar
            count += len(piece)
            rows.tofile(file)
    analogs = [
        f"{pmu}:{name},+{part},,{unit},1,0,0,-3e38,3e38,1,1,P"
        for pmu, name in piece.layout.channels
        for part, unit in (("m", "V" if name == "V" else "A"), ("a", "rad"))
    ]
    lines = ["grid,concentrator,2013", f"{len(analogs)},{len(analogs)}A,0D"]
    lines += [f"{number},{analog}" for number, analog in enumerate(analogs, 1)]
    lines += ["60", "1", f"60,{count}", *["01/01/2026,00:00:00.000000"] * 2, "FLOAT32", "1", "0,0", "0,0"]
    path.write_text("\n".join([*lines, ""]))
    return path


def row(work: str, ours: Finished, peer: str = "", theirs: Finished | None = None, target: str = "") -> Row:
    def beside_wall(cost: Finished) -> str:
        return f"({cost.cpu_s:.1f} s of CPU, {cost.peak_mb:,.0f} MB)"

    peer = f"{peer} {beside_wall(theirs)}" if theirs else ""
    return Row(f"{work} {beside_wall(ours)}", ours.wall_s, "s", peer, theirs and theirs.wall_s, target)


def assessed(faults: int, *arguments: object) -> Finished:
    done = run_command("assess", "--json", *arguments)
    assert sum(json.loads(line)["revision"] == 1 for line in done.stdout.splitlines()) == faults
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


def an_hour(bundle: Bundle, folder: Path) -> Iterator[Row]:
    """A tenth of it too, to show that memory does not grow."""
    faults, table = 60 // FAULT_EVERY_MIN, folder / "hour.csv"
    capture = write_capture(folder / "hour.pcap", with_faults(bundle, 60))
    yield row("`assess`, an hour of 39 PMUs as a C37.118 capture", assessed(faults, capture), target="36 s")
    yield row("`check`, the same", run_command("check", capture))
    yield row("`convert`, the same", run_command("convert", capture, table))
    work = f"`assess`, the same as CSV, {table.stat().st_size / 1e6:.0f} MB"
    theirs = run_program(PEER_PYTHON, "-c", PANDAS, table)
    yield row(work, assessed(faults, table), "pandas, reading alone", theirs, "36 s")
    yield row("`check`, the same", run_command("check", table))
    yield row("`explain`, the same", run_command("explain", table, "--out", folder / "hour.html"))
    record = write_comtrade(folder / "hour.cfg", with_faults(bundle, 60))
    theirs = run_program(sys.executable, "-c", COMTRADE, record)
    work = "`assess`, the same as COMTRADE"
    yield row(work, assessed(faults, record), "`comtrade`, reading alone", theirs, "36 s")
    write_csv(table, with_faults(bundle, FAULT_EVERY_MIN))
    yield row(f"`assess`, {FAULT_EVERY_MIN} minutes of the same as CSV", assessed(1, table))


def slow_layouts(bundle: Bundle, folder: Path) -> Iterator[Row]:
    """The two that cost most for each second of data."""
    recording = next(with_faults(bundle, FAULT_EVERY_MIN))[-2 * 3600 :]
    table = write_long_csv(folder / "long.csv", recording)
    yield row("`assess`, 2 minutes of 39 PMUs as CSV with a row for each channel", assessed(1, table))
    capture = write_capture(folder / "apart.pcap", [recording], each_pmu_apart=True)
    yield row("`assess`, the same as a capture with a stream for each PMU", assessed(1, capture))


def replays(bundle: Bundle, folder: Path) -> Iterator[Row]:
    """Through Mosquitto to a running daemon, whose processor time is not counted."""
    capture = write_capture(folder / "minutes.pcap", with_faults(bundle, FAULT_EVERY_MIN))
    with Broker(folder / "broker") as broker, Daemon(folder / "daemon", broker.url) as daemon:
        broker.start()
        daemon.start()

        def replay(*arguments: object) -> Finished:
            return run_command(*arguments, "--broker", broker.url, module=REPLAY)

        fast = ("stream", "--speed", "inf")
        yield row("`stream --speed inf`, one fault", replay(*fast, "--line", "16-17", "--duration", 0.1))
        yield row(f"`stream --speed inf`, {FAULT_EVERY_MIN} minutes of 39 PMUs", replay(*fast, capture))
        (plan := folder / "drill.toml").write_text("[faults]")
        for count in (100, DRILL_FAULTS):
            yield row(f"`drill`, {count:,} faults", replay("drill", plan, "--count", count))


def measure() -> list[Row]:
    bundle = load_bundle()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        return [
            *small_inputs(bundle, folder),
            *many_pmus(folder),
            *an_hour(bundle, folder),
            *slow_layouts(bundle, folder),
            *replays(bundle, folder),
        ]


if __name__ == "__main__":
    show(measure())
