"""From the frame that closes the window to the verdict, in the daemon as a process, through stock Mosquitto.

Name bundles' folders to time those instead.
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

from benchmarks.grids import large_grid
from benchmarks.process import run_command
from benchmarks.report import Row, show
from benchmarks.simulator import SAMPLES
from benchmarks.training import texas_options
from tests.brokers import Broker, Daemon, Listener
from tests.service import streams
from tsadaemon.assess.assessor import Assessor
from tsadaemon.assess.bundle import SHIPPED, load_bundle
from tsadaemon.assess.bundle_detector import replay
from tsadaemon.assess.message import time_ns
from tsadaemon.assess.pipeline import assess_recording
from tsadaemon.frames.recording import Recording
from tsadaemon.grading.conditions import CONDITIONS
from tsadaemon.grading.trials import trials

STARTS = 5
PACED = 12  # the fault's end and the whole window come in real time, so work on earlier frames may queue
INSIDE, OVERALL = "Last frame in to verdict out", "Last frame published to verdict received"


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        size, _, grid = large_grid(folder)
        run_command("train", "--events", 2000, *grid, "--out", folder / "500")
        rows = [
            *_faults("39 PMUs", SHIPPED, "clean", 200, "3 ms"),
            *_starts(),
            *_faults("10 PMUs at machines", SHIPPED, "generators-only", 100),
            *_faults("ZIP loads", SHIPPED, "zip-loads", 100),
            *_faults(size, folder / "500", "clean", 30, "10 ms"),
        ]
        if SAMPLES.is_dir():
            run_command("train", "--events", 2000, *texas_options(folder), "--out", folder / "2000")
            rows += _of_bundle(folder / "2000")
        return rows


def _of_bundle(folder: Path) -> list[Row]:
    """A large grid's first verdict may follow only the first swing, so the next look is timed too."""
    bundle, took_ms = load_bundle(folder), []
    for _, recording in trials(bundle, CONDITIONS["clean"], 11, seed=0, after_s=2.1 * bundle.window_s):
        history, disturbances = replay(bundle, recording)
        assert history
        began_s = time.perf_counter()
        Assessor(bundle, history).assess(int(recording.t_ns[-1]), disturbances)
        took_ms.append(1e3 * (time.perf_counter() - began_s))
    return [
        *_faults(bundle.case.name, folder, "clean", 40, "100 ms"),
        Row("Its next look, over the whole 5 s, worst of 10", max(took_ms[1:]), "ms", target="1,000 ms"),
    ]


def _windows(bundle_folder: Path, condition: str, count: int) -> Iterator[Recording]:
    """Each ends with its window. The same PMUs report throughout, or the aligner would wait for one."""
    bundle = load_bundle(bundle_folder)
    for number, (_, recording) in enumerate(
        trials(bundle, CONDITIONS[condition], count, seed=0, after_s=0.4)
    ):
        if first := next(assess_recording(bundle, [recording]), None):
            window = recording[recording.t_ns < time_ns(first.message.window_end) + 1000]
            yield streams.dated(window, number * 60 * 10**9 + 10**18)


def _faults(name: str, bundle_folder: Path, condition: str, count: int, target: str = "") -> list[Row]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(Path(folder)) as broker,
        Listener(broker.start(), "tsa/events") as heard,
        Daemon(Path(folder) / "daemon", broker.url, "--bundle", str(bundle_folder)) as daemon,
    ):
        daemon.start()
        timed = [
            streams.timed_verdict(heard, daemon, window, "tsa/events", PACED)
            for window in _windows(bundle_folder, condition, count)
        ]
        memory = psutil.Process(daemon.process.pid).memory_info()
    inside_ms, overall_ms = np.transpose([(found["latency_ms"], 1e3 * delay_s) for found, delay_s in timed])
    faults = f"{name}, {len(timed)} faults"
    return [
        Row(f"{INSIDE}, {faults}, p50", np.median(inside_ms), "ms"),
        Row(f"{INSIDE}, {faults}, p99", np.percentile(inside_ms, 99), "ms", target=target),
        Row(f"{OVERALL}, p50", np.median(overall_ms), "ms"),
        Row(f"{OVERALL}, p99", np.percentile(overall_ms, 99), "ms"),
        Row(
            f"Resident afterwards ({memory.shared / 1e6:.0f} MB shared)",
            memory.rss / 1e6,
            "MB",
            target="350 MB" * (bundle_folder == SHIPPED),
        ),
    ]


def _starts() -> list[Row]:
    ready_s, first_ms = [], []
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(Path(folder)) as broker,
        Listener(broker.start(), "tsa/events", "tsa/status/+") as heard,
    ):
        for start, window in enumerate(_windows(SHIPPED, "clean", STARTS)):
            with Daemon(Path(folder) / str(start), broker.url, "--instance", f"n{start}") as daemon:
                topic, began_s = f"tsa/status/n{start}", time.perf_counter()
                daemon.start(wait=False)
                heard.wait_for(topic)
                ready_s.append(next(at_s for on, _, at_s in heard.received if on == topic) - began_s)
                first_ms.append(
                    streams.timed_verdict(heard, daemon, window, "tsa/events", PACED)[0]["latency_ms"]
                )
    return [
        Row(f"{INSIDE}, the first event, worst of {STARTS} starts", max(first_ms), "ms"),
        Row("`run`: ready after start, warm caches", np.median(ready_s), "s", target="3 s"),
    ]


if __name__ == "__main__":
    named = [row for folder in sys.argv[1:] for row in _of_bundle(Path(folder))]
    show(named or measure())
