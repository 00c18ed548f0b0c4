"""However the data is cut up and delivered, the rows are the same."""

from itertools import pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.stream.feeds import PMUS, START_NS, Feed, frame, layout_of, stamp
from tsadaemon.formats.msgpack import frames_of
from tsadaemon.frames.recording import NS, Recording
from tsadaemon.stream.align import Aligner, LateValues, StepBack
from tsadaemon.stream.instants import SAME_INSTANT_NS

seeds = st.integers(0, 2**32 - 1)


def a_recording(rng, count=120, loss=0.0):
    recording = Recording.blank(layout_of(PMUS), np.array([stamp(k) for k in range(count)]))
    recording.phasors[:] = 1000 + np.arange(count)[:, None]
    recording.phasors[rng.random(recording.phasors.shape) < loss] = np.nan
    return recording


def a_troubled_recording(rng):
    recording = a_recording(rng, loss=rng.choice([0, 0, 0.05, 0.4]))
    t_ns = recording.t_ns
    for _ in range(rng.integers(3)):
        at = rng.integers(len(t_ns))
        match rng.integers(5):
            case 0:
                t_ns[at:] += rng.choice([-3600 * NS, -NS, NS, NS // 10, -NS // 10])
            case 1:
                t_ns[at] = rng.choice([0, t_ns[at - 1], t_ns[at - 1] + 1000, t_ns[at] + NS])
            case 2:
                recording.phasors[at:, : rng.integers(5)] = np.nan
            case 3:
                recording.phasors[1::2, : rng.integers(6)] = np.nan
            case 4:
                recording.stat[at : at + 9, 0] = 0x8000
    return recording


def from_file(chunks, fixed):
    aligner = Aligner(layout_of(PMUS) if fixed else None)
    out = [item for chunk in chunks for item in aligner.push(chunk)] + aligner.finish()
    rows = [item.in_layout(layout_of(PMUS)) for item in out if isinstance(item, Recording)]
    rows = Recording.joined(rows) if rows else Recording.blank(layout_of(PMUS), np.zeros(0, np.int64))
    return rows, [item for item in out if isinstance(item, StepBack)]


def assert_same(rows, expected):
    assert rows.t_ns.tolist() == expected.t_ns.tolist()
    np.testing.assert_allclose(rows.phasors, expected.phasors, rtol=1e-6)


@settings(max_examples=200)
@given(seeds, st.booleans())
def test_streaming_in_any_chunks_equals_batch(seed, fixed):
    rng = np.random.default_rng(seed)
    recording = a_troubled_recording(rng)
    cuts = [0, *sorted(rng.integers(0, len(recording), rng.choice([1, 4, 200]))), len(recording)]
    rows, steps_back = from_file([recording[a:b] for a, b in pairwise(cuts)], fixed)
    batch_rows, batch_steps_back = from_file([recording], fixed)
    assert_same(rows, batch_rows)
    assert steps_back == batch_steps_back


@given(seeds)
def test_frames_over_a_network_give_the_rows_of_the_file(seed):
    """Each PMU has its own delay, jitter and duplicates; a message holds any number of frames."""
    rng = np.random.default_rng(seed)
    recording = a_recording(rng, loss=0.1)
    recording.phasors[:2] = 1000  # the period is not known before the second row
    delay_s, last_s, deliveries = dict(zip(PMUS, rng.uniform(0, 0.03, 5), strict=True)), {}, []
    for one in [one for instant in frames_of(recording) for one in instant]:
        due_s = (one.t - START_NS) / NS + delay_s[one.pmu] + rng.uniform(0, 0.02)
        last_s[one.pmu] = max(due_s, last_s.get(one.pmu, 0) + 1e-6)  # as over one TCP connection
        deliveries += [(last_s[one.pmu], one)] + [(due_s + rng.uniform(0.02, 0.1), one)] * (
            rng.random() < 0.1
        )
    deliveries.sort(key=lambda delivery: delivery[0])
    feed = Feed(wait_s=0.2)  # longer than any run of lost frames
    while deliveries:
        size = rng.integers(1, 5)
        message, deliveries = deliveries[:size], deliveries[size:]
        feed.out += feed.aligner.push([one for _, one in message], message[-1][0])
    assert_same(feed.finish().rows, from_file([recording], fixed=True)[0])
    assert set(feed.dropped) <= {"duplicate"}


@settings(max_examples=100)
@given(seeds, st.booleans())
def test_whatever_comes_time_runs_forward_and_every_frame_is_accounted_for(seed, fixed):
    rng = np.random.default_rng(seed)
    feed, shift_ns = Feed(fixed=fixed), dict.fromkeys(PMUS, 0)
    for k in range(150):
        if rng.random() < 0.05:
            step_ns = int(rng.choice([NS, -NS, 5_000_000, -200_000_000, 3600 * NS, -3600 * NS]))
            shift_ns |= {pmu: shift_ns[pmu] + step_ns for pmu in PMUS if rng.random() < 0.7}
        for pmu in rng.choice(list(PMUS), rng.integers(8)).tolist():
            noise_ns = int(rng.choice([0, 0, 0, 0, 1, 4, -40]) * 1e6)
            feed.send([frame(pmu, k, stamp(k) + shift_ns[pmu] + noise_ns)], at=k)
        feed.tick(k + 0.5)
    last_ns, kept = -1, 0
    for item in feed.finish().out:
        if isinstance(item, StepBack):
            last_ns = -1
        elif isinstance(item, LateValues):
            kept += np.isfinite(item.rows.phasors).sum()
        else:
            assert (np.diff(item.t_ns, prepend=last_ns) > SAME_INSTANT_NS).all()
            last_ns, kept = item.t_ns[-1], kept + np.isfinite(item.phasors).sum()
    assert kept + sum(feed.dropped.values()) == feed.aligner.frames


def test_an_aligned_file_is_handed_on_without_copying():
    recording = a_recording(np.random.default_rng(0))
    (rows,) = Aligner(recording.layout).push(recording)
    assert len(rows) == len(recording) and np.shares_memory(rows.phasors, recording.phasors)
