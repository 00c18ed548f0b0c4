"""An event as a sequence of disturbances. The detector and its verdicts are scripted, as a timeline."""

import numpy as np
import pytest

from tests.assess.disturbances import branch, machine, recorded, revisions_of, seconds, story, switched
from tests.assess.hazardous import driven
from tests.assess.sites import shipped
from tsadaemon.assess.message import Assessment
from tsadaemon.assess.monitor import Monitor
from tsadaemon.detection.disturbance import Disturbance, Findings
from tsadaemon.frames.recording import NS
from tsadaemon.grid.pmu import EPOCH_NS
from tsadaemon.grid.switching import close_line, open_line, trip_machine


def ns(t_s):
    return EPOCH_NS + round(t_s * NS)


def opens(t_s, buses=(3, 4)):
    return Disturbance("branch-open", ns(t_s), buses, "1")


def fault(t_s, clear_s):
    return Disturbance("fault", ns(t_s), (3, 4), clear_ns=clear_s and ns(clear_s), depth_pu=0.5)


def trips(t_s, bus=38):
    return Disturbance("unit-trip", ns(t_s), (bus,), "1", mw=830.04)


@pytest.fixture
def script(monkeypatch):
    """Each line is (when it is found, all disturbances so far, the verdict on them). Gives those assessed."""
    lines, assessed = [], []

    class Scripted:
        busy, timing_edge, in_service, now_ns = False, False, None, 0

        def __init__(self, bundle, ring, from_ns):
            self.ring, self.told = ring, 0
            self.screen = self.rearm = self.prepare = lambda *_: None
            self.assessor = lambda: self

        def advance(self, until_ns, ended=False):
            if self.told == len(lines) or ns(lines[self.told][0]) > until_ns:
                return None
            found_s, disturbances, self.verdict = lines[self.told]
            self.now_ns, self.told = self.ring.first_from(ns(found_s)), self.told + 1
            return Findings(0, tuple(disturbances))

        def assess(self, recording, disturbances):
            assessed.append(((recording.t_ns[0] - EPOCH_NS) / NS, list(disturbances)))
            return Assessment(self.verdict, "Scripted.", float(self.verdict == "unstable"))

    def play(*timeline):
        lines.extend(timeline)
        return assessed

    monkeypatch.setattr("tsadaemon.assess.monitor.BundleDetector", Scripted)
    return play


def steady(until_s, sizes=1.0):
    return driven(np.zeros((round(until_s * 60), 10)), sizes)


def times(revisions):
    return [seconds(revision.message.as_of) for revision in revisions]


def test_routine_switching_is_an_event_with_no_alarm(script):
    script((1.05, [opens(1.0)], "stable"))
    revisions = revisions_of(steady(7))
    assert story(revisions) == [("stable", None), ("stable", "held")]
    assert times(revisions) == pytest.approx([1.1, 6.0])
    first = revisions[0].message
    assert (first.line, first.fault_time, first.depth_pu, first.id) == (
        (3, 4),
        None,
        None,
        "20260101T000001.0Z",
    )
    assert not any(revision.alarm for revision in revisions)


def test_each_disturbance_gets_its_verdict_and_the_first_opening_is_the_line(script):
    cleared = [fault(1.0, 1.1), opens(1.1)]
    script((1.15, cleared, "stable"), (1.45, [*cleared, opens(1.4, (4, 5))], "unstable"))
    revisions = revisions_of(steady(2))
    assert story(revisions) == [("stable", None), ("unstable", None), ("unstable", "unknown")]
    assert times(revisions)[:2] == pytest.approx([1.2, 1.5])
    second = revisions[1].message
    assert [(one.kind, one.buses) for one in second.disturbances][1:] == [
        ("branch-open", [3, 4]),
        ("branch-open", [4, 5]),
    ]
    assert (second.line, seconds(second.last_switching_time)) == ((3, 4), pytest.approx(1.4))


def test_a_trip_that_saves_the_grid_withdraws_the_alarm_and_can_end_held(script):
    cleared = [fault(1.0, 1.1), opens(1.1)]
    script((1.15, cleared, "unstable"), (1.35, [*cleared, trips(1.3)], "stable"))
    revisions = revisions_of(recorded(switched(trip_machine(1.3, machine(38))), 9.0))
    assert story(revisions) == [("unstable", None), ("stable", None), ("stable", "held")]
    assert [(one.message.severity, one.alarm) for one in revisions] == [
        ("critical", True),
        (None, True),
        (None, False),
    ]
    assert revisions[1].message.disturbances[-1].mw == 830.0
    assert "line 3-4 and unit 38" in revisions[2].message.reason


@pytest.mark.parametrize(("then", "verdict"), [(fault(1.4, 1.5), "stable"), (opens(1.5), "uncertain")])
def test_neither_a_further_fault_nor_doubt_lowers_a_critical_alarm(script, then, verdict):
    script((1.15, [fault(1.0, 1.1)], "unstable"), (1.55, [fault(1.0, 1.1), then], verdict))
    assert {revision.message.severity for revision in revisions_of(steady(2))} == {"critical"}


def test_a_cascade_cannot_put_the_verdict_off_for_ever(script):
    cascade = [opens(1 + 0.05 * k, (k + 1, k + 2)) for k in range(10)]
    script(*((1.03 + 0.05 * k, cascade[: k + 1], "unstable") for k in range(10)))
    given_s = times(revisions_of(steady(3)))[:-1]
    assert given_s[0] == pytest.approx(1.25, abs=0.02)
    assert given_s[-1] == pytest.approx(1.55, abs=0.02)


def test_a_verdict_waits_for_an_edge_but_not_for_ever(script, monkeypatch):
    script((1.05, [opens(1.0)], "stable"))
    monkeypatch.setattr("tsadaemon.assess.monitor.BundleDetector.timing_edge", True)
    assert times(revisions_of(steady(2)))[0] == pytest.approx(1.2)


def test_findings_that_are_withdrawn_in_time_are_no_event(script):
    script((1.03, [opens(1.0)], "unstable"), (1.06, [], "stable"))
    assert revisions_of(steady(2)) == []


def test_a_disturbance_that_is_named_anew_is_published(script):
    script((1.05, [opens(1.0)], "stable"), (1.31, [opens(1.0, (4, 5))], "stable"))
    assert [revision.message.line for revision in revisions_of(steady(2))] == [(3, 4), (4, 5), (4, 5)]


def test_an_event_stays_open_while_a_fault_is_on(script):
    script((1.05, [fault(1.0, None)], "stable"), (12.05, [fault(1.0, 12.0)], "stable"))
    t_s = np.arange(18 * 60)[:, None] / 60
    revisions = revisions_of(steady(18, np.where((t_s > 1) & (t_s < 12), 0.96, 1.0)))
    assert [revision.message.severity for revision in revisions[:2]] == ["warning", "warning"]
    assert story(revisions)[-1] == ("stable", "held")
    assert times(revisions)[-1] > 12


def test_an_island_that_is_joined_again_ends_held(script):
    case, tie = shipped().case, branch("16-19")
    closes = Disturbance("branch-close", ns(7.0), (16, 19), "1")
    script((1.05, [opens(1.0, (16, 19))], "stable"), (7.05, [opens(1.0, (16, 19)), closes], "stable"))
    recording = recorded(switched(open_line(1.0, tie), close_line(case, 20.0, tie)), 14.0)
    recording.phasors[420:], recording.freq[420:] = steady(14.1).phasors[420 : len(recording)], 60.0
    revisions = revisions_of(recording)
    assert len({revision.message.id for revision in revisions}) == 1
    assert max(times([one for one in revisions if one.message.severity == "critical"])) < 7.2
    assert (revisions[-1].message.outcome, revisions[-1].message.severity) == ("held", None)


def test_an_event_that_lasts_keeps_its_memory_bounded_and_assesses_late_disturbances_afresh(script):
    openings = [opens(t_s) for t_s in range(20, 150, 12)]
    assessed = script(
        *((t_s + 0.05, [one], "stable") for t_s, one in zip(range(20, 150, 12), openings, strict=True))
    )
    t_s = np.arange(160 * 60)[:, None] / 60
    revisions = revisions_of(steady(160, np.where((t_s > 2) & (t_s < 150), 0.85, 1.0))[::3])
    assert len({revision.message.id for revision in revisions}) == 1
    assert (revisions[-1].message.outcome, len(revisions[-1].message.disturbances)) == ("held", len(openings))
    assert assessed[-1] == (pytest.approx(139.0), openings[-1:])
    assert max(len(revision.recording) for revision in revisions) < 20 * (31 + 31 + 9)
    assert revisions[-1].recording.t_ns[0] == EPOCH_NS


@pytest.mark.parametrize("rows", [1, 7, 100])
def test_how_the_rows_are_cut_changes_nothing(script, rows):
    script((1.05, [opens(1.0)], "stable"), (9.05, [opens(9.0)], "stable"))
    t_s = np.arange(18 * 60)[:, None] / 60
    recording, monitor = steady(18, np.where((t_s > 3) & (t_s < 11), 0.85, 1.0)), Monitor(shipped())
    pieces = [one for k in range(0, len(recording), rows) for one in monitor.push(recording[k : k + rows])]
    assert [one.message for one in pieces] == [one.message for one in revisions_of(recording)]
    assert [[hazard.kind for hazard in one.message.hazards] for one in pieces][1] == ["low-voltage"]
