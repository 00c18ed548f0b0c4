"""Logging that can neither flood the journal nor hold up a verdict."""

import atexit
import contextlib
import logging
import logging.handlers
import queue
import sys
import time
from typing import Any

import structlog

from tsadaemon.service.config import LogSettings

_MAX_WAITING = 1000
_MAX_TEXT = 300


class _Handoff(logging.handlers.QueueHandler):
    """A write to a stalled pipe blocks, so another thread writes; past the queue's bound, lines are lost."""

    def __init__(self) -> None:
        self._lines: queue.Queue[logging.LogRecord] = queue.Queue(_MAX_WAITING)
        super().__init__(self._lines)
        logging.handlers.QueueListener(self._lines, logging.StreamHandler(sys.stderr)).start()
        atexit.register(self._drain)

    def enqueue(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(queue.Full):
            self._lines.put_nowait(record)

    def _drain(self) -> None:
        with self._lines.all_tasks_done:
            self._lines.all_tasks_done.wait_for(lambda: not self._lines.unfinished_tasks, timeout=1)


def configure(settings: LogSettings) -> None:
    """Send our logs, and the libraries' warnings, to standard error. May be called again."""
    common: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
    ]
    renderer: structlog.typing.Processor = structlog.processors.JSONRenderer()
    if settings.format == "text":
        # Values are quoted, so a line break in a PMU's name cannot forge a line.
        renderer = structlog.dev.ConsoleRenderer(
            colors=False,
            repr_native_str=True,
            sort_keys=False,
            exception_formatter=structlog.dev.plain_traceback,
        )
    structlog.configure(
        processors=[*common, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=lambda *_: logging.getLogger("tsadaemon"),
        wrapper_class=structlog.make_filtering_bound_logger(settings.level),
    )
    root = logging.getLogger()
    if not any(isinstance(handler, _Handoff) for handler in root.handlers):
        root.handlers = [_Handoff()]
    root.handlers[0].setFormatter(
        structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=common)
    )
    logging.getLogger("tsadaemon").setLevel(logging.DEBUG)


class Throttle:
    """Lets a few lines through at once and then one a period, each saying how many were held back."""

    def __init__(self, event: str, burst: int = 3, period_s: float = 60.0) -> None:
        self._event = event
        self._burst = burst
        self._period_s = period_s
        self._allowed_from_s = -float("inf")
        self._held_back = 0

    def warn(self, **fields: Any) -> None:
        now_s = time.monotonic()
        if now_s < self._allowed_from_s:
            self._held_back += 1
            return
        earliest_s = now_s - (self._burst - 1) * self._period_s
        self._allowed_from_s = max(self._allowed_from_s, earliest_s) + self._period_s
        fields = {key: value[:_MAX_TEXT] if type(value) is str else value for key, value in fields.items()}
        if self._held_back:
            fields["not_logged"] = self._held_back
        self._held_back = 0
        structlog.get_logger().warning(self._event, **fields)
