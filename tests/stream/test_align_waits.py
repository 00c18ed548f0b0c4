"""When an instant is released: loss, duplicates, reordering, jitter, and PMUs that die or lag."""

import numpy as np
import pytest

from tests.stream.feeds import Feed, frame, layout_of, stamp
from tsadaemon.frames.recording import Recording


def test_an_instant_is_released_by_its_last_frame():
    feed = Feed()
    assert feed.instant(0, "ABCD") == 0
    assert feed.instant(0, "E") == 1


def test_without_a_bundle_the_first_pmu_is_not_taken_for_all_of_them():
    feed = Feed(fixed=False).run(range(10))
    assert feed.heard("E") == list(range(10))
    assert feed.instant(10) == 1


def test_a_lost_frame_is_given_up_when_that_pmu_sends_the_next():
    feed = Feed().run(range(3))
    assert feed.instant(3, "ABCD") == 0
    assert feed.instant(4, "E") == 1
    assert feed.instant(4, "ABCD") == 1
    assert feed.heard("E") == [0, 1, 2, None, 4]


def test_a_dead_pmu_is_waited_for_once_and_taken_back_when_it_returns():
    feed = Feed().run(range(3))
    assert feed.instant(3, "ABCD") == 0
    assert feed.tick(8.9) == 0
    assert feed.tick(9.1) == 1
    assert feed.instant(10, "ABCD") == 1
    assert feed.instant(11, "ABCDE") == 1  # released before it spoke
    assert feed.instant(12, "ABCD") == 0
    assert feed.instant(12, "E") == 1
    assert feed.heard("E")[-3:] == [None, 11, 12]


def test_pmus_that_never_start_delay_only_the_first_instants():
    feed = Feed().run(range(8), "AB")
    assert feed.instant(8, "AB") == 1
    assert feed.heard("B") == list(range(9))


def test_when_most_pmus_die_the_rest_lose_no_frame():
    feed = Feed().run(range(5)).run(range(5, 60), "A")
    assert feed.heard("A") == list(range(60))
    assert feed.instant(60, "A") == 1


def test_duplicates_are_counted_before_and_after_release():
    feed = Feed().run(range(2))
    feed.send([frame("A", 2), frame("A", 99, stamp(2))])
    feed.instant(2, "BCDE")
    feed.instant(2, "B")
    feed.instant(3)
    assert feed.heard("A") == [0, 1, 2, 3]
    assert feed.dropped == {"duplicate": 2}


def test_a_duplicate_or_a_stranger_inside_an_array_costs_nothing():
    feed = Feed()
    rows = feed.aligner.push([frame(pmu, 0) for pmu in "AABXCDE"], 0.0)
    assert abs(rows[0].phasors).tolist() == [[1000] * 5]
    assert feed.finish().dropped == {"duplicate": 1, "unknown_pmu": 1}


def test_pmus_with_different_delays_land_in_the_same_rows():
    feed = Feed()
    for k in range(40):
        feed.instant(k, "ABCD")
        if k >= 4:
            feed.instant(k - 4, "E", at=k)
    assert feed.heard("E") == feed.heard("A") == list(range(36))
    assert feed.health()["E"].delay_ms == pytest.approx(66.7, abs=0.1)
    assert feed.health()["A"].delay_ms == 0


def test_a_pmu_that_is_ahead_does_not_start_the_wait():
    feed = Feed().run(range(3))
    feed.send([frame("A", k) for k in range(3, 15)])
    for k in range(3, 40):
        feed.instant(k + 12, "A", at=k)
        assert feed.instant(k, "BCDE") == 1
    assert feed.heard("B") == feed.heard("A") == list(range(40))


def test_once_frames_have_overtaken_each_other_room_is_left_for_it():
    feed = Feed().run(range(2))
    for k in range(2, 20, 2):
        feed.instant(k, "ABCD")
        assert feed.instant(k + 1, "ABCDE") == (2 if k == 2 else 0)
        feed.instant(k, "E", at=k + 1)
    assert feed.heard("E") == list(range(20))


def test_batches_of_one_pmu_at_a_time_are_merged():
    feed = Feed()
    for first in range(0, 180, 60):
        for pmu in "ABCDE":
            feed.out += feed.aligner.push([frame(pmu, k) for k in range(first, first + 60)], first / 60)
    assert feed.heard("A") == feed.heard("E") == list(range(180))


def test_an_accelerated_replay_does_not_wait_on_the_host_clock():
    feed = Feed()
    for k in range(1000):
        released = feed.instant(k, "ABCDE" if k < 100 else "ABCD", at=0)
    assert released == 1
    assert feed.heard("D") == list(range(1000))


def test_an_accelerated_replay_survives_most_pmus_dying():
    feed = Feed()
    for k in range(4300):
        feed.instant(k, "ABCDE" if k < 10 else "A", at=0)
    assert feed.heard("A") == list(range(4300))


def test_a_stream_that_stops_midway_gives_up_its_last_instant_and_can_resume():
    feed = Feed().run(range(3))
    feed.instant(3, "AB")
    assert feed.tick(20) == 0
    assert feed.tick(34) == 1
    for pmu in "ABCDE":
        feed.send([frame(pmu, k) for k in range(4, 40)], at=40)
    assert feed.heard("E") == [0, 1, 2, None, *range(4, 40)]


def concentrator(pmus, k):
    block = Recording.blank(layout_of(pmus), np.array([stamp(k)]))
    block.phasors[:] = 1000 + k
    return block


def test_concentrators_with_some_of_the_pmus_each_are_joined():
    feed = Feed()
    for k in range(3):
        assert feed.send(concentrator("ABC", k), at=k) == 0
        assert feed.send(concentrator("EDX", k), at=k + 0.5) == 1
    assert feed.heard("A") == feed.heard("D") == [0, 1, 2]
    assert list(feed.aligner.roster.unknown) == ["X"]


def test_a_concentrator_answers_for_the_pmu_that_it_has_lost():
    feed = Feed().run(range(2))
    block = concentrator("ABCDE", 2)
    block.phasors[0, 4] = float("nan")
    assert feed.send(block, at=2) == 1


def test_a_redundant_concentrator_changes_nothing():
    feed = Feed()
    for k in range(100):
        feed.send(concentrator("ABCDE", k), at=k)
        feed.send(concentrator("ABCDE", max(k - 30, 0)), at=k)
    assert feed.finish().heard("A") == list(range(100))
    assert feed.dropped == {"duplicate": 500}


def test_the_layout_can_change_in_the_middle_of_an_instant():
    feed = Feed().run(range(3))
    feed.instant(3, "AB")
    feed.aligner.change_layout(layout_of("FEDCBA"))
    assert feed.instant(3, "CDE") == 1
    assert feed.heard("A") == feed.heard("E") == [0, 1, 2, 3]
