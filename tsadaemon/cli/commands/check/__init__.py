import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from tsadaemon.cli import options
from tsadaemon.errors import InputError

_FILE = "A recording, of which only the start is read. Without one, the broker's live stream."


def command(
    file: Annotated[Path | None, Argument(metavar="FILE", help=_FILE)] = None,
    broker: options.Broker = None,
    seconds: Annotated[float, Option(min=0.5, max=10, help="How much data to look at.")] = 3.0,
    as_json: options.Json = False,
    config: options.Config = None,
    bundle: options.Bundle = None,
) -> None:
    """Compare a stream or a recording with the bundle, and propose a channel map."""
    import msgspec

    from tsadaemon.checks.survey import survey_of_file
    from tsadaemon.cli.commands.check.listening import survey_of_stream
    from tsadaemon.cli.commands.check.show import show
    from tsadaemon.cli.context import open_bundle, settings

    if file and broker:
        raise InputError("give a FILE or --broker, not both")
    configuration = settings(config, bundle=bundle, broker=broker)
    model, channel_map = open_bundle(configuration), configuration.channel_map
    if file:
        found = survey_of_file(file, channel_map, model, seconds)
        logging.getLogger(__name__).info(
            "only the start of %s is checked: a PMU that first appears further on counts as missing", file
        )
    else:
        found = survey_of_stream(configuration, model, seconds)
    if as_json:
        print(msgspec.json.encode(found).decode())
    else:
        show(found, model)
    if found.findings:
        raise Exit(1)
