"""The scores of stored events. As a program, it prints those that are not kept yet, one to a line."""

import signal
import sys
from pathlib import Path

import msgspec
import structlog

from tsadaemon.assess.bundle import Bundle, load_bundle
from tsadaemon.assess.message import EventMessage
from tsadaemon.grading.event_score import EventScore, score_event
from tsadaemon.service.store.history import History, StoreError

read_score = msgspec.json.Decoder(EventScore).decode


def score_stored(history: History, bundle: Bundle, event_id: str, replay: bool = False) -> EventScore | None:
    """None if the event has just been deleted."""
    if not (event := history.event(event_id)):
        return None
    revisions = msgspec.convert(event["revisions"], list[EventMessage])
    try:
        recording, _ = history.recording(event_id) or (None, False)
        return score_event(bundle, revisions, recording, history.forecasts(event_id), replay)
    except StoreError:  # the store may recover, so this is not kept as the event's score
        raise
    except Exception as error:  # the other events must still be scored
        structlog.wrap_logger(structlog.PrintLogger(sys.stderr)).exception("scoring failed", id=event_id)
        return msgspec.structs.replace(
            score_event(bundle, revisions, None, {}), skipped=f"it failed: {error}"
        )


def _print_scores(state_dir: str, bundle_folder: str) -> None:
    """Of the events whose ids are on standard input."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    history, bundle = History(Path(state_dir)), load_bundle(bundle_folder)
    for event_id in msgspec.json.decode(sys.stdin.buffer.readline(), type=list[str]):
        if score := score_stored(history, bundle, event_id):
            print(msgspec.json.encode(score).decode(), flush=True)


if __name__ == "__main__":
    _print_scores(*sys.argv[1:])
