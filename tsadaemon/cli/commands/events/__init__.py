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
    scorecard: Annotated[
        bool, Option("--scorecard", help="How well the model has predicted them, plant by plant.")
    ] = False,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write the scorecard as a self-contained report.")
    ] = None,
    bundle: Annotated[
        str | None, Option(metavar="DIR", help="For the scorecard, replay the events through this bundle.")
    ] = None,
    config: options.Config = None,
) -> None:
    """List or search the stored events, export one's recording, or score the model on them."""
    from tsadaemon.service.host.paths import default_state_dir
    from tsadaemon.service.store.history import HEADING, History

    if scorecard and export:
        raise InputError("--scorecard and --export are two jobs: give one")
    if (report or bundle) and not scorecard:
        raise InputError("--report and --bundle are for the scorecard: add --scorecard")
    if config and not state_dir:
        from tsadaemon.cli.context import settings

        state_dir = settings(config).state_dir
    state_dir = state_dir or default_state_dir()
    if not state_dir.is_dir():
        raise InputError(f"there is no state directory {state_dir}: give the daemon's with --state-dir")
    history = History(state_dir)

    if scorecard:
        from tsadaemon.cli.commands.events.scorecard import show_scorecard
        from tsadaemon.cli.context import require_bundle, settings
        from tsadaemon.grading.page import require_writable

        if report:
            require_writable(report)
        # Today's snapshot says nothing of the grid as it was in earlier events.
        model = require_bundle(settings(config, bundle=bundle).model_copy(update={"snapshot": None}))
        show_scorecard(history, model, bundle is not None, search, as_json, report)
        return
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
