"""Frames and blocks in, in any order; rows of a recording out, in time order.

Data time alone decides which frames belong together. The clock that is passed in only times waits.
"""

from collections import Counter, deque
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

import numpy as np

from tsadaemon.arrays import Flags, Ints
from tsadaemon.frames.frame import Frame
from tsadaemon.frames.recording import NS, Layout, Recording
from tsadaemon.stream import rows
from tsadaemon.stream.cadence import MEMORY
from tsadaemon.stream.instants import DROP_REASONS, SAME_INSTANT_NS, Instant, Parcel, is_most
from tsadaemon.stream.jumps import Rival, Rivals
from tsadaemon.stream.roster import MAX_PMUS, Roster, as_bits
from tsadaemon.stream.timeline import LONGEST_STEP_NS, STALL_WAITS, Timeline

WAIT_S = 0.1

_PRESENT_RETURNS_S = 2.0  # after a burst of old frames; if it does not, they were a new stream
_LATEST_NS = 2**63 - 10**15  # the year 2262, less room for arithmetic
_stamp = attrgetter("t")


@dataclass(frozen=True, slots=True)
class StepBack:
    """The rows that follow are dated before those already given."""

    repeated_second: bool  # only the stamps stepped, by a leap second: the data runs on


Aligned = list[Recording | StepBack]


class Aligner:
    """With no `now_s`, input is taken to be in time order, as from a file, and nothing is waited for."""

    def __init__(self, layout: Layout | None, wait_s: float = WAIT_S, max_pmus: int = MAX_PMUS) -> None:
        self.roster = Roster(layout, max_pmus)
        self.dropped: Counter[str] = Counter(dict.fromkeys(DROP_REASONS, 0))
        self.frames = 0
        self.instants = 0
        self.timeline = Timeline(wait_s, self.roster.expected, self.dropped)
        self.misdated: deque[tuple[int, int, float]] = deque(maxlen=1024)  # PMUs, by how much, and when
        self._wait_s = wait_s
        self._rivals = Rivals(STALL_WAITS * wait_s / 2, self.dropped)
        self._released: list[Instant] = []
        self._out: Aligned = []

    @property
    def is_waiting(self) -> bool:
        """Whether `tick` may have anything to do."""
        return bool(self.timeline.pending or self._rivals.rivals)

    def push(self, data: list[Frame] | Recording, now_s: float | None = None) -> Aligned:
        self._push(data, now_s)
        return self._collect() if self._released or self._out else []

    def tick(self, now_s: float) -> Aligned:
        """Release what has been waited for long enough."""
        if rival := self._rivals.left_standing(self.timeline.live, now_s - _PRESENT_RETURNS_S):
            self._follow(rival)
        self._moved(self.timeline.release(now_s))
        return self._collect()

    def finish(self) -> Aligned:
        """Release everything, complete or not."""
        self._moved(self.timeline.flush())
        self._rivals.timeline_moved(by_pmus=-1)
        return self._collect()

    def change_layout(self, layout: Layout | None) -> None:
        """Go on in another layout. Frames that are waiting come out with the next rows."""
        old, old_roster = self.timeline, self.roster
        self.roster = Roster(layout, old_roster.max_pmus)
        if layout is None:
            self.roster.source(old_roster.layout)
        self._rivals.timeline_moved(by_pmus=-1)
        self.misdated.clear()
        self.timeline = Timeline(self._wait_s, self.roster.expected, self.dropped)
        self.timeline.released_ns = old.released_ns
        self.timeline.live = self.roster.take_over(old_roster, old.live)
        frames = self.frames
        for parcel in [parcel for instant in old.pending for parcel in instant.parcels]:
            self._push(parcel.content, parcel.arrived_s)
        self.frames = frames

    def _push(self, data: list[Frame] | Recording, now_s: float | None) -> None:
        if isinstance(data, Recording):
            self._push_block(data, now_s)
        elif len(data) == 1:
            self._push_frame(data[0], now_s)
        else:
            for t_ns, frames in groupby(data, _stamp):
                self._push_frames(t_ns, list(frames), now_s)

    def _push_frame(self, frame: Frame, now_s: float | None) -> None:
        self.frames += 1
        bit, columns = self.roster.placed.get((frame.pmu, *frame.phasors)) or self.roster.place(frame)
        if bit:
            self._take(Parcel(frame.t, bit, bit, [frame], now_s or 0.0, columns), now_s)
        else:
            self.dropped["unknown_pmu"] += 1

    def _push_frames(self, t_ns: int, frames: list[Frame], now_s: float | None) -> None:
        placed, pmus = self.roster.placed.get, 0
        distinct, repeats, columns = [], [], []
        for frame in frames:
            bit, own_columns = placed((frame.pmu, *frame.phasors)) or self.roster.place(frame)
            if bit and not bit & pmus:
                pmus |= bit
                distinct.append(frame)
                columns += own_columns
            else:
                repeats.append(frame)
        if distinct:
            self.frames += len(distinct)
            self._take(Parcel(t_ns, pmus, pmus, distinct, now_s or 0.0, columns), now_s)
        for frame in repeats:
            self._push_frame(frame, now_s)

    def _push_block(self, block: Recording, now_s: float | None) -> None:
        if not len(block):
            return
        source = self.roster.source(block.layout)
        if len(block) == 1 and source.everyone and rows.is_sound(block):
            self.frames += len(block.layout.pmus)
            self.dropped["unknown_pmu"] += len(block.layout.pmus) - len(source.pmus)
            parcel = Parcel(block.t_ns.item(), source.everyone, source.everyone, block, now_s or 0.0)
            if self._released or self._rivals.rivals or not self.timeline.lets_through(parcel):
                self._take(parcel, now_s)
            else:
                self._out.append(rows.conformed(block, self.roster))
                self.instants += 1
            return
        reported = rows.reported(block)
        present = np.zeros((len(block), len(self.roster.bit)), bool)
        present[:, source.to_pmus] = reported[:, source.pmus]
        self.frames += int(reported.sum())
        self.dropped["unknown_pmu"] += int(reported.sum() - present.sum())
        with_data = np.flatnonzero(present.any(axis=1))
        if now_s is None and len(with_data) > MEMORY and not self.roster.further:
            with_data = with_data[self._pass_through(block, with_data, present[with_data]) :]
        for row in with_data.tolist():
            pmus, content = as_bits(present[row]), block[row : row + 1]
            if self.roster.further:
                pmus = source.devices_of(pmus)
            self._take(Parcel(int(block.t_ns[row]), pmus, source.everyone, content, now_s or 0.0), now_s)

    def _pass_through(self, block: Recording, chosen: Ints, present: Flags) -> int:
        """Hand on a file's rows as they are, if they need no aligning. Returns how many."""
        timeline = self.timeline
        t_ns = block.t_ns[chosen]
        steps = np.diff(t_ns) if timeline.newest_ns is None else np.diff(t_ns, prepend=timeline.newest_ns)
        heard = as_bits(present.max(axis=0))
        crowd = heard | timeline.cadence.crowd
        for instant in timeline.pending:
            crowd |= instant.pmus
        is_regular = steps.min() > 2 * SAME_INSTANT_NS and steps.max() <= LONGEST_STEP_NS
        is_attended = 2 * present.sum(axis=1).min() > crowd.bit_count()
        if not (is_regular and is_attended and 0 <= t_ns[0] < t_ns[-1] < _LATEST_NS):
            return 0
        self._moved(timeline.flush())
        self._assemble()
        timeline.live |= heard
        # The last row stays open if the next chunk could add to it.
        count = len(chosen) - (as_bits(present[-1]) != timeline.live)
        last = slice(count - MEMORY, count)
        timeline.cadence.note_rows(t_ns[last].tolist(), [as_bits(row) for row in present[last]])
        timeline.released_ns = int(t_ns[count - 1])
        self._rivals.timeline_moved(by_pmus=-1)
        taken = block[:count] if len(chosen) == len(block) else block[chosen[:count]]
        self._out.append(rows.screened(rows.conformed(taken, self.roster), self.dropped))
        self.instants += count
        return count

    def _take(self, parcel: Parcel, now_s: float | None) -> None:
        timeline = self.timeline
        if not 0 <= parcel.t_ns < _LATEST_NS:
            self._note_misdated(parcel)
            self.dropped["wrong_time"] += parcel.pmus.bit_count()
            return
        if timeline.released_ns is None and self.roster.may_have_more:
            timeline.expected = None
        if not timeline.add(parcel):
            self._hold(parcel, now_s)
        if released := self.timeline.release(now_s):
            self._moved(released)

    def _moved(self, released: list[Instant]) -> None:
        self._released += released
        if self._rivals.rivals:
            for instant in released:
                self._rivals.timeline_moved(instant.told)

    def _hold(self, parcel: Parcel, now_s: float | None) -> None:
        """Keep a parcel that does not fit the timeline, and follow it if most PMUs have gone its way."""
        timeline = self.timeline
        reason = timeline.note_late(parcel)
        if reason in ("late", "wrong_time"):
            self._note_misdated(parcel)
        rival = self._rivals.hold(parcel, reason)
        if not rival.advances:
            return
        stall_s = STALL_WAITS * self._wait_s
        if not is_most(rival.thrice, timeline.live | rival.thrice):
            if not timeline.pending and rival.has_lasted(stall_s):
                timeline.live = 0
                self._follow(rival)
            return
        back_ns = (timeline.released_ns or 0) - rival.held[0][0].t_ns
        if timeline.released_ns is None or back_ns < -SAME_INSTANT_NS:
            self._follow(rival)
        elif back_ns <= LONGEST_STEP_NS:
            timeline.live |= rival.thrice  # they are only slow, or stepped so little that they soon catch up
            self._rivals.dismiss(rival)
        # Old frames that are sent again, or fill a gap, come in a burst, and then the present returns.
        elif (
            now_s is None
            or self._is_repeated_second(rival)
            or not is_most(rival.thrice, timeline.live)
            or rival.has_lasted(stall_s / 2)
        ):
            self._follow(rival)

    def _is_repeated_second(self, rival: Rival) -> bool:
        period_ns = self.timeline.cadence.period_ns
        expected_ns = (self.timeline.newest_ns or 0) + period_ns
        first_ns = min(parcel.t_ns for parcel, _ in rival.held)
        return -SAME_INSTANT_NS - period_ns < first_ns + NS - expected_ns < 2.5 * period_ns

    def _follow(self, rival: Rival) -> None:
        old = self.timeline
        repeated_second = self._is_repeated_second(rival) and is_most(rival.thrice, old.live)
        parcels = sorted((parcel for parcel, _ in rival.held), key=attrgetter("t_ns"))
        self._rivals.rivals.remove(rival)
        self.misdated.clear()
        forward = old.released_ns is not None and parcels[0].t_ns > (old.newest_ns or 0)
        everyone = old.live | rival.thrice
        if not forward:
            old.discard_unless_from_most(everyone)
        self._released += old.flush()
        if old.released_ns is None or parcels[0].t_ns <= old.released_ns:
            self._assemble()
            if old.released_ns is not None:
                self._out.append(StepBack(repeated_second))
            expected = everyone if old.released_ns is not None else old.expected
            self.timeline = Timeline(self._wait_s, expected, self.dropped)
        for parcel in parcels:
            if not self.timeline.add(parcel, after_gap=True):
                self.dropped["wrong_time"] += parcel.pmus.bit_count()

    def _note_misdated(self, parcel: Parcel) -> None:
        if (newest_ns := self.timeline.newest_ns) is not None:
            self.misdated.append((parcel.pmus, parcel.t_ns - newest_ns, parcel.arrived_s))

    def _assemble(self) -> None:
        if self._released:
            self._out.append(rows.assemble(self._released, self.roster, self.dropped))
            self.instants += len(self._released)
            for instant in self._released:
                instant.parcels = []
            self._released = []

    def _collect(self) -> Aligned:
        self._assemble()
        out, self._out = self._out, []
        return out
