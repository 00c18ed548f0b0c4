"""PMUs that are slower than the wait."""

import pytest

from tests.stream.feeds import Feed, frame, stamp
from tsadaemon.frames.recording import NS


def lagging(feed, instants, slow, by):
    """The slow PMUs send instant k - by when the others send k. Returns the rows released by the last."""
    for k in instants:
        released = feed.instant(k - by, slow, at=k)
        released += feed.instant(k, [pmu for pmu in feed.pmus if pmu not in slow])
    return released


def rows_behind(feed):
    return round((stamp(feed.now) - feed.rows.t_ns[-1]) * 60 / NS)


@pytest.mark.parametrize("by", [7, 12, 18, 24, 40])
@pytest.mark.parametrize("fixed", [True, False])
def test_a_slow_pmu_is_not_waited_for_and_its_values_follow(by, fixed):
    feed = Feed(fixed=fixed)
    assert lagging(feed, range(300), "E", by) == 1
    assert rows_behind(feed) == 0
    assert feed.heard("E")[-150:] == [*range(150, 300 - by), *[None] * by]
    health = feed.health()["E"]
    assert (health.reporting, health.clock) == (True, "locked")
    assert health.loss < 0.05
    assert health.delay_ms == pytest.approx(by * 1000 / 60, abs=1)


def test_on_request_slow_pmus_are_waited_for_and_then_not_again():
    feed = Feed()
    lagging(feed, range(100), "DE", 24)
    feed.aligner.timeline.wait_for_slow_pmus(True)
    lagging(feed, range(100, 200), "DE", 24)
    assert rows_behind(feed) == 24
    assert feed.heard("E")[-100:] == feed.heard("A")[-100:] == list(range(76, 176))
    feed.aligner.timeline.wait_for_slow_pmus(False)
    lagging(feed, range(200, 210), "DE", 24)
    assert rows_behind(feed) == 0


@pytest.mark.parametrize("wait_s", [0.45, 0.75])
def test_a_longer_wait_takes_them_in(wait_s):
    feed = Feed(wait_s=wait_s)
    lagging(feed, range(200), "E", 24)
    assert rows_behind(feed) == 24
    assert feed.heard("E")[-100:] == feed.heard("A")[-100:] == list(range(76, 176))


@pytest.mark.parametrize("by", [9, 24, 40])
@pytest.mark.parametrize("alone", [0, 200])
def test_where_most_are_slow_the_few_are_early_and_all_are_used(by, alone):
    feed = Feed().run(range(alone), "AB")
    lagging(feed, range(alone, alone + 200), "CDE", by)
    assert rows_behind(feed) == by
    assert feed.heard("A")[-90:] == feed.heard("E")[-90:] == list(range(alone + 110 - by, alone + 200 - by))


@pytest.mark.parametrize("step_ms", [-400, 400, -1000])
def test_a_clock_that_steps_is_not_taken_for_a_delay(step_ms):
    feed = Feed().run(range(100))
    for k in range(100, 300):
        feed.instant(k, "ABCD")
        feed.send([frame("E", k, stamp(k) + step_ms * 1_000_000)])
    assert feed.heard("E")[100:] == [None] * 200
    assert feed.health()["E"].stamp_offset_s == pytest.approx(step_ms / 1000, abs=0.02)


def test_a_slow_pmu_does_not_hide_a_leap_second_or_get_misdated_by_it():
    feed = Feed()
    for k in range(300):
        feed.instant(k, "ABCD", t_ns=stamp(k) - NS * (k >= 120))
        feed.instant(k - 24, "E", at=k, t_ns=stamp(k - 24) - NS * (k - 24 >= 120))
    assert [step.repeated_second for step in feed.steps_back] == [True]
    assert all(e in (a, None) for a, e in zip(feed.heard("A"), feed.heard("E"), strict=True))
    assert feed.heard("E")[-30] == 270
