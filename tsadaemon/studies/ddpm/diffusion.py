"""A denoising diffusion probabilistic model (DDPM) of hue images.

At step t an image x₀ has become x = √ᾱ x₀ + √(1 − ᾱ) ε, with ε Gaussian noise; `kept` is ᾱ. A network learns
x₀ from x and t. It works on hues and not on colours, so that every generated pixel is on the colour scale.
"""

import numpy as np
import torch
from torch import Tensor, nn

from tsadaemon.arrays import Floats
from tsadaemon.learn.loop import Recipe, fit
from tsadaemon.learn.networks.layers import dense_head
from tsadaemon.studies.common.training import seeded

_WIDTH, _BLOCKS = 256, 3
_PLAIN_PIXELS = 32  # an image with more pixels than this needs more noise to hide it


class Diffusion(nn.Module):
    """Learns to recover an image from any step of the chain that adds noise to it.

    It predicts the image and not the noise: these images lie near a surface of few dimensions, which a
    narrow network can hold, and noise does not.
    """

    def __init__(self, examples: Floats, steps: int) -> None:
        super().__init__()
        flat = torch.from_numpy(examples).flatten(1)
        self.shape, self.mean = examples.shape[1:], nn.Buffer(flat.mean(0))
        self.spread = float((flat - self.mean).std())
        # The cosine schedule, shifted towards noise: the share of the variance that is still the image's.
        angles = torch.arange(steps + 1) / (steps + 0.5) * torch.pi / 2
        noise_to_signal = (flat.shape[1] / _PLAIN_PIXELS) ** 0.5 * angles.tan()
        self.kept = nn.Buffer(1 / (1 + noise_to_signal**2))
        self.entry, self.step = nn.Linear(flat.shape[1], _WIDTH), dense_head(1, (_WIDTH,), 2 * _WIDTH)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(_WIDTH), dense_head(_WIDTH, (_WIDTH,), _WIDTH)) for _ in range(_BLOCKS)
        )
        self.exit = nn.Linear(_WIDTH, flat.shape[1])

    def denoised(self, noisy: Tensor, step: Tensor) -> Tensor:
        gain, shift = self.step(4 * step / len(self.kept) - 2).chunk(2, -1)
        x = self.entry(noisy) * (1 + gain)
        for block in self.blocks:
            x = x + block(x + shift)
        result: Tensor = self.exit(x)
        return result

    def forward(self, images: Tensor) -> Tensor:
        """Each image as recovered from a random step."""
        clean = (images.flatten(1) - self.mean) / self.spread
        step = torch.randint(1, len(self.kept), (len(clean), 1), device=clean.device)
        noisy = self.kept[step].sqrt() * clean + (1 - self.kept[step]).sqrt() * torch.randn_like(clean)
        return self._as_images(self.denoised(noisy, step))

    @torch.inference_mode()
    def sample(self, count: int) -> Floats:
        """Walks the chain back from pure noise, drawing each step from its posterior."""
        x = torch.randn(count, len(self.mean))
        for step in range(len(self.kept) - 1, 0, -1):
            now, before = self.kept[step], self.kept[step - 1]
            added = 1 - now / before
            clean = self.denoised(x, torch.full((1, 1), step))
            x = clean * (before.sqrt() * added / (1 - now)) + x * (
                (1 - added).sqrt() * (1 - before) / (1 - now)
            )
            x += torch.randn_like(x) * (added * (1 - before) / (1 - now)).sqrt()
        return self._as_images(x).clamp(0, 1).numpy()

    def _as_images(self, flat: Tensor) -> Tensor:
        return (flat * self.spread + self.mean).reshape(-1, *self.shape)


def generated(examples: Floats, count: int, epochs: int, steps: int) -> Floats:
    """New images like `examples`, from a chain of `steps`."""
    model = seeded(lambda: Diffusion(examples, steps))
    fit(model, examples, examples, nn.functional.mse_loss, Recipe(epochs, 256, 1.5e-3), 0)
    return np.concatenate([model.sample(min(256, count - first)) for first in range(0, count, 256)])
