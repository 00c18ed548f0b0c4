"""Many events' scores as one scorecard, which names the plants whose files look wrong.

One event may mislead, and a plant may have been mended since. So a finding stands when it was made in more
than half of the plant's latest events that could have shown it.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median
from typing import get_args

import msgspec

from tsadaemon.assess.message import Outcome, Verdict
from tsadaemon.grading.event_score import EventScore, PlantScore
from tsadaemon.stability.validation import Finding

LATEST = 5
# A finding that explains others comes first, and hides them.
_EXPLAINS: dict[Finding, tuple[Finding, ...]] = {"inverter": get_args(Finding), "regulator": ("stabiliser",)}


class Suspicion(msgspec.Struct, frozen=True):
    plant: str
    finding: Finding
    events: list[str]  # the ids of those that showed it
    of: int
    text: str


class PlantRow(msgspec.Struct, frozen=True):
    """The figures are medians over the events that moved it enough to test it."""

    plant: str
    events: int
    swing_deg: float | None
    swing_error_deg: float | None
    playback_error_percent: float | None
    findings: dict[Finding, int]  # in all its events
    suspect: bool


class EventRow(msgspec.Struct, frozen=True):
    id: str
    time: str | None
    verdict: Verdict | None
    outcome: Outcome | None
    swing_deg: float | None  # the widest plant's
    swing_error_deg: float | None  # the worst plant's
    remarks: str


class Scorecard(msgspec.Struct, frozen=True):
    bundles: list[str]  # whose files the plants were held to
    summary: list[str]
    verdicts: dict[str, int]  # against the events' outcomes
    suspicions: list[Suspicion]
    plants: list[PlantRow]
    events: list[EventRow]  # newest first


def scorecard_of(scores: Sequence[EventScore]) -> Scorecard:
    """`scores` are oldest first."""
    by_plant: defaultdict[str, list[tuple[str, PlantScore]]] = defaultdict(list)
    for score in scores:
        for one in score.plants:
            by_plant[one.plant].append((score.id, one))
    names = sorted(by_plant, key=lambda name: (int(name.partition(":")[0]), name))
    suspicions = [one for name in names for one in _suspicions(by_plant[name])]
    suspects = {one.plant for one in suspicions}
    plants = [_plant_row(name, [one for _, one in by_plant[name]], name in suspects) for name in names]
    verdicts = Counter(_judged(score) for score in scores if score.outcome in ("slipped", "held"))
    events = [_event_row(score) for score in reversed(scores)]
    return Scorecard(
        list(dict.fromkeys(score.bundle for score in scores)),
        _summary(scores, verdicts, plants, events),
        {name: verdicts[name] for name in ("right", "missed", "false_alarms", "undecided")},
        suspicions,
        plants,
        events,
    )


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _judged(score: EventScore) -> str:
    slipped = score.outcome == "slipped"
    if score.verdict == "stable":
        return "missed" if slipped else "right"
    if score.verdict == "unstable":
        return "right" if slipped else "false_alarms"
    return "missed" if slipped and not score.verdict else "undecided"


def _summary(
    scores: Sequence[EventScore], verdicts: Counter[str], plants: list[PlantRow], events: list[EventRow]
) -> list[str]:
    lines = []
    if verdicts:
        lines.append(
            f"The verdict was right in {verdicts['right']:,} of {_counted(verdicts.total(), 'event')} with a "
            f"known outcome: {verdicts['missed']} missed, "
            f"{_counted(verdicts['false_alarms'], 'false alarm')}, {verdicts['undecided']} undecided."
        )
    if swung := [row for row in events if row.swing_deg is not None]:
        error_deg, swing_deg = _median(swung, "swing_error_deg"), _median(swung, "swing_deg")
        lines.append(
            f"The predicted swing was out by {error_deg:.1f}° at the worst plant, where the widest swing was "
            f"{swing_deg:.0f}° (medians of {_counted(len(swung), 'event')})."
        )
    tested, suspects = sum(row.events > 0 for row in plants), sum(row.suspect for row in plants)
    if tested:
        found = f"the files of {suspects} look wrong" if suspects else "none is suspect"
        lines.append(f"{_counted(tested, 'plant')} moved enough to be tested, and {found}.")
    elif scores:
        lines.append("No plant has been tested.")
    skipped = Counter(score.skipped for score in scores if score.skipped)
    lines += [f"{_counted(count, 'event')} tested no plant: {why}." for why, count in skipped.items()]
    others = Counter(score.predicted_by for score in scores if score.predicted_by not in (None, score.bundle))
    lines += [
        f"The predictions of {_counted(count, 'event')} came from {by}." for by, count in others.items()
    ]
    return lines or ["No event has been scored yet."]


def _suspicions(history: list[tuple[str, PlantScore]]) -> list[Suspicion]:
    found: list[Suspicion] = []
    for finding in "inverter", "misfit", "regulator", "stabiliser", "inertia":
        if any(finding in _EXPLAINS.get(one.finding, ()) for one in found):
            continue
        telling = [(event, one) for event, one in history if finding in one.tested]
        latest = telling[-LATEST:]
        showing = {event: one for event, one in latest if one.finding == finding}
        if 2 * len(showing) > len(latest):
            often = (
                f"{len(showing)} of {'the last ' * (len(telling) > LATEST)}{_counted(len(latest), 'event')}"
            )
            text = _in_words(list(showing.values()), often)
            found.append(Suspicion(latest[0][1].plant, finding, list(showing), len(latest), text))
    return found


def _in_words(showing: list[PlantScore], often: str) -> str:
    first = showing[0]
    name = f"{'Machine' if first.has_rotor else 'Plant'} {first.plant}"
    if first.finding in ("regulator", "stabiliser"):
        return f"{name}'s {first.finding} did not respond in {often}."
    if first.finding == "inverter":
        return f"{name} behaved like an inverter, with no rotor's swing, in {often}."
    if first.finding == "inertia":
        return f"{name}'s inertia looked {_against_filed(_median(showing, 'inertia_ratio') or 1)} in {often}."
    changed = [one.most_changed for one in showing if one.most_changed]
    hint = ""
    if len(changed) == len(showing) and len({names for names, _ in changed}) == 1:
        ratio = _against_filed(median(ratio for _, ratio in changed))
        hint = f" The best fit has {', '.join(changed[0][0].upper().split())} {ratio}."
    return f"{name} did not fit its files in {often}.{hint}"


def _against_filed(ratio: float) -> str:
    return f"{abs(ratio - 1):.0%} {'higher' if ratio > 1 else 'lower'} than filed"


def _median(rows: Sequence[object], field: str) -> float | None:
    values = [value for row in rows if (value := getattr(row, field, None)) is not None]
    return round(median(values), 3) if values else None


def _plant_row(name: str, scores: list[PlantScore], suspect: bool) -> PlantRow:
    tested = [one for one in scores if one.tested]
    swings, error = [one.swing for one in tested], _median(tested, "filed_error")
    return PlantRow(
        name,
        len(tested),
        _median(swings, "peak_deg"),
        _median(swings, "error_deg"),
        error and round(100 * error, 1),
        dict(Counter(one.finding for one in tested if one.finding)),
        suspect,
    )


def _event_row(score: EventScore) -> EventRow:
    swings = [one.swing for one in score.plants if one.swing]
    return EventRow(
        score.id,
        score.time,
        score.verdict,
        score.outcome,
        max((one.peak_deg for one in swings), default=None),
        max((one.error_deg for one in swings), default=None),
        score.skipped or ", ".join(f"{one.plant}: {one.finding}" for one in score.plants if one.finding),
    )
