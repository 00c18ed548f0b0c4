"""Concentrators that send old frames: to fill a gap, or a second time."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.stream.feeds import PMUS, Feed, frame, layout_of, stamp
from tsadaemon.frames.frame import Frame
from tsadaemon.frames.recording import NS, Recording
from tsadaemon.stream import clock_steps, timeline
from tsadaemon.stream.align import Aligner, StepBack


def one_message(instants, pmus=PMUS):
    return [tuple(frame(pmu, k) for k in instants for pmu in pmus)]


def a_message_a_frame(instants, pmus=PMUS):
    return [(frame(pmu, k),) for k in instants for pmu in pmus]


def a_message_a_pmu(instants, pmus=PMUS):
    return [tuple(frame(pmu, k) for k in instants) for pmu in pmus]


def blocks(instants, pmus=PMUS):
    found = [Recording.blank(layout_of(pmus), np.array([stamp(k)])) for k in instants]
    for k, block in zip(instants, found, strict=True):
        block.phasors[:] = 1000 + k
    return found


shapes = pytest.mark.parametrize("shape", [one_message, a_message_a_frame, a_message_a_pmu, blocks])


def send(feed, messages, at):
    for message in messages:
        feed.send(message, at)
    feed.tick(at)


@shapes
@pytest.mark.parametrize("outage_s", [0.4, 1, 1.5, 6, 7200])
@pytest.mark.parametrize(
    ("each", "every", "order", "head_start"),
    [(1, 1, 1, 0), (1, 1, 1, 10), (4, 1, 1, 0), (1, 2, 1, 0), (60, 30, 1, 0), (1, 1, -1, 0), (2, 1, 1, -5)],
)
def test_live_frames_win_over_the_gap_that_is_sent_beside_them(
    shape, outage_s, each, every, order, head_start
):
    back = 60 + round(outage_s * 60)
    feed, gap = Feed().run(range(60)), range(60, back)[::order]
    for k in range(back, back + 90):
        if k - back >= -head_start and k % every == 0:
            send(feed, shape(gap[:each]), k)
            gap = gap[each:]
        if k - back >= head_start:
            send(feed, shape([k]), k)
        if k - back >= max(head_start, 0) + 3:
            assert feed.aligner.timeline.released_ns == stamp(k)
    assert not feed.steps_back
    assert feed.heard("A")[-78:] == list(range(back + 12, back + 90))


@shapes
def test_live_frames_that_come_a_second_at_a_time_win_too(shape):
    feed = Feed().run(range(60))
    for k in range(660, 900):
        send(feed, shape([k - 600]), k)
        if k % 60 == 59:
            send(feed, shape(range(k - 59, k + 1)), k)
    assert not feed.steps_back
    assert feed.heard("A")[-240:] == list(range(660, 900))


@pytest.mark.parametrize(("returning", "steady"), [("ABC", "DE"), ("AB", "CDE")])
def test_one_of_two_concentrators_fills_its_gap(returning, steady):
    feed = Feed().run(range(60)).run(range(60, 240), steady)
    for k in range(240, 330):
        send(feed, one_message([k - 180], returning) + one_message([k], steady), k)
        if k >= 250:
            send(feed, one_message([k], returning), k)
    assert not feed.steps_back
    assert feed.heard("E") == list(range(330))
    assert feed.heard("A")[250:] == list(range(250, 330))


def test_a_daemon_that_starts_during_a_backlog_finds_the_live_frames():
    feed = Feed()
    for k in range(30):
        send(feed, one_message([k]) + one_message([k + 300]), k)
    assert feed.heard("A")[-27:] == list(range(303, 330))


def test_a_second_source_an_hour_ahead_is_not_taken_for_the_live_one():
    feed = Feed().run(range(60))
    for k in range(60, 200):
        feed.instant(k)
        feed.instant(k, t_ns=stamp(k) + 3600 * NS)
    assert feed.rows.t_ns.tolist() == [stamp(k) for k in range(200)]


@shapes
@pytest.mark.parametrize("count", [20, 59, 60, 61, 120, 500])
@pytest.mark.parametrize("each", [500, 5])
def test_frames_sent_again_while_the_live_ones_wait_change_nothing(shape, count, each):
    feed, now = Feed().run(range(500)), 500
    for first in range(500 - count, 500, each):
        send(feed, shape(range(first, min(first + each, 500))), now := now + 1)
    send(feed, shape(range(500, now + 1)), now)
    assert feed.heard("A") == list(range(now + 1))
    assert not feed.steps_back
    assert sum(feed.dropped.values()) == 5 * count


@pytest.mark.parametrize("leap", [False, True])
def test_a_pmu_with_a_wrong_clock_does_not_change_what_a_repeated_second_is(leap):
    feed = Feed()
    for k in range(300):
        feed.instant(k, "E", t_ns=stamp(k - 90))
        feed.instant(k, "ABCD", t_ns=stamp(k) - NS * (leap and k >= 240))
        if k == 239 and not leap:
            send(feed, one_message(range(180, 240), "ABCD"), k)
    assert feed.steps_back == [StepBack(repeated_second=True)] * leap
    assert [k for k in feed.heard("A") if k is not None] == list(range(300))


def test_a_second_that_an_archive_has_rounded_is_no_leap_second():
    feed = Feed().run(range(120))
    feed.send(tuple(frame(pmu, k + 0.01, stamp(k)) for k in range(60, 120) for pmu in PMUS))
    assert not feed.run(range(120, 130)).steps_back


@shapes
def test_a_leap_second_is_still_one_when_it_comes_in_a_burst(shape):
    feed = Feed().run(range(120))
    for message in shape(range(120, 180)):
        if isinstance(message, Recording):
            message.t_ns -= NS
        else:
            for one in message:
                one.t -= NS
        feed.send(message, 180)
    assert feed.steps_back == [StepBack(repeated_second=True)]
    assert feed.heard("E") == list(range(180))


def test_a_second_that_a_file_has_twice_is_left_out():
    aligner = Aligner(layout_of(PMUS))
    out = aligner.push(Recording.joined(blocks([*range(120), *range(60, 180)]))) + aligner.finish()
    assert Recording.joined(out).t_ns.tolist() == [stamp(k) for k in range(180)]


@pytest.mark.parametrize("step_ns", [0, NS // 10], ids=["stuck", "running fast"])
@pytest.mark.parametrize(("channels", "name_length"), [(2000, 8), (2, 200_000)])
def test_frames_held_aside_are_bounded_in_bytes(monkeypatch, step_ns, channels, name_length):
    monkeypatch.setattr(clock_steps, "MAX_HELD_BYTES", 2 << 20)
    monkeypatch.setattr(timeline, "MAX_PENDING_BYTES", 2 << 20)
    feed = Feed().run(range(60))
    tracemalloc.start()
    try:
        for k in range(50):  # 20 MB in all
            phasors = {f"{n:0{name_length}}": (float(n), 0.5 * n) for n in range(channels)}
            feed.send([Frame("E", stamp(59) + k * step_ns, {"V": (1.0, 0.0), **phasors})])
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 11 << 20
    assert feed.run(range(60, 90), "ABCD").finish().heard("A")[:90] == list(range(90))


@settings(max_examples=40)
@given(st.integers(0, 2**32 - 1))
@example(317)  # a burst of backlog makes most PMUs seem to report at half the rate
@example(155)  # at 10 fps, the backlog has lasted before the third live frame comes
def test_any_backlog_at_any_rate_costs_no_live_frame_after_the_first_few(seed):
    """With jitter, a slow PMU, and a backlog that starts before the outage as often as not."""
    rng = np.random.default_rng(seed)
    fps, speed = rng.choice([10, 25, 30, 50, 60, 120]), rng.choice([0.5, 1, 2, 10, 1000])
    shape = [one_message, a_message_a_frame, blocks][rng.integers(3)]
    cut, slow_s = 2 * fps, rng.choice([0, 0.15, 0.4])
    back = cut + round(rng.uniform(0.3, 7) * fps)
    first, starts_s = cut - rng.choice([0, rng.integers(cut), fps]), back / fps + rng.uniform(-0.2, 0.2)
    due = [(k / fps, k) for k in (*range(cut), *range(back, back + 3 * fps))]
    due += [(starts_s + (k - first) / fps / speed, k) for k in range(first, back)]
    arrivals = [(at_s + rng.uniform(0, 0.004), k, "ABCD") for at_s, k in due]
    arrivals += [(at_s + slow_s, k, "E") for at_s, k in due]
    feed = Feed()
    for at_s, k, pmus in sorted(arrivals):
        if at_s < back / fps + 3:
            send(feed, shape([k * 60 / fps], pmus), at_s * 60)
    assert not feed.steps_back
    wanted = [round(k * 60 / fps) for k in range(back + fps // 2, back + 2 * fps)]
    assert set(wanted) <= set(feed.heard("A")) & set(feed.heard("E"))
