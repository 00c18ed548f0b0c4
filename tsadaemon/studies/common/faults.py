"""Faults on regular grids of conditions, recorded as the papers record them: exactly, every 10 ms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import train_test_split

from tsadaemon.arrays import Flags, Floats, Ints
from tsadaemon.grid.case import Case
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.scenarios import Scenarios, operating_points
from tsadaemon.grid.simulator import simulate
from tsadaemon.grid.switching import BOLTED_PU
from tsadaemon.studies.common.signals import Signals

RATE_FPS = 100
FRAMES_AFTER = 10  # after clearing, in most of the papers
_UNFILTERED_S = 1e-4
# Just after a frame, so that the frame at a switching shows the network before it.
START_S = 0.6 + 2 * _UNFILTERED_S
CHUNK = 512  # events whose phasors are in memory at a time


@dataclass(frozen=True)
class Samples:
    """One row a scenario."""

    inputs: Floats
    unstable: Flags

    def __len__(self) -> int:
        return len(self.unstable)

    def __getitem__(self, rows: slice | Ints | Flags) -> "Samples":
        return Samples(self.inputs[rows], self.unstable[rows])

    def mapped(self, function: Callable[[Floats], Floats]) -> "Samples":
        return Samples(function(self.inputs), self.unstable)

    def with_unstable(self, inputs: Floats) -> "Samples":
        return Samples(
            np.concatenate([self.inputs, inputs]), np.r_[self.unstable, np.ones(len(inputs), bool)]
        )


def split(unstable: Flags, test_share: float, seed: int = 0) -> tuple[Ints, Ints]:
    """Shuffled rows to train and to test on, with the same share unstable."""
    rows = np.arange(len(unstable))
    train, test = train_test_split(rows, test_size=test_share, stratify=unstable, random_state=seed)
    return train, test


def at_levels(
    case: Case, levels: ArrayLike, outages: Sequence[str] = (), shares: Floats | None = None
) -> Scenarios:
    """Operating points with loads and machines scaled alike, or the machines by their `shares` too."""
    level, base = np.asarray(levels, float), case.dispatch
    dispatch = np.tile(base, (len(level), 1)) * (1 if shares is None else shares)
    dispatch *= (level * base.sum() / dispatch.sum(axis=1))[:, None]
    in_service = np.ones((len(level), len(case.branches)), bool)
    in_service[:, [case.find_branch(name) for name in outages]] = False
    online = np.ones(dispatch.shape, bool)
    points, solved = operating_points(case, level, case.load * level[:, None], dispatch, in_service, online)
    return points[solved]


def bolted(case: Case, points: Scenarios, branch: Ints, position: Floats, duration_s: Floats) -> Scenarios:
    """One three-phase fault on each operating point, cleared by opening its branch."""
    start_s = np.full(len(points), START_S)
    return points.faulted(
        case, branch, position, np.full(len(points), BOLTED_PU), start_s, start_s + duration_s
    )


def every_fault(
    case: Case, points: Scenarios, branches: ArrayLike, positions: ArrayLike, durations_s: ArrayLike
) -> Scenarios:
    """All combinations, with the branch changing slowest."""
    axes = np.meshgrid(branches, np.arange(len(points)), positions, durations_s, indexing="ij")
    branch, point, position, duration_s = (axis.ravel() for axis in axes)
    return bolted(case, points[point], branch, position, duration_s)


def some(scenarios: Scenarios, count: int, seed: int = 0) -> Scenarios:
    """At most `count`, in random order."""
    return scenarios[np.random.default_rng(seed).permutation(len(scenarios))[:count]]


def window_s(frames: int, after: int = FRAMES_AFTER) -> Floats:
    """The frames' seconds after clearing."""
    return np.arange(after - frames + 1, after + 1) / RATE_FPS


def record(
    case: Case,
    scenarios: Scenarios,
    describe: Callable[[Signals], Floats],
    frames: int,
    after: int = FRAMES_AFTER,
) -> Samples:
    """What `describe` makes of a window of `frames`, the last `after` of which follow the clearing."""
    placement, inputs, unstable = Placement(case), [], []
    for first in range(0, len(scenarios), CHUNK):
        part = scenarios[first : first + CHUNK]
        last_s = part.clear_s + after / RATE_FPS
        runs = simulate(
            case,
            part,
            placement,
            last_s,
            record_from_s=last_s - frames / RATE_FPS,
            rate_fps=RATE_FPS,
            filter_s=_UNFILTERED_S,
            workers=1,
        )
        faulted = (runs.frames_s > part.start_s[:, None]) & (runs.frames_s < part.clear_s[:, None])
        inputs.append(
            describe(Signals(placement, runs.phasors, np.radians(runs.angles_deg), RATE_FPS, faulted))
        )
        unstable.append(runs.unstable)
    return Samples(np.concatenate(inputs), np.concatenate(unstable))
