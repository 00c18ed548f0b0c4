"""Cancelling tasks, and waiting until they have ended."""

import asyncio
from typing import Any

_CLEAN_UP_S = 2.0


async def end(*tasks: asyncio.Task[Any]) -> None:
    """Cancel until they are done: before Python 3.12, a `wait_for` that is just ending swallows a cancel."""
    while running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=_CLEAN_UP_S)
