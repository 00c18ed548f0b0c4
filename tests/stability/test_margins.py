"""Margins from PMU frames against those of the true case, and the advice against simulation."""

from dataclasses import replace

import numpy as np
import pytest

from tests.assess.sites import fault, scaled, shipped
from tests.stability.points import MACHINES, errors_ms, frames_at, point_with, times_ms, true_margins
from tsadaemon.frames.recording import MISSING
from tsadaemon.grid.critical_clearing import Search
from tsadaemon.grid.redispatch import what_if
from tsadaemon.grid.scenarios import FIELD, draw, named_fault
from tsadaemon.grid.simulator import simulate
from tsadaemon.service.margins.hysteresis import Hysteresis
from tsadaemon.stability.margins import tracker
from tsadaemon.stability.margins.operating_point import Estimate, NotKnown, NotQuiet, estimate_point
from tsadaemon.stability.margins.site import Site
from tsadaemon.stability.margins.tracker import Tracker


def estimated(frames, prior=None):
    return estimate_point(shipped().placement, prior or shipped().prior, frames)


def screened(frames, **site):
    return Tracker(shipped().case, Site(**site)).step(estimated(frames), 0.0)


def row_of(margins, name):
    return next(row for row in margins.contingencies if row.name == name)


@pytest.mark.parametrize("seed", range(3))
def test_the_times_at_a_point_that_was_never_given_are_those_of_the_true_case(seed):
    point = draw(shipped().case, 1, seed)
    truth = true_margins(point)
    for buses, within_ms in (None, 5), (MACHINES, 15):
        margins = screened(frames_at(point, seed=seed, buses=buses))
        assert np.mean(errors_ms(margins, truth) <= within_ms) >= 0.95
        assert margins.state == truth.state


def test_the_list_has_every_branch_and_the_largest_unit_and_a_split_does_not_decide():
    margins = true_margins(point_with())
    kinds = [row.kind for row in margins.contingencies]
    assert [kinds.count(kind) for kind in ("line", "transformer", "unit")] == [34, 12, 1]
    first = margins.contingencies[0]
    assert (first.name, first.splits_grid, first.holds, first.back_off) == ("16-19", True, False, [])
    assert (margins.state, margins.worst.name) == ("secure", "28-29")
    assert not row_of(margins, "29-38").splits_grid  # its unit trips with it


def test_a_critical_clearing_time_is_the_last_millisecond_that_holds():
    case, worst = shipped().case, true_margins(point_with()).worst
    faults = [named_fault(case, worst.name, worst.cct_s + more_s, worst.position) for more_s in (0, 0.001)]
    assert [bool(simulate(case, one).unstable[0]) for one in faults] == [False, True]


def test_following_a_ramp_and_an_outage_gives_what_starting_afresh_does():
    following = Tracker(shipped().case, Site())
    points = [point_with(f"38={mw}") for mw in (830, 835, 860, 990, 700)] + [point_with(outages=["21-22"])]
    for now_s, point in enumerate(points):
        margins, truth = following.step(Estimate(point), now_s), true_margins(point)
        assert (margins.state, margins.worst.name) == (truth.state, truth.worst.name)
        assert errors_ms(margins, truth)[:20].max() == 0


@pytest.mark.parametrize("mw", [880, 1000])
def test_the_advice_makes_it_hold_with_time_to_spare_and_is_close_to_the_least(mw):
    margins = screened(frames_at(point_with(f"38={mw}")))
    (advice,) = margins.worst.back_off
    assert (margins.state, advice.bus) == ("insecure", 38)
    assert f"back off machine 38 by {advice.mw} MW" in margins.reason
    followed, less = (true_margins(point_with(f"38={mw - advice.mw / by}")) for by in (1, 1.2))
    assert followed.state == "secure"
    assert less.worst.margin_ms < 10 <= followed.worst.margin_ms
    assert all(bool(row.back_off) != (row.holds or row.splits_grid) for row in margins.contingencies)


def test_the_advice_is_the_least_where_a_fault_at_the_other_end_needs_more():
    case = shipped().case
    point = draw(case, 50, [0, 1], replace(FIELD, dispatch_scatter=0.25))[33:34]
    row = row_of(true_margins(point), "16-17")
    assert row.position == 1.0  # what is just enough for that end leaves a fault at the other slipping
    assert 0 < sum(one.mw for one in row.back_off) <= 1.2 * 48  # the least, by an exhaustive search
    output_mw = point.generation[0].real * case.base_mva
    outputs = [f"{one.bus}={output_mw[case.find_machine(str(one.bus))] - one.mw}" for one in row.back_off]
    followed = row_of(true_margins(what_if(case, point, [], outputs)), "16-17")
    assert followed.margin_ms >= 10


def test_advice_that_would_make_another_contingency_insecure_is_not_given():
    point = point_with("38=1000", "39=500", outages=["13-14"])  # the swing bus has no room left
    margins = true_margins(point)
    assert (row_of(margins, "28-29").holds, row_of(margins, "28-29").back_off) == (False, [])
    assert "No back-off was found" in margins.reason
    assert row_of(true_margins(point, pick_up=("39",)), "28-29").back_off


def test_one_wrong_channel_is_set_aside():
    point = point_with("38=900")
    margins = screened(scaled(frames_at(point), 0.5, "BUS38.I_GEN"))
    assert errors_ms(margins, true_margins(point)).max() <= 5


def test_a_machine_that_no_pmu_sees_is_unknown_unless_none_ever_did_and_the_snapshot_is_recent():
    frames = frames_at(point_with(), buses=set(range(1, 40)) - {26, 28, 29, 38})
    for prior in shipped().prior, replace(shipped().prior, written_s=1.0):
        with pytest.raises(NotKnown, match="cannot see the output of machine 38"):
            estimated(frames, prior)
    placement = type(shipped().placement)(shipped().case, set(range(1, 40)) - {26, 28, 29, 38})
    frames, recent = frames.in_layout(placement.layout), replace(shipped().prior, written_s=1.0)
    assert estimate_point(placement, recent, frames).point.generation[0, 8].real == pytest.approx(
        8.3, abs=0.2
    )
    guessed = estimate_point(placement, replace(recent, is_old=True), frames)
    margins = Tracker(shipped().case, Site(clearing_ms=120)).step(guessed, 0.0)
    assert (margins.state, "snapshot is too old" in margins.reason) == ("unknown", True)
    assert (margins.worst.holds, margins.worst.back_off) == (False, [])


@pytest.mark.parametrize("silent", [31, 38, 39])
def test_one_silent_pmu_at_a_machine_costs_nothing(silent):
    point = draw(shipped().case, 1, 1)
    margins, truth = screened(frames_at(point, buses=set(range(1, 40)) - {silent})), true_margins(point)
    assert (margins.state, np.mean(errors_ms(margins, truth) <= 5) >= 0.95) == (truth.state, True)


def test_an_outage_that_the_pmus_can_barely_see_is_not_called_secure():
    assert screened(frames_at(point_with(), buses=MACHINES)).state == "secure"
    hidden = point_with(outages=["17-27"])  # it carried next to nothing
    assert true_margins(hidden).worst.margin_ms < -10
    margins = screened(frames_at(hidden, buses=MACHINES))
    assert (margins.state, "cannot tell whether 17-27 is in service" in margins.reason) == ("unknown", True)


def test_the_advice_holds_on_an_outage_that_the_pmus_can_barely_see():
    hidden = point_with("38=900", outages=["17-27"])
    estimate = Estimate(point_with("38=900"), rivals=[hidden])

    def holds_after_advice(estimate):
        (advice,) = row_of(Tracker(shipped().case, Site()).step(estimate, 0.0), "28-29").back_off
        followed = what_if(shipped().case, hidden, [], [f"{advice.bus}={900 - advice.mw}"])
        return row_of(true_margins(followed), "28-29").holds

    assert holds_after_advice(estimate)
    assert not holds_after_advice(replace(estimate, rivals=[]))


def test_a_swing_and_silence_give_no_estimate():
    with pytest.raises(NotQuiet):
        estimated(fault(until_s=3.0)[50:])
    frames = frames_at(point_with())
    frames.phasors[-40:] = MISSING
    with pytest.raises(NotKnown, match="No PMU"):
        estimated(frames)


def test_a_run_that_fails_numerically_does_not_pass_for_holding(monkeypatch):
    note = Search.note

    def failing(search, trial, spread_deg, *rest):
        note(search, trial, np.nan if search.contingency.name == "4-14" else spread_deg, *rest)

    monkeypatch.setattr(Search, "note", failing)
    margins = screened(frames_at(point_with()))
    assert (margins.state, "4-14 fails numerically" in margins.reason) == ("unknown", True)


def test_a_long_list_is_unknown_until_all_is_judged_and_then_times_the_worst_most_often(monkeypatch):
    monkeypatch.setattr(tracker, "WORST", 8)
    monkeypatch.setattr(tracker, "_JUDGED_WORK", 0)
    following, estimate = Tracker(shipped().case, Site()), Estimate(point_with())
    first, *_, last = (following.step(estimate, now_s, str(now_s)) for now_s in range(4))
    assert (first.state, first.screened, first.total) == ("unknown", 32, 47)
    assert (last.state, last.screened, last.worst.as_of) == ("secure", 47, "3")
    assert list(times_ms(last).items())[:4] == list(times_ms(true_margins(point_with())).items())[:4]
    following.disturbed()
    assert following.step(Estimate(point_with("38=950")), 4).state == "insecure"


def test_one_that_moves_up_into_the_worst_has_been_timed_as_lately_as_they(monkeypatch):
    monkeypatch.setattr(tracker, "WORST", 14)
    following = Tracker(shipped().case, Site(clearing_ms=300))
    before = following.step(Estimate(point_with()), 0.0, "0")
    after = following.step(Estimate(point_with("36=535")), 1.0, "1")
    was, now = ([row for row in one.contingencies if not row.splits_grid][:14] for one in (before, after))
    assert {row.name for row in now} != {row.name for row in was}
    assert {row.as_of for row in now} == {"1"}


def test_the_state_does_not_flap_on_noise_at_the_limit():
    point, hysteresis = point_with(), Hysteresis()
    limit_ms = times_ms(true_margins(point))["28-29"]
    following, raw, said = Tracker(shipped().case, Site(clearing_ms=limit_ms + 1)), [], []
    for now_s in range(12):
        margins = following.step(estimated(frames_at(point, seed=now_s)), now_s)
        raw.append(margins.state)
        said.append(hysteresis.applied(margins, False, now_s).state)
    first = raw.index("insecure")
    assert "secure" in raw[first:]
    assert said == raw[:first] + ["insecure"] * (12 - first)
    eased = true_margins(point)
    assert [hysteresis.applied(eased, False, now_s).state for now_s in (12, 16)] == ["insecure", "secure"]
