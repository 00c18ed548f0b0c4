"""Whether made images resemble real ones as much as real ones resemble each other, without being copies."""

import numpy as np
import torch
from sklearn.metrics import normalized_mutual_info_score

from tsadaemon.arrays import Floats
from tsadaemon.studies.common.scores import Row
from tsadaemon.studies.common.training import layer_outputs
from tsadaemon.studies.ddpm.images import ImageCnn, coloured
from tsadaemon.studies.ddpm.oversampling import nearest

_PAIRS, _BINS = 500, 32


def quality(images: Floats, real: Floats, judge: ImageCnn) -> Row:
    """The paper's three measures over arbitrary pairs, and the RMS hue distance to the nearest of `real`."""
    count = min(len(images), len(real), _PAIRS)
    a, b = images[:count], real[:count]
    squared = (coloured(torch.from_numpy(a)) - coloured(torch.from_numpy(b))).square().mean((1, 2, 3)).numpy()
    distances = nearest(real, a, 1)[0] / np.sqrt(a[0].size)
    return {
        "psnr_db": round(float(np.median(-10 * np.log10(squared + 1e-10))), 2),
        "nmi": round(float(np.mean([mutual_information(*pair) for pair in zip(a, b, strict=True)])), 3),
        "perceptual_distance": round(_perceptual_distance(a, b, judge), 3),
        "nearest_real": round(float(np.median(distances)), 4),
    }


def mutual_information(a: Floats, b: Floats) -> float:
    """Of two images' hues: 0 where they are unrelated, and 1 where one gives the other."""
    bins = (np.minimum(hues.ravel() * _BINS, _BINS - 1).astype(int) for hues in (a, b))
    return float(normalized_mutual_info_score(*bins))


def _perceptual_distance(a: Floats, b: Floats, judge: ImageCnn) -> float:
    """As LPIPS, with the stability classifier in place of a network trained on photographs."""
    total = 0.0
    for stage in judge.stages:
        maps = np.array([layer_outputs(judge, stage, images) for images in (a, b)])
        first, second = maps / (np.linalg.norm(maps, axis=-1, keepdims=True) + 1e-9)
        total += float(((first - second) ** 2).sum(-1).mean())
    return total
