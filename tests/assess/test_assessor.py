"""Verdicts on simulated faults, from all the frames given: the monitor and its window play no part."""

import re
from dataclasses import replace

import numpy as np
import pytest

from tests.assess.sites import only, scaled, shipped
from tsadaemon.assess.assessor import Assessor
from tsadaemon.assess.bundle_detector import replay
from tsadaemon.assess.fusion import Fusion, indicators_of
from tsadaemon.assess.message import Scores
from tsadaemon.frames.degrade import Degradation, degrade
from tsadaemon.frames.recording import MISSING, NS
from tsadaemon.grading.conditions import CONDITIONS, STANDARD, Condition
from tsadaemon.grading.trials import Purpose, trials
from tsadaemon.grid.engine.dynamics import dynamics_of
from tsadaemon.grid.pmu import EPOCH_NS, report
from tsadaemon.grid.scenarios import line_fault
from tsadaemon.grid.simulator import simulate
from tsadaemon.stability.look_ahead import LADDER


def event(line, duration_s, until_s=0.11, change=lambda scenario: scenario):
    """The simulation, and its recording up to `until_s` after clearing."""
    case, placement = shipped().case, shipped().placement
    scenario = change(line_fault(case, case.find_branch(line), duration_s))
    runs = simulate(case, scenario, placement, 0.5 + duration_s + until_s)
    return runs, report(placement, runs.phasors[0], np.random.default_rng(0))


def assess(recording, bundle=None):
    history, disturbances = replay(bundle or shipped(), recording)
    return Assessor(bundle or shipped(), history).assess(recording.t_ns[-1], disturbances)


def test_an_instability_names_the_line_the_machine_and_the_moment():
    runs, recording = event("28-29", 0.2)
    found = assess(recording)
    assert (found.verdict, found.machines) == ("unstable", [38])
    assert (found.slip_ns - EPOCH_NS) / NS == pytest.approx(runs.slip_s[0], abs=0.01)
    told_ms = re.fullmatch(
        r"Machine 38 will slip in about (\d+) ms, after the loss of line 28-29\.", found.reason
    )
    assert int(told_ms[1]) == pytest.approx((found.slip_ns - recording.t_ns[-1]) / 1e6, abs=5)


def test_a_stable_swing_is_forecast_to_a_degree_or_two():
    _, recording = event("16-17", 0.1)
    whole, *_ = event("16-17", 0.1, until_s=2.0)
    found = assess(recording)
    assert (found.verdict, found.slip_ns, found.machines) == ("stable", None, None)
    assert found.peak_spread_deg == pytest.approx(whole.max_spread_deg[0], abs=1)
    spread = np.interp(
        whole.frames_s[0], (found.forecast.t_ns - EPOCH_NS) / NS, np.ptp(found.forecast.angles_deg, axis=1)
    )
    assert spread == pytest.approx(np.ptp(whole.angles_deg[0], axis=1), abs=2)


@pytest.mark.parametrize("condition", [c.name for c in STANDARD if not c.degradation(39).late_pmus])
def test_no_confident_verdict_is_wrong_and_most_are_confident(condition):
    verdicts = []
    for truth, recording in trials(shipped(), CONDITIONS[condition], 30, seed=11):
        found = assess(recording)
        assert found.verdict in ("uncertain", "unstable" if truth.unstable else "stable")
        verdicts.append(found.verdict)
    assert verdicts.count("uncertain") <= 5
    assert {"stable", "unstable"} <= set(verdicts)


def test_the_look_ahead_learns_an_inertia_that_the_file_has_wrong():
    def lighter(scenario):
        wrong = np.array([name == (8, "h") for name in dynamics_of(shipped().case).error_names])
        return replace(scenario, errors=-0.15 * wrong[None])

    filed, *_ = event("26-29", 0.1)
    runs, recording = event("26-29", 0.1, change=lighter)
    assert runs.max_spread_deg[0] - filed.max_spread_deg[0] > 5
    assert assess(recording).peak_spread_deg == pytest.approx(runs.max_spread_deg[0], abs=1.5)


def test_the_look_ahead_learns_loads_that_are_not_impedances():
    impedances, *_ = event("16-17", 0.15)
    runs, recording = event("16-17", 0.15, change=lambda s: s.with_loads((0.5, 0.4, 0.3, 0.3)))
    assert abs(runs.max_spread_deg[0] - impedances.max_spread_deg[0]) > 5
    assert assess(recording).peak_spread_deg == pytest.approx(runs.max_spread_deg[0], abs=2)


def test_quality_says_what_was_missing_set_aside_and_repaired():
    _, recording = event("16-17", 0.1)
    layout = recording.layout
    of = {pmu: layout.pmu_of == index for pmu, index in layout.pmu_index.items()}
    recording.phasors[:, of["BUS3"]] = MISSING
    recording.phasors[:, of["BUS10"]] *= np.exp(1j * np.radians(15))
    recording.phasors[6:, of["BUS22"]] = recording.phasors[:-6, of["BUS22"]]
    recording.phasors[20:, of["BUS26"]] = recording.phasors[20, of["BUS26"]]
    recording.phasors[-3, of["BUS5"]] = MISSING
    found = assess(scaled(recording, -1, "BUS2.I_25"))
    quality = found.quality
    assert (found.verdict, quality.missing, quality.frames_lost) == ("stable", ["BUS3"], 1)
    assert quality.set_aside.keys() == {"BUS22", "BUS26"}
    assert "late" in quality.set_aside["BUS22"] and "frozen" in quality.set_aside["BUS26"]
    assert quality.repaired.keys() == {"BUS10", "BUS2"}
    assert re.search(r"\+1[45]\.\d°", quality.repaired["BUS10"]) and "I_25" in quality.repaired["BUS2"]


def test_a_pmu_that_goes_wrong_during_the_fault_is_found_by_its_neighbours():
    runs, recording = event("16-17", 0.1)
    recording.phasors[31:, recording.layout.pmu_of == recording.layout.pmu_index["BUS35"]] *= np.exp(0.3j)
    found = assess(recording)
    assert list(found.quality.set_aside) == ["BUS35"]
    assert found.peak_spread_deg == pytest.approx(runs.max_spread_deg[0], abs=1)


class Opinion:
    def __init__(self, p):
        self.score = lambda *_: Scores(p, p, p)


@pytest.mark.parametrize(("duration_s", "ensemble"), [(0.05, 0.9999), (0.3, 0.0001)])
def test_a_true_conflict_is_uncertain_and_shows_both_scores(duration_s, ensemble):
    _, recording = event("28-29", duration_s)
    found = assess(recording, replace(shipped(), ensemble=Opinion(ensemble)))
    assert found.verdict == "uncertain" and "disagree" in found.reason
    assert found.scores.ensemble == ensemble
    assert found.scores.lookahead == pytest.approx(1 - ensemble, abs=0.01)


def test_doubt_never_reads_as_stable():
    _, recording = event("4-5", 0.06)
    assert assess(recording).verdict == "stable"
    assert assess(degrade(recording, Degradation(m_class=True), np.random.default_rng(0))).verdict != "stable"
    assert assess(recording[:-5]).verdict == "uncertain"
    assert assess(only(recording, {1})).verdict == "uncertain"
    garbled = recording.copy()
    garbled.phasors[31:] *= np.random.default_rng(0).uniform(0.8, 1.2, garbled.phasors[31:].shape)
    assert assess(garbled).verdict != "stable"


@pytest.mark.parametrize("reporting", [3, 5, 8])
def test_with_a_handful_of_pmus_it_doubts_more_and_is_not_confidently_wrong(reporting):
    few = Condition("few", "", degradation=lambda pmus: Degradation(missing_pmus=pmus - reporting))
    verdicts = []
    for truth, recording in trials(shipped(), few, 30, seed=1, purpose=Purpose.DRILL):
        verdicts.append(assess(recording).verdict)
        assert verdicts[-1] != ("stable" if truth.unstable else "unstable")
    assert verdicts.count("stable") >= reporting


def test_a_fault_that_is_still_on_is_judged_as_if_cleared_now():
    _, recording = event("28-29", 0.5)

    def after(seconds):
        return assess(recording[: round((0.5 + seconds) * 60) + 1])

    assert after(0.05).scores.lookahead < 0.1
    assert (after(0.25).verdict, after(0.25).machines) == ("unstable", [38])


@pytest.mark.parametrize(
    ("widest_deg", "verdict"), [(150, "stable"), (330, "uncertain"), (np.nan, "uncertain")]
)
def test_a_perturbed_run_that_all_but_slips_rules_out_stable(widest_deg, verdict):
    _, recording = event("16-17", 0.1)
    history, disturbances = replay(shipped(), recording)
    evidence, scores = Assessor(shipped(), history).gather(recording.t_ns[-1], disturbances)
    indicators = indicators_of(evidence, scores.ensemble)._replace(widest_drawn_rad=np.radians(widest_deg))
    assert Fusion().judge(indicators, [], "poor").verdict == verdict


@pytest.mark.parametrize("buses", [range(1, 40), range(30, 40)], ids=["all", "machines"])
def test_work_done_ahead_of_the_last_frame_leaves_the_verdict_the_same(buses):
    _, recording = event("16-17", 0.19)
    recording = only(recording, buses).in_layout(shipped().placement.layout)
    history, disturbances = replay(shipped(), recording)
    at_once, early = assess(recording), Assessor(shipped(), history)
    for until_ns in recording.t_ns[-4:-1]:
        early.prepare(until_ns, disturbances)
    found = early.assess(recording.t_ns[-1], disturbances)
    assert replace(found, forecast=None) == replace(at_once, forecast=None)


def test_with_inverters_filed_as_machines_stable_needs_room_for_twice_the_swing():
    decided = 0
    for truth, recording in trials(shipped(), CONDITIONS["inverters"], 40, seed=11):
        history, disturbances = replay(shipped(), recording)
        assessor, end_ns = Assessor(shipped(), history), recording.t_ns[-1]
        if assessor.assess(end_ns, disturbances).verdict == "stable":
            assert not truth.unstable
            assert not assessor.gather(end_ns, disturbances)[0].outlook.ladder[LADDER <= 1].any()
            decided += 1
    assert decided >= 3
