"""Read a CSV recording: wide, with a row an instant, or long, with a row for each PMU, channel or tag."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, product
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tsadaemon.arrays import Floats, Ints
from tsadaemon.errors import InputError
from tsadaemon.formats.meaning.asking import ask_for_columns
from tsadaemon.formats.meaning.columns import BAD_DATA, Columns
from tsadaemon.formats.meaning.headings import (
    ANGLE_UNITS,
    PHASOR_PARTS,
    PMU_PARTS,
    Meaning,
    plain_unit,
    read_heading,
)
from tsadaemon.formats.meaning.mapping import Reading
from tsadaemon.formats.meaning.unused import report_unused
from tsadaemon.formats.tables.cells import CellReader, Rows
from tsadaemon.formats.tables.numbers import NumberColumns
from tsadaemon.formats.tables.ordering import Pivot
from tsadaemon.formats.tables.table import Table
from tsadaemon.formats.tables.times import TimeColumns
from tsadaemon.formats.tables.writer import MAPPED
from tsadaemon.frames.channel_map import ChannelMap, folded
from tsadaemon.frames.recording import Recording


def read(path: Path, file: BinaryIO, reading: Reading) -> Iterator[Recording]:
    return _CsvFile(path, file, reading).chunks()


class _CsvFile:
    def __init__(self, path: Path, file: BinaryIO, reading: Reading) -> None:
        self._path, self._reading = path, reading
        self._default_pmu = Path(path.name.removesuffix(".gz")).stem
        self._entries = {folded(heading): entry for heading, entry in reading.channel_map.columns.items()}
        for entry in self._entries.values():
            if not read_heading(entry).part:
                raise InputError(
                    f"in channel_map.columns, {entry!r} is not something that a column can hold; write "
                    "one like BUS1.V.mag, BUS1.V.deg, BUS1.freq, time, pmu or ignore"
                )
        self._table = Table(file, reading.channel_map.encoding, self._meaning)
        if MAPPED in map(folded, self._table.headings):
            reading.mapped_files.append(path)
            self._reading, self._entries = replace(reading, channel_map=ChannelMap()), {}
        self._meanings = list(map(self._meaning, self._table.headings, self._table.units))
        if (quality := self._column("quality")) is not None and self._column("stat") is None:
            self._meanings[quality] = Meaning("stat")

    def _meaning(self, heading: str, unit_below: str = "") -> Meaning:
        meaning = read_heading(self._entries.get(folded(heading), heading) if self._entries else heading)
        if not unit_below:
            return meaning
        if unit_below in ANGLE_UNITS and meaning.part in ("", "angle"):
            return replace(meaning, part="angle", unit=meaning.unit or ANGLE_UNITS[unit_below])
        return meaning if meaning.unit or meaning.part == "angle" else replace(meaning, unit=unit_below)

    def _column(self, role: str) -> int | None:
        """The column with this role: one that the map names, one in UTC, or else the first."""
        columns = [column for column, meaning in enumerate(self._meanings) if meaning.part == role]
        headings = self._table.headings
        return max(columns, key=lambda at: (self._is_in_map(at), "utc" in headings[at].lower()), default=None)

    def chunks(self) -> Iterator[Recording]:
        has_tags = self._column("value") is not None and self._column("tag") is not None
        roles = {"pmu", "channel", "tag", "unit"} if has_tags else {"pmu", "channel"}
        keys = [column for column, meaning in enumerate(self._meanings) if meaning.part in roles]
        if not keys or any(meaning.pmu for meaning in self._meanings if meaning.part in PHASOR_PARTS):
            return self._wide_chunks()
        return self._long_chunks(sorted(keys, key=lambda column: not self._is_in_map(column)))

    def _is_in_map(self, column: int) -> bool:
        return folded(self._table.headings[column]) in self._entries

    def _wide_chunks(self) -> Iterator[Recording]:
        columns = Columns(self._table.headings, self._meanings, self._default_pmu, self._reading)
        columns.report_unused(besides=self._stamp_columns())
        for t_ns, values in self._in_time_order(columns.drop_unused()):
            yield columns.recording(t_ns, values)

    def _in_time_order(self, used: list[int]) -> Iterable[tuple[Ints, Floats]]:
        """A file is sorted only if it has to be, and a pipe always, since it cannot be read twice."""
        is_whole, is_pipe = self._reading.first_s is None, not self._path.is_file()
        may_step_back = is_whole and (is_pipe or self._cells([], []).steps_back())
        blocks = iter(self._cells(used, []))
        first = next(blocks)
        blocks = chain([first], blocks)
        # Many repeated or backward stamps mean several rows to an instant, or a file in reverse.
        odd_rows = np.count_nonzero(np.diff(first.t_ns) < 0) + len(first.t_ns) - len(np.unique(first.t_ns))
        if 10 * odd_rows >= len(first.t_ns):
            return Pivot(blocks, len(used))
        if may_step_back:
            return Pivot(blocks, len(used)).sorted_unless_time_repeats()
        return ((rows.t_ns, rows.values) for rows in blocks)

    def _long_chunks(self, keys: list[int]) -> Iterator[Recording]:
        roles = [self._meanings[column].part for column in keys]
        parts = ("value",) if "tag" in roles else (*PHASOR_PARTS, *PMU_PARTS)
        # A heading with no part may still be half of a phasor: `V` beside `V angle`, or `VA` beside `VM`.
        paired = {folded(m.channel) for m in self._meanings if m.part in PHASOR_PARTS}
        used = [
            column
            for column, m in enumerate(self._meanings)
            if m.part in parts
            or (not m.part and m.channel and paired & {folded(m.channel), folded(m.channel[:-1])})
        ]
        if not used:
            # This raises the error that says which columns are missing.
            Columns(self._table.headings, self._meanings, self._default_pmu, self._reading)
        if "tag" in roles and (status := self._column("stat")) is not None:
            blocks: Iterable[Rows] = map(_without_bad_values, self._cells([*used, status], keys))
        else:
            blocks = self._cells(used, keys)
        pivot = Pivot(blocks, len(used))
        columns = Columns(
            *self._pivoted_columns(_named(pivot.keys, roles), used), self._default_pmu, self._reading
        )
        columns.report_unused()
        unused = set(range(len(self._meanings))) - {*used, *keys, *self._stamp_columns()}
        report_unused(
            [(self._table.headings[at], self._meanings[at]) for at in sorted(unused)], self._reading
        )
        for t_ns, values in pivot:
            yield columns.recording(t_ns, values)

    def _pivoted_columns(
        self, keys: list[dict[str, str]], used: list[int]
    ) -> tuple[list[str], list[Meaning]]:
        """The headings and meanings of the wide table, which repeats the `used` columns for each key."""
        headings, meanings, seen = [], [], set()
        for names, column in product(keys, used):
            headings.append(names.get("tag", self._table.headings[column]))
            unit = plain_unit(names.get("unit", ""))
            meaning = self._meaning(names["tag"], unit) if "tag" in names else self._meanings[column]
            meaning = replace(meaning, pmu=names.get("pmu") or meaning.pmu)
            if meaning.part not in PMU_PARTS:
                meaning = replace(meaning, channel=meaning.channel or names.get("channel", ""))
            elif "channel" in names and (meaning.pmu, meaning.part) in seen:
                meaning = Meaning("ignore")  # each channel's row repeats its PMU's frequency
            seen.add((meaning.pmu, meaning.part))
            meanings.append(meaning)
        return headings, meanings

    def _cells(self, numbers: list[int], keys: list[int]) -> CellReader:
        table, channel_map, units = self._table, self._reading.channel_map, [m.unit for m in self._meanings]
        times = TimeColumns(table, self._stamp_columns(), self._column("fraction"), units, channel_map)
        status = [column for column in numbers if self._meanings[column].part == "stat"]
        values = NumberColumns(table, numbers, status, channel_map.decimal_mark)
        return CellReader(table, times, values, keys, self._reading)

    def _stamp_columns(self) -> list[int]:
        date, time, headings = self._column("date"), self._column("time"), self._table.headings
        if time is not None:
            self._refuse_several_clocks(time)
        if date is not None and time is not None:
            cells = next(iter(self._table.sample), [])
            only_a_clock = time < len(cells) and ":" in cells[time][1:3]
            return [date, time] if only_a_clock else [time]
        if (column := date if time is None else time) is not None:
            return [column]
        if (column := self._column("fraction")) is not None:  # milliseconds from the start
            return [column]
        if "" in headings:  # a data frame's index
            return [headings.index("")]
        unknown = [
            heading for heading, meaning in zip(headings, self._meanings, strict=True) if not meaning.part
        ]
        if not unknown:
            raise InputError("there is no `time` column")
        raise ask_for_columns(
            f"no column is called `time`; perhaps {unknown[0]!r} is it", {unknown[0]: "time"}
        )

    def _refuse_several_clocks(self, time: int) -> None:
        """Some historians give each series its own time column, so one row would mix several instants."""
        headings = self._table.headings
        repeats = [at for at, heading in enumerate(headings) if folded(heading) == folded(headings[time])]
        for cells in self._table.sample:
            if len({cells[at] for at in repeats} - {""}) > 1:
                raise InputError(
                    f"the columns called {headings[time]!r} differ. Export the series "
                    "against one time column, or with a row for each tag"
                )


def _without_bad_values(rows: Rows) -> Rows:
    """The last column is each tag's status. A bad one loses that tag's value, not its whole PMU's."""
    status = rows.values[:, -1:]
    is_bad = (status >= BAD_DATA) & (status < 2 * BAD_DATA)
    return rows._replace(values=np.where(is_bad, np.nan, rows.values[:, :-1]))


def _named(keys: list[tuple[str, ...]], roles: list[str]) -> list[dict[str, str]]:
    """Each key's PMU, channel or tag. Columns of one role are joined only if the first is ambiguous."""
    first_only = [{role: key[roles.index(role)] for role in roles} for key in keys]
    if len({tuple(names.values()) for names in first_only}) == len(keys):
        return first_only
    return [
        {role: " ".join(n for n, r in zip(key, roles, strict=True) if r == role) for role in roles}
        for key in keys
    ]
