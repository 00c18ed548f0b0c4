"""One event's first verdict against what really happened."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tsadaemon.assess.message import EventMessage, Verdict, time_ns

_NS_PER_MS = 1e6


@dataclass(frozen=True, slots=True)
class Truth:
    """What happened, in the recording's time. Of a recorded event, only `unstable` may be known."""

    unstable: bool
    fault_ns: int | None = None
    clear_ns: int | None = None
    line: tuple[int, int] | None = None
    slip_ns: int | None = None
    machines: tuple[int, ...] | None = None  # buses of those ahead when the slip came
    max_spread_deg: float | None = None

    def shifted(self, by_ns: int) -> "Truth":
        fault, clear, slip = (t and t + by_ns for t in (self.fault_ns, self.clear_ns, self.slip_ns))
        return replace(self, fault_ns=fault, clear_ns=clear, slip_ns=slip)

    @property
    def story(self) -> str:
        """What happened, in a clause."""
        if not self.unstable:
            peak = f", at most {self.max_spread_deg:.0f}° apart" if self.max_spread_deg else ""
            return f"the machines stayed in step{peak}"
        if not (self.machines and self.slip_ns):
            return "synchronism was lost"
        who = f"machine{'s' * (len(self.machines) > 1)} {', '.join(map(str, self.machines))}"
        if self.clear_ns is None:
            return f"{who} slipped"
        after_ms = (self.slip_ns - self.clear_ns) / _NS_PER_MS
        return f"{who} slipped {abs(after_ms):.0f} ms {'after' if after_ms >= 0 else 'before'} clearing"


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


def first_verdict(messages: Sequence[EventMessage]) -> EventMessage | None:
    return next((message for message in messages if message.revision == 1), None)


def grade(truth: Truth, messages: Sequence[EventMessage]) -> Grade:
    """Grade all that was published about one fault, in the order of publishing."""
    first = first_verdict(messages)
    spurious = max(len({message.id for message in messages}) - 1, 0)
    if first is None:
        return Grade(truth.unstable, spurious=spurious, line_right=False if truth.line else None)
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
        line_right=_same_buses(first.line, truth.line),
        machines_right=_same_buses(first.machines, truth.machines) if caught else None,
        slip_error_ms=_error_ms(first.slip_time, truth.slip_ns) if caught else None,
    )


def _error_ms(said: str | None, true_ns: int | None) -> float | None:
    return None if said is None or true_ns is None else (time_ns(said) - true_ns) / _NS_PER_MS


def _same_buses(said: Sequence[int] | None, true: Sequence[int] | None) -> bool | None:
    return None if true is None else set(said or ()) == set(true)
