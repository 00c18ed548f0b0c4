"""The commands on an hour's recording in each format, and on the slowest layouts, as whole processes."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.commands import FAULT_EVERY_MIN, assessed, row, with_faults, write_capture
from benchmarks.process import run_command, run_program
from benchmarks.report import PEER_PYTHON, Row, show
from tsadaemon.assess.bundle import Bundle, load_bundle
from tsadaemon.formats.tables.writer import write_csv
from tsadaemon.frames.recording import Recording

PANDAS = "import pandas, sys; pandas.read_csv(sys.argv[1])"
COMTRADE = "import comtrade, sys; comtrade.load(sys.argv[1])"


def write_long_csv(path: Path, recording: Recording) -> Path:
    stamps = np.datetime_as_string(recording.t_ns.astype("M8[ns]"))
    with path.open("w") as file:
        file.write("time,pmu,channel,magnitude,angle [deg]\n")
        for stamp, phasors in zip(stamps.tolist(), recording.phasors, strict=True):
            polar = abs(phasors).tolist(), np.angle(phasors, deg=True).tolist()
            for (pmu, name), size, deg in zip(recording.layout.channels, *polar, strict=True):
                file.write(f"{stamp},{pmu},{name},{size:.2f},{deg:.3f}\n")
    return path


def write_comtrade(path: Path, pieces: Iterator[Recording]) -> Path:
    """In the standard's schema for phasor data, as floats."""
    count = 0
    with path.with_suffix(".dat").open("wb") as file:
        for piece in pieces:
            polar = np.stack([abs(piece.phasors), np.angle(piece.phasors)], axis=2).reshape(len(piece), -1)
            rows = np.zeros(len(piece), [("n", "<u4"), ("stamp", "<u4"), ("values", "<f4", polar.shape[1:])])
            rows["n"], rows["values"] = count + 1 + np.arange(len(piece)), polar
            count += len(piece)
            rows.tofile(file)
    analogs = [
        f"{pmu}:{name},+{part},,{unit},1,0,0,-3e38,3e38,1,1,P"
        for pmu, name in piece.layout.channels
        for part, unit in (("m", "V" if name == "V" else "A"), ("a", "rad"))
    ]
    lines = ["grid,concentrator,2013", f"{len(analogs)},{len(analogs)}A,0D"]
    lines += [f"{number},{analog}" for number, analog in enumerate(analogs, 1)]
    lines += ["60", "1", f"60,{count}", *["01/01/2026,00:00:00.000000"] * 2, "FLOAT32", "1", "0,0", "0,0"]
    path.write_text("\n".join([*lines, ""]))
    return path


def an_hour(bundle: Bundle, folder: Path) -> Iterator[Row]:
    """A tenth of it too, to show that memory does not grow."""
    faults, table = 60 // FAULT_EVERY_MIN, folder / "hour.csv"
    capture = write_capture(folder / "hour.pcap", with_faults(bundle, 60))
    yield row("`assess`, an hour of 39 PMUs as a C37.118 capture", assessed(faults, capture), target="36 s")
    yield row("`check`, the same", run_command("check", capture))
    yield row("`convert`, the same", run_command("convert", capture, table))
    work = f"`assess`, the same as CSV, {table.stat().st_size / 1e6:.0f} MB"
    theirs = run_program(PEER_PYTHON, "-c", PANDAS, table)
    yield row(work, assessed(faults, table), "pandas, reading alone", theirs, "36 s")
    yield row("`check`, the same", run_command("check", table))
    yield row("`explain`, the same", run_command("explain", table, "--out", folder / "hour.html"))
    record = write_comtrade(folder / "hour.cfg", with_faults(bundle, 60))
    theirs = run_program(sys.executable, "-c", COMTRADE, record)
    work = "`assess`, the same as COMTRADE"
    yield row(work, assessed(faults, record), "`comtrade`, reading alone", theirs, "36 s")
    write_csv(table, with_faults(bundle, FAULT_EVERY_MIN))
    yield row(f"`assess`, {FAULT_EVERY_MIN} minutes of the same as CSV", assessed(1, table))


def slow_layouts(bundle: Bundle, folder: Path) -> Iterator[Row]:
    """The two that cost most for each second of data."""
    recording = next(with_faults(bundle, FAULT_EVERY_MIN))[-2 * 3600 :]
    table = write_long_csv(folder / "long.csv", recording)
    yield row("`assess`, 2 minutes of 39 PMUs as CSV with a row for each channel", assessed(1, table))
    capture = write_capture(folder / "apart.pcap", [recording], each_pmu_apart=True)
    yield row("`assess`, the same as a capture with a stream for each PMU", assessed(1, capture))


def measure() -> list[Row]:
    bundle = load_bundle()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        return [*an_hour(bundle, folder), *slow_layouts(bundle, folder)]


if __name__ == "__main__":
    show(measure())
