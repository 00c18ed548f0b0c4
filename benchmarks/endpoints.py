"""Each HTTP route, `events`, retention and the start of `run`, on three stores, beside a live stream."""

import contextlib
import http.client
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import stores
from benchmarks.process import run_command
from benchmarks.report import Row, show
from tests.brokers import Broker, Daemon, Listener, wait_until
from tests.service import streams
from tsadaemon.service.config import StoreSettings
from tsadaemon.service.store import repair, retention
from tsadaemon.service.store.database import FILE_NAME, open_for_writing

SWITCHINGS, MARGIN_DAYS = 2000, 30
PATHS = (
    "/",
    "/console/plotly.min.js",
    "/console/data/site",
    "/console/data/live/0",
    "/console/data/events/ID",
    "/console/data/events/ID/story",
    "/healthz",
    "/readyz",
    "/metrics",
    "/api/status",
    "/api/margins",
    "/api/events",
    "/api/events?limit=1000",
    "/api/events?before=OLD",
    "/api/events?text=28-29",
    "/api/events?text=nowhere",
    "/api/events?text=s+20",  # short beginnings that every event has
    "/api/events?text=line&verdict=unassessable",  # a filter that matches nothing has to look furthest
    "/api/events?verdict=unassessable",
    "/api/events?test=true",
    "/api/events?alarmed=false",
    "/api/events/ID",
    "/api/events/ID/explanation",
    "/api/events/ID/recording.csv",
)
MONTH_PATHS = (
    "/api/events?text=line&limit=1000",
    "/console/data/events/OLD",
    *(f"/api/margins/history?hours={hours}" for hours in (6, 24, 24 * 7, 24 * MARGIN_DAYS)),
)


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as name, Broker(folder := Path(name)).start() as broker:
        with Daemon(folder / "caches", broker.url) as daemon:
            daemon.start()
        rows = []
        for count in 100, 100_000:
            with Daemon(folder / str(count), broker.url) as daemon:
                stores.add_bare_events(daemon.state_dir, count)
                rows += _served(daemon, broker, f"{count:,} bare events", PATHS)
        with Daemon(folder / "month", broker.url) as daemon:
            return [*rows, *_month(daemon, broker)]


def _month(daemon: Daemon, broker: Broker) -> Iterator[Row]:
    state_dir, stored = daemon.state_dir, f"{SWITCHINGS:,} switchings"
    points = stores.add_margins(state_dir, MARGIN_DAYS)
    margins_mb = _size_mb(state_dir)
    yield Row(f"The store's size: {MARGIN_DAYS} days of margins, {points:,} points", margins_mb, "MB")
    stores.add_day_of_switching(state_dir, SWITCHINGS)
    yield Row(f"And {stored}, with their recordings", _size_mb(state_dir) - margins_mb, "MB")
    scorecard = partial(run_command, "events", "--state-dir", state_dir, "--scorecard")
    yield Row("`events --scorecard`, with none of its 200 events scored", scorecard().wall_s, "s")
    yield from _served(daemon, broker, stored, PATHS + MONTH_PATHS)

    began_s = time.perf_counter()
    wait_until(lambda: not daemon.json("/api/scorecard")["waiting"], "the scores", 600)
    yield Row("The daemon's scoring of what was left of those", time.perf_counter() - began_s, "s")
    yield time_route(daemon, "/api/scorecard", f"`/api/scorecard`, {stored}")
    yield Row("`events --scorecard`, with all scored", scorecard().wall_s, "s")
    yield _timed("`run` until stopped", daemon.stop)

    yield _timed("The daily check of the file", partial(repair.find_damage, state_dir))
    with contextlib.closing(open_for_writing(state_dir)) as database:
        for name, settings in (
            ("nothing is due", StoreSettings()),
            ("half of the events are over the size", StoreSettings(max_size_mb=_size_mb(state_dir) / 2)),
        ):
            with database:
                yield _timed(f"Retention, when {name}", partial(retention.prune, database, settings))


def _served(daemon: Daemon, broker: Broker, stored: str, paths: Sequence[str]) -> Iterator[Row]:
    yield _timed(f"`run` until ready, {stored}", daemon.start, "3 s")
    with Listener(broker, "tsa/events") as heard:
        old_id = daemon.json("/api/events?limit=50")[-1]["id"]
        streams.publish(heard, streams.ending_now(streams.fault(streams.STABLE_S, 6.2)))
        event_id = heard.wait_for("tsa/events", lambda message: message["outcome"])["id"]
        wait_until(lambda: daemon.json(f"/api/events/{event_id}")["outcome"])
        with streams.LiveStream(heard), _event_loop_waits_ms(daemon) as waits_ms:
            for path in paths:
                yield time_route(
                    daemon, path.replace("OLD", old_id).replace("ID", event_id), f"`{path}`, {stored}"
                )
    yield Row("The longest that the live stream's thread was held up meanwhile", max(waits_ms), "ms")
    for options in (
        (),
        ("--json",),
        ("--search", "line"),
        ("--export", event_id, daemon.state_dir / "event.csv"),
    ):
        runs = [run_command("events", "--state-dir", daemon.state_dir, *options) for _ in range(3)]
        name = f"`{' '.join(['events', *options[:1]])}`, {stored} (the first time, {runs[0].wall_s:.2f} s)"
        yield Row(name, median(run.wall_s for run in runs), "s", target="0.3 s")


def time_route(daemon: Daemon, path: str, name: str) -> Row:
    with _connection(daemon) as connection:
        times_ms = [_answer_ms(connection, path) for _ in range(6)]
    return Row(f"{name} (the first time, {times_ms[0]:.1f} ms)", median(times_ms[1:]), "ms")


@contextlib.contextmanager
def _event_loop_waits_ms(daemon: Daemon) -> Iterator[list[float]]:
    """The times that `/healthz` takes meanwhile. It does no work, on the thread that takes the frames."""
    waits_ms, done = list[float](), threading.Event()

    def ask() -> None:
        with _connection(daemon) as connection:
            while not done.wait(0.005):
                waits_ms.append(_answer_ms(connection, "/healthz"))

    (asking := threading.Thread(target=ask)).start()
    try:
        yield waits_ms
    finally:
        done.set()
        asking.join()


def _connection(daemon: Daemon) -> contextlib.closing[http.client.HTTPConnection]:
    return contextlib.closing(http.client.HTTPConnection("127.0.0.1", daemon.port))


def _answer_ms(connection: http.client.HTTPConnection, path: str) -> float:
    began_s = time.perf_counter()
    connection.request("GET", path)
    (response := connection.getresponse()).read()
    assert response.status == 200 or path == "/readyz", (path, response.status)
    return 1e3 * (time.perf_counter() - began_s)


def _timed(name: str, work: Callable[[], object], target: str = "") -> Row:
    began_s = time.perf_counter()
    work()
    return Row(name, time.perf_counter() - began_s, "s", target=target)


def _size_mb(state_dir: Path) -> float:
    return (state_dir / FILE_NAME).stat().st_size / 1e6


if __name__ == "__main__":
    show(measure())
