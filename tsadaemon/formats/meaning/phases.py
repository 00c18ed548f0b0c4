"""Which of a PMU's channels are phases of one circuit, and how they make its positive sequence.

By symmetrical components (Fortescue), V1 = (Va + a Vb + a² Vc) / 3, with a = exp(j 120°). From line-to-line
voltages, the same sum is divided by 1 − a².
"""

import cmath
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from tsadaemon.frames.channel_map import folded

_A = cmath.exp(2j * math.pi / 3)
_LINE_TO_NEUTRAL = 1 / (1 - _A**2)
PHASE_WEIGHTS = (1 / 3, _A / 3, _A**2 / 3)
LINE_WEIGHTS = tuple(weight * _LINE_TO_NEUTRAL for weight in PHASE_WEIGHTS)
OPEN_DELTA_WEIGHTS = (1 / 3, -(_A**2) / 3)  # of AB and BC: CA is minus their sum

# `I_1`, `I_2` and `I_3` are the lines to three buses, so a name of this shape is never read as a phase.
NATIVE_NAME = re.compile(r"V|I_([1-9]\d*|GEN)(_\w+)?")

_COLOURS = (("red", "yellow", "blue"), ("red", "white", "blue"))
_PHASE_MARKS = (*_COLOURS, *map(tuple, ("abc", "rst", "ryb", "rwb", "uvw", "123")))
_LINE_MARKS = (
    ("ab", "bc", "ca"),
    ("rs", "st", "tr"),
    ("ry", "yb", "br"),
    ("12", "23", "31"),
    ("21", "32", "13"),
)
_MARKS_TRIED = 8  # places in a name, from its end
_POSITIVE_MARKS = ("1", "+", "p", "pos")
_RESIDUAL = re.compile(
    r"(?<![a-z\d])(3?[viu]_?[0o]|[viu]_?([ngex]|syn\w*|res\w*))(lpm)?(?![a-z\d])"
    r"|neutral|(?<![a-z])(zero|neg(ative)?)(seq|(?![a-z]))|[viu]-$"
)


@dataclass(frozen=True, slots=True)
class SiteChannel:
    """A phasor channel as its source describes it."""

    pmu: str
    name: str
    is_voltage: bool
    scale: float | None = 1.0  # to volts or amperes; None where the source states no unit
    phase: str = ""  # where stated: a, b, c, ab, bc, ca, `+`, `-`, `0`, or `?` for some one conductor
    spare: bool = False  # the source holds a better measurement of the same thing
    states_unit: bool = False  # a file says that it is in volts or amperes, so it is not per unit


@dataclass(frozen=True, slots=True)
class Circuit:
    name: str
    members: tuple[int, ...]
    weights: tuple[complex, ...]
    line_to_line: bool
    rotates_acb: bool


def distinct_names(named: list[tuple[str, int]]) -> list[str]:
    """Names that are blank or repeated get their number; if that repeats too, their place."""
    counts = Counter(folded(name) for name, _ in named)
    names = [name if name and counts[folded(name)] == 1 else f"{name}#{number}" for name, number in named]
    if len(set(map(folded, names))) < len(names):
        return [f"{name}#{place}" for place, name in enumerate(names, 1)]
    return names


def find_sequences(
    channels: Sequence[SiteChannel], sample: Sequence[complex], rotates_acb: bool | None
) -> tuple[list[int], list[Circuit]]:
    """Split one PMU's voltages, or currents, into positive-sequence channels and three-phase circuits.

    `sample` is a value of each. It settles what names cannot: V1, V2 and V3 may be phases or three buses.
    It also shows the direction of rotation, where that is not known yet.
    """
    names = [channel.name.lower() for channel in channels]
    left = [
        index
        for index, channel in enumerate(channels)
        if channel.phase != "+" and not NATIVE_NAME.fullmatch(channel.name)
    ]
    circuits = list(_find_circuits(channels, names, left, sample, rotates_acb))
    in_circuits = {index for circuit in circuits for index in circuit.members}
    others = {
        index
        for index in left
        if index in in_circuits
        or channels[index].phase in ("-", "0")
        or _RESIDUAL.search(names[index])
        or _is_negative_sequence(index, names, sample)
    }
    positive = [i for i, channel in enumerate(channels) if i not in others and not channel.spare]
    # One conductor stands in for the positive sequence only where there is nothing better.
    whole = [index for index in positive if channels[index].phase in ("", "+")]
    positive = whole if whole or circuits else positive
    given = {names[index] for index in positive}
    circuits = [
        circuit
        for circuit in circuits
        if not channels[circuit.members[0]].spare
        and given.isdisjoint({"v", "i", *(circuit.name.lower().replace("+", m) for m in _POSITIVE_MARKS)})
    ]
    if positive or not all(circuit.line_to_line for circuit in circuits):
        circuits = [circuit for circuit in circuits if not circuit.line_to_line]
    return positive, circuits


def are_line_to_line(channels: Sequence[SiteChannel]) -> bool:
    return any(
        all(
            mark in (channel.phase or channel.name.lower())
            for mark, channel in zip(marks, channels, strict=False)
        )
        for marks in _LINE_MARKS
    )


def _find_circuits(
    channels: Sequence[SiteChannel],
    names: list[str],
    candidates: list[int],
    sample: Sequence[complex],
    rotates_acb: bool | None,
) -> Iterator[Circuit]:
    free = {names[index]: index for index in candidates}
    for first in candidates:
        if names[first] not in free:
            continue
        for marks, name, members in _siblings(first, channels, names, free):
            line_to_line = marks in _LINE_MARKS
            values = [sample[index] for index in members]
            if _are_in_phase(values) if channels[first].is_voltage else line_to_line:
                continue
            # Beside a plain `I`, as in a converted file, they are the phases that it was made from.
            if marks[0].isdigit() and "i" not in names and not _numbers_are_phases(channels[first], values):
                continue
            weights = (
                OPEN_DELTA_WEIGHTS if len(values) == 2 else LINE_WEIGHTS if line_to_line else PHASE_WEIGHTS
            )
            mirrored = tuple(complex(weight).conjugate() for weight in weights)
            # Some grids rotate A, C, B. Only then can the negative sequence be ten times the positive.
            acb = (
                _size(mirrored, values) > 10 * _size(weights, values) if rotates_acb is None else rotates_acb
            )
            for index in members:
                free.pop(names[index], None)
            yield Circuit(name, members, mirrored if acb else weights, line_to_line, acb)
            break


def _siblings(
    first: int, channels: Sequence[SiteChannel], names: list[str], free: dict[str, int]
) -> Iterator[tuple[tuple[str, ...], str, tuple[int, ...]]]:
    """Ways in which `first` might be the first phase of a circuit: (marks, the circuit's name, members)."""
    name, spelt = names[first], channels[first].name
    following = tuple(i for i in range(first, min(first + 3, len(names))) if names[i] in free)
    for marks in (*_LINE_MARKS, *_PHASE_MARKS):
        for found in list(re.finditer(marks[0], name))[: -_MARKS_TRIED - 1 : -1]:
            before, after = name[: found.start()], name[found.end() :]
            label = f"{spelt[: found.start()]}+{spelt[found.end() :]}"
            wanted = [before + mark + after for mark in marks]
            members = tuple(free[each] for each in wanted if each in free)
            if len(members) == 3 or (marks in _LINE_MARKS and len(members) == 2 and wanted[1] in free):
                yield marks, label, members
            # Relays number their inputs: F5-VA, F6-VB, F7-VC.
            alike = [_unnumbered(names[i]) for i in following] == [*map(_unnumbered, wanted)]
            if alike and marks[0].isalpha():
                yield marks, label, following
        stated = tuple(channels[index].phase for index in following)
        if marks[0].isalpha() and (stated == marks or (marks in _LINE_MARKS and stated[:2] == marks[:2])):
            yield marks, f"{spelt}+", following[: 3 if stated == marks else 2]


def _unnumbered(name: str) -> str:
    return re.sub(r"\d+", "", name)


def _are_in_phase(values: list[complex]) -> bool:
    """Whether they are nearly equal. The voltages of three buses can be, but those of three phases not."""
    return all(abs(one - other) < 0.3 * abs(one) for one, other in combinations(values, 2))


def _numbers_are_phases(first: SiteChannel, values: list[complex]) -> bool:
    """Phases are similar in size and about 120 degrees apart. With a zero or lost value, the name decides."""
    if first.phase and not first.is_voltage:  # single conductors, whose currents may be mere noise
        return True
    if not all(abs(value) > 0 for value in values):
        return bool(re.search(r"(?i)(l|phase ?)\d|^[cu]\d+$", first.name))
    return all(
        0.2 < abs(one / other) < 5 and abs(cmath.phase(one / other)) > math.radians(70)
        for one, other in combinations(values, 2)
    )


def _size(weights: Sequence[complex], values: list[complex]) -> float:
    return abs(sum(weight * value for weight, value in zip(weights, values, strict=True)))


def _is_negative_sequence(index: int, names: list[str], sample: Sequence[complex]) -> bool:
    """V2 beside V1 is the negative sequence if there is a V0 or it is small, and otherwise another bus."""
    found = re.search(r"(?<![a-z])[viu]_?(2)(?!\d)", names[index])
    if not found:
        return False
    positive, zero = (
        f"{names[index][: found.start(1)]}{digit}{names[index][found.end(1) :]}" for digit in "10"
    )
    return positive in names and (
        zero in names or abs(sample[index]) < 0.04 * abs(sample[names.index(positive)])
    )
