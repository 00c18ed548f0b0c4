"""The sentences that tell an operator what to expect."""

from collections.abc import Sequence

from tsadaemon.detection.disturbance import Disturbance
from tsadaemon.grid.case import Case
from tsadaemon.words import MOST_NAMED, listed, name_machines


def aftermath(case: Case, disturbances: Sequence[Disturbance]) -> str:
    """What the grid has been left without, as a phrase like `after the loss of line 26-29`."""
    if any(one.is_on for one in disturbances):
        return "even if the fault is cleared now"
    lost: dict[tuple[str, int | None], str] = {}
    closed = []
    for one in disturbances:
        if one.kind == "branch-open" and one.element is not None:
            lost["branch", one.element] = _name_branch(case, one.element)
        elif one.kind == "branch-close" and one.element is not None:
            verb = "reclosing" if lost.pop(("branch", one.element), None) else "closing"
            closed.append(f"{verb} of {_name_branch(case, one.element)}")
        elif one.kind == "unit-trip" and one.element is not None:
            lost["unit", one.element] = f"unit {case.machine_names[one.element]}"
        elif one.kind == "load-loss":
            lost["load", None] = (
                f"{sum(each.mw or 0 for each in disturbances if each.kind == one.kind):.0f} MW of load"
            )
    if lost:
        *others, last = lost.values()
        names = (
            listed([*others, last])
            if len(others) >= MOST_NAMED
            else " and ".join(filter(None, [", ".join(others), last]))
        )
        return f"after the loss of {names}"
    return f"after the {closed[-1]}" if closed else "after a fault that tripped no line"


def cannot_assess(disturbances: Sequence[Disturbance], why: str) -> str:
    subject = "fault" if any(one.kind == "fault" for one in disturbances) else "disturbance"
    return f"The {subject} cannot be assessed: {why}."


def _name_branch(case: Case, branch: int) -> str:
    return f"{'line' if case.branches[branch].is_line else 'transformer'} {case.branch_name(branch)}"


def will_slip(ahead: list[int], behind: list[int], in_s: float, after: str) -> str:
    if len(ahead) > MOST_NAMED >= len(behind):
        who = f"The other machines will slip against {name_machines(behind)}"
    else:
        who = f"{name_machines(ahead).capitalize()} will slip"
    if in_s < 0.005:
        return f"{who} at once, {after}."
    delay = f"{round(in_s * 1e3, -1):.0f} ms" if in_s < 0.995 else f"{in_s:.1f} s"
    return f"{who} in about {delay}, {after}."


def will_hold(peak_deg: float, after: str) -> str:
    return f"The machines will stay in step {after}, with a peak spread of about {peak_deg:.0f}°."
