"""Read a COMTRADE record: a CFG file with its DAT file, or both in one CFF file."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tsadaemon.errors import InputError
from tsadaemon.formats.comtrade.cfg import MAX_BYTES, Cfg, parse
from tsadaemon.formats.comtrade.channels import Channels
from tsadaemon.formats.comtrade.dat import read_samples
from tsadaemon.formats.comtrade.waveforms import LEAST_SAMPLES_A_CYCLE, each_cycle, main_frequency_hz
from tsadaemon.formats.meaning.asking import ask_for
from tsadaemon.formats.meaning.mapping import Mapping, Reading
from tsadaemon.frames.channel_map import KEEP_BYTES
from tsadaemon.frames.recording import NS, Recording
from tsadaemon.words import listed

_SECTION = re.compile(rb"(?im)^(?:\xef\xbb\xbf)?--- *file type: *(\w+)[^\r\n]*---[ \t]*\r?\n")
_FASTEST_PMU_FPS = 250
_OFF_NOMINAL = 0.1  # the filter is wrong by 3% here


def read(path: Path, file: BinaryIO, reading: Reading) -> Iterator[Recording]:
    text = file.read(MAX_BYTES)
    if _SECTION.match(text):
        text, data_start = _split_cff(text)
        file.seek(data_start)
        yield from _chunks(path, _parse(text, reading), file, reading)
        return
    cfg = _parse(text, reading)
    data_path = next((dat for dat in map(path.with_suffix, (".dat", ".DAT", ".Dat")) if dat.exists()), None)
    if data_path is None:
        raise InputError(f"its data file, {path.with_suffix('.dat').name}, is not beside it")
    with data_path.open("rb") as data:
        yield from _chunks(path, cfg, data, reading)


def _parse(text: bytes, reading: Reading) -> Cfg:
    decoded = text.decode(reading.channel_map.encoding, KEEP_BYTES)
    return parse(decoded.removeprefix("\N{BYTE ORDER MARK}"), reading.channel_map)


def _split_cff(text: bytes) -> tuple[bytes, int]:
    """The first section, which is the configuration, and where the data starts."""
    sections = []
    for section in _SECTION.finditer(text):
        sections.append(section)
        if section[1].upper() == b"DAT" and len(sections) > 1:
            return text[sections[0].end() : sections[1].start()], section.end()
    raise InputError("the CFF file has no DAT section")


def _chunks(path: Path, cfg: Cfg, file: BinaryIO, reading: Reading) -> Iterator[Recording]:
    if not cfg.analogs:
        raise InputError("the record has no analog channels")
    station = cfg.station or cfg.device or path.stem
    nominal_hz = cfg.nominal_hz or reading.channel_map.entry(station).nominal_hz or 0
    blocks = read_samples(file, cfg, reading)
    first = next(blocks, None)
    if first is None or len(first.t_s) < 2 or not (step_s := float(np.median(np.diff(first.t_s)))) > 0:
        raise InputError("the data has fewer than two samples, or they all have the same time")
    channels = Channels(cfg, station, step_s * (nominal_hz or 50) <= 1 / LEAST_SAMPLES_A_CYCLE)
    unread = channels.unread(reading.channel_map)
    if not channels.site:
        problem = "it has no phasors, and no waveforms in volts or amperes with four samples a cycle"
        raise InputError(". It ".join([problem, *unread]))
    for text in unread:
        reading.omit(text, could_hide_fault=True)
    if channels.waveforms or step_s < 1 / _FASTEST_PMU_FPS:
        if not nominal_hz:
            raise ask_for("the record gives no line frequency", "nominal_hz = 50  # or 60")
        voltages = [at for at, one in zip(channels.waveforms, channels.site, strict=False) if one.is_voltage]
        if abs((hertz := main_frequency_hz(first, voltages, nominal_hz)) / nominal_hz - 1) > _OFF_NOMINAL:
            text = f"its voltages are at {hertz:.0f} Hz, not {nominal_hz:g} Hz, so their phasors are wrong"
            reading.omit(f"{text}: check its line frequency and its sample rate", could_hide_fault=True)
        frames = each_cycle(chain([first], blocks), channels.waveforms, nominal_hz, cfg.start_ns % NS / NS)
    else:
        frames = ((block, np.empty((len(block.t_s), 0), complex)) for block in chain([first], blocks))
    mapping = None
    for samples, estimated in frames:
        if len(samples.t_s):
            phasors = channels.phasors(samples, estimated, nominal_hz)
            mapping = mapping or Mapping(channels.site, phasors, reading)
            t_ns = cfg.start_ns + np.rint(samples.t_s * NS).astype(np.int64)
            yield mapping.apply(t_ns, phasors, *channels.scalars(samples, nominal_hz))
    if channels.overflowed:
        names = listed(list(channels.overflowed))
        text = f"negative magnitudes in {names} are lost values: the program that wrote them overflowed"
        reading.omit(text, could_hide_fault=True)
    if mapping is None:
        raise InputError(
            f"the record lasts {1e3 * np.ptp(first.t_s):.1f} ms, and a phasor takes a whole cycle"
        )
