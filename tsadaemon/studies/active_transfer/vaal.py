"""Variational adversarial active learning: label the samples that look least like those already labelled.

A variational autoencoder codes a window x as z, and a discriminator D(z) gives the chance that it is
labelled. The autoencoder minimises |x − decoded(z)|² / 2 + KL(z) − ln D(z), and D its cross-entropy. The
samples with the lowest D are chosen.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from tsadaemon.arrays import Flags, Floats, Ints
from tsadaemon.learn.networks.layers import TimeConv, dense_head

_WIDTHS = (32, 64, 128)  # a quarter of the paper's
_LATENT = 100
_BATCH = 64  # of each kind


def _convolutions(widths: list[int]) -> Sequence[nn.Module]:
    """With a stride of 1, a transposed convolution is a convolution too."""
    return [layer for a, b in pairwise(widths) for layer in (nn.SiLU(), TimeConv(a, b, 3))][1:]


class Vaal:
    """An autoencoder tries to hide which of `pool` are labelled, and a discriminator to tell."""

    def __init__(self, pool: Floats, steps: int, seed: int) -> None:
        torch.manual_seed(seed)
        _, instants, channels = pool.shape
        self.pool, self.steps, self.rng = torch.from_numpy(pool), steps, np.random.default_rng(seed)
        flat = instants * _WIDTHS[-1]
        self.encoder = nn.Sequential(
            *_convolutions([channels, *_WIDTHS]), nn.SiLU(), nn.Flatten(), nn.Linear(flat, 2 * _LATENT)
        )
        self.decoder = nn.Sequential(
            nn.Linear(_LATENT, flat),
            nn.Unflatten(1, (instants, -1)),
            *_convolutions([*_WIDTHS[::-1], channels]),
        )
        self.discriminator = dense_head(_LATENT, (64, 64, 64, 64), 1)  # the logit of being labelled
        self.coder_optimiser = torch.optim.Adam(
            [*self.encoder.parameters(), *self.decoder.parameters()], 1e-3, fused=True
        )
        self.discriminator_optimiser = torch.optim.Adam(self.discriminator.parameters(), 5e-4, fused=True)

    def choose(self, labelled: Flags, count: int) -> Ints:
        """Learns on from where the last call stopped."""
        known, unknown = np.flatnonzero(labelled), np.flatnonzero(~labelled)
        for _ in range(self.steps):
            self._step(self.pool[np.r_[self.rng.choice(known, _BATCH), self.rng.choice(unknown, _BATCH)]])
        with torch.inference_mode():
            logits = self.discriminator(self.encoder(self.pool[unknown])[:, :_LATENT])[:, 0]
        return np.asarray(unknown[logits.numpy().argsort()[:count]])

    def _step(self, windows: Tensor) -> None:
        """The first half of `windows` is labelled."""
        mean, log_variance = self.encoder(windows).chunk(2, 1)
        log_variance = log_variance.clamp(-12, 4)
        rebuilt = self.decoder(mean + torch.randn_like(mean) * (log_variance / 2).exp())
        reconstruction = (rebuilt - windows).square().sum((1, 2)) / 2
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum(1) / 2
        adversarial = softplus(-self.discriminator(mean))[:, 0]
        _descend(self.coder_optimiser, (reconstruction + divergence + adversarial).mean())
        known, unknown = self.discriminator(mean.detach()).chunk(2)
        _descend(self.discriminator_optimiser, (softplus(-known) + softplus(unknown)).mean())


def _descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
