"""What is asked of a table's rows, and what comes back."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tsadaemon.arrays import Floats, Ints


@dataclass(frozen=True, slots=True)
class Wanted:
    """Column numbers."""

    stamp: Sequence[int]  # a date's and a time's, or one for both
    stamp_unit: str  # or zone, as the heading states it
    fraction: tuple[int, str] | None  # a column that may hold the stamp's fraction of a second, and its unit
    keys: Sequence[int]
    numbers: Sequence[int]
    status: Sequence[int]  # those of the numbers that are STAT words


class Texts(NamedTuple):
    """A column of text. Few of its cells differ, so each spelling is kept once."""

    spellings: list[str]
    codes: Ints  # [row], the place in `spellings`

    @classmethod
    def of(cls, cells: Iterable[str]) -> "Texts":
        places: dict[str, int] = {}
        codes = np.array([places.setdefault(cell, len(places)) for cell in cells], np.int32)
        return cls(list(places), codes)

    def at(self, rows: Ints) -> list[str]:
        return [self.spellings[code] for code in self.codes[rows].tolist()]


@dataclass(slots=True)
class Rows:
    t_ns: Ints
    keys: list[Texts]
    values: Floats  # [row, wanted column]
