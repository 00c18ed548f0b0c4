"""The CPU time of a first verdict, for the shipped bundle or for each of the folders named."""

import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.report import Row, show
from tsadaemon.assess.bundle import load_bundle
from tsadaemon.assess.monitor import Monitor, warm_up
from tsadaemon.frames.recording import NS
from tsadaemon.grading.conditions import CONDITIONS
from tsadaemon.grading.trials import trials

_EVENTS = 20


def measure(folder: Path | None = None) -> list[Row]:
    bundle, costs_s = load_bundle(folder), []
    warm_up(bundle)
    for truth, recording in trials(bundle, CONDITIONS["clean"], _EVENTS, 0):
        assert truth.clear_ns is not None
        middle = np.searchsorted(recording.t_ns, truth.clear_ns + bundle.window_s / 2 * NS)
        monitor, began = Monitor(bundle), time.process_time()
        monitor.push(recording[:middle])
        prepared = time.process_time()
        if monitor.push(recording[middle:]):
            costs_s.append((prepared - began, time.process_time() - prepared))
    ahead_ms, verdict_ms = 1e3 * np.median(costs_s, axis=0)
    return [
        Row(f"{bundle.case.name}: the lead-in and the fault, up to the window's middle", ahead_ms, "ms"),
        Row(f"{bundle.case.name}: from there to the verdict", verdict_ms, "ms"),
    ]


if __name__ == "__main__":
    show([row for folder in [*map(Path, sys.argv[1:])] or [None] for row in measure(folder)])
