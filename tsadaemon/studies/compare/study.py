"""Trains all methods on the same faults, tests them on the same others, and tries each in the ensemble."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from tsadaemon.arrays import Flags, Floats
from tsadaemon.assess.bundle import load_bundle
from tsadaemon.frames.degrade import Degradation
from tsadaemon.grading.conditions import CONDITIONS
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.psse import shipped_case
from tsadaemon.studies import fl_cnn
from tsadaemon.studies.common.faults import Samples
from tsadaemon.studies.common.report import Report
from tsadaemon.studies.common.scores import accuracy, cpu_us, is_right, percent, ranking, score
from tsadaemon.studies.common.training import Classifier
from tsadaemon.studies.compare.methods import DAEMON_FEATURES, Method, methods
from tsadaemon.studies.compare.windows import Windows, degraded, field_faults

DAEMON = "the daemon's ensemble"
_CONDITIONS = ("clean", "missing-pmus", "packet-loss", "time-offset", "clock-error", "all-at-once")
_TRAIN, _VALIDATE, _TEST = 0x57D10001, 0x57D10002, 0x57D10003  # seeds that no bundle was made with
_SUREST = 1e-7

Reader = Callable[[Windows], Floats]
ByMethod = dict[str, Floats]


def run(report: Report) -> None:
    placement = Placement(shipped_case())
    entrants = methods(report, placement)
    conditions = {name: [CONDITIONS[name].degradation(len(placement.buses))] for name in _CONDITIONS}
    mixed = {"mixed": [conditions[name][0] for name in (*_CONDITIONS, *["clean"] * 4)]}

    describers = {name: method.describe for name, method in entrants.items()}
    described, unstable = _read(placement, report.size(24_000, 200), _TRAIN, mixed, describers)
    readers, fitting_s = {}, {}
    for name, method in entrants.items():
        report.say(f"fitting {name}")
        start_s = time.process_time()
        readers[name] = _reader(method, method.fit(Samples(described["mixed"].pop(name), unstable)))
        fitting_s[name] = round(time.process_time() - start_s)
    bundle = load_bundle(None)  # as shipped: it learns nothing here
    readers[DAEMON] = lambda windows: bundle.ensemble.score_many(windows.t_s, windows.phasors)[:, 2]

    report.say("validating and testing")
    validation, validation_unstable = _read(placement, report.size(12_000, 100), _VALIDATE, mixed, readers)
    answers, unstable = _read(placement, report.size(10_000, 50), _TEST, conditions, readers)
    one, _ = next(field_faults(placement, 1, _TRAIN))
    rows = {name: score(answers["clean"][name], unstable) for name in readers}
    for name, reader in readers.items():
        rows[name] |= {"verdict_us": _verdict_us(reader, one), "fitting_cpu_s": fitting_s.get(name)}
    report.table(f"Clean, with bundle {bundle.label}", rows)
    _by_condition(report, answers, unstable)
    for condition in ("clean", "all-at-once"):
        joined = _joined(validation["mixed"], validation_unstable, answers[condition])
        report.table(f"Added to the ensemble, {condition}", ranking(joined, unstable))

    papers = [name for name in readers if name not in (DAEMON, DAEMON_FEATURES)]
    best = max(papers, key=lambda name: is_right(validation["mixed"][name], validation_unstable).sum())
    report.table("The best paper's method on the validation faults", {best: rows[best]})
    report.finish(rows[best], fl_cnn.PAPER_ACCURACY, len(unstable))


def _reader(method: Method, fitted: Classifier) -> Reader:
    return lambda windows: fitted(method.describe(windows))


def _verdict_us(reader: Reader, one: Windows) -> float:
    """From the phasors on. A copy of the window has none of its signals worked out yet."""
    return cpu_us(lambda: reader(replace(one)))


def _read(
    placement: Placement,
    count: int,
    seed: int,
    conditions: dict[str, list[Degradation]],
    readers: dict[str, Reader],
) -> tuple[dict[str, ByMethod], Flags]:
    """What each reader makes of the same faults under each condition, and which of them are unstable."""
    rng, labels = np.random.default_rng(seed), []
    parts: defaultdict[tuple[str, str], list[Floats]] = defaultdict(list)
    for clean, unstable in field_faults(placement, count, seed):
        labels.append(unstable)
        for condition, degradations in conditions.items():
            windows = degraded(clean, degradations, rng)
            for name, reader in readers.items():
                parts[condition, name].append(reader(windows))
    read = {
        condition: {name: np.concatenate(parts.pop((condition, name))) for name in readers}
        for condition in conditions
    }
    return read, np.concatenate(labels)


def _by_condition(report: Report, answers: dict[str, ByMethod], unstable: Flags) -> None:
    rights = {
        name: {condition: is_right(answers[condition][name], unstable) for condition in answers}
        for name in answers["clean"]
    }
    for title, column in (("Accuracy by condition", "accuracy"), ("Its intervals", "interval")):
        rows = {
            name: {key: accuracy(right)[column] for key, right in by.items()} for name, by in rights.items()
        }
        report.table(title, rows)
    with report.figure("errors", height_in=3.2, width_in=9) as (axes,):
        for k, (name, by_condition) in enumerate(rights.items()):
            places = np.arange(len(answers)) + 0.8 * ((k + 0.5) / len(rights) - 0.5)
            axes.bar(
                places, [percent(~right) for right in by_condition.values()], 0.8 / len(rights), label=name
            )
        axes.set_xticks(range(len(answers)), list(answers), fontsize="small")
        axes.set_ylabel("wrong, % of faults")
        axes.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))


def _joined(validation: ByMethod, unstable: Flags, test: ByMethod) -> ByMethod:
    """The ensemble's log odds and a method's, weighted by a regression on the validation faults."""

    def log_odds(answers: ByMethod, names: Sequence[str]) -> Floats:
        return np.column_stack(
            [logit(answers[name].astype(float).clip(_SUREST, 1 - _SUREST)) for name in names]
        )

    others = [name for name in test if name not in (DAEMON, DAEMON_FEATURES)]
    teams = (
        {"alone": [DAEMON]}
        | {f"with {name}": [DAEMON, name] for name in others}
        | {"with all five": [DAEMON, *others]}
    )
    return {
        team: LogisticRegression()
        .fit(log_odds(validation, names), unstable)
        .predict_proba(log_odds(test, names))[:, 1]
        for team, names in teams.items()
    }
