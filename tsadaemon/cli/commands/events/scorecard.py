"""`events --scorecard`: the scores that the daemon has kept, and the rest worked out here."""

from pathlib import Path

import msgspec

from tsadaemon.assess.bundle import Bundle
from tsadaemon.cli.progress import progress
from tsadaemon.grading.page import write_page
from tsadaemon.grading.scorecard import scorecard_of
from tsadaemon.grading.scorecard_report import as_page, as_text
from tsadaemon.service.scoring.stored import read_score, score_stored
from tsadaemon.service.store.history import MOST_SCORED, History


def show_scorecard(
    history: History, bundle: Bundle, replay: bool, search: str, as_json: bool, report: Path | None
) -> None:
    """Of the live events, or of the test events where none of those found is live."""
    live = history.scores(False, text=search)
    found, scores = live or history.scores(True, text=search), []
    with progress("Replaying events" if replay else "Scoring events", len(found)) as advance:
        for one in found:
            kept = read_score(one.score) if one.score and not replay else None
            if score := kept or score_stored(history, bundle, one.id, replay):
                scores.append(score)
            advance(1)
    card = scorecard_of(scores)
    if found and not live:
        card.summary.insert(0, "These are test events.")
    if len(found) == MOST_SCORED:
        card.summary.append(f"These are the latest {MOST_SCORED} events; --search chooses others.")
    print(msgspec.json.encode(card).decode() if as_json else as_text(card))
    if report:
        write_page(report, as_page(card, scores))
