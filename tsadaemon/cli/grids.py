"""The grid that a simulating command works on. Import it inside a command's function: it is not light."""

import sys
from dataclasses import dataclass
from pathlib import Path

from tsadaemon.errors import InputError
from tsadaemon.grid.case import Case
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.psse import read_case, shipped_case
from tsadaemon.grid.psse.simplify import departures, parse_simplify
from tsadaemon.grid.scenarios import FIELD, Ranges


@dataclass(frozen=True)
class ChosenGrid:
    case: Case
    placement: Placement
    rate_fps: float
    ranges: Ranges
    has_channel_map: bool = False  # if so, a simulated file is marked as already mapped


def chosen_grid(
    grid: tuple[Path, Path] | None, simplify: list[str] | None, config: Path | None, bundle: str | None
) -> ChosenGrid:
    """`--grid`, with a PMU at every bus, or else the bundle's."""
    if simplify and not grid:
        raise InputError("--simplify applies to the files of --grid: a bundle keeps its own simplifications")
    if not grid and (config or bundle):
        from tsadaemon.cli.context import require_bundle, settings

        chosen = settings(config, bundle=bundle)
        found, mapped = require_bundle(chosen).as_trained, chosen.channel_map.changes_frames
        return ChosenGrid(found.case, found.placement, found.rate_fps, found.ranges[0], mapped)
    case = read_case(*grid, parse_simplify(simplify)) if grid else shipped_case()
    for line in departures(case):
        print(line, file=sys.stderr)
    return ChosenGrid(case, Placement(case), case.nominal_hz, FIELD)
