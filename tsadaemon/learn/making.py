"""From a source of examples to a bundle that loads: the steps that `train` and `adapt` share."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import msgspec
import numpy as np
import torch

from tsadaemon.assess.bundle import (
    NETWORKS,
    WEIGHTS,
    Bundle,
    Manifest,
    load_bundle,
    write_arrays,
    write_manifest,
)
from tsadaemon.assess.ensemble import Ensemble
from tsadaemon.grading.calibration import fit_fusion
from tsadaemon.learn.budget import VIEWS, Budget, Progress
from tsadaemon.learn.calibration import calibrate
from tsadaemon.learn.draft import Draft
from tsadaemon.learn.examples import Examples, ExampleSource
from tsadaemon.learn.importance_sampling import ImportanceSampler
from tsadaemon.learn.loop import Recipe, fit, predict
from tsadaemon.learn.mixture import SeedUse
from tsadaemon.learn.networks.pair import NetworkPair
from tsadaemon.learn.ranges import near_limit
from tsadaemon.learn.report import AccuracyChange, Report

_CALIBRATION_SHARE, _FEWEST_CALIBRATION_FAULTS = 0.05, 1000
_FEWEST_BATCHES = 16  # in an epoch
_CHECK_CANDIDATES, _CHECKS = 200, 6


def make_bundle(
    draft: Draft,
    manifest: Manifest,
    source: ExampleSource,
    start: NetworkPair | None,
    budget: Budget,
    progress: Progress,
    say: Callable[[str], object],
    scheduler: str | None = None,
) -> Bundle:
    """Train from `start`, or from nothing, and calibrate. The bundle stays in the draft."""
    # With one thread a network, the result depends on the seed alone, and a busy machine does not stall it.
    torch.set_num_threads(1)
    torch.manual_seed(manifest.seed)
    pair = start or NetworkPair(len(source.normalisation.kept))
    # Networks that know something already choose the faults that they are least sure of.
    log_odds = (lambda inputs: predict(pair, inputs)[:, ::2].sum(axis=1)) if start else None
    if forecast := budget.forecast(source, pair, log_odds):
        say(forecast)
    with progress("Simulating faults", budget.faults) as advance:
        kept_in = draft.work / "examples"
        examples = source.examples(budget.faults, SeedUse.TRAIN, VIEWS, advance, scheduler, kept_in, log_odds)
    _learn(draft, pair, examples, budget.recipe, source.seed, progress)
    del examples  # most of the memory
    pair.save(draft.bundle / WEIGHTS)

    faults = max(round(_CALIBRATION_SHARE * budget.faults), _FEWEST_CALIBRATION_FAULTS)
    with progress("Calibrating", faults) as advance:
        examples = source.examples(faults, SeedUse.CALIBRATE, 1, advance, scheduler)
        calibration = calibrate(predict(pair, examples.inputs), examples)
    features = source.windows.features
    networks = pair.to_onnx(len(features.instants_s))
    (draft.bundle / NETWORKS).write_bytes(networks)
    ensemble = Ensemble(features, source.normalisation, networks, calibration)

    # The windows nearest to even odds are the ones whose scores any change would move.
    seed = [source.seed, SeedUse.TEST]
    scenarios, _ = source.mixture[0].draw(features.case, _CHECK_CANDIDATES, seed, source.sampler)
    runs = source.windows.record(scenarios, labelled=False)
    t_s = runs.frames_s - scenarios.clear_s[:, None]
    checks = np.abs(ensemble.score_many(t_s, runs.phasors)[:, 2] - 0.5).argsort()[:_CHECKS]
    rows = (t_s[checks] >= 0).any(axis=0)
    write_arrays(draft.bundle, ensemble, t_s[checks][:, rows], runs.phasors[checks][:, rows])
    write_manifest(draft.bundle, manifest)
    return load_bundle(draft.bundle)


def fused_and_graded(
    bundle: Bundle,
    sampler: ImportanceSampler | None,
    simulated: int,
    count: int,
    progress: Progress,
    changes: Sequence[AccuracyChange] = (),
) -> Report:
    """Fit the verdict's weights, grade the bundle on `count` faults, and write both into its folder."""
    # Only faults near the limit inform the weights. On a grid that needs a sampler, random ones rarely are.
    close = (
        replace(bundle, ranges=(near_limit(bundle.case, bundle.ranges[0], sampler), *bundle.ranges))
        if sampler
        else bundle
    )
    with progress("Weighing the look-ahead against the networks", count // 2) as advance:
        fusion = fit_fusion(close, count // 2, bundle.manifest.seed, advance)
    write_manifest(bundle.folder, msgspec.structs.replace(bundle.manifest, fusion=fusion))
    report = Report.graded(load_bundle(bundle.folder), sampler, simulated, count, progress, changes)
    report.write()
    return report


def _learn(
    draft: Draft, pair: NetworkPair, examples: Examples, recipe: Recipe, seed: int, progress: Progress
) -> None:
    done = 0

    def on_step(step: int, loss: float) -> None:
        nonlocal done
        advance(step - done)
        done = step

    inputs, checkpoint = examples.inputs, draft.work / "checkpoint.npz"
    recipe = replace(recipe, batch=min(recipe.batch, len(inputs) // _FEWEST_BATCHES + 2))
    with progress("Training steps", recipe.steps(len(inputs))) as advance:
        fit(pair, inputs, examples.margin, pair.losses, recipe, seed, checkpoint, on_step)
