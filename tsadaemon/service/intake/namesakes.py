"""Tells apart different faults that began at the same data time, as when recordings are played in turn."""

from collections import deque

import msgspec

from tsadaemon.assess.message import EventMessage, time_ns

_REMEMBERED = 1000
_SAME_CLEARING_NS = 10_000_000


class Namesakes:
    """Under one id, consumers would drop the later fault's alarm as a repeat. Events must come one by one."""

    def __init__(self) -> None:
        self._firsts: deque[tuple[EventMessage, str]] = deque(maxlen=_REMEMBERED)  # each with its suffix
        self._suffix = ""

    def named(self, message: EventMessage) -> EventMessage:
        if message.revision == 1:
            self._suffix = self._suffix_for(message)
        return msgspec.structs.replace(message, id=message.id + self._suffix)

    def _suffix_for(self, message: EventMessage) -> str:
        namesakes = [(first, suffix) for first, suffix in self._firsts if first.id == message.id]
        for first, suffix in namesakes:
            if _are_alike(first, message):
                return suffix
        suffix = f"-{len(namesakes) + 1}" if namesakes else ""
        self._firsts.append((message, suffix))
        return suffix


def _are_alike(one: EventMessage, other: EventMessage) -> bool:
    if (one.verdict, one.line) != (other.verdict, other.line):
        return False
    if not (one.clear_time and other.clear_time):
        return one.clear_time == other.clear_time
    return abs(time_ns(one.clear_time) - time_ns(other.clear_time)) < _SAME_CLEARING_NS
