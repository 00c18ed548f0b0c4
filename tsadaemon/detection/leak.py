"""Faults that the voltages hardly show, found by the current that enters a line and does not leave it.

Late PMUs, wrong clocks and failed transformers make a line seem to leak too. So a leak is a fault only if
both ends felt it begin, and it ends with the line open.
"""

from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Floats, Ints, Phasors, kernel
from tsadaemon.detection import edges
from tsadaemon.detection.edges import NEVER
from tsadaemon.detection.sag import GAP_CYCLES, OPEN_PU, Onset, Wiring
from tsadaemon.estimation.fault import Fault

_LEAK_PU = 0.25
_ERROR = 0.1  # of the flow: what taps, clocks and transformers may leak
_STIR = 0.02  # of the flow: the least change in it that is not noise
_BACK_CYCLES = 12  # how far back a frame from both ends is looked for


@kernel
def find_leak(
    t: Ints, z: Phasors, ends: Ints, base: Floats, after: int, until: int, floor: int, cycle: int
) -> tuple[int, int]:
    """The first instant at which a line has just begun to leak as its current rose, and the line."""
    for row in range(np.searchsorted(t, after, side="right"), np.searchsorted(t, until, side="right")):
        for line in range(len(ends)):
            a, b = ends[line, 0], ends[line, 1]
            per_a, per_b = 1 / base[a], 1 / base[b]
            leak = z[row, a] * per_a + z[row, b] * per_b
            if not leak.real**2 + leak.imag**2 > _LEAK_PU**2:
                continue
            for back in range(row - 1, -1, -1):
                if t[back] < max(floor, t[row] - _BACK_CYCLES * cycle):
                    break
                usual = z[back, a] * per_a + z[back, b] * per_b
                if t[row] - t[back] < 2.4 * cycle or usual != usual:
                    continue
                if (leak - usual).real ** 2 + (leak - usual).imag ** 2 > _LEAK_PU**2:
                    flow = max(abs(z[row, a]) * per_a, abs(z[row, b]) * per_b)
                    rise = flow - max(abs(z[back, a]) * per_a, abs(z[back, b]) * per_b)
                    if abs(leak - usual) > _LEAK_PU + _ERROR * flow and rise > OPEN_PU + _STIR * flow:
                        return int(t[row]), line
                break
    return NEVER, -1


@dataclass(frozen=True)
class Leak:
    """One line's, from the frame at which it first showed."""

    onset: Onset
    wiring: Wiring
    line: int

    @classmethod
    def at(cls, onset: Onset, now_ns: int) -> "Leak | None":
        """The leak that began with this onset, if there is one that both ends felt."""
        ring, wiring, cycle = onset.ring, onset.wiring, onset.cycle_ns
        if not wiring:
            return None
        span = (onset.t_ns - 1, now_ns, onset.floor_ns, cycle)
        seen_ns, line = find_leak(ring.t_ns, ring.phasors, wiring.line_ends, wiring.base, *span)
        if seen_ns == NEVER:
            return None
        leak = cls(onset, wiring, line)
        level, wander, lowest, highest, _ = leak._survey(now_ns)[:, wiring.line_ends[line]]
        return leak if (highest - lowest > OPEN_PU + _STIR * level + 3 * wander).all() else None

    def find_end(self, after_ns: int, until_ns: int) -> int:
        """The first frame in the span at which the line leaks no more, or NEVER."""
        t_ns, currents = self._currents(after_ns + 1, until_ns)
        allowed = OPEN_PU + self.wiring.charging_pu[self.line] + _ERROR * abs(currents).max(axis=1)
        return int(t_ns[abs(currents.sum(axis=1)) < allowed].min(initial=NEVER))

    def fault(self, end_ns: int, now_ns: int) -> Fault | None:
        """The fault whose end showed at `end_ns`, or None if the line has not opened."""
        ring, cycle, ends = self.onset.ring, self.onset.cycle_ns, self.wiring.line_ends[self.line]
        _, _, lowest, _, latest = self._survey(now_ns)
        if not (latest[ends] < OPEN_PU).all():
            return None
        (start_ns, smeared), since_ns = self._start(end_ns), end_ns - 3 * cycle
        falls = edges.time_each(ring.t_ns, ring.phasors, ends, -1.0, since_ns, start_ns, now_ns, cycle)
        clear_ns = since_ns + int(np.fmax.reduce(falls)) if np.isfinite(falls).any() else end_ns - cycle
        if clear_ns - start_ns < 1.3 * cycle:
            return None
        at_ends = ring.layout.is_voltage & np.isin(ring.layout.pmu_of, ring.layout.pmu_of[ends])
        depth_pu = float(np.nan_to_num(np.fmin.reduce(lowest[at_ends]), nan=1.0))
        silences = (edges.silence(ring.t_ns, ring.phasors, ends, t, now_ns) for t in (start_ns, clear_ns))
        in_gap = max(silences) > GAP_CYCLES * cycle
        return Fault(round(start_ns, -3), round(clear_ns, -3), depth_pu, slow_filter=smeared, in_gap=in_gap)

    def _start(self, until_ns: int) -> tuple[int, bool]:
        """When the leak began, and whether it showed well over a cycle early, as through a long filter."""
        onset, cycle = self.onset, self.onset.cycle_ns
        t_ns, currents = self._currents(max(onset.t_ns - _BACK_CYCLES * cycle, onset.floor_ns), until_ns)
        leak = currents.sum(axis=1, keepdims=True)
        usual = leak[max(t_ns.searchsorted(onset.t_ns - int(2.4 * cycle)) - 1, 0)]
        rows, column = (t_ns, (leak - usual).astype(np.complex64)), np.zeros(1, np.int64)
        since_ns, over_ns = onset.t_ns - 3 * cycle, min(onset.t_ns + 4 * cycle, until_ns)
        guess_ns = since_ns + int(edges.steepest(*rows, column, 1.0, since_ns, over_ns)[0, 0])
        span = (guess_ns, onset.floor_ns, over_ns, cycle)
        start_ns, height = edges.time_step(*rows, column, np.ones(1), 1.0, *span)
        beyond_noise = abs(leak - usual)[:, 0] - 0.01 * abs(currents).max(axis=1)
        return start_ns, bool((beyond_noise[t_ns < start_ns - cycle * 5 // 4] > 0.015 * height).any())

    def _currents(self, since_ns: int, until_ns: int) -> tuple[Ints, Phasors]:
        """[row, end] in per unit, of the rows that both ends reported."""
        rows, ends = self.onset.ring.between(since_ns, until_ns), self.wiring.line_ends[self.line]
        currents = rows.phasors[:, ends] / self.wiring.base[ends]
        whole = ~np.isnan(currents).any(axis=1)
        return rows.t_ns[whole], currents[whole]

    def _survey(self, until_ns: int) -> Floats:
        onset, ring = self.onset, self.onset.ring
        found = edges.survey(ring.t_ns, ring.phasors, onset.t_ns, until_ns, onset.floor_ns, onset.cycle_ns)
        return found / self.wiring.base
