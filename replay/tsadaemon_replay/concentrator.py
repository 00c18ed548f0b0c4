"""Play a recording as a C37.118 concentrator, over TCP and UDP on one port number."""

import asyncio
import contextlib
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from tsadaemon.errors import InputError
from tsadaemon.formats.c37118 import framing
from tsadaemon.formats.c37118.configuration import (
    TEST_LABEL,
    Configuration,
    Phasor,
    Station,
    configuration_frames,
)
from tsadaemon.formats.c37118.encoding import data_frames
from tsadaemon.formats.c37118.framing import Command, Kind, Splitter
from tsadaemon.frames.recording import NS, Layout, Recording
from tsadaemon_replay.source import peek

_MAX_CLIENTS = 64
_LONGEST_PAUSE_S = 5.0  # of data time: a longer gap is skipped
_PATIENCE_S = 10.0  # with a client that does not read
_HEADER = b"tsa-replay: a replay, not live data"
_ANSWERS = {
    Command.SEND_CONFIGURATION_1: Kind.CONFIGURATION_1,
    Command.SEND_CONFIGURATION_2: Kind.CONFIGURATION_2,
    Command.SEND_CONFIGURATION_3: Kind.CONFIGURATION_3,
}
Send = Callable[[bytes], None]


async def serve(
    chunks: Iterable[Recording],
    host: str,
    port: int,
    idcode: int,
    nominal_hz: float,
    speed: float = 1.0,
    keep_current: bool = False,
) -> int:
    """Start when the first client asks for data, and end with the recording. Returns the frames played.

    `keep_current` moves the stamps on by the whole seconds spent waiting for that client.
    """
    first, parts = peek(filter(len, chunks), "the recording")
    concentrator = _Concentrator(first, idcode, nominal_hz)
    loop = asyncio.get_running_loop()
    async with await asyncio.start_server(concentrator.serve_client, host, port) as server:
        address = server.sockets[0].getsockname()[:2]
        datagrams, _ = await loop.create_datagram_endpoint(lambda: concentrator, address)
        print(
            f"waiting for a client on {address[0]}:{address[1]}, TCP or UDP, ID code {idcode}",
            file=sys.stderr,
        )
        try:
            return await concentrator.play(parts, speed, keep_current)
        finally:
            await concentrator.hang_up()
            datagrams.close()


def describe(recording: Recording, idcode: int, nominal_hz: float) -> tuple[Configuration, Layout]:
    """The configuration for a recording, and its channels in the order that data frames hold them."""
    phasors: dict[str, list[Phasor]] = {}
    for pmu, name in recording.layout.channels:
        phasors.setdefault(pmu, []).append(Phasor(name, name.startswith("V")))
    mark: dict[str, Any] = {"digital_words": 1, "labels": (TEST_LABEL,)}
    stations = tuple(
        Station(pmu, number, tuple(channels), round(nominal_hz), **mark if number == 1 else {})
        for number, (pmu, channels) in enumerate(phasors.items(), 1)
    )
    steps_s = np.diff(np.unique(recording.t_ns)).astype(np.float64) / NS
    step_s = float(np.mean(steps_s[steps_s < 1.5 * np.median(steps_s)])) if len(steps_s) else 1 / nominal_hz
    rate_fps = int(np.clip(round(1 / step_s) if step_s <= 1 else -round(step_s), -32767, 32767))
    layout = Layout(tuple((pmu, phasor.name) for pmu, channels in phasors.items() for phasor in channels))
    return Configuration(idcode, stations, rate_fps), layout


class _Concentrator(asyncio.DatagramProtocol):
    def __init__(self, first: Recording, idcode: int, nominal_hz: float) -> None:
        self._idcode, self._nominal_hz = idcode, nominal_hz
        self._listeners: dict[object, Send] = {}  # those that have asked for data
        self._writers: set[asyncio.StreamWriter] = set()
        self._asked = asyncio.Event()
        self._soc = max(int(first.t_ns[0]) // NS, 0) % 2**32
        self._adopt(first)

    def _adopt(self, recording: Recording) -> None:
        self._described, self._layout = describe(recording, self._idcode, self._nominal_hz)

    def _configuration(self, kind: Kind) -> list[bytes]:
        try:
            return configuration_frames(self._described, kind, self._soc)
        except InputError:  # too long for one frame: the client has to ask for configuration 3
            return []

    async def play(self, chunks: Iterable[Recording], speed: float, keep_current: bool) -> int:
        ready_s = time.monotonic()
        await self._asked.wait()
        shift_ns = round(time.monotonic() - ready_s) * NS if keep_current else 0
        count, last_ns, due_s = 0, None, time.monotonic()
        for chunk in (replace(chunk, t_ns=chunk.t_ns + shift_ns) for chunk in chunks):
            if any(name not in self._layout.column for name in chunk.layout.channels):
                self._adopt(chunk)
                short = self._configuration(Kind.CONFIGURATION_2)
                for frame in short or self._configuration(Kind.CONFIGURATION_3):
                    await self._send_to_all(frame)
            frames = data_frames(self._described, chunk.in_layout(self._layout))
            for t_ns, frame in zip(chunk.t_ns.tolist(), frames, strict=True):
                if last_ns is not None and 0 < t_ns - last_ns <= _LONGEST_PAUSE_S * NS:
                    due_s += (t_ns - last_ns) / NS / speed
                await asyncio.sleep(due_s - time.monotonic())
                await self._send_to_all(frame)
                count, last_ns = count + 1, t_ns
        return count

    async def _send_to_all(self, frame: bytes) -> None:
        for send in self._listeners.values():
            send(frame)
        for writer in list(self._writers):
            try:
                await asyncio.wait_for(writer.drain(), _PATIENCE_S)
            except OSError:
                self._listeners.pop(writer, None)
                writer.transport.abort()

    async def hang_up(self) -> None:
        writers = list(self._writers)
        for writer in writers:
            writer.close()
        with contextlib.suppress(OSError):
            await asyncio.wait_for(asyncio.gather(*(writer.wait_closed() for writer in writers)), _PATIENCE_S)

    async def serve_client(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        splitter = Splitter()
        self._writers.add(writer)
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(writer):
            while len(self._writers) <= _MAX_CLIENTS and (data := await reader.read(256)):
                self._answer(splitter.feed(data), writer, writer.write)
                await writer.drain()
        self._writers.discard(writer)
        self._listeners.pop(writer, None)

    def connection_made(self, transport: Any) -> None:
        self._datagrams = transport

    def datagram_received(self, data: bytes, addr: tuple[Any, ...]) -> None:
        self._answer(Splitter().feed(data)[:1], addr, lambda frame: self._datagrams.sendto(frame, addr))

    def _answer(self, frames: list[bytes], client: object, send: Send) -> None:
        for frame in frames:
            if framing.kind_of(frame) != Kind.COMMAND or framing.idcode_of(frame) != self._idcode:
                continue
            command = framing.command_of(frame)
            if command == Command.START and len(self._listeners) < _MAX_CLIENTS:
                self._listeners[client] = send
                self._asked.set()
            elif command == Command.STOP:
                self._listeners.pop(client, None)
            elif command == Command.SEND_HEADER:
                send(framing.build(Kind.HEADER, self._idcode, _HEADER, self._soc))
            elif command in _ANSWERS:
                for answer in self._configuration(_ANSWERS[Command(command)]):
                    send(answer)
