"""One bad frame from one PMU changes no verdict, wherever in the event it falls."""

import numpy as np
import pytest

from tests.assess.disturbances import START_S, at, recorded, revisions_of, scenario, seconds, silenced, story
from tests.assess.sites import shipped
from tsadaemon.assess.monitor import Monitor

DURATION_S = 0.13


@pytest.fixture(scope="module")
def stable():
    return recorded(scenario(DURATION_S, "16-17"), 1.0)


@pytest.mark.parametrize("factor", [0, -1, 10, 1e5])
@pytest.mark.parametrize(("bus", "channel"), [(22, "V"), (19, "I_33"), (34, "")])
def test_a_garbled_value_before_during_or_after_the_fault_changes_nothing(stable, bus, channel, factor):
    for row in (25, 33, 40, 42, 47, 51):
        garbled = stable.copy()
        garbled.phasors[row, at(garbled, bus, channel=channel)] *= factor
        revisions = revisions_of(garbled)
        assert story(revisions) == [("stable", None), ("stable", "unknown")], row
        assert seconds(revisions[0].message.clear_time) == pytest.approx(START_S + DURATION_S, abs=0.002)


@pytest.mark.parametrize("frames", [1, 4])
def test_an_angle_that_flips_over_and_back_in_the_fault_is_no_slip(stable, frames):
    for row, bus in np.ndindex(4, 10):
        garbled = stable.copy()
        garbled.phasors[36 + row : 36 + row + frames, at(garbled, 30 + bus)] *= -1
        assert revisions_of(garbled)[-1].message.outcome != "slipped"


def test_zeros_filled_in_through_the_event_count_as_lost(stable):
    filled = stable.copy()
    filled.phasors[34:49, at(filled, 16, 33)] = 0
    message = revisions_of(filled)[0].message
    assert (message.verdict, message.line, message.quality.frames_lost) == ("stable", (16, 17), 2 * 15 - 2)


def test_a_lasting_step_at_one_pmu_costs_one_frame(stable):
    stepped = stable[:30].copy()
    stepped.phasors[20:, at(stepped, 5, channel="V")] *= 0.5
    monitor = Monitor(shipped())
    monitor.push(stepped)
    assert np.flatnonzero(np.isnan(monitor.recent(1).phasors).any(axis=1)).tolist() == [20]


def test_an_exported_event_gives_its_verdict_again():
    recording = silenced(recorded(scenario(0.2, "9-39", position=0.98), 1.0), *range(1, 30))
    recording.phasors[42, at(recording, 33)] *= 3
    first = revisions_of(recording)[0]
    assert first.message.quality.frames_lost
    assert revisions_of(first.recording)[0].message == first.message
