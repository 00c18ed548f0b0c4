"""Active transfer learning: fine-tune a bundle's networks on the most informative faults of a changed grid.

Those are found by uncertainty sampling: the faults with the smallest |log odds| under the old networks.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import torch

from tsadaemon.assess.bundle import EQUATIONS, WEIGHTS, Bundle, critical_machines_of, reading
from tsadaemon.assess.ensemble import Ensemble
from tsadaemon.assess.normalisation import Normalisation
from tsadaemon.errors import InputError
from tsadaemon.grid.batches import Batch, run_batches
from tsadaemon.grid.case import Case
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.psse import read_case
from tsadaemon.grid.psse.simplify import departures
from tsadaemon.grid.scenarios import Ranges, draw
from tsadaemon.learn.budget import Budget, Progress, no_progress
from tsadaemon.learn.draft import Draft
from tsadaemon.learn.examples import ExampleSource
from tsadaemon.learn.loop import Recipe
from tsadaemon.learn.making import fused_and_graded, make_bundle
from tsadaemon.learn.mixture import SeedUse, Variation, with_variations
from tsadaemon.learn.networks.pair import NetworkPair
from tsadaemon.learn.ranges import fit_sampler
from tsadaemon.learn.report import AccuracyChange, Report, described
from tsadaemon.learn.survey import survey_lines
from tsadaemon.learn.views import WindowMaker

_FAULTS = 180_000  # from 150,000 to 250,000, the networks end as accurate
RECIPE = Recipe(epochs=3, learning_rate=1e-3)  # more epochs or a higher rate only forget more
_NEW_SHARE = 0.7  # the rest rehearses the old conditions, so that they are not forgotten
_TEST_SHARE, _TEST_BATCH = 1 / 30, 500  # of the faults simulated, for each set of conditions


def adapt(
    out: Path,
    old: Bundle,
    outages: Sequence[str] = (),
    load_levels: Sequence[tuple[float, float]] = (),
    grid_files: tuple[Path, Path] | None = None,
    simplify: dict[str, str] | None = None,
    faults: int | None = None,
    seed: int = 0,
    progress: Progress = no_progress,
    say: Callable[[str], object] = lambda _: None,
    graded: int | None = None,
) -> Report:
    """The new bundle covers what `old` did, and also each of `load_levels` with all of `outages` out."""
    if not (outages or load_levels or grid_files or old.outdated):
        raise InputError("say what has changed: --outage A-B, --load-level LOW:HIGH or --grid RAW DYR")
    Draft.check(out)
    simplify = old.simplify | (simplify or {})
    case = read_case(*grid_files, simplify) if grid_files else old.case
    for line in departures(case):
        say(line)
    new, kept = _ranges(case, old.ranges, outages, load_levels)
    # A PMU goes with its bus; those at new buses come in by training afresh.
    placement = Placement(case, _surviving_pmus(old, case))
    manifest = msgspec.structs.replace(
        old.manifest,
        name=out.resolve().name,
        grid=case.name,
        simplify=simplify,
        pmus=placement.buses,
        ranges=(*new, *kept),
        seed=seed,
        equations=EQUATIONS,
        adapted_from=old.label,
    )
    windows = WindowMaker(placement, old.window_s, old.rate_fps, flows=not manifest.critical_machines)
    budget = Budget.of(faults, _FAULTS, windows, RECIPE, graded)
    new_share = _NEW_SHARE if kept else 1.0
    operating = [Variation(new_share / len(new), ranges) for ranges in new]
    operating += [Variation((1 - new_share) / len(kept), ranges) for ranges in kept]
    with progress("Trying a few faults on the changed grid", 2) as advance:
        _, sampler = fit_sampler(case, survey_lines(placement), new[0])
        critical = critical_machines_of(manifest, windows.features)
        mixture = with_variations(case, tuple(operating))
        advance(1)
        # Seeded by the old bundle too: the same faults again would teach it nothing.
        source = ExampleSource.from_pilot(
            windows, mixture, seed + int(old.hash, 16), budget.faults, sampler, critical
        )
    pair, source = transferred(old, source)
    budget.require_memory(source)
    networks = pair.to_onnx(len(windows.features.instants_s))
    before = Ensemble(windows.features, source.normalisation, networks, old.ensemble.calibration)

    draft = Draft(out, grid_files or old.grid_files, (manifest, budget))
    bundle = make_bundle(draft, manifest, source, pair, budget, progress, say)
    count, changes = round(_TEST_SHARE * budget.faults), []
    with progress("Comparing before and after", len(bundle.ranges)) as advance:
        for ranges in bundle.ranges:
            right = accuracies([before, bundle.ensemble], windows, ranges, count, seed)
            changes.append(
                AccuracyChange(f"{'new' if ranges in new else 'old'}: {described(ranges)}", count, *right)
            )
            advance(1)
    report = fused_and_graded(bundle, sampler, budget.faults, budget.graded, progress, changes)
    draft.deliver()
    return report


def transferred(old: Bundle, source: ExampleSource) -> tuple[NetworkPair, ExampleSource]:
    """The old networks on the source's channels, matched by name. A new channel starts with no weight."""
    with reading(old.folder, WEIGHTS) as path:
        pair = NetworkPair.loaded(path)
    was, now = old.ensemble.normalisation, source.normalisation
    if now.critical:  # its channels are the same on any grid
        return pair, replace(source, normalisation=replace(was, critical=now.critical))
    position = {old.ensemble.features.channels[channel]: index for index, channel in enumerate(was.kept)}
    channels = source.windows.features.channels
    kept = np.union1d(now.kept, [k for k, channel in enumerate(channels) if channel in position]).astype(int)
    origin = np.array([position.get(channels[k], -1) for k in kept])
    fresh = np.searchsorted(now.kept, kept).clip(max=len(now.kept) - 1)
    for stem in pair.stems:
        stem.weight = torch.nn.Parameter(stem.weight.detach()[:, origin] * torch.from_numpy(origin >= 0))
        stem.in_features = len(kept)
    mean, scale = (
        np.where(origin >= 0, a[origin], b[fresh]) for a, b in ((was.mean, now.mean), (was.scale, now.scale))
    )
    return pair, replace(source, normalisation=Normalisation(kept, mean, scale))


def accuracies(
    ensembles: Sequence[Ensemble], windows: WindowMaker, ranges: Ranges, count: int, seed: int
) -> list[float]:
    """In percent, on the same fresh windows with ordinary noise."""

    def batch(number: int) -> Batch:
        first = number * _TEST_BATCH
        scenarios = draw(
            windows.placement.case, min(_TEST_BATCH, count - first), [seed, SeedUse.TEST, first], ranges
        )
        runs, rng = windows.record(scenarios), np.random.default_rng([seed, SeedUse.TEST, first, 1])
        features = windows.seen(
            runs.frames_s - scenarios.clear_s[:, None], runs.phasors, windows.views["clean"], rng
        )
        called = np.array([ensemble.probabilities(features)[:, 2] >= 0.5 for ensemble in ensembles])
        return {"right": np.sum(called == runs.unstable, axis=1)}

    right = np.sum([part["right"] for part in run_batches(batch, -(-count // _TEST_BATCH))], axis=0)
    return [round(100 * hits / count, 2) for hits in right.tolist()]


def _ranges(
    case: Case, old: tuple[Ranges, ...], outages: Sequence[str], load_levels: Sequence[tuple[float, float]]
) -> tuple[list[Ranges], list[Ranges]]:
    """The new ranges, and the old ones that differ from them."""
    present = {case.branch_name(branch) for branch in range(len(case.branches))}

    def remaining(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in names if name in present)

    old = tuple(replace(r, outages=remaining(r.outages), unfaulted=remaining(r.unfaulted)) for r in old)
    names = tuple(sorted({case.branch_name(case.find_branch(name)) for name in outages}))
    if not (names or load_levels):
        return list(dict.fromkeys(old)), []
    original = old[-1]
    # The bundle is graded on its first range, so the heaviest load, which is the hardest, leads.
    levels = sorted(set(load_levels or [original.load_level]), reverse=True)
    new = [replace(original, outages=names, load_level=level) for level in levels]
    return new, [ranges for ranges in dict.fromkeys(old) if ranges not in new]


def _surviving_pmus(old: Bundle, case: Case) -> list[int]:
    buses = np.intersect1d(old.placement.buses, case.bus_numbers).tolist()
    if 2 * len(buses) <= len(old.placement.buses) or case.nominal_hz != old.case.nominal_hz:
        raise InputError(f"{case.name} is another grid than {old.case.name}: use `tsadaemon train --grid`")
    return list(buses)
