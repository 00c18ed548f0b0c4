from pathlib import Path
from typing import Annotated

from typer import Option

from tsadaemon.cli import options

_CONDITION = (
    "A condition's name, or `standard` (the default), `limits`, `unexpected`, `bad-data` or `all`. "
    "May be repeated."
)


def command(
    count: Annotated[int, Option(min=1, max=10_000_000, help="Faults in each condition.")] = 1000,
    condition: Annotated[list[str] | None, Option(metavar="NAME", help=_CONDITION)] = None,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Write a self-contained report.")] = None,
    json: options.Json = False,
    seed: options.Seed = 0,
    workers: Annotated[int | None, Option(min=1, help="Processes; one a core by default.")] = None,
    config: options.Config = None,
    bundle: options.RequiredBundle = None,
) -> None:
    """Grade a bundle on fresh faults under each condition."""
    import msgspec

    from tsadaemon.cli.context import require_bundle, settings
    from tsadaemon.cli.progress import progress
    from tsadaemon.grading.conditions import conditions_named
    from tsadaemon.grading.evaluate import evaluate
    from tsadaemon.grading.page import require_writable, write_page
    from tsadaemon.grading.report import evaluation_report
    from tsadaemon.grading.table import print_results

    if report:
        require_writable(report)
    # Every fault has an operating point of its own, which a snapshot of the real grid does not describe.
    graded = require_bundle(settings(config, bundle=bundle)).as_trained
    chosen = conditions_named(condition or ["standard"], graded.placement, graded.ranges[0])
    names = [one.name for one in chosen]
    results = []
    with progress("Grading faults", count * len(names)) as advance:
        for result in evaluate(graded, count, seed, names, workers=workers, advance=advance):
            results.append(result)
            if json:
                print(msgspec.json.encode(result.as_json()).decode(), flush=True)
    if not json:
        print_results("condition", results)
    if report:
        facts = {"Bundle": graded.label, "PMUs": len(graded.placement.buses), "Seed": seed}
        write_page(report, evaluation_report(results, facts | {"Faults in each condition": f"{count:,}"}))
