"""Follows one event: a verdict after each disturbance, the hazards as they come and go, and the outcome."""

from dataclasses import replace

from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.bundle_detector import BundleDetector
from tsadaemon.assess.event import LONGEST_SEQUENCE_NS, SAME_SWITCHING_NS, Event
from tsadaemon.assess.message import Assessment, Outcome
from tsadaemon.assess.outcome import MachinesAtRisk, Objection
from tsadaemon.assess.revisions import NOT_ASSESSED, MessageBuilder, Revision, is_beside_the_point
from tsadaemon.assess.verdicts import DataChecks, Verdicts
from tsadaemon.assess.wording import aftermath, slip_sentence
from tsadaemon.detection.disturbance import Disturbance, Findings
from tsadaemon.detection.hazard_watch import HazardWatch
from tsadaemon.detection.out_of_step import OutOfStepDetector, PoleSlip
from tsadaemon.frames.recording import NS, Recording
from tsadaemon.words import name_machines

NEVER = 2**63 - 1
HORIZON_NS = 5 * NS  # from the start of the latest disturbance until the machines can be said to have held
_MS = 1_000_000
_LOOKS_AGAIN_NS = tuple(ms * _MS for ms in (100, 250, 500, 900, 1500, 2500, 3500))  # after the window
_STUCK_STEP_NS, _DRIFT_STEP_NS = 50 * _MS, 500 * _MS  # between looks at a fault that stays on, and at a drift
_USUAL_FAULT_NS = 600 * _MS  # a fault that lasts longer puts the horizon off by the rest
_MOST_WINDOWS = 2.5  # that a verdict is put off while further switchings keep coming
_LONGEST_WAIT_NS = 100 * _MS  # for the detector to explain an edge
_PATIENCE_NS = 120 * NS  # for a grid to come to rest, when no hazard stands
_STILL_DEPRESSED = 0.02  # a voltage this far under its level shows that a fault is still on


class EventTracker:
    """Call `act` at the first frame at or after `due_ns`, and at each of the hazard watch's samples."""

    def __init__(
        self,
        checks: DataChecks,
        watch: HazardWatch,
        bundle: Bundle,
        detector: BundleDetector,
        out_of_step: OutOfStepDetector,
        event: Event,
        messages: MessageBuilder,
    ) -> None:
        self._checks, self._bundle, self._detector, self._out_of_step = checks, bundle, detector, out_of_step
        self.event, self.messages, self._watch = event, messages, watch
        self._window_ns = round(NS * bundle.window_s)
        self._longest_ns = round(NS * max(ranges.duration_s[1] for ranges in bundle.ranges))
        self._standing = NOT_ASSESSED  # the verdict that stands
        self._slip: PoleSlip | None = None
        self._window_end_ns: int | None = None
        self._is_split = False
        self._begin_sequence()

    def _begin_sequence(self) -> None:
        sequence = self.event.sequence
        start_ns = max(sequence.start_ns, self.event.opened_ns)
        self._at_risk = MachinesAtRisk(self._bundle.case, self._out_of_step, start_ns)
        self._verdicts = Verdicts(self._checks, self._detector, sequence, self._at_risk, self.messages.id)
        self._verdict_ns = self._look_ns = NEVER  # when a new window's verdict is due, and the next look
        self._assessed_ns = 0  # the last switching that has had its whole window
        self._faults_assessed = list[bool]()  # for each fault behind the standing verdict, whether it was on
        self._is_stuck = False  # a fault has outlasted the usual, and that has been said
        self._acted_ns, self._restless_ns = 0, start_ns
        self.is_settled = False  # the machines are seen to have held

    @property
    def due_ns(self) -> int:
        horizon_ns = self._horizon_ns()
        look_ns = max(min(self._verdict_ns, self._look_ns), self._acted_ns + 1)
        return min(look_ns, horizon_ns if horizon_ns > self._acted_ns else NEVER)

    @property
    def verdict_due(self) -> bool:
        """A fault is on or a window is open, and nothing has been said of it yet."""
        return self._verdict_ns != NEVER and not self._is_stuck

    @property
    def is_void(self) -> bool:
        """All that opened the event has been withdrawn before anything was said."""
        return not (self.messages.last or self.event.disturbances or self._watch.hazards or self._slip)

    def note(self, findings: Findings, now_ns: int) -> None:
        sequence, known = self.event.sequence, self.event.sequence.disturbances
        self.event.note(findings, self.is_settled)
        if self.event.sequence is not sequence:
            self._begin_sequence()
            self._out_of_step.restart()
        elif sequence.disturbances == known:
            return
        fault, detected = self.event.fault_on, self.event.sequence.disturbances
        new_ns = [one.last_ns for one in detected if one.last_ns > self._assessed_ns + SAME_SWITCHING_NS]
        if fault:
            # An earlier fault's verdict keeps its time, in case the machines are lost already.
            is_owed = any(one.clear_ns and one.clear_ns > self._assessed_ns for one in detected)
            owed_ns = self._verdict_ns if is_owed else NEVER
            self._verdict_ns, self._look_ns = min(owed_ns, self._overdue_ns(fault)), NEVER
            self._window_end_ns = None
        elif new_ns:
            latest_ns = max((one.clear_ns or 0 for one in detected), default=0)
            put_off_ns = max(min(new_ns), latest_ns) + round(_MOST_WINDOWS * self._window_ns)
            self._verdict_ns, self._look_ns = min(max(new_ns) + self._window_ns, put_off_ns), NEVER
            self._is_stuck = False
        else:  # only a correction
            self._verdict_ns, self._look_ns = NEVER, now_ns if detected else NEVER
        self.is_settled &= not (fault or new_ns)
        self._acted_ns = min(self._acted_ns, now_ns - 1)

    def fill(self, late: Recording) -> None:
        self._verdicts.fill(late)

    def prepare(self, now_ns: int) -> None:
        """While the window is open, use the time between frames for all that can be done already."""
        if self.verdict_due:
            self._verdicts.prepare(now_ns)

    def act(self, now_ns: int) -> Revision | None:
        self._acted_ns, standing = now_ns, self._standing
        self.event.sequence.recording(now_ns)  # the stream's own ring is shorter than a sequence
        was_split, self._is_split = self._is_split, any(one.kind == "island" for one in self._watch.hazards)
        if was_split and not self._is_split:
            self._out_of_step.rejoin()
        is_news = False
        if now_ns >= min(self._verdict_ns, self._look_ns) and self._waits_for_edge(now_ns):
            pass
        elif now_ns >= self._verdict_ns:
            is_news = (
                self._look_at_fault(fault, now_ns)
                if (fault := self.event.fault_on)
                else self._give_verdict(now_ns)
            )
        elif now_ns >= self._look_ns:
            is_news = self._look_again(now_ns)
        if self.verdict_due and not is_news:
            return None
        if self._slip:
            return self._slipped(now_ns)
        if (machines := self._watch.running_away) and self._standing.verdict != "unstable":
            reason = (
                f"{name_machines(machines).capitalize()} will slip: the angle is running away ever faster."
            )
            self._standing = Assessment(
                "unstable", reason, 1.0, quality=self._standing.quality, machines=machines
            )
        if now_ns >= self._horizon_ns() and (final := self._settle(now_ns)):
            return final
        is_news |= self._standing.verdict != standing.verdict or self.messages.is_news(
            self._watch.hazards, now_ns
        )
        return self._publish(now_ns) if is_news else None

    def slipped(self, slip: PoleSlip) -> Revision | None:
        """A slip that comes before the event's first verdict waits for it, a tenth of a second or so."""
        self._slip = self._slip or slip
        return None if self.verdict_due and not self.messages.last else self._slipped(slip.t_ns)

    def close(self, now_ns: int) -> Revision:
        """The last revision, when the data has stopped before the outcome could be known."""
        is_new = self._verdict_ns != NEVER
        if self.event.fault_on:
            self._take(self._verdicts.while_on(now_ns, ended=True))
        elif is_new:
            self._give_verdict(now_ns)
        if self._slip:
            return self._slipped(now_ns)
        if is_new:
            return self._publish(now_ns, "unknown")
        if now_ns < self._horizon_ns():
            return self._unknown(now_ns, f"the data ended within 5 s of the {self._subject()}")
        if self._watch.hazards:
            return self._unknown(now_ns, "the data ended before the grid was calm")
        if objection := self._objection():
            return self._unknown(now_ns, objection.clause)
        unrest = self._watch.unrest(now_ns) or "the grid is settling"
        return self._unknown(now_ns, f"the data ends while {unrest}")

    def _horizon_ns(self) -> int:
        detected = self.event.sequence.disturbances
        # The line that clears a fault does not start the 5 s again.
        cleared = [one.clear_ns for one in detected if one.clear_ns]
        starts = [
            one.t_ns
            for one in detected
            if one.kind != "branch-open" or all(abs(one.t_ns - t_ns) > self._window_ns for t_ns in cleared)
        ]
        starts += [t_ns - _USUAL_FAULT_NS for t_ns in cleared]
        return max(starts) + HORIZON_NS if starts else 0

    def _subject(self) -> str:
        return (
            "fault" if any(one.kind == "fault" for one in self.event.sequence.disturbances) else "disturbance"
        )

    def _waits_for_edge(self, now_ns: int) -> bool:
        """Whether to put off what is due, since a switching in the newest frames is not yet understood."""
        return self._detector.timing_edge and now_ns < min(self._verdict_ns, self._look_ns) + _LONGEST_WAIT_NS

    def _give_verdict(self, now_ns: int) -> bool:
        sequence = self.event.sequence
        ends_ns = sequence.last_ns + self._window_ns
        frames_ns = sequence.recording(now_ns).t_ns
        # Findings that came late are still assessed on their window, so that the verdict is the same.
        self._window_end_ns = int(frames_ns[min(int(frames_ns.searchsorted(ends_ns)), len(frames_ns) - 1)])
        self._take(self._verdicts.assess(self._window_end_ns))
        if now_ns < ends_ns:
            self._verdict_ns, self._assessed_ns = ends_ns, sequence.last_ns - 2 * SAME_SWITCHING_NS
        else:
            self._verdict_ns, self._assessed_ns = NEVER, sequence.last_ns
            self._plan_look(now_ns)
        return True

    def _plan_look(self, now_ns: int) -> None:
        looks = ((self._window_end_ns or now_ns) + after_ns - _MS for after_ns in _LOOKS_AGAIN_NS)
        self._look_ns = next((look_ns for look_ns in looks if look_ns > now_ns), now_ns + _DRIFT_STEP_NS)
        if self.is_settled or self._look_ns > self.event.sequence.start_ns + LONGEST_SEQUENCE_NS:
            self._look_ns = NEVER

    def _look_again(self, now_ns: int) -> bool:
        """Later frames can raise an alarm. Only other disturbances, or the outcome, lower one."""
        self._plan_look(now_ns)
        standing, is_corrected = self._standing, self.messages.has_other_names
        is_early = now_ns < (self._window_end_ns or 0) + _LOOKS_AGAIN_NS[-1] + _DRIFT_STEP_NS // 2
        is_drifting = any(hazard.kind == "drift" for hazard in self._watch.hazards)
        if not is_corrected and (standing.verdict == "unstable" or not (is_early or is_drifting)):
            return False
        self._verdicts.reread()
        found = self._verdicts.assess(now_ns)
        leans_unstable = standing.verdict == "stable" and (found.p_unstable or 0.0) >= 0.5
        if not (found.verdict == "unstable" or leans_unstable or is_corrected):
            return False
        self._take(found)
        return True

    def _overdue_ns(self, fault: Disturbance) -> int:
        """When it has outlasted the longest that the bundle knows."""
        return fault.t_ns + self._longest_ns + _STUCK_STEP_NS

    def _look_at_fault(self, fault: Disturbance, now_ns: int) -> bool:
        if now_ns < self._overdue_ns(fault):
            self._verdict_ns, found = self._overdue_ns(fault), self._verdicts.while_on(now_ns, ended=False)
            self._standing = found if found.verdict == "unstable" else self._standing
            return self._standing is found
        self._verdict_ns = now_ns + _STUCK_STEP_NS - _MS if now_ns < self._horizon_ns() else NEVER
        standing, was_stuck, self._is_stuck = self._standing, self._is_stuck, True
        if standing.verdict != "unstable":
            self._take(self._verdicts.while_on(now_ns, ended=False))
        return not was_stuck or self._standing.verdict != standing.verdict

    def _take(self, found: Assessment) -> None:
        """A switching may save the machines, so its verdict replaces the last. A further fault cannot."""
        standing = self._standing
        faults = [one.is_on for one in self.event.sequence.disturbances if one.kind == "fault"]
        may_lower, self._faults_assessed = faults == self._faults_assessed and not any(faults), faults
        if (
            standing is NOT_ASSESSED
            or found.verdict == "unstable"
            or (may_lower and found.verdict == "stable")
        ):
            self._standing = found
        elif standing.verdict != "stable" and found.verdict == "stable":
            reason = (
                "The grid should hold, but the warning stands until every machine at risk is seen in step."
            )
            self._standing = (
                standing
                if standing.verdict == "unstable"
                else replace(found, verdict="uncertain", reason=reason)
            )
        elif standing.verdict != "unstable":
            self._standing = found

    def _settle(self, now_ns: int) -> Revision | None:
        """Past the horizon: see whether the machines have held, and end the event once the grid is calm."""
        watch = self._watch
        if watch.out_of_sight:
            return self._unknown(now_ns, "the PMUs that showed the hazard have been silent for a minute")
        if self.event.fault_on:
            if watch.hazards or watch.is_depressed(now_ns, _STILL_DEPRESSED):
                self._restless_ns = now_ns
            if now_ns < self._restless_ns + _PATIENCE_NS:
                return None
            return self._unknown(now_ns, "no voltage shows the fault, though its clearing was not seen")
        rotors_moving = any(hazard.kind in ("island", "drift", "oscillation") for hazard in watch.hazards)
        if watch.hazards:
            self._restless_ns = now_ns
            if not (self.is_settled or rotors_moving or watch.rotor_unrest(now_ns) or self._objection()):
                self._hold(now_ns)
            return None
        unrest, objection = watch.unrest(now_ns), self._objection()
        is_swinging = bool(objection and objection.will_pass)
        if (unrest or is_swinging) and now_ns < self._restless_ns + _PATIENCE_NS:
            return None
        if objection and objection.is_trouble and self._standing.verdict == "stable":
            reason = f"The machines were expected to stay in step, but {objection.clause}."
            self._standing = replace(self._standing, verdict="uncertain", reason=reason)
            return self._publish(now_ns, "unknown")
        if clause := objection.clause if objection else unrest:
            return self._unknown(now_ns, clause)
        self._hold(now_ns)
        return self._publish(now_ns, "held")

    def _objection(self) -> Objection | None:
        objection = self._at_risk.objection(self.event.sequence.disturbances)
        if (self._checks.refusal or self._checks.doubts) and not (objection and objection.is_trouble):
            return Objection("the data fails its checks", is_trouble=False)
        return objection

    def _hold(self, now_ns: int) -> None:
        standing, self.is_settled, self._look_ns = self._standing, True, NEVER
        if standing.verdict != "stable":
            standing = replace(
                standing, verdict="stable", p_unstable=0.0, slip_ns=None, machines=None, peak_spread_deg=None
            )
        reason, after_s = "The machines are in step.", (now_ns - self._horizon_ns() + HORIZON_NS) / NS
        if disturbances := self.event.sequence.disturbances:
            after = aftermath(disturbances, self._bundle.case)
            reason = f"Every machine at risk is in step {after_s:.0f} s {after}."
        self._standing = replace(standing, reason=reason)

    def _unknown(self, now_ns: int, because: str) -> Revision:
        is_left_out = self._watch.hazards and is_beside_the_point(self._standing, self._watch.hazards)
        standing = "" if is_left_out else self._standing.reason.removesuffix(".")
        reason = f"{standing}; the outcome" if standing else "The outcome"
        self._standing = replace(self._standing, reason=f"{reason} is unknown, because {because}.")
        return self._publish(now_ns, "unknown")

    def _slipped(self, now_ns: int) -> Revision:
        assert self._slip
        slip, found = self._slip, self._standing
        machines = slip.machines if slip.all_seen else found.machines or slip.machines
        slip_ns = slip.apart_ns if self.messages.last or not found.slip_ns else found.slip_ns
        reason = slip_sentence(slip, machines, self.event.disturbances, self._bundle.case)
        self._standing = replace(
            found,
            verdict="unstable",
            reason=reason,
            p_unstable=1.0,
            machines=machines or None,
            slip_ns=slip_ns,
        )
        return self._publish(now_ns, "slipped")

    def _publish(self, now_ns: int, outcome: Outcome | None = None) -> Revision:
        # A slip sets off most hazards, and says more than any of them.
        hazards = [one for one in self._watch.hazards if outcome != "slipped" or one.kind == "island"]
        return self.messages.revise(self._standing, hazards, now_ns, self._window_end_ns, outcome)
