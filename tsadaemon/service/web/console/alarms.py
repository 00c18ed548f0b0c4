"""The alarms that still want an operator, after ISA-18.2: one leaves when it is acknowledged and over.

They are held in memory, so that the banner does not depend on the disk.
"""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec

from tsadaemon.assess.message import EventMessage
from tsadaemon.service.store.history import History
from tsadaemon.service.web.console.traces import Json

MOST_ALARMS = 100  # of live ones, and again of tests; older ones stay in the history
_RANK = {None: 0, "warning": 1, "critical": 2}


@dataclass
class _Alarm:
    latest: EventMessage
    ranks: dict[int, int] = field(default_factory=dict)  # by revision, the worst severity up to it
    acknowledged_rank: int = 0
    followed: bool = True

    @property
    def rank(self) -> int:
        return max(self.ranks.values(), default=0)


class Alarms:
    def __init__(self) -> None:
        # Of any event. Browsers read the history again when it moves, as it must after a restart too.
        self.changes = time.time_ns() // 1000
        self._alarms: dict[tuple[str, bool], _Alarm] = {}
        self._latest: dict[bool, EventMessage] = {}  # of live events and of tests, the newer last
        self._encoded: tuple[tuple[int, bool], msgspec.Raw] | None = None

    def take(self, message: EventMessage) -> None:
        self.changes += 1
        key = message.id, message.test
        if message.revision == 1:
            self._alarms.pop(key, None)  # a test may be run again
        self._latest.pop(message.test, None)
        self._latest[message.test] = message
        if key not in self._alarms and not message.severity:
            return
        alarm = self._alarms.setdefault(key, _Alarm(message))
        alarm.latest, alarm.followed = message, message.outcome is None
        alarm.ranks[message.revision] = max(alarm.rank, _RANK[message.severity])
        for old in [other for other in self._alarms if other[1] == message.test][:-MOST_ALARMS]:
            del self._alarms[old]

    def acknowledge(self, event_id: str, revision: int) -> None:
        """It covers later revisions too, unless they are more severe than what the operator saw."""
        self.changes += 1
        if alarm := self._alarms.get((event_id, False)) or self._alarms.get((event_id, True)):
            alarm.acknowledged_rank = max(alarm.acknowledged_rank, alarm.ranks.get(revision, 0))

    def restore(self, events: Iterable[Json]) -> None:
        """From `stored_alarms`. None is followed any longer, unless it has been heard of since the start."""
        heard, latest, self._alarms, self._latest = self._alarms, self._latest, {}, {}
        for event in events:
            for revision in event["revisions"]:
                self.take(msgspec.convert(revision, EventMessage))
            for acknowledgement in event["acknowledgements"]:
                self.acknowledge(event["id"], acknowledgement["revision"])
        for alarm in self._alarms.values():
            alarm.followed = False
        self._alarms |= heard
        self._latest = latest

    @property
    def latest(self) -> list[Json]:
        """The last live event and the last test since the start, alarms or not, the newer first."""
        return [_gist(message) for message in reversed(self._latest.values())]

    def standing(self, slipping: bool) -> msgspec.Raw:
        """Newest first. `slipping`: the slip that ended the last event is still going on."""
        if not self._encoded or self._encoded[0] != (self.changes, slipping):
            described = (self._described(alarm, slipping) for alarm in reversed(self._alarms.values()))
            listed = [alarm for alarm in described if alarm["active"] or not alarm["acknowledged"]]
            self._encoded = (self.changes, slipping), msgspec.Raw(msgspec.json.encode(listed))
        return self._encoded[1]

    def _described(self, alarm: _Alarm, slipping: bool) -> Json:
        latest = alarm.latest
        still_slipping = slipping and latest.outcome == "slipped" and latest is self._latest.get(latest.test)
        return _gist(latest) | {
            "severity": list(_RANK)[alarm.rank],
            "active": alarm.followed or still_slipping,
            "acknowledged": alarm.acknowledged_rank >= alarm.rank,
        }


def _gist(message: EventMessage) -> Json:
    said = ("id", "revision", "test", "verdict", "severity", "outcome", "reason")
    placed = ("fault_time", "slip_time", "line", "circuit", "machines")
    return {name: getattr(message, name) for name in (*said, *placed)}


def stored_alarms(history: History) -> list[Json]:
    """The last alarms of each kind, oldest first, less those whose last revision was acknowledged."""
    found = [
        one for test in (False, True) for one in history.search(alarmed=True, test=test, limit=MOST_ALARMS)
    ]
    wanting = [
        event["id"]
        for event in reversed(found)
        if all(one["revision"] < event["revision"] for one in event["acknowledgements"])
    ]
    return [event for event in map(history.event, wanting) if event]
