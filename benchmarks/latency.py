"""The daemon as a process, through stock Mosquitto: latency, start-up, memory, and the light commands."""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.report import Row, show
from tests.brokers import Broker, Daemon, Listener
from tests.service import streams
from tests.service.receivers import message
from tsadaemon.assess.bundle import load_bundle
from tsadaemon.assess.message import time_ns
from tsadaemon.assess.pipeline import assess_recording
from tsadaemon.grading.conditions import CONDITIONS
from tsadaemon.grading.trials import trials
from tsadaemon.service.outputs.parcel import Parcel
from tsadaemon.service.store import changes
from tsadaemon.service.store.database import open_for_writing

STARTS = 4
FAULTS_EACH = 50
STORED_EVENTS = 100_000
RANDOM_FAULTS = {"clean": 200, "generators-only": 50, "zip-loads": 50}


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        return _daemon_rows(Path(folder)) + _random_rows(Path(folder)) + _command_rows(Path(folder) / "many")


def _daemon_rows(folder: Path) -> list[Row]:
    ready_s, memory, inside_ms, overall_ms = [], [], [], []
    with Broker(folder) as broker, Listener(broker.start(), "tsa/alarms", "tsa/status") as heard:
        with Daemon(folder / "caches", broker.url) as daemon:
            daemon.start().stop()
        for start in range(STARTS):
            with Daemon(folder / f"start{start}", broker.url, "--instance", f"n{start}") as daemon:
                heard.client.subscribe(topic := f"tsa/status/n{start}")
                began_s = time.perf_counter()
                daemon.start(wait=False)
                heard.wait_for(topic)
                ready_s.append(next(at_s for on, _, at_s in heard.received if on == topic) - began_s)
                for fault in range(FAULTS_EACH):
                    start_ns = time.time_ns() + (start * FAULTS_EACH + fault) * 60 * 10**9
                    alarm, delay_s = streams.timed_alarm(heard, daemon, start_ns)
                    inside_ms.append(alarm["latency_ms"])
                    overall_ms.append(1e3 * delay_s)
                memory.append(psutil.Process(daemon.process.pid).memory_info())
    most = max(memory, key=lambda one: one.rss)
    inside, overall = (
        "Last frame in to verdict out",
        "Last frame published to alarm received, stock Mosquitto",
    )
    return [
        Row(f"{inside}, p50", np.median(inside_ms), "ms"),
        Row(f"{inside}, p99 of {len(inside_ms)}", np.percentile(inside_ms, 99), "ms", target="5 ms"),
        Row(
            f"{inside}, first event, worst of {STARTS} starts",
            max(inside_ms[::FAULTS_EACH]),
            "ms",
            target="5 ms",
        ),
        Row(f"{overall}, p50", np.median(overall_ms), "ms", target="8 ms"),
        Row("`run`: ready after start, warm caches", np.median(ready_s), "s", target="3 s"),
        Row(f"`run`: resident memory after {FAULTS_EACH} events", most.rss / 1e6, "MB", target="300 MB"),
        Row("The same, less the libraries' shared code", (most.rss - most.shared) / 1e6, "MB"),
    ]


def _random_rows(folder: Path) -> list[Row]:
    """A stable fault costs more than an unstable one, since its copies run the whole 5 s.

    The same PMUs report throughout: for one that has just fallen silent, the aligner would wait.
    """
    rows, bundle = [], load_bundle()
    for name, count in RANDOM_FAULTS.items():
        (folder / name).mkdir()
        with (
            Broker(folder / name) as broker,
            Listener(broker.start(), "tsa/events") as heard,
            Daemon(folder / name / "daemon", broker.url) as daemon,
        ):
            daemon.start()
            times_ms = []
            for number, (_, recording) in enumerate(trials(bundle, CONDITIONS[name], count, seed=0)):
                end_ns = time_ns(next(assess_recording(bundle, [recording])).message.window_end)
                window = streams.dated(
                    recording[recording.t_ns < end_ns + 1000], number * 60 * 10**9 + 10**18
                )
                times_ms.append(streams.timed_verdict(heard, daemon, window, "tsa/events")[0]["latency_ms"])
        work = f"Last frame in to verdict out, {count} random faults, {name}"
        rows += [Row(f"{work}, p{q}", np.percentile(times_ms, q), "ms") for q in (50, 99)]
    return rows


def _command_rows(state_dir: Path) -> list[Row]:
    events = ["events", "--state-dir", str(state_dir)]
    _store(state_dir, range(100))
    rows = [_timed("`--help`", ["--help"]), _timed("`events`, 100 stored", events)]
    _store(state_dir, range(100, STORED_EVENTS))
    rows.append(_timed(f"`events`, {STORED_EVENTS:,} stored", events))
    return [*rows, _timed(f"`events --json`, {STORED_EVENTS:,} stored", [*events, "--json"])]


def _store(state_dir: Path, numbers: range) -> None:
    with contextlib.closing(open_for_writing(state_dir)) as database, database:
        for number in numbers:
            parcel = Parcel(number, message(f"20260101T{number:06}.0Z"), True, None)
            changes.add_revision(database, parcel, [], None, True, time.time())


def _timed(work: str, arguments: list[str]) -> Row:
    times_s = []
    for _ in range(5):
        began_s = time.perf_counter()
        subprocess.run([sys.executable, "-m", "tsadaemon", *arguments], stdout=subprocess.DEVNULL, check=True)
        times_s.append(time.perf_counter() - began_s)
    return Row(work, np.median(times_s), "s", target="0.3 s")


if __name__ == "__main__":
    show(measure())
