"""Sends frames when they fall due."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Iterable
from itertools import chain

import numpy as np

from tsadaemon.formats.msgpack import frames_of
from tsadaemon.frames.delivery import Delivery, deliver
from tsadaemon.frames.frame import Frame
from tsadaemon.frames.recording import NS, Recording
from tsadaemon_replay.link import FRAMES_A_MESSAGE

_LONGEST_PAUSE_S = 4.0  # a longer gap is shortened, since the daemon ends a run after 5 s of silence


async def paced(
    chunks: Iterable[Recording], delivery: Delivery, rng: np.random.Generator, speed: float = math.inf
) -> AsyncIterator[list[Frame]]:
    """Each message's frames, at `speed` times real time. What is overdue goes together."""
    instants = chain.from_iterable(map(frames_of, chunks))
    overdue: list[Frame] = []
    last_ns, due_s = None, 0.0
    for due_ns, frames in deliver(instants, delivery, rng):
        if last_ns is None:
            due_s = time.monotonic()
        elif due_ns > last_ns:
            due_s += min((due_ns - last_ns) / NS / speed, _LONGEST_PAUSE_S)
        last_ns = due_ns
        if overdue and (due_s > time.monotonic() or len(overdue) + len(frames) > FRAMES_A_MESSAGE):
            yield overdue
            overdue = []
        if (early_s := due_s - time.monotonic()) > 0:
            await asyncio.sleep(early_s)
        overdue += frames
    if overdue:
        yield overdue
