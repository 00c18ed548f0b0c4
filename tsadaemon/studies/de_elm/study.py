"""The paper's 1,200 faults, split at random several times, and every method on every split."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from tsadaemon.arrays import Flags
from tsadaemon.grid.case import Case
from tsadaemon.grid.graph import losable_lines
from tsadaemon.grid.psse import shipped_case
from tsadaemon.grid.scenarios import Scenarios
from tsadaemon.grid.switching import close_line, timeline
from tsadaemon.studies.common import faults
from tsadaemon.studies.common.faults import Samples
from tsadaemon.studies.common.report import Report
from tsadaemon.studies.common.scores import Row, accuracy, cpu_us, is_right, percent
from tsadaemon.studies.common.training import Classifier
from tsadaemon.studies.de_elm import model, search
from tsadaemon.studies.de_elm.features import describe

PAPER_ACCURACY = 98.58
_OWN = "DE-ELM, selected"
_DURATION_S, _LOCATIONS, _DISPATCHES = 0.2, 60, 4
_SVM_SETTINGS = {"C": (1, 10, 100, 1000), "gamma": (0.1, 0.3, 1, 3)}


def scenarios(case: Case) -> Scenarios:
    """Four dispatches, five load levels and 60 places. The line stays in service."""
    rng = np.random.default_rng(0)
    shares = rng.uniform(0.9, 1.1, (_DISPATCHES, len(case.machines)))
    shares[0] = 1
    levels = np.linspace(0.8, 1.2, 5)
    points = faults.at_levels(case, np.tile(levels, _DISPATCHES), shares=shares.repeat(len(levels), 0))
    lines = np.resize(rng.permutation(losable_lines(case)), _LOCATIONS)
    places = zip(lines, rng.uniform(0.02, 0.98, _LOCATIONS), strict=True)
    opened = Scenarios.joined([faults.every_fault(case, points, *place, _DURATION_S) for place in places])
    return replace(
        opened, switchings=timeline(opened.switchings[:, 0], close_line(case, opened.clear_s, opened.line))
    )


def run(report: Report) -> None:
    case = shipped_case()
    chosen = faults.some(scenarios(case), report.size(1200, 400))
    samples = faults.record(case, chosen, describe, round(_DURATION_S * faults.RATE_FPS) + 1, after=0)
    report.say(f"{len(samples):,} faults, {percent(samples.unstable)}% unstable")
    rights: defaultdict[str, list[Flags]] = defaultdict(list)
    facts: defaultdict[str, list[tuple[int, float]]] = defaultdict(list)
    for repeat in range(report.size(10, 1)):
        report.say(f"split {repeat + 1}")
        train, test = (samples[rows] for rows in faults.split(samples.unstable, 0.25, repeat))
        for name, right, inputs, cpu_s in _trials(report, train, test, np.random.default_rng(repeat)):
            rights[name].append(right)
            facts[name].append((inputs, cpu_s))

    rows: dict[str, Row] = {}
    for name in sorted(rights, key=lambda name: name != _OWN):
        by_split, (mean_inputs, mean_s) = 100 * np.mean(rights[name], axis=1), np.mean(facts[name], axis=0)
        rows[name] = accuracy(np.array(rights[name])) | {
            "worst_split": round(by_split.min(), 2),
            "best_split": round(by_split.max(), 2),
            "inputs": round(mean_inputs, 1),
            "fitting_cpu_s": round(mean_s, 2),
        }
    report.table("Mean over the splits", rows)
    with report.figure("splits", height_in=3.4) as (axes,):
        spreads = [100 * np.mean(rights[name], axis=1) for name in rows]
        axes.boxplot(spreads, tick_labels=list(rows), orientation="horizontal")
        axes.axvline(PAPER_ACCURACY, linestyle=":", label="paper")
        axes.set(xlabel="accuracy on each split, %", yinverted=True)
        axes.legend(fontsize="small", loc="lower right", bbox_to_anchor=(1, 1), frameon=False)
    _time(report, train, test)
    report.finish(rows[_OWN], PAPER_ACCURACY, len(test))


def _trials(
    report: Report, train: Samples, test: Samples, rng: np.random.Generator
) -> Iterator[tuple[str, Flags, int, float]]:
    """Each method's name, which test samples it got right, its number of inputs and its CPU time."""
    effort = report.size((200, 20), (8, 2))
    fitters: dict[str, Callable[[Samples], Classifier]] = {
        "ELM": lambda samples: model.plain(samples, rng),
        "DE-ELM": lambda samples: model.tuned(samples, search.differential_evolution, *effort, rng),
        "SVM": lambda samples: _svm(samples, report.size(5, 2)),
    }
    other_searches: dict[str, Callable[[Samples], Classifier]] = {
        "GA-ELM": lambda samples: model.tuned(samples, search.genetic, *effort, rng),
        "PSO-ELM": lambda samples: model.tuned(samples, search.particle_swarm, *effort, rng),
    }
    for features, projection, methods in (
        ("all 23", model.scaled(train), fitters),
        ("13 components", model.principal(train), fitters),
        ("selected", model.selected(train, rng), fitters | other_searches),
    ):
        for name, fitter in methods.items():
            start_s = time.process_time()
            machine = fitter(train.mapped(projection))
            cpu_s = time.process_time() - start_s
            right = is_right(machine(projection(test.inputs)), test.unstable)
            yield f"{name}, {features}", right, projection.matrix.shape[1], cpu_s


def _svm(samples: Samples, folds: int) -> Classifier:
    """Tuned by cross-validation, as the machine is."""
    best = GridSearchCV(SVC(), _SVM_SETTINGS, cv=folds).fit(samples.inputs, samples.unstable)
    return lambda inputs: best.predict(inputs).astype(float)


def _time(report: Report, train: Samples, test: Samples) -> None:
    """From the 23 features on. Tuning changes the weights, and not the cost."""
    projection = model.principal(train)
    machine = model.plain(train.mapped(projection), np.random.default_rng(0))
    batch_us = cpu_us(lambda: machine(projection(test.inputs)))
    alone_us = cpu_us(lambda: machine(projection(test.inputs[:1])))
    costs: Row = {"in_a_batch_us": round(batch_us / len(test), 2), "alone_us": alone_us}
    report.table("CPU time for each sample", {"ELM": costs})
