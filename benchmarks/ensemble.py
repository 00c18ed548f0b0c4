"""The ensemble on one window, beside the same networks in eager PyTorch."""

import time
from collections.abc import Callable

import numpy as np
import torch

from benchmarks.report import Row, show
from tsadaemon.assess.bundle import WEIGHTS, load_bundle
from tsadaemon.grid.scenarios import draw
from tsadaemon.learn.networks.pair import NetworkPair
from tsadaemon.learn.views import WindowMaker

_WINDOWS, _ROUNDS = 200, 9


def measure() -> list[Row]:
    torch.set_num_threads(1)
    bundle = load_bundle()
    ensemble, pair = bundle.ensemble, NetworkPair.loaded(bundle.folder / WEIGHTS)
    scenarios = draw(bundle.case, _WINDOWS, 0)
    runs = WindowMaker(bundle.placement, bundle.window_s, bundle.rate_fps).record(scenarios)
    t_s = runs.frames_s - scenarios.clear_s[:, None]
    inputs = ensemble.normalisation(ensemble.features(t_s, runs.phasors))[:, None]
    tensors = list(torch.from_numpy(inputs))
    contenders: list[Callable[[int], object]] = [
        lambda k: ensemble.outputs(inputs[k]),
        lambda k: pair(tensors[k]),
        lambda k: ensemble.score(t_s[k], runs.phasors[k]),
    ]
    with torch.inference_mode():
        networks, eager, whole = np.median([list(map(_microseconds, contenders)) for _ in range(_ROUNDS)], 0)
    return [
        Row("Both networks on one window", networks, "µs", "eager PyTorch", eager, "3×"),
        Row("Phasors to scores: features, networks and calibration", whole, "µs"),
    ]


def _microseconds(run: Callable[[int], object]) -> float:
    began = time.process_time()
    for window in range(_WINDOWS):
        run(window)
    return (time.process_time() - began) / _WINDOWS * 1e6


if __name__ == "__main__":
    show(measure())
