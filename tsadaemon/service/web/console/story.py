"""An event's revisions as one story, with every time in seconds from its first disturbance."""

from collections.abc import Sequence
from itertools import groupby

import msgspec

from tsadaemon.assess.message import DisturbanceEntry, EventMessage, time_ns
from tsadaemon.frames.recording import NS
from tsadaemon.service.web.console.traces import Json

Revisions = Sequence[EventMessage]

_RANK = {None: 0, "warning": 1, "critical": 2}


def origin_of(revisions: Revisions) -> str:
    """A later revision may have corrected the first disturbance's time."""
    last = revisions[-1]
    origin = last.start_time if last.disturbances or last.fault_time else revisions[0].start_time
    assert origin
    return origin


def decisive(revisions: Revisions) -> EventMessage:
    """The revision that raised the event's worst alarm; with no alarm, its last verdict."""
    worst = max(revisions, key=lambda one: _RANK[one.severity])
    return worst if worst.severity else scored_in(revisions, revisions[-1])


def scored_in(revisions: Revisions, message: EventMessage) -> EventMessage:
    """The revision that made these scores. One that tells of an outcome or a hazard only repeats them."""
    return next(
        one for one in revisions if (one.scores, one.window_end) == (message.scores, message.window_end)
    )


def why_no_score(revisions: Revisions) -> str | None:
    """What the decisive revision rests on, or None if that is the networks' score."""
    message = decisive(revisions)
    is_fresh = scored_in(revisions, message) is message
    by_verdict = (
        "critical" if message.verdict == "unstable" else None if message.verdict == "stable" else "warning"
    )
    if message.hazards and (message.severity != by_verdict or not message.disturbances):
        return "A measured hazard raised this alarm, and no score."
    if is_fresh and message.scores.ensemble is not None:
        return None
    if message.outcome == "slipped":
        return "The measured slip raised this alarm, and no score."
    if is_fresh and message.scores.lookahead is not None:
        return "The physical look-ahead decided alone: the networks gave no score in this revision."
    if message.verdict == "unstable" and not message.clear_time and message.slip_time:
        return "The physical look-ahead decided alone, as if the fault had cleared just then."
    return "The networks gave no score in this revision."


def story_of(revisions: Revisions) -> Json:
    origin, last, deciding = origin_of(revisions), revisions[-1], decisive(revisions)

    def seconds(time: str | None) -> float | None:
        return round((time_ns(time) - time_ns(origin)) / NS, 4) if time else None

    times_s = [seconds(time) for time in _times(revisions)]
    foreseen = [one for one in (deciding, *reversed(revisions)) if one.slip_time and one.outcome != "slipped"]
    return {
        "origin": origin,
        "disturbances": [
            msgspec.to_builtins(one) | {"t_s": seconds(one.time), "clear_s": seconds(one.clear_time)}
            for one in _disturbances(revisions)
        ],
        "revisions": [
            {
                "t_s": t_s,
                "slip_s": seconds(one.slip_time),
                "window_end_s": seconds(one.window_end),
                "scored_in": scored_in(revisions, one).revision,
            }
            for one, t_s in zip(revisions, times_s, strict=True)
        ],
        "hazards": _hazards(revisions, times_s),
        "decisive": deciding.revision,
        "why_no_score": why_no_score(revisions),
        "predicted_slip_s": seconds(foreseen[0].slip_time) if foreseen else None,
        "measured_slip_s": seconds(last.slip_time) if last.outcome == "slipped" else None,
    }


def _times(revisions: Revisions) -> list[str | None]:
    """Release 0.1.0 stored no `as_of`. It can be inferred for a window's first verdict, and for a slip."""
    times, windows = [], set()
    for one in revisions:
        known = (
            one.slip_time if one.outcome == "slipped" else one.window_end not in windows and one.window_end
        )
        times.append(one.as_of or known or None)
        windows.add(one.window_end)
    return times


def _disturbances(revisions: Revisions) -> list[DisturbanceEntry]:
    """Release 0.1.0 kept only the first fault's start, and in each revision the latest clearing and line."""
    last = revisions[-1]
    if last.as_of or not last.fault_time:
        return last.disturbances
    clearings: dict[str | None, EventMessage] = {}
    for one in revisions:
        if one.clear_time or clearings:  # a fault that was still on is the one that clears next
            clearings.pop(None, None)
        if one.line or one.clear_time not in clearings:
            clearings[one.clear_time] = one
    found: list[DisturbanceEntry] = []
    for clear_time, one in clearings.items():
        start, buses = "" if found else last.fault_time, list(one.line or ())
        found.append(DisturbanceEntry("fault", start, buses, one.circuit, clear_time))
        if clear_time and buses:
            found.append(DisturbanceEntry("branch-open", clear_time, buses, one.circuit))
    return found


def _hazards(revisions: Revisions, times_s: Sequence[float | None]) -> list[Json]:
    """Each from the revision that raised it to the one that ended it, if any did."""
    spans = []
    for kind in dict.fromkeys(hazard.kind for one in revisions for hazard in one.hazards):
        stands = [any(hazard.kind == kind for hazard in one.hazards) for one in revisions]
        for is_standing, run in groupby(range(len(revisions)), stands.__getitem__):
            if is_standing:
                indexes = list(run)
                until_s = [*times_s, None][indexes[-1] + 1]
                spans.append({"kind": kind, "from_s": times_s[indexes[0]], "until_s": until_s})
    return spans
