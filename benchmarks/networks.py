"""How often a bundle's networks alone are wrong, in each kind of event that they learn from.

Arguments name bundles to compare on the same events; by default it is the shipped one.
"""

import sys

import numpy as np

from benchmarks.report import Row, show
from tsadaemon.assess.bundle import load_bundle
from tsadaemon.learn.mixture import SeedUse, Variation, with_variations
from tsadaemon.learn.views import WindowMaker

_BATCH, _BATCHES, _FIELD_BATCHES = 2000, 1, 15


def measure(*folders: str) -> list[Row]:
    bundles = [load_bundle(folder) for folder in folders or [None]]
    first, rows = bundles[0], []
    windows, field = WindowMaker(first.placement, first.window_s, first.rate_fps), first.ranges[0]
    for number, kind in enumerate(with_variations(first.case, (Variation(1.0, field),))):
        wrong = []
        for batch in range(_BATCHES if number else _FIELD_BATCHES):
            seed = [1, SeedUse.TEST, number, batch]
            scenarios, _ = kind.draw(first.case, _BATCH, seed, None)
            runs, rng = windows.record(scenarios), np.random.default_rng([*seed, 3])
            t_s = runs.frames_s - scenarios.clear_s[:, None]
            features = windows.seen(t_s, runs.phasors, windows.views["clean"], rng)
            wrong.append([(one.ensemble.log_odds(features)[:, 2] >= 0) != runs.unstable for one in bundles])
        events = f"{_BATCH * len(wrong):,} of `{kind.name}`"
        for bundle, share in zip(bundles, np.mean(wrong, axis=(0, 2)), strict=True):
            rows.append(Row(f"{bundle.label} wrong, in {events}", 100 * share, "%"))
    return rows


if __name__ == "__main__":
    show(measure(*sys.argv[1:]))
