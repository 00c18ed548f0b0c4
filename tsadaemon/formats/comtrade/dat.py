"""The data file: blocks of samples, scaled and timed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints
from tsadaemon.errors import InputError
from tsadaemon.formats.comtrade.cfg import Cfg
from tsadaemon.formats.meaning.mapping import Reading

_BLOCK_BYTES = 2**20
_MAX_SECONDS = 1e7
_LEAST_JUMP_S = 0.002  # some devices stamp their samples to the millisecond
# The stored type, and the value that marks a missing sample.
_BINARY = {
    "binary": ("<i2", -(2**15)),
    "binary32": ("<i4", -(2**31)),
    "float32": ("<f4", np.finfo(np.float32).min),
}
_Raw = tuple[Floats, Floats, Flags]  # stamps, analog values, status bits


@dataclass(slots=True)
class Samples:
    t_s: Floats  # after the record's start
    analog: Floats  # [sample, channel]
    digital: Flags


def read_samples(file: BinaryIO, cfg: Cfg, reading: Reading) -> Iterator[Samples]:
    scale, offset = np.array([(analog.scale, analog.offset) for analog in cfg.analogs]).T
    count, last_s, gaps = 0, -np.inf, _Gaps()
    for stamps, values, digital in _ascii(file, cfg) if cfg.data_type == "ascii" else _binary(file, cfg):
        with np.errstate(invalid="ignore", over="ignore"):
            t_s = stamps * cfg.stamp_s
            if cfg.rates:
                t_s = gaps.added(_by_rates(cfg.rates, count + np.arange(len(values))), t_s)
            values = values * scale + offset
            wrong = ~((np.diff(t_s, prepend=last_s) >= 0) & (np.abs(t_s) < _MAX_SECONDS))
        if wrong.any():
            raise InputError(
                f"the time of sample {count + wrong.argmax() + 1} is missing, absurd or out of order"
            )
        count, last_s = count + len(values), t_s[-1]
        yield Samples(t_s, np.where(np.abs(values) < 1e30, values, np.nan), digital)
    if cfg.rates and count < (stated := cfg.rates[-1][1]):
        reading.omit(
            f"the data ends after {count} of its {stated} samples", could_hide_fault=count < stated - 1
        )


class _Gaps:
    """A record of several segments states only their sample rates. The time between them is in its stamps.

    Stamps are optional beside rates, and are often zero, rounded or damaged. So they are used only where they
    advance as the rates say, and a jump ahead is a gap only if the following stamps continue from it.
    """

    def __init__(self) -> None:
        self._last_s: tuple[float, float] | None = None  # the last sample's time by rates, and its stamp
        self._jumps_s = self._gaps_s = 0.0  # so far: the sum of all jumps, and of those that counted

    def added(self, by_rates_s: Floats, stamps_s: Floats) -> Floats:
        before_s = self._last_s or (by_rates_s[0], stamps_s[0])
        self._last_s = by_rates_s[-1], stamps_s[-1]
        steps_s, stamped_s = np.diff(by_rates_s, prepend=before_s[0]), np.diff(stamps_s, prepend=before_s[1])
        is_jump = ~(abs(stamped_s - steps_s) <= np.maximum(steps_s / 2, _LEAST_JUMP_S))
        pace = stamped_s[~is_jump].sum() / (steps_s[~is_jump].sum() or np.inf)
        if not 0.9 < pace < 1.1 or 2 * is_jump.sum() > len(is_jump):
            return by_rates_s + self._gaps_s
        jumps_s = self._jumps_s + np.cumsum(np.nan_to_num(stamped_s - steps_s) * is_jump)
        lasts = np.append(~is_jump[1:], False)
        gaps_s: Floats = np.maximum.accumulate(np.maximum(jumps_s * lasts, self._gaps_s))
        self._jumps_s, self._gaps_s = jumps_s[-1], gaps_s[-1]
        return by_rates_s + gaps_s


def _by_rates(rates: list[tuple[float, int]], samples: Ints) -> Floats:
    """`samples` counts from 0. The last rate goes on, since devices miscount their samples by one."""
    ends = [max(last - 1, 0) for _, last in rates[:-1]]
    spans = zip(rates, [0, *ends], [*ends, np.inf], strict=True)
    parts = ((samples.clip(first, last) - first) / rate for (rate, _), first, last in spans)
    return sum(parts, np.zeros(len(samples)))


def _binary(file: BinaryIO, cfg: Cfg) -> Iterator[_Raw]:
    stored, missing = _BINARY[cfg.data_type]
    status_bytes = 2 * -(-len(cfg.digitals) // 16)
    row = np.dtype(
        [
            ("n", "<u4"),
            ("stamp", "<u4"),
            ("analog", stored, (len(cfg.analogs),)),
            ("digital", "u1", (status_bytes,)),
        ]
    )
    last_stamp, first = np.int64(0), True
    while len(data := file.read((_BLOCK_BYTES // row.itemsize + 1) * row.itemsize)) >= row.itemsize:
        rows = np.frombuffer(data, row, len(data) // row.itemsize)
        # Rows of the wrong length would read as noise; their sample numbers show the mistake.
        if first and len(rows) > 4 and np.median(np.diff(rows["n"].astype(np.int64))) not in (0, 1):
            raise InputError(
                f"the data is not {cfg.data_type.upper()} with the channels that the CFG file lists"
            )
        steps = np.diff(rows["stamp"].astype(np.int64), prepend=last_stamp).astype(np.int64)
        stamps = last_stamp + np.cumsum((steps + 2**31) % 2**32 - 2**31)  # they wrap after 71 minutes
        last_stamp, first = stamps[-1], False
        with np.errstate(invalid="ignore"):
            values = np.where(rows["analog"] == missing, np.nan, rows["analog"].astype(np.float64))
        bits = np.unpackbits(rows["digital"], axis=1, count=len(cfg.digitals), bitorder="little")
        yield stamps.astype(np.float64), values, bits.astype(bool)


def _ascii(file: BinaryIO, cfg: Cfg) -> Iterator[_Raw]:
    analogs = len(cfg.analogs)
    width = 2 + analogs + len(cfg.digitals)
    while block := (file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES)).decode("latin-1"):
        lines = (
            block.replace("\x1a", "").replace(" ", "").replace(",,", ",nan,").replace(",,", ",nan,").split()
        )
        if lines and lines[-1].count(",") < width - 1 and not block.endswith("\n"):
            lines.pop()  # cut short
        if not lines:
            continue
        lines = [line + "nan" * line.endswith(",") for line in lines]
        try:
            table = np.loadtxt(lines, delimiter=",", usecols=range(width), comments=None, ndmin=2)
        except ValueError as error:
            raise InputError(f"the data is not ASCII with {width} numbers a line: {error}") from None
        values = table[:, 2 : 2 + analogs]
        if cfg.edition < 2013 or (values == np.rint(values))[np.isfinite(values)].all():
            values[values == (999_999 if cfg.edition == 1991 else 99_999)] = np.nan
        yield table[:, 1], values, table[:, 2 + analogs :] > 0
