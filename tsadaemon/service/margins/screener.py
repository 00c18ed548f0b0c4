"""The daemon's end of the screening process."""

import asyncio
from collections.abc import Callable

from tsadaemon.assess.bundle import Bundle
from tsadaemon.service.host.background import between_verdicts, end_process, start_module
from tsadaemon.service.margins.protocol import LENGTH, Answer, Job, Setup, decode, framed
from tsadaemon.stability.margins.site import Site

LONGEST_JOB_S = 600.0  # the first may have to compile, on a busy host


class ScreenerFailed(Exception):
    pass


class Screener:
    def __init__(self, verdict_due: Callable[[], bool]) -> None:
        self.process: asyncio.subprocess.Process | None = None
        self._verdict_due = verdict_due
        self._told: tuple[Bundle, Site] | None = None
        self._nice = 0

    async def ask(self, bundle: Bundle, site: Site, nice: int, job: Job) -> Answer:
        """After a failure or a cancellation, `close` it: the next job then starts another process."""
        if nice != self._nice:  # a priority can only be lowered
            await self.close()
        try:
            process = self.process or await self._start(nice)
            async with asyncio.timeout(LONGEST_JOB_S):
                return await self._exchange(process, bundle, site, job)
        except (OSError, asyncio.IncompleteReadError) as error:
            cause = "it has ended" if isinstance(error, EOFError | ConnectionError) else str(error)
            raise ScreenerFailed(cause or "it does not answer") from None

    async def close(self) -> None:
        process, self.process, self._told = self.process, None, None
        if process:
            await end_process(process)

    async def _start(self, nice: int) -> asyncio.subprocess.Process:
        self.process, self._nice = await start_module("tsadaemon.service.margins.worker", nice=nice), nice
        return self.process

    async def _exchange(
        self, process: asyncio.subprocess.Process, bundle: Bundle, site: Site, job: Job
    ) -> Answer:
        assert process.stdin
        assert process.stdout
        if self._told != (bundle, site):
            process.stdin.write(await asyncio.to_thread(_setup, bundle, site))
            self._told = bundle, site
        process.stdin.write(framed(job))
        head = await between_verdicts(process, process.stdout.readexactly(LENGTH.size), self._verdict_due)
        return decode(await process.stdout.readexactly(*LENGTH.unpack(head)), Answer)


def _setup(bundle: Bundle, site: Site) -> bytes:
    return framed(Setup.of(bundle.label, bundle.placement, bundle.prior, site))
