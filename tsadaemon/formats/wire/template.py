"""A short cut for the commonest payload: one instant from a concentrator, with the same shape every time.

Between two such payloads only the stamps and the floats differ. So once one has been decoded in full, the
next is compared with it byte for byte everywhere else, and its numbers are picked from known places straight
into arrays, with the channel map applied on the way. Whatever does not match is decoded in full.
"""

import math
from dataclasses import dataclass
from functools import cache

import msgspec
import numpy as np

from tsadaemon.arrays import Array, Floats, Ints, Phasors, kernel
from tsadaemon.bounded import remember
from tsadaemon.formats import msgpack
from tsadaemon.formats.wire.frame_map import FrameMap, Plan
from tsadaemon.frames.frame import Frame
from tsadaemon.frames.recording import Layout, Recording

LEAST_BYTES = 1000  # a few frames are as quick to decode
# Learning a shape costs as much as decoding it about this often. It is also more instants than lie between a
# fault, which may change the STAT words, and its verdict.
_MISSES_BEFORE_LEARNING = 50
_MOST_SHAPES = 16
_MOST_COUNTED = 256
_FLOAT_32, _FLOAT_64, _UINT_64 = 0xCA, 0xCB, 0xCF
_WIDTH = {_FLOAT_32: 4, _FLOAT_64: 8, _UINT_64: 8}
_NIL = b"\xc0"

# The integers but `column` are places in the payload: of a value's type byte, or -1 for nil.
_PMU = np.dtype([("freq", "i8"), ("rocof", "i8"), ("scale", "f8"), ("offset_hz", "f8")])
_TERM = np.dtype(
    [("column", "i8"), ("magnitude", "i8"), ("angle", "i8"), ("radians", "f8"), ("weight", "c16")]
)


class _Places(msgspec.Struct):
    """`Raw` values are views of the payload, so they tell where they lie in it."""

    t: msgspec.Raw
    phasors: dict[str, tuple[msgspec.Raw, msgspec.Raw]]
    freq: msgspec.Raw = msgspec.Raw(_NIL)
    rocof: msgspec.Raw = msgspec.Raw(_NIL)


_find_places = msgspec.msgpack.Decoder(list[_Places]).decode


@dataclass(frozen=True, slots=True)
class _Shape:
    layout: Layout
    fixed: Array  # [2, byte]: a payload's bytes, and 0xFF for each that may not change
    stamps: Ints
    pmus: Array  # a `_PMU` for each of the layout's
    terms: Array  # each column is the sum of its `_TERM`s
    stat: Ints
    test: bool

    def read(self, payload: bytes) -> Recording | None:
        t_ns, phasors = np.empty(1, np.int64), np.zeros((1, len(self.layout.channels)), np.complex64)
        freq, rocof = np.empty(self.stat.shape, np.float32), np.empty(self.stat.shape, np.float32)
        data = np.frombuffer(payload, np.uint8)
        if _read(data, self.fixed, self.stamps, self.pmus, self.terms, t_ns, phasors, freq, rocof):
            return Recording(self.layout, t_ns, phasors, freq, rocof, self.stat, self.test)
        return None


class Templates:
    """The shapes that keep coming, by topic and length."""

    def __init__(self, frame_map: FrameMap) -> None:
        self._map = frame_map
        self._shapes: dict[tuple[str, int], _Shape] = {}
        self._misses: dict[tuple[str, int], int] = {}
        _load_kernel()

    def read(self, topic: str, payload: bytes) -> Recording | None:
        shape = self._shapes.get((topic, len(payload)))
        return shape.read(payload) if shape else None

    def learn(self, topic: str, payload: bytes, frames: list[Frame]) -> None:
        """Take note of a payload that had to be decoded in full. `frames` are not yet mapped."""
        key = topic, len(payload)
        misses = remember(self._misses, key, self._misses.get(key, 0) + 1, _MOST_COUNTED)
        if misses % _MISSES_BEFORE_LEARNING or not _is_one_instant(frames):
            return
        if shape := _shape_of(payload, frames, [self._map.plan(frame) for frame in frames]):
            remember(self._shapes, key, shape, _MOST_SHAPES)


@cache
def _load_kernel() -> None:
    """Load the compiled code now, so that it does not hold up a stream later."""
    frame = Frame("", 2**60, {"": (0.0, 0.0)})
    if shape := _shape_of(payload := msgpack.encode([frame]), [frame], [Plan(frame, None)]):
        shape.read(payload)


def _is_one_instant(frames: list[Frame]) -> bool:
    """One stamp, and distinct PMUs that each have a phasor and a valid STAT word."""
    return (
        len({(frame.t, frame.test) for frame in frames}) == 1
        and len({frame.pmu for frame in frames}) == len(frames)
        and all(frame.phasors and 0 <= frame.stat <= 0xFFFF for frame in frames)
    )


class _NotPlain(Exception):
    """A number is written in a form whose width depends on its value."""


def _shape_of(payload: bytes, frames: list[Frame], plans: list[Plan]) -> _Shape | None:
    data = np.frombuffer(payload, np.uint8)
    fixed, start = np.array([data, np.full(len(data), 0xFF, np.uint8)]), data.ctypes.data

    def place(value: msgspec.Raw, *kinds: int) -> int:
        at: int = np.frombuffer(value, np.uint8).ctypes.data - start
        if (kind := memoryview(value)[0]) not in kinds:
            raise _NotPlain
        if kind not in _WIDTH:
            return -1
        fixed[:, at + 1 : at + 1 + _WIDTH[kind]] = 0
        return at

    try:
        found = _find_places(payload)
        stamps = [place(one.t, _UINT_64) for one in found]
        rates = [[place(x, _FLOAT_32, _FLOAT_64, _NIL[0]) for x in (one.freq, one.rocof)] for one in found]
        pairs = [
            [[place(x, _FLOAT_32, _FLOAT_64) for x in pair] for pair in one.phasors.values()] for one in found
        ]
    except (msgspec.DecodeError, UnicodeDecodeError, _NotPlain):
        return None
    if len(found) != len(frames):  # a bad frame was skipped
        return None

    pmus: dict[str, tuple[float, ...]] = {}
    stat: dict[str, int] = {}
    columns: dict[tuple[str, str], int] = {}
    terms = []
    for frame, plan, own_rates, own_pairs in zip(frames, plans, rates, pairs, strict=True):
        for pmu, channels in plan.targets.items():
            pmus.setdefault(pmu, (*own_rates, *plan.hertz))
            stat[pmu] = stat.get(pmu, 0) | frame.stat
            for name, parts in channels.items():
                if (pmu, name) in columns:  # two PMUs give it: the aligner counts that as a repeat
                    return None
                column = columns[pmu, name] = len(columns)
                terms += [(column, *own_pairs[at], plan.radians, weight) for at, weight in parts]
    if not columns:
        return None
    tables = np.array(stamps), np.array(list(pmus.values()), _PMU), np.array(terms, _TERM)
    words = np.array([list(stat.values())], np.uint16)
    return _Shape(Layout(tuple(columns)), fixed, *tables, words, frames[0].test)


@kernel
def _big_endian(data: Array, at: int, width: int) -> np.uint64:
    bits = np.uint64(0)
    for k in range(width):
        bits = bits << np.uint64(8) | np.uint64(data[at + 1 + k])
    return bits


@kernel
def _float_at(data: Array, at: int) -> float:
    if at < 0:
        return math.nan
    if data[at] == _FLOAT_32:
        return float(np.uint32(_big_endian(data, at, 4)).view(np.float32))
    return float(np.uint64(_big_endian(data, at, 8)).view(np.float64))


@kernel
def _read(
    data: Array,
    fixed: Array,
    stamps: Ints,
    pmus: Array,
    terms: Array,
    t_ns: Ints,
    phasors: Phasors,
    freq: Floats,
    rocof: Floats,
) -> bool:
    """False if the payload has another shape, or anything odd that the full path should judge."""
    differences = 0
    for at in range(len(data)):
        differences |= (data[at] & fixed[1, at]) ^ fixed[0, at]
    if differences:
        return False
    t_ns[0] = np.int64(_big_endian(data, stamps[0], 8))
    for at in stamps:
        if np.int64(_big_endian(data, at, 8)) != t_ns[0]:
            return False
    for index, pmu in enumerate(pmus):
        hz = _float_at(data, pmu["freq"]) * pmu["scale"] + pmu["offset_hz"]
        hz_per_s = _float_at(data, pmu["rocof"])
        if abs(hz) > 1e6 or abs(hz_per_s) > 1e6:
            return False
        freq[0, index], rocof[0, index] = hz, hz_per_s
    for term in terms:
        magnitude, angle = (
            _float_at(data, term["magnitude"]),
            _float_at(data, term["angle"]) * term["radians"],
        )
        if not (0 <= magnitude < 1e8 and abs(angle) < 1e8):
            return False
        phasor = complex(magnitude * math.cos(angle), magnitude * math.sin(angle))
        phasors[0, term["column"]] += phasor * term["weight"]
    return bool(t_ns[0] >= 0)
