"""The daemon as a process: start-up, signals, and the interpreter's settings."""

import asyncio
import gc
import os
import signal
import sys

import structlog
from numba.core.event import install_recorder

from tsadaemon.assess.bundle import Bundle
from tsadaemon.service import logs
from tsadaemon.service.broker.mqtt import read_login
from tsadaemon.service.config import Config
from tsadaemon.service.daemon import Daemon
from tsadaemon.service.host import systemd
from tsadaemon.service.intake.warm_up import warm_bundle
from tsadaemon.service.reload import ReadConfig
from tsadaemon.service.store.repair import sole_use
from tsadaemon.service.web import http

_COLLECT_EVERY_S = 2.0
_COMPILED = "TSADAEMON_COMPILED"  # prevents endless restarts where numba cannot write its cache


def run(config: Config, read_config: ReadConfig) -> int:
    """Serve until SIGTERM or SIGINT, and return the exit status. SIGHUP reloads, through `read_config`.

    Compiling takes over 100 MB that the process never gives back. So one that had to compile begins again
    under the same process id, and loads its kernels from the cache.
    """
    logs.configure(config.log)
    read_login(config.broker)  # an unreadable password or certificate must stop the start
    with sole_use(config.state_dir):
        if _COMPILED not in os.environ:
            structlog.get_logger().info("warming up", state_dir=str(config.state_dir))
        systemd.notify(status="warming up")
        with install_recorder("numba:compile") as compilations:
            bundle = warm_bundle(config)
        if compilations.buffer and _COMPILED not in os.environ:
            os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {_COMPILED: "1"})
        # Not uvloop: on a connection reset it stops watching the socket with data unread, and never says so.
        return asyncio.run(_serve(config, bundle, read_config))


async def _serve(config: Config, bundle: Bundle | None, read_config: ReadConfig) -> int:
    daemon = Daemon(config, bundle, read_config)
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, daemon.stop)
    loop.add_signal_handler(signal.SIGINT, daemon.stop)
    loop.add_signal_handler(signal.SIGHUP, daemon.reload)
    async with http.serving(daemon):
        _keep_pauses_short()
        return await daemon.run()


def _keep_pauses_short() -> None:
    # A full collection of the libraries' objects would take tens of milliseconds.
    gc.freeze()
    _collect_garbage()
    # A thread that holds the GIL may otherwise keep it for 5 ms, each time that a verdict needs it back.
    sys.setswitchinterval(0.0002)


def _collect_garbage() -> None:
    """The collector counts objects, not bytes, so it would leave the buffers of ended runs for hours."""
    gc.collect()
    asyncio.get_running_loop().call_later(_COLLECT_EVERY_S, _collect_garbage)
