"""A real Dask cluster on loopback."""

import contextlib
import os
import signal

import pytest


@contextlib.contextmanager
def losing_a_worker(folder):
    """Its address, and a progress callback that kills one of its two workers on the third call."""
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": str(folder)}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        victim, done = cluster.workers[0].process.process, []

        def kill_midway(_):
            done.append(True)
            if len(done) == 3:
                os.kill(victim.pid, signal.SIGKILL)

        yield cluster.scheduler_address, kill_midway
        assert victim.exitcode == -signal.SIGKILL
