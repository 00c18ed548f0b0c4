"""Apply the channel map: a source's own channels in, a `Recording` in the bundle's terms out."""

import logging
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tsadaemon.arrays import Floats, Ints, Phasors
from tsadaemon.errors import InputError
from tsadaemon.formats.meaning import headings, phases
from tsadaemon.formats.meaning.phases import SiteChannel
from tsadaemon.frames.channel_map import ChannelEntry, ChannelMap, PmuEntry, folded
from tsadaemon.frames.recording import Layout, Recording
from tsadaemon.words import listed

MAX_CHANNELS = 1000  # of one PMU
_BUS_NAME = r"BUS\d+"
_DEAD_PHASE = 0.1  # of the highest phase
_ANOTHER_LEVEL = 2.5  # a ratio of voltages; on one bus it is at most √3, from line to line over phase
Terms = tuple[tuple[int, complex], ...]  # a weighted sum of the source's columns


@dataclass(frozen=True, slots=True)
class Omission:
    """Something in a file that was not read."""

    text: str
    could_hide_fault: bool

    def log(self) -> None:
        logging.getLogger(__name__).log(logging.WARNING if self.could_hide_fault else logging.INFO, self.text)


@dataclass(frozen=True)
class Reading:
    """The settings for reading a source, and where a reader reports what it learns about it."""

    channel_map: ChannelMap
    every_channel: bool = False  # keep single phases and the other sequences too
    first_s: float | None = None  # only this much will be looked at, so a long file need not be gone through
    report: Callable[[Omission], None] = Omission.log
    file: Path | None = None  # the one being read; none for live data
    # Readers fill these in.
    mapped_files: list[Path] = field(default_factory=list)  # those that say that they are mapped already
    in_volts: set[tuple[str, str]] = field(default_factory=set)  # channels whose file states their unit

    def omit(self, text: str, could_hide_fault: bool) -> None:
        if self.file:
            self.report(Omission(f"{self.file}: {text}", could_hide_fault))


class Mapping:
    """The map worked out for one set of channels. `sample` is a row or more of their values."""

    def __init__(self, channels: Sequence[SiteChannel], sample: Phasors, reading: Reading) -> None:
        by_pmu: dict[str, list[int]] = {}
        for column, channel in enumerate(channels):
            by_pmu.setdefault(channel.pmu, []).append(column)
        first_values = sample[np.isfinite(sample).argmax(axis=0), np.arange(len(channels))].tolist()
        self.terms: dict[tuple[str, str], Terms] = {}
        sites_of: dict[str, dict[int, None]] = {}
        for site, (pmu, columns) in enumerate(by_pmu.items()):
            if len(columns) > MAX_CHANNELS:
                raise InputError(f"{pmu[:40]!r} has more than {MAX_CHANNELS:,} phasor channels")
            plan = _PmuPlan([channels[c] for c in columns], [first_values[c] for c in columns], reading)
            for target, terms in plan.targets().items():
                if target in self.terms:
                    other = list(by_pmu)[next(iter(sites_of[target[0]]))]
                    raise InputError(
                        f"{other!r} and {pmu!r} both give {'.'.join(target)}: rename one in the channel map, "
                        "or list it under `ignore`"
                    )
                self.terms[target] = tuple((columns[index], weight) for index, weight in terms)
                sites_of.setdefault(target[0], {})[site] = None
                if reading.file and channels[columns[terms[0][0]]].states_unit:
                    reading.in_volts.add(target)
        self.layout = Layout(tuple(self.terms))
        self._compile(list(self.terms.values()), [list(sites_of[pmu]) for pmu in self.layout.pmus])

    def _compile(self, sums: list[Terms], sites_of: list[list[int]]) -> None:
        """Lay the sums out as arrays: every column's first term, then the second of those that have one."""
        self._columns = np.array([terms[0][0] for terms in sums], np.intp)
        weights = np.array([terms[0][1] for terms in sums], np.complex64)
        self._weights = weights if (weights != 1).any() else None
        self._further_terms = []
        for place in range(1, max(map(len, sums), default=0)):
            rows = [(target, *terms[place]) for target, terms in enumerate(sums) if len(terms) > place]
            targets, columns, factors = zip(*rows, strict=True)
            self._further_terms.append(
                (np.array(targets), np.array(columns), np.array(factors, np.complex64))
            )
        self._sites = np.array([sites[0] for sites in sites_of], np.intp)
        self._further_sites = [(pmu, site) for pmu, sites in enumerate(sites_of) for site in sites[1:]]
        in_place = all(np.array_equal(at, np.arange(len(at))) for at in (self._columns, self._sites))
        self._only_renames = (
            in_place and self._weights is None and not (self._further_terms or self._further_sites)
        )

    def apply(self, t_ns: Ints, phasors: Phasors, freq: Floats, rocof: Floats, stat: Ints) -> Recording:
        """Columns are in the order of the channels, and of their PMUs' first appearance."""
        if self._only_renames and phasors.shape[1] == len(self._columns):
            return Recording(self.layout, t_ns, phasors, freq, rocof, stat)
        mapped = phasors.take(self._columns, axis=1)
        if self._weights is not None or self._further_terms:
            with np.errstate(invalid="ignore", over="ignore"):
                mapped *= 1 if self._weights is None else self._weights
                for targets, columns, weights in self._further_terms:
                    mapped[:, targets] += phasors[:, columns] * weights
        status = stat.take(self._sites, axis=1)
        for pmu, site in self._further_sites:
            status[:, pmu] |= stat[:, site]
        return Recording(
            self.layout, t_ns, mapped, freq.take(self._sites, axis=1), rocof.take(self._sites, axis=1), status
        )


def frequency_reading(entry: PmuEntry) -> tuple[float, float]:
    """(scale, offset) that turn a frequency with no stated unit into hertz."""
    if entry.frequency_unit in (None, "Hz"):
        return 1.0, 0.0
    return 1e-3 if entry.frequency_unit == "mHz-deviation" else 1.0, float(entry.nominal_hz or 0)


class _PmuPlan:
    """Works out one PMU's channels from their names, except where its entry in the map says otherwise."""

    def __init__(self, channels: list[SiteChannel], sample: list[complex], reading: Reading) -> None:
        self._channels, self._sample, self._reading = channels, sample, reading
        self._entry = reading.channel_map.entry(channels[0].pmu)
        self._pmu = _native_case(self._entry.name or channels[0].pmu, _BUS_NAME)
        self._offered: dict[str, Terms] = {}  # the positive-sequence channels, by their default names
        self._rotates_acb: bool | None = None  # the voltages show it best, so they go first
        for is_voltage in (True, False):
            self._offer([i for i, c in enumerate(channels) if c.is_voltage == is_voltage], sample)
        own = {folded(channel.name): ((index, 1 + 0j),) for index, channel in enumerate(channels)}
        self._by_name: dict[str, Terms] = {**{folded(n): terms for n, terms in self._offered.items()}, **own}

    def _offer(self, indices: list[int], sample: list[complex]) -> None:
        channels = [self._channels[index] for index in indices]
        positive, circuits = phases.find_sequences(
            channels, [sample[index] for index in indices], self._rotates_acb
        )
        self._rotates_acb = circuits[0].rotates_acb if circuits else None
        for at in positive:
            self._offered[self._unused(_default_name(channels[at].name, channels[at]))] = ((indices[at], 1),)
        for circuit in circuits:
            first = channels[circuit.members[0]]
            name = "V" if first.is_voltage else "I"
            name = _default_name(circuit.name, first) if positive or len(circuits) > 1 else name
            members = [indices[at] for at in circuit.members]
            self._offered[self._unused(name)] = tuple(zip(members, circuit.weights, strict=True))

    def _unused(self, name: str) -> str:
        while name in self._offered:
            name += "_"
        return name

    def targets(self) -> dict[tuple[str, str], Terms]:
        entry, result = self._entry, {}
        ignored = [self._by_name[folded(name)] for name in entry.ignore if folded(name) in self._by_name]
        taken = {index for terms in ignored for index, _ in terms}
        named = set()
        for key, channel in entry.channels.items():
            pmu, _, name = key.rpartition(".")
            pmu = _native_case(pmu or self._pmu, _BUS_NAME)
            name = _native_case(name[0].upper() + name[1:], phases.NATIVE_NAME.pattern)
            named.add((pmu, name))
            if terms := self._listed_terms(name, channel):
                result[pmu, name] = self._in_volts_or_amperes(terms, name, channel.line_to_line)
                taken.update(index for index, _ in terms)
        if "*" in entry.ignore:
            return result
        passing = {
            name: terms for name, terms in self._offered.items() if taken.isdisjoint(i for i, _ in terms)
        }
        if self._reading.every_channel:
            shown = {
                terms[0][0] for terms in (*passing.values(), *result.values(), *ignored) if len(terms) == 1
            }
            for index, site in enumerate(self._channels):
                if index not in shown:
                    name = _default_name(site.name, site)
                    passing[name + "_" * (name in passing)] = ((index, 1),)
        for name, terms in passing.items():
            if (self._pmu, name) not in named:
                result[self._pmu, name] = self._in_volts_or_amperes(terms, name, None)
        self._report_dead_phases(terms for (_, name), terms in result.items() if name.startswith("V"))
        self._report_higher_voltages(taken.union(index for terms in result.values() for index, _ in terms))
        return result

    def _report_dead_phases(self, voltages: Iterable[Terms]) -> None:
        """The other phases still make a steady positive sequence, but a fault on this one would not show."""
        for terms in voltages:
            sizes = {self._channels[index].name: abs(self._sample[index] * weight) for index, weight in terms}
            highest = max((size for size in sizes.values() if size > 0), default=0)
            if dead := [name for name, size in sizes.items() if size < _DEAD_PHASE * highest]:
                text = f"phase {listed(dead)} of {self._channels[0].pmu} is dead, so its voltage reads low"
                self._reading.omit(text, could_hide_fault=True)

    def _report_higher_voltages(self, used: set[int]) -> None:
        """Unused voltages usually repeat a used one. One that is far higher is another bus's."""
        volts = {
            index: abs(value) * (channel.scale or 1)
            for index, (channel, value) in enumerate(zip(self._channels, self._sample, strict=True))
            if channel.is_voltage and abs(value) > 0
        }
        highest = max((level for index, level in volts.items() if index in used), default=math.inf)
        if names := [
            self._channels[i].name for i, level in volts.items() if level > _ANOTHER_LEVEL * highest
        ]:
            self._reading.omit(
                f"left out {listed(names)} of {self._channels[0].pmu}, far above the voltages that are used. "
                "List them under that PMU's `channels` in the channel map, or under `ignore`",
                could_hide_fault=True,
            )

    def _listed_terms(self, name: str, channel: ChannelEntry) -> Terms:
        """Empty if the source lacks the channel, since one map may serve sources with different channels."""
        found = [self._by_name.get(folded(source), ()) for source in channel.sources or (name,)]
        if not all(found):
            return ()
        weights: Sequence[complex] = (1,)
        if len(found) == 2:
            weights = phases.OPEN_DELTA_WEIGHTS
        elif len(found) == 3:
            line_to_line = channel.line_to_line
            if line_to_line is None:
                line_to_line = phases.are_line_to_line([self._channels[terms[0][0]] for terms in found])
            weights = phases.LINE_WEIGHTS if line_to_line and name.startswith("V") else phases.PHASE_WEIGHTS
        return tuple(
            (index, inner * outer * channel.factor)
            for terms, outer in zip(found, weights, strict=True)
            for index, inner in terms
        )

    def _in_volts_or_amperes(self, terms: Terms, name: str, line_to_line: bool | None) -> Terms:
        entry, is_voltage = self._entry, name.startswith("V")
        unstated = 1e3 if (entry.voltage_unit if is_voltage else entry.current_unit) in ("kV", "kA") else 1.0
        line_to_line = entry.line_to_line if line_to_line is None else line_to_line
        base = math.sqrt(3) if is_voltage and line_to_line and len(terms) == 1 else 1.0
        return tuple((i, weight * (self._channels[i].scale or unstated) / base) for i, weight in terms)


def _default_name(name: str, channel: SiteChannel) -> str:
    """Downstream, a name's first letter says what it measures, and a dot separates it from its PMU's."""
    letter = "V" if channel.is_voltage else "I"
    name = _native_case(name.replace(".", "_"), phases.NATIVE_NAME.pattern)
    says_so = name[:1].upper() == letter and headings.is_voltage(name) == channel.is_voltage
    return letter + name[1:] if says_so else f"{letter}_{name}"


def _native_case(name: str, pattern: str) -> str:
    return name.upper() if re.fullmatch(pattern, name.upper()) else name
