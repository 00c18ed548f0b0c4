"""Ways of choosing the faults that `adapt` learns from: the error that each leaves, and what choosing costs.

Each picks the same number of faults from one pool, with lines 4-14 and 10-11 out.
"""

import copy
import time
from dataclasses import replace

import numpy as np
import torch

from benchmarks.report import Row, show
from tsadaemon.assess.bundle import load_bundle
from tsadaemon.grid.scenarios import FIELD, draw
from tsadaemon.grid.simulator import simulate
from tsadaemon.learn.adapt import RECIPE, transferred
from tsadaemon.learn.examples import ExampleSource
from tsadaemon.learn.loop import fit, predict
from tsadaemon.learn.margin import share_kept
from tsadaemon.learn.mixture import SeedUse, Variation
from tsadaemon.learn.views import WindowMaker

_POOL, _TEST, _PART = 50_000, 60_000, 5000
_CHANGED = replace(FIELD, outages=("4-14", "10-11"))


def measure() -> list[Row]:
    torch.set_num_threads(1)
    old, rng = load_bundle(), np.random.default_rng(0)
    windows = WindowMaker(old.placement, old.window_s, old.rate_fps)
    start, source = transferred(old, ExampleSource.from_pilot(windows, (Variation(1.0, _CHANGED),), 0, _POOL))
    test = source.examples(_TEST, SeedUse.TEST, 1, bool)
    pool = draw(old.case, _POOL, 0, _CHANGED)

    def error(pair):
        wrong = (predict(pair, test.inputs)[:, ::2].sum(axis=1) > 0) != (test.margin > 0)
        return 100 * np.average(wrong, weights=test.weight)

    def inputs_of(chosen):
        parts = [pool[rows] for rows in np.array_split(chosen, len(chosen) // _PART + 1)]
        features = (windows.mixed(part, windows.record(part, labelled=False), rng) for part in parts)
        return np.concatenate([source.normalisation(part).astype(np.float16) for part in features])

    def margins(chosen):
        runs = simulate(old.case, pool[chosen], workers=1)
        return source.scale.margin(runs.max_spread_deg, runs.slip_s - pool.clear_s[chosen]).astype(np.float32)

    everything = np.arange(_POOL)
    count = round(share_kept(margins(everything)).sum())

    def uncertain():
        return abs(predict(start, inputs_of(everything))[:, ::2].sum(axis=1)).argsort()[:count]

    choices = {
        "at random": lambda: rng.choice(_POOL, count, replace=False),
        "by the networks' uncertainty": uncertain,
        "by simulated margin": lambda: np.flatnonzero(rng.random(_POOL) < share_kept(margins(everything))),
    }
    rows = [Row("Error before adapting, over all degradations", error(start), "%")]
    for name, choose in choices.items():
        began = time.process_time()
        chosen, pair = choose(), copy.deepcopy(start)
        fit(pair, inputs_of(chosen), margins(chosen), pair.losses, RECIPE, 0)
        seconds = time.process_time() - began
        rows.append(Row(f"Error after adapting on faults chosen {name} ({seconds:.0f} s)", error(pair), "%"))
    return rows


if __name__ == "__main__":
    show(measure())
