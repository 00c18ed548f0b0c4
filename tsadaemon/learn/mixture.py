"""Which faults the networks learn from: a bundle's ranges, and variations around them."""

from dataclasses import replace
from enum import IntEnum

import numpy as np

from tsadaemon.errors import InputError
from tsadaemon.grid.case import Case
from tsadaemon.grid.loads import parse_load_mix
from tsadaemon.grid.scenarios import Ranges, Scenarios, draw, solvable_ranges

Mixture = tuple[tuple[float, Ranges], ...]  # shares, which add up to 1

_LONGEST_FAULT_S = 0.6
_LOAD_MIXES = tuple(map(parse_load_mix, ("1:0:0", "0:1:0", "0:0:1", "0:1:0,1:0:0")))


class SeedUse(IntEnum):
    """Part of every seed, so that no fault serves two purposes. Grading has numbers of its own."""

    PILOT = 0x7EA10001
    TRAIN = 0x7EA10002
    CALIBRATE = 0x7EA10003
    TEST = 0x7EA10004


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
        return solvable_ranges(case, ranges) == ranges and bool(draw(case, 256, [SeedUse.PILOT], ranges))
    except InputError:
        return False


def draw_mixture(case: Case, mixture: Mixture, count: int, seed: list[int]) -> Scenarios:
    counts = np.diff(np.round(np.cumsum([0, *(share for share, _ in mixture)]) * count)).astype(int).tolist()
    return Scenarios.joined(
        [draw(case, counts[k], [*seed, k], ranges) for k, (_, ranges) in enumerate(mixture) if counts[k]]
    )
