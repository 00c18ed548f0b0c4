"""What a network does to frames on their way, for replays and drills. All of it is seeded."""

import heapq
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from tsadaemon.frames.frame import Frame
from tsadaemon.frames.recording import NS

_HELD_BACK_S = (0.02, 0.05)  # a reordered frame is overtaken by the next one to three
_MESSAGE_NS = 2_000_000  # frames that fall due this close together travel together


@dataclass(frozen=True)
class Delivery:
    """Faults of the network that change when frames arrive, and never what they say."""

    jitter_s: float = 0.0  # each frame is delayed by up to this
    duplicates: float = 0.0  # the share of frames sent twice
    reordering: float = 0.0  # the share of frames that later ones overtake


def deliver(
    instants: Iterable[list[Frame]], delivery: Delivery, rng: np.random.Generator
) -> Iterator[tuple[int, list[Frame]]]:
    """(when, in data time; the frames that arrive then), in the order of arrival."""
    instants = filter(None, instants)
    if delivery == Delivery():
        yield from ((frames[0].t, frames) for frames in instants)
        return
    waiting: list[tuple[int, int, list[Frame]]] = []
    for count, frames in enumerate(instants):
        now_ns = frames[0].t
        while waiting and waiting[0][0] <= now_ns:
            yield heapq.heappop(waiting)[::2]
        copies = frames + list(itertools.compress(frames, rng.random(len(frames)) < delivery.duplicates))
        held_back_s = rng.uniform(*_HELD_BACK_S, len(copies))
        held_back_s *= rng.random(len(copies)) < delivery.reordering
        delay_s = rng.uniform(0, delivery.jitter_s, len(copies)) + held_back_s
        messages: dict[int, list[Frame]] = {}
        for slot, frame in zip((delay_s * NS // _MESSAGE_NS).tolist(), copies, strict=True):
            messages.setdefault(now_ns + int(slot) * _MESSAGE_NS, []).append(frame)
        for due_ns, message in messages.items():
            heapq.heappush(waiting, (due_ns, count, message))
    yield from ((due_ns, message) for due_ns, _, message in sorted(waiting))
