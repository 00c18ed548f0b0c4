"""Fitting a network to samples, and reading it."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn

from tsadaemon.arrays import Floats
from tsadaemon.assess.normalisation import Normalisation
from tsadaemon.learn.loop import Loss, Recipe, fit, predict
from tsadaemon.studies.common.faults import Samples

Classifier = Callable[[Floats], Floats]  # from inputs to the probability of instability
_Network = TypeVar("_Network", bound=nn.Module)

_SMALLEST_SCALE = 0.01
_STATISTICS_SAMPLE = 2000
_CACHED_BATCH = 128  # few enough windows for a layer's output to stay in the processor's cache


def adam(epochs: int, batch: int = 128, learning_rate: float = 3e-3) -> Recipe:
    """With an annealed rate, which learns faster than the constant one that four of the papers use."""
    return Recipe(epochs, batch, learning_rate, "adam")


def standardiser(windows: Floats) -> Normalisation:
    """To each channel's mean and spread in some training windows, with 0 for a missing value."""
    sample = windows[:: max(len(windows) // _STATISTICS_SAMPLE, 1)]
    mean, spread = np.nanmean(sample, (0, 1), float), np.nanstd(sample, (0, 1), float)
    return Normalisation(np.arange(len(mean)), mean, np.maximum(spread, _SMALLEST_SCALE))


def cross_entropy(outputs: Tensor, unstable: Tensor) -> Tensor:
    return nn.functional.binary_cross_entropy_with_logits(outputs[:, 0], unstable.float())


def trained(
    build: Callable[[], _Network], samples: Samples, recipe: Recipe, loss: Loss = cross_entropy, seed: int = 0
) -> _Network:
    network = seeded(build, seed)
    fit(network, samples.inputs, samples.unstable, loss, recipe, seed)
    return network


def seeded(build: Callable[[], _Network], seed: int = 0) -> _Network:
    torch.manual_seed(seed)
    return build()


def outputs_of(network: nn.Module, inputs: Floats) -> Floats:
    return predict(network, inputs, _CACHED_BATCH)


def classifier(network: nn.Module) -> Classifier:
    return lambda inputs: expit(outputs_of(network, inputs)[:, 0].astype(float))


def layer_outputs(network: nn.Module, layer: nn.Module, inputs: Floats) -> Floats:
    seen: list[Tensor] = []
    with layer.register_forward_hook(lambda _, __, output: seen.append(output)):
        outputs_of(network, inputs)
    return torch.cat(seen).cpu().numpy()


def parameters(network: nn.Module) -> int:
    return sum(weights.numel() for weights in network.parameters())
