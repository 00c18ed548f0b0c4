"""An entry of the outbox: one revision on its way to one output."""

from dataclasses import dataclass

import msgspec

from tsadaemon.assess.message import EventMessage, time_ns

LATE_MS = 2000.0


@dataclass(slots=True, eq=False)
class OutboxEntry:
    key: int  # grows with time, across restarts too
    message: EventMessage
    alarm: bool
    run: str | None
    refusals: int = 0
    repeats: int = 0  # times that it was queued again after its delivery

    @property
    def rank(self) -> tuple[bool, bool, int]:
        """Lowest first: live before test, alarms before other revisions, then in order."""
        return self.message.test, not self.alarm, self.key


def aged(message: EventMessage, now_ns: int) -> EventMessage:
    """The message with `age_ms` and `late` set for a delivery at `now_ns`."""
    # A fault that has not cleared, or a slip with no fault, can be delivered late too.
    since = message.last_switching_time
    if message.test or since is None:
        return message
    age_ms = round((now_ns - time_ns(since)) / 1e6, 1)
    return msgspec.structs.replace(message, age_ms=age_ms, late=age_ms > LATE_MS)
