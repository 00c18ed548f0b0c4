"""A drill's outcome: for the terminal, as JSON, and as a page."""

import html
from datetime import UTC, datetime

import msgspec

from tsadaemon.grading.page import GREY, RED, Json, chart, line, render
from tsadaemon.grading.report import share_series
from tsadaemon.grading.table import COLUMNS, print_results
from tsadaemon.words import printable
from tsadaemon_replay.drill.plan import Sweep
from tsadaemon_replay.drill.runner import Outcome, Wrong
from tsadaemon_replay.drill.steps import LABELS, Step
from tsadaemon_replay.knobs import spelt, spelt_value

_WORST_FIRST = ("missed", "no answer", "false alarm", "extra event", "unassessable", "leant the wrong way")
_ALWAYS_SHOWN = (
    "events",
    "unstable",
    "accuracy",
    "ensemble",
    "missed",
    "false_alarms",
    "undecided",
    "spurious",
)


def print_text(outcome: Outcome) -> None:
    for wrong in _worst_first(outcome):
        said = f"Said {wrong.verdict}: " if wrong.verdict else ""
        print(printable(f"{wrong.mistake.capitalize()}: {wrong.fault}; {wrong.truth}."))
        print(f"    {said}{printable(wrong.reason)}\n    {wrong.command}\n")
    results = list(outcome.results.values())
    marked = {key for result in results for key in msgspec.to_builtins(result.marks)}
    print_results("step", results, [column for column in COLUMNS if column.key in {*_ALWAYS_SHOWN, *marked}])
    print("\n{}: {}".format(*_conclusion(outcome)))


def print_json(outcome: Outcome) -> None:
    steps = [
        {
            "step": step.name,
            "settings": step.settings,
            **msgspec.to_builtins(result.summary),
            "unmet": result.unmet,
        }
        for step, result in outcome.results.items()
    ]
    whole = {
        "title": outcome.drill.plan.title,
        "passed": outcome.passed,
        "stopped": outcome.stopped,
        "faults": outcome.drill.total,
        "seconds": round(outcome.seconds, 1),
        "instance": outcome.instance,
        "bundle": outcome.daemons_bundle,
        "steps": steps,
        "wrong": _worst_first(outcome),
    }
    print(msgspec.json.encode(whole).decode())


def html_report(outcome: Outcome) -> str:
    drill = outcome.drill
    facts = {
        "Finished": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        "Broker": outcome.broker_url,
        **({"Instance": outcome.instance} if outcome.instance else {}),
        "The daemon's bundle": outcome.daemons_bundle or "none",
        "Faults sent": f"{outcome.sent:,}",
        "Took": f"{outcome.seconds:.0f} s",
        "Seed": drill.plan.seed,
    }
    charts = []
    for baseline in (step for step in drill.steps if not step.sweep):
        for sweep in drill.plan.sweeps:
            steps = [
                step for step in drill.steps if step.sweep is sweep and step.recorded == baseline.recorded
            ]
            if steps:
                beside = f", with {spelt(sweep.beside)}" if sweep.beside else ""
                caption = f"{sweep.vary}{beside}{', on the recorded events' * baseline.recorded}"
                charts.append((_sweep_chart(outcome, sweep, baseline, steps), caption))
    return render(
        "drill.html",
        __package__,
        title=drill.plan.title,
        passed=outcome.passed,
        conclusion=_conclusion(outcome),
        facts=facts,
        charts=charts,
        results=list(outcome.results.values()),
        columns=COLUMNS,
        marks=drill.plan.marks.in_words(),
        wrong=_worst_first(outcome),
    )


def _sweep_chart(outcome: Outcome, sweep: Sweep, baseline: Step, steps: list[Step]) -> Json:
    results = [outcome.results[step] for step in (baseline, *steps)]
    places = list(range(len(results)))
    series = [
        share_series(results, places, column, mode="lines+markers")
        for column in ("accuracy", "ensemble", "decided")
    ]
    mark = {"color": GREY, "dash": "dot", "width": 1, "shape": "hvh"}
    series.append(line("least accuracy", places, [result.marks.accuracy for result in results], line=mark))
    if failed := [place for place in places if results[place].unmet]:
        cross = {"symbol": "x", "size": 12, "color": RED}
        accuracy = [results[place].summary.accuracy for place in failed]
        series.append(line("failed", failed, accuracy, mode="markers", marker=cross))
    ticks = ["baseline", *(html.escape(spelt_value(level)) for level in sweep.levels)]
    return chart(series, LABELS[sweep.vary], "% of faults", xaxis={"tickvals": places, "ticktext": ticks})


def _conclusion(outcome: Outcome) -> tuple[str, str]:
    total, steps = outcome.drill.total, len(outcome.results)
    if outcome.stopped:
        return "Failed", f"{outcome.stopped}. The {total - outcome.sent:,} faults not sent count as wrong."
    failed = sum(bool(result.unmet) for result in outcome.results.values())
    marks = f"{failed} of {steps} steps fell short of a mark" if failed else "every step met its marks"
    wrong = f"{len(outcome.wrong):,} of {total:,} answers were wrong"
    return "Passed" if outcome.passed else "Failed", f"{marks}; {wrong}."


def _worst_first(outcome: Outcome) -> list[Wrong]:
    order = {step.name: place for place, step in enumerate(outcome.drill.steps)}
    return sorted(outcome.wrong, key=lambda w: (_WORST_FIRST.index(w.mistake), order[w.step], w.number))
