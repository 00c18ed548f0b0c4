"""The source grid's methods, then the three changed grids."""

import copy
import time
from dataclasses import replace

import numpy as np
from torch import nn

from tsadaemon.arrays import Floats
from tsadaemon.assess.normalisation import Normalisation
from tsadaemon.grid.case import Case
from tsadaemon.grid.psse import shipped_case
from tsadaemon.grid.scenarios import Scenarios
from tsadaemon.learn.networks import TcnGru
from tsadaemon.learn.networks.layers import dense_head
from tsadaemon.studies.active_transfer import selection
from tsadaemon.studies.active_transfer.vaal import Vaal
from tsadaemon.studies.common import baselines, faults, plots
from tsadaemon.studies.common.faults import Samples
from tsadaemon.studies.common.report import Report
from tsadaemon.studies.common.scores import Row, is_right, percent, ranking, score
from tsadaemon.studies.common.signals import Signals
from tsadaemon.studies.common.training import adam, classifier, standardiser, trained

PAPER_ACCURACY, PAPER_ADAPTED = 98.32, 97.95
_FRAMES, _STRIDE = 15, 2  # eight instants, from 40 ms before clearing
_NINE_LEVELS, _FIVE_PLACES = np.linspace(0.8, 1.2, 9), np.linspace(0.1, 0.9, 5)
_DURATIONS_S = (0.1, 0.15, 0.2)  # with the places, these give the paper's 4,455, 4,320 and 4,080 faults
_TARGETS = {
    "6-11 out": (_NINE_LEVELS, ("6-11",), _FIVE_PLACES),
    "4-14 and 10-11 out": (_NINE_LEVELS, ("4-14", "10-11"), _FIVE_PLACES),
    "extreme loads": (np.array([0.7, 0.75, 1.25, 1.3]), (), np.linspace(0.05, 0.95, 10)),
}


def describe(signals: Signals) -> Floats:
    branch, machine = signals.branch_power, signals.machine_power
    parts = (
        abs(signals.voltage),
        signals.voltage_angle,
        branch.real,
        branch.imag,
        machine.real,
        machine.imag,
    )
    return np.concatenate(parts, -1)


def source_faults(case: Case) -> Scenarios:
    points = faults.at_levels(case, np.linspace(0.75, 1.2, 10))
    positions, durations_s = np.linspace(0.1, 0.9, 9), np.linspace(0.1, 0.3, 5)
    return faults.every_fault(case, points, case.lines, positions, durations_s)


def target_faults(case: Case, name: str, tests: int) -> tuple[Scenarios, Scenarios]:
    """The paper's grid of faults, and others to test on, at any place and of any such duration."""
    levels, outages, positions = _TARGETS[name]
    points, rng = faults.at_levels(case, levels, outages), np.random.default_rng(1)
    lines = case.lines[points.in_service[0, case.lines]]
    durations_s = rng.integers(10, 21, tests) / faults.RATE_FPS
    drawn = (rng.choice(lines, tests), rng.uniform(0.05, 0.95, tests), durations_s)
    fresh = faults.bolted(case, points[rng.integers(len(points), size=tests)], *drawn)
    return faults.every_fault(case, points, lines, positions, _DURATIONS_S), fresh


def _recorded(case: Case, scenarios: Scenarios) -> Samples:
    return faults.record(case, scenarios, lambda signals: describe(signals)[:, ::_STRIDE].copy(), _FRAMES)


def run(report: Report) -> None:
    case = shipped_case()
    samples = _recorded(case, faults.some(source_faults(case), report.size(15_300, 300)))
    report.say(f"{len(samples):,} faults, {percent(samples.unstable)}% unstable")
    train_rows, test_rows = faults.split(samples.unstable, 0.2)
    normalisation = standardiser(samples.inputs[train_rows])
    train, test = (samples[rows].mapped(normalisation) for rows in (train_rows, test_rows))
    source = _compare_methods(report, train, test)

    budgets = report.size((100, 200, 400, 600, 800, 1200, 1600, 2000, 2400), (32, 64))
    with report.figure("labels", len(_TARGETS)) as panels:
        for axes, name in zip(panels, _TARGETS, strict=True):
            lines = _transfer(report, case, name, source, normalisation, budgets)
            plots.curves(axes, budgets, lines, title=name, xlabel="labels", ylabel="accuracy, %")
            axes.axhline(PAPER_ADAPTED, color="grey", linestyle=":")
    report.finish(score(classifier(source)(test.inputs), test.unstable), PAPER_ACCURACY, len(test))


def _tcn(channels: int) -> nn.Module:
    return nn.Sequential(TcnGru(channels).blocks, baselines.LastInstant(), dense_head(64, (32,), 1))


def _compare_methods(report: Report, train: Samples, test: Samples) -> nn.Module:
    _, instants, channels = train.inputs.shape
    recipe = adam(report.size(20, 3), report.size(128, 32))
    gentle = replace(recipe, learning_rate=5e-4)
    networks = {
        "TCN-GRU": trained(lambda: TcnGru(channels), train, recipe),
        "TCN": trained(lambda: _tcn(channels), train, recipe),
        "GRU": trained(lambda: baselines.recurrent(nn.GRU, channels), train, recipe),
        "CNN": trained(lambda: baselines.cnn(instants, channels), train, recipe),
        "DNN": trained(lambda: baselines.mlp(instants * channels, (256, 128, 64, 8)), train, gentle),
    }
    report.say("shallow methods")
    methods = {name: classifier(network) for name, network in networks.items()}
    for name in report.size(("logistic regression", "SVM", "boosted trees"), ("SVM",)):
        methods[name] = baselines.shallow(name, train)
    answers = {name: method(test.inputs) for name, method in methods.items()}
    report.table("Methods on the source grid", ranking(answers, test.unstable))
    return networks["TCN-GRU"]


def _transfer(
    report: Report,
    case: Case,
    name: str,
    source: nn.Module,
    normalisation: Normalisation,
    budgets: tuple[int, ...],
) -> dict[str, list[float]]:
    """Reports each way of updating the source's network, and returns each strategy's accuracy by budget."""
    grid, fresh = target_faults(case, name, report.size(3000, 64))
    chosen = faults.some(grid, report.size(4000, 128))
    pool, test = (_recorded(case, scenarios).mapped(normalisation) for scenarios in (chosen, fresh))
    report.say(f"{name}: {len(pool):,} of {len(grid):,} faults, {percent(pool.unstable)}% unstable")
    vaal, diverse = Vaal(pool.inputs, report.size(60, 2), 0), selection.by_diversity(pool.inputs)
    strategies: dict[str, selection.Strategy] = {
        "VAAL": lambda _, labelled, count: vaal.choose(labelled, count),
        "random": selection.at_random(0),
        "diversity": diverse,
        "entropy": selection.by_entropy(pool.inputs),
    }
    first = diverse(source, np.zeros(len(pool), bool), budgets[0])
    tuning, whole = adam(report.size(6, 1), 64, 2e-3), adam(report.size(20, 1), 64, 2e-3)
    answers, lines, costs = {}, {}, {}
    for way, strategy in strategies.items():
        start_s = time.process_time()
        stages = selection.rounds(source, pool, first, strategy, budgets, tuning)
        by_budget = [classifier(network)(test.inputs) for network in stages]
        lines[way] = [percent(is_right(answer, test.unstable)) for answer in by_budget]
        answers[way], costs[way] = by_budget[-1], (budgets[-1], time.process_time() - start_s)
    for way, build in (
        ("all labels, fine-tuned", lambda: copy.deepcopy(source)),
        ("all labels, retrained", lambda: TcnGru(pool.inputs.shape[2])),
    ):
        start_s = time.process_time()
        answers[way] = classifier(trained(build, pool, whole))(test.inputs)
        costs[way] = (len(pool), time.process_time() - start_s)
    rows = ranking(answers | {"not updated": classifier(source)(test.inputs)}, test.unstable)
    for way, (labels, cpu_s) in costs.items():
        rows[way] |= {"labels": labels, "cpu_s": round(cpu_s, 1)}
    report.table(f"Updating for {name}", rows)
    by_labels: dict[str, Row] = {
        way: dict(zip(map(str, budgets), line, strict=True)) for way, line in lines.items()
    }
    report.table(f"Accuracy by labels for {name}", by_labels)
    return lines
