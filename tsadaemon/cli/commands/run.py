import os
import signal
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from tsadaemon.cli import options


def command(
    config: options.Config = None,
    bundle: options.Bundle = None,
    broker: options.Broker = None,
    state_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Where events and undelivered messages are kept.")
    ] = None,
    http: Annotated[str | None, Option(metavar="HOST:PORT", help="Default: 127.0.0.1:8139.")] = None,
    instance: Annotated[str | None, Option(metavar="NAME", help="Tells a redundant pair apart.")] = None,
) -> None:
    """Run the service: frames in from MQTT; events, alarms and status out."""
    # Until the daemon is up and takes these over, a reload must not kill it, and a stop is a clean one.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    # The matrices are small: BLAS threads would only spin on the other core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    from tsadaemon.cli.context import settings

    read_config = partial(
        settings, config, bundle=bundle, broker=broker, state_dir=state_dir, http=http, instance=instance
    )
    first = read_config()

    from tsadaemon.service.process import run

    sys.exit(run(first, read_config))
