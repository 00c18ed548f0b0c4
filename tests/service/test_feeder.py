from dataclasses import replace

from tests.service import streams
from tsadaemon.formats.c37118.configuration import configuration_frames
from tsadaemon.formats.c37118.encoding import data_frames
from tsadaemon.formats.c37118.framing import Kind
from tsadaemon.service.config import Config
from tsadaemon.service.feeder import Feeder
from tsadaemon.service.tally import Tally
from tsadaemon_replay.concentrator import describe


def test_a_concentrators_retained_configuration_counts_and_outlives_a_new_map():
    described, layout = describe(streams.quiet(), 1, 60.0)
    live = replace(
        described, stations=tuple(replace(s, digital_words=0, labels=()) for s in described.stations)
    )
    frames = data_frames(live, streams.quiet().in_layout(layout))
    tally = Tally()
    feeder = Feeder(Config(), None, None, tally, print)
    feeder.receive("tsa/frames/pdc/config", configuration_frames(live, Kind.CONFIGURATION_2)[0], True, 0.0)
    for row, frame in enumerate(frames):
        if row == 30:
            feeder.swap(Config(channel_map={"pmus": {"BUS1": {"name": "North"}}}), None)
        feeder.receive("tsa/frames/pdc", frame, False, row / 60)
    health = feeder.health(1.0)
    assert (health.frames, any(tally.dropped.values())) == (39 * 60, False)
    assert "North" in health.reporting
