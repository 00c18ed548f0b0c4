"""Frames that do not fit the timeline are held aside, in case most PMUs have moved to their time.

Frames with stamps near each other form a clock-step candidate. A candidate may be the live stream after an
outage, a clock that has stepped, a backlog, or one PMU's wrong clock. The aligner decides which to follow.
"""

from collections import Counter
from dataclasses import dataclass, field

from tsadaemon.frames.recording import NS
from tsadaemon.stream.instants import SAME_INSTANT_NS, FrameBatch, is_majority

MAX_HELD_BYTES = 64 << 20  # of all candidates together
LONGEST_PAUSE_S = 2.0  # a stream that sends nothing for this long has stopped

_SAME_CANDIDATE_NS = 2 * NS
_MAX_CANDIDATES = 16
_LIVE_KEPT_S = 1.5  # how long frames from ahead are kept while the same PMUs send a backlog


@dataclass(slots=True, eq=False)
class ClockStepCandidate:
    """A time other than the timeline's. A PMU counts as keeping it once it has sent three frames of it."""

    ahead: bool  # of the timeline, or else behind it
    first_ns: int
    last_ns: int
    heard_s: float
    since_s: float | None = None  # from when all its PMUs have sent this time and not the timeline's
    once: int = 0  # the PMUs that have sent one frame of this time, or two, or three
    twice: int = 0
    thrice: int = 0
    stepped: int = 0  # PMUs that were sending the timeline's time a moment before
    held: list[tuple[FrameBatch, str]] = field(default_factory=list)  # each with why it would be dropped
    held_bytes: int = 0
    earliest_ns: int = 0  # of those held
    from_then: float = 0.0  # sums of `ReleasedRows.distances`, for those held
    from_now: float = 0.0

    @property
    def advances(self) -> bool:
        return bool(self.thrice) and self.last_ns - self.first_ns > 2 * SAME_INSTANT_NS

    @property
    def lasted_s(self) -> float:
        return 0.0 if self.since_s is None else self.heard_s - self.since_s


class ClockStepCandidates:
    def __init__(self, dropped: Counter[str]) -> None:
        self.open: list[ClockStepCandidate] = []  # the one last heard from is last
        self.held_bytes = 0
        self._dropped = dropped

    @property
    def is_full(self) -> bool:
        return self.held_bytes > MAX_HELD_BYTES

    def hold(self, batch: FrameBatch, reason: str, ahead: bool) -> ClockStepCandidate:
        while self.is_full:
            self.dismiss(max(self.open, key=lambda candidate: candidate.held_bytes))
        candidate, size = self._near(batch, ahead), batch.size_bytes()
        has_paused = batch.arrived_s - candidate.heard_s > LONGEST_PAUSE_S
        if candidate.since_s is None or has_paused or batch.answered & ~candidate.once:
            candidate.since_s = batch.arrived_s
        candidate.earliest_ns = min(candidate.earliest_ns, batch.t_ns) if candidate.held else batch.t_ns
        candidate.held.append((batch, reason))
        candidate.held_bytes += size
        self.held_bytes += size
        candidate.heard_s = batch.arrived_s
        candidate.first_ns, candidate.last_ns = min(candidate.first_ns, batch.t_ns), batch.t_ns
        candidate.thrice |= candidate.twice & batch.answered
        candidate.twice |= candidate.once & batch.answered
        candidate.once |= batch.answered
        return candidate

    def left_standing(self, live: int, since_s: float) -> ClockStepCandidate | None:
        """The time that most PMUs last sent, if nothing at all has come after `since_s`."""
        last = self.open[-1] if self.open else None
        if not (last and last.held and last.advances and is_majority(last.thrice, live | last.thrice)):
            return None
        return last if last.heard_s <= since_s else None

    def timeline_moved(self, by_pmus: int, to_ns: int, live_until_ns: float, now_s: float) -> None:
        """PMUs that have moved the timeline keep no other time, unless they are filling a gap.

        A concentrator does that beside its live frames. So a candidate that is ahead stays, if the same PMUs
        send it and its stamps are not past `live_until_ns`.
        """
        for candidate in self.open:
            may_be_live = (
                candidate.held
                and candidate.once & by_pmus
                and candidate.ahead
                and to_ns < candidate.last_ns <= live_until_ns
                and now_s - candidate.held[0][0].arrived_s < _LIVE_KEPT_S
            )
            if is_majority(by_pmus, candidate.once):
                candidate.since_s = None
            if not may_be_live:
                self.dismiss(candidate)
                candidate.once &= ~by_pmus
                candidate.twice &= ~by_pmus
                candidate.thrice &= ~by_pmus
        self.open = [
            one for one in self.open if one.held or (one.once and now_s - one.heard_s < LONGEST_PAUSE_S)
        ]

    def take(self, candidate: ClockStepCandidate) -> list[FrameBatch]:
        """Close a candidate, and give its frames in the order of their stamps."""
        self.open.remove(candidate)
        self.held_bytes -= candidate.held_bytes
        return sorted((batch for batch, _ in candidate.held), key=lambda batch: batch.t_ns)

    def dismiss(self, candidate: ClockStepCandidate) -> None:
        """Drop the frames that a candidate holds."""
        for batch, reason in candidate.held:
            self._dropped[reason] += batch.pmus.bit_count()
        self.held_bytes -= candidate.held_bytes
        candidate.held, candidate.held_bytes = [], 0
        candidate.from_then = candidate.from_now = 0.0

    def clear(self) -> None:
        while self.open:
            self.dismiss(self.open.pop())

    def _near(self, batch: FrameBatch, ahead: bool) -> ClockStepCandidate:
        for candidate in self.open:
            if candidate.ahead == ahead and abs(batch.t_ns - candidate.last_ns) <= _SAME_CANDIDATE_NS:
                self.open.remove(candidate)
                break
        else:
            candidate = ClockStepCandidate(ahead, batch.t_ns, batch.t_ns, batch.arrived_s)
            if len(self.open) == _MAX_CANDIDATES:
                self.dismiss(self.open.pop(0))
        self.open.append(candidate)
        return candidate
