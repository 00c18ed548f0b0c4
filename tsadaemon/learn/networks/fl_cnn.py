"""The FL-CNN: grouped convolutions with kernels of several sizes, a channel shuffle, and the focal loss.

The loss is −α (1 − p)^γ ln p, where p is the probability given to the true class.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from tsadaemon.learn.networks.layers import TimeConv, dense_head


class MultiSizeConv(nn.Module):
    """One group of channels for each kernel size, shuffled so that the next layer's groups see them all."""

    def __init__(self, inputs: int, outputs: int, sizes: Sequence[int], stride: int, norm: bool) -> None:
        super().__init__()
        self.shares = [len(share) for share in torch.arange(inputs).tensor_split(len(sizes))]
        self.groups = nn.ModuleList(
            TimeConv(share, outputs // len(sizes), size, stride)
            for share, size in zip(self.shares, sizes, strict=True)
        )
        self.norm = nn.BatchNorm1d(outputs) if norm else nn.Identity()
        self.activation = nn.SiLU()

    def forward(self, x: Tensor) -> Tensor:
        parts = [group(share) for group, share in zip(self.groups, x.split(self.shares, -1), strict=True)]
        shuffled = torch.stack(parts, -1).flatten(2)
        result: Tensor = self.activation(self.norm(shuffled.flatten(0, 1)).view_as(shuffled))
        return result


class FlCnn(nn.Module):
    """The paper's by default. `stem` first mixes all channels into that many; `hidden` deepens the head."""

    def __init__(
        self,
        channels: int,
        widths: Sequence[int] = (32, 32, 32, 32),
        sizes: Sequence[int] = (3, 5, 7, 9),
        stride: int = 2,
        norm: bool = True,
        stem: int | None = None,
        hidden: Sequence[int] = (),
        outputs: int = 1,
    ) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Linear(channels, stem), nn.SiLU()) if stem else nn.Sequential()
        self.layers = nn.Sequential(
            *(
                MultiSizeConv(inputs, width, sizes, stride, norm)
                for inputs, width in zip([stem or channels, *widths], widths, strict=False)
            )
        )
        self.head = dense_head(widths[-1], hidden, outputs)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.head(self.layers(self.stem(x)).amax(1))
        return result


def focal_loss(logits: Tensor, unstable: Tensor, alpha: float = 0.5, gamma: float = 2.0) -> Tensor:
    """For each event. `alpha` is the unstable class's weight; `gamma` fades out what is already right."""
    log_p_right = nn.functional.logsigmoid(torch.where(unstable, logits, -logits))
    p_wrong = -torch.expm1(log_p_right)
    return -torch.where(unstable, alpha, 1 - alpha) * p_wrong**gamma * log_p_right
