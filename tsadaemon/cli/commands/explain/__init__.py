from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tsadaemon.cli import options


def command(
    file: Annotated[Path, Argument(metavar="FILE", help="A recording, in any readable format.")],
    out: Annotated[Path, Option(metavar="REPORT.html", help="Where to write the report.")],
    config: options.Config = None,
    bundle: options.Bundle = None,
) -> None:
    """Show what drove the verdicts on a recording, in one self-contained HTML file."""
    from tsadaemon.cli.commands.explain.records import explanation_of, records_in
    from tsadaemon.cli.context import open_bundle, settings
    from tsadaemon.cli.progress import busy
    from tsadaemon.errors import InputError
    from tsadaemon.grading.page import require_writable, write_page
    from tsadaemon.service.web.console.report import report_page
    from tsadaemon.service.web.console.story import decisive
    from tsadaemon.words import printable

    require_writable(out)
    if out.exists() and file.exists() and out.samefile(file):
        raise InputError(f"--out is the recording itself, {file}: name another file")
    configuration = settings(config, bundle=bundle)
    model = open_bundle(configuration)
    records = records_in(file, configuration.channel_map, model)
    with busy("Explaining"):
        explained = [(record, explanation_of(record, model)) for record in records]
        write_page(out, report_page(printable(file.name), model, explained))
    for record, explanation in explained:
        deciding, last = decisive(record.revisions), record.revisions[-1]
        print(printable(f"{deciding.id}  {deciding.verdict}  {deciding.reason}"))
        if deciding.severity:
            print(f"  That is revision {deciding.revision} of {last.revision}, which raised the alarm.")
        if last is not deciding:
            print(printable(f"  In the end: {last.reason}"))
        if refusal := explanation.get("refusal"):
            print(f"  {refusal}")
        if drivers := [pmu for pmu, _ in explanation.get("pushes", ())][:5]:
            print(f"  The PMUs that counted most: {', '.join(drivers)}.")
    print(f"Wrote {out}.")
