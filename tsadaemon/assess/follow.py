"""Follows one event from its first verdict to its outcome, and decides which changes are worth a revision."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Protocol

import msgspec
import numpy as np

from tsadaemon.arrays import Flags
from tsadaemon.assess.assessor import Assessor
from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.message import Assessment, EventMessage, Forecast, Outcome, Severity, Verdict, iso_time
from tsadaemon.detection.edges import NEVER
from tsadaemon.detection.events import LONGEST_NS, Event
from tsadaemon.detection.rotors import Rotors, Slip
from tsadaemon.detection.triggers import HORIZON_NS
from tsadaemon.estimation.fault import Fault
from tsadaemon.frames.recording import Recording
from tsadaemon.grid.case import Case
from tsadaemon.words import name_machines

_MS = 1_000_000
_LOOKS_AGAIN_NS = tuple(ms * _MS for ms in (100, 250, 500, 900, 1500, 2500, 3500))  # after the window
_STUCK_STEP_NS = 50 * _MS  # between looks at a fault that stays on
_AT_RISK_DEG = 30.0  # a predicted swing, against the other machines
_UNSURE = 0.2  # about the share of faults that are unstable: bad data cannot show a smaller risk
_SEVERITY: dict[Verdict, Severity | None] = {
    "stable": None,
    "uncertain": "warning",
    "unassessable": "warning",
    "unstable": "critical",
}


@dataclass(frozen=True)
class Revision:
    message: EventMessage
    alarm: bool  # it also goes on the alarm topic
    final: bool  # the event's last
    forecast: Forecast | None
    recording: Recording = field(repr=False)  # the event's frames, from the lead-in to this revision


class Setting(Protocol):
    """What a follower needs to know of the monitor that it works for."""

    bundle: Bundle | None
    window_ns: int
    longest_ns: int
    doubts: list[str]
    refusal: str | None


class Follower:
    """Call `act` at the first frame at or after `due_ns`, until a revision is final."""

    def __init__(
        self, setting: Setting, event: Event, event_id: str, test: bool, rotors: Rotors | None
    ) -> None:
        self.event, self._setting, self._id, self._test, self._rotors = event, setting, event_id, test, rotors
        self.due_ns = NEVER
        self._assessor, self._prepares = Assessor(setting.bundle) if setting.bundle else None, True
        self._running = ~rotors.idle_before(event.start_ns) if rotors else np.zeros(0, bool)
        self._revision = 0
        self._said: Assessment | None = None  # the last revision's
        self._alarm_stands = False
        self._assessments: list[Assessment] = []
        self._window_end_ns: int | None = None  # of the latest fault, once that has been assessed
        self._slip: Slip | None = None

    def note(self, fault: Fault) -> None:
        """Take in what the triggers have learnt."""
        self.event.note(fault)
        self._window_end_ns = None
        if fault.clear_ns is None:
            self.due_ns = fault.start_ns + self._setting.longest_ns + _STUCK_STEP_NS
        else:
            self.due_ns = fault.clear_ns + self._setting.window_ns

    def prepare(self, now_ns: int) -> None:
        """While the window is open, use the time between frames for all that can be done already."""
        if self._assessor and self._prepares and self._window_end_ns is None and not self._setting.refusal:
            try:
                self._assessor.prepare(self.event.recording(now_ns), self.event.faults)
            except Exception:  # it is tried again for the verdict, which then says what failed
                self._prepares = False

    def act(self, now_ns: int, clearing_seen: bool) -> Revision | None:
        """`clearing_seen`: the triggers are timing an edge that may end the fault."""
        fault = self.event.faults[-1]
        closes_ns = min(fault.start_ns + HORIZON_NS, self.event.start_ns + LONGEST_NS)
        if now_ns >= closes_ns and self._said:
            return self.close(now_ns, complete=True)
        if fault.clear_ns is None:
            self.due_ns = now_ns + (1 if clearing_seen else _STUCK_STEP_NS - _MS)
            return None if clearing_seen else self._look_at_stuck_fault(now_ns)
        is_first_look = self._window_end_ns is None
        if is_first_look:
            self._window_end_ns = self.event.first_frame_from(fault.clear_ns + self._setting.window_ns)
        assert self._window_end_ns
        looks = (self._window_end_ns + after_ns - _MS for after_ns in _LOOKS_AGAIN_NS)
        self.due_ns = min(next((due_ns for due_ns in looks if due_ns > now_ns), NEVER), closes_ns)
        if not is_first_look:
            return self._look_again(now_ns)
        found = self._assess(self._window_end_ns, Assessor.assess)
        if self._slip:
            return self._slipped(found, now_ns)
        return self._publish(self._no_milder(found), now_ns, None if self._setting.bundle else "unknown")

    def slipped(self, slip: Slip) -> Revision | None:
        """A slip that comes before the first verdict waits for it, a tenth of a second or so."""
        self._slip = self._slip or slip
        if self.event.faults and not self._said:
            return None
        return self._slipped(self._said or Assessment("unstable", ""), slip.t_ns)

    def close(self, now_ns: int, complete: bool = False) -> Revision:
        """The last revision. Unless `complete`, the data has stopped before the outcome could be known."""
        found, fault = self._said, self.event.faults[-1]
        if fault.clear_ns is None:
            found = self._no_milder(self._while_on(now_ns, ended=not complete))
        elif not found or self._window_end_ns is None:
            self._window_end_ns = now_ns
            found = self._no_milder(self._assess(now_ns, Assessor.assess))
        if self._slip:
            return self._slipped(found, now_ns)
        if not (self._said and self._rotors and fault.clear_ns):
            return self._publish(found, now_ns, "unknown")
        trouble = self._rotors.trouble(self._running) if complete else None
        if trouble and found.verdict == "stable":
            reason = f"The machines were expected to stay in step, but {trouble}."
            return self._publish(replace(found, verdict="uncertain", reason=reason), now_ns, "unknown")
        if against := trouble or self._why_unsure(self._rotors, now_ns, complete):
            reason = f"{found.reason.removesuffix('.')}; the outcome is unknown, because {against}."
            return self._publish(replace(found, reason=reason), now_ns, "unknown")
        reason = "Every machine at risk is in step 5 s after the fault"
        reason += ", so the alarm is withdrawn." if self._alarm_stands else "."
        if self._alarm_stands:
            found = replace(
                found, verdict="stable", p_unstable=0.0, slip_ns=None, machines=None, peak_spread_deg=None
            )
        return self._publish(replace(found, reason=reason), now_ns, "held")

    def _why_unsure(self, rotors: Rotors, now_ns: int, complete: bool) -> str | None:
        if not complete:
            return "the data ended within 5 s of the fault"
        if self._setting.refusal or self._setting.doubts:
            return "the data fails its checks"
        if now_ns < self.event.faults[-1].start_ns + HORIZON_NS:
            return "faults are still following one another"
        assert self._setting.bundle
        case = self._setting.bundle.case
        risks = [_at_risk(found, found.forecast, case) for found in self._assessments if found.forecast]
        at_risk = np.logical_or.reduce(risks) & self._running if risks else self._running
        return rotors.why_unsure(at_risk, self.event.start_ns)

    def _look_again(self, now_ns: int) -> Revision | None:
        """Later frames can raise an alarm. Only the outcome lowers one."""
        assert self._said
        if self._said.verdict == "unstable":
            return None
        found = self._assess(now_ns, Assessor.assess)
        leans_unstable = self._said.verdict == "stable" and (found.p_unstable or 0.0) >= 0.5
        return self._publish(found, now_ns) if found.verdict == "unstable" or leans_unstable else None

    def _look_at_stuck_fault(self, now_ns: int) -> Revision | None:
        if self._said and self._said.verdict == "unstable":
            return None
        found = self._while_on(now_ns, ended=False)
        if self._slip:
            return self._slipped(found, now_ns)
        if not self._setting.bundle:
            self.due_ns = self.event.faults[-1].start_ns + HORIZON_NS
            return self._publish(found, now_ns, "unknown") if now_ns >= self.due_ns else None
        is_news = not self._said or self._said.verdict != found.verdict
        return self._publish(found, now_ns) if is_news else None

    def _while_on(self, now_ns: int, ended: bool) -> Assessment:
        on_ms = (now_ns - self.event.faults[-1].start_ns) / _MS
        state = (
            f"The data ends {on_ms:.0f} ms into the fault"
            if ended
            else f"The fault is still on after {on_ms:.0f} ms"
        )
        found = self._assess(now_ns, Assessor.assess_clearing_now)
        if found.verdict == "unstable":
            who = name_machines(found.machines) if found.machines else "a machine"
            return replace(found, reason=f"{state}, and {who} will slip even if it is cleared now.")
        advice = "its clearing was not seen" if ended else "a breaker may be stuck"
        return Assessment("unassessable", f"{state}: {advice}.", quality=found.quality)

    def _assess(
        self, until_ns: int, method: Callable[[Assessor, Recording, list[Fault]], Assessment]
    ) -> Assessment:
        faults = self.event.faults
        if not self._assessor:
            return Assessment("unassessable", _describe(faults[-1]))
        if self._setting.refusal:
            return Assessment("unassessable", self._setting.refusal)
        try:
            found = method(self._assessor, self.event.recording(until_ns), faults)
            self._assessments.append(found)
        except Exception as error:
            logging.getLogger(__name__).exception("the assessment of %s failed", self._id)
            return Assessment(
                "unassessable", f"The assessment failed ({type(error).__name__}): check the grid."
            )
        doubts = list(self._setting.doubts)
        if faults[-1].in_gap and found.verdict == "stable":
            doubts.append("The fault began or was cleared during a gap in the data.")
        return _doubted(found, doubts) if doubts else found

    def _no_milder(self, found: Assessment) -> Assessment:
        """A further fault's assessment does not lower the alarm that an earlier one raised."""
        said = self._said
        if said and said.verdict == "unstable" and found.verdict != "unstable":
            return said
        if self._alarm_stands and found.verdict == "stable":
            reason = (
                "The grid should hold, but the warning stands until every machine at risk is seen in step."
            )
            return replace(found, verdict="uncertain", reason=reason)
        return found

    def _slipped(self, found: Assessment, now_ns: int) -> Revision:
        assert self._slip
        slip = self._slip
        machines = slip.machines if slip.all_seen else found.machines or slip.machines
        who = "Part of the grid has"
        if machines:
            who = f"{name_machines(machines).capitalize()} {'have' if len(machines) > 1 else 'has'}"
        cause = "with no fault before it" if not self.event.faults else "after the fault"
        if found.line:
            cause = "after the loss of line {}-{}".format(*found.line)
        reason = f"{who} lost synchronism, {cause}: the slip is measured, not predicted."
        slip_ns = slip.apart_ns if self._said or not found.slip_ns else found.slip_ns
        found = replace(found, verdict="unstable", p_unstable=1.0, machines=machines or None, slip_ns=slip_ns)
        return self._publish(replace(found, reason=reason), now_ns, "slipped")

    def _publish(self, found: Assessment, now_ns: int, outcome: Outcome | None = None) -> Revision:
        bundle, faults = self._setting.bundle, self.event.faults
        severity = _SEVERITY[found.verdict] if bundle else None
        alarm = self._alarm_stands or severity is not None
        self._revision, self._said, self._alarm_stands = self._revision + 1, found, alarm
        message = EventMessage(
            id=self._id,
            revision=self._revision,
            verdict=found.verdict,
            severity=severity,
            p_unstable=found.p_unstable,
            scores=found.scores,
            fault_time=_time(faults[0].start_ns if faults else None),
            clear_time=_time(faults[-1].clear_ns if faults else None),
            window_end=_time(self._window_end_ns),
            depth_pu=round(min(fault.depth_pu for fault in faults), 4) if faults else None,
            line=found.line,
            circuit=found.circuit,
            peak_spread_deg=found.peak_spread_deg,
            slip_time=_time(found.slip_ns),
            machines=found.machines,
            outcome=outcome,
            reason=found.reason,
            quality=found.quality,
            test=self._test,
            bundle=bundle.label if bundle else None,
        )
        return Revision(message, alarm, outcome is not None, found.forecast, self.event.recording(now_ns))


def _at_risk(found: Assessment, forecast: Forecast, case: Case) -> Flags:
    swings = forecast.angles_deg - forecast.angles_deg[0]
    with np.errstate(invalid="ignore"):
        swings = abs(swings - np.median(swings[:, ~np.isnan(swings[0])], axis=1, keepdims=True))
    named = np.isin(case.bus_numbers[case.machine_buses], found.machines or [])
    return np.asarray(named | ~(np.fmax.reduce(swings, axis=0) < _AT_RISK_DEG))


def _time(t_ns: int | None) -> str | None:
    return None if t_ns is None else iso_time(t_ns)


def _describe(fault: Fault) -> str:
    lasting = f" for {(fault.clear_ns - fault.start_ns) / _MS:.0f} ms" if fault.clear_ns else ""
    return (
        f"The voltage sagged to {fault.depth_pu:.2f} pu{lasting}; with no bundle, stability is not assessed."
    )


def _doubted(found: Assessment, doubts: list[str]) -> Assessment:
    quality = msgspec.structs.replace(found.quality, doubts=[*found.quality.doubts, *doubts])
    if found.verdict == "unassessable":
        return replace(found, reason=f"The fault cannot be assessed: {doubts[0]}", quality=quality)
    guess = f"it is only a guess that the grid is {found.verdict}"
    result = "whether the grid is stable cannot be told" if found.verdict == "uncertain" else guess
    reason = f"{doubts[0].removesuffix('.')}, so {result}."
    if found.quality.doubts:  # nor does the model fit, so the line that it points to is a guess too
        found = replace(found, line=None, circuit=None)
    p_unstable = min(max(found.p_unstable or 0.0, _UNSURE), 1 - _UNSURE)
    return replace(found, verdict="uncertain", reason=reason, quality=quality, p_unstable=p_unstable)
