"""The `tsa-replay` entry point."""

import typer

from tsadaemon.cli.main import new_app, run_app
from tsadaemon_replay import commands


def build_app() -> typer.Typer:
    return new_app("Stream recorded, simulated and degraded events to a daemon, and drill it.", commands)


def main() -> None:
    run_app(build_app())
