import importlib.util

import msgspec
import numpy as np
import pytest
from scipy.stats import binomtest

from tsadaemon.assess.message import EventMessage, Quality, Scores, iso_time
from tsadaemon.frames.recording import NS
from tsadaemon.grading.grade import Grade, grade
from tsadaemon.grading.summary import Marks, interval, summarise
from tsadaemon.grading.truth import Truth
from tsadaemon.grid.pmu import EPOCH_NS


def message(verdict, p_unstable=None, **fields):
    blank = dict.fromkeys(EventMessage.__struct_fields__)
    usual = {"id": "a", "revision": 1, "scores": Scores(), "quality": Quality(), "reason": ""}
    return EventMessage(**blank | usual | {"verdict": verdict, "p_unstable": p_unstable} | fields)


@pytest.mark.parametrize(
    ("unstable", "messages", "mistake"),
    [
        (True, [message("unstable", 0.99)], None),
        (True, [message("uncertain", 0.5)], None),
        (True, [message("stable", 0.01), message("unstable", 1.0, revision=2)], "missed"),
        (False, [message("unstable", 0.99)], "false alarm"),
        (False, [message("uncertain", 0.6)], "leant the wrong way"),
        (False, [message("unassessable")], "unassessable"),
        (False, [message("stable", 0.0), message("stable", 0.0, id="b")], "extra event"),
        (False, [], "no answer"),
    ],
)
def test_the_first_verdict_is_the_one_graded(unstable, messages, mistake):
    assert grade(Truth(unstable), messages).mistake == mistake


def test_silence_is_wrong_and_misses_an_instability():
    summary = summarise([grade(Truth(True), []), grade(Truth(False), [])])
    assert (summary.accuracy, summary.missed, summary.false_alarms, summary.undecided) == (0, 1, 0, 100)


def test_a_later_warning_is_a_needless_alarm():
    warned = [message("stable", 0.0), message("uncertain", 0.3, revision=2, severity="warning")]
    grades = [grade(Truth(False), warned), grade(Truth(False), warned[:1]), grade(Truth(True), warned)]
    assert summarise(grades).needless_alarms == 50


def test_the_columns_are_those_of_the_reference_script(shared):
    spec = importlib.util.spec_from_file_location("score", shared / "reference" / "score.py")
    spec.loader.exec_module(score := importlib.util.module_from_spec(spec))
    rng, origin_ns = np.random.default_rng(0), EPOCH_NS + NS // 2
    truths, found, grades = [], [], []

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    for _ in range(400):
        unstable = one_of(True, False)
        truths.append({"unstable": unstable, "clear": 0.2, "line": [3, 4], "ahead": [38], "slip_time": 1.0})
        messages = [
            message(
                one_of("stable", "unstable", "uncertain", "unassessable"),
                one_of(None, 0.5, rng.random()),
                id=one_of("a", "b"),
                revision=one_of(1, 1, 2),
                scores=Scores(ensemble=one_of(None, rng.random())),
                clear_time=one_of(None, iso_time(origin_ns + rng.normal(0.2, 0.01) * NS)),
                slip_time=one_of(None, iso_time(origin_ns + rng.normal(1, 0.1) * NS)),
                line=one_of(None, (3, 4), (4, 3), (4, 5)),
                machines=one_of(None, [38], [37, 38]),
            )
            for _ in range(rng.integers(4))
        ]
        found.append(msgspec.json.decode(msgspec.json.encode(messages)))
        truth = Truth(unstable, None, origin_ns + NS // 5, (3, 4), origin_ns + NS, (38,))
        grades.append(grade(truth, messages))
    expected, ours = score.summarise(truths, found), msgspec.to_builtins(summarise(grades))
    assert {column: ours[column] for column in expected} == expected


@pytest.mark.parametrize(("hits", "tries"), [(0, 50), (1, 1), (7, 20), (9965, 10_000), (200, 200)])
def test_intervals_are_exact(hits, tries):
    assert interval(hits, tries) == pytest.approx(tuple(binomtest(hits, tries).proportion_ci()), abs=1e-5)


def test_honest_probabilities_lie_on_the_diagonal():
    rng = np.random.default_rng(1)
    said = rng.beta(0.3, 0.3, 20_000)
    curve = summarise([Grade(bool(rng.random() < p), "uncertain", p) for p in said]).reliability
    assert sum(point.events for point in curve) == len(said)
    assert [point.unstable for point in curve] == pytest.approx([p.p_unstable for p in curve], abs=0.03)


def test_marks_are_met_at_their_limit_and_not_beyond():
    summary = summarise([Grade(False, "unstable", 1.0)] + [Grade(False, "stable", 0.0)] * 49)
    assert not Marks(accuracy=98, false_alarms=2, missed=0, machines=90).unmet(summary)
    assert Marks(accuracy=98.1, false_alarms=1.5).unmet(summary) == {
        "accuracy": "accuracy is 98%, and should be at least 98.1% (within luck for so few faults)",
        "false_alarms": "false_alarms is 2%, and should be at most 1.5% (within luck for so few faults)",
    }
    assert Marks(accuracy=100).unmet(summary) == {"accuracy": "accuracy is 98%, and should be at least 100%"}
    assert "luck" not in Marks(missed=0).unmet(summarise([Grade(True, "stable", 0.0)] * 2))["missed"]
