"""The usual methods that the papers measure themselves against. All take [event, instant, channel]."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from torch import Tensor, nn

from tsadaemon.arrays import Floats
from tsadaemon.learn.loop import Recipe, fit
from tsadaemon.learn.networks.layers import TimeConv, dense_head
from tsadaemon.studies.common.faults import Samples
from tsadaemon.studies.common.training import Classifier, outputs_of, seeded, trained

_SHALLOW_INPUTS = 800  # neighbouring instants are nearly alike, and a tree's cost grows with each

SHALLOW: dict[str, Callable[[], Any]] = {
    "logistic regression": lambda: LogisticRegression(max_iter=300),
    "decision tree": lambda: DecisionTreeClassifier(random_state=0),
    "random forest": lambda: RandomForestClassifier(60, random_state=0),
    "boosted trees": lambda: HistGradientBoostingClassifier(max_depth=10, max_bins=63, random_state=0),
    # The dropped components hold a ten-thousandth of the variance, so the kernel barely changes.
    "SVM": lambda: make_pipeline(PCA(0.9999, svd_solver="covariance_eigh"), SVC(C=10)),
}


def shallow(name: str, samples: Samples) -> Classifier:
    """Fitted to evenly spaced instants, the last among them. It answers 0 or 1."""
    _, instants, channels = samples.inputs.shape
    step = -(-instants // max(_SHALLOW_INPUTS // channels, 1))

    def flat(windows: Floats) -> Floats:
        return windows[:, ::-step].reshape(len(windows), -1).astype(np.float32)

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = SHALLOW[name]().fit(flat(samples.inputs), samples.unstable)
    return lambda windows: model.predict(flat(windows)).astype(float)


def mlp(inputs: int, hidden: Sequence[int]) -> nn.Module:
    return nn.Sequential(nn.Flatten(), dense_head(inputs, hidden, 1))


def cnn(instants: int, channels: int, width: int = 64) -> nn.Module:
    """Two convolutions over time, each halving it, and two dense layers."""
    layers = [TimeConv(channels, width, 3, 2), nn.ReLU(), TimeConv(width, width, 3, 2), nn.ReLU()]
    return nn.Sequential(*layers, mlp(-(-instants // 4) * width, (width,)))


class Recurrent(nn.Module):
    """A recurrent layer's outputs at every instant, without its state."""

    def __init__(self, kind: type[nn.GRU | nn.LSTM], inputs: int, width: int) -> None:
        super().__init__()
        self.layer = kind(inputs, width, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        outputs: Tensor = self.layer(x)[0]
        return outputs


class LastInstant(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x[:, -1]


def recurrent(kind: type[nn.GRU | nn.LSTM], channels: int, width: int = 64) -> nn.Module:
    return nn.Sequential(Recurrent(kind, channels, width), LastInstant(), dense_head(width, (32,), 1))


def _autoencoder(inputs: int, code: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, code), nn.SiLU(), nn.Linear(code, inputs))


def stacked_autoencoder(
    samples: Samples, hidden: Sequence[int], pretraining: Recipe, tuning: Recipe
) -> nn.Module:
    """Each layer first learns to reconstruct its input; then all learn the labels together."""
    codes, encoders = samples.inputs.reshape(len(samples), -1), []
    for a, b in pairwise([codes.shape[1], *hidden]):
        pair = seeded(partial(_autoencoder, a, b))
        fit(pair, codes, codes, nn.functional.mse_loss, pretraining, 0)
        encoders.append(pair[:2])
        codes = outputs_of(encoders[-1], codes)
    return trained(lambda: nn.Sequential(nn.Flatten(), *encoders, nn.Linear(hidden[-1], 1)), samples, tuning)
