"""A window as an image: one row a quantity, one column an instant, and the value as the hue."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from tsadaemon.arrays import Floats
from tsadaemon.learn.networks.layers import dense_head
from tsadaemon.studies.common.signals import Signals

FRAMES = 32
GROUPS = {"V": 39, "angle": 9, "P": 10, "speed": 10}
_VIOLET = 0.75  # the hue of the highest value, as a share of the colour circle; the lowest is red
_FLAT = 1e-6

Scaling = Callable[[Floats], Floats]  # from windows to hues, which run from 0 to 1


def describe(signals: Signals) -> Floats:
    """Rotor angles are against the last machine, which stands for the rest of the continent."""
    angle = signals.rotor_angle[..., :-1] - signals.rotor_angle[..., -1:]
    return np.concatenate([abs(signals.voltage), angle, signals.machine_power.real, signals.speed], -1)


def _between(windows: Floats, low: Floats, high: Floats) -> Floats:
    """A missing value takes the middle."""
    return (
        np.nan_to_num((windows - low) / np.maximum(high - low, _FLAT), nan=0.5).clip(0, 1).astype(np.float32)
    )


def by_own_range(windows: Floats) -> Floats:
    """As the paper writes it: every row of every image spans all hues, however little it moved."""
    return _between(windows, windows.min(1, keepdims=True), windows.max(1, keepdims=True))


def by_training_range(training: Floats) -> Scaling:
    """One scale a row for all images, which keeps the size of a swing."""
    low, high = np.nanquantile(training[:: max(len(training) // 2000, 1)], (0.001, 0.999), axis=(0, 1))
    return lambda windows: _between(windows, low.astype(np.float32), high.astype(np.float32))


def coloured(hues: Tensor) -> Tensor:
    """[..., RGB] at full saturation and brightness."""
    sixths = hues * (6 * _VIOLET)
    return torch.stack([(sixths - 3).abs() - 1, 2 - (sixths - 2).abs(), 2 - (sixths - 4).abs()], -1).clamp(
        0, 1
    )


class Colour(nn.Module):
    def forward(self, hues: Tensor) -> Tensor:
        return coloured(hues)


class Grey(nn.Module):
    def forward(self, hues: Tensor) -> Tensor:
        return torch.stack([hues] * 3, -1)


class _Stage(nn.Module):
    """A convolution and a pooling, on [event, instant, row, map]."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, padding=1),
            nn.MaxPool2d(2, ceil_mode=True),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
        )

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.layers(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return result


class ImageCnn(nn.Module):
    """Three convolutions, three poolings and two dense layers, on [event, instant, row] hues."""

    def __init__(self, painter: type[nn.Module] = Colour) -> None:
        super().__init__()
        self.paint = painter()
        self.stages = nn.Sequential(_Stage(3, 16), _Stage(16, 16), _Stage(16, 32))
        cells = -(-FRAMES // 8) * -(-sum(GROUPS.values()) // 8)
        self.head = nn.Sequential(nn.Flatten(), *dense_head(cells * 32, (64,), 1))

    def forward(self, hues: Tensor) -> Tensor:
        result: Tensor = self.head(self.stages(self.paint(hues)))
        return result
