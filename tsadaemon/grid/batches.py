"""Runs numbered batches, on this machine's cores or on a Dask cluster, and keeps them for resuming."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tsadaemon.arrays import Array
from tsadaemon.errors import InputError
from tsadaemon.files import write_atomically

Batch = dict[str, Array]
Work = Callable[[int], Batch]
_Submit = Callable[[int], Any]  # gives a future

_CONNECT_S = 10


def run_batches(
    work: Work, count: int, scheduler: str | None = None, keep_in: Path | None = None
) -> Iterator[Batch]:
    """`work(0)` to `work(count - 1)`, in that order, with only a few in memory at a time.

    A batch must depend on its number alone, so that it is the same wherever and however often it is made.
    For a cluster, `work` must be picklable. With `keep_in`, a folder that only this job uses, batches are
    saved there as they come, and those found there are not made again.
    """
    kept = {k for k in range(count) if keep_in and batch_file(keep_in, k).exists()}
    with _on_cluster(work, scheduler) if scheduler else _on_cores(work) as (submit, width):
        made = _in_order(submit, (k for k in range(count) if k not in kept), 2 * width)
        for number in range(count):
            if keep_in and number in kept:
                with np.load(batch_file(keep_in, number)) as file:
                    yield dict(file)
                continue
            batch = next(made)
            if keep_in:
                _save(batch, batch_file(keep_in, number))
            yield batch


def batch_file(folder: Path, number: int) -> Path:
    return folder / f"{number:06}.npz"


def _save(batch: Batch, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as file:
        np.savez(file, allow_pickle=False, **batch)


def _in_order(submit: _Submit, numbers: Iterable[int], ahead: int) -> Iterator[Batch]:
    pending: deque[Any] = deque()
    for number in numbers:
        pending.append(submit(number))
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


@contextmanager
def _on_cores(work: Work) -> Iterator[tuple[_Submit, int]]:
    cores = os.cpu_count() or 1
    pool = ThreadPoolExecutor(cores)
    try:
        yield lambda number: pool.submit(work, number), cores
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _on_cluster(work: Work, address: str) -> Iterator[tuple[_Submit, int]]:
    try:
        from distributed import Client, KilledWorker
        from distributed.comm.addressing import resolve_address
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'tsadaemon[cluster]'") from None
    try:
        resolve_address(address)  # first, since a client with a bad address hangs when it is freed
        client = Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        # As a task's result, `work` reaches each worker once, and keeps its compiled models from batch to
        # batch. Unlike scattered data, it is made again if the worker that holds it dies.
        shared = client.submit(lambda: work, pure=False)
        threads = sum(client.nthreads().values())
        try:
            yield lambda number: client.submit(_call, shared, number, pure=False), max(threads, 8)
        except KilledWorker as error:
            raise InputError(f"the cluster's workers keep dying: {error}") from None


def _call(work: Work, number: int) -> Batch:
    return work(number)
