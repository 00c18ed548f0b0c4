"""What real clocks do to time stamps."""

import numpy as np
import pytest

from tests.stream.feeds import START_NS, Feed, frame, stamp
from tsadaemon.frames.recording import NS
from tsadaemon.stream.align import StepBack
from tsadaemon.stream.health import rate_fps

MS = 1_000_000
TO_1970, TO_2036 = -START_NS, 10 * 365 * 86_400 * NS


def test_stamps_cut_to_milliseconds_join_the_exact_ones():
    feed = Feed()
    for k in range(30):
        feed.instant(k, "AB", t_ns=stamp(k) // MS * MS)
        feed.instant(k, "CDE")
    assert feed.rows.t_ns.tolist() == [stamp(k) for k in range(30)]
    assert feed.heard("A") == list(range(30))


@pytest.mark.parametrize("fps", [10, 25, 30, 50, 60, 120, 240])
def test_every_standard_rate_survives_stamps_cut_to_milliseconds(fps):
    feed = Feed()
    for k in range(120):
        feed.instant(k, at=k * 60 / fps, t_ns=stamp(k, fps) // MS * MS)
    assert feed.heard("A") == list(range(120))
    assert rate_fps(feed.rows.t_ns) == pytest.approx(fps, rel=0.01)


def test_bunched_stamps_make_no_extra_rows():
    feed = Feed().run(range(10))
    feed.run(range(10, 12), "ABCD")
    feed.send([frame("E", k, stamp(12) + k * 10_000) for k in (10, 11, 12)], at=12)
    feed.instant(12, "ABCD")
    feed.run(range(13, 20))
    assert feed.rows.t_ns.tolist() == [stamp(k) for k in range(20)]
    assert feed.dropped == {"bunched": 2}


@pytest.mark.parametrize("off_ms", [-7, -4, 4, 7])
def test_a_pmu_off_the_beat_is_fitted_to_the_nearest_instant(off_ms):
    feed = Feed()
    for k in range(30):
        feed.instant(k, "ABCD")
        feed.instant(k, "E", t_ns=stamp(k) + off_ms * MS)
    assert feed.rows.t_ns[-25:].tolist() == [
        stamp(k) for k in range(feed.heard("A")[-25], feed.heard("A")[-1] + 1)
    ]
    assert feed.heard("E")[-25:] == feed.heard("A")[-25:]


@pytest.mark.parametrize("shift_ns", [TO_1970, TO_2036, NS, -NS, 18 * NS, 3600 * NS, -(2**63), 2**63])
@pytest.mark.parametrize("from_the_start", [True, False])
def test_one_pmu_never_moves_the_timeline(shift_ns, from_the_start):
    feed = Feed()
    for k in range(200):
        wrong = from_the_start or k >= 20
        feed.instant(k, "A", t_ns=stamp(k) + wrong * shift_ns)
        feed.instant(k, "BCDE")
    assert feed.rows.t_ns.tolist() == [stamp(k) for k in range(200)]
    assert feed.heard("B") == list(range(200))
    assert feed.heard("A")[20:] == [None] * 180
    assert not feed.steps_back
    health = feed.health()["A"]
    assert health.clock == "wrong"
    assert health.stamp_offset_s == pytest.approx(shift_ns / NS, abs=0.05)


def test_a_wrong_pmu_that_was_alone_yields_to_the_rest():
    feed = Feed().run(range(60), "A", TO_2036)
    for k in range(60, 100):
        feed.instant(k, "A", t_ns=stamp(k) + TO_2036)
        feed.instant(k, "BCDE")
    assert feed.steps_back == [StepBack(repeated_second=False)]
    assert feed.heard("B")[-37:] == list(range(63, 100))


@pytest.mark.parametrize("shift_ns", [TO_2036, 3600 * NS, NS, TO_1970, -3600 * NS, -2 * NS])
def test_when_most_jump_together_they_are_followed_and_nothing_is_lost(shift_ns):
    feed = Feed().run(range(200))
    for k in range(200, 260):
        feed.instant(k, "ABCD", t_ns=stamp(k) + shift_ns)
        feed.instant(k, "E")
    followed = [k for k in feed.heard("A") if k is not None]
    assert followed == list(range(260))
    assert feed.rows.t_ns[-1] == stamp(259) + shift_ns
    assert feed.steps_back == [StepBack(repeated_second=False)] * (shift_ns < 0)


def test_stamps_that_return_from_the_future_are_not_taken_for_a_backlog():
    feed = Feed().run(range(100)).run(range(100, 200), shift_ns=TO_2036).run(range(200, 220))
    assert feed.heard("A") == list(range(220))


def test_a_leap_second_is_recognised_at_once():
    feed = Feed().run(range(120)).run(range(120, 124), shift_ns=-NS)
    assert feed.heard("E") == list(range(124))
    assert feed.steps_back == [StepBack(repeated_second=True)]
    assert not feed.dropped


def test_one_wild_stamp_from_every_pmu_is_no_jump():
    feed = Feed().run(range(10)).run([10], shift_ns=TO_2036).run(range(11, 120))
    assert feed.heard("A") == [*range(10), *range(11, 120)]
    assert feed.dropped == {"wrong_time": 5}


def test_stamps_that_stand_still_are_not_followed():
    feed = Feed().run(range(10))
    for k in range(10, 100):
        feed.instant(k, t_ns=0)
    feed.run(range(100, 110))
    assert feed.heard("A") == [*range(10), *range(100, 110)]
    assert not feed.steps_back


def test_old_frames_sent_again_in_a_burst_are_not_a_jump():
    feed = Feed().run(range(200))
    for k in range(100, 200):
        feed.instant(k, at=200)
    feed.run(range(200, 210))
    assert feed.heard("A") == list(range(210))
    assert not feed.steps_back


@pytest.mark.parametrize("first", [-5000, 0, 100])
def test_a_burst_of_old_frames_is_followed_if_the_present_does_not_return(first):
    feed = Feed().run(range(200))
    for k in range(first, first + 100):
        feed.instant(k - first, at=200, t_ns=stamp(k))
    assert not feed.tick(300)
    assert feed.tick(330) == 100
    assert feed.heard("A") == [*range(200), *range(100)]
    assert len(feed.steps_back) == 1


def test_a_stream_dated_long_ago_works():
    feed = Feed(fixed=False).run(range(30), shift_ns=-20 * 365 * 86_400 * NS)
    assert feed.heard("E") == list(range(30))


def test_a_few_pmus_coming_back_after_an_outage_are_followed():
    feed = Feed().run(range(10)).run(range(6000, 6060), "AB")
    assert feed.heard("A") == [*range(10), *range(6000, 6060)]


def test_slower_pmus_are_not_waited_for_between_their_frames():
    feed = Feed()
    for k in range(40):
        feed.instant(k, "ABC" + "D" * (k % 2 == 0) + "E" * (k % 6 == 0))
    assert feed.instant(40, "ABC") == 0
    assert feed.instant(40, "D") == 1
    assert feed.instant(41, "ABC") == 1
    assert feed.instant(42, "ABCD") == 0
    assert feed.instant(42, "E") == 1
    health = feed.health()
    assert [(health[pmu].rate_fps, health[pmu].loss) for pmu in "ADE"] == [(60, 0), (30, 0), (10, 0)]


def test_a_faster_pmu_makes_no_rows_of_its_own():
    feed = Feed()
    for k in range(30):
        feed.instant(k)
        feed.send([frame("E", 500, stamp(k + 0.5))])
    assert feed.heard("E") == list(range(30))
    assert feed.dropped["surplus"] == 29


def test_a_pmu_at_50_fps_is_fitted_to_those_at_60():
    feed = Feed()
    frames = [frame(pmu, k) for k in range(60) for pmu in "ABCD"]
    frames += [frame("E", k, stamp(k, 50)) for k in range(50)]
    for one in sorted(frames, key=lambda one: one.t):
        feed.send([one], at=(one.t - START_NS) * 60 / NS)
    assert feed.finish().rows.t_ns.tolist() == [stamp(k) for k in range(60)]
    taken = [(row, k) for row, k in enumerate(feed.heard("E")) if k is not None]
    assert len(taken) >= 48
    assert all(abs(stamp(row) - stamp(k, 50)) < 8.4 * MS for row, k in taken)


def test_the_rate_can_change():
    feed, t_ns = Feed(), [START_NS]
    for fps in (60, 30, 120, 50, 10, 60):
        t_ns += [t_ns[-1] + round(k * NS / fps) for k in range(1, 50)]
    for k, t in enumerate(t_ns):
        assert feed.instant(k, at=(t - START_NS) * 60 / NS, t_ns=t) == 1
    assert np.array_equal(feed.rows.t_ns, t_ns)
    assert not feed.dropped


@pytest.mark.parametrize("apart_ms", [1, 1.7, 2.5])
def test_stamps_put_on_one_after_another_by_a_gateway_make_one_row(apart_ms):
    feed = Feed()
    for k in range(40):
        for place, pmu in enumerate("ABCDE"):
            feed.instant(k, pmu, t_ns=stamp(k) + round(place * apart_ms * MS))
    assert feed.heard("A")[:38] == list(range(38))
    assert all(abs(k - row) <= 1 for pmu in "BCDE" for row, k in enumerate(feed.heard(pmu)[2:38], 2))
