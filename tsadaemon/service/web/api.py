"""The JSON interface, the health checks and the metrics."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Annotated, TypeVar

import msgspec
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from tsadaemon.assess.message import Verdict, iso_time
from tsadaemon.service.daemon import Daemon
from tsadaemon.service.store.history import StoreError
from tsadaemon.service.web.metrics import Metrics
from tsadaemon.service.web.worker import WORKER

DAEMON = web.AppKey("daemon", Daemon)
METRICS = web.AppKey("metrics", Metrics)
routes = web.RouteTableDef()

_Found = TypeVar("_Found")
# Not the loop's own threads: reconnecting to the broker needs one, and a stalled disk would take them all.
_READERS = ThreadPoolExecutor(2, "history")


class _Search(msgspec.Struct, forbid_unknown_fields=True):
    text: str = ""
    verdict: Verdict | None = None
    test: bool | None = None
    alarmed: bool | None = None
    before: str | None = None
    after: str | None = None
    limit: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 100


class _Span(msgspec.Struct, forbid_unknown_fields=True):
    hours: Annotated[float, msgspec.Meta(ge=0.001, le=24 * 400)] = 24.0


def _query(request: web.Request, kind: type[_Found]) -> _Found:
    try:
        return msgspec.convert(dict(request.query), kind, strict=False)
    except msgspec.ValidationError as error:
        raise web.HTTPBadRequest(text=f"{error}\n") from None


def json_response(value: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), content_type="application/json")


async def read_store(daemon: Daemon, query: Callable[[], _Found]) -> _Found:
    """Run a query of `daemon.history` off the event loop, once what has been published is on disk."""
    with contextlib.suppress(TimeoutError):  # a stalled disk: answer with what there is
        async with asyncio.timeout(1):
            while daemon.store.waiting:  # noqa: ASYNC110
                await asyncio.sleep(0.005)
    try:
        return await asyncio.get_running_loop().run_in_executor(_READERS, query)
    except StoreError as error:
        raise web.HTTPServiceUnavailable(text=f"{error}\n") from None


@routes.get("/healthz")
async def healthz(request: web.Request) -> web.Response:
    working = request.app[DAEMON].intake.working(time.monotonic())
    return web.Response(
        text="ok\n" if working else "The pipeline is stuck.\n", status=200 if working else 503
    )


@routes.get("/readyz")
async def readyz(request: web.Request) -> web.Response:
    daemon = request.app[DAEMON]
    if daemon.can_assess:
        return web.Response(text="ok\n")
    reason = daemon.intake.live_link.problem or daemon.status.health.reason or daemon.status.current.reason
    return web.Response(text=f"{reason}\n", status=503)


@routes.get("/metrics")
async def metrics(request: web.Request) -> web.Response:
    text = await asyncio.to_thread(generate_latest, request.app[METRICS].registry)
    return web.Response(body=text, headers={"Content-Type": CONTENT_TYPE_LATEST})


@routes.get("/api/status")
async def status(request: web.Request) -> web.Response:
    daemon = request.app[DAEMON]
    link, health = daemon.intake.live_link, daemon.status.health
    details = {
        "broker": {
            "url": daemon.config.broker.url,
            "connected": link.up.is_set(),
            "mqtt": link.protocol,
            "round_trip_s": daemon.probe.round_trip_s,
        },
        "outputs": {
            name: {"waiting": len(queue.waiting), "delivered": queue.delivered}
            for name, queue in daemon.outbox.queues.items()
        },
        "test_runs": len(daemon.intake.runs),
        "messages": daemon.intake.counts.messages,
        "frames": health.frames,
        "findings": health.findings,
        "unknown": health.unknown,
        "pmus": health.pmus,
    }
    return json_response(msgspec.structs.asdict(daemon.status.current) | details)


@routes.get("/api/margins")
async def margins(request: web.Request) -> web.Response:
    return json_response(request.app[DAEMON].margins.current)


@routes.get("/api/margins/history")
async def margins_history(request: web.Request) -> web.Response:
    daemon, span_s = request.app[DAEMON], _query(request, _Span).hours * 3600
    points = await read_store(daemon, lambda: daemon.history.margins(time.time() - span_s, time.time()))
    return json_response(
        [
            {
                "time": iso_time(round(point.time_s * 1e9)),
                "state": point.state,
                "name": point.name,
                "cct_s": None if point.cct_ms is None else point.cct_ms / 1e3,
                "clearing_s": None if point.clearing_ms is None else point.clearing_ms / 1e3,
            }
            for point in points
        ]
    )


@routes.get("/api/events")
async def events(request: web.Request) -> web.Response:
    daemon, filters = request.app[DAEMON], msgspec.structs.asdict(_query(request, _Search))
    query = partial(daemon.history.search, **filters, pause=request.app[WORKER].pause)
    return json_response(await read_store(daemon, query))


@routes.get("/api/events/{id}")
async def event(request: web.Request) -> web.Response:
    daemon = request.app[DAEMON]
    found = await read_store(daemon, partial(daemon.history.event, request.match_info["id"]))
    if found is None:
        raise web.HTTPNotFound(text="No such event.\n")
    return json_response(found)
