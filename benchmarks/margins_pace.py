"""How often the margins are screened, at what cost, and what that does to the verdict's latency.

Name parts to run just those: `small`, `large`, `latency`; or a bundle's folder, for the latency on its grid.
"""

import contextlib
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

from benchmarks.large import texas
from benchmarks.margins import quiet_frames
from benchmarks.report import Row, show
from benchmarks.simulator import SAMPLES
from tests.brokers import Broker, Daemon, Listener
from tests.service import streams
from tsadaemon.assess.bundle import SHIPPED, load_bundle
from tsadaemon.estimation.snapshot import own_snapshot
from tsadaemon.frames.recording import NS
from tsadaemon.grid import pmu
from tsadaemon.grid.graph import losable_lines
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.scenarios import line_fault, own_point
from tsadaemon.grid.simulator import simulate
from tsadaemon.service.margins.protocol import Job, Setup
from tsadaemon.service.margins.service import PERIOD_S
from tsadaemon.service.margins.worker import Screening
from tsadaemon.stability.margins.site import Site
from tsadaemon.stability.margins.tracker import WORST

_WATCHED_S, _LARGE_S, _PMUS, _FAULTS = 15.0, 360.0, 500, 30
_BUSY = (
    "clearing_ms = 150\nloads = '0.4:0.3:0.3'"  # much advice to find, so that faults meet a busy screening
)


@contextlib.contextmanager
def _broker() -> Iterator[tuple[Path, Broker, Listener]]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(Path(folder)) as broker,
        Listener(broker.start(), "+/margins", "+/events") as heard,
    ):
        yield Path(folder), broker, heard


def small() -> list[Row]:
    """The real daemon on a live stream. The screening is its one child process."""
    rows = []
    for state, clearing_ms in ("secure", 80), ("insecure", 110):
        config = f"[margins]\nclearing_ms = {clearing_ms}"
        with _broker() as (folder, broker, heard), Daemon(folder, broker.url, config=config) as daemon:
            daemon.start()
            with streams.LiveStream(heard):
                heard.wait_for("tsa/margins", lambda message, state=state: message["state"] == state)
                (worker,) = psutil.Process(daemon.process.pid).children()
                known, used_s = len(heard.on("tsa/margins")), sum(worker.cpu_times()[:2])
                time.sleep(_WATCHED_S)
                share = (sum(worker.cpu_times()[:2]) - used_s) / _WATCHED_S
                results = {message["as_of"] for message in heard.on("tsa/margins")[known:]}
                memory = worker.memory_full_info()
        rows += [
            Row(f"39 buses, {state}: between results", _WATCHED_S / len(results), "s", target="1 s"),
            Row("The screening's share of a core", 100 * share, "%", target="10%"),
            Row(f"Its memory ({memory.uss / 1e6:.0f} MB not shared)", memory.rss / 1e6, "MB"),
        ]
    return rows


def large() -> list[Row]:
    """The screening process's loop, on a clock that counts its processor time, as with a core to itself."""
    if not SAMPLES.is_dir():
        print("skipped: the ACTIVSg2000 files are not beside the checkout", file=sys.stderr)
        return []
    case, rng = texas("ACTIVSg2000"), np.random.default_rng(0)
    beside_plants = {far for bus in case.machine_buses for far, _ in case.links[bus]}
    order = np.lexsort((-case.base_kv, ~np.isin(np.arange(len(case.base_kv)), list(beside_plants))))
    placement = Placement(case, case.bus_numbers[order[:_PMUS]])
    frames, prior = (
        quiet_frames(placement, own_point(case), rng, 60),
        replace(own_snapshot(case), written_s=0),
    )
    setup = Setup.of(case.name, placement, prior, Site())
    Screening(setup).answer(Job(frames.t_ns, frames.phasors, "0", False), 0.0)  # loads the kernels
    screening, now_s, used_s, first_round_s = Screening(setup), 0.0, 0.0, None
    oldest_s = worst_s = 0.0
    while now_s < _LARGE_S:
        job = Job(frames.t_ns, quiet_frames(placement, own_point(case), rng, 60).phasors, str(now_s), False)
        began_s = time.process_time()
        margins = screening.answer(job, now_s).margins
        step_s = time.process_time() - began_s
        now_s, used_s = now_s + max(step_s, PERIOD_S), used_s + step_s
        worst = [row for row in margins.contingencies if not row.splits_grid][:WORST]
        if margins.screened == margins.total:
            first_round_s = first_round_s or now_s
        if first_round_s:
            oldest_s = max(oldest_s, now_s - screening.tracker.oldest_s)
        if first_round_s and now_s > first_round_s + 60:
            assert len(worst) == WORST
            worst_s = max(worst_s, *(now_s - float(row.as_of or 0) for row in worst))
    failing = [row for row in margins.contingencies if not (row.holds or row.splits_grid)]
    return [
        Row(
            f"ACTIVSg2000: all {margins.total:,} judged after a start",
            first_round_s or np.inf,
            "s",
            target="300 s",
        ),
        Row("The oldest judgement from then on", oldest_s, "s", target="300 s"),
        Row(f"The oldest time among the worst {WORST}", worst_s, "s", target="60 s"),
        Row("The share of a core", 100 * used_s / now_s, "%", target="100%"),
        Row(f"With no advice, of {len(failing)} that fail", sum(not row.back_off for row in failing), ""),
    ]


def latency(folder: Path = SHIPPED) -> list[Row]:
    """Two daemons, with margins and without, take turns at the same faults, streamed in real time."""
    bundle, rng = load_bundle(folder), np.random.default_rng(0)
    case, took_ms = bundle.case, {"on": list[float](), "off": list[float]()}
    settings = {"on": _BUSY if folder == SHIPPED else "", "off": "enabled = false"}
    with _broker() as (state, broker, heard), contextlib.ExitStack() as daemons:
        for name, text in settings.items():
            config = f"prefix = '{name}'\n[margins]\n{text}"
            daemons.enter_context(
                Daemon(state / name, broker.url, "--bundle", str(folder), config=config)
            ).start()
        for line in rng.choice(losable_lines(case), _FAULTS):
            fault = line_fault(case, line, 0.1, start_s=rng.uniform(2.5, 3.5))
            runs = simulate(case, fault, bundle.placement, fault.clear_s + 0.25, rate_fps=bundle.rate_fps)
            recording = pmu.report(bundle.placement, runs.phasors[0], rng, rate_fps=bundle.rate_fps)
            for name, times_ms in took_ms.items():
                known = len(heard.on(f"{name}/events"))
                payloads = streams.payloads(dated := streams.dated(recording, time.time_ns() + NS // 2))
                for t_ns, payload in zip(dated.t_ns, payloads, strict=True):
                    time.sleep(max(t_ns - time.time_ns(), 0) / NS)
                    heard.publish(f"{name}/frames/pdc", payload)
                time.sleep(0.5)
                times_ms += [
                    one["latency_ms"] for one in heard.on(f"{name}/events")[known:] if one["revision"] == 1
                ]
        assert any("Screening" in message["reason"] for message in heard.on("on/margins"))
    on, off = took_ms["on"], took_ms["off"]
    return [
        Row(
            f"{case.name}: the verdict beside the margins, {len(on)} faults, {what}",
            of(on),
            "ms",
            "without",
            of(off),
        )
        for what, of in (("median", np.median), ("worst", max))
    ]


def measure() -> list[Row]:
    return [*small(), *latency(), *large()]


if __name__ == "__main__":
    parts = {"small": small, "large": large, "latency": latency}
    named = [
        row for name in sys.argv[1:] for row in (parts[name]() if name in parts else latency(Path(name)))
    ]
    show(named if sys.argv[1:] else measure())
