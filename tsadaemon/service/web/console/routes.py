"""The console's pages and data. Browsers poll, so the daemon keeps nothing for one, stalled or not."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, TypeVar
from urllib.parse import quote

import msgspec
from aiohttp import web

from tsadaemon.assess.message import EventMessage
from tsadaemon.errors import InputError
from tsadaemon.formats.tables.writer import write_csv
from tsadaemon.frames.recording import Recording
from tsadaemon.service.daemon import Daemon
from tsadaemon.service.store.history import History
from tsadaemon.service.web.api import DAEMON, json_response, read_store
from tsadaemon.service.web.console.alarms import Alarms, stored_alarms
from tsadaemon.service.web.console.live import Live
from tsadaemon.service.web.console.masking import explain_by_masking, window_of
from tsadaemon.service.web.console.traces import Json
from tsadaemon.service.web.console.view import Record, event_view, grid_of
from tsadaemon.service.web.console.worker import Pause, Worker

STATIC = Path(__file__).with_name("static")
DEMO_ROUTE = "demo"  # the page offers faults only where a route has this name

_Body = TypeVar("_Body")
_LIVE, _ALARMS, _WORKER = web.AppKey("live", Live), web.AppKey("alarms", Alarms), web.AppKey("worker", Worker)
_FILES = {path.name: path for path in STATIC.iterdir()}
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
# The hash is of no text at all: Plotly makes an empty style element, and adds its rules by script.
# The style sheet for its maps, which are not used, stays blocked.
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self'; "
    "style-src 'self' 'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_STORING_S = 5.0
_CSV_VALUES_A_STEP = 4000
_SENT_BYTES = 256 << 10

routes = web.RouteTableDef()


class _Acknowledgement(msgspec.Struct, forbid_unknown_fields=True):
    revision: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)]
    note: str = ""


def attach(app: web.Application) -> None:
    daemon = app[DAEMON]
    app[_LIVE], app[_ALARMS] = Live(daemon), Alarms()
    app[_WORKER] = Worker(lambda: daemon.intake.live.pipeline.verdict_due)
    app.add_routes(routes)
    app.cleanup_ctx.append(_running)


async def read_body(request: web.Request, kind: type[_Body]) -> _Body:
    if request.content_type != "application/json":  # which no other site's form can send
        raise web.HTTPUnsupportedMediaType(text="Send application/json.\n")
    try:
        return msgspec.json.decode(await request.read(), type=kind)
    except (ValueError, RecursionError) as error:
        raise web.HTTPBadRequest(text=f"{error}\n") from None


async def _running(app: web.Application) -> AsyncIterator[None]:
    daemon, alarms = app[DAEMON], app[_ALARMS]

    async def restore() -> None:
        with contextlib.suppress(web.HTTPServiceUnavailable):  # the status says what is wrong with the store
            alarms.restore(await read_store(daemon, partial(stored_alarms, daemon.history)))

    daemon.observers.append(alarms.take)
    restoring = asyncio.create_task(restore())
    yield
    restoring.cancel()
    app[_WORKER].close()


@routes.get("/")
@routes.get("/console/{name}")
async def static(request: web.Request) -> web.FileResponse:
    name = request.match_info.get("name", "index.html")
    path = Path(str(files("plotly"))) / "package_data" / name if name == "plotly.min.js" else _FILES.get(name)
    if not path:
        raise web.HTTPNotFound(text="No such file.\n")
    headers = {
        "Content-Type": f"{_TYPES[path.suffix]}; charset=utf-8",
        "Content-Security-Policy": _POLICY,
        "Cache-Control": "private, no-cache",
    }
    return web.FileResponse(path, headers=headers)


@routes.get("/console/data/site")
async def site(request: web.Request) -> web.Response:
    bundle = request.app[DAEMON].bundle
    grid = await request.app[_WORKER].do(lambda _: grid_of(bundle))
    return json_response({"grid": grid, "demo": DEMO_ROUTE in request.app.router})


@routes.get(r"/console/data/live/{after:\d{1,15}}")
async def live(request: web.Request) -> web.Response:
    app, alarms = request.app, request.app[_ALARMS]
    standing = alarms.standing(app[DAEMON].intake.live.pipeline.slipping)
    answer = app[_LIVE].answer(int(request.match_info["after"]), time.monotonic())
    return json_response(answer | {"alarms": standing, "latest": alarms.latest, "changes": alarms.changes})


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
        await request.app[_WORKER].do(partial(_export, daemon.history, event_id, path))
        await response.prepare(request)
        with await asyncio.to_thread(path.open, "rb") as file, contextlib.suppress(ConnectionError):
            while block := await asyncio.to_thread(file.read, _SENT_BYTES):
                await response.write(block)
    return response


@routes.post("/api/events/{id}/acknowledgements")
async def acknowledge(request: web.Request) -> web.Response:
    event_id, body = request.match_info["id"], await read_body(request, _Acknowledgement)

    async def store() -> bool:
        if found := await request.app[DAEMON].acknowledge(event_id, body.revision, body.note):
            request.app[_ALARMS].acknowledge(event_id, body.revision)
        return found

    try:
        found = await asyncio.wait_for(asyncio.shield(store()), _STORING_S)  # a slow disk may yet take it
    except InputError as error:
        raise web.HTTPBadRequest(text=f"{error}\n") from None
    except TimeoutError:
        raise web.HTTPServiceUnavailable(text="It is not on disk yet: the status says why.\n") from None
    if not found:
        raise web.HTTPNotFound(text="No such event or revision.\n")
    return web.Response(status=204)


async def _stored(daemon: Daemon, event_id: str) -> Json:
    if not (event := await read_store(daemon, partial(daemon.history.event, event_id))):
        raise web.HTTPNotFound(text="No such event.\n")
    return event


async def _from_record(request: web.Request, make: Callable[[Record, Pause], Json]) -> web.Response:
    daemon, event_id = request.app[DAEMON], request.match_info["id"]
    revisions = msgspec.convert((await _stored(daemon, event_id))["revisions"], list[EventMessage])

    def job(pause: Pause) -> web.Response:
        rows, _ = _recording(daemon.history, event_id)
        return json_response(make(Record(revisions, rows, daemon.history.forecasts(event_id)), pause))

    try:
        return await request.app[_WORKER].do(job)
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
