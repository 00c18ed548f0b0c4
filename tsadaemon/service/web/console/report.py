"""The event view as one HTML file that needs no other: the console's scripts, with the data inside."""

from base64 import b64encode
from collections.abc import Sequence

import msgspec

from tsadaemon.assess.bundle import Bundle
from tsadaemon.grading.page import render
from tsadaemon.service.web.console.routes import STATIC
from tsadaemon.service.web.console.story import story_of
from tsadaemon.service.web.console.traces import Json
from tsadaemon.service.web.console.view import Record, event_view, grid_of


def report_page(source: str, bundle: Bundle | None, explained: Sequence[tuple[Record, Json]]) -> str:
    """Each record comes with its explanation."""
    events = [
        {
            "event": msgspec.structs.asdict(record.revisions[-1])
            | {"revisions": record.revisions, "story": story_of(record.revisions)},
            "view": event_view(record, bundle),
            "explanation": explanation,
        }
        for record, explanation in explained
    ]
    data = {"source": source, "grid": grid_of(bundle), "events": events}
    styles = "".join((STATIC / name).read_text(encoding="utf-8") for name in ("console.css", "pages.css"))
    return render("report.html", __package__, source=source, data=data, styles=styles, imports=_import_map())


def _import_map() -> Json:
    """A module inside a URL has no folder, so its relative imports are given names."""

    def inlined(source: bytes) -> str:
        return (
            "data:text/javascript;base64,"
            + b64encode(source.replace(b'from "./', b'from "console/')).decode()
        )

    return {"imports": {f"console/{path.name}": inlined(path.read_bytes()) for path in STATIC.glob("*.js")}}
