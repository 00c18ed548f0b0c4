"""Labelled windows to learn from, made in numbered batches on any machine. Nothing here needs torch."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints
from tsadaemon.assess.critical_machines import CriticalMachines
from tsadaemon.assess.normalisation import Normalisation
from tsadaemon.grid.batches import Batch, run_batches
from tsadaemon.grid.case import Case
from tsadaemon.grid.engine.vector_code import LANES
from tsadaemon.grid.scenarios import Scenarios
from tsadaemon.grid.simulator import Runs, simulate
from tsadaemon.learn.importance_sampling import ImportanceSampler
from tsadaemon.learn.margin import MarginScale, margin_by_uncertainty, share_kept
from tsadaemon.learn.mixture import Mixture, SeedUse, Variation, batches_of
from tsadaemon.learn.views import WindowMaker

LogOdds = Callable[[Floats], Floats]  # of instability, from the networks' inputs

_BATCH_CHANNEL_FAULTS = 2_000_000  # a batch's faults times the grid's channels, which bounds its memory
_PILOT_CHANNEL_FAULTS, _PILOT_FAULTS = 8_000_000, (600, 4000)
_MOST_FAILURES = 0.01


@dataclass(frozen=True)
class Examples:
    inputs: Floats  # [example, instant, channel], in half precision
    margin: Floats  # positive where unstable
    weight: Floats  # how many faults each stands for, which undoes the preference for those near the limit


@dataclass(frozen=True)
class ExampleSource:
    """Simulates faults, keeps mostly those near the stability limit, and draws PMU errors for each."""

    windows: WindowMaker
    mixture: Mixture
    sampler: ImportanceSampler | None
    scale: MarginScale
    normalisation: Normalisation
    seed: int

    @classmethod
    def from_pilot(
        cls,
        windows: WindowMaker,
        mixture: Mixture,
        seed: int,
        faults: int,
        sampler: ImportanceSampler | None = None,
        critical: CriticalMachines | None = None,
    ) -> "ExampleSource":
        """With its margin's scale and its normalisation taken from a first few faults."""
        case = windows.placement.case
        most = int(np.clip(_PILOT_CHANNEL_FAULTS / windows.features.width, *_PILOT_FAULTS))
        batches = batches_of(mixture, min(faults, most), _batch_size(windows))

        def pilot(number: int) -> Batch:
            (variation, count), seeds = batches[number], [seed, SeedUse.PILOT, number]
            scenarios, _ = variation.draw(case, count, seeds, sampler)
            runs = windows.record(scenarios)
            features = windows.mixed(scenarios, runs, np.random.default_rng([*seeds, 3]))
            sound = _sound(case, scenarios, runs)
            return {
                "channels": (critical(features) if critical else features)[sound],
                "spread_deg": runs.max_spread_deg[sound],
                "delay_s": (runs.slip_s - scenarios.clear_s)[sound],
            }

        parts = [batch.values() for batch in run_batches(pilot, len(batches))]
        channels, spread_deg, delay_s = map(np.concatenate, zip(*parts, strict=True))
        scale = MarginScale.of(spread_deg, delay_s)
        chance = share_kept(scale.margin(spread_deg, delay_s), keep_all=bool(critical))
        chosen = np.random.default_rng([seed, SeedUse.PILOT]).random(len(chance)) < chance
        return cls(windows, mixture, sampler, scale, Normalisation.of(channels[chosen], critical), seed)

    @property
    def shape(self) -> tuple[int, int]:
        """Of one example."""
        return len(self.windows.features.instants_s), len(self.normalisation.kept)

    def share_kept(self, margin: Floats) -> Floats:
        """On a large grid a run costs far more than learning from it, so none is thrown away."""
        return share_kept(margin, keep_all=bool(self.normalisation.critical))

    def examples(
        self,
        faults: int,
        use: SeedUse,
        views: int,
        advance: Callable[[int], None],
        scheduler: str | None = None,
        keep_in: Path | None = None,
        log_odds: LogOdds | None = None,
    ) -> Examples:
        """With `log_odds`, the faults that are kept are mostly those that the networks are least sure of."""
        batches = batches_of(self.mixture, faults, _batch_size(self.windows))
        work = _Work(self, batches, use, views, log_odds)
        inputs, labels, filled = np.empty((0, *self.shape), np.float16), [], 0
        for (_, simulated), batch in zip(
            batches, run_batches(work, len(batches), scheduler, keep_in), strict=True
        ):
            count = len(batch["inputs"])
            inputs.resize((filled + count, *self.shape), refcheck=False)  # in place, where joining would copy
            inputs[filled:], filled = batch["inputs"], filled + count
            labels.append(batch["labels"])
            advance(simulated)
        return Examples(inputs, *np.concatenate(labels, axis=1))


@dataclass(frozen=True)
class _Work:
    source: ExampleSource
    batches: list[tuple[Variation, int]]
    use: SeedUse
    views: int
    log_odds: LogOdds | None

    def __call__(self, number: int) -> Batch:
        source, windows, case = self.source, self.source.windows, self.source.windows.placement.case
        (variation, count), seed = self.batches[number], [source.seed, self.use, number]
        rng = np.random.default_rng([*seed, 3])
        scenarios, weight = variation.draw(case, count, seed, source.sampler)

        def view(events: Scenarios, runs: Runs) -> Floats:
            return source.normalisation(windows.mixed(events, runs, rng))

        def margin_of(events: Scenarios, runs: Runs | None = None) -> Floats:
            runs = runs or simulate(case, events, workers=1, strict=False)
            margin = source.scale.margin(runs.max_spread_deg, runs.slip_s - events.clear_s)
            return np.where(_sound(case, events, runs), margin, np.nan)

        def choose(margin: Floats) -> Ints:
            """The rows to keep: at least one, so that no batch is empty."""
            chance = source.share_kept(np.nan_to_num(margin, nan=1.0))
            weight[:] /= chance
            ratio = rng.random(count) / chance
            return np.flatnonzero((ratio < 1) | (ratio == ratio.min()))

        # Faults are chosen by their windows or by their labels. The other is simulated only for those chosen.
        if self.log_odds:
            runs = windows.record(scenarios, labelled=False)
            first = view(scenarios, runs)
            chosen = choose(margin_by_uncertainty(self.log_odds(first)))
            scenarios, runs, inputs = scenarios[chosen], _rows(runs, chosen), [first[chosen]]
            margin = margin_of(scenarios)
        elif source.normalisation.critical:  # all are kept, so one run gives both
            runs, chosen, inputs = windows.record(scenarios), np.arange(count), []
            margin = margin_of(scenarios, runs)
        else:
            margin = margin_of(scenarios)
            chosen = choose(margin)
            scenarios, margin = scenarios[chosen], margin[chosen]
            runs, inputs = windows.record(scenarios, labelled=False), []
        inputs += [view(scenarios, runs) for _ in range(self.views - len(inputs))]
        sound = ~np.isnan(margin)
        return {
            "inputs": np.concatenate([one[sound] for one in inputs], dtype=np.float16),
            "labels": np.tile(np.array([margin, weight[chosen]], np.float32)[:, sound], self.views),
        }


def _batch_size(windows: WindowMaker) -> int:
    return max(_BATCH_CHANNEL_FAULTS // windows.features.width // LANES, 1) * LANES


def _sound(case: Case, scenarios: Scenarios, runs: Runs) -> Flags:
    """The runs that did not fail numerically. A few may, where constant-power loads collapse; more raise."""
    sound = ~np.isnan(runs.max_spread_deg)
    if np.count_nonzero(~sound) > _MOST_FAILURES * len(sound) + 2:
        simulate(case, scenarios[~sound])  # raises, and names the first
    return sound


def _rows(runs: Runs, rows: Ints) -> Runs:
    return Runs(*(getattr(runs, field.name)[rows] for field in fields(runs)))
