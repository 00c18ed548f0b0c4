"""Works out the channel map that would make a site's data fit the bundle.

Each step is tried through the real readers, so what is proposed is known to do what it says.
"""

import cmath
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.data_checks.inspection import median_of, steady_phasors
from tsadaemon.assess.health import Finding
from tsadaemon.checks.map_edits import with_fixes, with_pmu_names
from tsadaemon.checks.wiring import Fix, WiringSearch
from tsadaemon.errors import InputError
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.frames.recording import Layout, Recording
from tsadaemon.words import listed

_NUMBER = re.compile(r"\d{1,9}")


class Proposal:
    """`read` gives a short quiet stretch of the data as a map would make it, with all its channels."""

    def __init__(
        self, read: Callable[[ChannelMap], Recording], channel_map: ChannelMap, bundle: Bundle
    ) -> None:
        self.findings: list[Finding] = []
        self._read, self._bundle, self._layout = read, bundle, bundle.placement.layout
        self._use(channel_map)
        self._name_pmus()
        self._name_channels()
        self._wiring = self._search_wiring(self._rows)
        self._choose_angle_unit()
        self._choose_unit("V", 1e3, "Voltages are in kV.", voltage_unit="kV")
        self._choose_unit("V", 3**-0.5, "Voltages are line to line.", line_to_line=True)
        self._choose_unit("I", 1e3, "Currents are in kA.", current_unit="kA")
        self._choose_frequency_unit()
        if fixes := self._wiring.fixes:
            self.findings += _explained(fixes, self._layout)
            self._use(with_fixes(self.channel_map, fixes))

    def _use(self, channel_map: ChannelMap) -> None:
        self.channel_map = _revalidated(channel_map)
        self._rows = self._read(self.channel_map)

    def _name_pmus(self) -> None:
        """Match an unknown PMU to an absent one by the bus number in its name, if the match is unique."""
        arriving = self._rows.layout
        absent = {pmu.removeprefix("BUS"): pmu for pmu in self._layout.pmus if pmu not in arriving.pmu_index}
        names = {}
        for pmu in arriving.pmus:
            claimed = {absent.get(str(int(number))) for number in _NUMBER.findall(pmu)} - {None}
            if pmu not in self._layout.pmu_index and len(claimed) == 1:
                names[pmu] = str(claimed.pop())
        claims = Counter(names.values())
        names = {pmu: name for pmu, name in names.items() if claims[name] == 1}
        if names:
            pairs = [f"{pmu} is {name}" for pmu, name in names.items()]
            self.findings.append(
                Finding("name", f"Guessed from their numbers: {listed(pairs)}.", tuple(names.values()))
            )
        # With an entry of its own, a PMU's three phases are combined, and its channels' names are tidied.
        with_unknown_channels = {pmu for pmu, _ in set(arriving.channels) - set(self._layout.channels)}
        names = {pmu: pmu for pmu in self._layout.pmus if pmu in with_unknown_channels} | names
        if names:
            self._use(with_pmu_names(self.channel_map, names))

    def _name_channels(self) -> None:
        """Match a PMU's only voltage, and currents named after the far bus. `WiringSearch` does the rest."""
        arriving, fixes = self._rows.layout, []
        for pmu in self._layout.pmus:
            unknown = [
                name for at, name in arriving.channels if at == pmu and (at, name) not in self._layout.column
            ]
            guesses = {name: _likely_channel(name, pmu) for name in unknown}
            claims = Counter(guesses.values())
            fixes += [
                Fix(pmu, channel, name, 1)
                for name, channel in guesses.items()
                if claims[channel] == 1
                and (pmu, channel) in self._layout.column
                and (pmu, channel) not in arriving.column
            ]
        if fixes:
            pairs = [f"{fix.pmu}.{fix.source} is {fix.channel}" for fix in fixes]
            self.findings.append(Finding("name", f"Guessed from their names: {listed(pairs)}.", _pmus(fixes)))
            self._use(with_fixes(self.channel_map, fixes))

    def _search_wiring(self, rows: Recording) -> WiringSearch:
        placement = self._bundle.placement
        x = steady_phasors(rows.in_layout(self._layout), placement)
        spare = {}
        for column, (pmu, name) in enumerate(rows.layout.channels):
            voltage = rows.layout.column.get((pmu, "V"))
            is_spare = (pmu, name) not in self._layout.column and not name.startswith("V")
            if is_spare and voltage is not None and pmu in self._layout.pmu_index:
                # Its ratio to its PMU's voltage, times that voltage in `x`, has the angle reference of `x`.
                with np.errstate(all="ignore"):
                    ratios = rows.phasors[:, column] / rows.phasors[:, voltage]
                own = self._layout.column[pmu, "V"]
                spare[pmu, name] = (
                    complex(median_of(ratios.real), median_of(ratios.imag)) * x[own] * placement.base[own]
                )
        return WiringSearch(x, spare, placement)

    def _try(self, is_better: Callable[[WiringSearch], bool], finding: Finding, **keys: Any) -> None:
        trial = _revalidated(self.channel_map.model_copy(update=keys))
        try:
            rows = self._read(trial)
        except InputError:
            return
        if is_better(wiring := self._search_wiring(rows)):
            self.channel_map, self._rows, self._wiring = trial, rows, wiring
            self.findings.append(finding)

    def _choose_angle_unit(self) -> None:
        for unit, words in (("deg", "degrees"), ("rad", "radians")):
            finding = Finding("angle_unit", f"Angles are in {words}.")
            self._try(lambda trial: trial.cost < self._wiring.cost - 2, finding, angle_unit=unit)

    def _choose_unit(self, letter: str, factor: float, text: str, **keys: Any) -> None:
        """Propose one unit for the whole site, if most channels would otherwise each need that scale."""

        def distance(wiring: WiringSearch, factor: float = 1) -> float:
            """The median of |log(scale needed / factor)| over the channels."""
            scales = {(fix.pmu, fix.channel): abs(fix.factor) for fix in wiring.fixes}
            present = [
                c for c, value in zip(self._layout.channels, wiring.x, strict=True) if not cmath.isnan(value)
            ]
            return median_of(
                np.array([abs(math.log(scales.get(c, 1) / factor)) for c in present if c[1][0] == letter])
            )

        closer, no_worse = distance(self._wiring) - 0.1, self._wiring.cost + 1
        if distance(self._wiring, factor) < closer:
            finding = Finding("scale", text)
            self._try(lambda trial: distance(trial) < closer and trial.cost < no_worse, finding, **keys)

    def _choose_frequency_unit(self) -> None:
        """A healthy grid stays within 0.5 Hz, so a larger deviation is in mHz."""
        freq = abs(self._rows.freq)
        nominal_hz = round(self._bundle.case.nominal_hz)
        if median_of(freq) < 45 and nominal_hz in (50, 60) and self.channel_map.frequency_unit is None:
            unit = "mHz-deviation" if np.nanmax(freq) > 0.5 else "Hz-deviation"
            trial = _revalidated(
                self.channel_map.model_copy(update={"frequency_unit": unit, "nominal_hz": nominal_hz})
            )
            if abs(median_of(self._read(trial).freq) - nominal_hz) < 0.5:
                self._use(trial)
                self.findings.append(Finding("frequency_unit", f"Frequency is a {unit.replace('-', ' ')}."))


def _revalidated(channel_map: ChannelMap) -> ChannelMap:
    """Validated anew, and without what the map that it was copied from had cached."""
    return ChannelMap.model_validate(channel_map.model_dump(by_alias=True, exclude_defaults=True))


def _likely_channel(name: str, pmu: str) -> str:
    if name.startswith("V"):
        return "V"
    if re.search(r"(?i)gen|unit", name):
        return "I_GEN"
    numbers = [str(int(number)) for number in _NUMBER.findall(name)]
    far = [number for number in numbers if f"BUS{number}" != pmu]
    # A lone small number, as in I1 or IL2, is an input's and no bus's.
    return f"I_{far[0]}" if len(far) == 1 and (len(numbers) > 1 or re.search(r"(?i)to|bus|_", name)) else ""


def _pmus(fixes: list[Fix]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(fix.pmu for fix in fixes))


def _explained(fixes: list[Fix], layout: Layout) -> Iterator[Finding]:
    groups: dict[tuple[str, str], list[tuple[Fix, str]]] = {}
    for fix in fixes:
        name, shift_deg = f"{fix.pmu}.{fix.source}", round(math.degrees(cmath.phase(fix.factor)))
        if fix.source != fix.channel:
            is_swap = (fix.pmu, fix.source) in layout.column
            heading = ("swapped", "Swapped: {}.") if is_swap else ("name", "By their flows, {}.")
            groups.setdefault(heading, []).append((fix, f"{name} is {fix.channel}"))
        if abs(shift_deg) == 180:
            groups.setdefault(("reversed", "Reversed: {}."), []).append((fix, name))
        elif shift_deg:
            groups.setdefault(("shifted", f"Shifted by {-shift_deg:+}°: {{}}."), []).append((fix, name))
        if abs(abs(fix.factor) - 1) > 1e-3:
            heading = ("scale", f"Reading {1 / abs(fix.factor):.3g} times the true value: {{}}.")
            groups.setdefault(heading, []).append((fix, name))
    for (kind, text), members in groups.items():
        yield Finding(
            kind, text.format(listed([words for _, words in members])), _pmus([fix for fix, _ in members])
        )
