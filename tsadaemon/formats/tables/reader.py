"""Read a CSV recording: wide, with a row an instant, or long, with a row for each PMU, channel or tag."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tsadaemon.errors import InputError
from tsadaemon.formats.columns import Columns, ask_for_columns
from tsadaemon.formats.headings import ANGLE_UNITS, PHASOR_PARTS, PMU_PARTS, Meaning, read_heading
from tsadaemon.formats.mapping import Reading
from tsadaemon.formats.tables.cells import CellReader, Rows, Wanted
from tsadaemon.formats.tables.ordering import Pivot, refuse_repeated_stamps
from tsadaemon.formats.tables.text import Table
from tsadaemon.frames.channel_map import ChannelMap, folded
from tsadaemon.frames.recording import Recording

_KEY_ROLES = ("pmu", "channel", "tag")


def read(path: Path, file: BinaryIO, reading: Reading) -> Iterator[Recording]:
    return _CsvFile(path, file, reading).chunks()


class _CsvFile:
    def __init__(self, path: Path, file: BinaryIO, reading: Reading) -> None:
        self._path, self._reading = path, reading
        self._default_pmu = Path(path.name.removesuffix(".gz")).stem
        self._entries = {folded(heading): entry for heading, entry in reading.channel_map.columns.items()}
        self._table = Table(io.TextIOWrapper(file, "utf-8-sig", errors="replace"), self._meaning)
        if "mapped" in self._table.headings:
            self._reading, self._entries = replace(reading, channel_map=ChannelMap()), {}
        self._meanings = list(map(self._meaning, self._table.headings, self._table.units))

    def _meaning(self, heading: str, unit_below: str = "") -> Meaning:
        meaning = read_heading(self._entries.get(folded(heading), heading))
        if unit_below in ANGLE_UNITS and meaning.part in ("", "angle"):
            return replace(meaning, part="angle", unit=meaning.unit or ANGLE_UNITS[unit_below])
        return meaning if meaning.unit or meaning.part == "angle" else replace(meaning, unit=unit_below)

    def _column(self, role: str) -> int | None:
        """The column with this role: one that the map names, or else the first."""
        columns = [column for column, meaning in enumerate(self._meanings) if meaning.part == role]
        return min(columns, key=lambda c: folded(self._table.headings[c]) not in self._entries, default=None)

    def chunks(self) -> Iterator[Recording]:
        roles = {role: column for role in _KEY_ROLES if (column := self._column(role)) is not None}
        if self._column("value") is None:
            roles.pop("tag", None)
        if any(meaning.pmu for meaning in self._meanings if meaning.part in PHASOR_PARTS):
            roles = {}  # the headings name the PMUs
        return self._long_chunks(roles) if roles else self._wide_chunks()

    def _wide_chunks(self) -> Iterator[Recording]:
        columns = Columns(self._table.headings, self._meanings, self._default_pmu, self._reading)
        used = columns.used
        blocks = self._blocks(used, [])
        first = next(blocks)
        refuse_repeated_stamps(len(np.unique(first.t_ns)), len(first.t_ns))
        in_order = 10 * np.count_nonzero(np.diff(first.t_ns) < 0) < len(first.t_ns)
        rest = chain([first], blocks)
        for t_ns, values in ((r.t_ns, r.values) for r in rest) if in_order else Pivot(rest, len(used)):
            every = np.empty((len(t_ns), len(self._meanings)))
            every[:, used] = values
            yield columns.recording(t_ns, every)

    def _long_chunks(self, roles: dict[str, int]) -> Iterator[Recording]:
        parts = ("value",) if "tag" in roles else (*PHASOR_PARTS, *PMU_PARTS)
        paired = {folded(m.channel) for m in self._meanings if m.part in PHASOR_PARTS}
        used = [
            column
            for column, m in enumerate(self._meanings)
            if m.part in parts
            or (not m.part and m.channel and paired & {folded(m.channel), folded(m.channel[:-1])})
        ]
        if not used:
            Columns(
                self._table.headings, self._meanings, self._default_pmu, self._reading
            )  # says what is missing
        pivot = Pivot(self._blocks(used, roles.values()), len(used))
        headings, meanings, scalars = [], [], set()
        for key in pivot.keys:
            names = dict(zip(roles, key, strict=True))
            for column in used:
                headings.append(names.get("tag", self._table.headings[column]))
                meaning = self._meaning(names["tag"]) if "tag" in names else self._meanings[column]
                meaning = replace(meaning, pmu=names.get("pmu") or meaning.pmu)
                if meaning.part not in PMU_PARTS:
                    meaning = replace(meaning, channel=meaning.channel or names.get("channel", ""))
                elif "channel" in names and (meaning.pmu, meaning.part) in scalars:
                    meaning = Meaning("ignore")  # each channel's row repeats its PMU's frequency
                scalars.add((meaning.pmu, meaning.part))
                meanings.append(meaning)
        columns = Columns(headings, meanings, self._default_pmu, self._reading)
        for t_ns, values in pivot:
            yield columns.recording(t_ns, values)

    def _blocks(self, numbers: list[int], keys: Iterable[int]) -> Iterator[Rows]:
        stamp = self._stamp_columns()
        status = [column for column in numbers if self._meanings[column].part == "stat"]
        wanted, unit = Wanted(stamp, list(keys), numbers, status), self._meanings[stamp[-1]].unit
        blocks = iter(CellReader(self._table, wanted, unit, self._reading.channel_map, str(self._path)))
        first = next(blocks, None)
        if first is None:
            raise InputError("there are no rows of data below the headings")
        return chain([first], blocks)

    def _stamp_columns(self) -> list[int]:
        date, time, headings = self._column("date"), self._column("time"), self._table.headings
        if date is not None and time is not None:
            _, cells = next(self._table.rows(self._table.first_block), (0, []))
            only_a_clock = time < len(cells) and ":" in cells[time].strip()[1:3]
            return [date, time] if only_a_clock else [time]
        if (column := date if time is None else time) is not None:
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
