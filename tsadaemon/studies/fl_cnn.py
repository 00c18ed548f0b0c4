"""FL-CNN: a small 1D network with kernels of several sizes, trained with the focal loss."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from tsadaemon.arrays import Flags, Floats
from tsadaemon.grid.case import Case
from tsadaemon.grid.graph import losable_lines
from tsadaemon.grid.psse import shipped_case
from tsadaemon.grid.scenarios import Scenarios
from tsadaemon.grid.simulator import simulate
from tsadaemon.learn.gradcam import guided_grad_cam
from tsadaemon.learn.loop import Recipe, fit
from tsadaemon.learn.networks import FlCnn, focal_loss
from tsadaemon.studies.common import baselines, faults, plots
from tsadaemon.studies.common.faults import Samples
from tsadaemon.studies.common.report import Report
from tsadaemon.studies.common.scores import Row, accuracy, is_right, percent, ranking, score
from tsadaemon.studies.common.signals import Signals
from tsadaemon.studies.common.training import (
    Classifier,
    adam,
    classifier,
    cross_entropy,
    layer_outputs,
    outputs_of,
    parameters,
    seeded,
    standardiser,
    trained,
)

PAPER_ACCURACY = 99.26
_STABLE, _UNSTABLE = 12_767, 4_255
_FRAMES = 64
_GROUPS = {"V": 39, "angle": 39, "P": 34, "Q": 34}
_WIDTHS = (32, 56, 48, 72)  # the first is the paper's; the rest give its 19,650 parameters
_PAPER_RECIPE = Recipe(30, 32, 1e-3, "adam", anneal=False)
_STRUCK_SHARE, _LOST_SHARE, _LATE_FRAMES = 0.15, 0.1, 10


class Network(FlCnn):
    """With the paper's two softmax outputs, whose difference is the log odds."""

    def __init__(self, channels: int, sizes: tuple[int, ...] = (3, 5, 7, 9), norm: bool = True) -> None:
        super().__init__(channels, _WIDTHS, sizes, norm=norm, outputs=2)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).diff()


def focal(outputs: Tensor, unstable: Tensor) -> Tensor:
    return focal_loss(outputs[:, 0], unstable, alpha=0.75, gamma=2.0).mean()  # stable faults are 3 to 1


def describe(signals: Signals) -> Floats:
    power = signals.branch_power[..., signals.case.lines]
    return np.concatenate([abs(signals.voltage), signals.voltage_angle, power.real, power.imag], -1)


def scenarios(case: Case, stable: int, unstable: int) -> Scenarios:
    """Distinct faults from a grid of conditions, with as many of each class as asked."""
    points = faults.at_levels(case, np.linspace(0.8, 1.2, 9))
    durations_s = np.linspace(0.1, 0.5, 21)
    grid = faults.every_fault(case, points, losable_lines(case), np.linspace(0.1, 0.9, 9), durations_s)
    drawn = faults.some(grid, 4 * stable)
    slips = simulate(case, drawn, workers=1).unstable
    return drawn[np.r_[np.flatnonzero(~slips)[:stable], np.flatnonzero(slips)[:unstable]]]


def run(report: Report) -> None:
    case = shipped_case(classical=True)
    chosen = scenarios(case, *report.size((_STABLE, _UNSTABLE), (180, 60)))
    samples = faults.record(case, chosen, describe, _FRAMES)
    train_rows, test_rows = faults.split(samples.unstable, 0.2)
    samples = samples.mapped(standardiser(samples.inputs[train_rows]))
    train, test = samples[train_rows], samples[test_rows]
    del samples
    report.say(f"{len(train):,} faults to train on, {len(test):,} to test")

    channels, recipe = train.inputs.shape[2], adam(report.size(30, 3), report.size(128, 32))
    paper_recipe = replace(_PAPER_RECIPE, epochs=recipe.epochs)
    networks: dict[str, nn.Module] = {
        "FL-CNN": (own := trained(lambda: Network(channels), train, recipe, focal)),
        "FL-CNN, cross-entropy": trained(lambda: Network(channels), train, recipe),
        "FL-CNN, the paper's schedule": trained(lambda: Network(channels), train, paper_recipe, focal),
    }
    shorter = replace(recipe, epochs=report.size(15, 1))
    networks["FL-CNN, half the epochs"] = trained(lambda: Network(channels), train, shorter, focal)
    for size in (3, 5, 7, 9):
        report.say(f"plain 1D-CNN, kernel {size}")
        networks[f"1D-CNN, kernel {size}"] = trained(partial(Network, channels, (size,)), train, shorter)
    pretraining, tuning = adam(report.size(2, 1), 256, 1e-3), replace(shorter, learning_rate=5e-4)
    networks["SAE"] = baselines.stacked_autoencoder(train, (128, 64, 32), pretraining, tuning)
    methods = {name: classifier(network) for name, network in networks.items()}
    for name in ("logistic regression", "decision tree", "SVM"):
        report.say(name)
        methods[name] = baselines.shallow(name, train)
    rows = ranking({name: method(test.inputs) for name, method in methods.items()}, test.unstable)
    for name, network in networks.items():
        rows[name]["parameters"] = parameters(network)
    report.table("Methods, losses and kernels", rows)

    rivals = ("FL-CNN", "1D-CNN, kernel 3", "SAE", "logistic regression", "decision tree", "SVM")
    methods = {name: methods[name] for name in rivals}
    methods["FL-CNN, trained degraded"] = classifier(
        trained(lambda: Network(channels), train.mapped(_mixed_degradations), recipe, focal)
    )
    report.table("Accuracy on degraded data", _degraded_accuracy(methods, test, report.size(3, 1)))
    _plot_learning(report, train, test)
    _plot_layers(report, own, test)
    _explain(report, own, case, chosen[test_rows], test)
    report.finish(score(classifier(own)(test.inputs), test.unstable), PAPER_ACCURACY, len(test))


def _chosen_channels(windows: Floats, rng: np.random.Generator) -> Flags:
    """[event, 1, channel]: each event's own 15% of the channels."""
    count, _, channels = windows.shape
    return np.asarray(rng.random((count, 1, channels)).argsort() < round(_STRUCK_SHARE * channels))


def _late(windows: Floats, rng: np.random.Generator) -> Floats:
    earlier = np.maximum(np.arange(windows.shape[1]) - _LATE_FRAMES, 0)
    return np.where(_chosen_channels(windows, rng), windows[:, earlier], windows)


# The paper's own, which strike single channels of the standardised input rather than whole PMUs.
DEGRADATIONS: dict[str, Callable[[Floats, np.random.Generator], Floats]] = {
    "missing": lambda windows, rng: windows * ~_chosen_channels(windows, rng),
    "lost": lambda windows, rng: windows * (rng.random(windows.shape, np.float32) >= _LOST_SHARE),
    "late": _late,
}


def _mixed_degradations(windows: Floats) -> Floats:
    """A quarter of the events under each, and a quarter clean."""
    mixed, rng = windows.copy(), np.random.default_rng(1)
    for first, degrade in enumerate(DEGRADATIONS.values()):
        mixed[first::4] = degrade(windows[first::4], rng)
    return mixed


def _degraded_accuracy(methods: dict[str, Classifier], test: Samples, repeats: int) -> dict[str, Row]:
    rows: dict[str, Row] = {
        name: {"clean": percent(is_right(method(test.inputs), test.unstable))}
        for name, method in methods.items()
    }
    rng = np.random.default_rng(2)
    for kind, degrade in DEGRADATIONS.items():
        copies = [degrade(test.inputs, rng) for _ in range(repeats)]
        for name, method in methods.items():
            result = accuracy(np.array([is_right(method(copy), test.unstable) for copy in copies]))
            rows[name] |= {kind: result["accuracy"], f"{kind}_interval": result["interval"]}
    return rows


def _plot_learning(report: Report, train: Samples, test: Samples) -> None:
    """The paper's constant rate, on a quarter of the faults. Nothing is chosen by these curves."""
    recipe = replace(_PAPER_RECIPE, epochs=report.size(15, 2))
    train, test = train[: len(train) // 4], test[: len(test) // 4]

    def losses(recipe: Recipe, norm: bool) -> list[tuple[float, ...]]:
        network, history = seeded(lambda: Network(train.inputs.shape[2], norm=norm)), []

        def loss_on(samples: Samples) -> float:
            outputs = outputs_of(network, samples.inputs)
            return cross_entropy(torch.from_numpy(outputs), torch.from_numpy(samples.unstable)).item()

        def on_epoch(_: int) -> None:
            history.append((loss_on(train[: len(test)]), loss_on(test)))

        fit(network, train.inputs, train.unstable, cross_entropy, recipe, 0, on_epoch=on_epoch)
        return list(zip(*history, strict=True))

    runs = {
        "Adam": losses(recipe, True),
        "SGD": losses(replace(recipe, optimiser="sgd"), True),
        "Adam, no batch norm": losses(recipe, False),
    }
    with report.figure("learning", 2) as panels:
        for which, title in enumerate(("training loss", "test loss")):
            lines = {name: history[which] for name, history in runs.items()}
            plots.curves(panels[which], range(1, recipe.epochs + 1), lines, xlabel="epoch", ylabel=title)


def _plot_layers(report: Report, network: Network, test: Samples) -> None:
    with report.figure("t-sne", 5, height_in=2.3) as panels:
        plots.t_sne(panels[0], test.inputs, test.unstable, "input")
        for number, layer in enumerate(network.layers, 1):
            features = layer_outputs(network, layer, test.inputs)
            plots.t_sne(panels[number], features, test.unstable, f"layer {number}")


def _explain(report: Report, network: Network, case: Case, described: Scenarios, test: Samples) -> None:
    """Tests the paper's reading of its heat maps: that the switchings and the bus voltages matter most."""
    described, test, t_s = described[:500], test[:500], faults.window_s(_FRAMES)
    heat = guided_grad_cam(network, network.layers[-1], test.inputs)
    heat /= np.maximum(heat.sum(axis=(1, 2), keepdims=True), 1e-30)
    duration_s = described.clear_s - described.start_s
    near_s = 0.035
    parts = {
        "within 30 ms of the fault's start": abs(t_s + duration_s[:, None])[..., None] < near_s,
        "within 30 ms of its clearing": abs(t_s)[:, None] < near_s,
        "later": t_s[:, None] > near_s,
    }
    group_of = np.repeat(list(_GROUPS), list(_GROUPS.values()))
    parts |= {f"{group} channels": group_of == group for group in _GROUPS}
    rows: dict[str, Row] = {
        name: {
            "share_of_heat": round(100 * float((heat * part).sum() / heat.sum()), 1),
            "share_of_input": percent(part),
        }
        for name, part in parts.items()
    }
    report.table("Where Guided Grad-CAM looks, in percent", rows)
    shown = np.r_[np.flatnonzero(~test.unstable)[:2], np.flatnonzero(test.unstable)[:2]]
    with report.figure("grad-cam", len(shown)) as panels:
        for axes, row in zip(panels, shown, strict=True):
            outcome = "unstable" if test.unstable[row] else "stable"
            title = f"{case.branch_name(described.line[row])}, {duration_s[row]:.2f} s: {outcome}"
            plots.window(axes, np.sqrt(heat[row]), t_s, _GROUPS, title)
