from typing import Annotated

from typer import Option

from tsadaemon.cli import options, training

_OUTAGE = "A line that is now out. Repeat it for lines that are out together."
_LEVEL = "A band of load, like 1.25:1.3 times the files'. May be repeated."


def command(
    out: training.Out,
    outage: Annotated[list[str] | None, Option(metavar="A-B", help=_OUTAGE)] = None,
    load_level: Annotated[list[str] | None, Option(metavar="LOW:HIGH", help=_LEVEL)] = None,
    grid: options.Grid = None,
    simplify: options.Simplify = None,
    events: training.Events = None,
    graded: training.Graded = None,
    seed: options.Seed = 0,
    config: options.Config = None,
    bundle: options.RequiredBundle = None,
) -> None:
    """Update a bundle for new outages, load levels or grid files, keeping what it knew."""
    from tsadaemon.cli.context import require_bundle, settings
    from tsadaemon.cli.progress import progress
    from tsadaemon.errors import InputError
    from tsadaemon.grid.psse.simplify import parse_simplify

    training.require_training_extra()
    if simplify and not grid:
        raise InputError("--simplify applies to the files of --grid: a bundle keeps its own simplifications")
    levels = [training.parse_load_level(text) for text in load_level or ()]
    old = require_bundle(settings(config, bundle=bundle)).as_trained
    from tsadaemon.learn.adapt import adapt

    changes = (outage or (), levels, grid, parse_simplify(simplify))
    report = adapt(out, old, *changes, events, seed, progress, training.say, graded)
    print(report.text(), end="")
