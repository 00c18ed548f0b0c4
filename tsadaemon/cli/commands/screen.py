import json

from tsadaemon.cli import options


def command(
    grid: options.Grid = None,
    simplify: options.Simplify = None,
    loads: options.Loads = None,
    config: options.Config = None,
    bundle: options.RequiredBundle = None,
    as_json: options.Json = False,
) -> None:
    """Rank every line by the critical clearing time of a bolted fault on it, shortest first."""
    from dataclasses import asdict

    from tsadaemon.cli.grids import chosen_grid
    from tsadaemon.cli.progress import progress
    from tsadaemon.grid.loads import parse_load_mix
    from tsadaemon.grid.screening import screen, table

    case, mix = chosen_grid(grid, simplify, config, bundle).case, parse_load_mix(loads)
    with progress("Screening lines", len(case.lines)) as advance:
        ranked = screen(case, mix, advance)
    print("\n".join(json.dumps(asdict(line)) for line in ranked) if as_json else table(ranked))
