import sys
from typing import Annotated

from typer import Argument, Exit, Option

from tsadaemon.cli import options
from tsadaemon.errors import InputError


def command(
    # Not paths, which would be tidied: `file` in the output is what was typed.
    files: Annotated[list[str], Argument(metavar="FILE...", help="Recordings, in any readable format.")],
    as_json: options.Json = False,
    merge: Annotated[
        bool, Option("--merge", help="The files are parts of one recording: merge them by time.")
    ] = False,
    config: options.Config = None,
    bundle: options.Bundle = None,
) -> None:
    """Find the faults in recordings, and give the verdicts that the daemon would."""
    from tsadaemon.assess.checks.coverage import Coverage
    from tsadaemon.assess.pipeline import Pipeline
    from tsadaemon.cli.caveats import blind_spots, left_out, why_unwatched
    from tsadaemon.cli.commands.assess.show import JsonLines, Output, Table
    from tsadaemon.cli.context import open_bundle, settings
    from tsadaemon.formats.recordings import read_recording
    from tsadaemon.service import logs
    from tsadaemon.words import printable

    configuration = settings(config, bundle=bundle)
    logs.configure(configuration.log)
    model = open_bundle(configuration)
    output: Output = JsonLines() if as_json else Table()
    failed = False
    for names in [files] if merge else [[name] for name in files]:
        label, pipeline, error, count = " + ".join(names), Pipeline(model), None, 0
        coverage = Coverage(model)
        try:
            for chunk in read_recording(names, configuration.channel_map):
                coverage.add(chunk)
                output.add(label, revisions := pipeline.push(chunk))
                count += len(revisions)
        except InputError as unreadable:
            error = str(unreadable)
        output.add(label, revisions := pipeline.finish())  # what was read before an error still counts
        had_events, health = bool(count or revisions), pipeline.health()
        if not error and (why := why_unwatched(health, coverage)):
            error = f"{label}: {why}"
        if error:
            failed = True
            print("error:", "\n  ".join(map(printable, error.split("\n  "))), file=sys.stderr)
            continue
        doubts = blind_spots(health, coverage)
        if not had_events:
            output.add_quiet(label, is_sure=not doubts)
        for warning in (*left_out(health), *doubts):
            print(f"warning: {printable(label)}: {warning}", file=sys.stderr)
    if failed:
        raise Exit(2)
