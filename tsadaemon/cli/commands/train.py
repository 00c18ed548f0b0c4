from pathlib import Path
from typing import Annotated

from typer import Option

from tsadaemon.cli import options, training

_PMUS = "The buses with a PMU, one number a line. By default the bundle's; with --grid, every bus."
_RATE = "Frames a second. By default the bundle's, or one a cycle."
_WINDOW = "Seconds from the clearing to the verdict. By default the bundle's, or 0.1."


def command(
    out: training.Out,
    grid: options.Grid = None,
    pmus: Annotated[Path | None, Option(metavar="FILE", help=_PMUS)] = None,
    simplify: options.Simplify = None,
    rate: Annotated[float | None, Option(min=25, max=240, help=_RATE)] = None,
    window: Annotated[float | None, Option(min=0.08, max=0.5, help=_WINDOW)] = None,
    events: training.Events = None,
    graded: training.Graded = None,
    seed: options.Seed = 0,
    scheduler: options.Scheduler = None,
    config: options.Config = None,
    bundle: options.RequiredBundle = None,
) -> None:
    """Make a bundle for a grid and its PMUs, and report whether it is fit to use.

    An interrupted run resumes when the same command is given again.
    """
    from dataclasses import replace

    from tsadaemon.cli.context import require_bundle, settings
    from tsadaemon.cli.progress import progress
    from tsadaemon.grid.psse import shipped_files
    from tsadaemon.grid.psse.simplify import parse_simplify

    training.require_training_extra()
    buses = training.read_pmus(pmus) if pmus else None
    from tsadaemon.learn.train import Site, train

    site = Site(grid or shipped_files())
    if not grid and (config or bundle):
        like = require_bundle(settings(config, bundle=bundle)).as_trained
        site = Site(
            like.grid_files, like.simplify, like.placement.buses, like.rate_fps, like.window_s, like.case.name
        )
    site = replace(
        site,
        simplify={**site.simplify, **parse_simplify(simplify)},
        pmus=buses or site.pmus,
        rate_fps=rate or site.rate_fps,
        window_s=window or site.window_s,
    )
    print(train(out, site, events, seed, scheduler, progress, training.say, graded).text(), end="")
