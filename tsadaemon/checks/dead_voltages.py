"""Find the voltage channels of a recording that could not have shown a fault: dead, lost, or mere noise."""

from collections.abc import Container
from dataclasses import dataclass

import numpy as np

from tsadaemon.assess.data_checks.inspection import LEAST_LIVE_VOLTAGE
from tsadaemon.assess.health import Finding
from tsadaemon.frames.recording import NS, Layout, Recording
from tsadaemon.stream.rows import STAT_BAD_DATA
from tsadaemon.words import listed

LONGEST_STEP_NS = 105_000_000  # a whole fault fits into a longer one
_LEAST_VOLTS = 20.0  # a third of a voltage transformer's secondary
_HIGHEST_PER_UNIT = 1.5
_DEAD_SHARE = 0.1  # of a channel's own level
_NOISE = 0.2  # the mean step between magnitudes, over their mean. It is 0.6 for pure noise

Channel = tuple[str, str]


@dataclass(slots=True)
class _Voltage:
    live_ns: int  # when it was last live; at first, the start of the recording
    level: float = 0.0  # its highest, leaving out two spikes
    longest_dead_ns: int = 0
    sum_of_steps: float = 0.0
    sum_of_values: float = 0.0

    @property
    def is_noise(self) -> bool:
        return self.sum_of_steps > _NOISE * self.sum_of_values


class DeadVoltages:
    """`layout` is the bundle's, if there is one. `in_volts` are the channels that cannot be per unit.

    A bundle's PMUs stand in for each other, so lost values count against a channel only without one.
    """

    def __init__(self, layout: Layout | None, in_volts: Container[Channel] = ()) -> None:
        self._layout, self._in_volts = layout, in_volts
        self._voltages: dict[Channel, _Voltage] = {}
        self._start_ns: int | None = None
        self._end_ns = 0

    def add(self, chunk: Recording) -> None:
        layout, t_ns = chunk.layout, chunk.t_ns
        self._start_ns, self._end_ns = self._start_ns or int(t_ns[0]), int(t_ns[-1])
        for column in np.flatnonzero(layout.is_voltage).tolist():
            channel = layout.channels[column]
            if self._layout and channel not in self._layout.column:
                continue
            values = abs(chunk.phasors[:, column])
            is_known = np.isfinite(values) & (chunk.stat[:, layout.pmu_of[column]] & STAT_BAD_DATA == 0)
            known = values[is_known].astype(np.float64)
            if self._layout and not len(known) and channel not in self._voltages:
                continue
            voltage = self._voltages.setdefault(channel, _Voltage(self._start_ns))
            level = float(np.sort(known)[-3:][0]) if len(known) else 0.0
            if voltage.level < _DEAD_SHARE * level and (voltage.level or not self._layout):
                voltage.live_ns = self._start_ns  # it has only now been energised
            elif self._layout and not voltage.sum_of_values:
                voltage.live_ns = int(t_ns[0])
            voltage.level = max(voltage.level, level)
            voltage.sum_of_steps += float(abs(np.diff(known)).sum())
            voltage.sum_of_values += float(known.sum())
            is_live = np.where(is_known, values > _DEAD_SHARE * voltage.level, self._layout is not None)
            if len(live_ns := t_ns[is_live]):
                longest_ns = int(np.diff(live_ns, prepend=voltage.live_ns).max())
                voltage.longest_dead_ns = max(voltage.longest_dead_ns, longest_ns)
                voltage.live_ns = int(live_ns[-1])

    @property
    def all_are_dead(self) -> bool:
        """With no room for doubt: a low reading may only be in kV."""
        return all(self._is_dead(channel) for channel in self._voltages)

    def finding(self) -> Finding | None:
        """About the channels that are never live."""
        never = {channel: self._reading(channel) for channel in self._voltages if self._is_doubtful(channel)}
        if not never:
            return None
        text = f"No usable voltage comes from {listed(list(never.values()))}."
        if not all(map(self._is_dead, never)):
            text += " If that is in kV, set `voltage_unit`."
        pmus = tuple(dict.fromkeys(pmu for pmu, _ in never))
        return Finding("dead", text, pmus, doubt=len(never) == len(self._voltages))

    def interruptions(self) -> str:
        """A sentence about the channels that are live, but not all the time."""
        named = [
            f"{'.'.join(channel)} for {dead_ns / NS:,.1f} s"
            for channel, voltage in self._voltages.items()
            if (dead_ns := max(voltage.longest_dead_ns, self._end_ns - voltage.live_ns)) > LONGEST_STEP_NS
            and not self._is_doubtful(channel)
        ]
        return f"The voltage is dead or lost at {listed(named)}." if named else ""

    def _is_dead(self, channel: Channel) -> bool:
        voltage = self._voltages[channel]
        return voltage.is_noise or voltage.level < (
            _LEAST_VOLTS if channel in self._in_volts else LEAST_LIVE_VOLTAGE
        )

    def _is_doubtful(self, channel: Channel) -> bool:
        return self._is_dead(channel) or _HIGHEST_PER_UNIT < self._voltages[channel].level < _LEAST_VOLTS

    def _reading(self, channel: Channel) -> str:
        voltage = self._voltages[channel]
        level = f"{'noise of ' * voltage.is_noise}{voltage.level:,.{0 if voltage.level >= 10 else 2}f} V"
        return f"{'.'.join(channel)} ({level if voltage.level else 'nothing'})"
