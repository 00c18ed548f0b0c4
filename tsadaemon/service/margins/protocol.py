"""What the daemon and the screening process say to each other: MessagePack, each message after its length."""

import struct
from typing import Any, TypeVar

import msgspec
import numpy as np

from tsadaemon.arrays import Ints, Phasors
from tsadaemon.estimation.snapshot import Snapshot
from tsadaemon.frames.recording import Layout
from tsadaemon.grid.case import Case
from tsadaemon.grid.placement import Placement
from tsadaemon.stability.margins.message import Margins
from tsadaemon.stability.margins.site import Site

LENGTH = struct.Struct("<I")
_Message = TypeVar("_Message")


class Grid(msgspec.Struct):
    case: Case
    pmus: tuple[int, ...]
    channels: tuple[tuple[str, str], ...]
    sources: Ints


class Setup(msgspec.Struct, tag=True):
    """The grid and the settings, sent before the first job and after each change. It gets no answer."""

    bundle: str  # its label
    grid: bytes  # a `Grid`
    site: Site
    prior: Snapshot

    @classmethod
    def of(cls, bundle: str, placement: Placement, prior: Snapshot, site: Site) -> "Setup":
        grid = Grid(placement.case, placement.buses, placement.layout.channels, placement.sources)
        return cls(bundle, encode(grid), site, prior)

    def placement(self) -> Placement:
        grid = decode(self.grid, Grid)
        return Placement(grid.case, grid.pmus, (Layout(grid.channels), grid.sources))


class Job(msgspec.Struct, tag=True):
    """The latest quiet frames, to be screened."""

    t_ns: Ints
    phasors: Phasors
    as_of: str
    disturbed: bool  # since the last job


class Answer(msgspec.Struct):
    margins: Margins
    has_bad_data: bool = False  # too little is observed, or it does not fit the grid


def encode(message: object) -> bytes:
    return msgspec.msgpack.encode(message, enc_hook=_plain)


def decode(payload: bytes, kind: type[_Message]) -> _Message:
    return msgspec.msgpack.decode(payload, type=kind, dec_hook=_restored)


def framed(message: object) -> bytes:
    payload = encode(message)
    return LENGTH.pack(len(payload)) + payload


def _plain(value: Any) -> object:
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    return (value.real, value.imag) if isinstance(value, complex) else value.item()


def _restored(kind: type, value: Any) -> object:
    if kind is complex:
        return complex(*value)
    dtype, shape, content = value
    return np.frombuffer(content, dtype).reshape(shape).copy()
