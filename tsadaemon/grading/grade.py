"""One event's verdict against what really happened."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tsadaemon.assess.message import DisturbanceEntry, EventMessage, Verdict, time_ns
from tsadaemon.detection.disturbance import Disturbance
from tsadaemon.grading.truth import Truth

_NS_PER_MS, _WINDOW_NS = 1e6, 100_000_000
_TIMING_SLACK_NS = 35_000_000  # two cycles: a disturbance timed worse than this is not named rightly


@dataclass(frozen=True, slots=True)
class Grade:
    """None is an answer that was not given, or a comparison that does not apply."""

    unstable: bool
    verdict: Verdict | None = None
    p_unstable: float | None = None
    ensemble: float | None = None
    lookahead: float | None = None
    alarmed: bool = False  # by any revision, warnings included
    spurious: int = 0
    clear_error_ms: float | None = None
    line_right: bool | None = None
    machines_right: bool | None = None
    slip_error_ms: float | None = None
    named: bool | None = None  # every disturbance, and nothing else

    def right(self, probability: float | None) -> bool:
        return probability is not None and (probability >= 0.5) == self.unstable

    @property
    def missed(self) -> bool:
        return self.unstable and self.verdict in ("stable", None)

    @property
    def false_alarm(self) -> bool:
        return not self.unstable and self.verdict == "unstable"

    @property
    def undecided(self) -> bool:
        return self.verdict not in ("stable", "unstable")

    @property
    def mistake(self) -> str | None:
        """The worst thing wrong with the answer, if anything is."""
        if self.verdict is None:
            return "no answer"
        if self.missed:
            return "missed"
        if self.false_alarm:
            return "false alarm"
        if self.p_unstable is None:
            return "unassessable"
        if not self.right(self.p_unstable):
            return "leant the wrong way"
        return "extra event" if self.spurious else None


def graded_verdict(truth: Truth, messages: Sequence[EventMessage]) -> EventMessage | None:
    if truth.standing and messages:
        return messages[-1]
    return next((message for message in messages if message.revision == 1), None)


def grade(truth: Truth, messages: Sequence[EventMessage]) -> Grade:
    """Grade all that was published about one event, in the order of publishing."""
    first = graded_verdict(truth, messages)
    named = None if truth.disturbances is None else _named(*_before_slip(first, truth.disturbances))
    spurious = max(len({message.id for message in messages}) - 1, 0)
    if first is None:
        unanswered = Grade(
            truth.unstable, spurious=spurious, line_right=False if truth.line else None, named=named
        )
        # With no fault to answer for, silence says that the grid is stable.
        is_answer = truth.standing and truth.fault_ns is None
        return replace(unanswered, verdict="stable", p_unstable=0.0) if is_answer else unanswered
    caught = truth.unstable and first.verdict == "unstable"
    return Grade(
        truth.unstable,
        first.verdict,
        first.p_unstable,
        first.scores.ensemble,
        first.scores.lookahead,
        alarmed=any(message.severity for message in messages),
        spurious=spurious,
        clear_error_ms=_error_ms(first.clear_time, truth.clear_ns),
        line_right=_line_right(first.line, truth),
        machines_right=_same_buses(first.machines, truth.machines) if caught else None,
        slip_error_ms=_error_ms(first.slip_time, truth.slip_ns) if caught else None,
        named=named,
    )


def _line_right(said: tuple[int, int] | None, truth: Truth) -> bool | None:
    """Of lines that open together, either is the first."""
    openings = [one for one in truth.disturbances or () if one.kind == "branch-open"]
    if any(one.t_ns == openings[0].t_ns and _same_buses(said, one.buses) for one in openings):
        return True
    return _same_buses(said, truth.line)


def _before_slip(
    message: EventMessage | None, true: Sequence[Disturbance]
) -> tuple[Sequence[DisturbanceEntry], Sequence[Disturbance]]:
    """A slip ends the event, so what is switched in the window before it, or later, is no part of it."""
    if not (message and message.outcome == "slipped" and message.as_of):
        return message.disturbances if message else [], true
    until_ns = time_ns(message.as_of) - _WINDOW_NS
    said = [entry for entry in message.disturbances if time_ns(entry.time) < until_ns]
    return said, [one for one in true if one.t_ns < until_ns]


def _named(said: Sequence[DisturbanceEntry], true: Sequence[Disturbance]) -> bool:
    """Each switching at its place and time, and each fault at its time.

    Lost load counts if one of its buses is named: while a fault is on, it cannot be timed.
    """
    lost = {bus for entry in said if entry.kind == "load-loss" for bus in entry.buses}
    truly_lost = {bus for one in true if one.kind == "load-loss" for bus in one.buses}
    if not (lost & truly_lost if truly_lost else all(entry.kind != "load-loss" for entry in said)):
        return False
    left = [entry for entry in said if entry.kind != "load-loss"]
    for one in true:
        if one.kind != "load-loss":
            if not (match := next((entry for entry in left if _is_same(entry, one)), None)):
                return False
            left.remove(match)
    return not left


def _is_same(entry: DisturbanceEntry, one: Disturbance) -> bool:
    placed = one.kind == "fault" or set(entry.buses) == set(one.buses)
    return entry.kind == one.kind and placed and abs(time_ns(entry.time) - one.t_ns) <= _TIMING_SLACK_NS


def _error_ms(said: str | None, true_ns: int | None) -> float | None:
    return None if said is None or true_ns is None else (time_ns(said) - true_ns) / _NS_PER_MS


def _same_buses(said: Sequence[int] | None, true: Sequence[int] | None) -> bool | None:
    return None if true is None else set(said or ()) == set(true)
