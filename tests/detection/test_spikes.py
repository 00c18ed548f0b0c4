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
@pytest.mark.parametrize("lost", [0, 1])
def test_a_garbled_value_anywhere_in_the_event_sways_no_verdict(stable, bus, channel, factor, lost):
    for row in (25, 33, 40, 42, 47, 51):
        garbled = stable.copy()
        garbled.phasors[row, at(garbled, bus, channel=channel)] *= factor
        garbled.phasors[row - lost : row, at(garbled, bus)] = np.nan
        revisions = revisions_of(garbled)
        # Across a lost frame a current may really move about as far, so some doubt is allowed there.
        in_doubt = lost and channel.startswith("I")
        allowed, error_s = ({"stable", "uncertain"}, 0.025) if in_doubt else ({"stable"}, 0.002)
        assert {verdict for verdict, _ in story(revisions)} <= allowed, row
        assert seconds(revisions[0].message.clear_time) == pytest.approx(START_S + DURATION_S, abs=error_s)


@pytest.mark.parametrize("frames", [1, 4])
def test_an_angle_that_flips_over_and_back_in_the_fault_is_no_slip(stable, frames):
    for row, bus in np.ndindex(4, 10):
        garbled = stable.copy()
        garbled.phasors[36 + row : 36 + row + frames, at(garbled, 30 + bus)] *= -1
        assert revisions_of(garbled)[-1].message.outcome != "slipped"


@pytest.mark.parametrize("row", [25, 40])
def test_an_absurd_value_after_a_dropout_hides_no_instability(row):
    garbled = recorded(scenario(0.2, "26-29"), 1.0)
    garbled.phasors[row - 5 : row, at(garbled, 12)] = np.nan
    garbled.phasors[row, at(garbled, 12, channel="V")] *= 100
    assert story(revisions_of(garbled))[0] == ("unstable", None)


def test_zeros_filled_in_through_the_event_count_as_lost(stable):
    filled = stable.copy()
    filled.phasors[34:49, at(filled, 16, 33)] = 0
    message = revisions_of(filled)[0].message
    assert (message.verdict, message.line, message.quality.frames_lost) == ("stable", (16, 17), 2 * 15 - 2)


def test_a_lasting_step_at_one_pmu_costs_two_frames(stable):
    stepped = stable[:30].copy()
    stepped.phasors[20:, at(stepped, 5, channel="V")] *= 0.5
    monitor = Monitor(shipped())
    monitor.push(stepped)
    assert np.flatnonzero(np.isnan(monitor.recent(1).phasors).any(axis=1)).tolist() == [20, 21]


def test_a_sag_at_one_weakly_tied_bus_is_kept_since_its_own_current_rises(stable):
    sagged = stable[:30].copy()
    sagged.phasors[20:, at(sagged, 12, channel="V")] *= 0.5
    sagged.phasors[20:, at(sagged, 12, channel="I")] *= 4
    monitor = Monitor(shipped())
    monitor.push(sagged)
    assert not np.isnan(monitor.recent(1).phasors).any()


def test_an_exported_event_gives_its_verdict_again():
    recording = silenced(recorded(scenario(0.2, "9-39", position=0.98), 1.0), *range(1, 30))
    recording.phasors[42, at(recording, 33)] *= 3
    first = revisions_of(recording)[0]
    assert first.message.quality.frames_lost
    assert revisions_of(first.recording)[0].message == first.message
