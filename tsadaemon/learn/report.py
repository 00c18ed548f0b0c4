"""A bundle's report: whether it is fit to use with its PMUs, and the grades that say so."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import msgspec

from tsadaemon.assess.bundle import REPORT, Bundle
from tsadaemon.grading.conditions import conditions_named
from tsadaemon.grading.evaluate import evaluate
from tsadaemon.grading.summary import Marks
from tsadaemon.grading.table import COLUMNS, Result, markdown_table
from tsadaemon.grid.scenarios import Ranges
from tsadaemon.learn.budget import FEWEST_GRADED, Progress
from tsadaemon.learn.importance_sampling import ImportanceSampler
from tsadaemon.learn.observability import Observability, observability_of
from tsadaemon.learn.ranges import LEAST_DIP, near_limit
from tsadaemon.words import listed

TEXT = "report.md"
_FIT = Marks(accuracy=99, missed=0, false_alarms=1, undecided=10)
_FIT_DEGRADED = Marks(accuracy=97, missed=0, false_alarms=1, undecided=20)
_DEGRADED_SHARE = 0.2  # of the clean faults' number, in each other condition
_NEAR_LIMIT, _NEAR_LIMIT_SHARE = "near-limit", 0.5
_SHOWN = ("events", "unstable", "accuracy", "ensemble", "missed", "false_alarms", "undecided")
_LISTED = 12


class AccuracyChange(msgspec.Struct, frozen=True):
    """The networks' accuracy in percent, on the same fresh faults, around an adaptation."""

    conditions: str
    faults: int
    before: float
    after: float


@dataclass(frozen=True)
class Report:
    bundle: Bundle
    faults_simulated: int
    results: list[Result]  # the first is the clean condition
    observability: Observability
    changes: Sequence[AccuracyChange]

    @classmethod
    def graded(
        cls,
        bundle: Bundle,
        sampler: ImportanceSampler | None,
        simulated: int,
        count: int,
        progress: Progress,
        changes: Sequence[AccuracyChange] = (),
    ) -> "Report":
        """From `count` clean faults through the daemon's pipeline, and fewer in each other condition.

        With a `sampler`, random faults are hardly ever unstable, so more are drawn near the limit.
        """
        possible = conditions_named(["standard"], bundle.placement, bundle.ranges[0])
        names = [condition.name for condition in possible]
        fewer, seed = round(_DEGRADED_SHARE * count), bundle.manifest.seed
        close = round(_NEAR_LIMIT_SHARE * count) if sampler else 0
        with progress("Grading", count + close + fewer * len(names[1:])) as advance:
            results = [*evaluate(bundle, fewer, seed, names, first_count=count, advance=advance)]
            if sampler:
                ranges = (near_limit(bundle.case, bundle.ranges[0], sampler), *bundle.ranges)
                (result,) = evaluate(replace(bundle, ranges=ranges), close, seed, ["clean"], advance=advance)
                description = "long bolted faults on the weakest lines"
                results.insert(1, Result(_NEAR_LIMIT, description, result.summary, _FIT_DEGRADED))
        return cls(
            bundle, simulated, results, observability_of(bundle.placement, bundle.ranges[0], sampler), changes
        )

    @property
    def objections(self) -> list[str]:
        clean = self.results[0].summary
        too_few = [f"{clean.events} faults are too few to grade it"] * (clean.events < FEWEST_GRADED)
        missed = [
            f"it missed {result.summary.missed} of {result.summary.unstable} instabilities near the limit"
            for result in self.results
            if result.name == _NEAR_LIMIT and result.summary.missed
        ]
        return [*_FIT.unmet(clean).values(), *missed, *too_few]

    @property
    def weaknesses(self) -> list[str]:
        found = {
            f"`{result.name}` ({result.description})": _FIT_DEGRADED.unmet(result.summary)
            for result in self.results[1:]
        }
        return [
            f"{description}: {'; '.join(unmet.values())}" for description, unmet in found.items() if unmet
        ]

    def write(self) -> None:
        facts = {
            "bundle": self.bundle.label,
            "fit_to_use": not self.objections,
            "objections": self.objections,
            "weaknesses": self.weaknesses,
            "simplified": dict(self.bundle.case.simplified),
            "simplified_share": self.bundle.case.simplified_share,
            "faults_simulated": self.faults_simulated,
            "sight": self.observability,
            "adaptation": self.changes,
            "conditions": [result.as_json() for result in self.results],
        }
        (self.bundle.folder / REPORT).write_bytes(msgspec.json.encode(facts) + b"\n")
        (self.bundle.folder / TEXT).write_text(self.text(), "utf-8")

    def text(self) -> str:
        parts = [f"# {self.bundle.label}", *self._finding(), *self._adaptation(), *self._grades()]
        return "\n\n".join([*parts, *self._pmus(), *self._grid()]) + "\n"

    def _finding(self) -> Iterable[str]:
        clean, pmus = self.results[0].summary, len(self.bundle.placement.buses)
        these = f"these {pmus} PMUs" if pmus > 1 else "this PMU"
        if self.objections:
            why = "; ".join(self.objections)
            more = "Add PMUs as suggested below, or train" if self.observability.suggestions else "Train"
            yield f"**Not fit to use with {these}**: {why}. {more} with more `--events`."
        else:
            low, high = clean.intervals["accuracy"]
            yield (
                f"**Fit to use with {these}**: right on {clean.accuracy}% of {clean.events:,} fresh faults "
                f"(95% interval {low:.2f} to {high:.2f}), and no instability was missed."
            )
        if unfaulted := self.bundle.ranges[0].unfaulted:
            yield (
                f"**{len(unfaulted)} lines are neither trained for nor graded**: a fault there may dip no "
                f"voltage by {LEAST_DIP:.0%}, and can go undetected. Check that they are only equivalents "
                f"of a reduced grid: {_some(unfaulted)}."
            )
        if self.weaknesses:
            yield "Do not rely on it in these conditions:"
            yield "\n".join(f"- {weakness}" for weakness in self.weaknesses)

    def _adaptation(self) -> Iterable[str]:
        if self.changes:
            yield f"## The networks alone, before and after adapting {self.bundle.manifest.adapted_from}"
            rows = [
                (c.conditions, f"{c.faults:,}", f"{c.before:.2f}", f"{c.after:.2f}") for c in self.changes
            ]
            yield markdown_table(["conditions", "faults", "before %", "after %"], rows)

    def _grades(self) -> Iterable[str]:
        columns = [column for column in COLUMNS if column.key in _SHOWN]
        yield "## Fresh simulated faults, through the daemon's pipeline"
        rows = [
            [result.name, *(column.text(result.summary) for column in columns)] for result in self.results
        ]
        yield markdown_table(["condition", *(column.heading for column in columns)], rows)

    def _pmus(self) -> Iterable[str]:
        seen = self.observability
        yield "## PMUs"
        if not (seen.unseen_machines or seen.unseen_lines):
            yield "Every machine and line is observable. Another PMU would only add redundancy."
            return
        machines = f"the machines at {_some(seen.unseen_machines)}" if seen.unseen_machines else "no machine"
        yield f"Not observable: {machines}; {seen.unseen_lines} of the lines."
        if seen.suggestions:
            yield f"One more PMU would help most at **bus {seen.suggestions[0].bus}**."
            rows = [
                (s.bus, _some(s.machines), f"{s.instabilities:g}%", _some(s.lines)) for s in seen.suggestions
            ]
            yield markdown_table(["bus", "shows machines at", "which separate in", "shows lines"], rows)

    def _grid(self) -> Iterable[str]:
        bundle, case = self.bundle, self.bundle.case
        yield "## Grid and training"
        simplified = ", ".join(f"{model}={other}" for model, other in case.simplified.items())
        inverters = "" if case.has_rotor.all() else f", {(~case.has_rotor).sum()} inverter plants"
        facts = [
            f"{case.name}: {len(case.bus_numbers)} buses, {case.has_rotor.sum()} machines{inverters}",
            f"Simplified: {simplified}, which affects {case.simplified_share:.1%} of the generation"
            if simplified
            else "No model was simplified",
            f"Window: {bundle.window_s * 1e3:g} ms after clearing, at {bundle.rate_fps:g} frames a second",
            f"{self.faults_simulated:,} faults simulated, with seed {bundle.manifest.seed}",
            *(f"Trained for {described(ranges)}" for ranges in bundle.ranges),
        ]
        yield "\n".join(f"- {fact}." for fact in facts)


def described(ranges: Ranges) -> str:
    (low, high), (shortest_s, longest_s) = ranges.load_level, ranges.duration_s
    commitment = ", plants committed to match" * ranges.commitment
    outages = f", {' and '.join(ranges.outages)} out" if ranges.outages else ""
    faults = f"faults of {shortest_s * 1e3:g} to {longest_s * 1e3:g} ms"
    return f"load at {low:.0%} to {high:.0%}{commitment}{outages}, {faults}"


def _some(items: Sequence[object]) -> str:
    return listed(items, _LISTED) or "–"
