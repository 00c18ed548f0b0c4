"""A short cut for the commonest payload: one instant from a concentrator, with the same shape every time.

Between two such payloads only the stamps and the floats differ. So once one has been decoded in full, the
next is compared with it byte for byte everywhere else, and its numbers are picked from known places straight
into arrays. Whatever does not match is decoded in full.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import msgspec
import numpy as np

from tsadaemon.arrays import Array, Floats, Ints, Phasors, kernel
from tsadaemon.formats import msgpack
from tsadaemon.frames.frame import Frame
from tsadaemon.frames.recording import Layout, Recording

_LEAST_BYTES = 1000  # a few frames are as quick to decode
_MISSES_BETWEEN_LESSONS = 50  # learning a shape costs as much as decoding it about this often
_MOST_SHAPES = 16
_FLOAT_32, _FLOAT_64, _UINT_64 = 0xCA, 0xCB, 0xCF
_WIDTH = {_FLOAT_32: 4, _FLOAT_64: 8, _UINT_64: 8}
_NIL = b"\xc0"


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
    places: Ints  # of each type byte, or -1: the PMUs' stamps, frequencies and ROCOFs, then the phasors
    stat: Ints
    test: bool

    def read(self, payload: bytes) -> Recording | None:
        t_ns, pmus = np.empty(1, np.int64), self.stat.shape
        phasors = np.empty((1, len(self.layout.channels)), np.complex64)
        freq, rocof = np.empty(pmus, np.float32), np.empty(pmus, np.float32)
        if _read(np.frombuffer(payload, np.uint8), self.fixed, self.places, t_ns, phasors, freq, rocof):
            return Recording(self.layout, t_ns, phasors, freq, rocof, self.stat, self.test)
        return None


class TemplateDecoder:
    """As `msgpack.decode`, but a payload of a shape that keeps coming is returned as one row."""

    def __init__(self, skipped: Callable[[str], None] | None = None) -> None:
        self._skipped = skipped
        self._shapes: dict[tuple[str, int], _Shape] = {}  # by topic and length
        self._misses = 0
        _load_kernel()

    def decode(self, topic: str, payload: bytes) -> list[Frame] | Recording:
        if len(payload) < _LEAST_BYTES:
            return msgpack.decode(payload, self._skipped)
        key = (topic, len(payload))
        if (shape := self._shapes.get(key)) and (row := shape.read(payload)):
            return row
        frames = msgpack.decode(payload, self._skipped)
        self._misses += 1
        if self._misses % _MISSES_BETWEEN_LESSONS == 0 and (shape := _shape_of(payload, frames)):
            if len(self._shapes) >= _MOST_SHAPES:
                del self._shapes[next(iter(self._shapes))]
            self._shapes[key] = shape
        return frames


@cache
def _load_kernel() -> None:
    """Now, so that it does not hold up a stream."""
    frames = [Frame("", 2**60, {"": (0.0, 0.0)})]
    if shape := _shape_of(payload := msgpack.encode(frames), frames):
        shape.read(payload)


def _shape_of(payload: bytes, frames: list[Frame]) -> _Shape | None:
    """None unless the payload is one plain instant: distinct PMUs, one stamp, and floats throughout."""
    if len({frame.t for frame in frames}) != 1 or not all(
        f.phasors and 0 <= f.stat <= 0xFFFF for f in frames
    ):
        return None
    try:
        found = _find_places(payload)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
    if len({frame.pmu for frame in frames}) != len(found):
        return None
    data = np.frombuffer(payload, np.uint8)
    fixed = np.array([data, np.full(len(data), 0xFF, np.uint8)])
    optional = [one.freq for one in found] + [one.rocof for one in found]
    floats = [value for one in found for pair in one.phasors.values() for value in pair]
    places = []
    for values, kinds in (
        ([one.t for one in found], (_UINT_64,)),
        (optional, (_FLOAT_32, _FLOAT_64, _NIL[0])),
        (floats, (_FLOAT_32, _FLOAT_64)),
    ):
        for value in values:
            view = np.frombuffer(value, np.uint8)
            if (kind := int(view[0])) not in kinds:
                return None
            places.append(at := view.ctypes.data - data.ctypes.data if kind in _WIDTH else -1)
            fixed[:, at + 1 : at + 1 + _WIDTH.get(kind, 0)] = 0
    layout = Layout(tuple((frame.pmu, name) for frame in frames for name in frame.phasors))
    stat = np.array([[frame.stat for frame in frames]], np.uint16)
    return _Shape(layout, fixed, np.array(places, np.int64), stat, any(frame.test for frame in frames))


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
    data: Array, fixed: Array, places: Ints, t_ns: Ints, phasors: Phasors, freq: Floats, rocof: Floats
) -> bool:
    """False if the payload has another shape, or anything odd that the full path should judge."""
    differences = 0
    for at in range(len(data)):
        differences |= (data[at] & fixed[1, at]) ^ fixed[0, at]
    if differences:
        return False
    pmus = freq.shape[1]
    t_ns[0] = np.int64(_big_endian(data, places[0], 8))
    for pmu in range(pmus):
        hz, hz_per_s = _float_at(data, places[pmus + pmu]), _float_at(data, places[2 * pmus + pmu])
        if np.int64(_big_endian(data, places[pmu], 8)) != t_ns[0] or abs(hz) > 1e6 or abs(hz_per_s) > 1e6:
            return False
        freq[0, pmu], rocof[0, pmu] = hz, hz_per_s
    for column in range(phasors.shape[1]):
        at = 3 * pmus + 2 * column
        magnitude, angle = _float_at(data, places[at]), _float_at(data, places[at + 1])
        if not (0 <= magnitude < 1e8 and abs(angle) < 1e8):
            return False
        phasors[0, column] = complex(magnitude * math.cos(angle), magnitude * math.sin(angle))
    return bool(t_ns[0] >= 0)
