"""Decode data frames. What each PMU's block holds is worked out once, and one kernel call reads them all."""

from collections.abc import Sequence

import numpy as np

from tsadaemon.arrays import Array, Floats, Ints, Phasors, kernel
from tsadaemon.errors import InputError
from tsadaemon.formats.c37118.configuration import (
    FLOAT_FREQUENCY,
    FLOAT_PHASORS,
    POLAR,
    Configuration,
    Phasor,
    Station,
)
from tsadaemon.formats.c37118.framing import idcode_of
from tsadaemon.frames.recording import NS
from tsadaemon.frames.time_quality import with_time_quality

ABSENT = 0x8000  # in STAT and in integer fields alike
RADIANS_A_COUNT, HZ_A_COUNT, HZ_PER_S_A_COUNT = 1e-4, 1e-3, 1e-2
_SOC_AT, _FRACTION_AT = 6, 10  # the fraction's first byte ends with the time-quality code
_TIME_QUALITY_BITS = 0x0F


class DataFrames:
    """Columns are a configuration's phasors in order, and those of its stations that have phasors.

    `to_hertz` gives, for each such station, the scale and offset for a float FREQ.
    """

    def __init__(self, configuration: Configuration, to_hertz: Sequence[tuple[float, float]] = ()) -> None:
        self.configuration, self.size = configuration, configuration.data_frame_bytes
        blocks = zip(configuration.block_starts, configuration.stations, strict=True)
        self._blocks = np.array(
            [(at, s.format, len(s.phasors), s.nominal_hz) for at, s in blocks if s.phasors]
        )
        self._factors = np.array([p.factor for s in configuration.stations for p in s.phasors], np.complex64)
        self._to_hertz = np.array(to_hertz or [(1, 0)] * len(self._blocks), np.float64)

    def decode(self, frames: Sequence[bytes]) -> tuple[Ints, Phasors, Floats, Floats, Ints]:
        """Times, phasors, frequencies, their rates of change and STAT words, from intact frames."""
        for frame in frames:
            if len(frame) != self.size:
                raise InputError(
                    f"a data frame of C37.118 stream {idcode_of(frame)} has {len(frame)} bytes, but its "
                    f"configuration describes {self.size}"
                )
        count = len(frames)
        by_pmu = count, len(self._blocks)
        result = (
            np.empty(count, np.int64),
            np.empty((count, len(self._factors)), np.complex64),
            np.empty(by_pmu, np.float32),
            np.empty(by_pmu, np.float32),
            np.empty(by_pmu, np.uint16),
        )
        data, time_base = np.frombuffer(b"".join(frames), np.uint8), self.configuration.time_base
        if _decode(data, time_base, self._blocks, self._factors, self._to_hertz, *result):
            codes = data[_FRACTION_AT :: self.size] & _TIME_QUALITY_BITS
            result[-1][:] = with_time_quality(result[-1], codes)
        return result


def warm_up() -> None:
    """Compile the kernel, or load it, before a live frame has to wait for that."""
    frames = DataFrames(Configuration(1, (Station("", 1, (Phasor("V", True),)),), 60))
    frames.decode([bytes(frames.size)])


@kernel
def _word(data: Array, at: int) -> int:
    return int(data[at]) << 8 | int(data[at + 1])


@kernel
def _long(data: Array, at: int) -> int:
    return _word(data, at) << 16 | _word(data, at + 2)


@kernel
def _pair(data: Array, at: int, is_float: bool) -> tuple[np.float32, np.float32]:
    if is_float:
        return np.uint32(_long(data, at)).view(np.float32), np.uint32(_long(data, at + 4)).view(np.float32)
    first, second = _word(data, at), _word(data, at + 2)
    return (
        np.float32(np.nan if first == ABSENT else np.int16(first)),
        np.float32(np.nan if second == ABSENT else np.int16(second)),
    )


@kernel
def _decode(
    data: Array,
    time_base: int,
    blocks: Ints,
    factors: Phasors,
    to_hertz: Floats,
    t_ns: Ints,
    phasors: Phasors,
    freq: Floats,
    rocof: Floats,
    stat: Ints,
) -> bool:
    """Fills the last five arrays. Returns whether any header has a time-quality code other than `locked`."""
    has_code = False
    for row in range(len(t_ns)):
        start, column = row * (len(data) // len(t_ns)), 0
        has_code |= data[start + _FRACTION_AT] & _TIME_QUALITY_BITS != 0
        fraction = _long(data, start + _FRACTION_AT) & 0xFFFFFF
        t_ns[row] = _long(data, start + _SOC_AT) * NS + (fraction * NS + time_base // 2) // time_base
        for pmu in range(len(blocks)):
            at, form, nominal_hz = start + blocks[pmu, 0], blocks[pmu, 1], blocks[pmu, 3]
            stat[row, pmu], is_float = _word(data, at), form & FLOAT_PHASORS != 0
            at += 2
            for _ in range(blocks[pmu, 2]):
                first, second = _pair(data, at, is_float)
                if form & POLAR:
                    if not is_float:  # a magnitude has no sign, so every count is a value
                        first, second = np.float32(_word(data, at)), np.float32(second * RADIANS_A_COUNT)
                    elif first < 0:
                        first = np.float32(np.nan)
                    first, second = first * np.cos(second), first * np.sin(second)
                phasors[row, column] = complex(first, second) * factors[column]
                at, column = at + (8 if is_float else 4), column + 1
            first, second = _pair(data, at, form & FLOAT_FREQUENCY != 0)
            if form & FLOAT_FREQUENCY:
                hertz = first * to_hertz[pmu, 0] + to_hertz[pmu, 1]
                # The standard means the frequency itself, but some devices send the deviation.
                freq[row, pmu], rocof[row, pmu] = hertz + nominal_hz * (abs(hertz) < 10), second
            else:
                freq[row, pmu], rocof[row, pmu] = nominal_hz + first * HZ_A_COUNT, second * HZ_PER_S_A_COUNT
    return has_code
