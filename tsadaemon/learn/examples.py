"""Labelled windows to learn from, made in numbered batches on any machine. Nothing here needs torch."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints
from tsadaemon.assess.features import Normalisation
from tsadaemon.errors import InputError
from tsadaemon.grid.batches import Batch, run_batches
from tsadaemon.grid.case import Case
from tsadaemon.grid.loads import parse_load_mix
from tsadaemon.grid.scenarios import Ranges, Scenarios, draw, solvable_ranges
from tsadaemon.grid.simulator import Runs, simulate
from tsadaemon.learn.margin import MarginScale, judged_margin, share_kept
from tsadaemon.learn.views import Viewer

# Given what is being done and its size, yields a function to call with how much more is done.
Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]
Mixture = tuple[tuple[float, Ranges], ...]  # shares, which add up to 1
Judge = Callable[[Floats], Floats]  # from the networks' inputs to their log odds

_BATCH_CHANNEL_FAULTS = 4_000_000  # a batch's faults times the grid's channels, which bounds its memory
_JUDGED_CHANNEL_FAULTS = 1_000_000  # the same, where every fault gets a window
_PILOT_FAULTS = 4000
_SMALLEST_SCALE = 0.02  # per unit or radians: a channel that never moves must not have its noise blown up
_MOST_FAILURES = 0.01
_LONGEST_FAULT_S = 0.6
_LOAD_MIXES = tuple(map(parse_load_mix, ("1:0:0", "0:1:0", "0:0:1", "0:1:0,1:0:0")))


class Stream(IntEnum):
    """Part of every seed, so that no fault serves two purposes. Grading has numbers of its own."""

    PILOT = 0x7EA10001
    TRAIN = 0x7EA10002
    CALIBRATE = 0x7EA10003
    TEST = 0x7EA10004


def no_progress(doing: str, total: int) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda more: None)


def with_variations(case: Case, operating: Mixture) -> Mixture:
    """Each range, and around it what the networks must also take in their stride."""
    mixture: list[tuple[float, Ranges]] = []
    for share, ranges in operating:
        long_s = (ranges.duration_s[1], max(_LONGEST_FAULT_S, ranges.duration_s[1]))
        varied = [
            (0.15, replace(ranges, parameter_error=0.05)),
            (0.06, replace(ranges, duration_s=(0.06, 0.12), bolted_share=0.1, x_fault=(0.005, 0.2))),
            (0.04, replace(ranges, duration_s=long_s, x_fault=(0.005, 0.1))),
            (0.16, replace(ranges, load_mixes=_LOAD_MIXES)),
        ]
        weakened = (replace(ranges, outage_share=1.0, lines_out=2), replace(ranges, offline_share=1.0))
        varied += [(0.03, weaker) for weaker in weakened if _operable(case, weaker)]
        rest = 1 - sum(part for part, _ in varied)
        mixture += [(share * part, variation) for part, variation in [(rest, ranges), *varied]]
    return tuple(mixture)


def _operable(case: Case, ranges: Ranges) -> bool:
    """Whether most of its operating points have a power flow: a small grid cannot spare a machine."""
    try:
        return solvable_ranges(case, ranges) == ranges and bool(draw(case, 256, [Stream.PILOT], ranges))
    except InputError:
        return False


def draw_mixture(case: Case, mixture: Mixture, count: int, seed: list[int]) -> Scenarios:
    counts = np.diff(np.round(np.cumsum([0, *(share for share, _ in mixture)]) * count)).astype(int).tolist()
    return Scenarios.joined(
        [draw(case, counts[k], [*seed, k], ranges) for k, (_, ranges) in enumerate(mixture) if counts[k]]
    )


@dataclass(frozen=True)
class Examples:
    inputs: Floats  # [example, instant, channel], in half precision
    margin: Floats  # positive where unstable

    @property
    def weight(self) -> Floats:
        """How many faults each stands for, which undoes the preference for those near the boundary."""
        return 1 / share_kept(self.margin)


@dataclass(frozen=True)
class Source:
    """Simulates faults, keeps mostly those near the stability boundary, and views each a few times."""

    viewer: Viewer
    mixture: Mixture
    scale: MarginScale
    normalisation: Normalisation
    seed: int

    @classmethod
    def piloted(cls, viewer: Viewer, mixture: Mixture, seed: int, faults: int) -> "Source":
        """With its margin's scale and its normalisation taken from a first few faults."""
        rng = np.random.default_rng([seed, Stream.PILOT])
        case = viewer.placement.case
        scenarios = draw_mixture(case, mixture, min(faults, _PILOT_FAULTS), [seed, Stream.PILOT])
        scenarios, runs = _labelled(case, scenarios, None)
        scale = MarginScale.of(scenarios, runs)
        scenarios = scenarios[_near_boundary(scale.margin(scenarios, runs), rng)]
        features = viewer.mixed(scenarios, viewer.record(scenarios), rng)
        kept = np.flatnonzero(~np.isnan(features).all(axis=(0, 1)))
        mean, spread = (
            np.nanmean(features[..., kept], axis=(0, 1)),
            np.nanstd(features[..., kept], axis=(0, 1)),
        )
        return cls(
            viewer, mixture, scale, Normalisation(kept, mean, np.maximum(spread, _SMALLEST_SCALE)), seed
        )

    def examples(
        self,
        faults: int,
        stream: Stream,
        views: int,
        advance: Callable[[int], None],
        scheduler: str | None = None,
        keep_in: Path | None = None,
        judge: Judge | None = None,
    ) -> Examples:
        """With a `judge`, those kept are mostly the ones that it is least sure of, and `weight` is void."""
        size = _JUDGED_CHANNEL_FAULTS if judge else _BATCH_CHANNEL_FAULTS
        batches = -(-faults * self.viewer.features.width // size)
        work = _Work(self, -(-faults // batches), stream, views, judge)
        shape = (len(self.viewer.features.instants_s), len(self.normalisation.kept))
        inputs, margins, filled = np.empty((0, *shape), np.float16), [], 0
        for number, batch in enumerate(run_batches(work, batches, scheduler, keep_in)):
            count = len(batch["margin"])
            inputs.resize((filled + count, *shape), refcheck=False)  # in place, where joining would copy
            inputs[filled:], filled = batch["inputs"], filled + count
            margins.append(batch["margin"])
            advance(min(work.faults, faults - number * work.faults))
        return Examples(inputs, np.concatenate(margins))


@dataclass(frozen=True)
class _Work:
    source: Source
    faults: int
    stream: Stream
    views: int
    judge: Judge | None

    def __call__(self, number: int) -> Batch:
        source, viewer = self.source, self.source.viewer
        seed = [source.seed, self.stream, number]
        rng = np.random.default_rng([*seed, len(source.mixture)])
        scenarios = draw_mixture(viewer.placement.case, source.mixture, self.faults, seed)

        def view() -> Floats:
            return source.normalisation(viewer.mixed(scenarios, runs, rng))

        if self.judge:
            scenarios, runs = _sound(viewer.placement.case, scenarios, viewer.record(scenarios))
            margin, judged = source.scale.margin(scenarios, runs), view()
            chosen = _near_boundary(judged_margin(self.judge(judged)), rng)
            scenarios, runs, inputs = scenarios[chosen], _rows(runs, chosen), [judged[chosen]]
        else:
            # A label costs far less than a window, so the labels come first and choose which windows to make.
            scenarios, runs = _labelled(viewer.placement.case, scenarios, 1)
            margin = source.scale.margin(scenarios, runs)
            chosen = _near_boundary(margin, rng)
            scenarios = scenarios[chosen]
            runs, inputs = viewer.record(scenarios), []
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
