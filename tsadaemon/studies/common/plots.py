"""The kinds of figure that several papers draw."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from sklearn.manifold import TSNE

from tsadaemon.arrays import Flags, Floats

_MAPPED = 300  # samples in a t-SNE map


def curves(axes: Axes, x: Sequence[float], lines: Mapping[str, Sequence[float]], **labels: str) -> None:
    for name, y in lines.items():
        axes.plot(x, y, ".-", label=name, linewidth=1.2, markersize=4)
    axes.set(**labels)
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")


def t_sne(axes: Axes, features: Floats, unstable: Flags, title: str) -> None:
    """Of the first few samples."""
    flat, unstable = features[:_MAPPED].reshape(min(len(features), _MAPPED), -1), unstable[:_MAPPED]
    points = TSNE(perplexity=min(30, len(flat) / 4), max_iter=400, random_state=0).fit_transform(flat)
    axes.scatter(points[~unstable, 0], points[~unstable, 1], s=6, label="stable")
    axes.scatter(points[unstable, 0], points[unstable, 1], s=10, marker="x", linewidths=0.8, label="unstable")
    axes.set(title=title, xticks=[], yticks=[])
    axes.legend(fontsize="x-small", loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, frameon=False)


def window(axes: Axes, values: Floats, t_s: Floats, groups: Mapping[str, int], title: str) -> None:
    """[instant, channel] values or [instant, channel, RGB] colours, with each group of channels named."""
    half_step_s, ends = (t_s[1] - t_s[0]) / 2, np.cumsum(list(groups.values()))
    extent = (t_s[0] - half_step_s, t_s[-1] + half_step_s, ends[-1], 0)
    axes.imshow(values.swapaxes(0, 1), aspect="auto", extent=extent, cmap="magma", interpolation="nearest")
    axes.set_yticks(ends - np.array(list(groups.values())) / 2, list(groups))
    for end in ends[:-1]:
        axes.axhline(end, color="white", linewidth=0.6)
    axes.set_xlabel("seconds after clearing")
    axes.set_title(title, fontsize="medium")
