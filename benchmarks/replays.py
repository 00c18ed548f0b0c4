"""`tsa-replay stream` and `drill`, each timed as a whole process."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.commands import FAULT_EVERY_MIN, REPLAY, row, with_faults, write_capture
from benchmarks.process import Finished, run_command
from benchmarks.report import Row, show
from tests.brokers import Broker, Daemon
from tsadaemon.assess.bundle import Bundle, load_bundle

DRILL_FAULTS = 10_000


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
        return [*replays(bundle, folder)]


if __name__ == "__main__":
    show(measure())
