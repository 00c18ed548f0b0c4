from pathlib import Path
from typing import Annotated

from typer import Option

from tsadaemon.cli import options


def command(
    count: Annotated[int, Option(min=1, max=100_000_000, help="How many faults.")],
    out: Annotated[Path, Option(metavar="PATH", help="The .npz file to write.")],
    grid: options.Grid = None,
    simplify: options.Simplify = None,
    loads: options.Loads = None,
    seed: options.Seed = 0,
    scheduler: options.Scheduler = None,
    config: options.Config = None,
    bundle: options.RequiredBundle = None,
) -> None:
    """Simulate many random faults, and write their PMU frames and labels.

    An interrupted run resumes when the same command is given again.
    """
    from dataclasses import replace

    from tsadaemon.cli.grids import chosen_grid
    from tsadaemon.cli.progress import progress
    from tsadaemon.grid.dataset import Recipe, write_dataset
    from tsadaemon.grid.loads import parse_load_mix
    from tsadaemon.grid.scenarios import solvable_ranges

    chosen = chosen_grid(grid, simplify, config, bundle)
    ranges = solvable_ranges(chosen.case, chosen.ranges)
    if loads:
        ranges = replace(ranges, load_mixes=(parse_load_mix(loads),))
    recipe = Recipe(chosen.placement, ranges, chosen.rate_fps, seed)
    with progress("Simulating faults", count) as advance:
        unstable = write_dataset(out, recipe, count, scheduler, advance)
    low, high = ranges.load_level
    print(f"{out}: {count:,} faults at {low:.0%} to {high:.0%} of the load, {unstable / count:.1%} unstable")
