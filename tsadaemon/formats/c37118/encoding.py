"""Encode data frames."""

import numpy as np

from tsadaemon.arrays import Array, Floats
from tsadaemon.errors import InputError
from tsadaemon.formats.c37118.configuration import FLOAT_FREQUENCY, FLOAT_PHASORS, POLAR, Configuration
from tsadaemon.formats.c37118.data import ABSENT, HZ_A_COUNT, HZ_PER_S_A_COUNT, RADIANS_A_COUNT
from tsadaemon.formats.c37118.framing import HEADER, Kind, build
from tsadaemon.frames.recording import MISSING, NS, Recording


def data_frames(configuration: Configuration, recording: Recording) -> list[bytes]:
    """A frame for each instant of a recording whose PMUs and columns are in the configuration's order."""
    rows, column = np.zeros((len(recording), configuration.data_frame_bytes - 2), np.uint8), 0
    for pmu, (at, station) in enumerate(zip(configuration.block_starts, configuration.stations, strict=True)):
        phasors = recording.phasors[:, column : (column := column + len(station.phasors))]
        present = np.isfinite(phasors)
        phasors = np.where(present, phasors, MISSING) / [phasor.factor for phasor in station.phasors]
        polar = station.format & POLAR
        pairs = np.stack(
            (np.abs(phasors), np.angle(phasors)) if polar else (phasors.real, phasors.imag), axis=2
        )
        rates = np.stack([recording.freq[:, pmu], recording.rocof[:, pmu]], axis=1)
        fields = [
            np.where(present.any(axis=1), recording.stat[:, pmu], ABSENT).astype(">u2"),
            pairs.astype(">f4")
            if station.format & FLOAT_PHASORS
            else _counts(pairs / [1, RADIANS_A_COUNT if polar else 1], 0xFFFF if polar else 0x7FFF),
            rates.astype(">f4")
            if station.format & FLOAT_FREQUENCY
            else _counts((rates - [station.nominal_hz, 0]) / [HZ_A_COUNT, HZ_PER_S_A_COUNT], 0x7FFF),
        ]
        block = np.hstack([field.reshape(len(rows), -1).copy().view(np.uint8) for field in fields])
        rows[:, at : at + block.shape[1]] = block
    frames, time_base = [], configuration.time_base
    for t_ns, row in zip(recording.t_ns.tolist(), rows, strict=True):
        soc, fraction = divmod((t_ns * time_base + NS // 2) // NS, time_base)
        if not 0 <= soc < 2**32:
            raise InputError("C37.118 can only carry times from 1970 to 2106")
        frames.append(build(Kind.DATA, configuration.idcode, row[HEADER.size :].tobytes(), soc, fraction))
    return frames


def _counts(pairs: Floats, largest_first: int) -> Array:
    counts: Array = np.nan_to_num(np.rint(pairs).clip(-0x7FFF, [largest_first, 0x7FFF]), nan=ABSENT)
    return counts.astype(np.int64).astype(">u2")
