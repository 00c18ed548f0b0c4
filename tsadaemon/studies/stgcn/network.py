"""The spatio-temporal graph convolutional network (STGCN).

A graph convolution is Σ Tₖ(L) X Θₖ, over the first three Chebyshev polynomials Tₖ of the network's scaled
Laplacian L. Each stands between two gated convolutions over time. Values are [event, instant, bus, channel].
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from tsadaemon.learn.networks.layers import dense_head
from tsadaemon.studies.common.baselines import Recurrent
from tsadaemon.studies.stgcn.inputs import QUANTITIES, STAGES, Packing

_WIDTH, _POOLED, _VOTE = 16, 16, 16
_CHEBYSHEV_TERMS = 3


class GatedConv(nn.Module):
    """A causal convolution over pairs of instants into a gated linear unit, with a residual connection.

    With `halve` the pairs do not overlap, and half as many instants come out.
    """

    def __init__(self, inputs: int, outputs: int, halve: bool) -> None:
        super().__init__()
        self.stride = 1 + halve
        self.now, self.before = nn.Linear(inputs, 2 * outputs), nn.Linear(inputs, 2 * outputs, bias=False)
        self.residual = inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        padded = torch.cat([x[:, :1], x], 1)
        first = (x.shape[1] - 1) % self.stride
        now, before = x[:, first :: self.stride], padded[:, first : -1 : self.stride]
        gated = nn.functional.glu(self.now(now) + self.before(before))
        return gated + now if self.residual else gated


class BusLstm(nn.Module):
    """In place of `GatedConv`: one LSTM, run at every bus."""

    def __init__(self, inputs: int, outputs: int, halve: bool) -> None:
        super().__init__()
        self.stride, self.lstm = 1 + halve, Recurrent(nn.LSTM, inputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        events, instants, buses, _ = x.shape
        outputs: Tensor = self.lstm(x.transpose(1, 2).flatten(0, 1)).unflatten(0, (events, buses))
        return outputs.transpose(1, 2)[:, (instants - 1) % self.stride :: self.stride]


Temporal = Callable[[int, int, bool], nn.Module]


class ChebyshevConv(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.mix = nn.Linear(_CHEBYSHEV_TERMS * inputs, outputs)

    def forward(self, x: Tensor, laplacian: Tensor) -> Tensor:
        terms = [x.transpose(1, 2).flatten(2)]
        terms.append(laplacian @ terms[0])
        while len(terms) < _CHEBYSHEV_TERMS:
            terms.append(2 * (laplacian @ terms[-1]) - terms[-2])
        by_instant = torch.cat([term.unflatten(2, (x.shape[1], -1)) for term in terms], -1)
        result: Tensor = self.mix(by_instant).transpose(1, 2)
        return result


class Block(nn.Module):
    """Time, space, time. Its normalisation has a gain and an offset for each bus."""

    def __init__(self, inputs: int, buses: int, temporal: Temporal) -> None:
        super().__init__()
        self.first, self.second = temporal(inputs, _WIDTH, True), temporal(_WIDTH, _WIDTH, False)
        self.spatial, self.norm = ChebyshevConv(_WIDTH, _WIDTH), nn.LayerNorm([buses, _WIDTH])

    def forward(self, x: Tensor, laplacian: Tensor) -> Tensor:
        x = self.first(x)
        result: Tensor = self.norm(self.second((x + self.spatial(x, laplacian)).relu()))
        return result


class Snapshot(nn.Module):
    """A block for a single instant, which has only space."""

    def __init__(self, buses: int) -> None:
        super().__init__()
        self.spatial, self.norm = ChebyshevConv(QUANTITIES, _WIDTH), nn.LayerNorm([buses, _WIDTH])

    def forward(self, x: Tensor, laplacian: Tensor) -> Tensor:
        result: Tensor = self.norm(self.spatial(x, laplacian).relu())
        return result


class Stage(nn.Module):
    """Blocks over one network, and the pooling of all buses into a few numbers."""

    def __init__(self, blocks: list[nn.Module], instants_left: int, second_order: bool) -> None:
        super().__init__()
        self.blocks, self.second_order = nn.ModuleList(blocks), second_order
        self.bilinear_map = nn.Linear(instants_left * _WIDTH, _POOLED)
        self.vote = nn.Sequential(nn.Dropout(0.1), nn.Linear(_POOLED ** (1 + second_order), _VOTE), nn.SiLU())

    def forward(self, x: Tensor, laplacian: Tensor) -> Tensor:
        for block in self.blocks:
            x = block(x, laplacian)
        by_bus = self.bilinear_map(x.transpose(1, 2).flatten(2))
        pooled = (by_bus.mT @ by_bus).flatten(1) / by_bus.shape[1] if self.second_order else by_bus.mean(1)
        result: Tensor = self.vote(pooled)
        return result


class Stgcn(nn.Module):
    def __init__(
        self, packing: Packing, blocks: int = 2, second_order: bool = True, temporal: Temporal = GatedConv
    ) -> None:
        super().__init__()
        self.packing, self.buses = packing, len(packing.case.bus_numbers)
        self.ends = nn.Buffer(torch.from_numpy(packing.case.ends.T.copy()), persistent=False)
        self.stages = nn.ModuleList([Stage([Snapshot(self.buses)], 1, second_order)])
        for instants in (packing.during, packing.after):
            layers: list[nn.Module] = [
                Block(_WIDTH if k else QUANTITIES, self.buses, temporal) for k in range(blocks)
            ]
            self.stages.append(Stage(layers, -(-instants // 2**blocks), second_order))
        self.head = dense_head(STAGES * _VOTE, (32,), 1)

    def forward(self, packed: Tensor) -> Tensor:
        packing = self.packing
        window = packed[:, : packing.window_size].unflatten(1, (packing.instants, self.buses, QUANTITIES))
        laplacians = self.laplacians(packed[:, packing.window_size :].unflatten(1, (STAGES, -1))).unbind(1)
        parts = zip(self.stages, window.split([1, packing.during, packing.after], 1), laplacians, strict=True)
        result: Tensor = self.head(torch.cat([stage(x, laplacian) for stage, x, laplacian in parts], 1))
        return result

    def laplacians(self, weights: Tensor) -> Tensor:
        """The normalised Laplacians, less the identity. Their eigenvalues then lie between -1 and 1."""
        branches, own = weights.split([self.ends.shape[1], self.buses], -1)
        adjacency = torch.diag_embed(own)
        adjacency[..., self.ends[0], self.ends[1]] = adjacency[..., self.ends[1], self.ends[0]] = branches
        scale = (adjacency.sum(-1) + 1e-6).rsqrt()
        return -scale[..., None] * adjacency * scale[..., None, :]


def gated_cnn(instants: int, channels: int, width: int = 64) -> nn.Module:
    """The temporal layers alone, over all buses' quantities at once."""
    layers = [GatedConv(width if k else channels, width, k % 2 == 0) for k in range(4)]
    return nn.Sequential(*layers, nn.Flatten(), dense_head(-(-instants // 4) * width, (32,), 1))
