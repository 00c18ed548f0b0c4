"""The daemon's end of the screening process.

A thread would share the interpreter's lock with the verdict, and a low priority would only make it hold that
lock for longer. A process shares nothing, and is stopped outright while a verdict is due.
"""

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import Callable

from tsadaemon.assess.bundle import Bundle
from tsadaemon.service.margins.protocol import LENGTH, Answer, Grid, Job, Setup, decode, encode, framed
from tsadaemon.stability.margins.site import Site

LONGEST_JOB_S = 600.0  # the first may have to compile, on a busy host
_LOOK_EVERY_S = 0.02  # a fault is seen over 100 ms before its verdict


class ScreenerFailed(Exception):
    pass


class Screener:
    def __init__(self, verdict_due: Callable[[], bool]) -> None:
        self.process: asyncio.subprocess.Process | None = None
        self._verdict_due = verdict_due
        self._told: tuple[Bundle, Site] | None = None
        self._nice = 0

    async def ask(self, bundle: Bundle, site: Site, nice: int, job: Job) -> Answer:
        """After a failure or a cancellation, the next job starts another process."""
        if nice != self._nice:  # a priority can only be lowered
            await self.close()
        try:
            process = self.process or await self._start(nice)
            async with asyncio.timeout(LONGEST_JOB_S):
                return await self._exchange(process, bundle, site, job)
        except (OSError, asyncio.IncompleteReadError) as error:
            await self.close()
            cause = "it has ended" if isinstance(error, EOFError | ConnectionError) else str(error)
            raise ScreenerFailed(cause or "it does not answer") from None

    async def close(self) -> None:
        process, self.process, self._told = self.process, None, None
        if process:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.communicate()

    async def _start(self, nice: int) -> asyncio.subprocess.Process:
        # In a group of its own, Ctrl-C leaves it to the daemon, and the kernel ends it if it is orphaned
        # while stopped. -P: a folder called tsadaemon where the daemon was started is not the installed one.
        command = (sys.executable, "-P", "-m", "tsadaemon.service.margins.worker")
        pipe, environment = asyncio.subprocess.PIPE, os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        process = self.process = await asyncio.create_subprocess_exec(
            *command, stdin=pipe, stdout=pipe, env=environment, process_group=0
        )
        self._nice = nice
        with contextlib.suppress(PermissionError):  # the unit of release 0.1.0 forbids the call
            os.setpriority(os.PRIO_PROCESS, process.pid, max(nice, os.getpriority(os.PRIO_PROCESS, 0)))
        return process

    async def _exchange(
        self, process: asyncio.subprocess.Process, bundle: Bundle, site: Site, job: Job
    ) -> Answer:
        assert process.stdin
        assert process.stdout
        if self._told != (bundle, site):
            process.stdin.write(await asyncio.to_thread(_setup, bundle, site))
            self._told = bundle, site
        process.stdin.write(framed(job))
        head, is_stopped = asyncio.ensure_future(process.stdout.readexactly(LENGTH.size)), False
        try:
            while not head.done() or is_stopped:
                if self._verdict_due() != is_stopped:
                    is_stopped = not is_stopped
                    process.send_signal(signal.SIGSTOP if is_stopped else signal.SIGCONT)
                await (
                    asyncio.sleep(_LOOK_EVERY_S)
                    if is_stopped
                    else asyncio.wait([head], timeout=_LOOK_EVERY_S)
                )
        finally:
            head.cancel()
        return decode(await process.stdout.readexactly(*LENGTH.unpack(head.result())), Answer)


def _setup(bundle: Bundle, site: Site) -> bytes:
    placement = bundle.placement
    grid = Grid(bundle.case, placement.buses, placement.layout.channels, placement.sources)
    return framed(Setup(bundle.label, encode(grid), site, bundle.prior))
