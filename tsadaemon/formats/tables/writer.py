"""Write the native CSV layout, which is read as one of the many layouts that CSV files have."""

import csv
import os
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from tsadaemon.frames.recording import Layout, Recording

# An empty column that says that a channel map has been applied, so that it is not applied twice.
MAPPED = "mapped"
_BLOCK_CELLS = 200_000


def write_csv(path: Path | str, chunks: Iterable[Recording], mapped: bool = False) -> None:
    """Write consecutive chunks, with the digits to give back the same 32-bit values.

    Nothing is written until every chunk has been read, since a later one may fail or bring new channels.
    """
    with TemporaryFile("w+", encoding="ascii", dir=_spool_folder(Path(path))) as spool:
        layout, headings = Layout(()), ["time"]
        for chunk in chunks:
            if new := [name for name in chunk.layout.channels if name not in layout.column]:
                layout = Layout((*layout.channels, *new))
                headings = list(dict.fromkeys([*headings, *_headings(layout)]))
            _write_rows(spool, chunk.in_layout(layout), headings)
        headings += [MAPPED] * mapped
        spool.seek(0)
        with Path(path).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerow(map(_as_text, headings))
            for row in spool:
                file.write(row[:-1] + "," * (len(headings) - 1 - row.count(",")) + "\n")


def _spool_folder(path: Path) -> Path | None:
    """Beside the result where possible: the system's temporary folder is often held in memory."""
    return path.parent if os.access(path.parent, os.W_OK) else None


def _as_text(heading: str) -> str:
    """Names come from devices, and a spreadsheet would run one that starts like a formula."""
    return f"'{heading}" if heading.startswith(("=", "+", "-", "@", "\t", "\r")) else heading


def _headings(layout: Layout) -> list[str]:
    phasors = [f"{pmu}.{channel}.{part}" for pmu, channel in layout.channels for part in ("mag", "deg")]
    return phasors + [f"{pmu}.{part}" for part in ("freq", "rocof", "stat") for pmu in layout.pmus]


def _write_rows(file: IO[str], recording: Recording, headings: list[str]) -> None:
    position = {heading: index for index, heading in enumerate(_headings(recording.layout))}
    order = [position[heading] for heading in headings[1:]]
    row_format = "%sZ" + ",%.10g" * len(order) + "\n"
    step = _BLOCK_CELLS // len(headings) + 1
    for start in range(0, len(recording), step):
        block = recording[start : start + step]
        phasors = block.phasors.astype(np.complex128)
        polar = np.stack([np.abs(phasors), np.angle(phasors, deg=True)], axis=2).reshape(len(block), -1)
        values = np.hstack([polar, block.freq, block.rocof, block.stat])[:, order]
        stamps = np.datetime_as_string(block.t_ns.astype("M8[ns]"))
        for stamp, row in zip(stamps.tolist(), values.tolist(), strict=True):
            file.write((row_format % (stamp, *row)).replace("nan", ""))
