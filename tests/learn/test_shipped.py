"""The shipped networks on fresh faults: right, calibrated, and faithfully explained."""

import numpy as np
import pytest

from tsadaemon.grid.scenarios import draw
from tsadaemon.learn.gradcam import explain_window
from tsadaemon.learn.loop import predict
from tsadaemon.learn.networks.pair import NetworkPair


@pytest.fixture(scope="module")
def fresh(shipped, windows):
    scenarios = draw(shipped.case, 2000, 2027)
    runs = windows.record(scenarios)
    return runs.frames_s - scenarios.clear_s[:, None], runs


@pytest.mark.parametrize(
    ("view", "least"),
    [
        ("clean", 0.99),
        ("all-at-once", 0.98),
        ("half-rate", 0.98),
        ("generators-only", 0.98),
        ("wrong-clocks", 0.98),
    ],
)
def test_the_ensemble_is_right_and_knows_how_often(shipped, windows, fresh, view, least):
    t_s, runs = fresh
    features = windows.seen(t_s, runs.phasors, windows.views[view], np.random.default_rng(0))
    p = shipped.ensemble.probabilities(features)[:, 2]
    errors, foreseen = np.sum((p >= 0.5) != runs.unstable), np.minimum(p, 1 - p).sum()
    assert 1 - errors / len(p) >= least
    assert abs(errors - foreseen) < 3.5 * foreseen**0.5


def test_the_weights_to_adapt_from_are_the_ones_that_are_served(shipped, fresh):
    t_s, runs = fresh
    inputs = shipped.ensemble.normalisation(shipped.ensemble.features(t_s[:50], runs.phasors[:50]))
    eager = predict(NetworkPair.loaded(shipped.folder / "weights.npz"), inputs)
    assert np.allclose(shipped.ensemble.outputs(inputs), eager, atol=1e-3)


@pytest.mark.parametrize("unstable", [True, False])
def test_masking_the_hottest_channels_moves_the_score_far_more_than_random_ones(shipped, fresh, unstable):
    (t_s, runs), ensemble, rng = fresh, shipped.ensemble, np.random.default_rng(0)
    drops = []
    for event in np.flatnonzero(runs.unstable == unstable)[:30]:
        heat = explain_window(shipped, t_s[event], runs.phasors[event])
        inputs = ensemble.normalisation(ensemble.features(t_s[[event]], runs.phasors[[event]])).repeat(
            3, axis=0
        )
        inputs[1, :, heat.ranking[:20]] = inputs[2, :, rng.permutation(heat.ranking)[:20]] = 0
        logits = ensemble.outputs(inputs)[:, 0] * (1 if heat.unstable else -1)
        drops.append(logits[0] - logits[1:])
    hottest, random = np.transpose(drops)
    assert hottest.mean() > 3 * abs(random).mean()
