"""Runs the HTTP routes' heavy work on one thread, which pauses while a verdict is due.

A thread alone is not enough: a verdict gives up the GIL hundreds of times, and would wait for it each time.
A fault is seen over 100 ms before its verdict, so work that checks between short steps has paused by then.
"""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from aiohttp import web

Pause = Callable[[], None]
_Result = TypeVar("_Result")

MOST_WAITING = 32
LONGEST_PAUSE_S = 0.6  # a fault that stays on must not keep its own picture from the operator
_LOOK_EVERY_S = 0.01


class Worker:
    def __init__(self, verdict_due: Callable[[], bool]) -> None:
        self._verdict_due = verdict_due
        self._thread = ThreadPoolExecutor(1, "console")
        self._waiting = 0

    async def do(self, job: Callable[[Pause], _Result]) -> _Result:
        """`job` calls its argument between steps."""
        if self._waiting >= MOST_WAITING:
            raise web.HTTPServiceUnavailable(text="The console is busy: try again in a moment.\n")
        self._waiting += 1
        try:
            return await asyncio.wrap_future(self._thread.submit(self._run, job))
        finally:
            self._waiting -= 1

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _run(self, job: Callable[[Pause], _Result]) -> _Result:
        self.pause()
        return job(self.pause)

    def pause(self) -> None:
        """Wait while a verdict is due. For any thread but the event loop's."""
        until_s = time.monotonic() + LONGEST_PAUSE_S
        while self._verdict_due() and time.monotonic() < until_s:
            time.sleep(_LOOK_EVERY_S)


WORKER = web.AppKey("worker", Worker)
