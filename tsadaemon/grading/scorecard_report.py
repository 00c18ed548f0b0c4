"""A scorecard as tables, for the terminal, the console and a page of its own."""

from collections.abc import Sequence

import numpy as np

from tsadaemon.grading.event_score import SWING_STEP_S, EventScore
from tsadaemon.grading.page import BLUE, INK, Json, chart, line, render
from tsadaemon.grading.scorecard import Scorecard
from tsadaemon.grading.table import markdown_table
from tsadaemon.words import printable

_MOST_CHARTS = 6
_MEANINGS = (
    "Swing is a rotor's widest move about the centre of inertia, as measured. Swing error is the "
    "prediction's root mean square error, to which a wrong plant anywhere adds. Playback error is a "
    "plant's own: the gap between its measured current and its model's under the measured voltage, as a "
    "share of its response. A plant's figures are medians, and an event's are its worst plant's."
)


def tables_of(card: Scorecard) -> Json:
    """The plants and the events as text, with their headings first."""

    def amount(value: float | None, unit: str, digits: int = 1) -> str:
        return "–" if value is None else f"{value:.{digits}f}{unit}"

    plants = [
        [
            one.plant,
            f"{one.events:,}",
            amount(one.swing_deg, "°"),
            amount(one.swing_error_deg, "°"),
            amount(one.playback_error_percent, "%", 0),
            ", ".join(f"{finding} in {count}" for finding, count in one.findings.items()) or "–",
        ]
        for one in card.plants
    ]
    events = [
        [
            one.id,
            one.verdict or "–",
            one.outcome or "–",
            amount(one.swing_deg, "°"),
            amount(one.swing_error_deg, "°"),
            one.remarks or "–",
        ]
        for one in card.events
    ]
    return {
        "plants": [["Plant", "Events", "Swing", "Swing error", "Playback error", "Findings"], *plants],
        "events": [["Event", "Verdict", "Outcome", "Swing", "Swing error", "Findings"], *events],
        "meanings": _MEANINGS,
    }


def as_text(card: Scorecard) -> str:
    headings, *rows = tables_of(card)["plants"]
    held_to = [f"Plants are held to the files of {' and '.join(card.bundles)}."] * bool(card.bundles)
    paragraphs = [
        [*held_to, *card.summary],
        [one.text for one in card.suspicions],
        markdown_table(headings, rows).splitlines() if rows else [],
    ]
    return "\n\n".join("\n".join(map(printable, lines)) for lines in paragraphs if lines)


def as_page(card: Scorecard, scores: Sequence[EventScore]) -> str:
    """The charts are of the suspects first, and then of the plants that were predicted worst."""
    worst_first = sorted(card.plants, key=lambda one: (not one.suspect, -(one.swing_error_deg or 0)))
    charts = [found for one in worst_first if (found := _latest_swing(one.plant, scores))]
    return render("scorecard.html", card=card, tables=tables_of(card), charts=charts[:_MOST_CHARTS])


def _latest_swing(plant: str, scores: Sequence[EventScore]) -> tuple[Json, str] | None:
    for score in reversed(scores):
        for one in score.plants:
            if one.plant == plant and one.swing and one.tested:
                t_s = np.arange(len(one.swing.measured)) * SWING_STEP_S
                series = [
                    line("measured", t_s, one.swing.measured, line={"color": INK, "shape": "spline"}),
                    line(
                        "predicted",
                        t_s,
                        one.swing.predicted,
                        line={"color": BLUE, "shape": "spline", "dash": "dash"},
                    ),
                ]
                return chart(series, "seconds", "degrees"), f"Machine {plant}, in {score.id}"
    return None
