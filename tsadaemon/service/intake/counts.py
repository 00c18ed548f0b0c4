"""What came in, and what was dropped and why."""

import time

from tsadaemon.service.logs import Throttle

RECENT_S = 10.0


class MessageCounts:
    def __init__(self) -> None:
        self.messages = 0
        self.dropped = dict.fromkeys(("malformed", "oversized", "retained", "shed", "error"), 0)
        self._last_drop: dict[str, tuple[str, float]] = {}
        self._logs = {reason: Throttle(f"dropped a message: {reason}") for reason in self.dropped}

    def drop(self, reason: str, cause: str, **fields: object) -> None:
        self.dropped[reason] += 1
        self._last_drop[reason] = cause[:200], time.monotonic()
        self._logs[reason].warn(cause=cause, **fields)

    def recent_cause(self, reason: str, now_s: float) -> str | None:
        cause, at_s = self._last_drop.get(reason, (None, 0.0))
        return cause if now_s - at_s < RECENT_S else None
