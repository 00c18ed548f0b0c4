"""Data frames. Where each value stands is worked out once, so that a frame costs a few array operations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Array, Floats, Ints, Phasors
from tsadaemon.errors import InputError
from tsadaemon.formats.c37118.configuration import FLOAT_FREQUENCY, FLOAT_PHASORS, POLAR, Configuration
from tsadaemon.formats.c37118.framing import HEADER, Kind, build
from tsadaemon.frames.recording import MISSING, NS, Recording

ABSENT = 0x8000  # in STAT and in integer fields alike
_RADIANS_A_COUNT = 1e-4
_HZ_A_COUNT = np.array([1e-3, 1e-2], np.float32)  # of FREQ, and of DFREQ a second
_WORD, _INTEGER, _FLOAT = np.dtype(">u2"), np.dtype(">i2"), np.dtype(">f4")


@dataclass(frozen=True, slots=True)
class _Pairs:
    """Pairs of numbers that share a format: phasors, or FREQ with DFREQ."""

    is_float: bool
    is_polar: bool
    columns: Ints
    words: Ints  # where in a frame their 16-bit words stand

    def read(self, words: Array) -> Floats:
        """[frame, pair, 2] as transmitted, with NaN for what is absent."""
        chosen = words.take(self.words, axis=1)
        if self.is_float:
            return chosen.view(_FLOAT).astype(np.float32).reshape(len(words), -1, 2)
        chosen = chosen.reshape(len(words), -1, 2)
        pairs = np.where(chosen == ABSENT, np.float32(np.nan), chosen.view(_INTEGER))
        if self.is_polar:  # a magnitude has no sign, so every count is a value
            pairs[..., 0] = chosen[..., 0]
            pairs[..., 1] *= _RADIANS_A_COUNT
        return pairs

    def write(self, words: Array, pairs: Floats) -> None:
        if not self.is_float:
            counts = np.rint(pairs / [1, _RADIANS_A_COUNT if self.is_polar else 1])
            counts = counts.clip(-0x7FFF, [0xFFFF if self.is_polar else 0x7FFF, 0x7FFF])
            words[:, self.words] = np.nan_to_num(counts, nan=ABSENT).astype(np.int64).reshape(len(words), -1)
        else:
            words[:, self.words] = np.ascontiguousarray(pairs, _FLOAT).reshape(len(words), -1).view(_WORD)


def _grouped(fields: list[tuple[bool, bool, int]]) -> list[_Pairs]:
    """From (is a float, is polar, first word) for each pair."""
    groups = []
    for is_float, is_polar in dict.fromkeys(field[:2] for field in fields):
        columns = np.array([at for at, field in enumerate(fields) if field[:2] == (is_float, is_polar)])
        starts = np.array([fields[column][2] for column in columns])
        groups.append(
            _Pairs(is_float, is_polar, columns, (starts[:, None] + np.arange(2 + 2 * is_float)).ravel())
        )
    return groups


class DataFrames:
    """Columns are a configuration's phasors in order, and those of its stations that have phasors.

    `deviations` gives, for each such station, the (scale, offset) that turn a float FREQ into hertz.
    """

    def __init__(self, configuration: Configuration, deviations: Sequence[tuple[float, float]] = ()) -> None:
        self.configuration, self.size = configuration, configuration.data_frame_bytes
        phasors, frequencies, status, word = [], [], [], HEADER.size // 2
        for station in configuration.stations:
            step = station.field_bytes(FLOAT_PHASORS)
            starts = range(word + 1, word + 1 + step * len(station.phasors), step)
            phasors += [(step == 4, bool(station.format & POLAR), start) for start in starts]
            if station.phasors:
                frequencies.append((bool(station.format & FLOAT_FREQUENCY), False, starts.stop))
                status.append(word)
            word += station.data_bytes // 2
        self._phasors, self._frequencies, self._status = (
            _grouped(phasors),
            _grouped(frequencies),
            np.array(status),
        )
        stations = [station for station in configuration.stations if station.phasors]
        factors = [p.scale * np.exp(-1j * p.offset_rad) for station in stations for p in station.phasors]
        self._factors, self._scaled = np.array(factors, np.complex64), any(factor != 1 for factor in factors)
        self._nominal_hz = np.array([station.nominal_hz for station in stations], np.float32)
        self._to_hz = np.tile(_HZ_A_COUNT, (len(stations), 1))
        self._from_hz = np.stack([self._nominal_hz, 0 * self._nominal_hz], axis=1)
        for at, (is_float, _, _) in enumerate(frequencies):
            if is_float:
                self._to_hz[at, 0], self._from_hz[at, 0] = deviations[at] if deviations else (1, 0)
                self._to_hz[at, 1] = 1
        self._in_hz = bool((self._to_hz == 1).all() and not self._from_hz.any())

    def decode(self, frames: Sequence[bytes]) -> tuple[Ints, Phasors, Floats, Floats, Ints]:
        """Times, phasors, frequencies, their rates of change and STAT words, from intact frames."""
        stamps, base = [], self.configuration.time_base
        for frame in frames:
            _, _, size, idcode, soc, fraction = HEADER.unpack_from(frame)
            if size != self.size:
                raise InputError(
                    f"a data frame of C37.118 stream {idcode} has {size} bytes, but its configuration "
                    f"describes {self.size}"
                )
            stamps.append(soc * NS + ((fraction & 0xFFFFFF) * NS + base // 2) // base)
        words = np.frombuffer(b"".join(frames), _WORD).reshape(len(frames), -1)
        with np.errstate(invalid="ignore", over="ignore"):
            phasors = _side_by_side(self._phasors, [_complex(group, words) for group in self._phasors])
            if self._scaled:
                phasors *= self._factors
            rates = _side_by_side(self._frequencies, [group.read(words) for group in self._frequencies])
            if not self._in_hz:
                rates = rates * self._to_hz + self._from_hz
            freq = rates[..., 0]
            # The standard means a float to be the frequency itself, but some devices send the deviation.
            np.add(freq, self._nominal_hz, out=freq, where=np.abs(freq) < 10)
        status = words.take(self._status, axis=1).astype(np.uint16)
        return np.array(stamps, np.int64), phasors, freq, rates[..., 1], status

    def encode(self, recording: Recording) -> list[bytes]:
        """A frame for each instant of a recording whose columns are this configuration's."""
        configuration = self.configuration
        words = np.zeros((len(recording), self.size // 2), _WORD)
        phasors = np.where(np.isfinite(recording.phasors), recording.phasors / self._factors, MISSING)
        for group in self._phasors:
            values = phasors[:, group.columns]
            parts = (np.abs(values), np.angle(values)) if group.is_polar else (values.real, values.imag)
            group.write(words, np.stack(parts, axis=2))
        rates = (np.stack([recording.freq, recording.rocof], axis=2) - self._from_hz) / self._to_hz
        for group in self._frequencies:
            group.write(words, rates[:, group.columns])
        first_columns = np.unique(recording.layout.pmu_of, return_index=True)[1]
        present = np.logical_or.reduceat(np.isfinite(phasors), first_columns, axis=1)
        words[:, self._status] = np.where(present, recording.stat, ABSENT)
        frames = []
        for t_ns, row in zip(recording.t_ns.tolist(), words, strict=True):
            soc, fraction = divmod((t_ns * configuration.time_base + NS // 2) // NS, configuration.time_base)
            if not 0 <= soc < 2**32:
                raise InputError("C37.118 can only carry times from 1970 to 2106")
            frames.append(
                build(Kind.DATA, configuration.idcode, row[HEADER.size // 2 : -1].tobytes(), soc, fraction)
            )
        return frames


def _complex(group: _Pairs, words: Array) -> Phasors:
    pairs = group.read(words)
    if not group.is_polar:
        return pairs.view(np.complex64)[..., 0]
    phasors, angles = np.empty(pairs.shape[:2], np.complex64), pairs[..., 1].copy()
    np.multiply(np.cos(angles), pairs[..., 0], out=phasors.real)
    np.multiply(np.sin(angles), pairs[..., 0], out=phasors.imag)
    return phasors


def _side_by_side(groups: list[_Pairs], parts: list[Array]) -> Array:
    if len(parts) == 1:
        return parts[0]
    result = np.empty_like(np.concatenate(parts, axis=1))
    for group, part in zip(groups, parts, strict=True):
        result[:, group.columns] = part
    return result
