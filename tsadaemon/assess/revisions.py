"""Turns what is known of an event into its next message, and decides which of them are alarms."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.event import Event
from tsadaemon.assess.message import (
    Assessment,
    DisturbanceEntry,
    EventMessage,
    Forecast,
    Outcome,
    Severity,
    Verdict,
    iso_time,
)
from tsadaemon.assess.wording import aftermath, hazard_sentence, hazards_ended, with_bus_names
from tsadaemon.detection.disturbance import Disturbance
from tsadaemon.detection.hazard import Hazard
from tsadaemon.frames.recording import NS, Recording

_SEVERITY: dict[Verdict, Severity | None] = {
    "stable": None,
    "uncertain": "warning",
    "unassessable": "warning",
    "unstable": "critical",
}
_SPREAD_EVERY_NS = 3 * NS  # between revisions that only say that a hazard has spread
# The verdict of an event that is only a hazard. Nothing is in doubt, so it raises no alarm of its own.
NOT_ASSESSED = Assessment("unassessable", "")


@dataclass(frozen=True)
class Revision:
    message: EventMessage
    alarm: bool  # it also goes on the alarm topic
    final: bool  # the event's last
    forecast: Forecast | None
    recording: Recording = field(repr=False)  # the event's frames, from the pre-fault frames to this revision


class MessageBuilder:
    """One for each event."""

    def __init__(self, event: Event, event_id: str, test: bool, bundle: Bundle | None) -> None:
        self._event, self.id, self._test, self._bundle = event, event_id, test, bundle
        self.last: EventMessage | None = None
        self._revised_ns, self._reason = 0, ""  # of the last message, and of the verdict in it
        self._names: list[tuple[str, tuple[int, ...], str | None]] = []
        self._hazards: dict[str, set[object]] = {}  # by kind, every place told of since it was raised

    @property
    def has_other_names(self) -> bool:
        """The disturbances are no longer those of the last message."""
        return _names(self._event.disturbances) != self._names

    def is_news(self, hazards: Sequence[Hazard], now_ns: int) -> bool:
        """A hazard has come, gone or spread. Figures that merely move are not worth a revision."""
        if {hazard.kind for hazard in hazards} != self._hazards.keys():
            return True
        if now_ns < self._revised_ns + _SPREAD_EVERY_NS:
            return False
        return any(not self._hazards[hazard.kind] >= {*hazard.buses, *hazard.pmus} for hazard in hazards)

    def revise(
        self,
        found: Assessment,
        hazards: Sequence[Hazard],
        now_ns: int,
        window_end_ns: int | None,
        outcome: Outcome | None,
    ) -> Revision:
        disturbances, last = self._event.disturbances, self.last
        faults = [one for one in disturbances if one.kind == "fault"]
        opened = next((one for one in disturbances if one.kind == "branch-open" and one.buses), None)
        severity = self._severity(found, hazards)
        withdraws = bool(last and last.severity and not severity)
        reason = self._reason_of(found, hazards, outcome) + " The alarm is withdrawn." * withdraws
        depths = [fault.depth_pu for fault in faults if fault.depth_pu is not None]
        self.last = EventMessage(
            id=self.id,
            revision=last.revision + 1 if last else 1,
            verdict=found.verdict,
            severity=severity,
            p_unstable=found.p_unstable,
            scores=found.scores,
            fault_time=_time(faults[0].t_ns if faults else None),
            clear_time=_time(faults[-1].clear_ns if faults else None),
            window_end=_time(window_end_ns),
            depth_pu=round(min(depths), 4) if depths else None,
            line=(opened.buses[0], opened.buses[1]) if opened else None,
            circuit=opened.circuit if opened else None,
            peak_spread_deg=found.peak_spread_deg,
            slip_time=_time(found.slip_ns),
            machines=found.machines,
            outcome=outcome,
            reason=with_bus_names(reason, self._bundle.case.bus_names) if self._bundle else reason,
            quality=found.quality,
            as_of=iso_time(now_ns),
            disturbances=[DisturbanceEntry.of(one) for one in disturbances],
            hazards=list(hazards),
            test=self._test,
            bundle=self._bundle.label if self._bundle else None,
        )
        self._revised_ns, self._reason = now_ns, found.reason
        self._names = _names(disturbances)
        self._hazards = {
            one.kind: {*self._hazards.get(one.kind, ()), *one.buses, *one.pmus} for one in hazards
        }
        alarm = withdraws or severity is not None
        return Revision(self.last, alarm, outcome is not None, found.forecast, self._event.recording(now_ns))

    def _reason_of(self, found: Assessment, hazards: Sequence[Hazard], outcome: Outcome | None) -> str:
        """The worst news first, and nothing twice."""
        if outcome == "slipped":
            return " ".join([found.reason, *map(hazard_sentence, hazards)])
        kinds, disturbances = {hazard.kind for hazard in hazards}, self._event.disturbances
        ended = [one for one in self.last.hazards if one.kind not in kinds] if self.last else []
        after = aftermath(disturbances, self._bundle.case) if self._bundle and disturbances else ""
        is_unstable = found.verdict == "unstable"
        measured = [hazards_ended(ended)] if ended else []
        measured += [
            hazard_sentence(one, after) for one in hazards if not (is_unstable and one.kind == "drift")
        ]
        is_old_news = measured and found.reason == self._reason and is_beside_the_point(found, hazards)
        verdict = [] if is_old_news or not found.reason else [found.reason]
        return " ".join(verdict + measured if is_unstable and "island" not in kinds else measured + verdict)

    def _severity(self, found: Assessment, hazards: Sequence[Hazard]) -> Severity | None:
        if found.verdict == "unstable" or any(hazard.is_critical for hazard in hazards):
            return "critical"
        if hazards:
            return "warning"
        return _SEVERITY[found.verdict] if self._bundle and self._event.disturbances else None


def is_beside_the_point(found: Assessment, hazards: Sequence[Hazard]) -> bool:
    """Whether the verdict's reason need not be repeated next to what is measured."""
    return found.verdict == "stable" or (
        found.verdict != "unstable" and any(one.is_critical for one in hazards)
    )


def _names(disturbances: Sequence[Disturbance]) -> list[tuple[str, tuple[int, ...], str | None]]:
    return [(one.kind, one.buses, one.circuit) for one in disturbances]


def _time(t_ns: int | None) -> str | None:
    return None if t_ns is None else iso_time(t_ns)
