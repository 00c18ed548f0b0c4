"""Read any recording: find its format, apply the channel map, and merge several files by time."""

import gzip
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import BinaryIO, cast

from tsadaemon.errors import InputError
from tsadaemon.formats.meaning.mapping import Reading
from tsadaemon.formats.merging import merge
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.frames.recording import Recording

_CAPTURE_MAGIC = ("a1b2c3d4", "d4c3b2a1", "a1b23c4d", "4d3cb2a1", "0a0d0d0a")
# The first that claims a file, by its extension and first bytes, reads it with `read(path, file, reading)`.
_READERS: dict[str, Callable[[str, bytes], bool]] = {
    "c37118.captures": lambda _, start: start[:4].hex() in _CAPTURE_MAGIC,
    "comtrade.reader": lambda suffix, start: (
        suffix in (".cfg", ".cff") or start[:18].lower() == b"--- file type: cfg"
    ),
    "c37118.files": lambda suffix, start: (
        b"\xaa" in start and b"\0" in start and suffix not in (".csv", ".tsv", ".txt")
    ),
    "tables.reader": lambda *_: True,
}
# Files that people mistake for recordings, by their first bytes.
_NOT_READ = {
    (b"PK\3\4",): "this is a workbook or a zip archive. Save the sheet as CSV, or unpack it",
    (b"\xd0\xcf\x11\xe0", b"<?xml", b"<html"): "this is a workbook or a web page. Save the sheet as CSV",
    (b"7z\xbc\xaf", b"Rar!\x1a", b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "this is an archive. Unpack it",
    (
        b"PAR1\x15",
        b"\x89HDF",
        b"MATLAB 5",
        b"MATLAB 7",
        b"SQLite format",
    ): "this format is not read. Export CSV",
}
_COMTRADE_COMPANIONS = (".dat", ".hdr", ".inf")


def read_recording(
    paths: Path | str | Iterable[Path | str],
    channel_map: ChannelMap | None = None,
    every_channel: bool = False,
    first_s: float | None = None,
) -> Iterator[Recording]:
    """Chunks in time order; a later one may have more channels. The options are those of `Reading`."""
    return read_with(Reading(channel_map or ChannelMap(), every_channel, first_s), paths)


def read_with(reading: Reading, paths: Path | str | Iterable[Path | str]) -> Iterator[Recording]:
    files = dict.fromkeys(
        _main_file(Path(path)) for path in ([paths] if isinstance(paths, Path | str) else paths)
    )
    return merge([_read_file(path, replace(reading, file=path)) for path in files])


def _main_file(path: Path) -> Path:
    """A COMTRADE record is named by any of its files."""
    if path.suffix.lower() in _COMTRADE_COMPANIONS and path.exists():
        return next((cfg for cfg in map(path.with_suffix, (".cfg", ".CFG", ".Cfg")) if cfg.exists()), path)
    return path


def _note_undecoded_names(chunk: Recording, reading: Reading) -> None:
    if name := next((name for name in map(".".join, chunk.layout.channels) if "\\x" in name), None):
        encoding = reading.channel_map.encoding
        text = f"{name} has bytes that are not {encoding}: set `encoding` in the channel map, as to 'cp1251'"
        reading.omit(text, could_hide_fault=False)


def _read_file(path: Path, reading: Reading) -> Iterator[Recording]:
    found = False
    try:
        with path.open("rb") as stored:
            file = gzip.GzipFile(fileobj=stored) if stored.peek(2)[:2] == b"\x1f\x8b" else stored
            suffix, start = Path(path.name.lower().removesuffix(".gz")).suffix, file.peek(2**16)
            if advice := next((text for magic, text in _NOT_READ.items() if start.startswith(magic)), None):
                raise InputError(advice)
            module = next(module for module, claims in _READERS.items() if claims(suffix, start))
            read = import_module(f"tsadaemon.formats.{module}").read
            for chunk in read(path, cast(BinaryIO, file), reading):
                if len(chunk) and chunk.layout.channels:
                    if not found:
                        _note_undecoded_names(chunk, reading)
                    found = True
                    yield chunk
        if not found:
            raise InputError(
                "no channel is left: all are neutral, zero or negative sequence, or ignored by the map"
            )
    except (InputError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        orphan = path.suffix.lower() == ".dat" and not found
        hint = f" (if this is COMTRADE, {path.stem}.cfg must be beside it)" * orphan
        raise InputError(f"{path}: {error}{hint}") from None
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}") from None
