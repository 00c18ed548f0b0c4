"""`kill -9` at random moments around a verdict, with the broker restarting in every fourth round."""

import contextlib
import multiprocessing
import os
import random
import signal
import sys
import time
from collections import Counter

from tests.brokers import Broker, Daemon, Listener, wait_until
from tests.service import streams
from tsadaemon.cli.main import main
from tsadaemon.service.store.database import open_for_reading

_FORKS = multiprocessing.get_context("forkserver")
_VARYING = ("age_ms", "late")


def _run_command(arguments, log_path):
    with log_path.open("ab") as log:
        os.dup2(log.fileno(), 2)
    sys.argv = ["tsadaemon", *map(str, arguments)]
    main()


@contextlib.contextmanager
def _running(daemon, listener):
    """`tsadaemon run` in a process of its own, which ends by SIGKILL."""
    announced = len(listener.on("tsa/status"))
    process = _FORKS.Process(target=_run_command, args=(daemon.command[3:], daemon.log_path))
    process.start()
    try:
        statuses = lambda: listener.on("tsa/status")[announced:]  # noqa: E731
        wait_until(lambda: any(status["state"] != "lost" for status in statuses()), lambda: daemon.log)
        yield process
    finally:
        process.kill()
        process.join()


def _stored(state_dir):
    rows = _query(
        state_dir, "SELECT id, revision, revisions.message FROM events JOIN revisions ON event = seq"
    )
    return {(event_id, revision): message for event_id, revision, message in rows}


def _query(state_dir, sql):
    if (database := open_for_reading(state_dir)) is None:
        return []
    with contextlib.closing(database):
        return database.execute(sql).fetchall()


def trial(folder, kills, seed=0):
    _FORKS.set_forkserver_preload(["benchmarks.reliability.warm"])
    rng, counts, committed = random.Random(seed), Counter(), {}
    settings = f"allow_anonymous true\npersistence true\npersistence_location {folder}/"
    with contextlib.ExitStack() as stack:
        broker = stack.enter_context(Broker(folder, settings)).start()
        heard = stack.enter_context(Listener(broker, "tsa/alarms", "tsa/status", session="control-room"))
        daemon = Daemon(folder / "daemon", broker.url)
        span_s = 0.02
        for round_ in range(kills):
            recording = streams.dated(streams.fault(), time.time_ns() + round_ * 10**9)
            closing, outage = streams.closing_row(), round_ % 4 == 3
            with _running(daemon, heard) as process:
                streams.publish(heard, recording[:closing])
                wait_until(lambda: daemon.json("/api/status")["messages"] == closing)  # noqa: B023
                if outage:  # the last frame is in the daemon's socket when the broker goes
                    os.kill(process.pid, signal.SIGSTOP)
                streams.publish(heard, recording[closing : closing + 1])
                if outage:
                    broker.stop()
                    os.kill(process.pid, signal.SIGCONT)
                time.sleep(rng.uniform(0, span_s))
            found = _stored(daemon.state_dir)
            assert committed.items() <= found.items(), "a committed revision was lost or changed"
            is_new = any(revision == 1 for _, revision in found.keys() - committed.keys())
            committed = found
            # Whatever the machine's load, keep the kills about evenly before and after the commit.
            span_s *= 0.9 if is_new else 1.15
            counts["killed after the commit" if is_new else "killed before the commit"] += 1
            if outage:
                counts["broker restarts"] += 1
                counts["alarms committed while the broker was down"] += is_new
                wait_until(lambda: not heard.subscribed.is_set())
                broker.start()
                assert heard.subscribed.wait(60)

        with _running(daemon, heard):
            wait_until(lambda: not _query(daemon.state_dir, "SELECT id FROM events WHERE open"), "outcomes")
            wait_until(lambda: not _query(daemon.state_dir, "SELECT key FROM outbox"), "the outbox")
            committed = _stored(daemon.state_dir)
            delivered = lambda: {(one["id"], one["revision"]) for one in heard.on("tsa/alarms")}  # noqa: E731
            wait_until(lambda: committed.keys() <= delivered(), "every committed alarm")
        assert _query(daemon.state_dir, "PRAGMA integrity_check") == [("ok",)]

    versions = {}
    for alarm in heard.on("tsa/alarms"):
        same = {key: value for key, value in alarm.items() if key not in _VARYING}
        assert versions.setdefault((alarm["instance"], alarm["id"], alarm["revision"]), same) == same
    return dict(counts) | {
        "events given an outcome after a restart": sum(revision == 2 for _, revision in committed),
        "alarms committed, and all delivered": len(committed),
        "alarms delivered without a commit": len(versions) - len(committed),
        "repeats, all identical but for their age": len(heard.on("tsa/alarms")) - len(versions),
    }
