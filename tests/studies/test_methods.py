import colorsys

import numpy as np
import pytest
import torch

from tsadaemon.studies import fl_cnn
from tsadaemon.studies.active_transfer import selection
from tsadaemon.studies.active_transfer.vaal import Vaal
from tsadaemon.studies.common import scores
from tsadaemon.studies.common.faults import Samples
from tsadaemon.studies.common.training import parameters
from tsadaemon.studies.ddpm import diffusion, images, oversampling
from tsadaemon.studies.de_elm import elm, search
from tsadaemon.studies.stgcn.inputs import Packing, graphs
from tsadaemon.studies.stgcn.network import ChebyshevConv, GatedConv, Stgcn
from tsadaemon.studies.stgcn.sampling import scenarios
from tsadaemon.studies.stgcn.study import banded, no_miss_threshold


@pytest.fixture
def rng():
    torch.set_num_threads(1)
    return np.random.default_rng(0)


def test_scores_count_each_kind_of_error_and_a_missing_answer():
    result = scores.score(np.array([0.9, 0.2, np.nan, 0.7, 0.1]), np.array([True, True, True, False, False]))
    assert result == {"accuracy": 40, "interval": (5.27, 85.34), "missed": 2, "false_alarms": 1, "f1": 0.4}


def test_the_chance_of_a_difference_counts_only_disagreements():
    right = np.ones(1000, bool)
    assert scores.chance_of_difference(right, np.arange(1000) >= 5) == pytest.approx(2 / 2**5, abs=1e-3)
    assert scores.chance_of_difference(right, right) == 1


def test_the_fl_cnn_has_the_papers_size():
    assert parameters(fl_cnn.Network(146)) == 19_650


def test_the_elms_fitness_is_its_accuracy_with_each_sample_left_out(rng):
    x = rng.uniform(-1, 1, (150, 8)).astype(np.float32)
    samples, hidden = Samples(x, x[:, 0] * x[:, 1] > 0), elm.random_hidden(1, 8, rng)[0]
    left_out = [elm.Elm.fitted(hidden, samples[np.arange(150) != k])(x[k : k + 1])[0] for k in range(150)]
    right = scores.is_right(np.array(left_out), samples.unstable).sum()
    assert right - 1 < 150 * elm.fitness(hidden, samples) <= right < 150


@pytest.mark.parametrize("find", [search.differential_evolution, search.genetic, search.particle_swarm])
def test_each_search_finds_a_peak(find, rng):
    best = find(lambda x: -((x - 0.4) ** 2).sum(), rng.uniform(-1, 1, (30, 4)), 80, rng)
    assert best == pytest.approx([0.4] * 4, abs=0.05)


def test_backward_selection_takes_back_a_feature_that_it_dropped():
    merits = {(0, 1, 2, 3, 4): 1, (1, 2, 3, 4): 2, (2, 3, 4): 3, (3, 4): 4, (0, 3, 4): 5}
    assert search.floating_backward_selection(lambda kept: merits.get(tuple(kept), 0), 5) == [0, 3, 4]


def test_hues_run_from_red_to_violet():
    hues = torch.linspace(0, 1, 50)
    expected = [colorsys.hsv_to_rgb(0.75 * hue, 1, 1) for hue in hues.tolist()]
    assert np.allclose(images.coloured(hues), expected, atol=1e-5)


def test_the_diffusion_model_makes_both_of_two_kinds_of_image(rng):
    kinds = rng.uniform(0.1, 0.9, (2, 8, 8)).astype(np.float32)
    made = diffusion.generated(kinds[np.arange(256) % 2], 200, 200, 20)
    distances, which = oversampling.nearest(kinds, made, 1)
    assert np.median(distances) < 0.1 * np.linalg.norm(kinds[0] - kinds[1])
    assert 0.25 < which.mean() < 0.75


def test_adasyn_adds_samples_at_the_border_and_smote_throughout(rng):
    line = np.linspace(0, 1, 200, dtype=np.float32)
    samples = Samples(line[:, None, None], line > 0.5)
    border, throughout = oversampling.adasyn(samples, 200, rng), oversampling.smote(samples, 200, rng)
    assert border.min() > 0.5 and border.max() < 0.56
    assert throughout.min() > 0.5 and throughout.max() > 0.95


def test_vaal_and_diversity_choose_what_the_labels_do_not_cover(rng):
    pool = rng.normal(0, 0.1, (200, 2, 6)).astype(np.float32)
    pool[150:] += 2
    labelled = np.arange(200) < 100
    assert (Vaal(pool, 40, 0).choose(labelled, 20) >= 150).all()
    chosen = selection.by_diversity(pool)(None, labelled, 100)
    assert chosen[0] >= 150
    assert sorted(chosen) == list(range(100, 200))


def test_the_chebyshev_convolution_reaches_two_buses_and_no_farther(case39):
    torch.manual_seed(0)
    weights = torch.from_numpy(graphs(case39, scenarios(case39, 1, 0)))[:, 0]
    laplacian = Stgcn(Packing(case39, 2, 2)).laplacians(weights)
    assert torch.linalg.eigvalsh(laplacian).abs().max() == pytest.approx(1, abs=1e-4)
    x = torch.zeros(1, 1, 39, 1, requires_grad=True)
    ChebyshevConv(1, 1)(x, laplacian)[0, 0, case39.bus_index(34)].backward()
    assert case39.bus_numbers[x.grad.flatten() != 0].tolist() == [19, 20, 34]


def test_the_gated_convolution_is_causal_and_ends_on_the_last_instant():
    x = torch.randn(1, 5, 3, requires_grad=True)
    y = GatedConv(3, 3, halve=True)(x)
    reads = [
        torch.autograd.grad(y[0, k].sum(), x, retain_graph=True)[0][0].any(1).nonzero() for k in range(3)
    ]
    assert [instants.flatten().tolist() for instants in reads] == [[0], [1, 2], [3, 4]]


def test_the_no_miss_threshold_sends_every_would_be_miss_to_simulation():
    p_unstable, unstable = np.array([0.001, 0.02, 0.3, 0.6, 0.999]), np.array([0, 1, 0, 0, 1], bool)
    assert banded(p_unstable, unstable, 0.1)["missed"] == 1
    safe = banded(p_unstable, unstable, no_miss_threshold(p_unstable, unstable))
    assert (safe["missed"], safe["simulated_%"], safe["right_unaided_%"], safe["accuracy"]) == (
        0,
        60,
        40,
        100,
    )
