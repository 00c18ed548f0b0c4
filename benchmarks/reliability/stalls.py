"""A damaged database, a full disk, a stalled webhook and a stalled browser: alarms still go out on time."""

import contextlib
import itertools
import random
import resource
import shutil
import socket
import statistics
import time

from tests.brokers import Broker, Daemon, Listener, wait_until
from tests.service import streams
from tests.service.receivers import Receiver
from tsadaemon.service.store.database import FILE_NAME
from tsadaemon.service.store.repair import set_aside_files


@contextlib.contextmanager
def _full_disk(daemon):
    """Really fills a file system of under 100 MB. On any other, stops the daemon's files from growing."""
    if shutil.disk_usage(daemon.state_dir).total < 100e6:
        filler = daemon.state_dir / "filler"
        with contextlib.suppress(OSError):
            filler.write_bytes(bytes(100 << 20))
        yield
        filler.unlink()
    else:
        before = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        yield
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, before)


@contextlib.contextmanager
def _stalled_browser(daemon):
    """Asks for much and reads none of it."""
    with socket.socket() as browser:
        browser.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        browser.connect(("127.0.0.1", daemon.port))
        browser.sendall(b"GET /api/status HTTP/1.1\r\nHost: localhost\r\n\r\n" * 1000)
        yield


def trial(folder, faults):
    results, minutes = {}, itertools.count(1)
    with contextlib.ExitStack() as stack:
        broker = stack.enter_context(Broker(folder)).start()
        heard = stack.enter_context(Listener(broker, "tsa/alarms", "tsa/status"))
        slow, healthy = stack.enter_context(Receiver()), stack.enter_context(Receiver())
        config = "".join(f"[[webhooks]]\nurl = '{one.url}'\n" for one in (slow, healthy))
        daemon = stack.enter_context(Daemon(folder / "daemon", broker.url, config=config))

        def alarms_during(trouble, says=None):
            timed = [
                streams.timed_alarm(heard, daemon, time.time_ns() + next(minutes) * 60 * 10**9)
                for _ in range(faults)
            ]
            ids, delays_ms = {alarm["id"] for alarm, _ in timed}, [1e3 * delay_s for _, delay_s in timed]
            wait_until(lambda: ids <= {posted["id"] for posted in healthy.accepted}, "the other webhook")
            median_ms, most_ms = statistics.median(delays_ms), max(delays_ms)
            results[trouble] = f"{len(ids)} alarms, median {median_ms:.1f} ms, at most {most_ms:.1f} ms"
            if says:
                problems = heard.wait_for("tsa/status", lambda status: says in status["reason"])["problems"]
                results[trouble] += f"; status: {next(text for text in problems.values() if says in text)}"
            return ids

        def stored():
            return {event["id"] for event in daemon.json("/api/events?limit=1000")}

        daemon.start()
        alarms_during("nothing wrong")
        with _full_disk(daemon):
            held = alarms_during("full disk", "not being stored")
        wait_until(lambda: held <= stored(), "the events held in memory to be stored")

        slow.flowing.clear()
        held = alarms_during("stalled webhook", "not getting to webhook")
        slow.flowing.set()
        wait_until(lambda: held <= {posted["id"] for posted in slow.accepted}, "the stalled webhook")

        with _stalled_browser(daemon):
            alarms_during("stalled browser")

        assert daemon.stop() == 0
        with (daemon.state_dir / FILE_NAME).open("r+b") as file:
            file.write(random.Random(0).randbytes(100_000))
        daemon.start()
        assert alarms_during("damaged database", "was damaged") == stored()
        assert set_aside_files(daemon.state_dir)
    return results
