"""Runs a study by name."""

import importlib
from collections.abc import Callable
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

from tsadaemon.studies.common.report import Report


def run_study(name: str, out: Path, quick: bool, say: Callable[[str], None]) -> Report:
    """Each study is the module or folder of its name, with a function `run`."""
    report = Report(name, out, quick, say)
    study = importlib.import_module(f"tsadaemon.studies.{name.replace('-', '_')}")
    # On one thread the figures depend on the seeds alone, and CPU time is the cost of the work.
    torch.set_num_threads(1)
    with threadpool_limits(1):
        study.run(report)
    return report
