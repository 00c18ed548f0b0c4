"""Muon: momentum descent whose step for each weight matrix is made nearly orthogonal.

For a matrix W with gradient G and momentum M:

    M ← β M + (1 − β) G,    W ← (1 − η λ) W − 0.2 η √max(rows, columns) · orthogonal(β M + (1 − β) G)

`orthogonal` sets every singular value near 1, by the Newton–Schulz iteration X ← a X + (b A + c A²) X with
A = X Xᵀ. The factor 0.2 √max gives a step the size of Adam's, so that both take one learning rate η.
PyTorch's own Muon always iterates in bfloat16, ten times slower than float32 on a processor that lacks it.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.95
_A, _B, _C, _ITERATIONS = 3.4445, -4.775, 2.0315, 5  # Keller Jordan's, for the fastest growth near zero
_ADAM_RMS = 0.2


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], weight_decay: float, precision: torch.dtype) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})
        self._precision = precision

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for matrix in group["params"]:
                if matrix.grad is None:
                    continue
                state = self.state[matrix]
                if not state:
                    state["momentum"] = torch.zeros_like(matrix)
                momentum = state["momentum"].lerp_(matrix.grad, 1 - _MOMENTUM)
                step = orthogonal(matrix.grad.lerp(momentum, _MOMENTUM).to(self._precision))
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.add_(step, alpha=-group["lr"] * _ADAM_RMS * max(matrix.shape) ** 0.5)


def orthogonal(matrix: Tensor) -> Tensor:
    """The same singular vectors, with singular values of about 0.7 to 1.2."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonal(matrix.T).T
    x: Tensor = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(_ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=_B, alpha=_C), x, beta=_A)
    return x
