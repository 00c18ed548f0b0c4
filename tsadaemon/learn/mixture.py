"""Which events the networks learn from: a bundle's ranges, and variations around them."""

from contextlib import suppress
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from tsadaemon.arrays import Floats
from tsadaemon.errors import InputError
from tsadaemon.grid.case import Case
from tsadaemon.grid.loads import parse_load_mix
from tsadaemon.grid.scenarios import Ranges, Scenarios, draw, mostly_solvable
from tsadaemon.grid.sequences import SURPRISES
from tsadaemon.learn.importance_sampling import ImportanceSampler

_LONGEST_FAULT_S = 0.6
_LOAD_MIXES = tuple(map(parse_load_mix, ("1:0:0", "0:1:0", "0:0:1", "0:1:0,1:0:0")))
# A control that is off hardly shows in the window, so more of those would only blur the labels.
_SURPRISE_SHARES = {
    "two-lines": 0.03,
    "late-trip": 0.02,
    "unit-trip": 0.05,
    "load-loss": 0.05,
    "motors": 0.06,
    "controls-off": 0.02,
    "far-dispatch": 0.04,
    "no-fault": 0.01,
}


class SeedUse(IntEnum):
    """Part of every seed, so that no fault serves two purposes. Grading has numbers of its own."""

    PILOT = 0x7EA10001
    TRAIN = 0x7EA10002
    CALIBRATE = 0x7EA10003
    TEST = 0x7EA10004


@dataclass(frozen=True)
class Variation:
    share: float
    ranges: Ranges
    name: str = "plain"  # of one of `SURPRISES`; any other is a line fault and its clearing

    def draw(
        self, case: Case, count: int, seed: list[int], sampler: ImportanceSampler | None
    ) -> tuple[Scenarios, Floats]:
        """Events and their weights. `clear_s` is the last switching, at which the networks' window starts."""
        if sampler:
            scenarios, weight = sampler.draw(case, count, seed, self.ranges)
        else:
            scenarios, weight = draw(case, count, seed, self.ranges), np.ones(count)
        if self.name in SURPRISES:
            _, rework = SURPRISES[self.name]
            with suppress(InputError):  # a small grid may have no second line or machine to lose
                scenarios = rework(case, scenarios, np.random.default_rng([*seed, 2]))
        return replace(scenarios, clear_s=scenarios.last_s), weight


Mixture = tuple[Variation, ...]  # the shares add up to 1


def with_variations(case: Case, operating: Mixture) -> Mixture:
    """Each operating range, with shares of wrong parameters, other loads, outages and unexpected events."""
    mixture: list[Variation] = []
    for plain in operating:
        ranges = plain.ranges
        long_s = (ranges.duration_s[1], max(_LONGEST_FAULT_S, ranges.duration_s[1]))
        everyday = replace(ranges, duration_s=(0.06, 0.12), bolted_share=0.1, x_fault=(0.005, 0.2))
        varied = [
            Variation(0.12, replace(ranges, parameter_error=0.05), "wrong-model"),
            Variation(0.03, everyday, "everyday"),
            Variation(0.03, replace(ranges, duration_s=long_s, x_fault=(0.005, 0.1)), "long-fault"),
            Variation(0.1, replace(ranges, load_mixes=_LOAD_MIXES), "zip-loads"),
        ]
        stressed = [
            Variation(0.02, replace(ranges, outage_share=1.0, lines_out=2), "two-lines-out"),
            Variation(0.02, replace(ranges, offline_share=1.0), "machine-offline"),
            *(Variation(share, SURPRISES[kind][0](ranges), kind) for kind, share in _SURPRISE_SHARES.items()),
        ]
        operable = {ranges: _operable(case, ranges) for ranges in {one.ranges for one in stressed}}
        varied += [one for one in stressed if operable[one.ranges]]
        varied.insert(0, Variation(1 - sum(one.share for one in varied), ranges))
        mixture += [replace(one, share=plain.share * one.share) for one in varied]
    return tuple(mixture)


def _operable(case: Case, ranges: Ranges) -> bool:
    """Whether most of its operating points have a power flow: a small grid cannot spare a machine."""
    try:
        return mostly_solvable(case, ranges)
    except InputError:
        return False


def batches_of(mixture: Mixture, count: int, most: int) -> list[tuple[Variation, int]]:
    """`count` events by their shares, in batches of one variation each, as like runs go faster together."""
    counts = np.diff(np.round(np.cumsum([0, *(one.share for one in mixture)]) * count)).astype(int).tolist()
    return [
        (variation, min(most, total - first))
        for variation, total in zip(mixture, counts, strict=True)
        for first in range(0, total, most)
    ]
