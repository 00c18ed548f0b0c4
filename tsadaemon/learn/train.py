"""From a grid's files and a list of PMUs to a finished bundle with its report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tsadaemon.assess.bundle import EQUATIONS, Manifest, critical_machines_of
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.psse import read_case
from tsadaemon.grid.psse.simplify import departures
from tsadaemon.learn.budget import Budget, Progress, no_progress
from tsadaemon.learn.draft import Draft
from tsadaemon.learn.examples import ExampleSource
from tsadaemon.learn.loop import Recipe
from tsadaemon.learn.making import fused_and_graded, make_bundle
from tsadaemon.learn.mixture import Variation, with_variations
from tsadaemon.learn.ranges import fit_ranges
from tsadaemon.learn.report import Report
from tsadaemon.learn.survey import survey_lines
from tsadaemon.learn.views import WindowMaker

_FAULTS, _LARGE_FAULTS = 1_500_000, 500_000  # for a grid with as many channels as 39 buses
_RECIPE = Recipe(epochs=6, weight_decay=0.1)
# On a larger grid the networks see only the critical machines. Examples are then few, so get more epochs.
_MOST_BUSES, _CRITICAL_MACHINES = 200, 8
_LARGE_RECIPE = Recipe(epochs=12, batch=256, weight_decay=0.1)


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
    graded: int | None = None,
) -> Report:
    Draft.check(out)
    case = read_case(*site.grid_files, site.simplify)
    case = replace(case, name=site.grid_name or case.name)
    for line in departures(case):
        say(line)
    with progress("Fitting the ranges of faults to the grid", 3) as advance:
        placement = Placement(case, site.pmus)
        is_large = len(case.bus_numbers) > _MOST_BUSES
        windows = WindowMaker(placement, site.window_s, site.rate_fps or case.nominal_hz, flows=not is_large)
        ranges, sampler = fit_ranges(case, survey_lines(placement))
        manifest = Manifest(
            name=out.resolve().name,
            grid=case.name,
            nominal_hz=case.nominal_hz,
            simplify=dict(site.simplify),
            pmus=placement.buses,
            rate_fps=windows.rate_fps,
            window_s=site.window_s,
            critical_machines=_CRITICAL_MACHINES if is_large else 0,
            ranges=(ranges,),
            seed=seed,
            equations=EQUATIONS,
        )
        advance(1)
        usual, recipe = (_LARGE_FAULTS, _LARGE_RECIPE) if is_large else (_FAULTS, _RECIPE)
        budget = Budget.of(faults, usual, windows, recipe, graded)
        mixture = with_variations(case, (Variation(1.0, ranges),))
        advance(1)
        critical = critical_machines_of(manifest, windows.features)
        source = ExampleSource.from_pilot(windows, mixture, seed, budget.faults, sampler, critical)
    budget.require_memory(source)
    draft = Draft(out, site.grid_files, (manifest, budget))
    bundle = make_bundle(draft, manifest, source, None, budget, progress, say, scheduler)
    report = fused_and_graded(bundle, sampler, budget.faults, budget.graded, progress)
    draft.deliver()
    return report
