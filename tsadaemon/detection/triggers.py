"""Finds faults and their clearing in a stream, from the measurements alone."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from tsadaemon.detection import clearing, edges
from tsadaemon.detection.edges import NEVER
from tsadaemon.detection.leak import Leak, find_leak
from tsadaemon.detection.sag import SUDDEN, Onset, Sag, Wiring
from tsadaemon.estimation.fault import Fault
from tsadaemon.frames.recording import NS
from tsadaemon.stream.ring import Ring

SAG_PU = 0.9  # with no grid to know, a sag counts below this
HORIZON_NS = 5 * NS  # how long a fault is waited on, and how long its swings last
_ANY_CYCLE_NS = NS // 55  # near enough to both 50 and 60 Hz
_LEAST_SAG, _LEAST_ON_GRID = 0.03, 0.01  # drops worth a look; the second, in a known grid at rest
_DEEP = 0.1  # a drop that does not wait on a leak
_ECHO_NS = 600_000_000  # how long after a fault a late PMU may still be showing it

_News = Fault | None  # None: more rows are needed


class Triggers:
    """Reads a ring in order of time, and tells what it learns of each fault: its start, then its clearing.

    The work is one story, told in generators that pause wherever they need rows that have not come. Each
    decision is taken at a definite frame, `now_ns`, from the rows up to it, however the rows were chunked.
    """

    def __init__(
        self, ring: Ring, wiring: Wiring | None, window_ns: int, longest_ns: int, from_ns: int
    ) -> None:
        self._ring, self._wiring, self._window_ns, self._longest_ns = ring, wiring, window_ns, longest_ns
        self._cycle = wiring.cycle_ns if wiring else _ANY_CYCLE_NS
        # This long after an edge first shows, it is over and has a far side.
        self._hindsight_ns = int(2.4 * self._cycle)
        self.now_ns = self._until_ns = self._seen_ns = from_ns
        self.busy = False  # a drop is being examined
        self.clearing_seen = False  # an edge that may end the fault is being timed
        self._ended = False
        self._floor_ns = self._swinging_until_ns = self._echoes_until_ns = 0
        self._previous: tuple[Sag, Fault] | None = None
        self._voltages = (ring.layout, np.flatnonzero(ring.layout.is_voltage))
        self._story = self._watch()

    def advance(self, until_ns: int, ended: bool = False) -> _News:
        """The next news from the rows up to `until_ns`. With `ended`, open questions are settled on those."""
        self._until_ns, self._ended = until_ns, ended
        return next(self._story)

    def _watch(self) -> Iterator[_News]:
        ring = self._ring
        while True:
            if self._voltages[0] is not ring.layout:
                self._voltages = (ring.layout, np.flatnonzero(ring.layout.is_voltage))
            swinging = self._seen_ns < self._swinging_until_ns
            until_ns = min(self._until_ns, self._swinging_until_ns) if swinging else self._until_ns
            least = _LEAST_SAG if swinging or not self._wiring else _LEAST_ON_GRID
            onset_ns = drop_ns = self._find_drop(least, self._seen_ns, until_ns)
            if self._wiring and not swinging:
                lines = (self._wiring.line_ends, self._wiring.base)
                span = (self._seen_ns, min(drop_ns, until_ns), self._floor_ns, self._cycle)
                onset_ns = min(drop_ns, find_leak(ring.t_ns, ring.phasors, *lines, *span)[0])
            self._seen_ns = max(self._seen_ns, min(onset_ns, until_ns))
            self.busy = onset_ns != NEVER
            if self.busy:
                yield from self._examine(onset_ns, onset_ns == drop_ns)
                self._seen_ns = max(self._seen_ns, onset_ns)
            elif until_ns == self._until_ns:
                yield None

    def _find_drop(self, least: float, after_ns: int, until_ns: int) -> int:
        ring, span = self._ring, (after_ns, until_ns, self._floor_ns)
        return edges.find_drop(ring.t_ns, ring.phasors, self._voltages[1], *span, least, self._cycle)

    def _examine(self, onset_ns: int, dropped: bool) -> Iterator[_News]:
        """Follow one drop or leak until it proves to be a fault or something else."""
        now_ns = yield from self._wait(onset_ns + self._hindsight_ns)
        # PMUs that did not see the previous fault on time may be showing it now.
        echoes = self._previous and onset_ns < self._echoes_until_ns
        trusted = self._previous[0].witnesses if self._previous and echoes else np.ones(0, bool)
        sag = Sag(Onset(self._ring, self._wiring, self._cycle, onset_ns, self._floor_ns, trusted), now_ns)
        swinging = onset_ns < self._swinging_until_ns
        if not self._is_real(sag):
            if not swinging and (leak := Leak.at(sag.onset, now_ns)):
                yield from self._follow_leak(leak, now_ns)
            return
        if not dropped:  # the voltages tell of it, from the frame at which they drop
            return
        self._swinging_until_ns = onset_ns + HORIZON_NS
        if sag.is_repeat() or (swinging and not (yield from self._stands_out(sag, now_ns))):
            return
        after_ns = onset_ns
        while not sag.is_certain():
            # Only its clearing can show this to be a fault. Switching and steps in load never clear.
            counts_alone = not self._wiring and sag.deepest > 1 - SAG_PU
            patience_ns = HORIZON_NS if counts_alone else self._longest_ns + 3 * self._cycle
            seen_ns = yield from self._scan(partial(_find_turn, sag), after_ns, sag.start_ns + patience_ns)
            if seen_ns == NEVER:
                if clearing.line_leaks(sag, self.now_ns):
                    after_ns, now_ns = min(sag.start_ns + patience_ns, self.now_ns), self.now_ns
                    break
                self._seen_ns = sag.start_ns + self._hindsight_ns
                return
            now_ns = yield from self._wait(seen_ns + self._hindsight_ns)
            if not self._wiring and (whole := Sag(sag.onset, seen_ns)).size > 1.5 * sag.size:
                sag = whole  # it has sunk on slowly, and a recovery must be measured against that
            if clearing.find_recovery(sag, after_ns, seen_ns) == seen_ns:
                clear_ns, recovered = clearing.time_clearing(sag, seen_ns, now_ns)
                if recovered > (0.6 if swinging else 0.8 * clearing.least_recovery(sag)) or not self._wiring:
                    yield from self._end_shallow(sag, clear_ns, now_ns)
                    return
            elif (deeper := Sag(sag.onset, now_ns)).size:
                sag = deeper
            after_ns = seen_ns
        yield from self._follow_certain(sag, after_ns, now_ns)

    def _follow_leak(self, leak: Leak, now_ns: int) -> Iterator[_News]:
        """It is a fault if the line opens. A deep drop meanwhile is left to the voltages."""

        def find_turn(after_ns: int, until_ns: int) -> int:
            return min(leak.find_end(after_ns, until_ns), self._find_drop(_DEEP, after_ns, until_ns))

        patience_ns = self._longest_ns + 3 * self._cycle
        seen_ns = yield from self._scan(find_turn, now_ns, leak.onset.t_ns + patience_ns)
        if seen_ns == NEVER:
            return
        now_ns = yield from self._wait(seen_ns + self._cycle * 3 // 2)
        if fault := leak.fault(seen_ns, now_ns):
            assert fault.clear_ns
            yield fault
            self._swinging_until_ns = leak.onset.t_ns + HORIZON_NS
            self._seen_ns = self._floor_ns = fault.clear_ns + self._cycle

    def _is_real(self, sag: Sag) -> bool:
        """A fault on a known grid shows at a second PMU or in a current, unless there is no second PMU."""
        if not self._wiring:
            return sag.deepest > _LEAST_SAG
        least = _LEAST_ON_GRID * (1 if len(sag.currents) else 2)
        return (sag.witnessed or sag.reporting == 1) and sag.deepest > least

    def _stands_out(self, sag: Sag, now_ns: int) -> Generator[None, None, bool]:
        """Whether a drop in a swinging grid is a fault, and not the swing or a slipping machine's dip."""
        if sag.suddenness < SUDDEN or sag.deepest < 0.05:
            return False
        returns = self._wiring and self._previous and sag.size > self._previous[0].size / 2
        # Just after a clearing there is no calm to compare with: only as large a fault again counts.
        if sag.onset.t_ns - self._floor_ns < 6.5 * self._cycle and not returns:
            return False
        later_ns = now_ns + int(1.8 * self._cycle)
        now_ns = yield from self._wait(later_ns)
        return not sag.keeps_falling(now_ns) if now_ns >= later_ns else bool(returns)

    def _end_shallow(self, sag: Sag, clear_ns: int, now_ns: int) -> Iterator[_News]:
        fault = Fault(round(sag.start_ns, -3), None, sag.depth_pu(min(clear_ns, now_ns)))
        is_glitch = clear_ns - sag.start_ns < 1.3 * self._cycle
        if is_glitch or not (self._wiring or fault.depth_pu < SAG_PU):
            self._seen_ns = self._floor_ns = clear_ns + self._cycle
        else:
            yield from self._end(sag, fault, clear_ns, now_ns)

    def _follow_certain(self, sag: Sag, after_ns: int, now_ns: int) -> Iterator[_News]:
        fault = Fault(round(sag.start_ns, -3), None, sag.depth_pu(now_ns))
        yield fault
        seen_ns = yield from self._while_on(sag, fault, partial(clearing.find_recovery, sag), after_ns)
        if seen_ns != NEVER:
            now_ns = yield from self._wait_out_edge(seen_ns + self._hindsight_ns)
            yield from self._end(sag, fault, clearing.time_clearing(sag, seen_ns, now_ns)[0], now_ns)

    def _while_on(
        self, sag: Sag, fault: Fault, find: Callable[[int, int], int], after_ns: int
    ) -> Generator[_News, None, int]:
        """The frame at which `find` sees the fault end. One that outlasts the usual is described anew."""
        usual_ns = max(sag.start_ns + self._longest_ns, after_ns)
        seen_ns = yield from self._scan(find, after_ns, usual_ns)
        if seen_ns == NEVER:
            yield self._described(sag, fault, self.now_ns)
            seen_ns = yield from self._scan(find, usual_ns, sag.start_ns + HORIZON_NS)
        self._seen_ns = self.now_ns
        return seen_ns

    def _end(self, sag: Sag, fault: Fault, clear_ns: int, now_ns: int) -> Iterator[_News]:
        """Tell of the clearing, once both ends are open, and again as the window closes."""
        if (ends := clearing.still_feeding(sag, now_ns)) is not None:
            yield fault
            seen_ns = yield from self._while_on(
                sag, fault, partial(clearing.find_last_stop, sag, ends), now_ns
            )
            if seen_ns == NEVER:
                return
            now_ns = yield from self._wait_out_edge(seen_ns + self._cycle // 2)
            clear_ns = clearing.last_opening(sag, clear_ns, now_ns)
        fault = self._described(sag, replace(fault, clear_ns=round(clear_ns, -3)), now_ns)
        yield fault
        now_ns = yield from self._wait(round(clear_ns, -3) + self._window_ns)
        clear_ns = round(clearing.last_opening(sag, clear_ns, now_ns), -3)
        fault = self._described(sag, replace(fault, clear_ns=clear_ns), now_ns)
        yield fault
        seen_by_most = self._wiring and np.count_nonzero(sag.witnesses) > sag.reporting / 2
        self._previous = sag, fault
        self._echoes_until_ns = clear_ns + (HORIZON_NS if seen_by_most else _ECHO_NS)
        self._seen_ns = self._floor_ns = clear_ns + self._cycle

    def _described(self, sag: Sag, fault: Fault, now_ns: int) -> Fault:
        """With its depth, and what its edges say of the PMUs. In a swing they say too little of that."""
        if self._previous and len(sag.onset.trusted):
            late_pmus, slow_filter = self._previous[1].late_pmus, self._previous[1].slow_filter
        else:
            late_pmus, slow_filter = sag.late_pmus(now_ns), sag.is_smeared()
        in_gap = any(sag.in_gap(edge_ns, now_ns) for edge_ns in (fault.start_ns, fault.clear_ns) if edge_ns)
        depth_pu = sag.depth_pu(min(fault.clear_ns or now_ns, now_ns))
        return replace(fault, depth_pu=depth_pu, late_pmus=late_pmus, slow_filter=slow_filter, in_gap=in_gap)

    def _wait_out_edge(self, t_ns: int) -> Generator[None, None, int]:
        self.clearing_seen = True
        now_ns = yield from self._wait(t_ns)
        self.clearing_seen = False
        return now_ns

    def _wait(self, t_ns: int) -> Generator[None, None, int]:
        """The first frame at or after `t_ns`, or the last one if the data ends before it."""
        while self._until_ns < t_ns and not self._ended:
            yield None
        frame_ns = min(self._ring.first_from(t_ns) or NEVER, self._until_ns)
        self.now_ns = max(self.now_ns, frame_ns)
        return frame_ns

    def _scan(
        self, find: Callable[[int, int], int], after_ns: int, deadline_ns: int
    ) -> Generator[None, None, int]:
        """What `find` first finds after `after_ns`, or NEVER once the deadline has passed."""
        while (found_ns := find(after_ns, min(self._until_ns, deadline_ns))) == NEVER:
            if self._until_ns >= deadline_ns or self._ended:
                yield from self._wait(deadline_ns)
                return NEVER
            after_ns = max(after_ns, self._until_ns)
            yield None
        self.now_ns = max(self.now_ns, found_ns)
        return found_ns


def _find_turn(sag: Sag, after_ns: int, until_ns: int) -> int:
    recovery_ns = clearing.find_recovery(sag, after_ns, until_ns)
    settled_ns = max(after_ns, sag.start_ns + 3 * sag.cycle_ns)
    return min(recovery_ns, clearing.find_deepening(sag, settled_ns, min(recovery_ns, until_ns)))
