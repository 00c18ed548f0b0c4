"""Write the native CSV layout, which is read as one of the many layouts that CSV files have."""

import codecs
import csv
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryFile
from unicodedata import category

import msgspec
import numpy as np

from tsadaemon.arrays import Floats
from tsadaemon.files import write_atomically
from tsadaemon.frames.recording import Layout, Recording

# An empty column that says that a channel map has been applied, so that it is not applied twice.
MAPPED = "mapped"
_BLOCK_CELLS = 50_000
_DIGITS = 10
_EXACT_POWERS = 22  # of ten, in a double


def write_csv(path: Path | str, chunks: Iterable[Recording], mapped: bool = False) -> None:
    """Write consecutive chunks, with the digits to give back the same 32-bit values.

    Nothing is written until every chunk has been read, since a later one may fail or bring new channels.
    """
    with write_atomically(path := Path(path)) as file, TemporaryFile(dir=_spool_folder(path)) as spool:
        layout, headings, narrow_bytes = Layout(()), ["time"], 0
        for chunk in chunks:
            if new := [name for name in chunk.layout.channels if name not in layout.column]:
                layout, narrow_bytes = Layout((*layout.channels, *new)), spool.tell()
                headings = list(dict.fromkeys([*headings, *_headings(layout)]))
            spool.writelines(_rows(chunk.in_layout(layout), headings, b"," * mapped + b"\n"))
        headings += [MAPPED] * mapped
        spool.seek(0)
        csv.writer(codecs.getwriter("utf-8")(file), lineterminator="\n").writerow(map(_as_text, headings))
        while spool.tell() < narrow_bytes:  # rows from before the last channel appeared
            row = spool.readline()
            file.write(row[:-1] + b"," * (len(headings) - 1 - row.count(b",")) + b"\n")
        shutil.copyfileobj(spool, file)


def _spool_folder(path: Path) -> Path | None:
    """Beside the result where possible: the system's temporary folder is often held in memory."""
    return path.resolve().parent if path.is_file() or not path.exists() else None


def _as_text(heading: str) -> str:
    """Names come from devices. They must not drive a terminal, or start a formula in a spreadsheet."""
    if not heading.isprintable():
        heading = "".join(c if c.isprintable() or category(c) == "Zs" else ascii(c)[1:-1] for c in heading)
    return f"'{heading}" if heading.lstrip().startswith(("=", "+", "-", "@")) else heading


def _headings(layout: Layout) -> list[str]:
    phasors = [f"{pmu}.{channel}.{part}" for pmu, channel in layout.channels for part in ("mag", "deg")]
    return phasors + [f"{pmu}.{part}" for part in ("freq", "rocof", "stat") for pmu in layout.pmus]


def _rows(recording: Recording, headings: list[str], ending: bytes) -> Iterator[bytes]:
    position = {heading: index for index, heading in enumerate(_headings(recording.layout))}
    order = [position[heading] for heading in headings[1:]]
    step = _BLOCK_CELLS // len(headings) + 1
    for start in range(0, len(recording), step):
        block = recording[start : start + step]
        phasors = block.phasors.astype(np.complex128)
        polar = np.stack([np.abs(phasors), np.angle(phasors, deg=True)], axis=2).reshape(len(block), -1)
        values = _rounded(np.hstack([polar, block.freq, block.rocof, block.stat]).take(order, axis=1))
        stamps = np.datetime_as_string(block.t_ns.astype("M8[ns]")).astype("S")
        for stamp, row in zip(stamps.tolist(), values, strict=True):
            # A JSON encoder spells numbers several times faster than `%g` does.
            cells = msgspec.json.encode(row.tolist()).replace(b"null", b"").replace(b"]", b",")
            yield b"%bZ,%b%b" % (stamp, cells.replace(b".0,", b",")[1:-1], ending)


def _rounded(values: Floats) -> Floats:
    with np.errstate(all="ignore"):
        scale = 10 ** (_DIGITS - 1 - np.floor(np.log10(np.abs(values)))).clip(0, _EXACT_POWERS)
        rounded: Floats = np.rint(values * scale) / scale
    return rounded
