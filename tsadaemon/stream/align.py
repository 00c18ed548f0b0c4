"""Time alignment, as in a phasor data concentrator: frames in, in any order; rows out, in time order.

Data time alone decides which frames belong together. The clock that is passed in only times waits.
This module brings frames and blocks into one form, and `sequencer` puts them in order.
"""

from collections import Counter
from itertools import groupby
from operator import attrgetter

import numpy as np

from tsadaemon.arrays import Flags, Ints
from tsadaemon.frames.frame import Frame
from tsadaemon.frames.recording import Layout, Recording
from tsadaemon.stream import rows
from tsadaemon.stream.instants import DROP_REASONS, SAME_INSTANT_NS, FrameBatch
from tsadaemon.stream.roster import MAX_PMUS, Roster, as_bits
from tsadaemon.stream.row_rate import MEMORY
from tsadaemon.stream.sequencer import LATEST_NS, Aligned, LateValues, Sequencer, StepBack
from tsadaemon.stream.timeline import LONGEST_STEP_NS, Timeline

__all__ = ["WAIT_S", "Aligned", "Aligner", "LateValues", "StepBack"]

WAIT_S = 0.1

_stamp = attrgetter("t")


class Aligner:
    """With no `now_s`, input is taken to be in time order, as from a file, and nothing is waited for."""

    def __init__(self, layout: Layout | None, wait_s: float = WAIT_S, max_pmus: int = MAX_PMUS) -> None:
        self.roster = Roster(layout, max_pmus)
        self.dropped: Counter[str] = Counter(dict.fromkeys(DROP_REASONS, 0))
        self.frames = 0
        self.sequencer = Sequencer(self.roster, wait_s, self.dropped)
        self._take = self.sequencer.take

    @property
    def timeline(self) -> Timeline:
        return self.sequencer.timeline

    @property
    def instants(self) -> int:
        return self.sequencer.instants

    @property
    def is_waiting(self) -> bool:
        """Whether `tick` may have anything to do."""
        return self.sequencer.is_waiting

    def push(self, data: list[Frame] | Recording, now_s: float | None = None) -> Aligned:
        self._push(data, now_s)
        sequencer = self.sequencer
        return sequencer.collect() if sequencer.released or sequencer.out else []

    def tick(self, now_s: float) -> Aligned:
        """Release what has been waited for long enough."""
        self.sequencer.tick(now_s)
        return self.sequencer.collect()

    def finish(self) -> Aligned:
        """Release everything, complete or not."""
        self.sequencer.finish()
        return self.sequencer.collect()

    def change_layout(self, layout: Layout | None) -> None:
        """Go on in another layout. Frames that are waiting come out with the next rows."""
        old, old_roster = self.timeline, self.roster
        self.roster = Roster(layout, old_roster.max_pmus)
        if layout is None:
            self.roster.source(old_roster.layout)
        self.sequencer.change_roster(self.roster, self.roster.take_over(old_roster, old.live))
        frames = self.frames
        for batch in [batch for instant in old.pending for batch in instant.batches]:
            self._push(batch.content, batch.arrived_s)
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
            self._take(FrameBatch(frame.t, bit, bit, [frame], now_s or 0.0, columns), now_s)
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
            self._take(FrameBatch(t_ns, pmus, pmus, distinct, now_s or 0.0, columns), now_s)
        for frame in repeats:
            self._push_frame(frame, now_s)

    def _push_block(self, block: Recording, now_s: float | None) -> None:
        if not len(block):
            return
        source = self.roster.source(block.layout)
        if len(block) == 1 and source.everyone and rows.is_sound(block):
            self.frames += len(block.layout.pmus)
            self.dropped["unknown_pmu"] += len(block.layout.pmus) - len(source.pmus)
            batch = FrameBatch(block.t_ns.item(), source.everyone, source.everyone, block, now_s or 0.0)
            if self.sequencer.lets_through(batch):
                self.sequencer.give(rows.conformed(block, self.roster))
            else:
                self._take(batch, now_s)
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
            self._take(FrameBatch(int(block.t_ns[row]), pmus, source.everyone, content, now_s or 0.0), now_s)

    def _pass_through(self, block: Recording, chosen: Ints, present: Flags) -> int:
        """Hand on a file's rows as they are, if they need no aligning. Returns how many."""
        timeline = self.timeline
        t_ns = block.t_ns[chosen]
        steps = np.diff(t_ns) if timeline.newest_ns is None else np.diff(t_ns, prepend=timeline.newest_ns)
        heard = as_bits(present.max(axis=0))
        recent_pmus = heard | timeline.row_rate.recent_pmus
        for instant in timeline.pending:
            recent_pmus |= instant.pmus
        is_regular = steps.min() > 2 * SAME_INSTANT_NS and steps.max() <= LONGEST_STEP_NS
        is_from_most = 2 * present.sum(axis=1).min() > recent_pmus.bit_count()
        if not (is_regular and is_from_most and 0 <= t_ns[0] < t_ns[-1] < LATEST_NS):
            return 0
        self.sequencer.flush()
        timeline.live |= heard
        # The last row stays open if the next chunk could add to it.
        count = len(chosen) - (as_bits(present[-1]) != timeline.live)
        last = slice(count - MEMORY, count)
        timeline.row_rate.note_rows(t_ns[last].tolist(), [as_bits(row) for row in present[last]])
        timeline.released_ns = int(t_ns[count - 1])
        taken = block[:count] if len(chosen) == len(block) else block[chosen[:count]]
        self.sequencer.give(rows.screened(rows.conformed(taken, self.roster), self.dropped))
        return count
