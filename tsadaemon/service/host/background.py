"""Child processes for work that must never delay a verdict.

A thread would share the interpreter's lock with the verdict, and a low priority would only make it hold that
lock for longer. A process shares nothing, and is stopped outright while a verdict is due.
"""

import asyncio
import contextlib
import os
import signal
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Awaitable, Callable
from typing import TypeVar

_Result = TypeVar("_Result")
_LONGEST_LINE = 64 << 20  # an event's score takes about a kilobyte for each plant
_LOOK_EVERY_S = 0.02  # a fault is seen over 100 ms before its verdict


async def start_module(module: str, *arguments: str, nice: int) -> Process:
    # It gets a process group of its own, so that Ctrl-C reaches only the daemon, and the kernel ends it if
    # the daemon dies while it is stopped. -P keeps Python from importing tsadaemon from the current folder.
    command, environment = (sys.executable, "-P", "-m", module), os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    process = await asyncio.create_subprocess_exec(
        *command, *arguments, stdin=PIPE, stdout=PIPE, limit=_LONGEST_LINE, env=environment, process_group=0
    )
    with contextlib.suppress(PermissionError):  # the unit of release 0.1.0 forbids the call
        os.setpriority(os.PRIO_PROCESS, process.pid, max(nice, os.getpriority(os.PRIO_PROCESS, 0)))
    return process


async def between_verdicts(
    process: Process, reading: Awaitable[_Result], verdict_due: Callable[[], bool]
) -> _Result:
    """Waits for something from `process`, which runs only while no verdict is due."""
    task, is_stopped = asyncio.ensure_future(reading), False
    try:
        while not task.done() or is_stopped:
            if verdict_due() != is_stopped:
                is_stopped = not is_stopped
                with contextlib.suppress(ProcessLookupError):
                    process.send_signal(signal.SIGSTOP if is_stopped else signal.SIGCONT)
            await (
                asyncio.sleep(_LOOK_EVERY_S) if is_stopped else asyncio.wait([task], timeout=_LOOK_EVERY_S)
            )
    finally:
        task.cancel()
    return task.result()


async def end_process(process: Process) -> None:
    with contextlib.suppress(ProcessLookupError):
        process.kill()
    await process.communicate()
