"""From the first verdict to the outcome."""

from dataclasses import replace

import numpy as np
import pytest

from tests.assess.disturbances import (
    START_S,
    at,
    branch,
    given_s,
    machine,
    recorded,
    revisions_of,
    run_of,
    scenario,
    seconds,
    silenced,
    story,
    switched,
)
from tests.assess.sites import quiet, shipped
from tsadaemon.assess.assessor import Assessor
from tsadaemon.assess.evidence import EventAnalysis
from tsadaemon.assess.monitor import Monitor
from tsadaemon.frames.recording import NS, Recording
from tsadaemon.grading.conditions import CONDITIONS
from tsadaemon.grading.trials import trials
from tsadaemon.grid.scenarios import FIELD, draw
from tsadaemon.grid.sequences import SEQUENCES, as_sequence
from tsadaemon.grid.switching import fault_line, open_line, trip_machine


@pytest.fixture
def misjudge(monkeypatch):
    """Make the assessor give a verdict of our choosing, the first time or always."""

    def patch(verdict, always=False, machines=None):
        real, calls = Assessor.assess, []

        def assess(self, until_ns, disturbances):
            found = real(self, until_ns, disturbances)
            calls.append(found)
            if always or len(calls) == 1:
                return replace(
                    found, verdict=verdict, p_unstable=float(verdict != "stable"), machines=machines
                )
            return found

        monkeypatch.setattr(Assessor, "assess", assess)

    return patch


def test_a_stable_fault_holds_and_pages_nobody():
    first, last = revisions = revisions_of(recorded(scenario()))
    assert story(revisions) == [("stable", None), ("stable", "held")]
    assert [(r.message.revision, r.alarm, r.final) for r in revisions] == [
        (1, False, False),
        (2, False, True),
    ]
    assert given_s(last) == pytest.approx(START_S + 5, abs=0.02)
    assert last.recording.t_ns[0] == first.recording.t_ns[0]


def test_a_predicted_slip_is_confirmed_and_its_dips_are_not_new_events():
    unstable = scenario(0.2)
    revisions = revisions_of(recorded(unstable, 8.0))
    assert story(revisions) == [("unstable", None), ("unstable", "slipped")]
    assert revisions[1].message.machines == [38]
    assert seconds(revisions[1].message.slip_time) == pytest.approx(run_of(unstable).slip_s[0], abs=0.1)


def test_a_stable_event_is_reassessed_before_the_slip(misjudge):
    misjudge("stable")
    revisions = revisions_of(recorded(scenario(0.2)))
    assert story(revisions) == [("stable", None), ("unstable", None), ("unstable", "slipped")]
    assert given_s(revisions[1]) - given_s(revisions[0]) < 0.11


@pytest.mark.parametrize("silent", [(), range(1, 30), range(30, 40)], ids=["all", "machines", "network"])
def test_a_measured_slip_is_critical_whatever_was_predicted(misjudge, silent):
    misjudge("stable", always=True)
    last = revisions_of(silenced(recorded(scenario(0.2)), *silent))[-1]
    message = last.message
    assert (message.severity, message.outcome, message.machines, last.alarm) == (
        "critical",
        "slipped",
        [38],
        True,
    )


def test_a_slip_needs_no_fault_before_it():
    case = shipped().case
    openings = as_sequence(case, draw(case, 200, 1, replace(FIELD, load_level=(1.3, 1.3))), "line-switching")
    weakened = openings[np.flatnonzero(run_of(openings, 0).unstable)[:1]]
    first, *_, last = revisions_of(recorded(weakened, 8.0))
    assert (first.message.verdict, first.message.fault_time) == ("unstable", None)
    assert first.message.line == case.branch_buses(weakened.line[0])
    assert given_s(first) < weakened.last_s[0] + 0.12
    message = last.message
    assert (message.id, message.severity, message.outcome) == (first.message.id, "critical", "slipped")
    assert message.machines == case.bus_numbers[case.machine_buses[run_of(weakened, 0).ahead[0]]].tolist()


def test_the_triggers_arm_again_once_the_grid_is_calm():
    slipping, later = recorded(scenario(0.3), 2.0), recorded(scenario(), 1.0)
    parts = [slipping, *[later[:30]] * 6, later]
    stream = Recording.joined(parts)
    stream.t_ns = slipping.t_ns[0] + np.arange(len(stream)) * NS // 60
    firsts = [revision.message.verdict for revision in revisions_of(stream) if revision.message.revision == 1]
    assert firsts == ["unstable", "stable"]


@pytest.mark.parametrize("gap_s", [1 / 60, 1, 10])
@pytest.mark.parametrize("slipping_s", [1.6, 2.5, 3.2])
def test_half_a_second_of_quiet_data_arms_the_triggers_after_a_slip(slipping_s, gap_s):
    slipping, later = recorded(scenario(0.2), slipping_s), recorded(scenario(0.2), 1.0)[6:]
    later.t_ns = later.t_ns - later.t_ns[0] + slipping.t_ns[-1] + round(gap_s * NS)
    revisions = revisions_of(Recording.joined([slipping, later]))
    assert story(revisions) == [
        ("unstable", None),
        ("unstable", "slipped"),
        ("unstable", None),
        ("unstable", "unknown"),
    ]


def test_triggers_that_have_failed_once_find_the_next_fault(monkeypatch):
    monitor, first = Monitor(shipped()), recorded(scenario(), 1.0)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("tsadaemon.detection.detector.Episode", lambda *_: 1 / 0)
        monitor.push(first)
    later = recorded(scenario(0.2), 1.0)
    assert story(monitor.push(replace(later, t_ns=later.t_ns + 2 * NS))) == [("unstable", None)]


@pytest.mark.parametrize("verdict", ["unstable", "uncertain"])
def test_an_alarm_is_withdrawn_only_when_the_machines_have_held(misjudge, verdict):
    misjudge(verdict, machines=[38])
    revisions = revisions_of(recorded(scenario()))
    assert story(revisions) == [(verdict, None), ("stable", "held")]
    assert (revisions[1].alarm, revisions[1].message.severity) == (True, None)
    assert "withdrawn" in revisions[1].message.reason


def frozen(recording, *buses):
    recording.phasors[120:, at(recording, *buses)] = recording.phasors[119, at(recording, *buses)]
    return recording


@pytest.mark.parametrize(
    ("spoiled", "why"),
    [
        (lambda: silenced(recorded(scenario()), 29, 38), "machine 38 was not observed"),
        (lambda: silenced(recorded(scenario()), 29, 38, from_s=3.0), "machine 38 was not observed"),
        (lambda: frozen(recorded(scenario()), 29, 38), "machine 38 was not observed"),
        (lambda: recorded(scenario(), 4.0), "the data ended"),
    ],
    ids=["unobserved", "drops-out", "frozen", "cut-short"],
)
def test_an_alarm_stands_unless_the_machine_is_seen_connected_and_in_step(misjudge, spoiled, why):
    misjudge("unstable", machines=[38])
    last = revisions_of(spoiled())[-1].message
    assert (last.severity, last.outcome) == ("critical", "unknown")
    assert why in last.reason


def test_a_machine_that_trips_is_named_at_once_and_the_rest_are_judged():
    revisions = revisions_of(recorded(switched(trip_machine(1.0, machine(37)), after=scenario()), 8.0))
    assert story(revisions)[:2] == [("stable", None), ("stable", None)]
    trip = revisions[1].message.disturbances[-1]
    assert (trip.kind, list(trip.buses), given_s(revisions[1])) == (
        "unit-trip",
        [37],
        pytest.approx(1.11, abs=0.01),
    )
    assert "line 28-29 and unit 37" in revisions[1].message.reason
    assert story(revisions)[-1][0] == "stable"


def test_a_machine_can_be_observed_from_the_next_bus_and_one_not_at_risk_need_not_be():
    assert story(revisions_of(silenced(recorded(scenario()), 38, 2, 30)))[-1] == ("stable", "held")


def test_a_machine_that_slips_unseen_behind_quiet_buses_has_not_held(misjudge):
    misjudge("unstable", machines=[38])
    recording = silenced(recorded(scenario(0.3)), 26, 28, 29, 38)
    voltages = recording.phasors[:, recording.layout.is_voltage]
    angles_deg = np.angle(voltages * voltages[:, [15]].conj(), deg=True)
    assert (np.nanmax(angles_deg, axis=1) - np.nanmin(angles_deg, axis=1)).max() < 120
    told = story(revisions_of(recording))
    assert set(told[:-1]) == {("unstable", None)} and told[-1] == ("unstable", "unknown")


def test_an_island_is_not_a_slip():
    split = switched(open_line(START_S, branch("16-19")))
    assert run_of(split).max_spread_deg[0] > 360
    assert {revision.message.outcome for revision in revisions_of(recorded(split))} == {None, "unknown"}


def test_an_island_that_a_fault_leaves_has_neither_slipped_nor_held():
    last = revisions_of(recorded(scenario(0.1, "16-19")))[-1].message
    assert last.outcome == "unknown"
    assert (last.severity, last.hazards[0].buses) == ("critical", [19, 20, 33, 34])


def turning(recording, hertz, *buses):
    t_s = (recording.t_ns - recording.t_ns[0]) / NS
    recording.phasors[:, at(recording, *buses)] *= np.exp(2j * np.pi * hertz * t_s)[:, None]
    return recording


@pytest.mark.parametrize("hertz", [0.02, 0.1, 0.15, 0.3, 3.0])
def test_a_drifting_clock_is_not_a_slip_even_when_a_fault_comes(hertz):
    fault = recorded(scenario())
    stream = Recording.joined([*[fault[:30]] * 40, fault])
    stream.t_ns = fault.t_ns[0] + np.arange(len(stream)) * NS // 60
    revisions = revisions_of(turning(stream, hertz, 33))
    assert len({revision.message.id for revision in revisions}) == 1
    assert revisions[-1].message.outcome != "slipped"


def test_a_unit_running_up_is_not_a_slip():
    recording = quiet(rows=600)
    recording.phasors[:, at(recording, 38, channel="I")] *= 1e-4
    recording.phasors[:, at(recording, 38, channel="V")] *= np.linspace(0.1, 1, 600)[:, None]
    assert revisions_of(turning(recording, -2.0, 38)) == []


def test_a_dead_bus_is_not_a_slip():
    recording, rng = quiet(rows=600), np.random.default_rng(0)
    columns = at(recording, 38, 29)
    recording.phasors[60:, columns] *= 1e-3 * np.exp(2j * np.pi * rng.random((540, len(columns))))
    assert revisions_of(recording) == []


def test_a_fault_that_never_clears_is_unassessable_and_then_critical_before_the_slip():
    stuck = scenario(line="16-17", sequence="never-clears", x_fault=0.012)
    revisions = revisions_of(recorded(stuck))
    assert story(revisions) == [("unassessable", None), ("unstable", None), ("unstable", "slipped")]
    first = revisions[0].message
    assert (first.severity, first.clear_time, first.p_unstable) == ("warning", None, None)
    assert "a breaker may be stuck" in first.reason
    assert given_s(revisions[0]) == pytest.approx(START_S + 0.41, abs=0.02)

    on_s = given_s(revisions[1]) - START_S
    cleared = [run_of(scenario(s, "16-17", x_fault=0.012), 0).unstable[0] for s in (on_s - 0.1, on_s + 0.02)]
    assert cleared == [False, True]


def test_a_shallow_fault_that_stays_on_is_told_by_its_line_currents():
    revisions = revisions_of(recorded(scenario(line="16-17", sequence="never-clears", x_fault=0.2)))
    assert story(revisions) == [("unassessable", None), ("unassessable", "unknown")]
    assert revisions[0].message.depth_pu > 0.9


def test_a_stuck_breakers_warning_outlasts_the_backup_clearing():
    revisions = revisions_of(recorded(scenario(0.08, "4-5", "stuck-breaker", x_fault=0.04)))
    assert story(revisions) == [("unassessable", None), ("uncertain", None), ("stable", "held")]
    assert seconds(revisions[1].message.clear_time) == pytest.approx(START_S + 0.58, abs=0.003)


def test_a_breaker_stuck_at_an_end_that_no_pmu_watches_is_not_stable():
    condition = replace(CONDITIONS["generators-only"], rework=SEQUENCES["stuck-breaker"])
    ((truth, recording),) = trials(shipped(), condition, 1, 3, first=251)
    first = revisions_of(recording)[0].message
    assert truth.unstable
    assert (first.verdict, first.severity, first.clear_time) == ("unassessable", "warning", None)


def test_the_longest_trained_fault_is_not_a_stuck_breaker():
    recording = recorded(scenario(0.35), 1.2)
    for rows in (recording, recording[::2], recording[1::2]):
        first = revisions_of(rows)[0].message
        assert seconds(first.clear_time) == pytest.approx(START_S + 0.35, abs=0.01)
        assert first.scores.ensemble > 0.5


def test_a_reclose_onto_the_fault_is_assessed_anew():
    case, line = shipped().case, branch("28-29")
    again = switched(fault_line(case, 2.0, line, 0.5), open_line(2.25, line), after=scenario())
    revisions = revisions_of(recorded(again))
    assert story(revisions) == [("stable", None), ("unstable", None), ("unstable", "slipped")]
    assert len({revision.message.id for revision in revisions}) == 1
    assert seconds(revisions[1].message.clear_time) == pytest.approx(2.25, abs=0.003)


@pytest.mark.parametrize("line", ["16-17", "2-3", "6-7", "25-26"])
def test_a_reclose_that_the_machines_ride_out_pages_nobody_and_blames_no_pmu(line):
    revisions = revisions_of(recorded(scenario(0.08, line, "reclose")))
    assert story(revisions) == [("stable", None), ("stable", None), ("stable", "held")]
    assert revisions[1].message.quality.set_aside == {}
    told = [one.kind for one in revisions[1].message.disturbances]
    assert told == ["fault", "branch-open", "branch-close", "fault", "branch-open"]


def test_a_bus_fault_trips_no_line():
    revisions = revisions_of(recorded(scenario(0.08, "4-5", "bus-fault")))
    assert story(revisions) == [("stable", None), ("stable", "held")]
    assert revisions[0].message.line is None


def test_data_that_stops_during_the_fault_is_unassessable():
    (revision,) = revisions_of(recorded(scenario(0.3, "4-5"), START_S + 0.06))
    assert (revision.message.verdict, revision.alarm, revision.final) == ("unassessable", True, True)
    assert "The data ends" in revision.message.reason


def test_a_recording_that_ends_in_the_window_is_assessed_on_the_frames_it_has():
    (revision,) = revisions_of(recorded(scenario(0.3), START_S + 0.36))
    assert story([revision]) == [("unstable", "unknown")]


def test_a_long_gap_ends_the_event_and_the_monitor_goes_on():
    first = recorded(scenario(), 1.0)
    revisions = revisions_of(Recording.joined([first, replace(first, t_ns=first.t_ns + 4 * NS)]))
    assert story(revisions) == [("stable", None), ("stable", "unknown")] * 2


@pytest.mark.parametrize("method", ["__init__", "examine"])
def test_a_failing_assessor_gives_a_warning_and_a_slip_is_still_seen(monkeypatch, method):
    monkeypatch.setattr(EventAnalysis, method, lambda *_: 1 / 0)
    revisions = revisions_of(recorded(scenario(0.2)))
    assert story(revisions) == [("unassessable", None), ("unstable", "slipped")]
    assert "ZeroDivisionError" in revisions[0].message.reason


@pytest.mark.parametrize(
    ("setting", "value", "verdict"),
    [("doubts", ["BUS4 reads too low."], "uncertain"), ("refusal", "BUS4 reads too low.", "unassessable")],
)
def test_data_that_fails_its_checks_is_never_stable(setting, value, verdict):
    monitor = Monitor(shipped())
    setattr(monitor, setting, value)
    revisions = monitor.push(recorded(scenario()))
    assert story(revisions) == [(verdict, None), (verdict, "unknown")]
    assert revisions[0].message.reason.startswith("BUS4 reads too low")
    assert revisions[0].message.p_unstable == (0.2 if verdict == "uncertain" else None)


@pytest.mark.parametrize(
    ("duration_s", "until_s", "idle", "verdict_due", "slipping"),
    [
        (0.08, 0.5, True, False, False),
        (0.08, 0.75, False, True, False),
        (0.08, 3, False, False, False),
        (0.2, 3, True, False, True),
    ],
)
def test_a_monitor_tells_what_it_is_busy_with(duration_s, until_s, idle, verdict_due, slipping):
    monitor = Monitor(shipped())
    monitor.push(recorded(scenario(duration_s), until_s))
    assert (monitor.idle, monitor.verdict_due, monitor.slipping) == (idle, verdict_due, slipping)
    assert len(monitor.recent(0.41)) == 25
