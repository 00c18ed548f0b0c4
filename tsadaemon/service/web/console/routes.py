"""The console's pages and data. Browsers poll, so a stalled one costs the daemon no queue."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
from aiohttp import web

from tsadaemon.errors import InputError
from tsadaemon.service.web.api import DAEMON, json_response, read_store
from tsadaemon.service.web.console import event_routes
from tsadaemon.service.web.console.alarms import Alarms, stored_alarms
from tsadaemon.service.web.console.live import Live
from tsadaemon.service.web.console.pair import Pair
from tsadaemon.service.web.console.view import grid_of
from tsadaemon.service.web.worker import WORKER

STATIC = Path(__file__).with_name("static")
DEMO_ROUTE = "demo"  # the page offers faults only where a route has this name

_Body = TypeVar("_Body")
_LIVE, _ALARMS = web.AppKey("live", Live), web.AppKey("alarms", Alarms)
_PAIR = web.AppKey("pair", Pair)  # only where the daemon has an instance name, as each of a pair has
_FILES = {path.name: path for path in STATIC.iterdir()}
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
# The hash is that of an empty string: Plotly makes an empty style element, and adds its rules by script.
# The style sheet for its maps, which are not used, stays blocked.
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self'; "
    "style-src 'self' 'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_STORING_S = 5.0

routes = web.RouteTableDef()


class _Acknowledgement(msgspec.Struct, forbid_unknown_fields=True):
    revision: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)]
    note: str = ""


def attach(app: web.Application) -> None:
    daemon = app[DAEMON]
    app[_LIVE], app[_ALARMS] = Live(daemon), Alarms()
    if daemon.config.instance:
        app[_PAIR] = Pair(daemon, app[_ALARMS], daemon.config.instance)
    app.add_routes([*routes, *event_routes.routes])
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

    async def restore_and_share() -> None:
        with contextlib.suppress(web.HTTPServiceUnavailable):  # the status says what is wrong with the store
            alarms.restore(await read_store(daemon, partial(stored_alarms, daemon.history)))
        if _PAIR in app:
            await app[_PAIR].run()

    daemon.observers.append(alarms.take)
    task = asyncio.create_task(restore_and_share())
    yield
    task.cancel()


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
    grid = await request.app[WORKER].do(lambda _: grid_of(bundle))
    return json_response({"grid": grid, "demo": DEMO_ROUTE in request.app.router})


@routes.get(r"/console/data/live/{after:\d{1,15}}")
async def live(request: web.Request) -> web.Response:
    app, alarms = request.app, request.app[_ALARMS]
    standing = alarms.standing(app[DAEMON].intake.live.pipeline.slipping)
    answer = app[_LIVE].answer(int(request.match_info["after"]), time.monotonic())
    return json_response(answer | {"alarms": standing, "latest": alarms.latest, "changes": alarms.changes})


@routes.post("/api/events/{id}/acknowledgements")
async def acknowledge(request: web.Request) -> web.Response:
    event_id, body = request.match_info["id"], await read_body(request, _Acknowledgement)

    async def store() -> bool:
        if found := await request.app[DAEMON].acknowledge(event_id, body.revision, body.note):
            request.app[_ALARMS].acknowledge(event_id, body.revision)
            if _PAIR in request.app:
                request.app[_PAIR].tell(event_id)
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
