"""Pole slips seen with no bundle, from one PMU on the tie between two machines."""

import numpy as np
import pytest

from tests.assess.disturbances import recorded, revisions_of, scenario, seconds
from tsadaemon.frames.recording import NS, Layout, Recording
from tsadaemon.grid.pmu import EPOCH_NS, with_errors


def on_the_tie(angle_deg, place=0.45, channels="VI", rate_fps=50, until_s=4.0):
    """`angle_deg` gives the machines' angle from the seconds since 1 s; `place` is the PMU's."""
    t_s = np.arange(round(until_s * rate_fps)) / rate_fps
    ahead = np.exp(1j * np.radians(angle_deg(np.maximum(t_s - 1, 0))))
    phasors = {"V": 132e3 * ((1 - place) * ahead + place), "I": 500 * (ahead - 1) / 1j}
    recording = Recording.blank(
        Layout(tuple(("Tie", name) for name in channels)), EPOCH_NS + np.round(t_s * NS).astype(int)
    )
    exact = np.column_stack([phasors[name] * np.exp(0.3j * t_s) for name in channels])
    recording.phasors[:] = with_errors(exact, np.random.default_rng(0))
    return recording


def slipping(t_s):
    return 30 + 400 * t_s**2


@pytest.mark.parametrize("rate_fps", [25, 30, 50, 120])
@pytest.mark.parametrize(
    ("place", "channels", "by_s"), [(0.45, "VI", 1.75), (0.3, "VI", 1.8), (0.45, "V", 2.3), (0.1, "V", 3.0)]
)
def test_a_slip_is_one_critical_event(place, channels, by_s, rate_fps):
    *sags, revision = revisions_of(on_the_tie(slipping, place, channels, rate_fps, 3.2), with_bundle=False)
    assert len(sags) == ((rate_fps, place) == (25, 0.1))  # there, a fast and shallow dip looks like a fault
    message = revision.message
    assert (message.verdict, message.severity, message.outcome, revision.alarm) == (
        "unstable",
        "critical",
        "slipped",
        True,
    )
    assert seconds(message.slip_time) == pytest.approx(1.61, abs=0.03)
    assert seconds(message.as_of) < by_s
    assert "Tie" in message.reason


@pytest.mark.parametrize("channels", ["VI", "V"])
def test_a_swing_that_turns_back_is_one_sag_and_no_slip(channels):
    recording = on_the_tie(
        lambda t_s: 30 + 160 * np.exp(-0.8 * t_s) * np.sin(np.pi * t_s / 1.2) ** 2, 0.5, channels, until_s=8
    )
    (revision,) = revisions_of(recording, with_bundle=False)
    assert (revision.message.outcome, revision.alarm) == ("unknown", False)
    assert revision.message.depth_pu < 0.5


def test_a_slip_belongs_to_the_fault_that_led_to_it():
    (revision,) = revisions_of(recorded(scenario(0.2), 4.0), with_bundle=False)
    message = revision.message
    assert message.outcome == "slipped"
    assert seconds(message.clear_time) - seconds(message.fault_time) == pytest.approx(0.2, abs=0.005)
