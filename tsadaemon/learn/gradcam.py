"""Guided Grad-CAM: which channels, at which instants, drove the FL-CNN's answer y.

The map is Σ ReLU(α A) over a layer's activations A, with α the mean of ∂y/∂A, times the guided gradient of y
at the inputs.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from tsadaemon.arrays import Flags, Floats, Phasors
from tsadaemon.assess.bundle import WEIGHTS, Bundle, reading
from tsadaemon.assess.features import Channel
from tsadaemon.learn.networks.pair import NetworkPair


@dataclass(frozen=True)
class HeatMap:
    channels: list[Channel]  # each with `element`, `quantity` and `buses`
    instants_s: Floats  # after clearing
    values: Floats  # [instant, channel], from 0 to 1
    unstable: bool  # the answer that is explained

    @property
    def ranking(self) -> list[int]:
        """The channels' indices, hottest first."""
        return list(np.argsort(-self.values.sum(axis=0), kind="stable").tolist())


def explain_window(bundle: Bundle, t_s: Floats, phasors_pu: Phasors) -> HeatMap:
    """For the window that `bundle.ensemble.score` takes."""
    with reading(bundle.folder, WEIGHTS) as path:
        network = NetworkPair.loaded(path).fl_cnn
    ensemble = bundle.ensemble
    features = ensemble.features(t_s[None], phasors_pu[None])
    unstable = ensemble.probabilities(features)[:, 0] >= 0.5
    inputs = ensemble.normalisation(features)
    heat = guided_grad_cam(network, network.layers[0], inputs, unstable)[0]
    # Guided back-propagation lights up what is striking, whichever class it speaks for: for a stable fault,
    # the machine that nearly slipped. So a channel stays only if the true gradient has it support the answer.
    x = torch.tensor(inputs, requires_grad=True)
    (gradient,) = torch.autograd.grad(_class_score(network, x, unstable), x)
    heat *= (gradient.numpy() * inputs)[0].sum(axis=0) > 0
    channels = ensemble.input_channels(features[0])
    return HeatMap(channels, ensemble.features.instants_s, heat / (heat.max() or 1), bool(unstable[0]))


def grad_cam(network: nn.Module, layer: nn.Module, inputs: Floats, unstable: Flags | None = None) -> Floats:
    """[event, instant]: when `layer` saw evidence for the class, by default the network's answer."""
    seen: list[Tensor] = []
    with layer.register_forward_hook(lambda _layer, _inputs, output: seen.append(output)):
        score = _class_score(network, torch.tensor(inputs, requires_grad=True), unstable)
    (gradient,) = torch.autograd.grad(score, seen[0])
    # Each map is cut off at zero by itself, as in the paper, so that one does not cancel another.
    maps = (gradient.mean(1, keepdim=True) * seen[0].detach()).relu().sum(2)
    return nn.functional.interpolate(maps[:, None], inputs.shape[1], mode="linear")[:, 0].numpy()


def guided_grad_cam(
    network: nn.Module, layer: nn.Module, inputs: Floats, unstable: Flags | None = None
) -> Floats:
    """[event, instant, channel]: guided back-propagation, weighted by `grad_cam`.

    The gradient is multiplied by the input, since a channel at its usual value is evidence of nothing.
    """
    x = torch.tensor(inputs, requires_grad=True)
    hooks = [
        module.register_full_backward_hook(lambda _module, gradients, _outputs: (gradients[0].relu(),))
        for module in network.modules()
        if isinstance(module, nn.SiLU | nn.ReLU)
    ]
    try:
        (guided,) = torch.autograd.grad(_class_score(network, x, unstable), x)
    finally:
        for hook in hooks:
            hook.remove()
    evidence: Floats = (guided * x.detach()).relu().numpy()
    return evidence * grad_cam(network, layer, inputs, unstable)[..., None]


def _class_score(network: nn.Module, x: Tensor, unstable: Flags | None) -> Tensor:
    logits = network.eval()(x)[:, 0]
    return torch.where(logits > 0 if unstable is None else torch.from_numpy(unstable), logits, -logits).sum()
