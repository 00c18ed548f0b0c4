"""Follows one event with no bundle: a sag is recorded, and a slip or a hazard raises its alarm."""

from tsadaemon.assess.event import LONGEST_SEQUENCE_NS, Event
from tsadaemon.assess.event_tracker import HORIZON_NS, NEVER
from tsadaemon.assess.message import Assessment, Outcome
from tsadaemon.assess.revisions import NOT_ASSESSED, MessageBuilder, Revision
from tsadaemon.assess.wording import sag_sentence, slip_sentence
from tsadaemon.detection.disturbance import Findings
from tsadaemon.detection.drift import SUNK
from tsadaemon.detection.hazard_watch import HazardWatch
from tsadaemon.detection.out_of_step import PoleSlip, is_calm
from tsadaemon.frames.recording import NS, Recording
from tsadaemon.stream.ring import Ring

_WINDOW_NS = NS // 10  # as a bundle's, for `window_end`
_CALM_NS, _CALM = NS // 2, 0.02  # the voltages have stopped swinging


class PlainEventTracker:
    """Used as `EventTracker` is. A sag's one revision waits for calm, so that a slip can share its event."""

    due_ns = NEVER
    verdict_due = is_void = False
    is_settled = True

    def __init__(self, ring: Ring, watch: HazardWatch, event: Event, messages: MessageBuilder) -> None:
        self._ring, self._watch, self.event, self.messages = ring, watch, event, messages
        self._window_end_ns: int | None = None
        self._has_news = False

    def note(self, findings: Findings, now_ns: int) -> None:
        self.event.note(findings, is_settled=True)
        self._has_news |= self.messages.has_other_names or not self.event.fault_on
        self._window_end_ns = None

    def fill(self, late: Recording) -> None:
        self.event.sequence.buffer.fill(late)

    def prepare(self, now_ns: int) -> None:
        """With no verdict to give, there is nothing to prepare."""

    def act(self, now_ns: int) -> Revision | None:
        sequence, watch = self.event.sequence, self._watch
        sequence.recording(now_ns)
        if watch.hazards and not watch.out_of_sight:
            is_news = self.messages.is_news(watch.hazards, now_ns) or self._has_news
            return self._publish(now_ns) if is_news else None
        if self.event.fault_on:
            is_over = now_ns > sequence.start_ns + HORIZON_NS
        else:
            is_quiet = is_calm(self._ring, now_ns, _CALM_NS, _CALM) and not watch.is_depressed(now_ns, SUNK)
            is_over = now_ns > sequence.last_ns + (_CALM_NS if is_quiet else HORIZON_NS)
            if is_over and not is_quiet and now_ns < sequence.start_ns + LONGEST_SEQUENCE_NS:
                is_over = not watch.unrest(now_ns)
        return self.close(now_ns) if is_over or self.messages.last else None

    def slipped(self, slip: PoleSlip) -> Revision:
        reason = slip_sentence(slip, [], self.event.disturbances)
        found = Assessment("unstable", reason, 1.0, slip_ns=slip.apart_ns)
        return self.messages.revise(found, [], slip.t_ns, self._window_end(), "slipped")

    def close(self, now_ns: int) -> Revision:
        return self._publish(now_ns, "unknown")

    def _window_end(self) -> int | None:
        sequence = self.event.sequence
        if sequence.disturbances and not self.event.fault_on:
            self._window_end_ns = self._window_end_ns or self._ring.first_from(sequence.last_ns + _WINDOW_NS)
        return self._window_end_ns

    def _publish(self, now_ns: int, outcome: Outcome | None = None) -> Revision:
        sags, self._has_news = self.event.sequence.disturbances, False
        found = Assessment("unassessable", sag_sentence(sags[-1])) if sags else NOT_ASSESSED
        end_ns = self._window_end()
        return self.messages.revise(
            found, self._watch.hazards, now_ns, end_ns if end_ns and end_ns <= now_ns else None, outcome
        )
