"""Streams the demo's grid without end, and plays a visitor's episodes one at a time."""

import asyncio
import time
from dataclasses import replace

import numpy as np

from tsadaemon.cli.commands.demo.grid import DemoGrid, Episode
from tsadaemon.formats.msgpack import encode, frames_of
from tsadaemon.frames.recording import NS, Recording
from tsadaemon.service.broker.connection import Connection

_SKIP_AFTER_S = 2.0  # a laptop that has slept does not send all that it missed


class Player:
    def __init__(self, grid: DemoGrid, rate_fps: float) -> None:
        self._grid, self._rate_fps = grid, rate_fps
        self.busy = False
        self._next: Episode | None = None

    def start(self, episode: Episode) -> None:
        self._next, self.busy = episode, True
        self._grid.settle(episode)

    async def stream(self, client: Connection, topic: str) -> None:
        rate_fps = self._rate_fps
        origin_ns = time.time_ns() // NS * NS
        instant, last = 0, self._grid.quiet[:1]
        while True:
            episode, self._next, self.busy = self._next, None, self._next is not None
            playing = following_on(episode.recording if episode else self._grid.quiet, last)
            instant += round(episode.pause_s * rate_fps) if episode else 0
            for row in range(len(playing)):
                now = int((time.time_ns() - origin_ns) / NS * rate_fps)
                instant = now if abs(now - instant) > _SKIP_AFTER_S * rate_fps else instant + 1
                t_ns = origin_ns + round(instant * NS / rate_fps)
                await asyncio.sleep((t_ns - time.time_ns()) / NS)
                last = replace(playing[row : row + 1], t_ns=np.array([t_ns]), test=True)
                for frames in frames_of(last):
                    await client.stream(topic, encode(frames))
                if self._next:
                    break


def following_on(recording: Recording, last: Recording) -> Recording:
    """Turned so that its angles carry on from the row before it."""
    voltages = recording.layout.is_voltage
    turn = np.angle(np.nansum(last.phasors[-1, voltages] * recording.phasors[0, voltages].conj()))
    return replace(recording, phasors=recording.phasors * np.complex64(np.exp(1j * turn)))
