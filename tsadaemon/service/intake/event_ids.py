"""Keeps an event's id and revision number from ever standing for two different messages.

An id is made from data time, which runs again when a backlog is sent twice or recordings are played in
turn. Consumers drop a number that they have seen, so a revision that differs must come under another id.
"""

import contextlib
from itertools import count

import msgspec

from tsadaemon.assess.message import EventMessage
from tsadaemon.bounded import remember
from tsadaemon.service.store.history import History, StoreError

_REMEMBERED = 1000  # events
_LOADED = 100  # the latest stored ones, at a start


class UniqueEventIds:
    """An event keeps its id while its revisions repeat those already published under it, or add to them.

    From the first that differs, it goes on as revision 1 of the id with `-2`, or the next free number.
    """

    def __init__(self) -> None:
        self._published: dict[str, list[EventMessage | None]] = {}  # None takes a number and matches nothing
        self._open: dict[str, tuple[str, int]] = {}  # by the monitor's id: the id in use, and its revisions

    def load(self, history: History) -> None:
        """Learn what earlier runs of the daemon published."""
        with contextlib.suppress(StoreError):  # the store reports its own damage
            for latest in reversed(history.search(test=False, limit=_LOADED)):
                stored = (history.event(latest["id"]) or {}).get("revisions", [])
                by_number = {one["revision"]: msgspec.convert(one, EventMessage) for one in stored}
                # One number more, which the outbox uses to close an event that was left open.
                self._published[latest["id"]] = [by_number.get(n + 1) for n in range(latest["revision"] + 1)]

    def named(self, message: EventMessage) -> EventMessage:
        name, before = self._open.get(message.id, ("", 0)) if message.revision > 1 else ("", 0)
        if not (before and self._fits(message, name, before)):
            names = (f"{message.id}-{n}" if n > 1 else message.id for n in count(1))
            name, before = next(one for one in names if self._fits(message, one, 0)), 0
        revisions = remember(self._published, name, self._published.get(name, []), _REMEMBERED)
        if len(revisions) <= before:
            revisions.append(message)
        remember(self._open, message.id, (name, before + 1), _REMEMBERED)
        return msgspec.structs.replace(message, id=name, revision=before + 1)

    def _fits(self, message: EventMessage, name: str, before: int) -> bool:
        """Whether the revision after `before` of this id is still free, or says the same."""
        revisions = self._published.get(name, [])
        if len(revisions) <= before:
            return True
        published = revisions[before]
        return published is not None and _content(published) == _content(message)


def _content(message: EventMessage) -> bytes:
    """All but the name, and what tells of the delivery."""
    bare = msgspec.structs.replace(
        message, id="", revision=0, instance=None, latency_ms=None, age_ms=None, late=False
    )
    return msgspec.json.encode(bare)
