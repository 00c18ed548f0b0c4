"""The sentences that tell an operator what to expect."""

from tsadaemon.grid.case import Case
from tsadaemon.words import MOST_NAMED, name_machines


def aftermath(case: Case, tripped: int | None, still_on: bool) -> str:
    if still_on:
        return "even if the fault is cleared now"
    if tripped is None:
        return "after a fault that tripped no line"
    kind = "line" if case.branches[tripped].is_line else "transformer"
    return f"after the loss of {kind} {case.branch_name(tripped)}"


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
