"""Faults found with no bundle: any PMUs, at any rate."""

from pathlib import Path

import numpy as np
import pytest

from tests.assess.disturbances import recorded, revisions_of, scenario, seconds
from tsadaemon.assess.message import time_ns
from tsadaemon.assess.monitor import Monitor
from tsadaemon.formats.recordings import read_recording
from tsadaemon.frames.recording import NS, Layout, Recording
from tsadaemon.grid.pmu import EPOCH_NS


def feeder(volts, amperes=None, rate_fps=50, hertz=50, until_s=2.0, name="Feeder"):
    """One PMU. Each channel is {from when: share of its level}, put through a P-class filter."""
    t_s = np.arange(round(until_s * rate_fps)) / rate_fps
    channels = {"V": (6350.0, volts), **({} if amperes is None else {"I": (200.0, amperes)})}
    layout = Layout(tuple((name, channel) for channel in channels))
    recording = Recording.blank(layout, EPOCH_NS + np.round(t_s * NS).astype(np.int64))
    for column, (level, changes) in enumerate(channels.values()):
        shares = 1 + 5e-4 * np.random.default_rng(column).standard_normal(len(t_s))
        for at_s, step in zip(changes, np.diff([1, *changes.values()]), strict=True):
            cycles = np.clip((t_s - at_s) * hertz, -1, 1)
            shares += step * (0.5 + cycles - cycles * abs(cycles) / 2)
        recording.phasors[:, column] = level * shares * np.exp(1j * t_s)
    return recording


def sags(recording):
    found = [revision.message for revision in revisions_of(recording, with_bundle=False)]
    return [(seconds(m.fault_time), m.clear_time and seconds(m.clear_time), m.depth_pu) for m in found]


@pytest.mark.parametrize(
    ("rate_fps", "hertz"), [(10, 50), (25, 50), (50, 50), (30, 60), (120, 60), (240, 60)]
)
def test_a_sag_is_timed_at_any_rate(rate_fps, hertz):
    ((start_s, clear_s, depth_pu),) = sags(feeder({0.713: 0.6, 1.031: 1}, None, rate_fps, hertz))
    assert (start_s, clear_s) == pytest.approx((0.713, 1.031), abs=0.003 if rate_fps > 10 else 0.05)
    assert depth_pu == pytest.approx(0.6, abs=0.01)


def test_it_is_only_recorded():
    (revision,) = revisions_of(feeder({0.7: 0.6, 0.8: 1}), with_bundle=False)
    message = revision.message
    assert (message.verdict, message.severity, message.bundle) == ("unassessable", None, None)
    assert (revision.alarm, revision.final) == (False, True)


def test_only_sags_below_nine_tenths_count():
    assert sags(feeder({0.7: 0.91, 0.8: 1})) == []
    assert len(sags(feeder({0.7: 0.89, 0.8: 1}))) == 1


def test_two_sags_are_two_events():
    found = sags(feeder({0.5: 0.85, 0.6: 1, 0.76: 0.88, 0.86: 1}))
    assert np.array(found) == pytest.approx(np.array([(0.5, 0.6, 0.85), (0.76, 0.86, 0.88)]), abs=0.005)


def test_a_sag_in_stages_starts_at_half_its_depth_and_is_measured_from_before_them_all():
    assert sags(feeder({0.5: 0.95, 0.7: 0.7, 1.1: 1})) == [pytest.approx((0.7, 1.1, 0.7), abs=0.005)]


@pytest.mark.parametrize("amperes", [None, {0.51: 6, 0.57: 4, 1.56: 1}])
@pytest.mark.parametrize(("deep", "stage"), [(0.55, 0.74), (0.2, 0.8), (0.7, 0.86)])
def test_a_sag_is_not_over_at_a_stage_of_its_recovery(deep, stage, amperes):
    found = sags(feeder({0.51: deep, 0.57: stage, 1.56: 0.99}, amperes))
    assert found == [pytest.approx((0.51, 1.56, deep), abs=0.005)]


def test_a_sag_that_recovers_slowly_ends_at_half_its_depth():
    recovery = {0.7 + 0.02 * step: 0.8 + 0.004 * step for step in range(51)}
    assert sags(feeder(recovery)) == [pytest.approx((0.7, 1.2, 0.8), abs=0.04)]


def test_on_the_line_side_only_the_current_shows_the_clearing():
    found = sags(feeder({0.47: 0.75, 0.53: 0.66, 1.0: 0.001}, {0.47: 2.4, 0.53: 0.7, 1.0: 0.001}))
    assert [edges[:2] for edges in found] == [pytest.approx((0.47, 0.53), abs=0.005)]


def test_a_fault_that_never_clears_has_no_clearing_time():
    for until_s in (2.0, 7.0):
        found = sags(feeder({0.7: 0.4}, {0.7: 8}, until_s=until_s))
        assert found == [pytest.approx((0.7, None, 0.4), abs=0.005)] * len(found) != []


@pytest.mark.parametrize("volts", [{0.7: 0.001}, {0.7: 0.001, 0.9: 1}, {0.7: 2 / 3}, {0.7: 0.95}])
def test_a_dead_transformer_or_a_tap_change_is_no_fault(volts):
    assert sags(feeder(volts, {})) == []


def test_a_pmu_may_join_in_the_middle_of_a_sag():
    first, other = feeder({0.7: 0.6, 0.9: 1}), feeder({}, {}, name="Other")
    both = first.in_layout(Layout(first.layout.channels + other.layout.channels))
    both.phasors[:, 1:] = other.phasors
    monitor = Monitor(None)
    (revision,) = monitor.push(first[:41]) + monitor.push(both[41:])
    assert seconds(revision.message.clear_time) == pytest.approx(0.9, abs=0.003)
    assert revision.recording.layout.pmus == ("Feeder", "Other")


def test_a_slipping_machines_dips_are_not_sags():
    assert len(sags(recorded(scenario(0.3), 4.0))) == 1


@pytest.mark.parametrize(
    ("name", "frame_s", "expected"),
    [
        ("csv/lbnl/2017-02-08T015828.csv", 1 / 120, [(0.53, 0.59, 0.82)]),
        ("csv/lbnl/2017-06-13T133000.csv", 1 / 120, [(0.67, 1.07, 0.74)]),
        ("csv/lbnl/2018-03-12T055807.csv", 1 / 120, [(0.52, 0.58, 0.89)]),
        ("csv/lbnl/2018-06-08T175841.csv", 1 / 120, []),
        ("csv/lbnl/2019-01-21T093453.csv", 1 / 120, [(0.63, 0.80, 0.31)]),
        ("csv/lbnl/2019-02-01T235946.csv", 1 / 120, [(0.54, 0.62, 0.88), (0.78, 0.88, 0.89)]),
        ("comtrade/field/3.cfg", 1 / 50, [(0.47, 0.53, 0.74)]),
        ("csv/alsetlab/Sample_Format_A.csv", 1 / 30, []),
    ],
)
def test_real_recordings(shared, name, frame_s, expected):
    recording = Recording.joined(list(read_recording(Path(shared, "samples", name))))
    found = [revision.message for revision in revisions_of(recording, with_bundle=False)]
    assert len({message.id for message in found}) == len(found) == len(expected)
    for message, (*edges_s, depth_pu) in zip(found, expected, strict=True):
        stamps = (message.fault_time, message.clear_time)
        assert [(time_ns(t) - recording.t_ns[0]) / NS for t in stamps] == pytest.approx(
            edges_s, abs=2 * frame_s
        )
        assert message.depth_pu == pytest.approx(depth_pu, abs=0.01)
