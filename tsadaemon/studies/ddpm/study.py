"""The paper's 11,400 faults, each way of adding unstable images, and what the CNN looks at."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import torch
from torch import nn

from tsadaemon.arrays import Floats
from tsadaemon.grid.case import Case
from tsadaemon.grid.psse import shipped_case
from tsadaemon.grid.scenarios import Scenarios
from tsadaemon.grid.switching import open_line, timeline
from tsadaemon.learn.gradcam import grad_cam
from tsadaemon.learn.loop import Recipe
from tsadaemon.studies.common import baselines, faults, plots
from tsadaemon.studies.common.faults import Samples
from tsadaemon.studies.common.report import Report
from tsadaemon.studies.common.scores import Row, cpu_us, is_right, percent, ranking
from tsadaemon.studies.common.training import adam, classifier, layer_outputs, standardiser, trained
from tsadaemon.studies.ddpm import images, oversampling
from tsadaemon.studies.ddpm.diffusion import generated
from tsadaemon.studies.ddpm.images import FRAMES, GROUPS, ImageCnn
from tsadaemon.studies.ddpm.quality import quality

PAPER_ACCURACY = 99.04
_DOUBLE_OUTAGES = 30  # which, with the 46 single ones, give the paper's count
_OWN = "HSV CNN, DDPM"


def scenarios(case: Case) -> Scenarios:
    """Each branch lost alone, and some lost with a neighbour. A machine that is cut off runs away."""
    points, rng = faults.at_levels(case, np.linspace(0.75, 1.2, 10)), np.random.default_rng(0)
    branches = range(len(case.branches))
    touching = [(a, b) for a, b in combinations(branches, 2) if set(case.ends[a]) & set(case.ends[b])]
    doubles = rng.permuted(rng.choice(touching, _DOUBLE_OUTAGES, replace=False), axis=1)
    faulted, second = np.r_[np.column_stack([branches, branches]), doubles].T
    single = faults.every_fault(case, points, faulted, (0.1, 0.5, 0.9), np.linspace(0.06, 0.1, 5))
    also = open_line(single.clear_s, second.repeat(len(single) // len(second)))
    return replace(single, switchings=timeline(*single.switchings.T, also))


def run(report: Report) -> None:
    case = shipped_case()
    windows = faults.record(
        case, faults.some(scenarios(case), report.size(11_400, 200)), images.describe, FRAMES
    )
    report.say(f"{len(windows):,} faults, {int(windows.unstable.sum()):,} unstable")
    raw_train, raw_test = (windows[rows] for rows in faults.split(windows.unstable, 0.2))
    train, test = raw_train.mapped(images.by_own_range), raw_test.mapped(images.by_own_range)

    count, real, rng = report.size(4000, 32), train.inputs[train.unstable], np.random.default_rng(0)
    made = {
        "DDPM": generated(real, count, report.size(300, 2), report.size(50, 4)),
        "duplicates": oversampling.duplicated(train, count, rng),
        "SMOTE": oversampling.smote(train, count, rng),
        "ADASYN": oversampling.adasyn(train, count, rng),
    }
    augmented = train.with_unstable(made["DDPM"])
    recipe, networks = adam(report.size(10, 2), report.size(64, 32)), {}
    for name, more in (made | {"nothing added": real[:0]}).items():
        report.say(f"CNN with {name}")
        networks[f"HSV CNN, {name}"] = trained(ImageCnn, train.with_unstable(more), recipe)
    answers = {name: classifier(network)(test.inputs) for name, network in networks.items()}
    answers |= _other_images(raw_train, raw_test, augmented, recipe)
    answers |= _without_images(report, raw_train, raw_test, recipe)
    rows = ranking(answers, test.unstable)
    for name, answer in answers.items():
        wrong = ~is_right(answer, test.unstable)
        rows[name] |= {"missed_%": percent(wrong[test.unstable]), "false_%": percent(wrong[~test.unstable])}
    report.table("Methods", rows)

    own, candidates = networks[_OWN], {"real, held out": test.inputs[test.unstable], **made}
    del candidates["duplicates"]
    judge = networks["HSV CNN, nothing added"]
    likeness: dict[str, Row] = {
        name: quality(some, real, judge)
        | {"called_unstable_%": percent(classifier(judge)(some[:500]) >= 0.5)}
        for name, some in candidates.items()
    }
    report.table("Unstable images against those trained on", likeness)
    report.table("CPU time", {_OWN: {"one_image_us": cpu_us(lambda: classifier(own)(test.inputs[:1]))}})
    _plot(report, own, test, made["DDPM"])
    report.finish(rows[_OWN], PAPER_ACCURACY, len(test))


def _other_images(
    raw_train: Samples, raw_test: Samples, augmented: Samples, recipe: Recipe
) -> dict[str, Floats]:
    def ann() -> nn.Module:
        return nn.Sequential(images.Colour(), baselines.mlp(3 * augmented.inputs[0].size, (64, 32)))

    hues, shared_scale = images.by_own_range(raw_test.inputs), images.by_training_range(raw_train.inputs)
    rescaled = trained(ImageCnn, raw_train.mapped(shared_scale), recipe)
    return {
        "HSV CNN, nothing added, one scale": classifier(rescaled)(shared_scale(raw_test.inputs)),
        "grey CNN, DDPM": classifier(trained(lambda: ImageCnn(images.Grey), augmented, recipe))(hues),
        "HSV ANN, DDPM": classifier(trained(ann, augmented, replace(recipe, learning_rate=5e-4)))(hues),
    }


def _without_images(report: Report, train: Samples, test: Samples, recipe: Recipe) -> dict[str, Floats]:
    normalisation = standardiser(train.inputs)
    train, inputs = train.mapped(normalisation), normalisation(test.inputs)
    gentle = replace(recipe, learning_rate=5e-4)
    methods = {"MLP": classifier(trained(lambda: baselines.mlp(inputs[0].size, (128, 64)), train, gentle))}
    for name in ("SVM", "decision tree", "random forest"):
        report.say(name)
        methods[name] = baselines.shallow(name, train)
    return {name: method(inputs) for name, method in methods.items()}


def _plot(report: Report, network: ImageCnn, test: Samples, made: Floats) -> None:
    stable, unstable = test.inputs[~test.unstable], test.inputs[test.unstable]
    shown = np.array([stable[0], unstable[0], made[0], made[1]])
    titles, t_s = ("stable", "unstable", "generated", "generated"), faults.window_s(FRAMES)
    colours = images.coloured(torch.from_numpy(shown)).numpy()
    maps, entry = layer_outputs(network, network.stages, shown), nn.Identity()
    by_cell = grad_cam(nn.Sequential(entry, network.head), entry, maps.reshape(len(maps), -1, maps.shape[-1]))
    heat = by_cell.reshape(maps.shape[:-1])
    with report.figure("images", 2 * len(shown), rows=2, height_in=4.8) as panels:
        for k, title in enumerate(titles):
            plots.window(panels[k], colours[k], t_s, GROUPS, title)
            plots.window(panels[len(shown) + k], heat[k], t_s, GROUPS, "its Grad-CAM")
    with report.figure("t-sne", 2) as panels:
        plots.t_sne(panels[0], test.inputs, test.unstable, "images")
        plots.t_sne(
            panels[1], layer_outputs(network, network.head[-2], test.inputs), test.unstable, "last layer"
        )
