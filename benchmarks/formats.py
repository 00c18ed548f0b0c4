"""Concentrated C37.118 beside pypmu, gateways' JSON, and reading recordings."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import comtrade
import numpy as np

from benchmarks.commands import with_faults
from benchmarks.long_files import PANDAS
from benchmarks.process import run_program
from benchmarks.recordings import quiet, thousand_pmus
from benchmarks.report import PEER_PYTHON, Row, cpu_s, show
from tests.formats import sources
from tsadaemon.assess.bundle import Bundle, load_bundle
from tsadaemon.assess.pipeline import Pipeline
from tsadaemon.formats.c37118.configuration import FLOAT_PHASORS, POLAR
from tsadaemon.formats.c37118.framing import Kind
from tsadaemon.formats.decoder import Decoder
from tsadaemon.formats.recordings import read_recording
from tsadaemon.formats.tables.writer import write_csv
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.frames.recording import NS, Recording

FORMATS = [POLAR | FLOAT_PHASORS]  # with an integer frequency: pypmu refuses a float of 60
READ = "import sys, tsadaemon.formats.recordings as r; sum(map(len, r.read_recording(sys.argv[1])))"


def ingest_s(recording: Recording, bundle: Bundle | None, through_pipeline: bool) -> float:
    """CPU seconds for a frame, one frame a message."""
    configuration, frames = sources.stream_of(recording, Kind.CONFIGURATION_3, formats=FORMATS)
    times_s = ((recording.t_ns - recording.t_ns[0]) / NS).tolist()

    def work() -> None:
        decoder, pipeline = Decoder(ChannelMap()), Pipeline(bundle)
        decoder.decode("tsa/frames/pdc/config", b"".join(configuration))
        for frame, now_s in zip(frames, times_s, strict=True):
            decoded = decoder.decode("tsa/frames/pdc", frame)
            if through_pipeline:
                pipeline.push(decoded, now_s)
        assert not through_pipeline or pipeline.instants > 0.95 * len(frames)

    return cpu_s(work) / len(frames)


def concentrated(bundle: Bundle) -> list[Row]:
    recording = quiet(bundle, 30 * 60)
    configuration, frames = sources.stream_of(recording[:500], formats=FORMATS)
    script = Path(__file__).parent / "peers" / "pypmu_parse.py"
    text = " ".join(frame.hex() for frame in configuration + frames)
    theirs_us = 1e6 * min(
        float(subprocess.check_output([PEER_PYTHON, script], input=text, text=True)) for _ in range(3)
    )
    decoding_us, whole_us = (1e6 * ingest_s(recording, bundle, whole) for whole in (False, True))
    share = 100 * 120 * ingest_s(thousand_pmus(8 * 120, 120), None, True)
    return [
        Row(
            "A 39-PMU C37.118 frame: CRC, decoding and channel map",
            decoding_us,
            "µs",
            "pypmu",
            theirs_us,
            "30×",
        ),
        Row("The same, and on through the pipeline", whole_us, "µs", "pypmu, parsing alone", theirs_us),
        Row(
            "1,000 PMUs of 4 phasors at 120 fps, C37.118 through the pipeline",
            share,
            "% of a core",
            target="50%",
        ),
    ]


def gateway() -> list[Row]:
    entry = {"topic": "villas/+", "format": "villas", "columns": ["V", "I_1", "I_2", "I_3", "freq"]}
    decoder = Decoder(ChannelMap.model_validate({"topics": [entry]}))
    sample = {
        "ts": {"origin": [1_769_847_300, 0]},
        "data": [*[{"real": 1234.567, "imag": 89.1234}] * 4, 60.0],
    }
    payload = json.dumps([sample]).encode()
    each_s = cpu_s(lambda: [decoder.decode("villas/BUS1", payload) for _ in range(2000)]) / 2000
    return [Row("Decoding a VILLASnode sample of 4 phasors", 1e6 * each_s, "µs")]


def files(bundle: Bundle, folder: Path) -> list[Row]:
    recording, long, short = quiet(bundle, 60 * 60), folder / "long.csv", folder / "short.csv"
    write_csv(long, [recording])
    write_csv(short, [recording[:60]])
    t_s = np.arange(38_400) / 3840
    channels = [
        (f"{kind}{phase} {n}", phase, unit) for n in "WXYZ" for kind, unit in ("VV", "IA") for phase in "ABC"
    ]
    record = sources.write_comtrade(
        folder / "a.cfg", channels, t_s, sources.waves(t_s, np.tile(sources.ABC, 8))
    )

    def reading_ms(path: Path) -> float:
        return 1e3 * cpu_s(lambda: sum(map(len, read_recording(path))))

    theirs_ms = 1e3 * cpu_s(lambda: comtrade.load(str(record)))
    return [
        Row("Reading native CSV, for each second of 39 PMUs", reading_ms(long) / 60, "ms", "real time", 1000),
        Row("Reading a native CSV file of one second", reading_ms(short), "ms"),
        Row(
            "10 s of 24 COMTRADE waveforms to phasors",
            reading_ms(record),
            "ms",
            "`comtrade`, reading alone",
            theirs_ms,
        ),
    ]


def beside_pandas(table: Path) -> list[Row]:
    """Whole processes, taking turns. Ours also checks the rows' order, and turns them into phasors."""
    runs = [
        (run_program(sys.executable, "-c", READ, table), run_program(PEER_PYTHON, "-c", PANDAS, table))
        for _ in range(3)
    ]
    work = f"Reading {table.stat().st_size / 1e6:.0f} MB of native CSV"
    rows = []
    for what, field, unit in (("CPU", "cpu_s", "s"), ("elapsed", "wall_s", "s"), ("memory", "peak_mb", "MB")):
        ours, theirs = (min(getattr(run, field) for run in side) for side in zip(*runs, strict=True))
        rows.append(Row(f"{work}: {what}", ours, unit, "pandas", theirs, "1×"))
    return rows


def measure() -> list[Row]:
    bundle = load_bundle(None)
    with tempfile.TemporaryDirectory() as folder:
        write_csv(hour := Path(folder, "hour.csv"), with_faults(bundle, 60))
        return [*concentrated(bundle), *gateway(), *files(bundle, Path(folder)), *beside_pandas(hour)]


if __name__ == "__main__":
    show(measure())
