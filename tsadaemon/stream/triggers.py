"""Finds faults and their clearing in a stream, from the measurements alone."""

from collections.abc import Callable, Generator, Iterator
from functools import partial

import numpy as np

from tsadaemon.arrays import Flags
from tsadaemon.frames.recording import NS
from tsadaemon.stream import edges
from tsadaemon.stream.edges import NEVER
from tsadaemon.stream.fault import Fault
from tsadaemon.stream.ring import Ring
from tsadaemon.stream.sag import Sag, Wiring

SAG_PU = 0.9  # with no grid to know, a sag counts below this
HORIZON_NS = 5 * NS  # how long a fault is waited on, and how long its swings last
_ANY_CYCLE_NS = NS // 55  # near enough to both 50 and 60 Hz
_ECHO_NS = 600_000_000  # how long after a fault a late PMU may still be showing it

_Steps = Generator[Fault | None, None, None]  # None: more rows are needed


class Triggers:
    """Reads a ring in order of time, and tells what it learns of each fault: its start, then its clearing.

    Every decision is taken at a definite frame, `now_ns`, from the rows up to it, however the rows were chunked.
    """

    def __init__(
        self, ring: Ring, wiring: Wiring | None, window_ns: int, longest_ns: int, from_ns: int, floor_ns: int
    ) -> None:
        self._ring, self._wiring, self._window_ns, self._longest_ns = ring, wiring, window_ns, longest_ns
        self._cycle = wiring.cycle_ns if wiring else _ANY_CYCLE_NS
        self._hindsight_ns = int(
            2.4 * self._cycle
        )  # after an edge first shows, it is over and has a far side
        self.now_ns = self._until_ns = self._seen_ns = from_ns
        self._floor_ns = floor_ns  # no row before this is a level to compare with
        self._ended = False
        self._swinging_until_ns = self._echoes_until_ns = 0
        self._last_size = 0.0
        self._echoing = np.zeros(0, bool)  # by PMU
        self._voltages = (ring.layout, np.flatnonzero(ring.layout.is_voltage))
        self.busy = False  # a drop is being examined
        self.clearing_seen = False  # an edge that may end the fault is being timed
        self._steps = self._run()

    def advance(self, until_ns: int, ended: bool = False) -> Fault | None:
        """The next news from the rows up to `until_ns`. With `ended`, open questions are settled on those."""
        self._until_ns, self._ended = until_ns, ended
        return next(self._steps)

    def _run(self) -> Iterator[Fault | None]:
        while True:
            onset_ns = self._find_drop()
            self._seen_ns = min(onset_ns, self._until_ns)
            self.busy = onset_ns != NEVER
            if self.busy:
                self.now_ns = max(self.now_ns, onset_ns)
                yield from self._examine(onset_ns)
                self._seen_ns = max(self._seen_ns, onset_ns)
            else:
                yield None

    def _find_drop(self) -> int:
        ring, least = self._ring, 0.01 if self._wiring else 0.03
        if self._voltages[0] is not ring.layout:
            self._voltages = (ring.layout, np.flatnonzero(ring.layout.is_voltage))
        span = (self._seen_ns, self._until_ns, self._floor_ns)
        return edges.find_drop(ring.t_ns, ring.phasors, self._voltages[1], *span, least, self._cycle)

    def _trusted(self, onset_ns: int) -> Flags:
        """By column: all but the PMUs that may be showing the previous fault late."""
        layout = self._ring.layout
        trusted = np.ones(len(layout.pmus), bool)
        if onset_ns < self._echoes_until_ns:
            trusted[: len(self._echoing)] = ~self._echoing
        return trusted[layout.pmu_of]

    def _examine(self, onset_ns: int) -> _Steps:
        """Follow one drop until it proves to be a fault or something else."""
        now_ns = yield from self._wait(onset_ns + self._hindsight_ns)
        measure = partial(
            Sag, self._ring, self._wiring, self._cycle, self._trusted(onset_ns), onset_ns, self._floor_ns
        )
        sag = measure(now_ns)
        if not self._is_real(sag):
            return
        swinging, self._swinging_until_ns = onset_ns < self._swinging_until_ns, onset_ns + HORIZON_NS
        if swinging and not (yield from self._stands_out(sag, now_ns)):
            return
        after_ns, told = onset_ns, False
        while True:
            certain = told or sag.is_certain()
            if certain and not told:
                told = True
                yield sag.fault(None, now_ns)
            patience_ns = (
                HORIZON_NS if certain or self._counts_alone(sag) else self._longest_ns + 3 * self._cycle
            )
            seen_ns = yield from self._scan(
                partial(self._find_turn, sag), after_ns, sag.start_ns + patience_ns
            )
            if seen_ns == NEVER:
                self._seen_ns = max(self.now_ns, onset_ns) if told else sag.start_ns + self._hindsight_ns
                return
            self.clearing_seen = recovered = sag.find_recovery(after_ns, seen_ns) == seen_ns
            now_ns = yield from self._wait(seen_ns + self._hindsight_ns)
            self.clearing_seen = False
            if recovered:
                break
            deeper, after_ns = measure(now_ns), seen_ns
            if len(deeper.voltages):
                deeper.start_ns = sag.start_ns if told and self._wiring else deeper.start_ns
                sag = deeper
        yield from self._clear(sag, seen_ns, now_ns, told)

    def _clear(self, sag: Sag, seen_ns: int, now_ns: int, told: bool) -> _Steps:
        clear_ns = sag.last_opening(sag.time_clearing(seen_ns, now_ns), now_ns)
        if (column := sag.still_feeding(now_ns)) is not None:
            yield sag.fault(None, now_ns)
            told = True
            seen_ns = yield from self._scan(partial(sag.find_stop, column), now_ns, sag.start_ns + HORIZON_NS)
            self._seen_ns = self.now_ns
            if seen_ns == NEVER:
                return
            self.clearing_seen = True
            now_ns = yield from self._wait(seen_ns + self._cycle * 3 // 4)
            self.clearing_seen = False
            clear_ns = sag.last_opening(clear_ns, now_ns)
        fault = sag.fault(clear_ns, now_ns)
        glitch = clear_ns - sag.start_ns < 1.3 * self._cycle
        if told or not (glitch or (not self._wiring and fault.depth_pu >= SAG_PU)):
            yield fault
            now_ns = yield from self._wait(round(clear_ns, -3) + self._window_ns)
            yield sag.fault(clear_ns := sag.last_opening(clear_ns, now_ns), now_ns)
            seen_by_most = self._wiring and np.count_nonzero(sag.witnesses) > sag.reporting / 2
            self._echoing, self._last_size = ~sag.witnesses, sag.size
            self._echoes_until_ns = clear_ns + (HORIZON_NS if seen_by_most else _ECHO_NS)
        self._seen_ns = self._floor_ns = clear_ns + self._cycle

    def _is_real(self, sag: Sag) -> bool:
        """A fault on a known grid shows at a second PMU or in a current, unless there is no second PMU."""
        if not self._wiring:
            return sag.deepest > 0.03
        return (sag.witnessed or sag.reporting == 1) and sag.deepest > (0.01 if len(sag.currents) else 0.02)

    def _stands_out(self, sag: Sag, now_ns: int) -> Generator[None, None, bool]:
        """Whether a drop in a swinging grid is a fault, and not the swing or a slipping machine's dip."""
        if sag.suddenness < 0.6 or sag.deepest < 0.05:
            return False
        # So soon after a clearing there is no calm to compare with: only the same fault's return counts.
        if sag.onset_ns - self._floor_ns < 6.5 * self._cycle and sag.size < 0.5 * self._last_size:
            return False
        return not sag.keeps_falling((yield from self._wait(now_ns + int(1.8 * self._cycle))))

    def _counts_alone(self, sag: Sag) -> bool:
        return not self._wiring and sag.deepest > 1 - SAG_PU

    @staticmethod
    def _find_turn(sag: Sag, after_ns: int, until_ns: int) -> int:
        recovery_ns = sag.find_recovery(after_ns, until_ns)
        return min(recovery_ns, sag.find_deepening(after_ns, min(recovery_ns, until_ns)))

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
