"""The `tsa-replay` entry point."""

from tsadaemon.cli.main import new_app, run_app
from tsadaemon_replay.commands import concentrator, drill, stream


def main() -> None:
    app = new_app("Stream recorded, simulated and degraded events to a daemon, and drill it.")
    app.command("stream")(stream.command)
    app.command("drill")(drill.command)
    app.command("concentrator")(concentrator.command)
    run_app(app)
