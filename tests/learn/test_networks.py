import numpy as np
import pytest
import torch
from torch import nn

from tsadaemon.learn.loop import Recipe, fit, predict
from tsadaemon.learn.networks import FlCnn, TcnGru, focal_loss
from tsadaemon.learn.networks.fl_cnn import MultiSizeConv
from tsadaemon.learn.networks.layers import TimeConv


@pytest.fixture(autouse=True)
def seeded():
    torch.set_num_threads(1)
    torch.manual_seed(0)


@pytest.mark.parametrize(("size", "stride", "dilation"), [(1, 1, 1), (5, 2, 1), (9, 2, 1), (3, 1, 2)])
@pytest.mark.parametrize("instants", [1, 4, 7])
def test_the_matrix_product_is_a_convolution(size, stride, dilation, instants):
    layer, x = TimeConv(3, 5, size, stride, dilation), torch.randn(2, instants, 3)
    weight = layer.taps.weight.view(5, size, 3).transpose(1, 2)
    expected = torch.conv1d(x.mT, weight, layer.taps.bias, stride, dilation * (size // 2), dilation).mT
    assert torch.allclose(layer(x), expected, atol=1e-5)


def test_the_tcn_never_looks_ahead():
    blocks, x = TcnGru(3).eval().blocks, torch.randn(1, 8, 3)
    changed = (blocks(x) != blocks(x + (torch.arange(8) == 5)[:, None])).any(2)[0]
    assert changed.tolist() == [False] * 5 + [True] * 3


def test_the_shuffle_deals_each_group_to_every_group_of_the_next_layer():
    layer, x = MultiSizeConv(8, 16, (3, 5, 7, 9), 1, norm=False), torch.randn(1, 6, 8)
    changed = (layer(x) != layer(x + (torch.arange(8) == 0))).any(1)[0]
    assert changed.nonzero().flatten().tolist() == [0, 4, 8, 12]


def test_the_focal_loss_is_cross_entropy_that_fades_out_easy_examples():
    logits, unstable = torch.tensor([3.0, -1.0, 0.5, -200.0]), torch.tensor([True, True, False, True])
    entropy = nn.functional.binary_cross_entropy_with_logits(logits, unstable.float(), reduction="none")
    p_wrong = (unstable.float() - logits.sigmoid()).abs()
    assert torch.allclose(focal_loss(logits, unstable, gamma=0), entropy / 2)
    expected = torch.tensor([0.75, 0.75, 0.25, 0.75]) * p_wrong**2 * entropy
    assert torch.allclose(focal_loss(logits, unstable, alpha=0.75), expected)


@pytest.mark.parametrize(("build", "optimiser"), [(FlCnn, "adam"), (TcnGru, "muon")])
def test_an_interrupted_fit_resumes_to_the_same_weights(tmp_path, build, optimiser):
    inputs = np.random.default_rng(0).standard_normal((1024, 4, 8), np.float32)
    rising = inputs[:, 3, 0] > inputs[:, 0, 0]

    def trained(**options):
        torch.manual_seed(0)
        network, recipe = build(8), Recipe(3, 64, 1e-2, optimiser)
        fit(network, inputs, rising, lambda out, y: focal_loss(out[:, 0], y).mean(), recipe, 1, **options)
        return predict(network, inputs)[:, 0]

    def interrupt(step, loss):
        if step == 20:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained(checkpoint=tmp_path / "state.npz", on_step=interrupt)
    epochs = []
    resumed = trained(checkpoint=tmp_path / "state.npz", on_epoch=epochs.append)
    assert epochs == [2, 3]
    assert np.array_equal(resumed, trained())
    assert np.mean((resumed > 0) == rising) > 0.85
