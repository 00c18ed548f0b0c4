import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from tsadaemon.cli import options
from tsadaemon.errors import InputError


def command(
    state_dir: Annotated[Path | None, Option(metavar="DIR", help="The daemon's state directory.")] = None,
    search: Annotated[
        str,
        Option(metavar="WORDS", help="Only the events with these words, lines or dates."),
    ] = "",
    as_json: options.Json = False,
    export: Annotated[
        tuple[str, Path] | None, Option(metavar="ID FILE", help="Write one event's recording as CSV.")
    ] = None,
    config: options.Config = None,
) -> None:
    """List or search the stored events, or export one's recording."""
    from tsadaemon.service.host.paths import default_state_dir
    from tsadaemon.service.store.history import HEADING, History

    if config and not state_dir:
        from tsadaemon.cli.context import settings

        state_dir = settings(config).state_dir
    state_dir = state_dir or default_state_dir()
    if not state_dir.is_dir():
        raise InputError(f"there is no state directory {state_dir}: give the daemon's with --state-dir")
    history = History(state_dir)

    if export:
        from tsadaemon.formats.tables.writer import write_csv

        event_id, path = export
        if (found := history.recording(event_id)) is None:
            raise InputError(f"{state_dir} has no recording of an event {event_id}")
        recording, mapped = found
        write_csv(path, [recording], mapped=mapped)
        return
    if not as_json and sys.stdout.isatty():
        print(HEADING, flush=True)
    sys.stdout.buffer.writelines(history.listing(as_json, search))
    sys.stdout.buffer.flush()
