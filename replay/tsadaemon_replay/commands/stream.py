from typing import Annotated

from typer import Exit, Option

from tsadaemon.cli import options
from tsadaemon_replay.options import ReplayOptions, takes_replay_options

Live = Annotated[
    bool, Option("--live", help="For a test bench: use the live topics, unless other frames flow there.")
]


@takes_replay_options
def command(
    chosen: ReplayOptions, broker: options.Broker = None, live: Live = False, json: options.Json = False
) -> None:
    """Publish a recording or a simulated fault, and show the daemon's answers."""
    import asyncio

    import numpy as np

    from tsadaemon.cli.context import settings
    from tsadaemon_replay.stream import stream

    config = settings(chosen.config, bundle=chosen.bundle, broker=broker)
    rng = np.random.default_rng(chosen.seed)
    source = chosen.source(config, rng)
    if not asyncio.run(stream(config, source, rng, chosen.speed, live=live, as_json=json)):
        raise Exit(1)
