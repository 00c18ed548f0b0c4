"""The native payload: one msgpack map for a frame, or an array of them.

Only the structure is checked here. Values that cannot be real (a negative or absurd magnitude, a stamp in
1970) are rejected by the aligner, since every format can carry them.
"""

import math
from collections.abc import Callable, Iterator
from typing import Annotated

import msgspec
import numpy as np

from tsadaemon.errors import InputError
from tsadaemon.frames.frame import Frame
from tsadaemon.frames.recording import Recording

MAX_PAYLOAD_BYTES = 4 * 2**20
MAX_FRAMES = 50_000
LONG_BYTES = 2**20  # a longer payload is worth cutting with `in_pieces`
_PIECE_BYTES = 2**18

# A float below this is a count of seconds: as nanoseconds it would be in the first minutes of 1970.
_LEAST_FLOAT_NS = 1e12
_AT_MOST = msgspec.Meta(max_length=MAX_FRAMES)


class _LooseFrame(msgspec.Struct):
    """A frame as languages with one number type write it, with nil for whatever is missing."""

    pmu: str
    t: int | float
    phasors: dict[str, tuple[float | None, float | None] | None]
    stat: int | float | None = None
    freq: float | None = None
    rocof: float | None = None
    test: bool | None = None


class _Stamped(msgspec.Struct, gc=False):
    t: int | float


_decode_exact: Callable[[bytes], Frame | list[Frame]] = msgspec.msgpack.Decoder(
    Frame | Annotated[list[Frame], _AT_MOST]
).decode
_decode_loose = msgspec.msgpack.Decoder(_LooseFrame).decode
_split_array = msgspec.msgpack.Decoder(Annotated[list[msgspec.Raw], _AT_MOST]).decode
_decode_stamps = msgspec.msgpack.Decoder(Annotated[list[_Stamped], _AT_MOST]).decode
_encode = msgspec.msgpack.Encoder().encode
# Nesting can only hide under an unknown key, and msgspec stops following it at Python's recursion limit.
_MALFORMED = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def decode(payload: bytes, skipped: Callable[[str], None] | None = None) -> list[Frame]:
    """The frames in a payload. Raises `InputError` if it is malformed.

    Given `skipped`, an array's bad frames are left out if it has good ones too. `skipped` is called once,
    with the first error.
    """
    refuse_oversized(payload)
    try:
        decoded = _decode_exact(payload)
    except _MALFORMED:
        return _decode_one_by_one(payload, skipped)
    return [decoded] if isinstance(decoded, Frame) else decoded


def in_pieces(payload: bytes) -> Iterator[bytes]:
    """Cut a long array between instants, since decoded frames take six times the memory of their bytes."""
    try:
        stamps, items = _decode_stamps(payload), _split_array(payload)
    except _MALFORMED:  # another format, or one for `decode` to explain
        yield payload
        return
    start = size = 0
    for at, item in enumerate(items):
        if size > _PIECE_BYTES and stamps[at] != stamps[at - 1]:
            yield _encode(items[start:at])
            start, size = at, 0
        size += len(item)
    yield _encode(items[start:])


def refuse_oversized(payload: bytes) -> None:
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise InputError(f"a payload of {len(payload):,} bytes is over the limit of {MAX_PAYLOAD_BYTES:,}")


def _decode_one_by_one(payload: bytes, skipped: Callable[[str], None] | None) -> list[Frame]:
    is_array = payload[:1] in (b"\xdc", b"\xdd") or b"\x90" <= payload[:1] <= b"\x9f"
    try:
        items = _split_array(payload) if is_array else [payload]
    except _MALFORMED as error:
        raise InputError(_explain(error)) from None
    frames, cause = [], ""
    for item in items:
        try:
            frames.append(_tidy(_decode_loose(item)))
        except _MALFORMED as error:
            cause = cause or _explain(error)
    if cause:
        if not frames or skipped is None:
            raise InputError(cause)
        skipped(f"{len(items) - len(frames)} of {len(items)} frames skipped: {cause}")
    return frames


def _tidy(loose: _LooseFrame) -> Frame:
    if isinstance(loose.t, float) and not _LEAST_FLOAT_NS <= loose.t < math.inf:
        raise msgspec.ValidationError(f"`t` is {loose.t}, but must be UTC nanoseconds")
    if isinstance(loose.stat, float) and not (loose.stat.is_integer() and 0 <= loose.stat <= 0xFFFF):
        raise msgspec.ValidationError(f"`stat` is {loose.stat}, but must be a 16-bit word")
    phasors = {}
    for name, pair in loose.phasors.items():
        magnitude, angle = pair or (None, None)
        phasors[name] = (math.nan, math.nan) if magnitude is None or angle is None else (magnitude, angle)
    return Frame(
        loose.pmu, round(loose.t), phasors, int(loose.stat or 0), loose.freq, loose.rocof, bool(loose.test)
    )


def _explain(error: Exception) -> str:
    cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)[:200]
    return f"not a msgpack frame: {cause}"


def encode(frames: Frame | list[Frame]) -> bytes:
    """One frame as a map, or a list of them as an array."""
    return _encode(frames)


def frames_of(recording: Recording) -> Iterator[list[Frame]]:
    """Each instant's frames. A lost value is left out, and so is a PMU that has none."""
    layout = recording.layout
    columns: list[list[tuple[str, int]]] = [[] for _ in layout.pmus]
    for column, (pmu, name) in enumerate(layout.channels):
        columns[layout.pmu_index[pmu]].append((name, column))
    for row, t_ns in enumerate(recording.t_ns.tolist()):
        phasors = recording.phasors[row].astype(np.complex128)
        pairs = list(zip(np.abs(phasors).tolist(), np.angle(phasors).tolist(), strict=True))
        present = np.isfinite(phasors).tolist()
        scalars = (recording.stat[row].tolist(), recording.freq[row].tolist(), recording.rocof[row].tolist())
        yield [
            Frame(pmu, t_ns, values, stat, _or_none(freq), _or_none(rocof), recording.test)
            for pmu, channels, stat, freq, rocof in zip(layout.pmus, columns, *scalars, strict=True)
            if (values := {name: pairs[column] for name, column in channels if present[column]})
        ]


def _or_none(value: float) -> float | None:
    return value if math.isfinite(value) else None
