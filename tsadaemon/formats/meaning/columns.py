"""Turn columns of plain numbers, each with a meaning, into phasors: for CSV and for positional payloads."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tsadaemon.arrays import Floats, Ints, Phasors
from tsadaemon.errors import InputError
from tsadaemon.formats.meaning.asking import ask_for, ask_for_columns
from tsadaemon.formats.meaning.headings import (
    AMPERES,
    PHASOR_PARTS,
    PMU_PARTS,
    POWER_UNITS,
    VOLTS,
    Meaning,
    is_voltage,
)
from tsadaemon.formats.meaning.mapping import Mapping, Reading, frequency_reading
from tsadaemon.formats.meaning.phases import SiteChannel
from tsadaemon.formats.meaning.unused import report_unused
from tsadaemon.frames.channel_map import folded
from tsadaemon.frames.recording import MISSING, Recording

BAD_DATA = 0x8000  # in STAT
_PARTNER = {"mag": "angle", "angle": "mag", "re": "im", "im": "re"}
_ANGLE_HINT = re.compile(r"(?i)theta|phi|[∠θφ]|\bPA\d")
_MOST_ASKED = 12  # phasors in one message
_PART_NAMES = {"mag": "magnitude", "angle": "angle", "re": "real part", "im": "imaginary part"}


class Columns:
    """`headings` only name the columns in messages. `default_pmu` owns those whose meaning names no PMU."""

    def __init__(
        self, headings: Sequence[str], meanings: Sequence[Meaning], default_pmu: str, reading: Reading
    ) -> None:
        self._headings, self._reading = headings, reading
        self._meanings = meanings = _with_implied_parts(meanings)
        self._channels: list[SiteChannel] = []
        pairs, undecided, spellings = [], [], dict[str, str]()
        for parts in self._phasor_columns():
            first, second = (parts["mag"], parts["angle"]) if "mag" in parts else (parts["re"], parts["im"])
            pmu = meanings[first].pmu or default_pmu
            if channel := self._channel(spellings.setdefault(folded(pmu), pmu), first):
                self._channels.append(channel)
                pairs.append((first, second))
            else:
                undecided.append((first, second))
        if undecided:
            raise self._ask_for_kinds(undecided)
        if not pairs:
            unknown = [
                heading for heading, m in zip(headings, meanings, strict=True) if not m.part and heading
            ]
            unknown.sort(key=lambda heading: is_voltage(heading) is not True)
            if not unknown:
                raise InputError("no column holds the magnitude and angle of a voltage or current")
            problem = f"no column is recognisable as a phasor, and the meaning of {unknown[0]!r} is unknown"
            raise ask_for_columns(problem, self._likely_pair(headings.index(unknown[0])))
        self._first, self._second = np.array(pairs).T
        self._rectangular = np.array([meanings[first].part == "re" for first, _ in pairs])
        self._pmus = list(spellings.values())
        self._scalars = {part: self._pmu_columns(part) for part in PMU_PARTS}
        self._mapping: Mapping | None = None

    @property
    def used(self) -> list[int]:
        scalars = (column for columns in self._scalars.values() for column in columns.tolist() if column >= 0)
        return sorted({*self._first.tolist(), *self._second.tolist(), *scalars})

    def report_unused(self, besides: Sequence[int] = ()) -> None:
        unused = sorted(set(range(len(self._meanings))).difference(self.used, besides))
        report_unused([(self._headings[at], self._meanings[at]) for at in unused], self._reading)

    def drop_unused(self) -> list[int]:
        """Returns the columns that are used. From now on, values hold only those."""
        used = self.used
        self._headings, self._meanings = (
            [self._headings[at] for at in used],
            [self._meanings[at] for at in used],
        )
        self._first, self._second = np.searchsorted(used, [self._first, self._second])
        self._scalars = {
            part: np.where(at < 0, at, np.searchsorted(used, at)) for part, at in self._scalars.items()
        }
        return used

    def _phasor_columns(self) -> list[dict[str, int]]:
        found: dict[tuple[str, str], dict[str, int]] = {}
        for column, meaning in enumerate(self._meanings):
            if meaning.part in PHASOR_PARTS:
                parts = found.setdefault((folded(meaning.pmu), folded(meaning.channel)), {})
                if (other := parts.setdefault(meaning.part, column)) != column:
                    raise self._twice(other, column)
        complete = []
        for parts in found.values():
            part, column = next(iter(parts.items()))
            meaning = self._meanings[column]
            if pair := next((p for p in (("mag", "angle"), ("re", "im")) if set(p) <= parts.keys()), None):
                complete.append({part: parts[part] for part in pair})
            elif is_voltage(meaning.channel, meaning.unit) is not None:
                heading = self._headings[column]
                problem = f"column {heading!r} has no column for its {_PART_NAMES[_PARTNER[part]]}"
                raise ask_for_columns(problem, self._likely_pair(column))
        return complete

    def _likely_pair(self, column: int) -> dict[str, str]:
        """The map's entries to suggest: the column paired with an unpaired neighbour, or else ignored."""
        halves = Counter((m.pmu, m.channel) for m in self._meanings if m.part in PHASOR_PARTS)
        part = self._meanings[column].part
        for other in (column - 1, column + 1) if part in ("angle", "im") else (column + 1, column - 1):
            if not (0 <= other < len(self._meanings) and self._headings[other]):
                continue
            m = self._meanings[other]
            is_alone = m.part == _PARTNER.get(part, "angle") and halves[m.pmu, m.channel] == 1
            if is_alone or (not m.part and m.unit not in POWER_UNITS):
                first, second = sorted((column, other), key=lambda at: (self._looks_like_angle(at), at))
                size, angle = self._meanings[first], self._meanings[second]
                voltage = is_voltage(size.channel, size.unit) is not False
                name = f"{size.pmu or 'BUS1'}.{'V' if voltage else 'I'}"
                unit = "kV" if voltage else "kA"
                is_kilo = unit.lower() in self._headings[first].lower() or size.unit == unit.lower()
                kilo = f" [{unit}]" if is_kilo else ""
                parts = (
                    ("re", "im") if part in ("re", "im") else ("mag", "rad" if angle.unit == "rad" else "deg")
                )
                return {
                    self._headings[first]: f"{name}.{parts[0]}{kilo}",
                    self._headings[second]: f"{name}.{parts[1]}",
                }
        return {self._headings[column]: "ignore"}

    def _looks_like_angle(self, column: int) -> bool:
        return self._meanings[column].part in ("angle", "im") or bool(
            _ANGLE_HINT.search(self._headings[column])
        )

    def _twice(self, one: int, other: int) -> InputError:
        first, second = self._headings[one], self._headings[other]
        if folded(first) == folded(second):
            return InputError(f"two columns are called {first!r}: rename or remove one")
        return ask_for_columns(f"column {second!r} seems to hold the same as {first!r}", {second: "ignore"})

    def _channel(self, pmu: str, first: int) -> SiteChannel | None:
        """None if nothing says whether it is a voltage or a current."""
        meaning = self._meanings[first]
        voltage = is_voltage(meaning.channel, meaning.unit)
        if voltage is None:
            entry = self._reading.channel_map.entry(pmu)
            for key, channel in entry.channels.items():
                if folded(meaning.channel) in map(folded, channel.sources):
                    voltage = key.rpartition(".")[2].upper().startswith("V")
        if voltage is None:
            return None
        scale = VOLTS.get(meaning.unit) or AMPERES.get(meaning.unit)
        name = meaning.channel or ("V" if voltage else "I")
        return SiteChannel(pmu, name, voltage, scale, states_unit=scale is not None)

    def _ask_for_kinds(self, pairs: list[tuple[int, int]]) -> InputError:
        """Several channels keep their names, by which the phases of a circuit are found."""
        entries = {}
        for first, second in pairs[:_MOST_ASKED]:
            meaning = self._meanings[first]
            parts = ("re", "im") if meaning.part == "re" else ("mag", self._meanings[second].unit or "deg")
            owner = f"{meaning.pmu}." if meaning.pmu else ""
            name = "V" if len(pairs) == 1 else f"V_{meaning.channel}"
            for column, part in zip((first, second), parts, strict=True):
                entries[self._headings[column]] = f"{owner}{name}.{part}"
        problem = f"column {self._headings[pairs[0][0]]!r} could be a voltage or a current"
        return ask_for_columns(problem + " (V_ or I_ in an entry)" * (len(pairs) > 1), entries)

    def _pmu_columns(self, part: str) -> Ints:
        """Each PMU's column, or -1. `MILL.FREQ` also serves `MILL.L1`, and a plain `FREQ` serves all."""
        owners: dict[str, int] = {}
        for column, meaning in enumerate(self._meanings):
            if meaning.part == part and (other := owners.setdefault(folded(meaning.pmu), column)) != column:
                raise self._twice(other, column)
        return np.array(
            [next((owners[name] for name in _stems(folded(pmu)) if name in owners), -1) for pmu in self._pmus]
        )

    def recording(self, t_ns: Ints, values: Floats) -> Recording:
        """`values` is [instant, column]. The first call's values settle the units that nothing states."""
        with np.errstate(invalid="ignore", over="ignore"):
            if self._mapping is None:
                self._radians = self._radians_per_unit(values)
                self._hertz = self._frequency_readings(values)
                self._mapping = Mapping(self._channels, self._phasors(values), self._reading)
            freq, rocof, stat = (np.where(at < 0, np.nan, values[:, at]) for at in self._scalars.values())
            freq = freq * self._hertz[0] + self._hertz[1]
            is_no_word = (stat < -0x8000) | (stat > 0xFFFF)
            stat = np.where(is_no_word, BAD_DATA, np.nan_to_num(stat)).astype(np.int64)
            scalars = freq.astype(np.float32, "C"), rocof.astype(np.float32, "C"), stat.astype(np.uint16, "C")
            return self._mapping.apply(t_ns, self._phasors(values), *scalars)

    def _phasors(self, values: Floats) -> Phasors:
        first, second = values[:, self._first], values[:, self._second]
        # With t = tan(θ/2), cos θ = 2/(1 + t²) − 1 and sin θ = 2t/(1 + t²): one tangent is far faster.
        tangent = np.tan(second * (self._radians / 2))
        twice = 2 * first / (1 + tangent**2)
        phasors = np.empty_like(first, np.complex64)
        phasors.real, phasors.imag = twice - first, twice * tangent
        if (at := self._rectangular).any():
            phasors.real[:, at], phasors.imag[:, at] = first[:, at], second[:, at]
        phasors[~np.isfinite(phasors) | ((first < 0) & ~self._rectangular)] = MISSING
        return np.ascontiguousarray(phasors)

    def _radians_per_unit(self, values: Floats) -> Floats:
        units = [
            "rad"
            if rectangular
            else self._meanings[at].unit or self._reading.channel_map.entry(c.pmu).angle_unit
            for c, at, rectangular in zip(self._channels, self._second, self._rectangular, strict=True)
        ]
        if unstated := [at for at, unit in zip(self._second.tolist(), units, strict=True) if not unit]:
            guess = _evident_angle_unit(values[:, unstated])
            if guess is None:
                raise ask_for(
                    f"column {self._headings[unstated[0]]!r} could be in degrees or radians",
                    'angle_unit = "deg"  # or "rad"',
                )
            units = [unit or guess for unit in units]
        return np.where(np.array(units) == "deg", np.pi / 180, 1.0)

    def _frequency_readings(self, values: Floats) -> Floats:
        readings = []
        for pmu, column in zip(self._pmus, self._scalars["freq"].tolist(), strict=True):
            entry = self._reading.channel_map.entry(pmu)
            readings.append(frequency_reading(entry))
            if column < 0 or entry.frequency_unit:
                continue
            given = values[:, column][np.isfinite(values[:, column]) & (values[:, column] != 0)]
            typical, in_mhz = (given[0] if len(given) else 50), self._meanings[column].unit == "mhz"
            if in_mhz and typical > 40_000:
                readings[-1] = 1e-3, 0.0
            elif in_mhz or (typical < 10 and np.median(given) < 10):
                raise ask_for(
                    f"column {self._headings[column]!r} looks like a deviation, not a frequency",
                    'frequency_unit = "mHz-deviation"  # or "Hz-deviation"',
                    "nominal_hz = 60",
                )
        return np.array(readings).T


def _stems(name: str) -> list[str]:
    """`a.b c`, `a.b`, `a` and the empty name."""
    return [name, *(name[: mark.start()] for mark in reversed(list(re.finditer(r"[\W_]", name)))), ""]


def _evident_angle_unit(angles: Floats) -> str | None:
    """Degrees if an angle passes 2π, radians if one jumps by 2π, and otherwise None."""
    angles = np.where(np.isfinite(angles), angles, np.nan)
    if (np.abs(angles) > 360.5).any():
        return None
    if (np.abs(angles) > 2 * np.pi + 0.01).any():
        return "deg"
    return "rad" if (np.abs(np.abs(np.diff(angles, axis=0)) - 2 * np.pi) < 0.1).any() else None


def _with_implied_parts(meanings: Sequence[Meaning]) -> list[Meaning]:
    """`Va [kV]` is a magnitude beside `Va angle`, and `VA` is an angle beside `VM`."""
    real = {(folded(m.pmu), folded(m.channel)) for m in meanings if m.part == "re"}
    meanings = [
        m.if_alone if m.if_alone and (folded(m.pmu), folded(m.channel)) not in real else m for m in meanings
    ]
    stated = {(m.part, folded(m.pmu), folded(m.channel)) for m in meanings}

    def lacks(part: str, pmu: str, channel: str) -> bool:
        return (_PARTNER[part], pmu, channel) in stated and (part, pmu, channel) not in stated

    result = []
    for meaning in meanings:
        pmu, channel = folded(meaning.pmu), folded(meaning.channel)
        stem = channel[:-1].rstrip(" _")
        if not meaning.part and channel and lacks("mag", pmu, channel):
            meaning = replace(meaning, part="mag")
        elif meaning.part in ("", "angle") and channel.endswith("a") and lacks("angle", pmu, stem):
            if not meaning.part:
                meaning = replace(meaning, part="angle", channel=stem, unit="")
            elif stated.isdisjoint({("mag", pmu, channel), ("", pmu, channel)}):
                meaning = replace(meaning, channel=stem)
        result.append(meaning)
    return result
