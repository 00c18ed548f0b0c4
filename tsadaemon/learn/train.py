"""From a grid's files and a list of PMUs to a finished bundle with its report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tsadaemon.assess.bundle import EQUATIONS, Manifest
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.psse import read_case
from tsadaemon.learn.draft import Draft
from tsadaemon.learn.effort import Effort, Progress, no_progress
from tsadaemon.learn.examples import ExampleSource
from tsadaemon.learn.loop import Recipe
from tsadaemon.learn.making import finish, make_bundle
from tsadaemon.learn.mixture import with_variations
from tsadaemon.learn.ranges import fit_ranges
from tsadaemon.learn.report import Report
from tsadaemon.learn.views import WindowMaker

_FAULTS = 1_500_000
_RECIPE = Recipe(epochs=6, weight_decay=0.1)


@dataclass(frozen=True)
class Site:
    """The grid, and how it is watched."""

    grid_files: tuple[Path, Path]
    simplify: Mapping[str, str] = field(default_factory=dict)
    pmus: Sequence[int] | None = None  # at every bus by default
    rate_fps: float | None = None  # one frame a cycle by default
    window_s: float = 0.1
    grid_name: str | None = None  # the RAW file's by default


def train(
    out: Path,
    site: Site,
    faults: int | None = None,
    seed: int = 0,
    scheduler: str | None = None,
    progress: Progress = no_progress,
    say: Callable[[str], object] = lambda _: None,
) -> Report:
    Draft.check(out)
    with progress("Fitting the ranges of faults to the grid", 3) as advance:
        case = read_case(*site.grid_files, site.simplify)
        case = replace(case, name=site.grid_name or case.name)
        placement = Placement(case, site.pmus)
        manifest = Manifest(
            name=out.resolve().name,
            grid=case.name,
            nominal_hz=case.nominal_hz,
            simplify=dict(site.simplify),
            pmus=placement.buses,
            rate_fps=site.rate_fps or case.nominal_hz,
            window_s=site.window_s,
            ranges=(fit_ranges(case),),
            seed=seed,
            equations=EQUATIONS,
        )
        advance(1)
        windows = WindowMaker(placement, manifest.window_s, manifest.rate_fps)
        effort = Effort.of(faults, _FAULTS, windows, _RECIPE)
        mixture = with_variations(case, ((1.0, manifest.ranges[0]),))
        advance(1)
        source = ExampleSource.from_pilot(windows, mixture, seed, effort.faults)
    effort.require_memory(source)
    draft = Draft(out, site.grid_files, (manifest, effort))
    bundle = make_bundle(draft, manifest, source, None, effort, progress, say, scheduler)
    return finish(draft, bundle, effort, progress)
