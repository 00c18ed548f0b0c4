"""Debounces the problems found at each moment into a state that does not flap. Time is passed in."""

from dataclasses import dataclass

from tsadaemon.assess.health import State

RAISE_AFTER_S = 1.5  # of being wrong, in one stretch or several: two updates
CLEAR_AFTER_S = 3.0
LONGEST_HOLD_S = 48.0
FORGET_AFTER_S = 120.0


@dataclass(frozen=True)
class Problem:
    text: str
    blind: bool = False
    firm: bool = False  # cannot flicker, so it is raised and cleared at once
    urgent: bool = False  # raised at once, but cleared only when it has stayed away
    when_gone: str | None = None  # what is said while it is gone, but may well come back

    @property
    def gone(self) -> "Problem":
        return Problem(self.when_gone or f"This has cleared for now, but keeps coming back: {self.text}")


@dataclass
class _Record:
    problem: Problem
    seen_s: float
    hold_s: float
    wrong_for_s: float = 0.0
    raised: bool = False


class Problems:
    """Each time a problem returns soon after clearing, it must then stay away twice as long.

    Past the first `CLEAR_AFTER_S` of that wait it no longer blinds, and says that it is gone for now.
    """

    def __init__(self) -> None:
        self._records: dict[str, _Record] = {}
        self._updated_s: float | None = None
        self._from_the_start: dict[str, Problem] = {}
        self._firm: dict[str, Problem] = {}

    def update(self, present: dict[str, Problem], now_s: float) -> None:
        # A problem that is there at the start is raised at once, and cleared as soon as it ends.
        starting = present if self._updated_s is None else self._from_the_start
        self._from_the_start = {kind: present[kind] for kind in starting if kind in present}
        self._firm = {kind: problem for kind, problem in present.items() if problem.firm}
        # An update that comes late counts for at most a second: nothing is known of the time between.
        elapsed_s = 0.0 if self._updated_s is None else min(now_s - self._updated_s, 1.0)
        self._updated_s = now_s
        for kind in present.keys() - self._firm.keys() - self._from_the_start.keys():
            record = self._records.setdefault(kind, _Record(present[kind], now_s, CLEAR_AFTER_S))
            record.problem, record.seen_s = present[kind], now_s
            record.wrong_for_s += elapsed_s
            record.raised |= record.problem.urgent or record.wrong_for_s >= RAISE_AFTER_S
        for kind, record in list(self._records.items()):
            if now_s - record.seen_s >= FORGET_AFTER_S:
                del self._records[kind]
            elif now_s - record.seen_s >= record.hold_s:
                if record.raised:
                    record.hold_s = min(2 * record.hold_s, LONGEST_HOLD_S)
                record.raised, record.wrong_for_s = False, 0.0

    @property
    def raised(self) -> dict[str, Problem]:
        """By kind, the blinding ones first."""
        gone_by_s = (self._updated_s or 0.0) - CLEAR_AFTER_S
        held = {
            kind: record.problem if record.seen_s > gone_by_s else record.problem.gone
            for kind, record in self._records.items()
            if record.raised
        }
        every = self._firm | self._from_the_start | held
        return dict(sorted(every.items(), key=lambda item: not item[1].blind))

    @property
    def state(self) -> State:
        raised = self.raised.values()
        return "blind" if any(one.blind for one in raised) else "degraded" if raised else "running"
