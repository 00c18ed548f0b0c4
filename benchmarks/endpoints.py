"""Each HTTP endpoint, `events` and the start of `run`, with few stored events and with very many."""

import contextlib
import http.client
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.process import run_command
from benchmarks.report import Row, show
from tests.brokers import Broker, Daemon, Listener, wait_until
from tests.service import streams
from tests.service.receivers import message
from tsadaemon.service.outputs.entry import OutboxEntry
from tsadaemon.service.store import changes
from tsadaemon.service.store.database import open_for_writing

PATHS = (
    "/",
    "/console/plotly.min.js",
    "/console/data/site",
    "/console/data/live/0",
    "/console/data/events/ID",
    "/healthz",
    "/readyz",
    "/metrics",
    "/api/status",
    "/api/events",
    "/api/events?limit=1000",
    "/api/events?before=e50",
    "/api/events?text=28-29",
    "/api/events?text=nowhere",
    "/api/events?text=m+s+2026-01",  # short beginnings that every event has
    "/api/events?text=machine&verdict=uncertain",  # a filter that matches nothing has to look furthest
    "/api/events?verdict=uncertain",
    "/api/events?test=true",
    "/api/events?alarmed=false",
    "/api/events/ID",
    "/api/events/ID/explanation",
    "/api/events/ID/recording.csv",
)


def fill(state_dir: Path, count: int) -> None:
    with contextlib.closing(open_for_writing(state_dir)) as database, database:
        for number in range(count):
            entry = OutboxEntry(number, message(f"e{number}"), True, None)
            changes.add_revision(database, entry, [], None, True)


def timings(daemon: Daemon, path: str, name: str) -> Row:
    times_ms = []
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", daemon.port)) as connection:
        for _ in range(6):
            began_s = time.perf_counter()
            connection.request("GET", path)
            (response := connection.getresponse()).read()
            times_ms.append(1e3 * (time.perf_counter() - began_s))
            assert response.status == 200 or path == "/readyz", (path, response.status)
    return Row(f"{name} (the first time, {times_ms[0]:.1f} ms)", median(times_ms[1:]), "ms")


def with_stored(folder: Path, broker: Broker, count: int) -> Iterator[Row]:
    stored = f"{count:,} stored"
    with Listener(broker, "tsa/events") as heard, Daemon(folder, broker.url) as daemon:
        fill(daemon.state_dir, count)
        began_s = time.perf_counter()
        daemon.start()
        yield Row(f"`run` until ready, {stored}", time.perf_counter() - began_s, "s", target="3 s")
        streams.publish(heard, streams.fault(streams.STABLE_S, 6.2))
        event_id = heard.wait_for("tsa/events", lambda message: message["outcome"])["id"]
        wait_until(lambda: daemon.json(f"/api/events/{event_id}")["outcome"])
        for path in PATHS:
            yield timings(daemon, path.replace("ID", event_id), f"`{path}`, {stored}")
        export = ["--export", event_id, folder / "event.csv"]
        for name, options in ("events", []), ("events --json", ["--json"]), ("events --export", export):
            runs = [run_command("events", "--state-dir", daemon.state_dir, *options) for _ in range(3)]
            yield Row(f"`{name}`, {stored}", median(run.wall_s for run in runs), "s", target="0.3 s")


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)).start() as broker:
        with Daemon(Path(folder) / "caches", broker.url) as daemon:
            daemon.start()
        return [row for n in (100, 100_000) for row in with_stored(Path(folder) / str(n), broker, n)]


if __name__ == "__main__":
    show(measure())
