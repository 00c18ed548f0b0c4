"""Puts numbered faults through the pipeline and grades them, in as many processes as are worth starting."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tsadaemon.assess.bundle import Bundle, load_bundle
from tsadaemon.assess.pipeline import assess_recording
from tsadaemon.grading.conditions import CONDITIONS
from tsadaemon.grading.grade import Grade, grade
from tsadaemon.grading.trials import BLOCK, Purpose, trials

_Job = tuple[str, int, int]  # a condition's name, its first fault, and how many
# In faults times buses. Less work than the first is done before a process has started.
_WORTH_A_PROCESS, _JOB_SIZE = 8000, 5000
_workers_bundle: Bundle


def graded(
    bundle: Bundle,
    work: Sequence[tuple[str, range]],
    seed: int,
    purpose: Purpose,
    workers: int | None,
    advance: Callable[[int], object],
) -> Iterator[list[Grade]]:
    """The grades of each condition's faults, the same for any number of `workers` (all cores by default).

    Other processes load the bundle from its folder, with the `fusion` and `ranges` that it has here.
    """
    buses = len(bundle.case.bus_numbers)
    size = max(min(BLOCK, _JOB_SIZE // buses), 16)
    jobs = [(name, n[k], len(n[k : k + size])) for name, n in work for k in range(0, len(n), size)]
    worthwhile = sum(len(numbers) for _, numbers in work) * buses // _WORTH_A_PROCESS
    workers = min(workers or os.cpu_count() or 1, worthwhile, len(jobs))
    with closing(_graded_blocks(bundle, seed, purpose, jobs, workers)) as blocks:
        for _, numbers in work:
            grades: list[Grade] = []
            while len(grades) < len(numbers):
                grades += (block := next(blocks))
                advance(len(block))
            yield grades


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
    _workers_bundle = replace(load_bundle(folder), **changes)


def _grade_in_worker(seed: int, purpose: Purpose, job: _Job) -> list[Grade]:
    return _grade_block(_workers_bundle, seed, purpose, job)
