"""Configuration frames 1, 2 and 3: what a stream's data frames hold."""

import cmath
import math
import struct
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from tsadaemon.errors import InputError
from tsadaemon.formats.c37118.framing import (
    HEADER,
    MAX_FRAME_BYTES,
    OVERHEAD_BYTES,
    Kind,
    body_of,
    build,
    idcode_of,
    kind_of,
)
from tsadaemon.frames.channel_map import KEEP_BYTES

POLAR, FLOAT_PHASORS, FLOAT_ANALOGS, FLOAT_FREQUENCY = 1, 2, 4, 8  # the bits of FORMAT
MAX_FRAGMENTS = 64
TEST_LABEL = "TSA-REPLAY TEST"  # a digital bit of this name marks a stream as a replay
_LAST_FRAGMENT = 0xFFFF
_COMPONENTS = ("0", "+", "-", "", "a", "b", "c", "")
_NAME_BYTES = 16


@dataclass(frozen=True, slots=True)
class Phasor:
    name: str
    is_voltage: bool
    scale: float = 1.0  # volts or amperes for a transmitted 1
    offset_rad: float = 0.0  # to subtract from the transmitted angle
    component: str = ""  # as `SiteChannel.phase`

    @property
    def factor(self) -> complex:
        return cmath.rect(self.scale, -self.offset_rad)


@dataclass(frozen=True, slots=True)
class Station:
    name: str
    idcode: int
    phasors: tuple[Phasor, ...]
    nominal_hz: int = 60
    format: int = POLAR | FLOAT_PHASORS | FLOAT_ANALOGS | FLOAT_FREQUENCY
    analogs: int = 0
    digital_words: int = 0
    change_count: int = 0
    labels: tuple[str, ...] = ()  # of the analog values, then of each digital bit

    def field_bytes(self, float_flag: int) -> int:
        return 4 if self.format & float_flag else 2

    @property
    def data_bytes(self) -> int:
        phasors = 2 * len(self.phasors) * self.field_bytes(FLOAT_PHASORS)
        others = 2 * self.field_bytes(FLOAT_FREQUENCY) + self.analogs * self.field_bytes(FLOAT_ANALOGS)
        return 2 + phasors + others + 2 * self.digital_words


@dataclass(frozen=True, slots=True)
class Configuration:
    idcode: int
    stations: tuple[Station, ...]
    rate_fps: int  # negative: seconds between frames
    time_base: int = 1_000_000

    @property
    def data_frame_bytes(self) -> int:
        return OVERHEAD_BYTES + sum(station.data_bytes for station in self.stations)

    @property
    def block_starts(self) -> list[int]:
        """Where in a data frame each station's block starts, with its STAT word."""
        return list(accumulate((station.data_bytes for station in self.stations), initial=HEADER.size))[:-1]

    @property
    def is_test(self) -> bool:
        return any(TEST_LABEL in station.labels for station in self.stations)


class Assembler:
    """Reads configuration frames. Configuration 3 may come in several."""

    def __init__(self, encoding: str = "utf-8") -> None:
        self._encoding = encoding  # of names that are not ASCII
        self.frames: list[bytes] = []  # of the configuration being read, or last read
        self._expected = 1

    def add(self, frame: bytes) -> Configuration | None:
        """The configuration, if this frame completes one."""
        extended = kind_of(frame) == Kind.CONFIGURATION_3
        index = int.from_bytes(body_of(frame)[:2]) if extended else 0
        if index <= 1:
            self.frames, self._expected = [], 1
        elif (
            self._expected == 1
            or index not in (self._expected, _LAST_FRAGMENT)
            or len(self.frames) >= MAX_FRAGMENTS
        ):
            self._expected = 1
            raise InputError("a part of a C37.118 configuration came out of turn")
        self.frames.append(frame)
        if index not in (0, _LAST_FRAGMENT):
            self._expected += 1
            return None
        self._expected = 1
        body = b"".join(body_of(part)[2 * extended :] for part in self.frames)
        try:
            return _parse(_Fields(body, extended, self._encoding), idcode_of(frame))
        except struct.error:
            raise InputError("a C37.118 configuration ends before its last PMU") from None


class _Fields:
    def __init__(self, body: bytes, extended: bool, encoding: str) -> None:
        self.extended, self._body, self._encoding, self._at = extended, body, encoding, 0

    def take(self, layout: str) -> tuple[Any, ...]:
        values = struct.unpack_from(f">{layout}", self._body, self._at)
        self._at += struct.calcsize(f">{layout}")
        return values

    def name(self) -> str:
        (text,) = self.take(f"{self.take('B')[0] if self.extended else _NAME_BYTES}s")
        text = text.partition(b"\0")[0]
        name = text.decode("ascii" if text.isascii() else self._encoding, KEEP_BYTES)
        return "".join(filter(str.isprintable, name)).strip()


def _parse(fields: _Fields, idcode: int) -> Configuration:
    time_base, count = fields.take("IH")
    stations = tuple(_parse_station(fields) for _ in range(count))
    configuration = Configuration(idcode, stations, fields.take("h")[0], time_base & 0xFFFFFF)
    if not configuration.time_base or configuration.data_frame_bytes > MAX_FRAME_BYTES:
        raise InputError("a C37.118 configuration has no time base, or describes an impossibly long frame")
    return configuration


def _parse_station(fields: _Fields) -> Station:
    name = fields.name()
    idcode, form, phasor_count, analogs, digital_words = fields.take("H16x4H" if fields.extended else "5H")
    names = [fields.name() for _ in range(phasor_count + analogs + 16 * digital_words)]
    phasors = []
    for channel in names[:phasor_count]:
        if fields.extended:
            kind, scale, offset_rad = fields.take("2xBxff")
            if not abs(scale) + abs(offset_rad) < 1e30:
                raise InputError(f"the C37.118 configuration gives {channel!r} no usable scale")
            phasors.append(Phasor(channel, not kind & 8, scale or 1.0, offset_rad, _COMPONENTS[kind & 7]))
        else:
            (unit,) = fields.take("I")
            scale = 1.0 if form & FLOAT_PHASORS else (unit & 0xFFFFFF) * 1e-5
            phasors.append(Phasor(channel, unit >> 24 == 0, scale))
    # Not needed: the other channels' scales and, in configuration 3, the position, class and delays.
    unused_bytes = 4 * digital_words + (8 * analogs + 21 if fields.extended else 4 * analogs)
    is_50_hz, change_count = fields.take(f"{unused_bytes}xHH")
    nominal_hz, labels = 50 if is_50_hz & 1 else 60, tuple(names[phasor_count:])
    return Station(
        name, idcode, tuple(phasors), nominal_hz, form & 15, analogs, digital_words, change_count, labels
    )


def configuration_frames(configuration: Configuration, kind: Kind, soc: int = 0) -> list[bytes]:
    extended = kind is Kind.CONFIGURATION_3
    stations = b"".join(_station_bytes(station, extended) for station in configuration.stations)
    body = struct.pack(">IH", configuration.time_base, len(configuration.stations))
    body += stations + struct.pack(">h", configuration.rate_fps)
    if not extended:
        return [build(kind, configuration.idcode, body, soc)]
    room = MAX_FRAME_BYTES - OVERHEAD_BYTES - 2
    parts = [body[start : start + room] for start in range(0, len(body), room)]
    indices = [*range(1, len(parts)), _LAST_FRAGMENT] if len(parts) > 1 else [0]
    return [
        build(kind, configuration.idcode, index.to_bytes(2) + part, soc)
        for index, part in zip(indices, parts, strict=True)
    ]


def _station_bytes(station: Station, extended: bool) -> bytes:
    def name(text: str) -> bytes:
        encoded = text.encode()[: 255 if extended else _NAME_BYTES]
        return bytes([len(encoded)]) + encoded if extended else encoded.ljust(_NAME_BYTES)

    counts = (station.idcode, station.format, len(station.phasors), station.analogs, station.digital_words)
    parts = [name(station.name), struct.pack(">H16x4H" if extended else ">5H", *counts)]
    parts += [name(phasor.name) for phasor in station.phasors]
    parts += map(name, station.labels)
    parts += [name("")] * (station.analogs + 16 * station.digital_words - len(station.labels))
    for phasor in station.phasors:
        if extended:
            kind = 8 * (not phasor.is_voltage) + _COMPONENTS.index(phasor.component or "+")
            parts.append(struct.pack(">2xBxff", kind, phasor.scale, phasor.offset_rad))
        else:
            parts.append(struct.pack(">I", (not phasor.is_voltage) << 24 | round(phasor.scale * 1e5)))
    parts.append(bytes((8 if extended else 4) * station.analogs + 4 * station.digital_words))
    if extended:  # position unknown; P class, with its two-cycle window and one-cycle delay
        cycle_us = 10**6 // station.nominal_hz
        parts.append(struct.pack(">3fcii", math.inf, math.inf, math.inf, b"P", 2 * cycle_us, cycle_us))
    return b"".join([*parts, struct.pack(">HH", station.nominal_hz == 50, station.change_count)])
