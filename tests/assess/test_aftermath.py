"""Recordings of what can follow a disturbance, from the file and as live frames."""

from pathlib import Path

import pytest

from tests.assess.sites import shipped
from tsadaemon.assess.message import time_ns
from tsadaemon.assess.pipeline import Pipeline, assess_recording
from tsadaemon.formats.msgpack import frames_of
from tsadaemon.formats.recordings import read_recording
from tsadaemon.frames.recording import NS, Recording


@pytest.fixture
def played(shared):
    """A recording's messages, each with its time in the recording. They are one event, and the same live."""

    def play(name, bundle=True):
        recording = Recording.joined(list(read_recording(Path(shared, "faults", name))))
        model = shipped() if bundle else None
        messages, live = [one.message for one in assess_recording(model, [recording])], Pipeline(model)
        revisions = [
            one for row, frames in enumerate(frames_of(recording)) for one in live.push(frames, row / 60)
        ]
        gist = [
            [(m.as_of, m.verdict, m.severity, m.outcome) for m in some]
            for some in (messages, [one.message for one in revisions + live.finish()])
        ]
        assert gist[0] == gist[1]
        assert len({message.id for message in messages}) == 1
        return [((time_ns(message.as_of) - recording.t_ns[0]) / NS, message) for message in messages]

    return play


def first_with(found, kind):
    return next((t_s, hazard) for t_s, message in found for hazard in message.hazards if hazard.kind == kind)


def test_a_regulator_in_manual_is_warned_of_and_critical_before_the_slip(played):
    found = played("aftermath/regulator_in_manual.csv.gz")
    warned_s, drift = first_with(found, "drift")
    assert (drift.buses, warned_s < 6) == ([38], True)
    assert all(message.severity for t_s, message in found if t_s >= warned_s)
    assert next(t_s for t_s, message in found if message.severity == "critical") < 7.2
    assert (found[-1][1].outcome, found[-1][1].machines) == ("slipped", [38])


def test_an_island_is_critical(played):
    found = played("aftermath/island.csv.gz")
    raised_s, island = first_with(found, "island")
    assert (island.buses, raised_s < 1.5) == ([19, 20, 33, 34], True)
    assert found[-1][1].severity == "critical"


def test_stalled_motors_leave_a_low_voltage_warning(played):
    found = played("aftermath/stalled_motors.csv.gz")
    last = found[-1][1]
    assert (last.severity, [hazard.kind for hazard in last.hazards]) == ("warning", ["low-voltage"])
    assert last.hazards[0].v_pu == pytest.approx(0.77, abs=0.03)


def test_an_oscillation_is_a_warning_with_its_figures(played):
    found = played("aftermath/oscillation.csv.gz")
    raised_s, mode = first_with(found, "oscillation")
    assert (mode.hz, mode.buses[0]) == (pytest.approx(0.70, abs=0.02), 38)
    assert (mode.damping < 0.03, (raised_s - 1) * mode.hz < 8) == (True, True)
    assert found[-1][1].severity == "warning"


def test_with_no_bundle_a_slip_after_quiet_is_critical(played):
    [(_, message)] = played("files/slip_after_quiet.cfg", bundle=False)
    assert (message.severity, message.outcome) == ("critical", "slipped")


def test_with_no_bundle_a_sag_in_two_stages_is_one(played):
    [(_, message)] = played("files/two_stage_sag.csv", bundle=False)
    assert (time_ns(message.clear_time) - time_ns(message.fault_time)) / NS == pytest.approx(0.55, abs=0.01)
