"""Keeps the timeline on the time that most PMUs send, through outages, backlogs and clock steps.

A batch of frames goes one of three ways:

- It fits the timeline, which releases it with its instant.
- It is a slow PMU's, for a row that has gone out, and follows that row as `LateValues`.
- It is held aside with a clock-step candidate. If most PMUs keep that candidate's time, it is followed.

Where the same PMUs send two times, the later one is live. An earlier one is followed only if it is a new
measurement under an old stamp, or if the present stays away.
"""

import math
from collections import Counter, deque
from dataclasses import dataclass, replace

import numpy as np

from tsadaemon.frames.recording import NS, Recording
from tsadaemon.stream import rows
from tsadaemon.stream.clock_steps import LONGEST_PAUSE_S, ClockStepCandidate, ClockStepCandidates
from tsadaemon.stream.instants import SAME_INSTANT_NS, SLOWEST_NS, SLOWEST_S, FrameBatch, Instant, is_majority
from tsadaemon.stream.released import ReleasedRows, is_resent
from tsadaemon.stream.roster import Roster
from tsadaemon.stream.timeline import LONGEST_STEP_NS, MAX_PENDING, Timeline

LATEST_NS = 2**63 - 10**15  # the year 2262, less room for arithmetic

_STEP_LASTS_S = 0.25  # before a step back is believed
_STEP_LASTS_NS = 30 * NS  # or this much data time, since an accelerated replay outruns the host's clock
# Frames this much further ahead than the time that has passed are from a source with a wrong clock.
_LIVE_SLACK_S = 900.0


@dataclass(frozen=True, slots=True)
class StepBack:
    """The rows that follow are dated before those already given."""

    repeated_second: bool  # only the stamps stepped, by a leap second: the data runs on


@dataclass(frozen=True, slots=True)
class LateValues:
    """What slow PMUs have sent for rows already given, under those rows' stamps."""

    rows: Recording


Aligned = list[Recording | StepBack | LateValues]


class Sequencer:
    def __init__(self, roster: Roster, wait_s: float, dropped: Counter[str]) -> None:
        self.timeline = Timeline(wait_s, roster.expected, dropped)
        self.instants = 0
        self.released: list[Instant] = []  # not yet made into rows
        self.out: Aligned = []
        self.misdated: deque[tuple[int, int, float]] = deque(maxlen=1024)  # PMUs, by how much, and when
        self.stepped_back = 0  # PMUs that look slow, but whose clocks were seen to step
        self._roster, self._dropped = roster, dropped
        self._candidates = ClockStepCandidates(dropped)
        self._given = ReleasedRows()
        self._late: dict[int, Instant] = {}  # by the stamp of their row
        self._is_file = False

    @property
    def is_waiting(self) -> bool:
        return bool(self.timeline.pending or self._candidates.open or self._late)

    def take(self, batch: FrameBatch, now_s: float | None) -> None:
        timeline = self.timeline
        if not 0 <= batch.t_ns < LATEST_NS:
            self._note_misdated(batch)
            self._dropped["wrong_time"] += batch.pmus.bit_count()
            return
        if timeline.released_ns is None and self._roster.may_have_more:
            timeline.expected = None
        if not timeline.add(batch):
            self._is_file = now_s is None
            if self._is_file or not self._take_late(batch):
                self._hold(batch)
        if released := self.timeline.release(now_s):
            self._moved(released)

    def lets_through(self, batch: FrameBatch) -> bool:
        """Whether a concentrator's batch is the whole next row, which the caller must then `give`."""
        return not (self.released or self._candidates.open) and self.timeline.lets_through(batch)

    def give(self, block: Recording) -> None:
        if self._late:
            self._give_late_values()
        self.out.append(block)
        self._given.add(block)
        self.instants += len(block)

    def tick(self, now_s: float) -> None:
        if candidate := self._candidates.left_standing(self.timeline.live, now_s - LONGEST_PAUSE_S):
            self._follow(candidate)
        self._moved(self.timeline.release(now_s))

    def flush(self) -> None:
        """Release every instant, complete or not, and drop what is held aside."""
        self._moved(self.timeline.flush())
        self._candidates.clear()
        self._assemble()

    def finish(self) -> None:
        if self._is_file and (candidate := self._candidates.left_standing(self.timeline.live, math.inf)):
            self._follow(candidate)
        self.flush()

    def collect(self) -> Aligned:
        self._assemble()
        out, self.out = self.out, []
        return out

    def change_roster(self, roster: Roster, live: int) -> None:
        """Go on from the last row, with none of the instants that were waiting."""
        self._assemble()
        self._candidates.clear()
        self.misdated.clear()
        old, self._roster, self.stepped_back = self.timeline, roster, 0
        self.timeline = Timeline(old.wait_s, roster.expected, self._dropped)
        self.timeline.released_ns, self.timeline.released_s = old.released_ns, old.released_s
        self.timeline.live = live

    def _moved(self, released: list[Instant]) -> None:
        self.released += released
        if self._candidates.open:
            for row in released:
                live_until_ns = 0 if self._is_file else self._latest_live_ns(row.closed_s)
                self._candidates.timeline_moved(row.answered, row.t_ns, live_until_ns, row.closed_s)

    def _latest_live_ns(self, now_s: float) -> float:
        """The latest stamp that the timeline's own clock could give at `now_s`."""
        lead_s = self.timeline.lead_s
        return math.inf if lead_s is None else (now_s + lead_s + _LIVE_SLACK_S) * NS

    def _take_late(self, batch: FrameBatch) -> bool:
        self.stepped_back &= ~self.timeline.live
        row = None if batch.pmus & self.stepped_back else self.timeline.take_late(batch)
        if row:
            if self.released:  # its row may be among them, and must go out first
                self._assemble()
            if row.t_ns not in self._late:
                self._late[row.t_ns] = Instant(row.t_ns)
            self._late[row.t_ns].batches.append(batch)
        return row is not None

    def _hold(self, batch: FrameBatch) -> None:
        timeline = self.timeline
        ahead = timeline.released_ns is not None and batch.t_ns > timeline.released_ns + SAME_INSTANT_NS
        if ahead and self._is_from_early_pmus(batch) and timeline.add(batch, after_gap=True):
            return
        reason = timeline.note_late(batch)
        if reason in ("late", "wrong_time"):
            self._note_misdated(batch)
        elif not batch.pmus & (timeline.live | self.stepped_back) and not is_resent(*self._distances(batch)):
            self.stepped_back |= batch.pmus
        candidate = self._candidates.hold(batch, reason, ahead)
        candidate.stepped |= timeline.has_just_heard(batch.pmus, batch.arrived_s)
        if not candidate.advances:
            return
        if not is_majority(candidate.thrice, timeline.live | candidate.thrice):
            still_s = min(candidate.lasted_s, batch.arrived_s - timeline.released_s)
            needed_s = timeline.stall_s if ahead else LONGEST_PAUSE_S
            has_lasted = len(candidate.held) > MAX_PENDING if self._is_file else still_s >= needed_s
            if has_lasted and not timeline.pending:  # they are all that is left
                timeline.live = 0
                self._follow(candidate)
        elif timeline.released_ns is None or ahead:
            self._follow(candidate)
        elif timeline.released_ns - candidate.earliest_ns <= LONGEST_STEP_NS:
            timeline.live |= candidate.thrice  # they stepped so little that they soon catch up
            self._candidates.dismiss(candidate)
        elif self._has_stepped_back(candidate, batch):
            self._follow(candidate)

    def _is_from_early_pmus(self, batch: FrameBatch) -> bool:
        """Whether a few PMUs have stayed a little ahead from their first frame on: most are slower."""
        return batch.t_ns - (self.timeline.released_ns or 0) <= SLOWEST_NS and any(
            one.ahead and one.lasted_s > SLOWEST_S and not batch.pmus & ~(one.thrice & ~one.stepped)
            for one in self._candidates.open
        )

    def _has_stepped_back(self, candidate: ClockStepCandidate, batch: FrameBatch) -> bool:
        """Whether to follow most PMUs to an earlier time, or to wait for the present to return."""
        from_then, from_now = self._distances(batch)
        candidate.from_then += from_then
        candidate.from_now += from_now
        is_backlog = self._is_backlog(candidate)
        if self._is_file:
            return not (is_backlog and candidate.from_now) or self._candidates.is_full
        is_long = candidate.last_ns - candidate.earliest_ns >= _STEP_LASTS_NS or self._candidates.is_full
        has_lasted = is_long or candidate.lasted_s >= _STEP_LASTS_S
        if is_backlog:
            absent_s = max(candidate.lasted_s, batch.arrived_s - self.timeline.released_s)
            is_returning = any(
                other.ahead
                and is_majority(other.once, candidate.thrice)
                and batch.arrived_s - other.heard_s < LONGEST_PAUSE_S
                for other in self._candidates.open
            )
            return has_lasted and absent_s >= LONGEST_PAUSE_S and not is_returning
        live = self.timeline.live
        outnumber_live = is_majority(candidate.thrice & ~live, candidate.thrice | live)
        return has_lasted or outnumber_live or self._is_leap_second(candidate)

    def _is_backlog(self, candidate: ClockStepCandidate) -> bool:
        """Dated within this timeline, and at odds with none of its rows: sent again, or filling a gap."""
        is_within = self._given.began_before(candidate.last_ns)
        return is_within and is_resent(candidate.from_then, candidate.from_now)

    def _is_leap_second(self, candidate: ClockStepCandidate) -> bool:
        timeline = self.timeline
        if not is_majority(candidate.thrice, timeline.live) or self._is_backlog(candidate):
            return False
        first_ns = min((batch.t_ns for batch, _ in candidate.held if batch.pmus & timeline.live), default=0)
        latest_ns = (timeline.newest_ns or 0) + 3.5 * timeline.row_rate.period_ns
        return (timeline.released_ns or 0) - SAME_INSTANT_NS < first_ns + NS < latest_ns

    def _distances(self, batch: FrameBatch) -> tuple[float, float]:
        self._assemble()
        row = rows.assemble([Instant(batch.t_ns, batches=[batch])], self._roster, Counter())
        return self._given.distances(row)

    def _follow(self, candidate: ClockStepCandidate) -> None:
        old = self.timeline
        is_leap_second = not candidate.ahead and self._is_leap_second(candidate)
        batches = self._candidates.take(candidate)
        self.misdated.clear()
        everyone = old.live | candidate.thrice
        if not (candidate.ahead and batches[0].t_ns > (old.newest_ns or 0)):
            old.discard_unless_from_most(everyone)
        self.released += old.flush()
        if not candidate.ahead:
            self._assemble()
            self._candidates.clear()
            if old.released_ns is not None:
                self.out.append(StepBack(is_leap_second))
            expected = everyone if old.released_ns is not None else old.expected
            self.timeline = Timeline(old.wait_s, expected, self._dropped)
            self._given, self.stepped_back = ReleasedRows(), 0
        elif candidate.last_ns > self._latest_live_ns(candidate.heard_s):
            self._assemble()
            self._given = ReleasedRows()  # the clocks stepped: what was skipped is no gap to be filled
        for batch in batches:
            if self.timeline.is_full:
                self.released += self.timeline.flush()
            if not self.timeline.add(batch, after_gap=True):
                self._dropped["wrong_time"] += batch.pmus.bit_count()

    def _note_misdated(self, batch: FrameBatch) -> None:
        if (newest_ns := self.timeline.newest_ns) is not None:
            self.misdated.append((batch.pmus, batch.t_ns - newest_ns, batch.arrived_s))

    def _assemble(self) -> None:
        if self.released:
            self.give(rows.assemble(self.released, self._roster, self._dropped))
            for instant in self.released:
                instant.batches = []
            self.released = []
        elif self._late:
            self._give_late_values()

    def _give_late_values(self) -> None:
        stamps = sorted(self._late)
        late = rows.assemble([self._late[t_ns] for t_ns in stamps], self._roster, self._dropped)
        self.out.append(LateValues(replace(late, t_ns=np.array(stamps, np.int64))))
        self._late = {}
