"""A loopback broker and the real daemon, as child processes that leave nothing behind."""

import contextlib
import signal
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from tsadaemon.errors import InputError
from tsadaemon.service.host.addresses import free_port

_POLL_S, _ENDING_S = 0.1, 2.0
_LOG_LINES = 12


class Processes:
    """The user's own broker, outputs and stored events are never touched: only a bundle is taken."""

    def __init__(self, bundle: Path | str | None, folder: Path, cleanup: contextlib.ExitStack) -> None:
        self.folder, self._cleanup = folder, cleanup
        port, http = free_port(), f"127.0.0.1:{free_port()}"
        self.broker_url, self.http_url = f"mqtt://127.0.0.1:{port}", f"http://{http}"
        self._common = ["--broker", self.broker_url, *(["--bundle", str(bundle)] if bundle else [])]
        daemon = ["tsadaemon", "run", *self._common, "--state-dir", str(folder / "state"), "--http", http]
        self._services = {
            "broker": self._start("broker", ["tsadaemon.service.broker.embedded", str(port)]),
            "daemon": self._start("daemon", daemon),
        }

    def wait_until_ready(self) -> None:
        """Until the daemon is warm and subscribed, however long a first start compiles."""
        while not msgspec.json.decode(self.get("/api/status"))["broker"]["connected"]:
            time.sleep(_POLL_S)

    def get(self, path: str) -> bytes:
        """The daemon's answer, as soon as it gives one."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        while True:
            for name, process in self._services.items():
                if process.poll() is not None:
                    raise self._failure(name)
            with (
                contextlib.suppress(OSError),
                direct.open(f"{self.http_url}{path}", timeout=5) as answer,
            ):
                return bytes(answer.read())
            time.sleep(_POLL_S)

    def replay(self, options: Sequence[str]) -> list[dict[str, Any]]:
        """What `tsa-replay stream --json` prints: the daemon's answers, and then the truth."""
        command = ["tsadaemon_replay", "stream", "--json", *self._common, *options]
        with self._running("replay", command) as process:
            lines = process.communicate()[0].splitlines()
        if process.returncode:
            raise self._failure("replay")
        return [msgspec.json.decode(line) for line in lines]

    def _start(self, name: str, command: list[str]) -> "subprocess.Popen[bytes]":
        return self._cleanup.enter_context(self._running(name, command))

    @contextlib.contextmanager
    def _running(self, name: str, command: list[str]) -> Iterator["subprocess.Popen[bytes]"]:
        # -P keeps Python from importing tsadaemon from the current folder.
        arguments = [sys.executable, "-P", "-m", *command]
        with (
            (self.folder / f"{name}.log").open("wb") as log,
            subprocess.Popen(
                arguments, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log
            ) as process,
        ):
            try:
                yield process
            finally:
                process.terminate()  # first, so that the daemon can end its own child processes
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_ENDING_S)
                process.kill()  # safe, since its state is about to be deleted

    def _failure(self, name: str) -> InputError:
        log = (self.folder / f"{name}.log").read_text(errors="replace").splitlines()
        return InputError("\n  ".join([f"the demo's {name} stopped:", *log[-_LOG_LINES:]]))


@contextlib.contextmanager
def demo_processes(bundle: Path | str | None) -> Iterator[Processes]:
    """Returns at once, so that the caller can work while the daemon starts."""
    with contextlib.ExitStack() as cleanup:
        for ending in (signal.SIGTERM, signal.SIGHUP):
            before = signal.signal(ending, lambda number, _: sys.exit(128 + number))
            cleanup.callback(signal.signal, ending, before)
        folder = Path(cleanup.enter_context(TemporaryDirectory(prefix="tsadaemon-demo-")))
        yield Processes(bundle, folder, cleanup)
