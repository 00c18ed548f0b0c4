"""Has each event scored once it is over, by a child process, and keeps the score with the event."""

import asyncio
import contextlib
import time
from functools import partial

import msgspec
import structlog

from tsadaemon.assess.bundle import Bundle
from tsadaemon.service.host.background import between_verdicts, end_process, start_module
from tsadaemon.service.intake.intake import Intake
from tsadaemon.service.store import changes
from tsadaemon.service.store.history import History
from tsadaemon.service.store.writer import Writer

QUIET_S = 30.0  # after the last revision: events come in bursts, and a process takes seconds to start
MOST_TESTS = 20  # a drill stores thousands, so tests are scored only when a page asks for them
_LEAST_PRIORITY = 19

log = structlog.get_logger()


class Scorekeeper:
    def __init__(self, intake: Intake, history: History, store: Writer) -> None:
        self._intake, self._history, self._store = intake, history, store
        self._revised_s, self._scored = time.monotonic(), ("", 0.0)
        self._asked, self._wants_tests = asyncio.Event(), False

    def observe(self, _: object) -> None:
        self._revised_s = time.monotonic()

    def hurry(self, tests: bool) -> None:
        """Score now, because someone is looking at the scorecard."""
        self._wants_tests |= tests
        self._asked.set()

    async def run(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(QUIET_S / 2):
                    await self._asked.wait()
            is_asked, bundle, revised_s = self._asked.is_set(), self._intake.bundle, self._revised_s
            self._asked.clear()
            if bundle and (is_asked or self._is_due(bundle)):
                tests, self._wants_tests, self._scored = self._wants_tests, False, (bundle.label, revised_s)
                try:
                    await self._catch_up(bundle, tests)
                except Exception as error:  # no failure of the scorecard may stop the verdicts
                    log.warning("events could not be scored", cause=str(error))
                    await asyncio.sleep(QUIET_S)

    def _is_due(self, bundle: Bundle) -> bool:
        return (
            self._scored != (bundle.label, self._revised_s) and time.monotonic() > self._revised_s + QUIET_S
        )

    async def _catch_up(self, bundle: Bundle, tests: bool) -> None:
        found = await asyncio.to_thread(self._history.scores, tests, MOST_TESTS if tests else None)
        if not (waiting := [one.id for one in reversed(found) if one.bundle != bundle.label]):
            return
        folders = str(self._intake.config.state_dir), str(bundle.folder)
        process = await start_module("tsadaemon.service.scoring.stored", *folders, nice=_LEAST_PRIORITY)
        assert process.stdin
        assert process.stdout
        try:
            process.stdin.write(msgspec.json.encode(waiting) + b"\n")
            while line := await between_verdicts(process, process.stdout.readline(), self._verdict_due):
                change = partial(changes.put_score, test=tests, bundle=bundle.label, score=line)
                await asyncio.wait([asyncio.wrap_future(self._store.submit(change))])
            if status := await process.wait():
                raise OSError(f"the process that scores them ended with status {status}")
        finally:
            await end_process(process)

    def _verdict_due(self) -> bool:
        return self._intake.live.pipeline.verdict_due
