"""One voltage sag, measured against each channel's own level before it."""

from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors
from tsadaemon.frames.recording import NS
from tsadaemon.stream import edges
from tsadaemon.stream.fault import Fault
from tsadaemon.stream.ring import Ring

_SEEN = 0.004  # the least drop that shows a PMU saw the sag
_DEAD = 0.1  # of its level: a voltage this low, with no current rising, is a dead bus or transformer
_FEEDING = 1.5  # of its level: a current that feeds the fault
_FEEDING_PU = 0.5  # and has risen at least this much, where the bases are known
_OPEN_PU = 0.02  # a current this small is an open breaker


@dataclass(frozen=True)
class Wiring:
    """What a bundle tells the triggers about the channels."""

    cycle_ns: int
    base: Floats  # [column], of 1 pu
    line_ends: Ints  # [line, 2], the current columns of the lines seen from both ends
    charging_pu: Floats  # [line]


class Sag:
    """Who saw a drop that was noticed at `onset_ns`, and when it began, from the rows up to `now_ns`."""

    def __init__(
        self,
        ring: Ring,
        wiring: Wiring | None,
        cycle_ns: int,
        trusted: Flags,
        onset_ns: int,
        floor_ns: int,
        now_ns: int,
    ) -> None:
        self._ring, self._layout, self._wiring, self._cycle = ring, ring.layout, wiring, cycle_ns
        self.onset_ns, self._floor_ns = onset_ns, floor_ns
        self._level, self._wander, lowest, highest, latest = self._survey(now_ns)
        level, pmu_of, is_voltage = self._level, self._layout.pmu_of, self._layout.is_voltage
        feeding = ~is_voltage & (highest > _FEEDING * level) & (highest - level > 5 * self._wander)
        if wiring:
            feeding &= highest - level > _FEEDING_PU * wiring.base
        fed = self._pmus_with(feeding)[pmu_of]
        has_current = self._pmus_with(~is_voltage & (level > 0))[pmu_of]
        self._live = is_voltage & ~((lowest == 0) | (has_current & (lowest < _DEAD * level))) | (
            is_voltage & fed
        )
        dropped = self._live & trusted & (level - lowest > np.maximum(_SEEN * level, 2 * self._wander))

        columns = np.flatnonzero(dropped)
        origin = onset_ns - 3 * cycle_ns
        above, crossing, below = edges.crossings(
            *self._rows, columns, (level + lowest)[columns] / 2, origin, now_ns
        )
        half_way = edges.weighted_median(crossing, 1 - lowest[columns] / level[columns])
        self.voltages = columns[(above < half_way + cycle_ns) & (below > half_way - cycle_ns)]
        self.drops = (level - lowest)[self.voltages]
        self.witnesses = self._pmus_with(self.voltages)
        self._on_time_currents = ~is_voltage & self.witnesses[pmu_of]
        self._feeding, self._highest = feeding, highest
        self.currents = np.flatnonzero(feeding & self._on_time_currents)
        self.rises = (highest - level)[self.currents]
        self.deepest = self.suddenness = 0.0
        self.start_ns = onset_ns
        if len(self.voltages):
            shares = self.drops / level[self.voltages]
            self.deepest = float(shares.max())
            self.start_ns = origin + int(half_way)
            start_ns, height = self._time(self.voltages, -1.0, self.start_ns, floor_ns, now_ns)
            self.suddenness = height / float(shares.sum())
            if self.suddenness > 0.6:  # else it came in stages or slowly, and half depth is the better mark
                self.start_ns = start_ns
        self._latest = latest

    @property
    def witnessed(self) -> bool:
        """Whether more than one voltage transformer says so."""
        return len(self.currents) > 0 or np.count_nonzero(self.witnesses) > 1

    @property
    def reporting(self) -> int:
        return int(np.count_nonzero(self._pmus_with(self._level > 0)))

    def is_certain(self) -> bool:
        """Whether this is a fault even if it never clears, rather than switching or a step in load."""
        if not self.witnessed or self.suddenness < 0.3:
            return False
        if not self._wiring:
            return self.deepest > 0.1 and (self.deepest > 0.3 or len(self.currents) > 0)
        opened = (self._latest < _OPEN_PU * self._wiring.base) & (self._level > 0.2 * self._wiring.base)
        return self.deepest > (0.4 if (opened & ~self._layout.is_voltage).any() else 0.15)

    @property
    def size(self) -> float:
        """The sum of the drops, each as a share of its level."""
        return float((self.drops / self._level[self.voltages]).sum())

    def keeps_falling(self, now_ns: int) -> bool:
        """Whether the voltages have gone on down since they were measured, as in a swing."""
        level, _, lowest, _, _ = self._survey(now_ns)[:, self.voltages]
        return bool((1 - lowest / level).sum() > 1.4 * self.size)

    def find_recovery(self, after_ns: int, until_ns: int) -> int:
        """The first frame that shows the voltages spring back, or the fault's current stop."""
        share = 0.12 if self.deepest > 0.2 else 0.3
        found = self._surge(self.voltages, self.drops, share, self.start_ns, after_ns, until_ns)
        return min(
            found, self._surge(self.currents, -self.rises, 0.5, self.start_ns, after_ns, min(found, until_ns))
        )

    def find_deepening(self, after_ns: int, until_ns: int) -> int:
        settled_ns = self.start_ns + self._cycle
        return self._surge(self.voltages, -self.drops, 0.7, settled_ns, after_ns, until_ns)

    def find_stop(self, column: int, after_ns: int, until_ns: int) -> int:
        """The first frame at which a current has fallen to that of an open breaker."""
        assert self._wiring
        mark = _OPEN_PU * self._wiring.base[[column]] * 5
        below = edges.crossings(*self._rows, np.array([column]), mark, after_ns, until_ns)[2, 0]
        return edges.NEVER if np.isnan(below) else after_ns + int(below)

    def time_clearing(self, seen_ns: int, now_ns: int) -> int:
        """When the fault was cleared, from the edge that first showed at `seen_ns`."""
        since_ns = max(seen_ns - 2 * self._cycle, self.start_ns)
        for columns, sign, steps in ((self.voltages, 1.0, self.drops), (self.currents, -1.0, self.rises)):
            middle, change = edges.steepest(*self._rows, columns, sign, since_ns, now_ns)
            if not change.any():
                continue
            guess_ns = since_ns + int(edges.weighted_median(middle, (change / self._scale(columns)) ** 2))
            clear_ns, height = self._time(columns, sign, guess_ns, self.start_ns, now_ns)
            if height > 0.1 * (steps / self._scale(columns)).sum():
                return clear_ns
        return seen_ns - self._cycle // 2

    def last_opening(self, clear_ns: int, now_ns: int) -> int:
        """`clear_ns`, or the later time at which a breaker stopped the last of the fault's current."""
        later_ns = clear_ns + self._cycle
        then, latest = (
            self._first_values(later_ns, now_ns),
            self._first_values(now_ns - self._cycle // 2, now_ns),
        )
        stopped = self._on_time_currents & (latest < 0.02 * then) & (then > 0.2 * self._highest)
        if self._wiring:
            stopped &= then > _FEEDING_PU * self._wiring.base
        else:
            stopped &= self._feeding
        if not stopped.any():
            return clear_ns
        columns = np.flatnonzero(stopped)
        guess_ns = later_ns + int(edges.steepest(*self._rows, columns, -1.0, later_ns, now_ns)[0].max())
        return max(clear_ns, self._time(columns, -1.0, guess_ns, clear_ns - self._cycle, now_ns)[0])

    def still_feeding(self, now_ns: int) -> int | None:
        """The current column of a line's end that feeds the fault alone, since the other end has opened."""
        if not self._wiring:
            return None
        ends, base = self._wiring.line_ends, self._wiring.base
        flows = (self._first_values(now_ns - self._cycle // 2, now_ns) / base)[ends]
        opened = (
            (flows < _OPEN_PU) & (self._highest > 5 * _OPEN_PU * base)[ends] & self._on_time_currents[ends]
        )
        alone = (
            opened[:, ::-1]
            & (flows > 1 + 2 * self._wiring.charging_pu[:, None])
            & self._on_time_currents[ends]
        )
        return int(ends[alone][0]) if alone.any() else None

    def fault(self, clear_ns: int | None, now_ns: int) -> Fault:
        level, _, lowest, _, _ = self._survey(now_ns if clear_ns is None else min(clear_ns, now_ns))
        base = self._wiring.base if self._wiring else level
        depth_pu = float(np.fmin.reduce(lowest[self.voltages] / base[self.voltages], initial=np.inf))
        edges_ns = (self.start_ns,) if clear_ns is None else (self.start_ns, clear_ns)
        return Fault(
            round(self.start_ns, -3),
            clear_ns and round(clear_ns, -3),
            min(depth_pu, float(((self._level[self.voltages] - self.drops) / base[self.voltages]).min())),
            self._late_pmus(now_ns),
            self._is_smeared(),
            any(self._in_gap(edge_ns, now_ns) for edge_ns in edges_ns),
        )

    def _late_pmus(self, now_ns: int) -> frozenset[str]:
        """PMUs that stood still at the fault's start, though they moved later or nearly all others did."""
        level, layout = self._level, self._layout
        just_after = self._first_values(self.start_ns + self._cycle * 3 // 4, now_ns)
        change = abs(just_after - level)
        moved = change > np.maximum(_SEEN * level * np.where(layout.is_voltage, 1, 3), 4 * self._wander)
        still = self._pmus_with(layout.is_voltage & (change >= 0)) & ~self._pmus_with(moved) & ~self.witnesses
        if not still.any():
            return frozenset()
        if np.count_nonzero(self.drops > 0.05 * level[self.voltages]) < 0.6 * self.reporting:
            columns = np.flatnonzero(layout.is_voltage & still[layout.pmu_of])
            falls = edges.steepest(*self._rows, columns, -1.0, self.start_ns, now_ns)[1]
            still &= self._pmus_with(columns[falls > 0.01 * level[columns]])
        return frozenset(layout.pmus[pmu] for pmu in np.flatnonzero(still))

    def _is_smeared(self) -> bool:
        """Whether the voltages rang or began to fall well over a cycle early, as only a long filter makes them."""
        start_ns, cycle = self.start_ns, self._cycle
        level, wander, _, highest, latest = edges.survey(
            *self._rows, start_ns - 3 * cycle, start_ns - cycle * 5 // 4, self._floor_ns, cycle
        )[:, self.voltages]
        early = np.maximum((highest - level - wander) / 0.01, (level - latest - wander) / 0.04) / self.drops
        return edges.weighted_median(early, (self.drops / level) ** 2) > 1

    def _in_gap(self, edge_ns: int, now_ns: int) -> bool:
        rows = self._ring.between(edge_ns - NS, now_ns)
        t_ns = rows.t_ns[~np.isnan(rows.phasors[:, self.voltages].real).all(axis=1)]
        after = int(t_ns.searchsorted(edge_ns))
        return not 0 < after < len(t_ns) or t_ns[after] - t_ns[after - 1] > 4.5 * self._cycle

    @property
    def _rows(self) -> tuple[Ints, Phasors]:
        return self._ring.t_ns, self._ring.phasors

    def _first_values(self, since_ns: int, until_ns: int) -> Floats:
        return edges.first_values(*self._rows, since_ns, until_ns)[: len(self._layout.channels)]

    def _survey(self, until_ns: int) -> Floats:
        found = edges.survey(*self._rows, self.onset_ns, until_ns, self._floor_ns, self._cycle)
        return found[:, : len(self._layout.channels)]

    def _surge(
        self, columns: Ints, steps: Floats, share: float, start_ns: int, after_ns: int, until_ns: int
    ) -> int:
        return edges.find_surge(*self._rows, columns, steps, share, start_ns, after_ns, until_ns, self._cycle)

    def _time(
        self, columns: Ints, sign: float, guess_ns: int, floor_ns: int, now_ns: int
    ) -> tuple[int, float]:
        scale = self._scale(columns)
        return edges.time_step(*self._rows, columns, scale, sign, guess_ns, floor_ns, now_ns, self._cycle)

    def _scale(self, columns: Ints) -> Floats:
        if self._layout.is_voltage[columns].all():
            return self._level[columns]
        return self._wiring.base[columns] if self._wiring else np.ones(len(columns))

    def _pmus_with(self, columns: Ints | Flags) -> Flags:
        found = np.zeros(len(self._layout.pmus), bool)
        found[self._layout.pmu_of[columns]] = True
        return found
