"""The STGCN against its ablations and rivals, and what its uncertain band sends on to simulation."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from torch import nn

from tsadaemon.arrays import Flags, Floats
from tsadaemon.grid.psse import shipped_case
from tsadaemon.grid.simulator import simulate
from tsadaemon.learn.loop import Recipe
from tsadaemon.studies.common import baselines, faults, plots
from tsadaemon.studies.common.faults import Samples
from tsadaemon.studies.common.report import Report
from tsadaemon.studies.common.scores import Row, accuracy, cpu_us, is_right, percent, ranking
from tsadaemon.studies.common.training import (
    Classifier,
    adam,
    classifier,
    layer_outputs,
    standardiser,
    trained,
)
from tsadaemon.studies.stgcn import inputs, sampling
from tsadaemon.studies.stgcn.inputs import Packing
from tsadaemon.studies.stgcn.network import BusLstm, Stgcn, gated_cnn

PAPER_ACCURACY = 99.116
_DURING, _AFTER = 10, 20
_PAPER_THRESHOLDS = (0.5, 0.3, 0.1, 0.003)
_BLOCK = 4096  # events held in full precision at a time


def run(report: Report) -> None:
    packing = Packing(shipped_case(), _DURING, _AFTER)
    train, validation, test = _data(packing, report.size((22_400, 2_240, 33_600), (128, 64, 64)))
    report.say(f"{len(train):,} faults to train on, {percent(train.unstable)}% unstable")
    recipe = adam(report.size(12, 3), report.size(64, 32), 5e-3)
    own = trained(lambda: Stgcn(packing), train, recipe)
    p_unstable = classifier(own)(test.inputs)
    answers = {"STGCN": p_unstable}
    report.say("rivals")
    for name, method in _rivals(packing, train, recipe).items():
        answers[name] = method(test.inputs)
    rows = ranking(answers, test.unstable)
    report.table("Methods", rows)

    thresholds = {f"{threshold:g}": threshold for threshold in _PAPER_THRESHOLDS}
    safe = no_miss_threshold(classifier(own)(validation.inputs), validation.unstable)
    thresholds[f"{safe:.2g}, which misses none of the validation faults"] = safe
    bands = {name: banded(p_unstable, test.unstable, threshold) for name, threshold in thresholds.items()}
    report.table("Thresholds of the uncertain band", bands)
    _time(report, own, packing, test)
    _with_fewer_faults(report, packing, train, test[: len(test) // 4])
    with report.figure("t-sne", 2) as panels:
        plots.t_sne(panels[0], packing.windows(test.inputs[:300]).astype(np.float32), test.unstable, "input")
        plots.t_sne(
            panels[1], layer_outputs(own, own.head[-2], test.inputs[:300]), test.unstable, "last layer"
        )
    report.finish(rows["STGCN"], PAPER_ACCURACY, len(test))


def _data(packing: Packing, counts: tuple[int, ...]) -> list[Samples]:
    """Sets drawn apart, and standardised by faults drawn apart from them all."""
    case = packing.case
    record = partial(faults.record, case, describe=inputs.describe, frames=packing.instants, after=_AFTER)
    normalisation = standardiser(record(sampling.scenarios(case, min(counts[0], 2000), 0)).inputs)
    sets = []
    for seed, count in enumerate(counts, 1):
        scenarios, packed, unstable = sampling.scenarios(case, count, seed), [], []
        for first in range(0, count, _BLOCK):
            samples = record(part := scenarios[first : first + _BLOCK])
            packed.append(packing.packed(normalisation(samples.inputs), inputs.graphs(case, part)))
            unstable.append(samples.unstable)
        sets.append(Samples(np.concatenate(packed), np.concatenate(unstable)))
    return sets


def _rivals(packing: Packing, train: Samples, recipe: Recipe) -> dict[str, Classifier]:
    """Networks that read the window and no graph."""
    windows = train.mapped(packing.windows)
    _, instants, channels = windows.inputs.shape
    networks = {
        "CNN": trained(
            lambda: baselines.cnn(instants, channels), windows, replace(recipe, learning_rate=2e-3)
        ),
        "LSTM": trained(lambda: baselines.recurrent(nn.LSTM, channels, 32), windows, recipe),
        "MLP": trained(
            lambda: baselines.mlp(instants * channels, (64, 32)), windows, replace(recipe, learning_rate=5e-4)
        ),
        "gated CNN": trained(lambda: gated_cnn(instants, channels, 32), windows, recipe),
    }

    def on_packed(network: nn.Module) -> Classifier:
        return lambda packed: classifier(network)(packing.windows(packed))

    return {name: on_packed(network) for name, network in networks.items()}


def no_miss_threshold(p_unstable: Floats, unstable: Flags) -> float:
    """The largest threshold that calls none of these unstable faults stable."""
    return min(float(p_unstable[unstable].min()), 0.5)


def banded(p_unstable: Floats, unstable: Flags, threshold: float) -> Row:
    """A fault within `threshold` of neither 0 nor 1 is simulated to its end, which always gives its label."""
    uncertain = (p_unstable >= threshold) & (p_unstable < 1 - threshold)
    right = is_right(p_unstable, unstable)
    return accuracy(right | uncertain) | {
        "simulated_%": percent(uncertain),
        "right_unaided_%": percent(right & ~uncertain),
        "missed": int((~right & ~uncertain & unstable).sum()),
        "false_alarms": int((~right & ~uncertain & ~unstable).sum()),
    }


def _time(report: Report, network: Stgcn, packing: Packing, test: Samples) -> None:
    batch = sampling.scenarios(packing.case, 64, 0)
    works: dict[str, Callable[[int], object]] = {
        "STGCN": lambda count: classifier(network)(test.inputs[:count]),
        "simulating 5 s": lambda count: simulate(packing.case, batch[:count]),
    }
    rows: dict[str, Row] = {
        name: {"alone_us": cpu_us(partial(work, 1)), "in_a_batch_us": round(cpu_us(partial(work, 64)) / 64)}
        for name, work in works.items()
    }
    report.table("CPU time for each fault", rows)


def _with_fewer_faults(report: Report, packing: Packing, train: Samples, test: Samples) -> None:
    """The ablations, and accuracy against the number of faults trained on."""
    sizes, recipe = report.size((2_560, 5_120, 10_240), (32, 64)), adam(report.size(6, 1), 32, 5e-3)
    answers: dict[int, dict[str, Floats]] = {}
    for size in sizes:
        report.say(f"{size:,} faults")
        methods = {"STGCN": classifier(trained(lambda: Stgcn(packing), train[:size], recipe))}
        methods |= _rivals(packing, train[:size], recipe)
        answers[size] = {name: method(test.inputs) for name, method in methods.items()}
    lines = {
        name: [percent(is_right(answers[size][name], test.unstable)) for size in sizes] for name in methods
    }
    rows: dict[str, Row] = {
        name: dict(zip(map(str, sizes), line, strict=True)) for name, line in lines.items()
    }
    report.table(f"Accuracy on {len(test):,} faults, by the number trained on", rows)
    with report.figure("sizes") as (axes,):
        plots.curves(axes, sizes, lines, xlabel="faults trained on", ylabel="accuracy, %")

    variants = {"STGCN": answers[sizes[1]]["STGCN"]}
    for name, build in (
        ("one block", partial(Stgcn, packing, blocks=1)),
        ("mean pooling", partial(Stgcn, packing, second_order=False)),
        ("LSTM for time", partial(Stgcn, packing, temporal=BusLstm)),
    ):
        report.say(name)
        variants[name] = classifier(trained(build, train[: sizes[1]], recipe))(test.inputs)
    report.table(f"Ablations, trained on {sizes[1]:,} faults", ranking(variants, test.unstable))
