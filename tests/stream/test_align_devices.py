"""Several devices feed one PMU, each in messages of its own."""

from itertools import permutations

import numpy as np
import pytest

from tests.stream.feeds import Feed, stamp
from tsadaemon.frames.frame import Frame
from tsadaemon.frames.recording import Layout, Recording
from tsadaemon.stream import roster
from tsadaemon.stream.align import Aligner

BAYS = ("V",), ("I_1",), ("I_2",)
WHOLE = ("V", "I_1", "I_2")
LAYOUT = Layout((*(("A", name) for name in WHOLE), *((pmu, "V") for pmu in "BCDE")))


def as_frame(names, k, stat=0, freq=None):
    return [Frame("A", stamp(k), dict.fromkeys(names, (1000.0 + k, 0.0)), stat, freq)]


def as_block(names, k, stat=0, freq=None, layouts={}):  # noqa: B006, a stream keeps its layout
    layout = layouts.setdefault(names, Layout(tuple(("A", name) for name in names)))
    block = Recording.blank(layout, np.array([stamp(k)]))
    block.phasors[:], block.stat[:], block.freq[:] = 1000 + k, stat, freq
    return block


@pytest.fixture(params=[as_frame, as_block])
def bay(request):
    return request.param


@pytest.fixture(params=[LAYOUT, None], ids=["bundle", "no bundle"])
def feed(request):
    feed = Feed("BCDE")
    feed.aligner = Aligner(request.param)
    return feed


def run(feed, bay, instants, bays=BAYS):
    for k in instants:
        feed.instant(k)
        for names in bays:
            feed.send(bay(names, k))


def given(feed, name):
    values = abs(feed.rows.phasors[:, feed.rows.layout.column["A", name]])
    return [round(float(value) - 1000) for value in values[~np.isnan(values)]]


def test_the_last_device_releases_the_instant_in_any_order(feed, bay):
    run(feed, bay, range(10))
    for k, order in enumerate(permutations(BAYS), 10):
        feed.instant(k)
        assert [feed.send(bay(names, k)) for names in order] == [0, 0, 1]
    assert all(given(feed, name) == list(range(16)) for name in WHOLE) and not feed.dropped


def test_devices_that_are_frames_apart_lose_nothing_even_at_the_start(feed, bay):
    for k in range(44):
        feed.instant(k)
        for lag, names in zip((0, 4, 2), BAYS, strict=True):
            if k >= lag:
                feed.send(bay(names, k - lag))
    assert all(given(feed, name) == list(range(40)) for name in WHOLE) and not feed.dropped
    assert feed.health()["A"].delay_ms == pytest.approx(4000 / 60, abs=0.1)


@pytest.mark.parametrize("dead", range(3))
def test_a_dead_device_is_waited_for_once_and_taken_back(feed, bay, dead):
    run(feed, bay, range(10))
    run(feed, bay, range(10, 15), others := BAYS[:dead] + BAYS[dead + 1 :])
    assert len(feed.rows) == 10
    run(feed, bay, range(15, 20), others)
    assert len(feed.rows) == 20
    run(feed, bay, range(20, 30))
    assert given(feed, *others[0]) == list(range(30))
    assert given(feed, *BAYS[dead])[-9:] == list(range(21, 30))


def test_a_device_that_repeats_itself_is_counted(feed, bay):
    run(feed, bay, range(10))
    run(feed, bay, [10], [BAYS[1], *BAYS, BAYS[2]])
    assert feed.finish().dropped == {"duplicate": 2}
    assert all(given(feed, name) == list(range(11)) for name in WHOLE)


@pytest.mark.parametrize("whole", [as_frame, as_block])
def test_the_devices_may_come_joined_at_one_time_and_apart_at_another(feed, bay, whole):
    run(feed, whole, range(10), [WHOLE])
    run(feed, bay, range(10, 20))
    run(feed, whole, range(20, 30), [WHOLE])
    assert len(feed.rows) == 30
    assert all(given(feed, name)[-19:] == list(range(11, 30)) for name in WHOLE)


def test_bays_may_each_give_the_voltage_too(feed, bay):
    run(feed, bay, range(10), [("V", "I_1"), ("V", "I_2")])
    assert all(given(feed, name) == list(range(10)) for name in WHOLE) and not feed.dropped


def test_a_device_with_nothing_for_the_bundle_takes_no_ones_turn(bay):
    feed = Feed("BCDE")
    feed.aligner = Aligner(LAYOUT)
    run(feed, bay, range(10), [("I_LOAD",), WHOLE])
    assert given(feed, "V") == list(range(10)) and feed.dropped == {"unknown_pmu": 10}


def test_one_device_that_now_and_then_omits_a_channel_delays_nothing(feed):
    feed.send(as_block(WHOLE, 0))
    run(feed, as_frame, range(10), [WHOLE])
    for k, names in enumerate([("V",), WHOLE, ("I_1",), WHOLE, ("V", "I_2"), WHOLE] * 2, 10):
        feed.instant(k)
        assert feed.send(as_frame(names, k)) == 1


@pytest.mark.parametrize("order", [1, -1])
def test_the_pmu_has_every_devices_stat_bits_and_the_frequency_of_any(feed, bay, order):
    run(feed, bay, range(10))
    for k, stat in (10, 0x2000), (11, 0x8000):
        feed.instant(k)
        for message in [bay(BAYS[0], k, 0x0800, 60.0), bay(BAYS[1], k, stat), bay(BAYS[2], k)][::order]:
            feed.send(message)
    rows = feed.rows.in_layout(LAYOUT)
    assert rows.stat[10:, 0].tolist() == [0x2800, 0x8800] and rows.freq[10, 0] == 60
    assert given(feed, "V") == list(range(11)) and feed.dropped == {"bad_stat": 1}


def test_another_bundle_loses_no_device(feed, bay):
    run(feed, bay, range(10))
    for k in range(10, 30):
        if k % 10 == 0:
            feed.aligner.change_layout(Layout(LAYOUT.channels[:: 1 if k == 10 else -1]))
        run(feed, bay, [k])
    assert all(given(feed, name) == list(range(30)) for name in WHOLE) and not feed.dropped


def test_devices_beyond_the_limit_are_counted(feed, bay, monkeypatch):
    monkeypatch.setattr(roster, "MAX_FURTHER_DEVICES", 1)
    run(feed, bay, range(10))
    assert given(feed, "I_1") == list(range(10)) and feed.finish().dropped == {"duplicate": 10}


def test_no_value_is_lost_however_devices_omit_channels(feed):
    rng, sent = np.random.default_rng(0), {name: [] for name in WHOLE}
    run(feed, as_frame, range(-10, 0), bays := [("V", "I_1"), ("I_2",)])
    for k in range(300):
        kept = [tuple(name for name in names if rng.random() < 0.7) for names in bays]
        run(feed, as_frame, [k], filter(None, kept))
        for name in sum(kept, ()):
            sent[name].append(k)
    assert {name: given(feed.finish(), name)[10:] for name in WHOLE} == sent
