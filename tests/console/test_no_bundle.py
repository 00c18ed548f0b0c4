"""With no bundle, each voltage is judged against its own usual level."""

import numpy as np
import pytest

from tests.console.playing import Playing, at_rest, held
from tests.service import streams
from tsadaemon.assess.pipeline import Pipeline
from tsadaemon.frames.recording import NS

expect = pytest.importorskip("playwright.sync_api").expect

SUNK = ["BUS3", "BUS4", "BUS5"]


def scaled(recording, pmu, from_s, to_s, factor):
    rows = slice(round(from_s * streams.RATE_FPS), round(to_s * streams.RATE_FPS))
    column = recording.layout.channels.index((pmu, "V"))
    recording.phasors[rows, column] *= factor
    return column


@pytest.mark.parametrize(
    ("pmus", "from_s", "to_s", "factor", "reads_pu"),
    [
        (SUNK, 2, 100, 0.8, 0.8),
        (["BUS9"], 2, 100, 0.8, 0.8),
        (["BUS9"], 2, 98, 0.4, 1.0),
        (["BUS9"], 0, 98, 0.4, 1.0),
        (["BUS9"], 0, 98, 0.85, 1.0),
        (["BUS9"], 0, 98, 0.0, 1.0),
        (["BUS9"], 98, 98.5, 1.3, 1.0),
        (SUNK, 98, 100, 1.2, 1.2),
    ],
)
def test_a_low_voltage_stays_low_and_a_restored_one_reads_normal(pmus, from_s, to_s, factor, reads_pu):
    recording, pipeline = held(at_rest(), 100.0), Pipeline(None)
    recording.t_ns = recording.t_ns + np.arange(len(recording)) * NS // streams.RATE_FPS
    columns = [scaled(recording, pmu, from_s, to_s, factor) for pmu in pmus]
    pipeline.push(recording)
    last = pipeline.recent(0.1)
    columns = [last.layout.channels.index(recording.layout.channels[column]) for column in columns]
    assert abs(last.phasors[-1, columns]) / pipeline.usual_volts[columns] == pytest.approx(reads_pu, abs=0.01)


def test_the_page_does_not_claim_to_be_watching(broker, run_daemon, listen, visit):
    daemon, pmus, recording = run_daemon(broker.url, bundle="none"), listen(), held(at_rest(), 6.0)
    page = visit(daemon.http, charts=False)
    scaled(recording, "BUS9", 0, 3, 0.4)
    with Playing(pmus, recording):
        expect(page.locator(".headline")).to_have_text("Measuring only")
        expect(page.locator(".tiles strong")).to_have_text(["1.00"] * 39)
    for pmu in SUNK:
        scaled(recording, pmu, 4, 6, 0.8)
    with Playing(pmus, recording[-60:]):
        expect(page.locator(".headline")).to_have_text("Alarm: low voltage")
        expect(page.locator(".tiles .abnormal")).to_have_text([f"{pmu}▼0.80" for pmu in SUNK])
