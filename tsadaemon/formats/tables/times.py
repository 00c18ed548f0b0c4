"""Read a table's time columns as UTC nanoseconds: dates and times, or counts such as seconds since 1970."""

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import pairwise
from statistics import median
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from tsadaemon.arrays import Ints
from tsadaemon.formats.meaning.asking import ask_for_columns
from tsadaemon.formats.meaning.headings import TIME_UNITS_NS
from tsadaemon.formats.meaning.stamps import FURTHEST_NS, NotAStamp, StampReader, within_range
from tsadaemon.formats.tables.table import Table
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.frames.recording import NS

_COUNT = re.compile(r"[+-]?\d{1,30}([.,]\d{0,30})?([eE][+-]?\d\d?)?")
_HAS_FRACTION = re.compile(r"(:\d\d:\d\d|^\d+)[.,:]0*[1-9]|^\d{12}")
_ISO_STAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,9})?(Z|[+-]\d\d:?\d\d)?")
_DAY_NS = 86_400 * NS
_DOTNET_EPOCH_NS, _MATLAB_EPOCH_NS, _SPREADSHEET_EPOCH_NS = (-_DAY_NS * n for n in (719_162, 719_529, 25_569))


class TimeColumns:
    """`stamp` is a date's column and a time's, or one for both. `fraction` may hold the rest of a second.

    `units` has each column's unit or time zone, as its heading states it.
    """

    def __init__(
        self, table: Table, stamp: list[int], fraction: int | None, units: list[str], channel_map: ChannelMap
    ) -> None:
        sample = [" ".join(cells[at] for at in stamp) for cells in table.sample if len(cells) > max(stamp)]
        heading, unit = table.headings[stamp[-1]], units[stamp[-1]]
        self._scale = _count_scale(sample, unit, heading, table.start, channel_map)
        self._read_text = StampReader(channel_map, sample, unit, "" if self._scale else heading)
        self.columns, self._fraction_ns = stamp, 0
        if fraction is not None and fraction not in stamp and not any(map(_HAS_FRACTION.search, sample)):
            if units[fraction] not in TIME_UNITS_NS:
                name = table.headings[fraction]
                raise ask_for_columns(f"column {name!r} counts in no stated unit", {name: "fraction [us]"})
            self.columns, self._fraction_ns = [*stamp, fraction], TIME_UNITS_NS[units[fraction]]
        iso = _ISO_STAMP.fullmatch(sample[0]) if sample and len(self.columns) == 1 else None
        self.arrow_type = pa.string()  # or a time stamp, if pyarrow can read these itself
        if iso and (iso[1] or self._read_text.is_in_utc):
            self.arrow_type = pa.timestamp("ns", "UTC" if iso[1] else None)

    def read(self, cells: Any) -> tuple[Ints, dict[int, tuple[str, str]]]:
        """Each row's time; and by row, the stamps that are unreadable, each with the cause."""
        columns = [cells[str(at)].combine_chunks() for at in self.columns]
        if columns[0].type != pa.string():
            t_ns = np.array(columns[0]).view(np.int64)  # an empty cell gives the least integer
            if t_ns.min() <= -FURTHEST_NS or t_ns.max() >= FURTHEST_NS:
                raise NotAStamp
            return t_ns, {}
        if self._scale and len(columns) == 1 and (counted := _counted(columns[0], *self._scale)) is not None:
            return counted, {}
        # The rows of one instant share their stamp, which is read once.
        codes = [column.dictionary_encode().indices.to_numpy() for column in columns]
        starts = np.flatnonzero(np.diff(codes, prepend=-1).any(axis=0))
        lengths, stamps = np.diff(starts, append=len(cells)), np.zeros(len(starts), np.int64)
        unreadable: dict[int, tuple[str, str]] = {}
        for run, texts in enumerate(
            zip(*(column.take(starts).to_pylist() for column in columns), strict=True)
        ):
            try:
                stamps[run] = self._read_row(texts)
            except NotAStamp as error:
                rows = range(starts[run], starts[run] + lengths[run])
                unreadable |= dict.fromkeys(rows, (texts[0], str(error)))
        return np.repeat(stamps, lengths), unreadable

    def _read_row(self, texts: Sequence[str]) -> int:
        text = " ".join(map(str.strip, texts[:-1] if self._fraction_ns else texts)).strip()
        if self._scale and _COUNT.fullmatch(text):
            t_ns = within_range(round(_decimal(text) * self._scale[0]) + self._scale[1], text)
        else:
            t_ns = self._read_text(text)
        if not self._fraction_ns:
            return t_ns
        with suppress(ValueError):
            if 0 <= (fraction_ns := float(texts[-1].replace(",", ".")) * self._fraction_ns) < NS:
                return t_ns // NS * NS + round(fraction_ns)
        raise NotAStamp(f"{texts[-1][:40]!r} is not a fraction of a second, in its column's unit")


def _decimal(text: str) -> Decimal:
    return Decimal(text.replace(",", "."))


def _counted(stamps: Any, step_ns: int, zero_ns: int) -> Ints | None:
    """None unless all are plain counts. Decimals keep the nanoseconds, which floats would lose."""
    if not pc.all(pc.match_substring_regex(stamps, r"^\d{1,19}([.,]\d{1,12})?$")).as_py():
        return None
    exact = pc.replace_substring(stamps, ",", ".").cast(pa.decimal256(31, 12))
    t_ns = pc.add(pc.round(pc.multiply(exact, step_ns)), Decimal(zero_ns))
    return np.array(t_ns.cast(pa.int64())) if pc.max(pc.abs(t_ns)).as_py() < FURTHEST_NS else None


def _count_scale(
    sample: list[str], unit: str, heading: str, start: str, channel_map: ChannelMap
) -> tuple[int, int] | None:
    """(nanoseconds a count, the time of count zero), if they are counts. The file may state a `start`."""
    counts = [_decimal(text) for text in map(str.strip, sample) if _COUNT.fullmatch(text)]
    if 2 * len(counts) <= len(sample) or 19 * 10**12 < median(counts) < 21 * 10**12:  # 20260131081500
        return None
    step_ns, zero_ns = (TIME_UNITS_NS[unit], 0) if unit in TIME_UNITS_NS else _evident_scale(counts, heading)
    if start and zero_ns + median(counts) * step_ns < 365 * _DAY_NS:
        return step_ns, StampReader(channel_map, [start])(start)
    # Times from a trigger start a day later, since nothing downstream is dated before 1970.
    return step_ns, zero_ns + _DAY_NS * (min(counts) < 0)


def _evident_scale(counts: list[Decimal], heading: str) -> tuple[int, int]:
    """Counts since an epoch show their unit by their size, and others by the step from row to row."""
    typical = median(counts)
    if 62 * 10**16 < typical < 66 * 10**16:
        return 100, _DOTNET_EPOCH_NS
    for step_ns in (1, 1000, 10**6, NS):
        if typical * step_ns > 10**17:
            return step_ns, 0
    step = median([later - earlier for earlier, later in pairwise(sorted(set(counts)))] or [Decimal("0.02")])
    if step < Decimal("1e-5") and typical > 20_000:
        return _DAY_NS, _MATLAB_EPOCH_NS if typical > 700_000 else _SPREADSHEET_EPOCH_NS
    if step < 1:
        return NS, 0
    raise ask_for_columns(
        f"the time column counts in steps of {step}, in no stated unit", {heading: "time [ms]"}
    )
