"""The sentences that tell an operator what has been measured."""

import re
from collections.abc import Mapping, Sequence

from tsadaemon.detection.disturbance import Disturbance
from tsadaemon.detection.hazard import Hazard
from tsadaemon.detection.out_of_step import PoleSlip
from tsadaemon.grid.case import Case
from tsadaemon.words import joined, name_machines

_MOST_TOLD = 3  # disturbances in one sentence
_MOST_WITH_NAMES = 3  # buses in one list; a longer one is easier to read as numbers
_BRANCHES = re.compile(r"(?<![\w.-])(\d+)-(\d+)(:\w+)?(?![\w-]| \()")
_BUSES = re.compile(
    r"\b(machines?|units?|plants?|bus|buses) (\d+(?:, \d+)*(?: and \d+)?)(?![\w-]| more| \()", re.IGNORECASE
)


def with_bus_names(text: str, names: Mapping[int, str]) -> str:
    """`machine 38` becomes `machine 38 (ELM)`, and `line 26-29` becomes `line 26-29 (OAK to 29)`."""

    def branch(found: re.Match[str]) -> str:
        start, end = (names.get(int(number)) for number in found.group(1, 2))
        return found[0] + f" ({start or found[1]} to {end or found[2]})" * bool(start or end)

    def bus(found: re.Match[str]) -> str:
        return found[0] + (f" ({name})" if (name := names.get(int(found[0]))) else "")

    def buses(found: re.Match[str]) -> str:
        is_short = len(re.findall(r"\d+", found[2])) <= _MOST_WITH_NAMES
        return f"{found[1]} {re.sub(r'[0-9]+', bus, found[2])}" if is_short else found[0]

    return _BUSES.sub(buses, _BRANCHES.sub(branch, text)) if names else text


def hazard_sentence(hazard: Hazard, after: str = "") -> str:
    """`after` is what led to it, such as `after the loss of line 16-19`."""
    after = f" {after}" if after else ""
    where, hz = _place(hazard), f"{hazard.hz:.2f} Hz" if hazard.hz else None
    match hazard.kind:
        case "island":
            running = f", running at {hz}" if hz else ""
            return f"The grid has split{after}: there is an island at {where}{running}."
        case "oscillation":
            who = name_machines(hazard.buses) if hazard.buses else f"the angles at {where}"
            damping = 100 * (hazard.damping or 0)
            trend = (
                f"{max(damping, 0):.1f}% damping" if damping > -0.5 else f"{damping:.1f}% damping, growing"
            )
            return f"There is an oscillation of {who}: {hazard.amplitude_deg:.0f}° at {hz}, with {trend}."
        case "low-voltage":
            lowest = f", down to {hazard.v_pu:.2f} pu" if hazard.v_pu else ""
            return f"The voltage stays low at {where}{lowest}."
        case "frequency":
            return f"The frequency is out of its band at {where}{f': {hz}' * bool(hz)}."
        case "drift":
            verb = "are" if len(hazard.buses) > 1 else "is"
            who = name_machines(hazard.buses).capitalize()
            return f"{who} {verb} drifting away from the rest{after}, while the voltage there sinks."


def hazards_ended(hazards: Sequence[Hazard]) -> str:
    names = {
        "island": "the split",
        "oscillation": "the oscillation",
        "low-voltage": "the low voltage",
        "frequency": "the frequency excursion",
        "drift": "the drift",
    }
    verb = "have" if len(hazards) > 1 else "has"
    return f"{joined([names[hazard.kind] for hazard in hazards]).capitalize()} {verb} ended."


def slip_sentence(
    slip: PoleSlip, machines: Sequence[int], disturbances: Sequence[Disturbance], case: Case | None = None
) -> str:
    who = "Part of the grid has"
    if machines:
        who = f"{name_machines(list(machines)).capitalize()} {'have' if len(machines) > 1 else 'has'}"
    seen = f" at {slip.pmu}" if slip.pmu else ""
    return (
        f"{who} lost synchronism, {aftermath(disturbances, case)}: the slip is measured{seen}, not predicted."
    )


def sag_sentence(sag: Disturbance) -> str:
    lasting = f" for {(sag.clear_ns - sag.t_ns) / 1e6:.0f} ms" if sag.clear_ns else ", and has not recovered"
    return f"The voltage sagged to {sag.depth_pu:.2f} pu{lasting}; with no bundle, stability is not assessed."


def aftermath(disturbances: Sequence[Disturbance], case: Case | None = None) -> str:
    """What the grid has been left without, as a phrase like `after the loss of line 26-29`."""
    lost: dict[object, str] = {}
    closed = []
    for one in disturbances:
        if one.kind == "branch-open" and one.buses:
            lost[one.buses, one.circuit] = _branch_name(one, case)
        elif one.kind == "branch-close":
            verb = "reclosing" if lost.pop((one.buses, one.circuit), None) else "closing"
            closed.append(f"{verb} of {_branch_name(one, case)}")
        elif one.kind == "unit-trip" and one.buses:
            name = case.machine_names[one.element] if case and one.element is not None else one.buses[0]
            lost[name] = f"unit {name}"
        elif one.kind == "load-loss":
            mw = sum(each.mw or 0 for each in disturbances if each.kind == one.kind)
            lost["load"] = f"{mw:.0f} MW of load"
    if names := list(lost.values()):
        return f"after the loss of {joined(names, _MOST_TOLD)}"
    if closed:
        return f"after the {closed[-1]}"
    faults = [one for one in disturbances if one.kind == "fault"]
    return f"after the {fault_name(faults[-1])}" if faults else "with no fault before it"


def fault_name(fault: Disturbance) -> str:
    return ("fault", "fault at bus {}", "fault on {}-{}")[len(fault.buses)].format(*fault.buses)


def duration(seconds: float) -> str:
    return f"{round(seconds * 1e3, -1):.0f} ms" if seconds < 0.995 else f"{seconds:.1f} s"


def _branch_name(one: Disturbance, case: Case | None) -> str:
    if not case or one.element is None:
        return "line {}-{}".format(*one.buses)
    return (
        f"{'line' if case.branches[one.element].is_line else 'transformer'} {case.branch_name(one.element)}"
    )


def _place(hazard: Hazard) -> str:
    names = [str(name) for name in hazard.buses or hazard.pmus]
    text = joined(names)
    return f"bus{'es' * (len(names) > 1)} {text}" if hazard.buses else text
