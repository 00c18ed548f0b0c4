"""Gathers batches into instants, and releases each as soon as nothing more can be expected for it."""

from bisect import bisect_left
from collections import Counter
from operator import attrgetter

from tsadaemon.frames.recording import NS
from tsadaemon.stream.instants import SAME_INSTANT_NS, SLOWEST_NS, SLOWEST_S, FrameBatch, Instant, is_majority
from tsadaemon.stream.row_rate import LowRatePmus, RowRate

LONGEST_STEP_NS = NS // 4  # a longer step is a jump, and is followed only if most PMUs make it
STALL_S = 0.4  # when most PMUs fall silent, the rest go on after the wait and this much more
MAX_PENDING = 4096  # instants
MAX_PENDING_BYTES = 128 << 20

# An accelerated replay outruns the host's clock, so a wait also ends when most are this many instants on.
_LONGEST_LAG = 256
_HISTORY = 256  # instants
_REVIEW_ROWS = 32
_UNWEIGHED = 8  # instants: weighing every frame would cost as much as aligning it
_DISORDER_MEMORY_NS = 30 * NS

_stamp = attrgetter("t_ns")


class Timeline:
    """One unbroken run of data time. `expected` is the PMUs to wait for at the start, if they are known."""

    def __init__(self, wait_s: float, expected: int | None, dropped: Counter[str]) -> None:
        self.live = 0  # the PMUs that are waited for
        self.pending: list[Instant] = []
        self.history: list[Instant] = []  # the latest rows
        self.row_rate = RowRate(dropped)
        self.released_ns: int | None = None
        self.released_s = float("-inf")
        self.lead_s: float | None = None  # stamp less arrival, for the rows that came soonest
        self.wait_s = wait_s
        self._waits_for_slow = False
        self._extended_wait_s = 0.0  # replaces `wait_s` while slow PMUs are waited for
        self._late = 0  # the PMUs whose frames have lately come after their instant was released
        self._pending_bytes = 0
        self.expected = expected
        self._dropped = dropped
        self._by_stamp: dict[int, Instant] = {}
        self._low_rate = LowRatePmus()
        self._rows_since_review = 0
        self._disorder_ns = 0  # how far frames have lately overtaken those of the same PMU
        self._disordered_ns = 0
        self._heard_s = float("-inf")

    @property
    def newest_ns(self) -> int | None:
        return self.pending[-1].t_ns if self.pending else self.released_ns

    @property
    def stall_s(self) -> float:
        return self.wait_s + STALL_S

    @property
    def is_full(self) -> bool:
        return len(self.pending) > MAX_PENDING or self._pending_bytes > MAX_PENDING_BYTES

    def wait_for_slow_pmus(self, wanted: bool) -> None:
        """While wanted, the next frame of a slow PMU makes it one of those that are waited for."""
        self._waits_for_slow = wanted
        if not wanted:
            self._extended_wait_s = 0.0

    def has_just_heard(self, pmus: int, now_s: float) -> int:
        """Those of `pmus` that sent the last row, if that was a moment ago."""
        is_fresh = self.history and now_s - self.released_s < LONGEST_STEP_NS / NS
        return pmus & self.history[-1].pmus if is_fresh else 0

    def add(self, batch: FrameBatch, after_gap: bool = False) -> bool:
        """False if the batch's stamp is behind this timeline, or too far ahead of it."""
        instant = self._by_stamp.get(batch.t_ns) or self._instant_near(batch.t_ns, after_gap)
        if instant is None:
            return False
        repeated = batch.pmus & instant.pmus
        if repeated:
            self._dropped[_repeat_reason(batch, instant)] += repeated.bit_count()
            if repeated == batch.pmus:
                return True
        instant.batches.append(batch)
        instant.arrivals.append((batch.pmus, batch.arrived_s))
        instant.pmus |= batch.pmus
        instant.answered |= batch.answered
        self.live |= batch.pmus
        self._heard_s = batch.arrived_s
        if instant is not self.pending[0]:
            self._pass_earlier(instant, batch.answered)
            if len(self.pending) > _UNWEIGHED:
                size = batch.size_bytes()
                instant.size_bytes += size
                self._pending_bytes += size
        return True

    def lets_through(self, batch: FrameBatch) -> bool:
        """A short cut for one concentrator: release at once a batch that is the whole next instant."""
        if self.pending or self.released_ns is None or batch.pmus != self.live:
            return False
        is_next = 2 * SAME_INSTANT_NS < batch.t_ns - self.released_ns <= LONGEST_STEP_NS
        if not is_next or not self.row_rate.admits_as_usual(batch.t_ns, batch.pmus):
            return False
        self.released_ns, arrived_s = batch.t_ns, batch.arrived_s
        self.released_s = self._heard_s = arrived_s
        arrivals = [(batch.pmus, arrived_s)]
        self._remember(
            Instant(batch.t_ns, batch.pmus, batch.answered, 0, 0, arrived_s, arrived_s, [], arrivals)
        )
        return True

    def _instant_near(self, t_ns: int, after_gap: bool) -> Instant | None:
        if self.released_ns is not None and t_ns <= self.released_ns + SAME_INSTANT_NS:
            return None
        newest_ns = self.newest_ns
        if newest_ns is not None and t_ns > newest_ns + LONGEST_STEP_NS and not after_gap:
            return None
        at = bisect_left(self.pending, t_ns - SAME_INSTANT_NS, key=_stamp)
        instant = Instant(t_ns)
        if at < len(self.pending):
            following = self.pending[at]
            if following.t_ns <= t_ns + SAME_INSTANT_NS:
                return following
            if at == 0 and self.released_ns is None and t_ns < following.t_ns - LONGEST_STEP_NS:
                return None
            overtakes = following.t_ns - t_ns > self._disorder_ns
            instant.passed = following.passed | (following.answered if overtakes else 0)
        if at > 0 and self.is_full:
            return None
        self.pending.insert(at, instant)
        self._by_stamp[t_ns] = instant
        return instant

    def _pass_earlier(self, instant: Instant, pmus: int) -> None:
        for at in reversed(range(bisect_left(self.pending, instant.t_ns - self._disorder_ns, key=_stamp))):
            earlier = self.pending[at]
            if not pmus & ~earlier.passed:
                break
            earlier.passed |= pmus

    def take_late(self, batch: FrameBatch) -> Instant | None:
        """The released row that a batch adds values to, if `add` refused it only for being slow."""
        row = self._row_near(batch.t_ns)
        if row is None or row.t_ns - batch.t_ns > SAME_INSTANT_NS or not batch.pmus & ~row.pmus:
            return None
        late_s = batch.arrived_s - (row.quorum_s or 0.0)
        if late_s > SLOWEST_S or self.history[-1].t_ns - row.t_ns > SLOWEST_NS:
            return None
        self._dropped["duplicate"] += (batch.pmus & row.pmus).bit_count()
        self.note_late(batch)
        self._late |= batch.pmus
        if self._waits_for_slow:
            self._extended_wait_s = SLOWEST_S
            self.live |= batch.pmus
        if is_majority(self._late, self.live | self._late):  # most are not slow: the others are early
            self.live |= self._late
            self.released_s = batch.arrived_s  # or waiting for them would count as a stall
        return row

    def note_late(self, batch: FrameBatch) -> str:
        """Learn from a batch that `add` refused, and say why it cannot be used."""
        if self.released_ns is None or not -5 * NS < batch.t_ns - self.released_ns <= SAME_INSTANT_NS:
            return "wrong_time"
        self._low_rate.note_late(batch.pmus, batch.t_ns)
        instant = self._row_near(batch.t_ns)
        if instant is None:
            return "late"
        is_its_own = instant.t_ns - batch.t_ns <= SAME_INSTANT_NS
        if is_its_own and not batch.pmus & ~instant.pmus:
            return _repeat_reason(batch, instant)
        if is_its_own:
            instant.pmus |= batch.pmus
            instant.arrivals.append((batch.pmus, batch.arrived_s))
        if instant.quorum_s is not None and batch.arrived_s - instant.quorum_s <= self.wait_s:
            if batch.pmus & (instant.passed if is_its_own else instant.answered):
                overtaken_ns = (self.newest_ns or 0) - batch.t_ns + SAME_INSTANT_NS
                self._disorder_ns = min(max(self._disorder_ns, overtaken_ns), round(self.wait_s * NS))
                self._disordered_ns = batch.t_ns
            self.live |= batch.pmus  # it came within the wait, so waiting for it is worthwhile
        return "late"

    def _row_near(self, t_ns: int) -> Instant | None:
        """The released row with this stamp, or else the next one."""
        at = bisect_left(self.history, t_ns - SAME_INSTANT_NS, key=_stamp)
        return self.history[at] if at < len(self.history) else None

    def release(self, now_s: float | None) -> list[Instant]:
        """The rows that are ready. With no clock, input is in time order, and nothing earlier is to come."""
        rows: list[Instant] = []
        if len(self.pending) == 1 and self.live & ~(self.pending[0].answered | self._low_rate.pmus):
            # As for most frames: the one open instant is still filling, and no wait can have run out.
            waited_s = (now_s or 0.0) - self.pending[0].arrivals[0][1]
            if waited_s < self.wait_s:
                return rows
        while self.pending and self._is_ready(self.pending[0], now_s):
            self._release_first(rows)
            self.released_s = now_s or 0.0
        return rows

    def flush(self) -> list[Instant]:
        rows: list[Instant] = []
        while self.pending:
            self._release_first(rows)
        self.row_rate.drop_strays()
        return rows

    def discard_unless_from_most(self, everyone: int) -> None:
        """Forget the newest instants, where they come from a few PMUs that the rest have not followed."""
        while self.pending and not is_majority(self.pending[-1].answered, everyone):
            instant = self._by_stamp.pop(self.pending.pop().t_ns)
            self._pending_bytes -= instant.size_bytes
            self._dropped["wrong_time"] += (instant.pmus & ~instant.lent).bit_count()

    def _is_ready(self, instant: Instant, now_s: float | None) -> bool:
        accounted = instant.answered | instant.passed
        awaited = self.live & ~accounted
        # At the start, the first PMU to arrive would otherwise look like all of them.
        starting = self.released_ns is None and self.live != self.expected
        if not starting and (not awaited or not awaited & ~self._low_rate.resting_at(instant.t_ns)):
            # A frame from a PMU that is off the beat may yet be borrowed, but only files wait for that.
            return now_s is not None or not self.live & ~instant.pmus or self._is_left_behind(instant)
        if now_s is None:
            return self._is_left_behind(instant)
        if instant.quorum_s is None:
            if not is_majority(accounted, self.live):
                return self._ends_stall(instant, now_s)
            most_s = instant.most_arrived_s(self.live)
            instant.quorum_s = now_s if most_s is None else most_s
        outrun = len(self.pending) > _LONGEST_LAG and is_majority(
            self.pending[_LONGEST_LAG].passed, self.live
        )
        is_within_wait = now_s - instant.quorum_s < max(self.wait_s, self._extended_wait_s)
        if is_within_wait and not outrun and not self.is_full:
            return False
        later = self.pending[1 : _REVIEW_ROWS + 1]
        for other in later:  # a PMU whose frames come out of order may have sent only later ones
            accounted |= other.answered
        self.live &= accounted
        return True

    def _is_left_behind(self, instant: Instant) -> bool:
        return self.pending[-1].t_ns - instant.t_ns >= self.row_rate.period_ns // 2

    def _ends_stall(self, instant: Instant, now_s: float) -> bool:
        """Most PMUs have not got this far. Either they have died, or the whole stream has stopped."""
        stall_s = self.stall_s
        since_s = max(instant.batches[0].arrived_s, self.released_s)
        if now_s - self._heard_s >= stall_s:
            return True
        others_go_on = self._heard_s - since_s >= stall_s and len(self.pending) > 2
        if not others_go_on and len(self.pending) <= MAX_PENDING:
            return False
        self.live &= instant.answered | instant.passed
        return True

    def _release_first(self, rows: list[Instant]) -> None:
        instant = self.pending.pop(0)
        del self._by_stamp[instant.t_ns]
        self._pending_bytes -= instant.size_bytes
        self.released_ns = instant.t_ns
        instant.t_ns = instant.usual_stamp_ns()
        instant.closed_s = instant.arrivals[-1][1]
        if instant.quorum_s is None:
            instant.quorum_s = instant.arrivals[len(instant.arrivals) // 2][1]
        if self.row_rate.admit(instant, self.pending[:4]):
            rows.append(instant)
            self._remember(instant)

    def _remember(self, row: Instant) -> None:
        self.history.append(row)
        self._rows_since_review += 1
        if self._rows_since_review == _REVIEW_ROWS:
            self._review()

    def _review(self) -> None:
        self._rows_since_review = self._late = 0
        self._low_rate = LowRatePmus(self.history[-_REVIEW_ROWS:])
        lead_s = self.history[-1].t_ns / NS - self.history[-1].closed_s
        self.lead_s = lead_s if self.lead_s is None else max(self.lead_s, lead_s)
        del self.history[:-_HISTORY]
        if self.history[-1].t_ns - self._disordered_ns > _DISORDER_MEMORY_NS:
            self._disorder_ns = 0


def _repeat_reason(batch: FrameBatch, instant: Instant) -> str:
    stamps = {other.t_ns for other in instant.batches if other.pmus & batch.pmus} or {instant.t_ns}
    return "duplicate" if batch.t_ns in stamps else "bunched"
