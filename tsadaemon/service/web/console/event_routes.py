"""What the console reads of a stored event: its view, explanation, recording and score."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import msgspec
from aiohttp import web

from tsadaemon.assess.message import EventMessage
from tsadaemon.errors import InputError
from tsadaemon.formats.tables.writer import write_csv
from tsadaemon.frames.recording import Recording
from tsadaemon.grading.scorecard import scorecard_of
from tsadaemon.grading.scorecard_report import tables_of
from tsadaemon.service.daemon import Daemon
from tsadaemon.service.scoring.keeper import MOST_TESTS
from tsadaemon.service.scoring.stored import read_score
from tsadaemon.service.store.history import History
from tsadaemon.service.web.api import DAEMON, json_response, read_store
from tsadaemon.service.web.console.masking import explain_by_masking, window_of
from tsadaemon.service.web.console.story import story_of
from tsadaemon.service.web.console.traces import Json
from tsadaemon.service.web.console.view import Record, event_view
from tsadaemon.service.web.worker import WORKER, Pause

_CSV_VALUES_A_STEP = 4000
_SENT_BYTES = 256 << 10

routes = web.RouteTableDef()


@routes.get("/console/data/events/{id}/story")
async def story(request: web.Request) -> web.Response:
    event = await _stored(request.app[DAEMON], request.match_info["id"])
    revisions = msgspec.convert(event["revisions"], list[EventMessage])  # fills in what old ones lack
    return json_response(event | {"revisions": revisions, "story": story_of(revisions)})


@routes.get("/console/data/events/{id}")
async def view(request: web.Request) -> web.Response:
    bundle = request.app[DAEMON].bundle
    return await _from_record(request, lambda record, pause: event_view(record, bundle, pause))


@routes.get("/api/events/{id}/explanation")
async def explanation(request: web.Request) -> web.Response:
    bundle = request.app[DAEMON].bundle

    def explain(record: Record, pause: Pause) -> Json:
        window = window_of(record, bundle)
        assert bundle
        return explain_by_masking(bundle, window, pause)

    return await _from_record(request, explain)


@routes.get("/api/events/{id}/recording.csv", allow_head=False)
async def recording(request: web.Request) -> web.StreamResponse:
    daemon, event_id = request.app[DAEMON], request.match_info["id"]
    await _stored(daemon, event_id)
    response = web.StreamResponse(
        headers={
            "Content-Type": "text/csv; charset=utf-8",
            "Content-Disposition": f"attachment; filename*=UTF-8''{quote(event_id, safe='')}.csv",
        }
    )
    with TemporaryDirectory(prefix="tsadaemon-") as folder:
        path = Path(folder, "event.csv")
        await request.app[WORKER].do(partial(_export, daemon.history, event_id, path))
        await response.prepare(request)
        with await asyncio.to_thread(path.open, "rb") as file, contextlib.suppress(ConnectionError):
            while block := await asyncio.to_thread(file.read, _SENT_BYTES):
                await response.write(block)
    return response


@routes.get("/api/scorecard")
async def scorecard(request: web.Request) -> web.Response:
    daemon, test = request.app[DAEMON], request.query.get("test", "false")
    if test not in ("true", "false"):
        raise web.HTTPBadRequest(text="test is true or false.\n")
    if not (bundle := daemon.bundle):
        raise web.HTTPConflict(text="No bundle is loaded, so there is no model to score.\n")
    found = await read_store(daemon, partial(daemon.history.scores, False))
    if tests := test == "true" and not found:
        found = await read_store(daemon, partial(daemon.history.scores, True, MOST_TESTS))
    kept = [one.score for one in found if one.score and one.bundle == bundle.label]
    if waiting := len(found) - len(kept):
        daemon.scorekeeper.hurry(tests)

    def job(pause: Pause) -> web.Response:
        scores = []
        for score in kept:
            scores.append(read_score(score))
            pause()
        card = scorecard_of(scores)
        return json_response({"card": card, "tables": tables_of(card), "waiting": waiting, "tests": tests})

    return await request.app[WORKER].do(job)


async def _stored(daemon: Daemon, event_id: str) -> Json:
    if not (event := await read_store(daemon, partial(daemon.history.event, event_id))):
        raise web.HTTPNotFound(text="There is no such event: it has been deleted, or the link is damaged.\n")
    return event


async def _from_record(request: web.Request, make: Callable[[Record, Pause], Json]) -> web.Response:
    daemon, event_id = request.app[DAEMON], request.match_info["id"]
    revisions = msgspec.convert((await _stored(daemon, event_id))["revisions"], list[EventMessage])

    def job(pause: Pause) -> web.Response:
        rows, _ = _recording(daemon.history, event_id)
        return json_response(make(Record(revisions, rows, daemon.history.forecasts(event_id)), pause))

    try:
        return await request.app[WORKER].do(job)
    except InputError as error:
        raise web.HTTPConflict(text=f"{error}\n") from None


def _recording(history: History, event_id: str) -> tuple[Recording, bool]:
    if not (found := history.recording(event_id)):
        raise web.HTTPNotFound(text="No recording of this event was kept.\n")
    return found


def _export(history: History, event_id: str, path: Path, pause: Pause) -> None:
    rows, mapped = _recording(history, event_id)
    step = _CSV_VALUES_A_STEP // len(rows.layout.channels) + 1

    def pieces() -> Iterator[Recording]:
        for start in range(0, len(rows), step):
            pause()
            yield rows[start : start + step]

    write_csv(path, pieces(), mapped)
