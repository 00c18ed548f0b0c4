"""Grades a bundle on fresh faults, through the pipeline that the daemon runs."""

from collections.abc import Callable, Iterator, Sequence

from tsadaemon.assess.bundle import Bundle
from tsadaemon.grading.conditions import conditions_named
from tsadaemon.grading.summary import summarise
from tsadaemon.grading.table import Result
from tsadaemon.grading.trials import Purpose
from tsadaemon.grading.workers import graded


def evaluate(
    bundle: Bundle,
    count: int,
    seed: int = 0,
    conditions: Sequence[str] = ("standard",),
    *,
    first_count: int | None = None,
    purpose: Purpose = Purpose.EVALUATE,
    workers: int | None = None,
    advance: Callable[[int], object] = lambda _: None,
) -> Iterator[Result]:
    """Each condition's result as it is ready, on `count` faults, or `first_count` for the first condition.

    `advance` is told how many more faults are done.
    """
    chosen = conditions_named(conditions, bundle.placement, bundle.ranges[0])
    work = [(one.name, range(count if k else first_count or count)) for k, one in enumerate(chosen)]
    for condition, grades in zip(chosen, graded(bundle, work, seed, purpose, workers, advance), strict=True):
        yield Result(condition.name, condition.description, summarise(grades), condition.marks)
