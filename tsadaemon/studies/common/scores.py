"""How well probabilities match the truth. Instability is the positive class."""

import time
from collections.abc import Callable

import numpy as np
from scipy.stats import binomtest

from tsadaemon.arrays import Flags, Floats
from tsadaemon.grading.summary import interval

Cell = float | int | str | tuple[float, float] | None
Row = dict[str, Cell]

_TIMED_S = 0.1


def is_right(p_unstable: Floats, unstable: Flags) -> Flags:
    """A missing answer is wrong."""
    return np.where(unstable, p_unstable >= 0.5, p_unstable < 0.5)


def percent(flags: Flags) -> float:
    return round(100 * float(np.mean(flags)), 2)


def accuracy(right: Flags) -> Row:
    """In percent, with its 95% interval.

    `right` may be [repeat, sample]. Repeats are not independent, so the interval is that of a single one.
    """
    samples = right.shape[-1]
    low, high = interval(round(float(right.mean()) * samples), samples, scale=100)
    return {"accuracy": percent(right), "interval": (round(low, 2), round(high, 2))}


def score(p_unstable: Floats, unstable: Flags) -> Row:
    right = is_right(p_unstable, unstable)
    caught, missed, false_alarms = (
        int(flags.sum()) for flags in (right & unstable, ~right & unstable, ~right & ~unstable)
    )
    f1 = round(2 * caught / max(2 * caught + missed + false_alarms, 1), 3)
    return accuracy(right) | {"missed": missed, "false_alarms": false_alarms, "f1": f1}


def chance_of_difference(right: Flags, other: Flags) -> float:
    """McNemar's exact test: how often two equally good methods would differ this much on the same samples."""
    wins, losses = int((right & ~other).sum()), int((~right & other).sum())
    return float(f"{binomtest(wins, wins + losses).pvalue:.2g}") if wins + losses else 1.0


def ranking(answers: dict[str, Floats], unstable: Flags) -> dict[str, Row]:
    """Each method's score, and as `p` the chance that its difference from the first is luck."""
    rights = [is_right(p_unstable, unstable) for p_unstable in answers.values()]
    return {
        name: score(p_unstable, unstable) | {"p": chance_of_difference(rights[0], rights[k]) if k else None}
        for k, (name, p_unstable) in enumerate(answers.items())
    }


def cpu_us(work: Callable[[], object]) -> float:
    """The mean CPU time of one call, once warm."""
    work()
    calls, start_s = 0, time.process_time()
    while (spent_s := time.process_time() - start_s) < _TIMED_S:
        work()
        calls += 1
    return float(f"{spent_s / calls * 1e6:.3g}")
