"""The HTTP server."""

import contextlib
import logging
from collections.abc import AsyncIterator, Iterable

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from tsadaemon.errors import InputError
from tsadaemon.service.daemon import Daemon
from tsadaemon.service.host.tls import server_context
from tsadaemon.service.logs import Throttle
from tsadaemon.service.web import api
from tsadaemon.service.web.console import routes as console
from tsadaemon.service.web.metrics import Metrics
from tsadaemon.service.web.worker import WORKER, Worker

MAX_BODY_BYTES = 64 << 10

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}

log = structlog.get_logger()


@web.middleware
async def _guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
    request.app[api.DAEMON].guard.check(request)
    return await handler(request)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)


def _throttled_logger() -> logging.Logger:
    """aiohttp logs each malformed request in full, and one may hold the token."""
    throttle = Throttle("an HTTP request failed")

    def divert(record: logging.LogRecord) -> bool:
        error = record.exc_info[1] if record.exc_info else None
        ours = error and not type(error).__module__.startswith("aiohttp")
        throttle.warn(cause=type(error).__name__, exc_info=error if ours else None)
        return False

    logger = logging.Logger("http", logging.WARNING)
    logger.addFilter(divert)
    return logger


@contextlib.asynccontextmanager
async def serving(daemon: Daemon, more_routes: Iterable[web.AbstractRouteDef] = ()) -> AsyncIterator[None]:
    settings = daemon.config.http
    app = web.Application(middlewares=[_guarded], client_max_size=MAX_BODY_BYTES)
    app[api.DAEMON], app[api.METRICS] = daemon, Metrics(daemon)
    app[WORKER] = Worker(lambda: daemon.intake.live.pipeline.verdict_due)
    app.on_response_prepare.append(_add_headers)
    app.add_routes([*api.routes, *more_routes])
    console.attach(app)
    tls = server_context(settings.cert_file, settings.key_file) if settings.cert_file else None
    runner = web.AppRunner(
        app, access_log=None, logger=_throttled_logger(), shutdown_timeout=0.5, handler_cancellation=True
    )
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, *settings.address, ssl_context=tls).start()
        except OSError as error:
            raise InputError(f"cannot serve HTTP on {settings.listen} (--http): {error.strerror}") from None
        log.info("serving HTTP", address="{}:{}".format(*runner.addresses[0]))
        yield
    finally:
        await runner.cleanup()
        app[WORKER].close()
