from typing import Annotated

from typer import Argument, Exit, Option

from tsadaemon.cli import options
from tsadaemon.cli.main import show_error
from tsadaemon.errors import InputError


def command(
    # Not paths, which would be tidied: `file` in the output is what was typed.
    files: Annotated[list[str], Argument(metavar="FILE", help="Recordings, in any readable format.")],
    as_json: options.Json = False,
    merge: Annotated[
        bool, Option("--merge", help="The files are parts of one recording: merge them by time.")
    ] = False,
    config: options.Config = None,
    bundle: options.Bundle = None,
) -> None:
    """Find the events in recordings, and give the verdicts and alarms that the daemon would."""
    from tsadaemon.cli.commands.assess.show import show_json, show_table
    from tsadaemon.cli.context import open_bundle, settings
    from tsadaemon.cli.playback import Playback

    configuration = settings(config, bundle=bundle)
    model, failed = open_bundle(configuration), False
    for names in [files] if merge else [[name] for name in files]:
        try:
            playback = Playback(names, configuration.channel_map, model, configuration.hazards)
            (show_json if as_json else show_table)(playback)
        except InputError as error:
            failed = True
            show_error(error)
    if failed:
        raise Exit(2)
