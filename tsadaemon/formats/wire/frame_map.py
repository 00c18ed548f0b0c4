"""Apply the channel map to native frames, in plain Python: on a single frame, NumPy is slower."""

import math
from cmath import polar, rect
from functools import cached_property

import numpy as np

from tsadaemon.bounded import remember
from tsadaemon.errors import InputError
from tsadaemon.formats.meaning.headings import is_voltage
from tsadaemon.formats.meaning.mapping import Mapping, Reading, Terms, frequency_reading
from tsadaemon.formats.meaning.phases import SiteChannel
from tsadaemon.frames.frame import Frame

_MAX_NAME_CHARACTERS = 4000  # of all the names in a frame, since they are kept in memory with its plan
_ABSURD = 1e30


class Plan:
    """The map for one PMU's frames with these channels. With no `reading`, it changes nothing."""

    def __init__(self, frame: Frame, reading: Reading | None) -> None:
        self.radians = 1.0  # in one unit of an angle
        self.hertz = (1.0, 0.0)  # the frequency's scale and offset
        self.targets: dict[str, dict[str, Terms]] = {}  # by the bundle's PMU and channel
        if reading is None:
            self.targets[frame.pmu] = {name: ((at, 1),) for at, name in enumerate(frame.phasors)}
            return
        if sum(map(len, (frame.pmu, *frame.phasors))) > _MAX_NAME_CHARACTERS:
            raise InputError(f"a frame's names have more than {_MAX_NAME_CHARACTERS:,} characters")
        entry = reading.channel_map.entry(frame.pmu)
        self.radians = math.pi / 180 if entry.angle_unit == "deg" else 1.0
        self.hertz = frequency_reading(entry)
        channels = [SiteChannel(frame.pmu, name, bool(is_voltage(name)), None) for name in frame.phasors]
        sample = np.array([[self._complex(*pair) for pair in frame.phasors.values()]])
        for (pmu, name), terms in Mapping(channels, sample, reading).terms.items():
            self.targets.setdefault(pmu, {})[name] = terms

    def apply(self, frame: Frame) -> list[Frame]:
        pairs, radians, frames = tuple(frame.phasors.values()), self.radians, []
        freq = None if frame.freq is None else frame.freq * self.hertz[0] + self.hertz[1]
        for pmu, scaled, summed in self._steps:
            phasors = {}
            for name, at, scale, shift in scaled:
                magnitude, angle = pairs[at]
                phasors[name] = magnitude * scale, angle * radians + shift
            for name, terms in summed:
                total = sum([self._complex(*pairs[at]) * weight for at, weight in terms])
                phasors[name] = math.hypot(total.real, total.imag), math.atan2(total.imag, total.real)
            frames.append(Frame(pmu, frame.t, phasors, frame.stat, freq, frame.rocof))
        return frames

    @cached_property
    def _steps(self) -> list[tuple[str, list[tuple[str, int, float, float]], list[tuple[str, Terms]]]]:
        """By PMU: the channels that only scale and shift one of the frame's, and those that sum several."""
        return [
            (
                pmu,
                [
                    (name, terms[0][0], *polar(terms[0][1]))
                    for name, terms in found.items()
                    if len(terms) == 1
                ],
                [(name, terms) for name, terms in found.items() if len(terms) > 1],
            )
            for pmu, found in self.targets.items()
        ]

    def _complex(self, magnitude: float, angle: float) -> complex:
        is_real = 0 <= magnitude < _ABSURD and abs(angle) < _ABSURD
        return rect(magnitude, angle * self.radians) if is_real else math.nan


class FrameMap:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading if reading.channel_map.changes_frames else None
        self._plans: dict[tuple[str, ...], Plan] = {}

    def plan(self, frame: Frame) -> Plan:
        if self._reading is None or frame.test:  # a replay has applied the map already
            return Plan(frame, None)
        key = (frame.pmu, *frame.phasors)
        return self._plans.get(key) or remember(self._plans, key, Plan(frame, self._reading))

    def apply(self, frames: list[Frame]) -> list[Frame]:
        if self._reading is None:
            return frames
        mapped = []
        for frame in frames:
            if frame.test:
                mapped.append(frame)
            elif frame.phasors:
                mapped += self.plan(frame).apply(frame)
        return _joined(mapped) if len(mapped) > 1 else mapped


def _joined(frames: list[Frame]) -> list[Frame]:
    """Join the frames of devices that share a PMU's name, as `template` does with the same payload."""
    firsts: dict[tuple[str, int], Frame] = {}
    joined = []
    for frame in frames:
        first = firsts.setdefault((frame.pmu, frame.t), frame)
        if first is frame or first.test or frame.test or not first.phasors.keys().isdisjoint(frame.phasors):
            joined.append(frame)
        else:
            first.phasors |= frame.phasors
            first.stat |= frame.stat
    return joined
