"""Layers that both networks use, on [event, instant, channel]."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


class TimeConv(nn.Module):
    """A convolution along the instants, as one matrix product, which on short windows beats `nn.Conv1d`."""

    def __init__(
        self, inputs: int, outputs: int, size: int, stride: int = 1, dilation: int = 1, causal: bool = False
    ) -> None:
        super().__init__()
        self.size, self.stride, self.dilation = size, stride, dilation
        reach = dilation * (size - 1)
        self.padding = (reach, 0) if causal else (reach // 2, reach - reach // 2)
        self.taps = nn.Linear(size * inputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        if torch.onnx.is_in_onnx_export():  # onnxruntime is faster with one operator than with several
            weight = self.taps.weight.unflatten(1, (self.size, -1)).transpose(1, 2)
            padded = nn.functional.pad(x.transpose(1, 2), self.padding)
            return torch.conv1d(padded, weight, self.taps.bias, self.stride, 0, self.dilation).transpose(1, 2)
        instants = x.shape[1]
        padded = nn.functional.pad(x, (0, 0, *self.padding))
        starts = range(0, self.size * self.dilation, self.dilation)
        result: Tensor = self.taps(torch.cat([padded[:, k : k + instants : self.stride] for k in starts], -1))
        return result


def dense_head(inputs: int, hidden: Sequence[int], outputs: int) -> nn.Sequential:
    widths = [inputs, *hidden]
    layers = [layer for a, b in pairwise(widths) for layer in (nn.Linear(a, b), nn.SiLU())]
    return nn.Sequential(*layers, nn.Linear(widths[-1], outputs))
