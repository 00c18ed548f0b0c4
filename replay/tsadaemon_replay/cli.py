"""The `tsa-replay` entry point."""

import typer

from tsadaemon.cli.main import new_app, run_app
from tsadaemon_replay.commands import concentrator, drill, stream


def build_app() -> typer.Typer:
    app = new_app("Stream recorded, simulated and degraded events to a daemon, and drill it.")
    app.command("stream")(stream.command)
    app.command("drill")(drill.command)
    app.command("concentrator")(concentrator.command)
    return app


def main() -> None:
    run_app(build_app())
