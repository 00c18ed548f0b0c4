from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Argument

from tsadaemon.cli import options


def command(
    files: Annotated[list[Path], Argument(metavar="FILE", help="Recordings; several merge by time.")],
    out: Annotated[Path, Argument(metavar="OUT.csv", help="The file to write, or to replace.")],
    config: options.Config = None,
    bundle: options.Bundle = None,
) -> None:
    """Rewrite a recording (CSV, COMTRADE, pcap, C37.118) as native CSV, with every phasor channel."""
    from tsadaemon.cli.context import settings
    from tsadaemon.errors import InputError
    from tsadaemon.formats.meaning.mapping import Reading
    from tsadaemon.formats.recordings import read_with
    from tsadaemon.formats.tables.writer import write_csv

    # If the user forgot to name the output, the last recording would be overwritten.
    if out.is_file() and (
        out.suffix.lower() != ".csv" or any(file.exists() and out.samefile(file) for file in files)
    ):
        raise InputError(f"{out} exists and looks like an input; give the name of a CSV file to write")
    reading = Reading(settings(config, bundle=bundle).channel_map, every_channel=True)
    chunks = read_with(reading, files)
    first = next(chunks)  # by now every file has been opened
    write_csv(out, chain([first], chunks), reading.channel_map.changes_frames or bool(reading.mapped_files))
