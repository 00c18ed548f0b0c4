"""Labelled windows to learn from, made in numbered batches on any machine. Nothing here needs torch."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints
from tsadaemon.assess.features import Normalisation
from tsadaemon.grid.batches import Batch, run_batches
from tsadaemon.grid.case import Case
from tsadaemon.grid.scenarios import Scenarios
from tsadaemon.grid.simulator import Runs, simulate
from tsadaemon.learn.margin import MarginScale, judged_margin, share_kept
from tsadaemon.learn.mixture import Mixture, SeedUse, draw_mixture
from tsadaemon.learn.views import WindowMaker

Judge = Callable[[Floats], Floats]  # from the networks' inputs to their log odds

_BATCH_CHANNEL_FAULTS = 4_000_000  # a batch's faults times the grid's channels, which bounds its memory
_JUDGED_CHANNEL_FAULTS = 1_000_000  # the same, where every fault gets a window
_PILOT_CHANNEL_FAULTS, _PILOT_FAULTS = 16_000_000, (1000, 4000)
_SMALLEST_SCALE = 0.02  # per unit or radians: a channel that never moves must not have its noise blown up
_MOST_FAILURES = 0.01


@dataclass(frozen=True)
class Examples:
    inputs: Floats  # [example, instant, channel], in half precision
    margin: Floats  # positive where unstable

    @property
    def weight(self) -> Floats:
        """How many faults each stands for, which undoes the preference for those near the boundary."""
        return 1 / share_kept(self.margin)


@dataclass(frozen=True)
class ExampleSource:
    """Simulates faults, keeps mostly those near the stability boundary, and views each a few times."""

    windows: WindowMaker
    mixture: Mixture
    scale: MarginScale
    normalisation: Normalisation
    seed: int

    @classmethod
    def from_pilot(cls, windows: WindowMaker, mixture: Mixture, seed: int, faults: int) -> "ExampleSource":
        """With its margin's scale and its normalisation taken from a first few faults."""
        rng = np.random.default_rng([seed, SeedUse.PILOT])
        case = windows.placement.case
        most = int(np.clip(_PILOT_CHANNEL_FAULTS / windows.features.width, *_PILOT_FAULTS))
        scenarios = draw_mixture(case, mixture, min(faults, most), [seed, SeedUse.PILOT])
        scenarios, runs = _labelled(case, scenarios, None)
        scale = MarginScale.of(scenarios, runs)
        scenarios = scenarios[_near_boundary(scale.margin(scenarios, runs), rng)]
        features = windows.mixed(scenarios, windows.record(scenarios), rng)
        kept = np.flatnonzero(~np.isnan(features).all(axis=(0, 1)))
        features = features[..., kept]
        spread = np.maximum(np.nanstd(features, axis=(0, 1)), _SMALLEST_SCALE)
        return cls(
            windows, mixture, scale, Normalisation(kept, np.nanmean(features, axis=(0, 1)), spread), seed
        )

    @property
    def shape(self) -> tuple[int, int]:
        """Of one example."""
        return len(self.windows.features.instants_s), len(self.normalisation.kept)

    def examples(
        self,
        faults: int,
        stream: SeedUse,
        views: int,
        advance: Callable[[int], None],
        scheduler: str | None = None,
        keep_in: Path | None = None,
        judge: Judge | None = None,
    ) -> Examples:
        """With a `judge`, those kept are mostly the ones that it is least sure of, and `weight` is void."""
        size = _JUDGED_CHANNEL_FAULTS if judge else _BATCH_CHANNEL_FAULTS
        batches = -(-faults * self.windows.features.width // size)
        work = _Work(self, -(-faults // batches), stream, views, judge)
        inputs, margins, filled = np.empty((0, *self.shape), np.float16), [], 0
        for number, batch in enumerate(run_batches(work, batches, scheduler, keep_in)):
            count = len(batch["margin"])
            inputs.resize((filled + count, *self.shape), refcheck=False)  # in place, where joining would copy
            inputs[filled:], filled = batch["inputs"], filled + count
            margins.append(batch["margin"])
            advance(min(work.faults, faults - number * work.faults))
        return Examples(inputs, np.concatenate(margins))


@dataclass(frozen=True)
class _Work:
    source: ExampleSource
    faults: int
    stream: SeedUse
    views: int
    judge: Judge | None

    def __call__(self, number: int) -> Batch:
        source, windows = self.source, self.source.windows
        seed = [source.seed, self.stream, number]
        rng = np.random.default_rng([*seed, len(source.mixture)])
        scenarios = draw_mixture(windows.placement.case, source.mixture, self.faults, seed)

        def view() -> Floats:
            return source.normalisation(windows.mixed(scenarios, runs, rng))

        if self.judge:
            scenarios, runs = _sound(windows.placement.case, scenarios, windows.record(scenarios))
            margin, judged = source.scale.margin(scenarios, runs), view()
            chosen = _near_boundary(judged_margin(self.judge(judged)), rng)
            scenarios, runs, inputs = scenarios[chosen], _rows(runs, chosen), [judged[chosen]]
        else:
            # A label costs far less than a window, so the labels come first and choose which windows to make.
            scenarios, runs = _labelled(windows.placement.case, scenarios, 1)
            margin = source.scale.margin(scenarios, runs)
            chosen = _near_boundary(margin, rng)
            scenarios = scenarios[chosen]
            runs, inputs = windows.record(scenarios), []
        inputs += [view() for _ in range(self.views - len(inputs))]
        return {
            "inputs": np.concatenate(inputs, dtype=np.float16),
            "margin": np.tile(margin[chosen], self.views).astype(np.float32),
        }


def _labelled(case: Case, scenarios: Scenarios, workers: int | None) -> tuple[Scenarios, Runs]:
    return _sound(case, scenarios, simulate(case, scenarios, workers=workers, strict=False))


def _sound(case: Case, scenarios: Scenarios, runs: Runs) -> tuple[Scenarios, Runs]:
    """Without the odd run that fails numerically, as one may where constant-power loads collapse."""
    sound = ~np.isnan(runs.max_spread_deg)
    if np.count_nonzero(~sound) > _MOST_FAILURES * len(sound) + 2:
        simulate(case, scenarios[~sound])  # says which, and why
    return scenarios[sound], _rows(runs, sound)


def _rows(runs: Runs, rows: Ints | Flags) -> Runs:
    return Runs(*(values[rows] for values in vars(runs).values()))


def _near_boundary(margin: Floats, rng: np.random.Generator) -> Ints:
    return np.flatnonzero(rng.random(len(margin)) < share_kept(margin))
