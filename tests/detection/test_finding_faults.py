"""A fault's start and clearing, found from the measurements of a known grid."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.assess.disturbances import (
    START_S,
    at,
    branch,
    given_s,
    recorded,
    revisions_of,
    scenario,
    seconds,
    silenced,
    switched,
)
from tests.assess.sites import quiet, shipped
from tsadaemon.assess.bundle_detector import replay
from tsadaemon.assess.monitor import Monitor
from tsadaemon.frames.degrade import Degradation, degrade
from tsadaemon.frames.recording import MISSING, NS
from tsadaemon.grading.conditions import CONDITIONS, STANDARD
from tsadaemon.grading.trials import trials
from tsadaemon.grid.pmu import EPOCH_NS
from tsadaemon.grid.switching import SET_BRANCH, fault_line, open_line


def faults_in(recording):
    return [one for one in replay(shipped(), recording)[1] if one.kind == "fault"]


def history_of(recording):
    return replay(shipped(), recording)[0]


def edges_s(fault):
    return (fault.t_ns - EPOCH_NS) / NS, (fault.clear_ns - EPOCH_NS) / NS


@pytest.mark.parametrize("name", [*(condition.name for condition in STANDARD), "everyday", "ends-apart"])
def test_each_fault_is_found_once_and_timed_between_frames(name):
    errors_ms = []
    for truth, recording in trials(shipped(), CONDITIONS[name], 48, seed=11):
        history, (fault, opening) = replay(shipped(), recording)
        assert opening.buses == fault.buses == truth.line
        errors_ms.append([abs(fault.t_ns - truth.fault_ns) / 1e6, abs(fault.clear_ns - truth.clear_ns) / 1e6])
        assert not history.slow_filter
        assert not fault.in_gap
    assert np.percentile(errors_ms, 95, axis=0).max() < (1.5 if name == "clean" else 4)
    assert np.max(errors_ms) < 1e3 / 60


def test_a_clearing_shows_though_a_slipping_machine_holds_the_voltages_down():
    for line in ("22-23", "28-29", "26-28"):
        for duration_s in (0.32, 0.35):
            recording = recorded(scenario(duration_s, line, position=0.9), START_S + duration_s + 0.135)
            for seen, error_s in (recording, 0.005), (silenced(recording, *range(1, 30)), 0.015):
                (fault,) = faults_in(seen)
                assert edges_s(fault)[1] == pytest.approx(START_S + duration_s, abs=error_s)


@pytest.mark.parametrize(
    ("kind", "frames"), [("late_pmus", 2), ("late_pmus", 6), ("late_pmus", 30), ("frozen_pmus", 0)]
)
def test_pmus_that_miss_the_edges_are_named_and_their_echo_is_no_second_fault(kind, frames):
    clean = recorded(scenario(0.05, "16-17"), 2.0)
    spoiled = degrade(
        clean, Degradation(**{kind: 6}, time_offset_s=frames / 60, onset_s=0.2), np.random.default_rng(3)
    )
    differs = (spoiled.phasors[40] != clean.phasors[40]) & clean.layout.is_voltage
    (fault,) = faults_in(spoiled)
    set_aside = history_of(spoiled).quality().set_aside
    assert set_aside.keys() == {clean.layout.pmus[pmu] for pmu in clean.layout.pmu_of[differs]}
    assert len(set_aside) == 6
    assert edges_s(fault) == pytest.approx((START_S, START_S + 0.05), abs=0.002)


def test_m_class_filters_give_themselves_away():
    for _, recording in trials(shipped(), CONDITIONS["m-class"], 20, seed=11):
        assert history_of(recording).slow_filter


@pytest.mark.parametrize("delay_s", [2 / 60, 0.1, 0.2])
def test_a_fault_is_cleared_when_its_last_end_opens(delay_s):
    case, line = shipped().case, branch("16-17")
    changes = switched(
        fault_line(case, START_S, line, 0.2),
        fault_line(case, 0.68, line, 0.2, open_end=0),
        open_line(0.68 + delay_s, line),
    )
    (fault,) = faults_in(recorded(changes, 1.2))
    assert edges_s(fault)[1] == pytest.approx(0.68 + delay_s, abs=0.003)


@pytest.mark.parametrize("duration_s", [0.05, 0.12, 0.3])
def test_a_fault_that_hardly_dips_a_voltage_is_found_by_its_lines_currents(duration_s):
    recording = recorded(scenario(duration_s, "3-18", x_fault=1.0), 1.5)
    voltages = abs(recording.phasors[:, recording.layout.is_voltage])
    assert (voltages[38] > 0.98 * voltages[:30].mean(axis=0)).all()
    (fault,) = faults_in(recording)
    assert edges_s(fault) == pytest.approx((START_S, START_S + duration_s), abs=0.003)
    assert not history_of(recording).slow_filter


def test_a_faint_fault_gives_m_class_filters_away_too():
    recording = recorded(scenario(0.3, "3-18", x_fault=1.0), 1.5)
    assert history_of(degrade(recording, Degradation(m_class=True), np.random.default_rng(0))).slow_filter


def test_a_faint_fault_gives_the_same_revisions_frame_by_frame():
    recording, monitor = recorded(scenario(0.12, "3-18", x_fault=1.0), 1.2), Monitor(shipped())
    revisions = [found for row in range(len(recording)) for found in monitor.push(recording[row : row + 1])]
    assert revisions[0].message.line == (3, 18)
    assert given_s(revisions[0]) < START_S + 0.12 + 0.1 + 1 / 60
    assert [r.message for r in revisions + monitor.finish()] == [r.message for r in revisions_of(recording)]


def test_a_faint_fault_that_stays_on_does_not_delay_a_deep_ones_alarm():
    faint = fault_line(shipped().case, 0.52, branch("3-18"), 0.5, 1.0)
    first = revisions_of(recorded(switched(faint, after=scenario(0.2, "28-29")), 1.5))[0]
    assert given_s(first) < START_S + 0.2 + 0.1 + 1 / 60
    assert (first.message.verdict, first.message.machines) == ("unstable", [38])


@pytest.mark.parametrize("line", ["28-29", "21-22", "4-5"])
def test_a_stuck_breakers_fault_stays_on_its_line_until_the_backup_clears_it(line):
    recording = recorded(scenario(0.1, line, "stuck-breaker"), 1.3)
    (on,), (cleared,) = faults_in(recording[:66]), faults_in(recording)
    assert on.is_on and on.buses == cleared.buses == tuple(map(int, line.split("-")))
    assert edges_s(cleared) == pytest.approx((START_S, START_S + 0.6), abs=0.004)


@pytest.mark.parametrize(("line", "hidden"), [("26-29", (29, 38)), ("9-39", (39,)), ("28-29", (29, 38))])
def test_a_clearing_shows_though_the_machine_behind_the_fault_is_hidden(line, hidden):
    (fault,) = faults_in(silenced(recorded(scenario(0.32, line), 1.07), *hidden))
    assert edges_s(fault)[1] == pytest.approx(START_S + 0.32, abs=0.012)


@pytest.mark.parametrize("sequence", ["line-switching", "load-step"])
@pytest.mark.parametrize(
    "spoiled", [Degradation(late_pmus=12), Degradation(off_clock_pmus=20, clock_error_s=0.008)]
)
def test_late_pmus_and_wrong_clocks_make_no_fault_of_a_switching(sequence, spoiled):
    for seed, line in enumerate(("3-18", "4-14", "17-18", "16-17")):
        clean = recorded(scenario(line=line, sequence=sequence), 1.5)
        found = replay(shipped(), degrade(clean, spoiled, np.random.default_rng(seed)))[1]
        assert [one.kind for one in found] == ["branch-open"] * (sequence == "line-switching")


def test_one_pole_alone_clears_a_fault():
    case, line = shipped().case, branch("16-17")
    two_poles = open_line(0.7, line)
    two_poles["kind"], two_poles["y"] = SET_BRANCH, 0.6 * case.admittances[line].ravel()
    (fault,) = faults_in(recorded(switched(fault_line(case, START_S, line, 0.5, 0.03), two_poles), 1.2))
    assert edges_s(fault) == pytest.approx((START_S, 0.7), abs=0.003)


@pytest.mark.parametrize("sequence", ["reclose", "second-fault"])
def test_a_further_fault_joins_the_event(sequence):
    first, second = faults_in(recorded(scenario(0.06, "4-5", sequence), 2.0))
    assert edges_s(first) == pytest.approx((START_S, START_S + 0.06), abs=0.002)
    assert edges_s(second) == pytest.approx((START_S + 0.56, START_S + 0.62), abs=0.003)


def test_a_fault_that_strikes_again_within_the_window_puts_the_verdict_off():
    case, line = shipped().case, branch("4-5")
    again = switched(fault_line(case, 0.73, line, 0.5), open_line(0.85, line), after=scenario(0.06, "4-5"))
    assert edges_s(faults_in(recorded(again, 1.5))[1]) == pytest.approx((0.73, 0.85), abs=0.003)


def test_a_reclose_that_holds_is_no_fault():
    assert len(faults_in(recorded(scenario(0.15, "2-25", "good-reclose"), 3.0))) == 1


def test_a_fault_just_after_switching_starts_when_it_starts():
    changes = switched(open_line(0.4, branch("15-16")), after=scenario(0.08, "4-5"))
    assert edges_s(faults_in(recorded(changes, 1.2))[0]) == pytest.approx(
        (START_S, START_S + 0.08), abs=0.003
    )


def test_the_same_fault_has_the_same_id_whatever_frames_were_lost():
    clean = recorded(scenario(), 1.0)
    lossy = [degrade(clean, Degradation(packet_loss=0.1), np.random.default_rng(seed)) for seed in range(5)]
    exported = revisions_of(clean)[-1].recording
    assert {revisions_of(rows)[0].message.id for rows in (*lossy, exported)} == {"20260101T000000.6Z"}
    test = Monitor(shipped(), run="drill").push(clean)[0].message
    assert (test.id, test.test) == ("drill-20260101T000000.6Z", True)


def test_the_first_verdict_comes_with_the_frame_that_closes_the_window():
    recording, monitor = recorded(scenario(0.3), 1.5), Monitor(shipped())
    row, (revision,) = next(
        (row, found) for row in range(len(recording)) if (found := monitor.push(recording[row : row + 1]))
    )
    assert (row - 1) / 60 < seconds(revision.message.clear_time) + 0.1 <= row / 60
    assert seconds(revision.message.window_end) == pytest.approx(row / 60, abs=1e-6)
    assert revision.message.depth_pu == pytest.approx(
        (abs(recording.phasors[: row - 6]) / shipped().placement.base)[:, recording.layout.is_voltage].min(),
        abs=1e-3,
    )


@pytest.mark.parametrize("with_bundle", [True, False])
@pytest.mark.parametrize(
    ("duration_s", "sequence"), [(0.3, "line-fault"), (0.05, "reclose"), (0.08, "stuck-breaker")]
)
def test_any_chunking_gives_the_same_revisions(duration_s, sequence, with_bundle):
    spoiled = Degradation(packet_loss=0.1, late_pmus=6)
    clean = recorded(scenario(duration_s, "28-29" if duration_s > 0.1 else "4-5", sequence))
    recording = degrade(clean, spoiled, np.random.default_rng(0))

    def summary(revisions):
        return [(revision.message, revision.alarm, len(revision.recording)) for revision in revisions]

    whole = summary(revisions_of(recording, with_bundle))
    assert whole

    @settings(max_examples=6)
    @given(st.lists(st.integers(1, 40), min_size=1, max_size=6))
    def check(sizes):
        monitor, revisions, first = Monitor(shipped() if with_bundle else None), [], 0
        while first < len(recording):
            for size in sizes:
                revisions += monitor.push(recording[first : first + size])
                first += size
        assert summary(revisions + monitor.finish()) == whole

    check()


@pytest.mark.parametrize("line", ["15-16", "21-22", "28-29", "2-25", "8-9", "16-24"])
def test_routine_switching_is_an_event_with_no_alarm_and_a_step_up_in_load_is_none(line):
    revisions = revisions_of(recorded(scenario(line=line, sequence="line-switching"), 1.5))
    assert not any(revision.alarm for revision in revisions)
    ((opening,),) = {tuple((one.kind, *one.buses) for one in r.message.disturbances) for r in revisions}
    assert opening == ("branch-open", *map(int, line.split("-")))
    assert revisions_of(recorded(scenario(line=line, sequence="load-step"), 1.5)) == []


@pytest.mark.parametrize("until_row", [63, 75, None])
@pytest.mark.parametrize(
    ("buses", "channel", "factor"),
    [
        ((16,), "V", 0.0),
        ((16, 38), "V", 0.001),
        ((16, 17), "V", 2 / 3),
        ((16, 38), "", MISSING),
        ((16, 38), "", 0.0),
        ((16,), "I", 0.0),
        (range(1, 40), "V", 3**-0.5),
        (range(1, 40), "", 0.0),
    ],
    ids=["dead-vt", "two-dead-vts", "fuses", "dropout", "zero-filled", "dead-cts", "base", "all-zero"],
)
def test_failing_instruments_are_not_events(buses, channel, factor, until_row):
    recording = quiet(rows=150)
    recording.phasors[60:until_row, at(recording, *buses, channel=channel)] *= factor
    assert revisions_of(recording) == []


def test_one_garbled_instant_is_not_an_event():
    recording = quiet(rows=150)
    recording.phasors[60] *= 0.3
    assert revisions_of(recording) == []


def test_an_edge_lost_in_a_gap_is_never_called_stable():
    recording = recorded(scenario(0.15, "4-5"), 1.2)
    assert revisions_of(recording)[0].message.verdict == "stable"
    first = revisions_of(recording[np.r_[:42, 48 : len(recording)]])[0].message
    assert first.verdict != "stable"


@settings(max_examples=40)
@given(st.integers(0, 2**32 - 1), st.booleans())
def test_wild_data_never_crashes_and_every_event_ends(seed, with_bundle):
    rng, recording = np.random.default_rng(seed), quiet(rows=200)
    for _ in range(rng.integers(1, 12)):
        first, chosen = rng.integers(200), rng.random(recording.phasors.shape[1]) < rng.random()
        factors = rng.choice([0, 0.2, 0.7, 0.95, 3, 1j, np.nan], chosen.sum() if rng.random() < 0.5 else 1)
        recording.phasors[first : first + rng.integers(1, 60), chosen] *= factors
    steps_ns = rng.choice([NS // 60, NS // 10, 3 * NS], 200, p=[0.95, 0.045, 0.005])
    revisions = revisions_of(replace(recording, t_ns=EPOCH_NS + steps_ns.cumsum()), with_bundle)
    ended = [revision.message.id for revision in revisions if revision.final]
    assert sorted(ended) == sorted({revision.message.id for revision in revisions})


def test_after_warming_up_no_disturbance_waits_for_a_kernel():
    """In a fresh process, since other tests load kernels too."""
    script = """
from tests.assess.disturbances import recorded, revisions_of, scenario, shipped, silenced
from tsadaemon.assess import monitor
import sys

def loaded():
    modules = [module for name, module in sys.modules.items() if name.startswith("tsadaemon.")]
    named = {(module.__name__, k): v for module in modules for k, v in vars(module).items()}
    return {k: len(v.signatures) for k, v in named.items() if hasattr(v, "signatures")}

monitor.warm_up(shipped())
monitor.warm_up(None)
before = loaded()
for sequence in ("ends-apart", "reclose", "stuck-breaker", "never-clears", "line-switching"):
    recording = recorded(scenario(0.1, "16-17", sequence), 2.0)
    for rows in (recording, silenced(recording, *range(1, 30))[::2]):
        revisions_of(rows), revisions_of(rows, with_bundle=False)
assert revisions_of(recorded(scenario(0.1, "3-18", x_fault=1.0), 1.0))
assert loaded() == before, [name for name, count in loaded().items() if count != before[name]]
"""
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], check=True, timeout=600)
