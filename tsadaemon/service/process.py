"""The daemon as a process: start-up, signals, and the interpreter's settings."""

import asyncio
import gc
import signal
import sys
from collections.abc import Iterable

import structlog
import uvloop
from aiohttp import web

from tsadaemon.assess.bundle import Bundle
from tsadaemon.service import http, logs, systemd
from tsadaemon.service.config import Config
from tsadaemon.service.daemon import Daemon
from tsadaemon.service.mqtt import client_options
from tsadaemon.service.rehearsal import warm_bundle
from tsadaemon.service.reload import ReadConfig
from tsadaemon.service.store.repair import sole_use


def run(config: Config, read_config: ReadConfig, more_routes: Iterable[web.AbstractRouteDef] = ()) -> None:
    """Serve until SIGTERM or SIGINT. SIGHUP reloads, through `read_config`."""
    logs.configure(config.log)
    client_options(config.broker)  # an unreadable password or certificate is said now, not retried
    with sole_use(config.state_dir):
        structlog.get_logger().info("warming up; the first start after an install also compiles")
        systemd.notify(status="warming up")
        uvloop.run(_serve(config, warm_bundle(config), read_config, more_routes))


async def _serve(
    config: Config, bundle: Bundle | None, read_config: ReadConfig, routes: Iterable[web.AbstractRouteDef]
) -> None:
    daemon = Daemon(config, bundle, read_config)
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, daemon.stop)
    loop.add_signal_handler(signal.SIGINT, daemon.stop)
    loop.add_signal_handler(signal.SIGHUP, daemon.reload)
    async with http.serving(daemon, routes):
        _keep_pauses_short()
        structlog.get_logger().info(
            "serving HTTP", address=config.http.listen, state_dir=str(config.state_dir)
        )
        await daemon.run()


def _keep_pauses_short() -> None:
    # A full collection of the libraries' objects would take tens of milliseconds.
    gc.freeze()
    gc.enable()
    # A thread that holds the GIL may otherwise keep it for 5 ms, each time that a verdict needs it back.
    sys.setswitchinterval(0.0002)
