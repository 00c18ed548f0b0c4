"""The TCN-GRU: residual blocks of causal, dilated convolutions, then a GRU and a dense classifier."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn.utils.parametrizations import weight_norm

from tsadaemon.learn.networks.layers import TimeConv, dense_head


class ResidualBlock(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, size: int, dilation: int, dropout: float, norm: bool
    ) -> None:
        super().__init__()
        self.branch = nn.Sequential()
        for width in (inputs, outputs):
            conv = TimeConv(width, outputs, size, dilation=dilation, causal=True)
            if norm:
                weight_norm(conv.taps)
            self.branch.extend([conv, nn.ReLU(), nn.Dropout(dropout)])
        self.shortcut = nn.Identity() if inputs == outputs else nn.Linear(inputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.shortcut(x) + self.branch(x)
        return result


class TcnGru(nn.Module):
    """A block for each of `widths`, the dilation doubling. `stem` first mixes channels into that many."""

    def __init__(
        self,
        channels: int,
        widths: Sequence[int] = (64, 64),
        size: int = 3,
        memory: int = 64,
        dropout: float = 0.1,
        norm: bool = True,
        stem: int | None = None,
        hidden: Sequence[int] = (32,),
        outputs: int = 1,
    ) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Linear(channels, stem)) if stem else nn.Sequential()
        sizes = zip([stem or channels, *widths], widths, strict=False)
        self.blocks = nn.Sequential(
            *(ResidualBlock(a, b, size, 2**level, dropout, norm) for level, (a, b) in enumerate(sizes))
        )
        self.gru = nn.GRU(widths[-1], memory, batch_first=True)
        self.head = dense_head(memory, hidden, outputs)

    def forward(self, x: Tensor) -> Tensor:
        _, last = self.gru(self.blocks(self.stem(x)))
        result: Tensor = self.head(last[0])
        return result
