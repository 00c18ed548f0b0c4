from dataclasses import replace

import msgspec

from tests.assess.sites import fault, shipped
from tests.service import streams
from tsadaemon.formats.c37118.configuration import configuration_frames
from tsadaemon.formats.c37118.encoding import data_frames
from tsadaemon.formats.c37118.framing import Kind
from tsadaemon.formats.msgpack import LONG_BYTES, encode, frames_of, in_pieces
from tsadaemon.service.config import Config
from tsadaemon.service.intake.counts import MessageCounts
from tsadaemon.service.intake.processor import StreamProcessor
from tsadaemon_replay.concentrator import describe


def test_a_concentrators_retained_configuration_counts_and_outlives_a_new_map():
    described, layout = describe(streams.quiet(), 1, 60.0)
    live = replace(
        described, stations=tuple(replace(s, digital_words=0, labels=()) for s in described.stations)
    )
    frames = data_frames(live, streams.quiet().in_layout(layout))
    counts = MessageCounts()
    processor = StreamProcessor(Config(), None, None, counts, print)
    processor.receive("tsa/frames/pdc/config", configuration_frames(live, Kind.CONFIGURATION_2)[0], True, 0.0)
    for row, frame in enumerate(frames):
        if row == 30:
            processor.swap(Config(channel_map={"pmus": {"BUS1": {"name": "North"}}}), None)
        processor.receive("tsa/frames/pdc", frame, False, row / 60)
    health = processor.health(1.0)
    assert (health.frames, any(counts.dropped.values())) == (39 * 60, False)
    assert "North" in health.reporting

    processor.swap(
        Config(channel_map={"topics": [{"topic": "tsa/frames/pdc/#", "format": "sogno"}]}), shipped()
    )
    processor.tick(1.0)
    assert processor.pipeline.bundle is shipped() and counts.dropped["malformed"] == 1


def test_recordings_of_the_same_date_are_each_answered_and_only_the_same_fault_shares_an_id():
    found = []
    processor = StreamProcessor(
        Config(), shipped(), None, MessageCounts(), lambda revisions, _: found.extend(revisions)
    )
    for turn, duration_s in enumerate((0.08, 0.3, 0.08, 0.3)):
        for frames in frames_of(fault(duration_s)):
            processor.receive("tsa/frames/all", encode(frames), False, 10.0 * turn)
        processor.tick(10.0 * turn + 3)
        processor.tick(10.0 * turn + 6)
    name = found[0][0].message.id
    told = [(revision.message.id, revision.message.verdict) for revision, _ in found]
    assert told == ([(name, "stable")] * 2 + [(f"{name}-2", "unstable")] * 2) * 2


def test_a_long_payload_is_taken_in_pieces_and_gives_the_same_revisions():
    def revisions_of(payloads):
        found = []
        processor = StreamProcessor(
            Config(), shipped(), None, MessageCounts(), lambda revisions, _: found.extend(revisions)
        )
        for payload in payloads:
            processor.receive("tsa/frames/all", payload, False, 0.0)
        assert processor.health(0.0).frames == 39 * len(recording)
        return [streams.substance(msgspec.to_builtins(revision.message)) for revision, _ in found]

    recording = streams.fault(streams.STABLE_S, 6.2)
    whole = streams.one_payload(recording)
    assert len(whole) > LONG_BYTES > 3 * max(map(len, in_pieces(whole)))
    assert revisions_of([whole]) == revisions_of(streams.payloads(recording)) != []
