"""A drill's steps, and the faults that each one sends."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.message import time_ns
from tsadaemon.errors import InputError
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.grading.summary import Marks
from tsadaemon.grading.trials import Purpose, trials
from tsadaemon.grading.truth import Truth
from tsadaemon_replay.degradations import degradations_of
from tsadaemon_replay.drill.faults import FAULT_KNOBS, FAULT_NAMES, condition_of
from tsadaemon_replay.drill.plan import Level, Plan, Sweep
from tsadaemon_replay.knobs import DATA_KNOBS, Knob, Setting, refuse_unknown, spelt, spelt_value
from tsadaemon_replay.source import Source, recorded

LABELS = {name: knob.label for name, knob in (DATA_KNOBS | FAULT_KNOBS).items()} | FAULT_NAMES
_COUNT = Knob("whole", "", most=1_000_000, least=1)


@dataclass(frozen=True, eq=False)
class Step:
    name: str
    settings: Mapping[str, Level]
    marks: Marks
    count: int
    recorded: bool  # of the plan's recordings, and not of simulated faults
    sweep: Sweep | None = None  # None for a baseline

    @property
    def data_settings(self) -> dict[str, Setting]:
        """The degradations. None takes a list, so a list is turned into text that `Knob.read` refuses."""
        chosen = {name: level for name, level in self.settings.items() if name in DATA_KNOBS}
        return {name: str(level) if isinstance(level, list) else level for name, level in chosen.items()}


@dataclass(frozen=True)
class Trial:
    step: Step
    number: int  # from 1
    source: Source
    truth: Truth
    rng: np.random.Generator  # for the delivery

    @property
    def name(self) -> str:
        return f"{self.step.name}/{self.number}"


class Drill:
    def __init__(self, plan: Plan, bundle: Bundle, channel_map: ChannelMap) -> None:
        self.plan, self.bundle, self._channel_map = plan, bundle, channel_map
        self.steps: list[Step] = []
        for sweep in plan.sweeps:
            for name in (sweep.vary, *sweep.beside):
                refuse_unknown(name, LABELS, "a sweep")
            if plan.faults is None and not _changes_only_data(sweep):
                raise InputError(f"the sweep of {sweep.vary} needs simulated faults: add a [faults] table")
        if plan.faults is not None:
            common = dict(plan.faults)
            count = int(_COUNT.read("count", spelt_value(common.pop("count"))))
            for name in common:
                refuse_unknown(name, ["count", *LABELS], "[faults]")
            self._add_steps(Step("baseline", common, plan.marks, count, False), plan.sweeps)
        if plan.recordings:
            baseline = Step("recorded", {}, plan.marks, len(plan.recordings), True)
            self._add_steps(baseline, list(filter(_changes_only_data, plan.sweeps)))
        self.total = sum(step.count for step in self.steps)

    def check(self) -> None:
        """Refuse now what would otherwise stop the drill midway."""
        for step in self.steps:
            for _ in self.trials(step, count=step.count if step.recorded and not step.sweep else 1):
                pass

    def trials(self, step: Step, first: int = 0, count: int | None = None) -> Iterator[Trial]:
        numbers = range(first, first + (count or step.count))
        return self._recorded(step, numbers) if step.recorded else self._simulated(step, numbers)

    def trial_named(self, name: str) -> Trial:
        steps = {step.name: step for step in self.steps}
        step_name, _, number = name.rpartition("/")
        if step_name not in steps:
            raise InputError(f"--replay takes STEP/FAULT, like baseline/17; the steps are {'; '.join(steps)}")
        step = steps[step_name]
        # A simulated fault is the same whatever the count, which may have been overridden.
        numbers = replace(_COUNT, most=step.count) if step.recorded else _COUNT
        return next(self.trials(step, int(numbers.read("the fault's number", number)) - 1, 1))

    def _add_steps(self, baseline: Step, sweeps: list[Sweep]) -> None:
        self.steps.append(baseline)
        for sweep in sweeps:
            for level in sweep.levels:
                own = {sweep.vary: level} | {n: v for n, v in sweep.beside.items() if n != sweep.vary}
                name = "recorded," * baseline.recorded + spelt(own)
                if any(step.name == name for step in self.steps):
                    raise InputError(f"the drill has the step {name} twice")
                settings, marks = {**baseline.settings, **own}, baseline.marks.overridden(sweep.marks)
                self.steps.append(replace(baseline, name=name, settings=settings, marks=marks, sweep=sweep))

    def _simulated(self, step: Step, numbers: range) -> Iterator[Trial]:
        bundle, seed = self.bundle, self.plan.seed
        degradation, delivery = degradations_of(step.data_settings, len(bundle.placement.buses))
        condition = condition_of(step.settings, degradation, bundle.case, bundle.ranges[0])
        faults = trials(bundle, condition, len(numbers), seed, Purpose.DRILL, first=numbers.start)
        for number, (truth, recording) in zip(numbers, faults, strict=True):
            source = Source(_describe(truth), iter([recording]), bundle.case.nominal_hz, truth, delivery)
            yield Trial(step, number + 1, source, truth, np.random.default_rng([seed, number]))

    def _recorded(self, step: Step, numbers: range) -> Iterator[Trial]:
        for number in numbers:
            event, rng = self.plan.recordings[number], np.random.default_rng([self.plan.seed, number])
            a, _, b = (event.line or "").partition("-")
            clear_ns = time_ns(event.clear_time.isoformat()) if event.clear_time else None
            truth = Truth(event.unstable, clear_ns=clear_ns, line=(int(a), int(b)) if event.line else None)
            source = recorded(event.paths, self._channel_map)
            source = replace(source, truth=truth).degraded(step.data_settings, rng)
            yield Trial(step, number + 1, source, truth, rng)


def _changes_only_data(sweep: Sweep) -> bool:
    return {sweep.vary, *sweep.beside} <= DATA_KNOBS.keys()


def _describe(truth: Truth) -> str:
    if truth.fault_ns is None:
        return "line {}-{} opening".format(*truth.line) if truth.line else "a step in load"
    duration_ms = ((truth.clear_ns or 0) - (truth.fault_ns or 0)) / 1e6
    where = "on line {}-{}".format(*truth.line) if truth.line else "at a bus"
    return f"a {duration_ms:.0f} ms fault {where}"
