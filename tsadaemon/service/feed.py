"""Items as they happen, for subscribers in the same event loop: revisions, or a bridge's frames."""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import Generic, TypeVar

_Item = TypeVar("_Item")


class Feed(Generic[_Item]):
    def __init__(self) -> None:
        self._queues: set[asyncio.Queue[_Item]] = set()

    @contextlib.contextmanager
    def subscribe(self, backlog: int = 256) -> Iterator[asyncio.Queue[_Item]]:
        """A subscriber that falls behind loses the oldest items, and holds nothing up."""
        queue = asyncio.Queue[_Item](backlog)
        self._queues.add(queue)
        try:
            yield queue
        finally:
            self._queues.remove(queue)

    def publish(self, item: _Item) -> None:
        for queue in self._queues:
            if queue.full():
                queue.get_nowait()
            queue.put_nowait(item)
