"""Find the voltage channels of a recording that could not have shown a fault: dead, lost, or mere noise."""

from collections.abc import Container
from itertools import compress

import numpy as np

from tsadaemon.arrays import Array, Floats, Ints, Phasors
from tsadaemon.assess.data_checks.inspection import LEAST_LIVE_VOLTAGE
from tsadaemon.assess.health import Finding
from tsadaemon.frames.recording import NS, Layout, Recording
from tsadaemon.stream.rows import STAT_BAD_DATA
from tsadaemon.words import listed

LONGEST_STEP_NS = 105_000_000  # a whole fault fits into a longer one
_LEAST_VOLTS = 20.0  # a third of a voltage transformer's secondary
_HIGHEST_PER_UNIT = 1.5
_DEAD_SHARE, _STEADY_SHARE = 0.1, 0.85  # of a channel's own level
# The magnitude of pure noise jumps by over a fifth in three steps of four.
_JUMP, _NOISE_SHARE = 0.2, 0.4
# A distant slip or oscillation moves a voltage by 2% in 0.2 s: up in over 25 frames, and down in as many.
_BEAT, _BEAT_NS, _BEAT_FRAMES = 0.02, NS // 5, 25
_FROZEN_NS, _MOVING_STEPS = NS, 25  # a value is frozen after 1 s, if some channel has changed 25 times

Channel = tuple[str, str]
_VOLTAGE = np.dtype(
    [
        ("is_expected", "?"),  # with a bundle, a channel counts from its first value
        ("level", "f8"),  # its third highest value, so that two spikes do not count
        ("lowest", "f8"),  # its third lowest
        ("live_ns", "i8"),  # when it was last live; at first, the start of the recording
        ("longest_dead_ns", "i8"),
        ("steps", "i8"),  # from one value to the next
        ("jumps", "i8"),
        ("rises", "i8"),  # frames at which it is `_BEAT` above its value `_BEAT_NS` before
        ("falls", "i8"),
        ("last", "c16"),
        ("changes", "i8"),
        ("changed_ns", "i8"),  # when it last had a new value, or none
        ("longest_frozen_ns", "i8"),
    ]
)


class DeadVoltages:
    """`layout` is the bundle's, if there is one. `in_volts` are the channels that cannot be per unit.

    A bundle's PMUs stand in for each other, so lost values count against a channel only without one.
    """

    def __init__(self, layout: Layout | None, in_volts: Container[Channel] = ()) -> None:
        self._bundle_layout, self._in_volts = layout, in_volts
        self._places: dict[Channel, int] = {}
        self._voltages = np.zeros(0, _VOLTAGE)
        self._layout, self._columns, self._at = Layout(()), np.zeros(0, int), np.zeros(0, int)
        self._start_ns: int | None = None
        self._end_ns = 0

    def add(self, chunk: Recording) -> None:
        t_ns, needs_every_value = chunk.t_ns[:, None], self._bundle_layout is None
        self._start_ns, self._end_ns = self._start_ns or int(t_ns[0, 0]), int(t_ns[-1, 0])
        if chunk.layout is not self._layout:
            self._follow(chunk.layout, self._start_ns if needs_every_value else int(t_ns[0, 0]))
        values = abs(chunk.phasors[:, self._columns])
        is_known = (
            np.isfinite(values) & (chunk.stat & STAT_BAD_DATA == 0)[:, chunk.layout.pmu_of[self._columns]]
        )
        values[~is_known] = 0
        voltages = self._voltages[self._at]
        voltages["is_expected"] |= is_known.any(axis=0) | needs_every_value
        level = np.sort(values, axis=0)[-3:][0]
        was_dead = (voltages["level"] < _DEAD_SHARE * level) & ((voltages["level"] > 0) | needs_every_value)
        voltages["live_ns"][was_dead] = self._start_ns
        voltages["level"] = np.maximum(voltages["level"], level)
        lowest = np.sort(np.where(values > 0, values, np.inf), axis=0)[:3][-1]
        voltages["lowest"] = np.minimum(voltages["lowest"], lowest)
        is_step = is_known[1:] & is_known[:-1]
        is_jump = abs(np.diff(values, axis=0)) > _JUMP * np.maximum(values[1:], values[:-1])
        voltages["steps"] += is_step.sum(axis=0)
        voltages["jumps"] += (is_step & is_jump).sum(axis=0)
        is_live = np.where(is_known, values > _DEAD_SHARE * voltages["level"], not needs_every_value)
        live_ns = np.maximum.accumulate(np.vstack([voltages["live_ns"], np.where(is_live, t_ns, 0)]))
        voltages["longest_dead_ns"] = np.maximum(
            voltages["longest_dead_ns"], np.diff(live_ns, axis=0).max(axis=0)
        )
        voltages["live_ns"] = live_ns[-1]
        _count_beats(voltages, chunk.t_ns, np.where(values > 0, values, np.nan))
        _time_repeats(voltages, t_ns, np.where(values > 0, chunk.phasors[:, self._columns], np.nan))
        self._voltages[self._at] = voltages

    def _follow(self, layout: Layout, since_ns: int) -> None:
        """Note where a layout has the voltages that count, and take on any new ones."""
        wanted = (self._bundle_layout or layout).column
        columns = [at for at in np.flatnonzero(layout.is_voltage).tolist() if layout.channels[at] in wanted]
        places = [self._places.setdefault(layout.channels[at], len(self._places)) for at in columns]
        self._layout, self._columns, self._at = layout, np.array(columns, int), np.array(places, int)
        new = np.zeros(len(self._places) - len(self._voltages), _VOLTAGE)
        new["live_ns"], new["changed_ns"], new["lowest"] = since_ns, since_ns, np.inf
        self._voltages = np.concatenate([self._voltages, new])

    @property
    def all_are_dead(self) -> bool:
        """Certainly dead. A low reading that could be in kV does not count."""
        return all(map(self._is_dead, self._expected()))

    def finding(self) -> Finding | None:
        """About the channels that are never live."""
        if not (never := list(filter(self._is_doubtful, self._expected()))):
            return None
        text = f"No usable voltage comes from {listed(list(map(self._reading, never)))}."
        if not all(map(self._is_dead, never)):
            text += " If that is in kV, set `voltage_unit`."
        pmus = tuple(dict.fromkeys(pmu for pmu, _ in never))
        return Finding("dead", text, pmus, doubt=len(never) == len(self._expected()))

    def interruptions(self) -> str:
        """A sentence about the channels that are live, but not all the time."""
        dead_ns = np.maximum(self._voltages["longest_dead_ns"], self._end_ns - self._voltages["live_ns"])
        named = [
            f"{'.'.join(channel)} for {dead_ns[place] / NS:,.1f} s"
            for channel, place in self._expected().items()
            if dead_ns[place] > LONGEST_STEP_NS and not self._is_doubtful(channel)
        ]
        return f"The voltage is dead or lost at {listed(named)}." if named else ""

    def excursions(self) -> str:
        """A sentence about the channels that leave their level, as only an event should make them."""
        named = [
            f"{'.'.join(channel)} (down to {lowest / level:.2f} of its highest)"
            for channel, place in self._expected().items()
            if (lowest := self._voltages["lowest"][place]) < _STEADY_SHARE * (level := self._level(channel))
        ]
        named = named or [
            ".".join(channel)
            for channel, place in self._expected().items()
            if min(self._voltages[place]["rises"], self._voltages[place]["falls"]) > _BEAT_FRAMES
        ]
        return f"The voltage is not steady at {listed(named)}." if named else ""

    def frozen(self) -> str:
        """A sentence about the channels that repeat one value. A file in which none moves is synthetic."""
        named = [
            f"{'.'.join(channel)} for {frozen_ns / NS:,.1f} s"
            for channel, place in self._expected().items()
            if (frozen_ns := self._voltages["longest_frozen_ns"][place]) > _FROZEN_NS
        ]
        is_measured = self._voltages["changes"].max(initial=0) > _MOVING_STEPS
        return f"The voltage is frozen at {listed(named)}." if named and is_measured else ""

    def _expected(self) -> dict[Channel, int]:
        return dict(compress(self._places.items(), self._voltages["is_expected"]))

    def _level(self, channel: Channel) -> float:
        return float(self._voltages["level"][self._places[channel]])

    def _is_noise(self, channel: Channel) -> bool:
        voltage = self._voltages[self._places[channel]]
        return bool(voltage["jumps"] > max(_NOISE_SHARE * voltage["steps"], 4))

    def _is_dead(self, channel: Channel) -> bool:
        least = _LEAST_VOLTS if channel in self._in_volts else LEAST_LIVE_VOLTAGE
        return self._level(channel) < least or self._is_noise(channel)

    def _is_doubtful(self, channel: Channel) -> bool:
        return self._is_dead(channel) or _HIGHEST_PER_UNIT < self._level(channel) < _LEAST_VOLTS

    def _reading(self, channel: Channel) -> str:
        level = self._level(channel)
        text = f"{'noise of ' * self._is_noise(channel)}{level:,.{0 if level >= 10 else 2}f} V"
        return f"{'.'.join(channel)} ({text if level else 'nothing'})"


def _count_beats(voltages: Array, t_ns: Ints, sizes: Floats) -> None:
    ratios = sizes / sizes[t_ns.searchsorted(t_ns - _BEAT_NS)]
    voltages["rises"] += (ratios > 1 + _BEAT).sum(axis=0)
    voltages["falls"] += (ratios < 1 - _BEAT).sum(axis=0)


def _time_repeats(voltages: Array, t_ns: Ints, phasors: Phasors) -> None:
    is_new = phasors != np.vstack([voltages["last"], phasors[:-1]])
    changed_ns = np.maximum.accumulate(np.vstack([voltages["changed_ns"], np.where(is_new, t_ns, 0)]))[1:]
    voltages["longest_frozen_ns"] = np.maximum(voltages["longest_frozen_ns"], (t_ns - changed_ns).max(axis=0))
    voltages["changes"] += (is_new & np.isfinite(phasors)).sum(axis=0)
    voltages["last"], voltages["changed_ns"] = phasors[-1], changed_ns[-1]
