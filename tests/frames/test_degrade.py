from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tsadaemon.frames.degrade import (
    Degradation,
    degrade,
    degrade_chunks,
    degrade_phasors,
)
from tsadaemon.frames.delivery import Delivery, deliver
from tsadaemon.frames.frame import Frame
from tsadaemon.frames.recording import NS, Layout, Recording

LAYOUT = Layout(tuple((f"P{k}", name) for k in range(20) for name in ("V", "I")))


def rng(seed=0):
    return np.random.default_rng(seed)


def ramp(rows=90):
    """Every value is its row's number plus one, so a value tells where it came from."""
    recording = Recording.blank(LAYOUT, 1_767_225_600 * NS + np.arange(rows) * NS // 60)
    recording.phasors[:] = recording.freq[:] = recording.rocof[:] = np.arange(1, rows + 1)[:, None]
    return recording


def test_no_degradation_changes_nothing():
    assert np.array_equal(degrade(ramp(), Degradation(), rng()).phasors, ramp().phasors)


def test_missing_pmus_are_silent_throughout():
    lost = np.isnan(degrade(ramp(), Degradation(missing_pmus=6), rng()).phasors)
    assert lost.all(axis=0).sum() == lost.any(axis=0).sum() == 12


def test_a_lost_packet_takes_the_whole_frame():
    result = degrade(ramp(600), Degradation(packet_loss=0.1), rng())
    lost = np.isnan(result.freq)
    assert lost.mean() == pytest.approx(0.1, abs=0.01)
    assert np.array_equal(np.isnan(result.phasors), lost[:, LAYOUT.pmu_of])


def test_late_pmus_report_values_100_ms_old_under_current_stamps():
    result = degrade(ramp(), Degradation(late_pmus=6), rng())
    assert np.array_equal(result.t_ns, ramp().t_ns)
    assert Counter((ramp().phasors - result.phasors)[6:].real.ravel()) == {6: 84 * 12, 0: 84 * 28}
    assert np.array_equal(result.freq, result.phasors[:, ::2].real)


@pytest.mark.parametrize(("nominal_hz", "limit_deg"), [(60, 21.6), (50, 18)])
def test_a_clock_error_turns_all_of_a_pmus_phasors_alike(nominal_hz, limit_deg):
    batch = np.ones((300, 2, 40), np.complex64)
    turned = degrade_phasors(batch, LAYOUT, Degradation(off_clock_pmus=6), rng(), nominal_hz=nominal_hz)
    angles = np.angle(turned, deg=True)
    assert np.array_equal(angles[:, 0, ::2], angles[:, 1, 1::2])
    assert ((angles[:, 0, ::2] != 0).sum(axis=1) == 6).all()
    assert (angles[:, 0] != 0).any(axis=0).all(), "each recording draws its own PMUs"
    assert abs(angles).max() == pytest.approx(limit_deg, abs=0.1)


def test_failures_begin_at_their_onset():
    def struck(**how):
        result = degrade(ramp(), Degradation(onset_s=0.5, **how), rng()).phasors.real
        assert np.array_equal(result[:30], ramp().phasors.real[:30])
        return result[30:, result[-1] != 90]

    assert np.array_equal(struck(frozen_pmus=2), np.full((60, 4), 31))
    assert np.array_equal(struck(dropouts=1), np.full((60, 2), np.nan), equal_nan=True)
    assert np.array_equal(struck(dead_vts=1) < 0.1, np.ones((60, 1)))


def test_m_class_smears_a_step_both_ways_and_overshoots():
    step = ramp()
    step.phasors[:] = (np.arange(90) >= 45)[:, None]
    response = degrade(step, Degradation(m_class=True), rng()).phasors[:, 0].real
    assert response[44] + response[45] == pytest.approx(1)
    assert (abs(response - step.phasors[:, 0].real) > 0.01).sum() >= 4
    assert 1.01 < response.max() < 1.1


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.sets(st.integers(1, 89)), st.booleans(), st.integers(1, 3))
def test_any_chunks_equal_the_whole(cuts, m_class, divisor):
    how = Degradation(2, 0, 3, 0.1, 3, 1e-3, 3, 1, 1, onset_s=0.4, rate_divisor=divisor, m_class=m_class)
    source = ramp()
    source.phasors *= rng(1).random(source.phasors.shape)
    edges = [0, *sorted(cuts), 90]
    chunks = [source[a:b] for a, b in pairwise(edges)]
    whole, pieces = degrade(source, how, rng()), Recording.joined(list(degrade_chunks(chunks, how, rng())))
    assert np.array_equal(pieces.t_ns, source.t_ns[::divisor])
    np.testing.assert_allclose(pieces.phasors, whole.phasors, rtol=1e-4)
    plain = degrade_phasors(source.phasors, LAYOUT, how, rng())
    np.testing.assert_allclose(plain[::divisor], whole.phasors, rtol=1e-4)


def test_delivery_delays_and_repeats_frames_but_loses_none():
    instants = [[Frame(pmu, int(t), {}) for pmu in LAYOUT.pmus] for t in ramp(300).t_ns]
    arrivals = list(deliver(instants, Delivery(jitter_s=0.01, duplicates=0.1, reordering=0.05), rng()))
    due = [due_ns for due_ns, _ in arrivals]
    assert due == sorted(due)
    copies = Counter((frame.pmu, frame.t) for _, frames in arrivals for frame in frames)
    assert len(copies) == 6000
    assert copies.total() == pytest.approx(6600, abs=100)
    delays_s = np.array([due_ns - frame.t for due_ns, frames in arrivals for frame in frames]) / NS
    assert 0 <= delays_s.min() < delays_s.max() <= 0.06
    assert (delays_s > 1 / 60).mean() == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize("one_channel", [False, True])
@pytest.mark.parametrize("kind", ["flipped_pmus", "halved_pmus", "held_pmus"])
def test_a_glitch_strikes_one_pmu_for_its_frames(kind, one_channel):
    source, how = ramp(), Degradation(onset_s=0.5, glitch_s=4 / 60, one_channel=one_channel, **{kind: 1})
    result = degrade(source, how, rng()).phasors
    rows, columns = map(np.unique, np.nonzero(result != source.phasors))
    [pmu] = np.unique(source.layout.pmu_of[columns])
    assert rows.tolist() == [31, 32, 33, 34]
    assert len(columns) == (1 if one_channel else np.sum(source.layout.pmu_of == pmu))
    true = source.phasors[:, columns[0]]
    expected = {"flipped_pmus": -true[34], "halved_pmus": true[34] / 2, "held_pmus": true[30]}
    assert result[34, columns[0]] == expected[kind]


def test_a_clock_step_lasts_and_a_gap_ends():
    source = ramp()
    result = degrade(source, Degradation(onset_s=0.5, stepped_clocks=1, gap_s=0.05), rng()).phasors
    assert np.flatnonzero(np.isnan(result).all(axis=1)).tolist() == [31, 32, 33]
    turned_deg = np.degrees(np.angle(result[[30, -1]] / source.phasors[[30, -1]])).max(axis=1)
    assert turned_deg == pytest.approx([0, 21.6], abs=0.01)
