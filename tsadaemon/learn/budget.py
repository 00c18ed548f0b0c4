"""How much work making a bundle is: what to ask for by default, and what that will take."""

import copy
import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

import numpy as np

from tsadaemon.errors import InputError
from tsadaemon.learn.examples import ExampleSource, LogOdds
from tsadaemon.learn.loop import Recipe, fit
from tsadaemon.learn.mixture import SeedUse
from tsadaemon.learn.networks.pair import NetworkPair
from tsadaemon.learn.views import WindowMaker

# Given what is being done and its size, yields a function to call with how much more is done.
Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]

VIEWS = 2  # of each fault
FEWEST_GRADED = 300  # with fewer, even a flawless run cannot show 99% at 95% confidence
_GRADED_SHARE, _GRADED_FAULTS = 1 / 300, (20, 5000)
_USUAL_CHANNELS = 400
_OTHER_BYTES = 1.1e9  # the libraries, the networks and the batches under way
_TRIAL_CHANNEL_FAULTS, _FEWEST_TRIAL_FAULTS, _TRIAL_STEPS = 1_000_000, 250, 3
_TRAINING_CORES = 1.6  # one for each network, of which one is the smaller
_WORTH_A_FORECAST = 40  # times the trial's faults: a smaller job is too short to need one
_GRADING_COST = 200  # of a graded fault in all its conditions, in simulated ones; measured at 39 to 500 buses


def no_progress(doing: str, total: int) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda more: None)


@dataclass(frozen=True)
class Budget:
    faults: int
    graded: int
    recipe: Recipe

    @classmethod
    def of(
        cls, asked: int | None, usual: int, windows: WindowMaker, recipe: Recipe, graded: int | None = None
    ) -> "Budget":
        """Unless `asked`, a grid with more channels than 39 buses gets fewer faults, in the same memory."""
        faults = asked or round(usual * _USUAL_CHANNELS // max(windows.features.width, _USUAL_CHANNELS), -3)
        in_proportion = int(np.clip(_GRADED_SHARE * faults, *_GRADED_FAULTS))
        return cls(faults, graded or max(in_proportion, 0 if asked else FEWEST_GRADED), recipe)

    def examples(self, source: ExampleSource) -> int:
        """An estimate. A margin is a rank, so the share of faults that is kept hardly depends on the grid."""
        return round(self.faults * VIEWS * float(source.share_kept(np.linspace(-0.5, 0.5, 101)).mean()))

    def memory_bytes(self, source: ExampleSource) -> float:
        return _OTHER_BYTES + 2 * self.examples(source) * float(np.prod(source.shape))

    def require_memory(self, source: ExampleSource) -> None:
        needed, present = self.memory_bytes(source), os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if needed > present:
            fitting = int(0.8 * self.faults * (present - _OTHER_BYTES) / (needed - _OTHER_BYTES))
            raise InputError(
                f"{self.faults:,} faults on this grid need {needed / 1e9:.1f} GB of memory, and this machine "
                f"has {present / 1e9:.1f}: give --events {max(round(fitting, -3), 2000)} or fewer"
            )

    def forecast(self, source: ExampleSource, pair: NetworkPair, log_odds: LogOdds | None) -> str | None:
        """From the processor time of one small batch and a few training steps, which are thrown away."""
        faults = max(_TRIAL_CHANNEL_FAULTS // source.windows.features.width, _FEWEST_TRIAL_FAULTS)
        if self.faults < _WORTH_A_FORECAST * faults:
            return None
        began_s = time.process_time()
        source.examples(faults, SeedUse.PILOT, VIEWS, lambda _: None, log_odds=log_odds)
        fault_s = (time.process_time() - began_s) / faults
        cores = os.cpu_count() or 1
        shared_s = fault_s * (self.faults + _GRADING_COST * self.graded) / cores
        training_s = _step_s(pair, source.shape, self.recipe) * self.recipe.steps(self.examples(source))
        minutes = (shared_s + training_s / min(cores, _TRAINING_CORES)) / 60
        return (
            f"{self.faults:,} faults: expect about {max(round(minutes), 1)} min on this machine's cores, "
            f"and about {self.memory_bytes(source) / 1e9:.1f} GB of memory"
        )


def _step_s(pair: NetworkPair, shape: tuple[int, int], recipe: Recipe) -> float:
    inputs = np.random.default_rng(0).standard_normal((recipe.batch, *shape), np.float32)
    ends_s: list[float] = []

    def on_epoch(_: int) -> None:
        ends_s.append(time.process_time())

    few, pair = replace(recipe, epochs=_TRIAL_STEPS), copy.deepcopy(pair)
    fit(pair, inputs, inputs[:, 0, 0], pair.losses, few, 0, on_epoch=on_epoch)
    return float(np.diff(ends_s).min())
