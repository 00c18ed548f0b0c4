"""Turns a drill's settings for its faults into a condition to draw them under."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tsadaemon.errors import InputError
from tsadaemon.frames.degrade import Degradation
from tsadaemon.grading.conditions import Condition
from tsadaemon.grid.case import Case, buses_named
from tsadaemon.grid.graph import losable_lines
from tsadaemon.grid.loads import parse_load_mix
from tsadaemon.grid.scenarios import Ranges, Scenarios
from tsadaemon.grid.sequences import as_sequence
from tsadaemon.grid.switching import BOLTED_PU
from tsadaemon_replay.drill.plan import Level, listed
from tsadaemon_replay.knobs import Knob

FAULT_KNOBS = {
    "duration": Knob("time", "fault duration", least=0.01, most=2),
    "position": Knob("share", "position along the line"),
    "reactance": Knob("number", "fault reactance, pu", most=10),
    "load_level": Knob("share", "load level", least=0.05, most=3),
    "dispatch_scatter": Knob("share", "scatter of the machines' shares", most=0.9),
    "lines_out": Knob("whole", "lines already out", most=20),
    "machine_offline": Knob("switch", "one machine offline"),
    "parameter_error": Knob("share", "error of the machines' parameters (σ)", most=0.3),
}
# The settings that are names, each with its label.
FAULT_NAMES = {
    "line": "faulted line",
    "outage": "line out",
    "sequence": "sequence",
    "loads": "load model, Z:I:P",
}
# These are graded by their first verdict, and other sequences by the verdict after the last switching.
_ONE_WINDOW = ("line-fault", "ends-apart", "bus-fault")


def condition_of(
    settings: Mapping[str, Level], degradation: Degradation, case: Case, base: Ranges
) -> Condition:
    changes: dict[str, Any] = {}
    for name in settings.keys() & FAULT_KNOBS.keys():
        changes |= _range_changes(name, settings[name])
    if "outage" in settings:
        changes["outages"] = tuple(map(str, listed(settings["outage"])))
    if "loads" in settings:
        changes["load_mixes"] = tuple(parse_load_mix(str(mix)) for mix in listed(settings["loads"]))
    lines = np.array([case.find_branch(str(name)) for name in listed(settings.get("line", []))], np.int64)
    if "line" in settings:
        if not len(lines):
            raise InputError("line names no line: leave it out to draw from all of them")
        if changes.get("lines_out"):
            raise InputError(
                "`line` and `lines_out` cannot go together: name the lines that are out in `outage`"
            )
        changes["outage_share"] = 0
    ranges = replace(base, **changes)
    losable = losable_lines(case, frozenset(map(case.find_branch, ranges.outages)))
    for line in np.setdiff1d(lines, losable):
        raise InputError(f"{case.branch_name(line)} is not a line in service whose loss leaves one grid")
    sequence = str(settings.get("sequence", _ONE_WINDOW[0]))
    if sequence == "never-clears":
        raise InputError("a drill grades the verdict after the last switching, so its faults must clear")
    # `position` runs from the bus that is named first.
    named = [buses_named(str(name))[0] for name in listed(settings.get("line", []))]
    backwards = case.bus_numbers[case.ends[lines, 0]] != named

    def rework(case: Case, s: Scenarios, rng: np.random.Generator) -> Scenarios:
        if len(lines):
            turn = np.arange(len(s)) % len(lines)
            position = np.where(backwards[turn], 1 - s.position, s.position)
            s = s.faulted(case, lines[turn], position, s.x_fault, s.start_s, s.clear_s)
        return as_sequence(case, s, sequence, rng)

    return Condition(
        "",
        "",
        ranges=lambda _: ranges,
        degradation=lambda _: degradation,
        rework=rework,
        standing=sequence not in _ONE_WINDOW,
    )


def _range_changes(name: str, level: Level) -> dict[str, Any]:
    values = [FAULT_KNOBS[name].read(name, setting) for setting in listed(level)]
    spans = name in ("duration", "position", "reactance", "load_level")
    if not 1 <= len(values) <= 1 + spans or values[0] > values[-1]:
        raise InputError(f"{name} takes one value{', or [lowest, highest]' * spans}")
    low, high = values[0], values[-1]
    changes: dict[str, dict[str, Any]] = {
        "duration": {"duration_s": (low, high)},
        "position": {"position": (low, high)},
        "reactance": {"bolted_share": 0, "x_fault": (max(low, BOLTED_PU), max(high, BOLTED_PU))},
        "load_level": {"load_level": (low, high)},
        "dispatch_scatter": {"dispatch_scatter": low},
        "lines_out": {"outage_share": 1, "lines_out": int(low)},
        "machine_offline": {"offline_share": low},
        "parameter_error": {"parameter_error": low},
    }
    return changes[name]
