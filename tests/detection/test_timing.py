"""Telling a long PMU filter from a step that was timed late."""

import numpy as np
import pytest

from tsadaemon.detection.timing import shows_early

CYCLE_NS = 16_666_667


@pytest.mark.parametrize(
    ("shares", "is_long"),
    [([0, 0, 0.06, 0.8, 1, 1], False), ([0.01, 0.03, 0.1, 0.35, 0.7, 1], True)],
    ids=["two cycles wide, and timed late", "five cycles wide"],
)
def test_only_a_long_filter_shows_a_step_early(shares, is_long):
    phasors = np.r_[np.zeros(12), shares][:, None] * np.arange(1, 8) + 1j
    t_ns = np.arange(len(phasors)) * CYCLE_NS
    assert shows_early(t_ns, phasors, t_ns[-2] - CYCLE_NS // 2, CYCLE_NS) == is_long
