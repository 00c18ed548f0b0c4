"""The measured hazards: each is raised, stands, and clears when it ends."""

from itertools import product

import numpy as np
import pytest

from tests.assess.disturbances import (
    at,
    branch,
    machine,
    recorded,
    revisions_of,
    scenario,
    seconds,
    silenced,
    switched,
)
from tests.assess.hazardous import driven, oscillating, routine_operations, without_controls
from tests.assess.sites import shipped
from tsadaemon.assess.monitor import Monitor
from tsadaemon.detection.hazard import HazardLimits
from tsadaemon.frames.degrade import Degradation, degrade
from tsadaemon.grid.scenarios import own_point
from tsadaemon.grid.switching import close_line, open_line, trip_machine

both_ways = pytest.mark.parametrize("with_bundle", [True, False], ids=["bundle", "none"])


def standing(revisions, kind):
    """When the hazard was raised, as it was then, and when its end was published."""
    found = [
        (seconds(one.message.as_of), [h for h in one.message.hazards if h.kind == kind]) for one in revisions
    ]
    raised_s, [hazard] = next(one for one in found if one[1])
    return raised_s, hazard, next((t_s for t_s, hazards in found if t_s > raised_s and not hazards), None)


def kinds(revisions):
    return {hazard.kind for revision in revisions for hazard in revision.message.hazards}


def assert_withdrawn(revisions):
    alarms = [revision.message for revision in revisions if revision.alarm]
    assert (alarms[-1].severity, alarms[-1].hazards) == (None, [])
    assert all(message.severity for message in alarms[:-1])
    assert len({revision.message.id for revision in revisions}) == 1


def between(from_s, to_s, until_s):
    """[frame, 1]: 1 in that time and 0 outside it, with ramps of half a second."""
    t_s = np.arange(round(until_s * 60))[:, None] / 60
    return np.clip(2 * np.minimum(t_s - from_s, to_s - t_s), 0, 1)


def sagging(to, from_s, to_s, until_s):
    share = between(from_s, to_s, until_s)
    return driven(np.zeros((len(share), 10)), 1 - (1 - to) * share)


def off_nominal(hz, from_s, to_s, until_s):
    return driven(np.cumsum(between(from_s, to_s, until_s), axis=0) * hz * 360 / 60 * np.ones(10))


@both_ways
def test_low_voltage_that_stays(with_bundle):
    revisions = revisions_of(sagging(0.85, 1, 7, 11), with_bundle)
    raised_s, hazard, ended_s = standing(revisions, "low-voltage")
    assert (raised_s, ended_s) == pytest.approx((4.4, 7.8), abs=0.3)
    assert hazard.v_pu == pytest.approx(0.85, abs=0.02)
    assert (bool(hazard.buses), bool(hazard.pmus)) == (with_bundle, not with_bundle)
    assert_withdrawn(revisions)


@pytest.mark.parametrize(("to", "to_s"), [(0.85, 4), (0.93, 9)], ids=["short", "shallow"])
def test_a_short_or_shallow_low_voltage_is_no_hazard(to, to_s):
    assert kinds(revisions_of(sagging(to, 1, to_s, 10))) == set()


@both_ways
@pytest.mark.parametrize("share", [2 / 3, 0.5, 1e-3])
def test_a_failed_voltage_transformer_is_no_hazard(share, with_bundle):
    recording = sagging(1, 0, 0, 10)
    recording.phasors[60:400, at(recording, 8, channel="V")] *= share
    assert kinds(revisions_of(recording, with_bundle)) == set()


def test_a_hazard_does_not_clear_because_its_pmus_fall_silent():
    recording = silenced(sagging(0.85, 1, 8, 75), *range(1, 40), from_s=6)[::6]
    *_, last = revisions_of(recording)
    assert (last.message.severity, last.message.outcome) == ("warning", "unknown")
    assert seconds(last.message.as_of) == pytest.approx(67, abs=1)
    assert "silent for a minute" in last.message.reason


@both_ways
@pytest.mark.parametrize("reported", [True, False], ids=["reported", "from-angles"])
def test_frequency_out_of_band(reported, with_bundle):
    recording = off_nominal(-0.8, 1, 5, 8)
    recording.freq[:] = recording.freq if reported else np.nan
    revisions = revisions_of(recording, with_bundle)
    raised_s, hazard, ended_s = standing(revisions, "frequency")
    assert (raised_s, ended_s) == pytest.approx((2.4, 5.8), abs=0.2)
    assert hazard.hz == (pytest.approx(59.2, abs=0.05) if reported or with_bundle else None)
    assert_withdrawn(revisions)


def test_a_frequency_warning_that_is_about_to_end_still_gives_the_excursion():
    (hazard,) = revisions_of(off_nominal(-0.8, 1, 4, 4.3))[-1].message.hazards
    assert hazard.hz < 59.5


def drifting(by_deg, until_s):
    """Machine 38, ever faster for 7 s, while its voltage sinks."""
    t_s = np.arange(until_s * 60)[:, None] / 60
    lost = np.clip(t_s - 1, 0, 7) ** 2 / 49 * (np.arange(10) == 8)
    return driven(by_deg * lost, 1 - 0.05 * lost)


@pytest.mark.parametrize(
    ("limits", "kind", "recording"),
    [
        ({"frequency_hz": 0.2}, "frequency", lambda: off_nominal(0.3, 1, 4, 4)),
        ({"frequency_s": 0.3}, "frequency", lambda: off_nominal(0.6, 1, 2.5, 4)),
        ({"low_voltage_pu": 0.95}, "low-voltage", lambda: sagging(0.93, 1, 6, 6)),
        ({"low_voltage_pu": 1, "low_voltage_drop": 0.02}, "low-voltage", lambda: sagging(0.97, 1, 6, 6)),
        ({"low_voltage_s": 1}, "low-voltage", lambda: sagging(0.85, 1, 4, 5)),
        ({"oscillation_deg": 1}, "oscillation", lambda: oscillating(1.0, 0, 1.5, 10)),
        ({"oscillation_damping": 0.05}, "oscillation", lambda: oscillating(1.0, 0.04, 30, 10)),
        ({"oscillation_periods": 4}, "oscillation", lambda: oscillating(1.0, 0, 10, 10, to_s=5.5)),
        ({"drift_deg_per_s": 0.5}, "drift", lambda: drifting(6, 8)),
    ],
)
def test_the_site_sets_each_threshold(limits, kind, recording):
    assert kinds(revisions_of(recording())) == set()
    assert kinds(Monitor(shipped(), limits=HazardLimits(**limits)).push(recording())) == {kind}


def test_one_pmus_frequency_is_its_clocks():
    recording = off_nominal(0, 0, 0, 5)
    recording.freq[60:, 5] = 58.0
    assert revisions_of(recording) == []


@pytest.mark.parametrize(("hz", "damping"), [(0.11, 0.0), (0.37, 0.025), (0.8, -0.01), (1.95, 0.01)])
def test_an_oscillation_is_measured_within_eight_periods(hz, damping):
    recording = oscillating(hz, damping, 12, 1 + 9 / hz, buses=(33, 34))
    recording = degrade(recording, Degradation(packet_loss=0.1), np.random.default_rng(0))
    raised_s, hazard, _ = standing(revisions_of(recording), "oscillation")
    assert 5.5 < (raised_s - 1) * hz < 8
    assert (hazard.hz, hazard.damping) == pytest.approx((hz, damping), abs=0.005)
    assert sorted(hazard.buses) == [33, 34]


@both_ways
def test_an_oscillation_clears_when_it_ends(with_bundle):
    revisions = revisions_of(oscillating(1.0, 0.0, 10, 20, to_s=11), with_bundle)
    assert 11 < standing(revisions, "oscillation")[2] < 13.5
    assert_withdrawn(revisions)


@pytest.mark.parametrize(
    ("damping", "amplitude_deg", "to_s"),
    [(0.04, 30, 20), (0.0, 1.5, 20), (0.0, 10, 5.5)],
    ids=["damped", "small", "brief"],
)
def test_other_swings_are_no_hazard(damping, amplitude_deg, to_s):
    assert kinds(revisions_of(oscillating(1.0, damping, amplitude_deg, 14, to_s=to_s))) == set()


def test_a_drift_that_is_halted_clears():
    revisions = revisions_of(drifting(25, 18))
    raised_s, hazard, ended_s = standing(revisions, "drift")
    assert (hazard.buses, raised_s < 7, 8 < ended_s < 14) == ([38], True, True)
    assert_withdrawn(revisions)


def in_manual():
    """Machine 38's field voltage is fixed, and it slips at 8.66 s."""
    return without_controls(scenario(0.05, "26-28", x_fault=0.03), [38], manual=True)


@pytest.mark.parametrize("silent", [(), range(1, 30)], ids=["all", "machines"])
def test_a_slow_slip_belongs_to_its_fault_and_is_predicted(silent):
    messages = [one.message for one in revisions_of(silenced(recorded(in_manual(), 9.5), *silent))]
    assert [one.outcome for one in messages if one.outcome] == ["slipped"]
    critical = next(one for one in messages if one.severity == "critical")
    assert (critical.machines, seconds(critical.as_of) < 7.5) == ([38], True)


def test_a_drift_ends_when_its_machine_is_tripped():
    revisions = revisions_of(recorded(in_manual().then(trip_machine(7.5, machine(38))), 12))
    assert 7.5 < standing(revisions, "drift")[2] < 9


def test_a_poorly_damped_swing_has_not_held():
    revisions = revisions_of(recorded(without_controls(scenario(0.08, "21-22"), range(30, 40)), 16))
    assert kinds(revisions) == {"oscillation"}
    assert [one.message.outcome for one in revisions if one.final] == ["unknown"]


def test_a_frequency_that_is_still_falling_keeps_the_event_open():
    recording = recorded(switched(open_line(1.0, branch("3-4"))), 14.0)
    t_s = np.arange(len(recording))[:, None] / 60
    recording.freq -= 0.05 * np.maximum(t_s - 1, 0)
    revisions = revisions_of(recording)
    assert kinds(revisions) == {"frequency"}
    assert len({one.message.id for one in revisions}) == 1


@pytest.mark.parametrize("tie", ["22-35", "25-37", "2-30"])
def test_a_unit_that_is_cut_off_is_named_from_the_machines_pmus_alone(tie):
    recording = silenced(recorded(switched(open_line(1.0, branch(tie))), 3.0), *range(1, 30))
    revisions, buses = revisions_of(recording), [int(bus) for bus in tie.split("-")]
    named = {one.kind: one.buses for one in revisions[-1].message.disturbances}
    assert named == {"branch-open": buses, "unit-trip": buses[1:]}
    assert not any(one.alarm for one in revisions)


def test_an_angle_that_ramps_with_its_voltage_held_is_no_drift():
    t_s = np.arange(10 * 60)[:, None] / 60
    assert kinds(revisions_of(driven(2 * t_s * (np.arange(10) == 0)))) == set()


@pytest.mark.parametrize(("tie", "buses"), [("16-19", [19, 20, 33, 34]), ("19-20", [20, 34])])
def test_an_island_is_critical_within_half_a_second(tie, buses):
    revisions = revisions_of(recorded(switched(open_line(1.0, branch(tie))), 7.0))
    raised_s, hazard, ended_s = standing(revisions, "island")
    assert (raised_s < 1.5, hazard.buses, ended_s) == (True, buses, None)
    assert (revisions[-1].message.severity, revisions[-1].message.outcome) == ("critical", "unknown")


@pytest.mark.parametrize("tie", ["29-38", "6-31"])
def test_a_unit_that_is_cut_off_alone_is_no_island(tie):
    assert kinds(revisions_of(recorded(switched(open_line(1.0, branch(tie))), 7.0))) == set()


def test_a_dead_current_transformer_on_a_tie_is_no_island():
    recording = silenced(oscillating(0.5, 0.1, 30, 6, buses=(33, 34)), 19)
    recording.phasors[30:, at(recording, 16, channel="I_19")] *= 1e-4
    assert "island" not in kinds(revisions_of(recording))


def test_routine_operation_raises_no_alarm():
    recording = routine_operations(own_point(shipped().case), 8, 7.0, np.random.default_rng(1))
    assert not any(revision.alarm for revision in revisions_of(recording))


def test_a_line_that_closes_while_its_pmu_loses_a_frame_is_no_fault():
    line = branch("1-39")
    recording = recorded(switched(open_line(1.0, line), close_line(shipped().case, 4.0, line)), 5.0)
    for bus, row in product((1, 39), range(239, 243)):
        lossy = recording.copy()
        lossy.phasors[row, at(lossy, bus)] = np.nan
        told = [one.kind for one in revisions_of(lossy)[-1].message.disturbances]
        assert told == ["branch-open", "branch-close"]
