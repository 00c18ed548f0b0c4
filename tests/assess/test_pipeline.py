"""The pipeline as the service drives it: frames, a clock, and a real bundle."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from tests.assess.disturbances import START_S, branch, recorded, scenario, switched
from tests.assess.sites import fault, quiet, scaled, shipped
from tsadaemon.assess.message import iso_time, time_ns
from tsadaemon.assess.pipeline import STOPPED_S, Pipeline, assess_recording
from tsadaemon.formats.msgpack import frames_of
from tsadaemon.frames.recording import NS
from tsadaemon.grid.switching import open_line


def messages(revisions):
    return [revision.message for revision in revisions]


def stream(pipeline, recording, first_row=0):
    """One frame a message, 0.1 ms apart. Yields each revision with when it came."""
    for row, frames in enumerate(frames_of(recording), first_row):
        for place, frame in enumerate(frames):
            now_s = row / 60 + place * 1e-4
            yield from ((revision, now_s) for revision in pipeline.push([frame], now_s))


@pytest.mark.parametrize(("duration_s", "verdict"), [(0.08, "stable"), (0.3, "unstable")])
def test_the_frame_that_closes_the_window_brings_the_verdict_that_a_file_gets(duration_s, verdict):
    recording, pipeline = fault(duration_s), Pipeline(shipped())
    revision, now_s = next(stream(pipeline, recording))
    live, (filed, *_) = revision.message, messages(assess_recording(shipped(), [recording]))
    assert (live.verdict, live.id, live.window_end) == (verdict, filed.id, filed.window_end)
    assert live.p_unstable == pytest.approx(filed.p_unstable, abs=1e-3)
    window_end_s = (time_ns(live.window_end) - recording.t_ns[0]) / NS
    assert now_s == pipeline.arrival_s(revision) == pytest.approx(window_end_s + 38e-4, abs=1e-5)


def test_a_replay_beside_real_frames_cannot_hide_a_fault_or_mark_it_as_a_test():
    real, pipeline, found = fault(0.3), Pipeline(shipped()), []
    replay = replace(quiet(rows=len(real)), t_ns=real.t_ns + NS // 60, test=True)
    for row in range(len(real)):
        found += pipeline.push(real[row : row + 1], row / 60) + pipeline.push(replay[row : row + 1], row / 60)
    assert (found[0].message.verdict, found[0].message.test) == ("unstable", False)
    assert pipeline.health().dropped["replayed"] == replay.stat.size
    later = replace(fault(0.3), t_ns=real.t_ns + 10 * NS, test=True)
    assert messages(pipeline.push(later, 10.0) + pipeline.finish())[-1].test


def test_a_file_in_any_chunks_gives_the_same_revisions():
    recording, rng = scaled(fault(0.3, start_s=1.5, until_s=3), 1e-3, "I"), np.random.default_rng(0)
    whole = messages(assess_recording(shipped(), [recording]))
    assert whole[0].quality.doubts
    for count in (1, 7, 300):
        cuts = [0, *sorted(rng.integers(0, len(recording), count)), len(recording)]
        assert messages(assess_recording(shipped(), [recording[a:b] for a, b in pairwise(cuts)])) == whole


def test_latency_runs_from_the_last_frame_even_when_a_wait_ends_the_instant():
    recording, pipeline = fault(), Pipeline(shipped())
    end_ns = time_ns(next(assess_recording(shipped(), [recording])).message.window_end)
    last = int(np.searchsorted(recording.t_ns, end_ns - 1000))
    recording.phasors[last, recording.layout.pmu_of == 38] = np.nan
    assert not list(stream(pipeline, recording[: last + 1]))
    (revision,) = pipeline.tick(last / 60 + 0.11)
    assert pipeline.arrival_s(revision) == pytest.approx(last / 60 + 37e-4)


def test_half_a_second_of_wrong_data_is_enough_to_doubt_the_first_event():
    first = next(assess_recording(shipped(), [scaled(fault(start_s=0.5), 3**0.5, "V")])).message
    assert first.verdict in ("uncertain", "unassessable")
    assert "voltage reads about 1.7" in " ".join(first.quality.doubts)


def test_data_from_a_50_hz_grid_is_unassessable():
    recording = fault()
    recording.freq -= 10
    first = next(assess_recording(shipped(), [recording])).message
    assert (first.verdict, first.p_unstable) == ("unassessable", None)
    assert "50 Hz" in first.reason


def test_a_doubt_ends_when_the_data_is_put_right():
    recording, pipeline = quiet(rows=200), Pipeline(shipped())
    pipeline.push(scaled(recording[:60], 1e-3, "I"))
    assert not pipeline.health().can_assess
    pipeline.push(recording[60:])
    assert pipeline.health().state == "running"


def test_a_stream_that_stops_during_a_fault_is_reported_and_blind():
    pipeline = Pipeline(shipped())
    assert pipeline.health(0).reason == "No usable frames arrive."
    assert not list(stream(pipeline, fault(0.3)[:42]))
    assert pipeline.health(0.7).can_assess
    assert not pipeline.tick(0.6 + STOPPED_S)
    revisions = pipeline.tick(0.7 + STOPPED_S)
    assert revisions[0].message.verdict == "unassessable" and revisions[-1].final
    assert (pipeline.health(3).state, len(pipeline.health(3).missing)) == ("blind", 39)
    assert not pipeline.tick(10)


@pytest.mark.parametrize("leap_s", [1.3, 1.55, 1.85])
def test_a_leap_second_just_before_or_during_a_fault_costs_no_verdict(leap_s):
    recording = fault(0.3, start_s=1.5, until_s=2.1)
    expected = next(assess_recording(shipped(), [recording])).message
    recording.t_ns[round(leap_s * 60) :] -= NS
    first = next(stream(Pipeline(shipped()), recording))[0].message
    assert first.verdict == "unstable"
    assert time_ns(first.fault_time) - time_ns(expected.fault_time) == (-NS if leap_s < 1.5 else 0)


def test_the_same_recording_played_twice_is_assessed_twice():
    recording = fault(until_s=2)
    firsts = [m for m in messages(assess_recording(shipped(), [recording] * 2)) if m.revision == 1]
    assert len(firsts) == 2 and firsts[0] == firsts[1]


@pytest.mark.parametrize(("row", "is_new"), [(33, True), (40, False)])
def test_a_swap_loses_nothing_and_an_open_event_keeps_its_bundle(row, is_new):
    recording, pipeline, other = fault(), Pipeline(shipped()), replace(shipped(), hash="other")
    assert not list(stream(pipeline, recording[:row]))
    pipeline.swap(other)
    first = next(stream(pipeline, recording[row:], row))[0].message
    assert (first.verdict, first.quality.frames_lost) == ("stable", 0)
    assert first.bundle == (other if is_new else shipped()).label


def test_swapping_to_no_bundle_and_back():
    recording, pipeline = quiet(rows=90), Pipeline(shipped())
    for start, bundle in ((0, None), (30, shipped()), (60, None)):
        list(stream(pipeline, recording[start : start + 30], start))
        pipeline.swap(bundle)
        pipeline.tick(start / 60 + 0.5)
        assert (pipeline.bundle, pipeline.health(start / 60 + 0.5).state) == (bundle, "running")
    assert pipeline.health().instants == 90


@pytest.mark.parametrize("first_row", range(4))
@pytest.mark.parametrize("step", [1, 2], ids=["60 fps", "30 fps"])
def test_taking_quiet_rows_in_blocks_delays_no_verdict(first_row, step):
    recording = recorded(switched(open_line(START_S, branch("16-17"))), 1.0)[first_row::step]
    pipeline, filed = Pipeline(shipped()), next(assess_recording(shipped(), [recording]))
    row = next(row for row in range(len(recording)) if pipeline.push(recording[row : row + 1], row / 60))
    assert iso_time(recording.t_ns[row]) == filed.message.window_end


def test_a_fault_in_the_last_rows_before_silence_is_reported():
    recording = recorded(scenario(0.3), START_S + 0.05)
    for first_row in range(4):
        pipeline = Pipeline(shipped())
        assert not list(stream(pipeline, recording[first_row:]))
        assert not pipeline.tick(1.7)
        assert messages(pipeline.tick(0.7 + STOPPED_S))[0].severity


@pytest.mark.parametrize("first_row", range(4))
def test_a_swap_just_after_a_faults_first_rows_leaves_its_verdict_to_the_old_bundle(first_row):
    recording, pipeline = recorded(scenario(0.3), 1.1)[first_row:], Pipeline(shipped())
    cut = round(START_S * 60) + 3 - first_row
    assert not list(stream(pipeline, recording[:cut]))
    pipeline.swap(None)
    first = next(stream(pipeline, recording[cut:], cut))[0].message
    assert (first.verdict, first.bundle) == ("unstable", shipped().label)


@pytest.mark.parametrize("first_row", range(4))
def test_taking_quiet_rows_in_blocks_delays_no_hazard(first_row):
    recording, pipeline = quiet(rows=200)[first_row:], Pipeline(shipped())
    recording = replace(recording, freq=recording.freq + 1.5 * (np.arange(len(recording)) > 60)[:, None])
    revision, now_s = next(stream(pipeline, recording))
    assert revision.message.hazards[0].kind == "frequency"
    assert now_s == pipeline.arrival_s(revision)
