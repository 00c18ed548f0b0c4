"""The real daemon on a thread of the test's own process, which saves the seconds of a start."""

import asyncio
import threading

from tests.brokers import Daemon, wait_until
from tsadaemon.cli.context import settings
from tsadaemon.service import daemon
from tsadaemon.service.intake.warm_up import warm_bundle
from tsadaemon.service.web import http


class Running(Daemon):
    def __init__(self, folder, broker_url, config="", bundle=None):
        super().__init__(folder, broker_url, config=config)
        self._options = {"broker": broker_url, "state_dir": self.state_dir, "bundle": bundle}
        self._serving = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)

    def _read_config(self):
        return settings(self.config_path, http=f"127.0.0.1:{self.port}", **self._options)

    async def _serve(self):
        try:
            config = self._read_config()
            self.loop = asyncio.get_running_loop()
            self.daemon = daemon.Daemon(config, warm_bundle(config), self._read_config)
            async with http.serving(self.daemon):
                self._serving.set()
                await self.daemon.run()
        finally:
            self._serving.set()

    def start(self, wait=True):
        self._thread.start()
        self._serving.wait()
        if wait:
            self.wait_until(self.daemon.intake.live_link.up.is_set, "the daemon to subscribe")
        return self

    def wait_until(self, condition, what):
        assert self._thread.is_alive()
        return wait_until(condition, lambda: f"{what}: {self.daemon.status.current}")

    def problem(self, kind):
        """Wait for it to be raised."""
        return self.wait_until(lambda: self.daemon.status.current.problems.get(kind), kind)

    def reload(self, config):
        self.config_path.write_text(config)
        self.loop.call_soon_threadsafe(self.daemon.reload)

    def stop(self):
        if self._thread.is_alive():
            self.loop.call_soon_threadsafe(self.daemon.stop)
            self._thread.join(60)
        assert not self._thread.is_alive()

    kill = stop
