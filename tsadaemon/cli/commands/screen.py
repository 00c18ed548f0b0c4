from pathlib import Path
from typing import Annotated

from typer import Option

from tsadaemon.cli import options


def command(
    grid: options.Grid = None,
    simplify: options.Simplify = None,
    loads: options.Loads = None,
    margins: Annotated[
        bool, Option("--margins", help="Screen the daemon's whole list against the protection, with advice.")
    ] = False,
    recording: Annotated[
        Path | None, Option("--from", metavar="RECORDING", help="The margins at its last quiet moment.")
    ] = None,
    outage: Annotated[
        list[str] | None, Option(metavar="A-B[:ID]", help="The margins with this branch out; repeatable.")
    ] = None,
    dispatch: Annotated[
        list[str] | None, Option(metavar="BUS[:ID]=MW", help="The margins with this output; repeatable.")
    ] = None,
    scheduler: options.Scheduler = None,
    config: options.Config = None,
    bundle: options.RequiredBundle = None,
    as_json: options.Json = False,
) -> None:
    """Rank every line by the critical clearing time of a bolted fault on it, shortest first."""
    from tsadaemon.cli import screening
    from tsadaemon.cli.context import settings

    chosen = settings(config, bundle=bundle)
    study = screening.study_of(grid, simplify, chosen, recording, loads)
    if margins or recording or outage or dispatch:
        screening.show_margins(study.changed(outage or (), dispatch or ()), scheduler, as_json)
    else:
        screening.show_lines(study, scheduler, as_json)
