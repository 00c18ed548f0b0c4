"""Verdict latency with ten browsers' requests on the daemon, one of them stalled, beside none."""

import contextlib
import http.client
import itertools
import json
import multiprocessing
import socket
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.report import Row, show
from tests.brokers import Broker, Daemon, Listener, wait_until
from tests.service import streams

ROUNDS, FAULTS_EACH = 4, 12
WATCHING = 9
POLL_S = 0.25  # as the page's script does
_REAL_TIME_ROWS = 26  # from just before the fault: the console's worker is told by the fault itself to pause


def measure() -> list[Row]:
    times_ms: dict[bool, list[tuple[float, float]]] = {False: [], True: []}
    minutes = itertools.count(time.time_ns(), 60 * 10**9)
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(Path(folder)) as broker,
        Listener(broker.start(), "tsa/alarms") as heard,
        Daemon(Path(folder) / "daemon", broker.url) as daemon,
    ):
        daemon.start()
        for watched in (False, True) * ROUNDS:
            with _browsers(daemon) if watched else contextlib.nullcontext():
                times_ms[watched] += [_timed_ms(heard, daemon, next(minutes)) for _ in range(FAULTS_EACH)]
    alone, watched_ms = np.array(times_ms[False]), np.array(times_ms[True])
    return [
        Row(
            f"Ten browsers, one stalled: {work}, p{percent} of {len(alone)}",
            np.percentile(watched_ms[:, column], percent),
            "ms",
            "no browser",
            np.percentile(alone[:, column], percent),
            target,
        )
        for work, column, percent, target in (
            ("last frame in to verdict out", 0, 50, ""),
            ("last frame in to verdict out", 0, 99, "5 ms"),
            ("last frame published to alarm received", 1, 50, "8 ms"),
        )
    ]


def _timed_ms(heard: Listener, daemon: Daemon, start_ns: int) -> tuple[float, float]:
    instants = streams.payloads(streams.dated(streams.fault(), start_ns)[: streams.closing_row() + 1])
    before, taken = len(heard.received), daemon.json("/api/status")["messages"]
    for payload in (lead_in := instants[:-_REAL_TIME_ROWS]):
        heard.publish("tsa/frames/pdc", payload)
    daemon.wait_for_status(lambda status: status["messages"] == taken + len(lead_in))
    for payload in instants[-_REAL_TIME_ROWS:]:
        sent_s = time.perf_counter()
        heard.publish("tsa/frames/pdc", payload)
        time.sleep(1 / streams.RATE_FPS)
    first = wait_until(
        lambda: [one for one in heard.received[before:] if one[1]["revision"] == 1], "the alarm"
    )
    _, alarm, arrived_s = first[0]
    return alarm["latency_ms"], 1e3 * (arrived_s - sent_s)


@contextlib.contextmanager
def _browsers(daemon: Daemon) -> Iterator[None]:
    """Nine follow the live view, and one of those opens, explains and downloads events without rest."""
    context = multiprocessing.get_context("fork")
    others = [context.Process(target=work, args=[daemon.port], daemon=True) for work in (_watch, _study)]
    for process in others:
        process.start()
    with socket.create_connection(("127.0.0.1", daemon.port)) as stalled:
        for path in ("/console/data/live/0",) * 50 + ("/console/plotly.min.js",) * 3:
            stalled.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())  # and never reads
        yield
    for process in others:
        assert process.is_alive(), "a browser's request failed"
        process.kill()
        process.join()


def _get(connection: http.client.HTTPConnection, path: str) -> bytes:
    connection.request("GET", path)
    answer = connection.getresponse()
    assert answer.status == 200, (path, answer.status)
    return answer.read()


def _watch(port: int) -> None:
    seen = {http.client.HTTPConnection("127.0.0.1", port): (0, 0) for _ in range(WATCHING)}
    for connection in itertools.cycle(list(seen)):
        after, changes = seen[connection]
        now = json.loads(_get(connection, f"/console/data/live/{after}"))
        if now["changes"] != changes:
            _get(connection, "/api/events?limit=5&test=false")
        seen[connection] = now["last_piece"], now["changes"]
        time.sleep(POLL_S / WATCHING)


def _study(port: int) -> None:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    while True:
        event = json.loads(_get(connection, "/api/events?limit=2"))[-1]["id"]
        for path in ("/console/data/events/{}", "/api/events/{}/explanation", "/api/events/{}/recording.csv"):
            _get(connection, path.format(event))


if __name__ == "__main__":
    show(measure())
