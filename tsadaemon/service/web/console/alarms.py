"""The standing alarms. As in ISA-18.2, an alarm stands until it is both over and acknowledged.

They are held in memory, so that the banner does not depend on the disk.
"""

import time
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from tsadaemon.assess.message import EventMessage, Severity
from tsadaemon.service.store.history import History
from tsadaemon.service.web.console.traces import Json

MOST_ALARMS = 100  # of live ones, and again of tests; older ones stay in the history


def causes_of(message: EventMessage) -> set[str]:
    """The causes of a revision's alarm. A later revision needs acknowledging only if it adds one."""
    if not message.severity:
        return set()
    faults = sum(one.kind == "fault" for one in message.disturbances)
    return {
        "warning",
        message.severity,
        *(["unstable"] if message.verdict == "unstable" else []),
        *(hazard.kind for hazard in message.hazards),
        *(f"fault {number}" for number in range(2, faults + 1)),
    }


@dataclass
class _Alarm:
    latest: EventMessage
    worst: Severity  # since it was last acknowledged and raised again
    raised_revision: int  # the last that brought a new cause
    acknowledged_revision: int = 0
    followed: bool = True

    @property
    def acknowledged(self) -> bool:
        return self.acknowledged_revision >= self.raised_revision


class Alarms:
    def __init__(self) -> None:
        # Counts changes to any event, which tells browsers to read the history again. It starts from the
        # clock, so that a restart changes it too.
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
        if message.severity:
            self._alarms.setdefault(key, _Alarm(message, message.severity, message.revision))
        if not (alarm := self._alarms.get(key)):
            return
        if message.severity and causes_of(message) - causes_of(alarm.latest):
            alarm.worst = message.severity if alarm.acknowledged else alarm.worst
            alarm.raised_revision = message.revision
        if message.severity == "critical":
            alarm.worst = "critical"
        alarm.latest, alarm.followed = message, message.outcome is None
        for old in [other for other in self._alarms if other[1] == message.test][:-MOST_ALARMS]:
            del self._alarms[old]

    def acknowledge(self, event_id: str, revision: int) -> None:
        """It covers later revisions too, unless they bring a new cause."""
        self.changes += 1
        if alarm := self._alarms.get((event_id, False)) or self._alarms.get((event_id, True)):
            alarm.acknowledged_revision = max(alarm.acknowledged_revision, revision)

    def restore(self, events: Iterable[Json]) -> None:
        """Take up `stored_alarms` at the start. They are not active, unless they were revised since."""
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
        return [_summary(message) for message in reversed(self._latest.values())]

    @property
    def unacknowledged(self) -> list[str]:
        """Their events' ids."""
        return [event_id for (event_id, _), alarm in self._alarms.items() if not alarm.acknowledged]

    def standing(self, slipping: bool) -> msgspec.Raw:
        """The most urgent first. `slipping`: the slip that ended the last event is still going on."""
        if not self._encoded or self._encoded[0] != (self.changes, slipping):
            described = (self._described(alarm, slipping) for alarm in reversed(self._alarms.values()))
            listed = [alarm for alarm in described if alarm["active"] or not alarm["acknowledged"]]
            listed.sort(key=_urgency, reverse=True)
            self._encoded = (self.changes, slipping), msgspec.Raw(msgspec.json.encode(listed))
        return self._encoded[1]

    def _described(self, alarm: _Alarm, slipping: bool) -> Json:
        latest = alarm.latest
        still_slipping = slipping and latest.outcome == "slipped" and latest is self._latest.get(latest.test)
        active = bool(latest.severity and alarm.followed) or still_slipping
        return _summary(latest) | {
            # Until it is acknowledged, an alarm keeps its worst severity.
            "severity": latest.severity if active and alarm.acknowledged else alarm.worst,
            "active": active,
            "acknowledged": alarm.acknowledged,
            "withdrawn": not latest.severity,
        }


def _urgency(alarm: Json) -> tuple[bool, ...]:
    """The sort key: live first, then not withdrawn, unacknowledged, active and critical."""
    lesser = alarm["test"], alarm["withdrawn"], alarm["acknowledged"]
    return *(not one for one in lesser), alarm["active"], alarm["severity"] == "critical"


def _summary(message: EventMessage) -> Json:
    said = ("id", "revision", "test", "verdict", "severity", "outcome", "reason", "hazards")
    placed = ("fault_time", "slip_time", "as_of", "disturbances", "line", "circuit", "machines")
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
