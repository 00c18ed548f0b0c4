"""Tell a record's waveforms from its phasors, frequencies and STAT bits."""

import re
from dataclasses import dataclass, replace

import numpy as np

from tsadaemon.arrays import Floats, Ints, Phasors
from tsadaemon.formats.comtrade.cfg import Analog, Cfg
from tsadaemon.formats.comtrade.dat import Samples
from tsadaemon.formats.meaning.headings import (
    AMPERES,
    ANGLE_UNITS,
    UNITS,
    VOLTS,
    is_voltage,
    plain_unit,
    read_heading,
)
from tsadaemon.formats.meaning.phases import SiteChannel, distinct_names
from tsadaemon.frames.channel_map import ChannelMap, folded
from tsadaemon.frames.recording import MISSING
from tsadaemon.frames.time_quality import with_time_quality
from tsadaemon.words import listed

_SCALES = {**VOLTS, **AMPERES, "mv": 1e-3, "ma": 1e-3}
_PHASES = {name: name for name in ("a", "b", "c", "ab", "bc", "ca", "+", "-", "0")}
_PHASES |= {"an": "a", "bn": "b", "cn": "c", "l1": "a", "l2": "b", "l3": "c"}
_PHASES |= {"p": "+", "z": "0", "n": "0", "g": "0"}
# The names that the standard's schema for phasor data gives the bits of STAT.
_STAT_BITS = {"DTVLD": 15, "PMUERR": 14, "SYNC": 13, "PMUSYNC": 13, "SORT": 12, "PMUTR": 11, "CFGCH": 10}
_STAT_BITS |= {"UNLK1": 4, "UNLK2": 5, "SEC1": 6, "SEC2": 7, "SEC3": 8}
_TIME_QUALITY_BITS = {f"TQ_CNT{bit}": bit for bit in range(4)}
_DIRECT_CURRENT = re.compile(r"(?i)(?<![a-z])v?dc|batt")
_MAGNITUDE = re.compile(r"(?i)rms|mag(n|\b)")
_OTHER_QUANTITY = re.compile(r"%|°?[cf]|deg[cf]|[km]?(ohms?|ω)|rpm|bar|[km]?pa|psi|k?m|mi|miles|[km]?wh")


@dataclass(frozen=True, slots=True)
class _Pair:
    first: int
    second: int
    radians: float | None  # for a unit of the second; None if the two are real and imaginary parts


class Channels:
    """`site` lists the waveforms, then the phasors. `can_hold_waveforms`: the sampling is fast enough."""

    def __init__(self, cfg: Cfg, station: str, can_hold_waveforms: bool) -> None:
        self._cfg, self._station = cfg, station
        self._pairs = _pairs(cfg.analogs)
        paired = {column for pair in self._pairs for column in (pair.first, pair.second)}
        self.waveforms = [
            column
            for column, analog in enumerate(cfg.analogs)
            if can_hold_waveforms and column not in paired and _is_waveform(analog)
        ]
        used = paired.union(self.waveforms)
        self._unused = [analog for column, analog in enumerate(cfg.analogs) if column not in used]
        self.overflowed: dict[str, None] = {}  # the channels that have had a negative magnitude
        self.site = [self._describe(cfg.analogs[column], True) for column in self.waveforms]
        # A relay's own phasors lag behind its waveforms by the length of its filter.
        sampled = {channel.is_voltage for channel in self.site}
        for pair in self._pairs:
            channel = self._describe(cfg.analogs[pair.first], False)
            self.site.append(replace(channel, spare=channel.is_voltage in sampled))
        names = distinct_names([(f"{c.pmu}\0{c.name}", place) for place, c in enumerate(self.site, 1)])
        self.site = [
            replace(c, name=name.partition("\0")[2]) for c, name in zip(self.site, names, strict=True)
        ]
        self._pmus = list(dict.fromkeys(channel.pmu for channel in self.site))

    def unread(self, channel_map: ChannelMap) -> list[str]:
        """Sentences about unused channels that could be a bus's voltage, unless the map ignores them."""
        unknown, unpaired = [], []
        for analog in self._unused:
            pmu, name = self._owner(analog.name)
            ignored = set(map(folded, channel_map.entry(pmu).ignore))
            if {"*", folded(name)} & ignored or _DIRECT_CURRENT.search(name):
                continue
            if analog.unit in VOLTS:
                unpaired.append(analog.name)
            elif analog.unit in ("", "pu"):
                unknown += [analog] * (is_voltage(name) is True)
            elif analog.unit not in UNITS | _SCALES.keys() and not _OTHER_QUANTITY.fullmatch(analog.unit):
                unknown.append(analog)
        sentences = []
        if unknown:
            units = listed(list(dict.fromkeys(f"'{analog.stated_unit}'" for analog in unknown)))
            advice = (
                "set `encoding` in the channel map" if "\\x" in units else "write V, kV, A, kA, deg or rad"
            )
            names = listed([analog.name for analog in unknown])
            sentences.append(f"left out {names}, whose unit is not understood ({units}): {advice}")
        if unpaired:
            sentences.append(
                f"left out {listed(unpaired)}: a voltage needs an angle, or has to be a waveform"
            )
        return sentences

    def _owner(self, name: str) -> tuple[str, str]:
        """In phasor records, a channel is called `station:name`."""
        pmu, _, own = name.rpartition(":")
        return pmu.strip() or self._station, own.strip()

    def _describe(self, analog: Analog, is_waveform: bool) -> SiteChannel:
        pmu, name, phase = self._names(analog, is_waveform)
        in_volts = analog.unit.lstrip("km").startswith("v")
        states_unit = plain_unit(analog.stated_unit) not in ("", "pu")
        return SiteChannel(pmu, name, in_volts, _SCALES[analog.unit], phase, states_unit=states_unit)

    def _names(self, analog: Analog, is_waveform: bool) -> tuple[str, str, str]:
        """A channel's PMU, its own name and its phase."""
        if is_waveform:
            repeated = sum(other.name == analog.name for other in self._cfg.analogs) > 1
            name = f"{analog.name} {analog.circuit}".strip() if repeated else analog.name
            phase = _PHASES.get(analog.phase, "?") if analog.phase[:1].isalpha() else "?"
            return self._station, name, phase
        phase = _PHASES.get(analog.phase[:-1] if analog.phase[-1:] in ("m", "r") else analog.phase, "")
        if (meaning := read_heading(analog.name)).part and ":" in analog.name:
            return meaning.pmu or self._station, meaning.channel, phase
        pmu, name = self._owner(analog.name)
        name = f"{meaning.pmu} {meaning.channel}".strip() if meaning.part else name
        return pmu, name, phase

    def phasors(self, samples: Samples, estimated: Phasors, nominal_hz: float) -> Phasors:
        skews_s = np.array([self._cfg.analogs[column].skew_s for column in self.waveforms])
        columns = [estimated * np.exp(-2j * np.pi * nominal_hz * skews_s)]
        for pair in self._pairs:
            first, second = samples.analog[:, [pair.first]], samples.analog[:, [pair.second]]
            if pair.radians is None:
                columns.append(first + 1j * second)
                continue
            analog = self._cfg.analogs[pair.first]
            is_negative = first < -abs(analog.scale)  # by more than the rounding of a count
            if is_negative.any():
                self.overflowed[analog.name] = None
            columns.append(np.where(is_negative, MISSING, first * np.exp(1j * pair.radians * second)))
        return np.hstack(columns).astype(np.complex64)

    def scalars(self, samples: Samples, nominal_hz: float) -> tuple[Floats, Floats, Ints]:
        """Frequency (nominal, where the record has none), its rate of change, and STAT."""
        shape = (len(samples.t_s), len(self._pmus))
        freq, rocof = np.full(shape, nominal_hz or np.nan, np.float32), np.full(shape, np.nan, np.float32)
        stat = np.zeros(shape, np.uint16)
        for column, analog in reversed(list(enumerate(self._cfg.analogs))):
            if analog.unit in ("hz", "hz/s") and (pmu := self._owner(analog.name)[0]) in self._pmus:
                values, at = samples.analog[:, column], self._pmus.index(pmu)
                if analog.unit == "hz/s":
                    rocof[:, at] = values
                else:  # a relay that has lost track writes zero
                    freq[:, at] = np.where(values > 10, values, freq[:, at])
        # The configuration has one time-quality code for the whole record, and phasor records one a sample.
        codes = np.zeros(len(stat), np.int64)
        for column, name in enumerate(self._cfg.digitals):
            if name in _TIME_QUALITY_BITS:
                codes[samples.digital[:, column]] |= 1 << _TIME_QUALITY_BITS[name]
            found = re.fullmatch(r"(.+?) *[:_] *([A-Z]+\d?)", name)
            if found and found[2] in _STAT_BITS and found[1] in self._pmus and not self.waveforms:
                stat[samples.digital[:, column], self._pmus.index(found[1])] |= 1 << _STAT_BITS[found[2]]
        return freq, rocof, with_time_quality(stat, np.maximum(codes, self._cfg.time_quality))


def _is_waveform(analog: Analog) -> bool:
    return analog.unit in _SCALES and not (
        _MAGNITUDE.search(analog.name) or _DIRECT_CURRENT.search(analog.name)
    )


def _pairs(analogs: list[Analog]) -> list[_Pair]:
    """A phasor's second half is the channel with the matching name or, failing that, the next one."""
    meanings = [read_heading(analog.name) for analog in analogs]
    keys = [(m.part, folded(m.pmu), folded(m.channel)) for m in meanings]
    by_name = {key: column for column, key in enumerate(keys)}
    is_named_once = len(by_name) == len(keys)
    pairs = []
    for column, (analog, (part, pmu, name)) in enumerate(zip(analogs, keys, strict=True)):
        if analog.unit not in _SCALES:
            continue
        following = analogs[column + 1] if column + 1 < len(analogs) else None
        wanted = ("im" if part == "re" else "angle", pmu, name)
        named = by_name.get(wanted) if part in ("", "mag", "re") else None
        if following and (keys[column + 1] == wanted or (named is None and following.unit in ANGLE_UNITS)):
            named = column + 1
        elif not is_named_once and keys.count(wanted) > 1:
            named = None
        if named is not None and part == "re":
            pairs.append(_Pair(column, named, None))
        elif named is not None and (unit := ANGLE_UNITS.get(analogs[named].unit)):
            pairs.append(_Pair(column, named, np.pi / 180 if unit == "deg" else 1.0))
        elif following and analog.phase[1:] == "r" and following.phase == f"{analog.phase[0]}i":
            pairs.append(_Pair(column, column + 1, None))
    return pairs
