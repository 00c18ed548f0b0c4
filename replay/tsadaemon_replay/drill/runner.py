"""Sends a drill's faults to the daemon, each as a test run of its own, and keeps only their grades."""

import asyncio
import shlex
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from tsadaemon.assess.message import EventMessage
from tsadaemon.cli.progress import progress
from tsadaemon.grading.grade import Grade, grade, graded_verdict
from tsadaemon.grading.summary import summarise
from tsadaemon.grading.table import Result
from tsadaemon.grading.trials import BLOCK
from tsadaemon.service.broker.connection import BrokerError
from tsadaemon.service.config import Config
from tsadaemon_replay.drill.steps import Drill, Step, Trial
from tsadaemon_replay.link import DaemonSilent, Link, open_link
from tsadaemon_replay.pace import paced

_RUNS_AT_ONCE = 2  # one is encoded while the daemon works on the other
_PROBE_S = 10.0
_BACK_OFF_S = (1.0, 5.0)  # before each new try of a run that the daemon shed


class NoDaemon(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Wrong:
    mistake: str
    step: str
    number: int
    fault: str
    truth: str
    verdict: str | None
    p_unstable: float | None
    reason: str
    command: str


@dataclass
class Outcome:
    drill: Drill
    broker_url: str
    instance: str | None
    daemons_bundle: str | None
    results: dict[Step, Result] = field(default_factory=dict)
    wrong: list[Wrong] = field(default_factory=list)
    sent: int = 0
    stopped: str | None = None  # why the rest was not sent, and counts as wrong
    seconds: float = 0.0

    @property
    def passed(self) -> bool:
        return not self.stopped and not any(result.unmet for result in self.results.values())


async def run_drill(config: Config, drill: Drill, instance: str | None, command: str) -> Outcome:
    """`command` is how this drill was started, for the commands that replay its wrong answers."""
    async with open_link(config) as link:
        if not await link.find_daemon(_PROBE_S, instance):
            names = ", ".join(name or "one with no name" for name in link.daemons)
            absent = f"no daemon called {instance} answers, only {names}"
            raise NoDaemon(absent if names else link.absent_daemon(config.broker.url))
        link.warn_of_other_bundles(drill.bundle.label)
        instance = instance or next(iter(link.daemons))
        outcome = Outcome(drill, config.broker.url, instance, link.daemons[instance])
        started_s = time.monotonic()
        with progress(drill.plan.title, drill.total) as advance:
            sender = _Sender(link, outcome, command, advance)
            for step in drill.steps:
                grades = await sender.step(step)
                outcome.results[step] = Result(step.name, "", summarise(grades), step.marks)
        outcome.seconds = time.monotonic() - started_s
    return outcome


@dataclass
class _Sender:
    link: Link
    outcome: Outcome
    command: str
    advance: Callable[[int], None]

    async def step(self, step: Step) -> list[Grade]:
        trials, grades = self.outcome.drill.trials(step), list[Grade]()
        # Simulate between runs and not during one, or the daemon would take the pause for lost frames.
        while batch := list(islice(trials, _RUNS_AT_ONCE if step.recorded else BLOCK)):
            waiting = iter(batch)
            await asyncio.gather(*(self._work(waiting, grades) for _ in range(_RUNS_AT_ONCE)))
        return grades

    async def _work(self, trials: Iterator[Trial], grades: list[Grade]) -> None:
        for trial in trials:
            if self.outcome.stopped:
                grades.append(grade(trial.truth, []))
                continue
            messages, trouble = await self._ask(trial)
            grades.append(graded := grade(trial.truth, messages))
            self.outcome.sent += 1
            self.advance(1)
            if graded.mistake:
                self.outcome.wrong.append(self._wrong(trial, graded, messages, trouble))

    async def _ask(self, trial: Trial) -> tuple[list[EventMessage], str | None]:
        """The graded daemon's messages, and what kept it from answering, if anything did."""
        for back_off_s in (0.0, *_BACK_OFF_S):
            if back_off_s:
                await asyncio.sleep(back_off_s)
                trial = self.outcome.drill.trial_named(trial.name)
            with self.link.run("drill") as run:
                try:
                    async for frames in paced(trial.source.chunks, trial.source.delivery, trial.rng):
                        await run.send(frames)
                    await run.end()
                except (DaemonSilent, BrokerError) as error:
                    self.outcome.stopped = str(error)
            if self.outcome.stopped or not run.shed:
                break
        trouble = self.outcome.stopped or (run.shed and f"the daemon dropped its frames: {run.shed}")
        return [message for message in run.messages if message.instance == self.outcome.instance], trouble

    def _wrong(self, trial: Trial, graded: Grade, messages: list[EventMessage], trouble: str | None) -> Wrong:
        first = graded_verdict(trial.truth, messages)
        return Wrong(
            str(graded.mistake),
            trial.step.name,
            trial.number,
            trial.source.description,
            trial.truth.story,
            graded.verdict,
            graded.p_unstable,
            trouble or (first.reason if first else "The daemon took the frames and found no fault."),
            f"{self.command} --replay {shlex.quote(trial.name)}",
        )
