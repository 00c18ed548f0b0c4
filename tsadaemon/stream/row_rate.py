"""The reporting rate of the rows: it is that of most PMUs, and the others are fitted to it."""

import operator
from collections import Counter, deque
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

from tsadaemon.stream.instants import SAME_INSTANT_NS, Instant, members

MEMORY = 8  # instants

_LONGEST_PERIOD_NS = 100_000_000
_USUAL_PERIOD_NS = 16_666_667
_TIE_NS = 500_000  # a frame midway between two instants belongs to neither


class RowRate:
    """Decides which complete instants become rows.

    An instant that few PMUs have, and that comes too soon after the last row, is a stray: from a faster PMU,
    or one whose stamps are off the beat. It lends its frames to the nearest row that lacks them.
    """

    def __init__(self, dropped: Counter[str]) -> None:
        self.last_row_ns: int | None = None
        self._dropped = dropped
        self._recent: deque[int] = deque(maxlen=MEMORY)
        self._majority_rows_ns: deque[int] = deque(maxlen=4)
        self._strays: list[Instant] = []

    @property
    def recent_pmus(self) -> int:
        """The PMUs heard in the last few instants."""
        return reduce(operator.or_, self._recent, 0)

    @property
    def period_ns(self) -> int:
        """The shortest of the last few steps, since the longer ones are gaps."""
        return min(
            [_LONGEST_PERIOD_NS, *(later - earlier for earlier, later in pairwise(self._majority_rows_ns))]
        )

    def admit(self, instant: Instant, following: Sequence[Instant]) -> bool:
        """Whether `instant` becomes a row. If so, it is given the frames that strays can lend it."""
        self._recent.append(instant.pmus)
        recent_pmus = self.recent_pmus
        if self.last_row_ns is None:  # there is no past to tell who is there
            recent_pmus = reduce(operator.or_, (later.pmus for later in following), recent_pmus)
        since_ns = _LONGEST_PERIOD_NS if self.last_row_ns is None else instant.t_ns - self.last_row_ns
        # However many they are, PMUs that are all absent from this instant may only have stamped it later.
        reach_ns = self._reach_ns() if instant.pmus != recent_pmus else 0
        near = [later for later in following if later.t_ns - instant.t_ns <= reach_ns]
        near = [
            later for later in near if _is_minority(later.pmus, recent_pmus) or not later.pmus & instant.pmus
        ]
        few = _is_minority(reduce(operator.or_, (later.pmus for later in near), instant.pmus), recent_pmus)
        too_soon = since_ns <= SAME_INSTANT_NS or (few and since_ns < self.period_ns - SAME_INSTANT_NS)
        outnumbered = _is_minority(instant.pmus, recent_pmus) and not all(
            _is_minority(later.pmus, recent_pmus) for later in near
        )
        if too_soon or outnumbered or instant.lent:
            self._strays.append(instant)
            return False
        if reach_ns:
            _borrow(
                instant, near + [stray for stray in self._strays if instant.t_ns - stray.t_ns <= reach_ns]
            )
        if not few:
            self._majority_rows_ns.append(instant.t_ns)
        self.last_row_ns = instant.t_ns
        self.drop_strays()
        return True

    def admits_as_usual(self, t_ns: int, pmus: int) -> bool:
        """Take in a row from just the PMUs that all the last ones came from. False for any other."""
        if self._strays or self._recent.count(pmus) != MEMORY:
            return False
        self._majority_rows_ns.append(t_ns)
        self.last_row_ns = t_ns
        return True

    def note_rows(self, t_ns: Sequence[int], pmus: Sequence[int]) -> None:
        """Take in the last `MEMORY` of some rows that most PMUs are in, and that needed no aligning."""
        self._recent.extend(pmus)
        self._majority_rows_ns.extend(t_ns)
        self.last_row_ns = t_ns[-1]
        self.drop_strays()

    def drop_strays(self) -> None:
        while self._strays:
            stray = self._strays.pop()
            self._dropped["surplus"] += (stray.pmus & ~stray.lent).bit_count()

    def _reach_ns(self) -> int:
        return (self.period_ns if len(self._majority_rows_ns) > 1 else _USUAL_PERIOD_NS) // 2 - _TIE_NS


def _borrow(instant: Instant, neighbours: list[Instant]) -> None:
    for other in sorted(neighbours, key=lambda other: abs(other.t_ns - instant.t_ns)):
        if wanted := other.pmus & ~other.lent & ~instant.pmus:
            instant.batches += [batch for batch in other.batches if batch.pmus & wanted]
            instant.pmus |= wanted
            other.lent |= wanted


def _is_minority(some: int, recent_pmus: int) -> bool:
    return 2 * some.bit_count() < recent_pmus.bit_count()


class LowRatePmus:
    """PMUs that skip instants regularly, and so need not be waited for between their frames."""

    def __init__(self, rows: Sequence[Instant] = ()) -> None:
        heard = reduce(operator.or_, (row.pmus for row in rows), 0)
        twice_running = reduce(operator.or_, (a.pmus & b.pmus for a, b in pairwise(rows)), 0)
        self._groups: dict[tuple[int, int], int] = {}  # by last stamp and period
        self.pmus = heard & ~twice_running
        for index in members(self.pmus):
            stamps = [row.t_ns for row in rows if row.pmus >> index & 1]
            if len(stamps) >= 4:
                span_ns = stamps[-1] - stamps[0]
                periods = round(span_ns / min(later - earlier for earlier, later in pairwise(stamps)))
                rhythm = (stamps[-1], span_ns // periods)
                self._groups[rhythm] = self._groups.get(rhythm, 0) | 1 << index

    def note_late(self, pmus: int, t_ns: int) -> None:
        """Those that send when they were thought to rest must be waited for again."""
        if sent := pmus & self.resting_at(t_ns):
            self.pmus &= ~sent
            self._groups = {rhythm: group & ~sent for rhythm, group in self._groups.items()}

    def resting_at(self, t_ns: int) -> int:
        resting = 0
        for (last_ns, period_ns), pmus in self._groups.items():
            if SAME_INSTANT_NS < (t_ns - last_ns) % period_ns < period_ns - SAME_INSTANT_NS:
                resting |= pmus
        return resting
