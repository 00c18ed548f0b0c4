"""Values that must not reach the triggers, and names that have no column."""

import math

import numpy as np
import pytest

from tests.stream.feeds import Feed, frame, layout_of, stamp
from tsadaemon.frames.frame import Frame
from tsadaemon.frames.recording import Recording
from tsadaemon.stream.roster import MAX_UNKNOWN_NAMES


def as_block(stat=0, value=1000):
    block = Recording.blank(layout_of("AB"), np.array([stamp(0)]))
    block.phasors[0], block.stat[0], block.freq[0] = (value, 1000), (stat, 0), 60
    return block


@pytest.mark.parametrize("in_a_block", [False, True])
@pytest.mark.parametrize(
    ("stat", "usable", "clock"),
    [
        (0x8000, False, "locked"),
        (0x4000, False, "locked"),
        (0x2000, True, "unlocked"),
        (0x1000, True, "arrival"),
        (0x0800, True, "locked"),  # the trigger, which is set during faults
        (0x06CF, True, "locked"),
        (0x0140, True, "unlocked"),  # within 1 ms
        (0x21C0, True, "failed"),
    ],
)
def test_the_stat_word(stat, usable, clock, in_a_block):
    feed = Feed("AB")
    assert (
        feed.send(as_block(stat) if in_a_block else [frame("A", 0, stat=stat, freq=60), frame("B", 0)]) == 1
    )
    assert (feed.heard("A"), feed.heard("B")) == ([0 if usable else None], [0])
    assert (feed.rows.stat[0, 0], np.isfinite(feed.rows.freq[0, 0])) == (stat, usable)
    assert feed.dropped == ({} if usable else {"bad_stat": 1})
    assert (feed.health()["A"].clock, feed.health()["A"].bad_data) == (clock, not usable)


@pytest.mark.parametrize("stat", [-1, 0x10000, 2**64 - 1])
def test_a_stat_that_is_no_16_bit_word_disowns_the_frame(stat):
    feed = Feed("A")
    feed.send([frame("A", 0, stat=stat)])
    assert feed.heard("A") == [None]


@pytest.mark.parametrize(
    "pair", [(math.nan, 0), (1, math.nan), (-32768, 0), (math.inf, 0), (1, math.inf), (3e38, 0), (1e300, 0)]
)
def test_a_value_that_cannot_be_real_is_lost_alone(pair):
    feed = Feed("A", fixed=False)
    feed.send([Frame("A", stamp(0), {"V": pair, "I": (5, math.pi / 2)}, freq=math.inf)])
    rows = feed.finish().rows
    assert np.isnan(rows.phasors[0, 0]) and np.isnan(rows.freq[0, 0])
    assert rows.phasors[0, 1] == pytest.approx(5j, abs=1e-5)


def test_an_absurd_value_in_a_block_is_lost_and_the_block_is_not_written_to():
    feed, block = Feed("AB"), as_block(value=math.inf)
    feed.send(block)
    assert (feed.heard("A"), feed.heard("B"), feed.dropped) == ([None], [0], {"bad_value": 1})
    assert np.isinf(block.phasors[0, 0])


def test_unknown_names_are_counted_and_the_first_few_kept():
    feed = Feed("A")
    feed.send([Frame("A", stamp(0), {"I_9": (1, 0), "V": (1000, 0)})])
    feed.send([frame(f"stranger {k}" + "x" * 1000, 0) for k in range(1000)])
    unknown = list(feed.aligner.roster.unknown)
    assert (unknown[0], len(unknown), max(map(len, unknown))) == ("A.I_9", MAX_UNKNOWN_NAMES, 128)
    assert (feed.heard("A"), feed.dropped) == ([0], {"unknown_pmu": 1000})


def test_without_a_bundle_the_layout_grows_up_to_its_limit():
    feed = Feed(fixed=False, max_pmus=3).run(range(10), "AB")
    feed.send([Frame("C", stamp(10), {"V": (1010, 0)}), Frame("A", stamp(10), {"I": (1, 0), "V": (1010, 0)})])
    feed.instant(10, "DB")
    assert feed.out[-1].layout.channels == (("A", "V"), ("B", "V"), ("C", "V"), ("A", "I"))
    assert (feed.heard("A"), feed.dropped) == (list(range(11)), {"unknown_pmu": 1})


def test_a_frame_with_no_phasors_is_harmless():
    feed = Feed("AB").run([0])
    assert feed.send([Frame("A", stamp(1), {}), frame("B", 1)]) == 1
    assert (feed.heard("A"), feed.heard("B")) == ([0, None], [0, 1])


def test_loss_is_measured_for_each_pmu():
    feed = Feed()
    for k in range(200):
        feed.instant(k, "ABCDE" if k % 10 != 5 else "ABCD")
    assert [(pmu.rate_fps, pmu.loss) for pmu in feed.health().values()] == [(60, 0)] * 4 + [(60, 0.1)]
