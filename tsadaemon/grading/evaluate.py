"""Grades a bundle on fresh faults, through the pipeline that the daemon runs."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import structlog

from tsadaemon.assess.bundle import Bundle, load_bundle
from tsadaemon.assess.pipeline import assess_recording
from tsadaemon.grading.conditions import CONDITIONS, conditions_named
from tsadaemon.grading.grade import Grade, grade
from tsadaemon.grading.summary import summarise
from tsadaemon.grading.table import Result
from tsadaemon.grading.trials import BLOCK, Purpose, trials

_Job = tuple[str, int, int]  # a condition's name, its first fault, and how many
_WORTH_A_PROCESS = 4 * BLOCK  # faults: fewer are done before a process has started
_workers_bundle: Bundle


def evaluate(
    bundle: Bundle,
    count: int,
    seed: int = 0,
    conditions: Sequence[str] = ("standard",),
    *,
    purpose: Purpose = Purpose.EVALUATE,
    workers: int | None = None,
    advance: Callable[[int], object] = lambda _: None,
) -> Iterator[Result]:
    """Each condition's result as it is ready, the same for any number of `workers` (all cores by default).

    `advance` is told how many more faults are done. Other processes load the bundle from its folder, with
    the `fusion` and `ranges` that it has here.
    """
    chosen = conditions_named(conditions, bundle.placement, bundle.ranges[0])
    starts = range(0, count, BLOCK)
    jobs = [(condition.name, first, min(BLOCK, count - first)) for condition in chosen for first in starts]
    workers = min(workers or os.cpu_count() or 1, count * len(chosen) // _WORTH_A_PROCESS)
    blocks = _graded_blocks(bundle, seed, purpose, jobs, workers)
    try:
        for condition in chosen:
            grades: list[Grade] = []
            for _ in starts:
                grades += (block := next(blocks))
                advance(len(block))
            yield Result(condition.name, condition.description, summarise(grades), condition.marks)
    finally:
        blocks.close()


def _graded_blocks(
    bundle: Bundle, seed: int, purpose: Purpose, jobs: list[_Job], workers: int
) -> Generator[list[Grade], None, None]:
    if workers < 2:
        yield from (_grade_block(bundle, seed, purpose, job) for job in jobs)
        return
    _grade_block(bundle, seed, purpose, (jobs[0][0], 0, 1))  # compile here, and not once in every process
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # for the workers, which fill the cores by themselves
    # Not forked: onnxruntime's threads do not survive that.
    start = partial(_start_worker, bundle.folder, fusion=bundle.fusion, ranges=bundle.ranges)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), start) as pool:
        yield from pool.map(partial(_grade_in_worker, seed, purpose), jobs)


def _grade_block(bundle: Bundle, seed: int, purpose: Purpose, job: _Job) -> list[Grade]:
    name, first, count = job
    return [
        grade(truth, [revision.message for revision in assess_recording(bundle, [recording])])
        for truth, recording in trials(bundle, CONDITIONS[name], count, seed, purpose, first=first)
    ]


def _start_worker(folder: Path, **changes: Any) -> None:
    global _workers_bundle
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to act on
    render: list[Any] = [structlog.processors.format_exc_info, structlog.processors.KeyValueRenderer()]
    # Standard output is for results.
    structlog.configure(render, logger_factory=structlog.PrintLoggerFactory(sys.stderr))
    _workers_bundle = replace(load_bundle(folder), **changes)


def _grade_in_worker(seed: int, purpose: Purpose, job: _Job) -> list[Grade]:
    return _grade_block(_workers_bundle, seed, purpose, job)
