"""The two networks at the sizes that a bundle uses: their loss, their weights file and their ONNX graph."""

import io
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from tsadaemon.assess.ensemble import INPUT
from tsadaemon.learn.networks.fl_cnn import FlCnn, focal_loss
from tsadaemon.learn.networks.tcn_gru import TcnGru

_MARGIN_UNIT = 0.05


class NetworkPair(nn.Module):
    """Gives [event, 4]: the FL-CNN's logit and margin, then the TCN-GRU's. They share no weights."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.fl_cnn = FlCnn(channels, (256, 256), (1, 3, 5, 3), stem=192, hidden=(192,), outputs=2)
        self.tcn_gru = TcnGru(
            channels, (128, 128), size=2, memory=96, dropout=0, norm=False, stem=128, hidden=(128,), outputs=2
        )

    @classmethod
    def loaded(cls, path: Path) -> "NetworkPair":
        with np.load(path) as arrays:
            weights = {name: torch.tensor(arrays[name]) for name in arrays}
        pair = cls(weights["fl_cnn.stem.0.weight"].shape[1])
        pair.load_state_dict(weights)
        return pair.eval()

    @property
    def stems(self) -> list[nn.Linear]:
        return [layer for layer in (*self.fl_cnn.stem, *self.tcn_gru.stem) if isinstance(layer, nn.Linear)]

    @property
    def losses(self) -> dict[nn.Module, Callable[[Tensor, Tensor], Tensor]]:
        """Each network's, of its outputs and the true margin. Only the FL-CNN's is focal."""
        return {self.tcn_gru: partial(_loss, gamma=0.0), self.fl_cnn: partial(_loss, gamma=1.0)}

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.fl_cnn(x), self.tcn_gru(x)], 1)

    def save(self, path: Path) -> None:
        """In half precision, to which the weights in memory are rounded too."""
        weights = {name: value.half() if value.ndim else value for name, value in self.state_dict().items()}
        self.load_state_dict(weights)
        np.savez(path, **{name: value.numpy() for name, value in weights.items()})

    def to_onnx(self, instants: int) -> bytes:
        example, graph = torch.zeros(1, instants, self.stems[0].in_features), io.BytesIO()
        with warnings.catch_warnings():
            # The tracing exporter is deprecated, but takes only a fraction of a second.
            warnings.simplefilter("ignore")
            torch.onnx.export(
                self.eval(),
                (example,),
                graph,  # type: ignore[arg-type]
                input_names=[INPUT],
                dynamic_axes={INPUT: {0: "event"}},
                dynamo=False,
            )
        return graph.getvalue()


def _loss(outputs: Tensor, margin: Tensor, gamma: float) -> Tensor:
    """A network learns the label, and how far from the limit the fault is."""
    label = focal_loss(outputs[:, 0], margin > 0, gamma=gamma).mean()
    return 2 * label + nn.functional.smooth_l1_loss(
        outputs[:, 1], torch.asinh(margin / _MARGIN_UNIT), beta=0.1
    )
