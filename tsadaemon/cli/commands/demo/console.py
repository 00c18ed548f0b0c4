"""`demo --console`: a broker, the daemon and a simulated grid in one process, until it is stopped.

The route that injects faults is defined here, so `tsadaemon run` does not have it.
"""

import asyncio
import signal
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from aiohttp import web

from tsadaemon.assess.bundle import Bundle
from tsadaemon.cli.commands.demo.faults import DemoFault, stable_and_unstable
from tsadaemon.cli.commands.demo.grid import LONGEST_FAULT_MS, DemoGrid, DemoRequest
from tsadaemon.cli.commands.demo.player import Player
from tsadaemon.cli.context import require_bundle, settings
from tsadaemon.cli.progress import busy
from tsadaemon.errors import InputError
from tsadaemon.service import logs
from tsadaemon.service.broker.embedded import embedded_broker
from tsadaemon.service.broker.mqtt import connected
from tsadaemon.service.broker.topics import Topics
from tsadaemon.service.config import Config, LogSettings
from tsadaemon.service.daemon import Daemon
from tsadaemon.service.host.addresses import free_port
from tsadaemon.service.intake.warm_up import warm_bundle
from tsadaemon.service.tasks import end
from tsadaemon.service.web import http
from tsadaemon.service.web.api import json_response
from tsadaemon.service.web.console.routes import DEMO_ROUTE, read_body


def run_console(given: Config) -> None:
    """The user's own broker, outputs and stored events are never touched: only a bundle is taken."""
    with busy("Starting a broker and the daemon"):
        bundle = warm_bundle(settings(None, bundle=str(require_bundle(given).folder)))
        assert bundle
        grid = DemoGrid(bundle, np.random.default_rng())
        _, suggested = stable_and_unstable(bundle.case)
    logs.configure(LogSettings(level="error"))
    with TemporaryDirectory(prefix="tsadaemon-demo-") as folder:
        asyncio.run(_serve(bundle, Path(folder), grid, suggested))


async def _serve(bundle: Bundle, state_dir: Path, grid: DemoGrid, suggested: DemoFault) -> None:
    player = Player(grid, bundle.rate_fps)
    async with embedded_broker() as url:
        address = f"127.0.0.1:{free_port()}"  # not the usual port: a real console must never show a demo
        config = settings(None, bundle=str(bundle.folder), broker=url, state_dir=state_dir, http=address)
        daemon = Daemon(config, bundle, lambda: config)
        for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(ending, daemon.stop)
        async with (
            http.serving(daemon, _routes(bundle, grid, player, suggested)),
            connected(config.broker) as client,
            asyncio.TaskGroup() as group,
        ):
            streaming = group.create_task(player.stream(client, f"{Topics(config.prefix).frames}/demo"))
            print(f"Open http://{config.http.listen}/ and fault a line. Ctrl-C stops the demo.", flush=True)
            await daemon.run()
            await end(streaming)


def _routes(bundle: Bundle, grid: DemoGrid, player: Player, suggested: DemoFault) -> list[web.RouteDef]:
    machine = grid.slipping_in(suggested)

    async def choices(request: web.Request) -> web.Response:
        return json_response(
            {
                "lines": grid.lines,
                "outputs_mw": grid.outputs_mw,
                "pmus": len(bundle.placement.buses),
                "line": suggested.line,
                "machine": machine,
                "duration_ms": round(suggested.duration_s * 1e3),
                "longest_ms": LONGEST_FAULT_MS,
            }
        )

    async def inject(request: web.Request) -> web.Response:
        try:
            episode = await asyncio.to_thread(grid.episode, await read_body(request, DemoRequest))
        except InputError as error:
            raise web.HTTPBadRequest(text=f"{error}\n") from None
        if player.busy:
            raise web.HTTPConflict(text="The last one is still playing: wait a few seconds.\n")
        player.start(episode)
        return json_response(
            {
                "story": episode.story,
                "begins_in_s": episode.begins_in_s,
                "lasts_s": episode.pause_s + len(episode.recording) / bundle.rate_fps,
            }
        )

    return [web.get("/demo/faults", choices, name=DEMO_ROUTE), web.post("/demo/faults", inject)]
