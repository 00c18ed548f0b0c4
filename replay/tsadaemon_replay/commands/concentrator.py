from typing import Annotated

from typer import Option

from tsadaemon.errors import InputError
from tsadaemon_replay.options import ReplayOptions, takes_replay_options

_PORT = 4712


@takes_replay_options
def command(
    chosen: ReplayOptions,
    listen: Annotated[str, Option(metavar="HOST:PORT", help="For TCP and UDP alike.")] = f"127.0.0.1:{_PORT}",
    idcode: Annotated[int, Option("--id", min=1, max=65534, help="The stream's IDCODE.")] = 1,
) -> None:
    """Serve a recording or a simulated fault as an IEEE C37.118 concentrator."""
    import asyncio

    import numpy as np

    from tsadaemon.cli.context import settings
    from tsadaemon.frames.delivery import Delivery
    from tsadaemon.service.host.addresses import host_and_port
    from tsadaemon_replay.concentrator import serve

    try:
        host, port = host_and_port(listen, _PORT)
    except ValueError:
        raise InputError(f"--listen is {listen!r}: write HOST:PORT") from None
    source = chosen.source(settings(chosen.config, bundle=chosen.bundle), np.random.default_rng(chosen.seed))
    if source.delivery != Delivery():
        raise InputError(
            "a concentrator sends whole instants in order: no --jitter, --duplicates or --reordering"
        )
    chunks = source.as_of_now().chunks
    frames = asyncio.run(
        serve(chunks, host, port, idcode, source.nominal_hz, chosen.speed, keep_current=True)
    )
    print(f"Sent {frames:,} frames." + (f" In truth, {source.truth.story}." if source.truth else ""))
