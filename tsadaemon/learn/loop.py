"""The training loop: seeded, resumable, and in bfloat16 where the hardware has it."""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from tsadaemon.arrays import Array, Floats
from tsadaemon.files import write_atomically
from tsadaemon.learn.muon import Muon

_WARM_UP_SHARE = 0.03
_SMALLEST_MATRIX = 8  # Muon is for hidden layers; an output layer is left to Adam

Loss = Callable[[Tensor, Tensor], Tensor]  # of a batch's outputs and targets


@dataclass(frozen=True)
class Recipe:
    epochs: int
    batch: int = 512
    learning_rate: float = 3e-3
    optimiser: Literal["muon", "adam", "sgd"] = "muon"
    weight_decay: float = 0.0
    anneal: bool = True  # warm up, then fall in a straight line to nothing
    bfloat16: bool = True

    def steps(self, examples: int) -> int:
        return self.epochs * max(examples // self.batch, 1)


def fit(
    network: nn.Module,
    inputs: Array,
    targets: Array,
    loss: Loss | Mapping[nn.Module, Loss],
    recipe: Recipe,
    seed: int,
    checkpoint: Path | None = None,
    on_step: Callable[[int, float], None] = lambda step, loss: None,
    on_epoch: Callable[[int], None] = lambda epoch: None,
) -> None:
    """Train `network` in place. With `checkpoint`, carry on from the last epoch that was saved there.

    Parts of it that share no weights and draw no random numbers may each be given a `loss`. They then take
    their steps on a thread each, which changes no result.
    """
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    half = recipe.bfloat16 and _has_bfloat16(device)
    precision = torch.bfloat16 if half else torch.float32
    losses = loss if isinstance(loss, Mapping) else {network: loss}
    network.to(device)
    optimisers = {part: _optimisers(part, recipe, precision) for part in losses}
    every_optimiser = list(chain(*optimisers.values()))

    def step_of(part: nn.Module, x: Tensor, y: Tensor, learning_rate: float) -> float:
        # The cache of cast weights is shared by all threads, and a race to clear it changes the rounding.
        with torch.autocast(device.type, torch.bfloat16, enabled=half, cache_enabled=False):
            outputs = part(x)
        value = losses[part](outputs.float(), y)
        part.zero_grad()
        value.backward()
        for optimiser in optimisers[part]:
            optimiser.param_groups[0]["lr"] = learning_rate
            optimiser.step()
        return value.item()

    total, (first, *others) = recipe.steps(len(inputs)), losses
    done = _restore(checkpoint, network, every_optimiser) if checkpoint and checkpoint.exists() else 0
    with ThreadPoolExecutor(len(losses)) as pool:
        for epoch in range(done, recipe.epochs):
            network.train()
            rng = np.random.default_rng([seed, epoch])
            torch.manual_seed(rng.integers(2**62))
            batches = np.array_split(rng.permutation(len(inputs)), total // recipe.epochs)
            for step, rows in enumerate(batches, epoch * len(batches)):
                # Equal sizes, because the CPU's matrix kernels are compiled for each shape.
                rows = rows[: recipe.batch]
                x = torch.from_numpy(inputs[rows]).to(device, precision)
                y = torch.from_numpy(targets[rows]).to(device)
                share = min((step + 1) / math.ceil(_WARM_UP_SHARE * total), 1 - step / total)
                rate = recipe.learning_rate * (share if recipe.anneal else 1)
                stepping = [pool.submit(step_of, part, x, y, rate) for part in others]
                on_step(step + 1, step_of(first, x, y, rate) + sum(one.result() for one in stepping))
            if checkpoint:
                _save(checkpoint, network, every_optimiser, epoch + 1)
            on_epoch(epoch + 1)
    network.cpu().eval()


def predict(network: nn.Module, inputs: Array, batch: int = 512) -> Floats:
    network.eval()
    device = next(network.parameters()).device
    with torch.inference_mode():
        batches = torch.from_numpy(inputs).split(batch)
        return torch.cat([network(x.to(device, torch.float32)) for x in batches]).cpu().numpy()


def _has_bfloat16(device: torch.device) -> bool:
    """Without the instructions it is emulated, and far slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(False))
    is_allowed = torch.backends.cpu.get_cpu_capability() == "AVX512"  # ATEN_CPU_CAPABILITY may forbid it
    return is_allowed and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _optimisers(network: nn.Module, recipe: Recipe, precision: torch.dtype) -> list[torch.optim.Optimizer]:
    weights, decay = list(network.parameters()), recipe.weight_decay
    if recipe.optimiser == "sgd":
        return [torch.optim.SGD(weights, weight_decay=decay)]
    if recipe.optimiser == "adam":
        return [torch.optim.AdamW(weights, weight_decay=decay, fused=True)]
    matrices = [w for w in weights if w.ndim == 2 and min(w.shape) >= _SMALLEST_MATRIX]
    rest = [w for w in weights if all(w is not matrix for matrix in matrices)]
    return [
        Muon(matrices, decay, precision),
        torch.optim.AdamW(rest, weight_decay=0, fused=True),
    ]


def _save(path: Path, network: nn.Module, optimisers: list[torch.optim.Optimizer], epochs: int) -> None:
    """As plain arrays, since torch's own files are pickles."""
    arrays = {f"network/{name}": value for name, value in network.state_dict().items()}
    for number, optimiser in enumerate(optimisers):
        for index, state in optimiser.state_dict()["state"].items():
            arrays |= {f"{number}/{index}/{name}": value for name, value in state.items()}
    with write_atomically(path) as file:
        np.savez(file, epochs=epochs, **{name: value.cpu().numpy() for name, value in arrays.items()})


def _restore(path: Path, network: nn.Module, optimisers: list[torch.optim.Optimizer]) -> int:
    with np.load(path) as arrays:
        network.load_state_dict({key: torch.tensor(arrays[f"network/{key}"]) for key in network.state_dict()})
        for number, optimiser in enumerate(optimisers):
            saved = optimiser.state_dict()
            for key in (key for key in arrays if key.startswith(f"{number}/")):
                _, index, name = key.split("/")
                saved["state"].setdefault(int(index), {})[name] = torch.tensor(arrays[key])
            optimiser.load_state_dict(saved)
        return int(arrays["epochs"])
