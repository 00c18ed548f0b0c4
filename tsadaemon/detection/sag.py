"""One voltage sag, measured against each channel's own level before it."""

from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors
from tsadaemon.detection import edges
from tsadaemon.stream.ring import Ring

OPEN_PU = 0.02  # a current this small is an open breaker
FEEDING_PU = 0.5  # a current that feeds a fault has risen by this much,
_FEEDING = 1.5  # and to this many times its level
_SEEN = 0.004  # the least drop that shows a PMU saw the sag
_DEAD = 0.1  # of its level: a voltage this low, with no current rising, is a dead bus or transformer
GAP_CYCLES = 4.5  # of silence around an edge, past which its time is a guess
SUDDEN = 0.6  # of a drop, made within the two cycles of a P-class filter


@dataclass(frozen=True)
class Wiring:
    """What a bundle tells the triggers about the channels."""

    cycle_ns: int
    base: Floats  # [column], of 1 pu
    line_ends: Ints  # [line, 2], the current columns of the lines seen from both ends
    charging_pu: Floats  # [line]


@dataclass(frozen=True)
class Onset:
    """The frame at which a drop first showed, and how to read the rows around it."""

    ring: Ring
    wiring: Wiring | None
    cycle_ns: int
    t_ns: int
    floor_ns: int  # no earlier row is a level to compare with
    trusted: Flags  # [PMU]


class Sag:
    """Who saw a drop, and when it began, from the rows up to `now_ns`. Arrays are by column unless named."""

    def __init__(self, onset: Onset, now_ns: int) -> None:
        self.onset, self.layout, self.cycle_ns = onset, onset.ring.layout, onset.cycle_ns
        self.level, self._wander, lowest, self.highest, self._latest = self._survey(onset.t_ns, now_ns)
        level, pmu_of, is_voltage = self.level, self.layout.pmu_of, self.layout.is_voltage
        drops, rises = level - lowest, self.highest - level
        feeding = (
            ~is_voltage
            & (self.highest > _FEEDING * level)
            & (rises > (5 if onset.wiring else 10) * self._wander)
        )
        if onset.wiring:
            feeding &= rises > FEEDING_PU * onset.wiring.base
        trusted = np.ones(len(self.layout.pmus), bool)
        trusted[: len(onset.trusted)] = onset.trusted
        dead = self._dead(drops, rises, feeding)
        dropped = is_voltage & ~dead & trusted[pmu_of] & (drops > np.maximum(_SEEN * level, 2 * self._wander))

        columns, origin_ns = np.flatnonzero(dropped), onset.t_ns - 3 * self.cycle_ns
        marks = (level - drops / 2)[columns]
        above, crossing, below = edges.crossings(*self.rows, columns, marks, -1.0, origin_ns, now_ns)
        half_way = edges.weighted_median(crossing, drops[columns] / level[columns])
        lost_ns = below - above - np.fmin.reduce(below - above, initial=np.inf)  # frames lost on the edge
        self.voltages = columns[abs(crossing - half_way) < 0.6 * self.cycle_ns + lost_ns / 2]
        self.witnesses = self._pmus_with(self.voltages)  # by PMU: saw it when most did
        self.on_time_currents = ~is_voltage & self.witnesses[pmu_of]
        self.currents = np.flatnonzero(feeding & self.on_time_currents)
        self._all_drops = drops
        self.drops, self.rises = drops[self.voltages], rises[self.currents]  # of those columns

        shares = self.drops / level[self.voltages]
        self.deepest, self.size = float(shares.max(initial=0.0)), float(shares.sum())
        self.start_ns, self.suddenness = onset.t_ns, 0.0
        if self.size:
            self.start_ns = origin_ns + int(half_way)
            start_ns, height = self.time_voltage_step(-1.0, self.start_ns, onset.floor_ns, now_ns)
            self.suddenness = height / self.size
            # For a sag that came in stages or slowly, half depth is the better mark.
            if self.suddenness > SUDDEN:
                self.start_ns = start_ns

    @property
    def rows(self) -> tuple[Ints, Phasors]:
        return self.onset.ring.t_ns, self.onset.ring.phasors

    @property
    def witnessed(self) -> bool:
        """Whether more than one voltage transformer says so."""
        return len(self.currents) > 0 or bool(np.count_nonzero(self.witnesses) > 1)

    @property
    def reporting(self) -> int:
        return int(np.count_nonzero(self._pmus_with(self.level > 0)))

    def is_certain(self) -> bool:
        """Whether this is a fault even if it never clears, and not switching, a step in load or a glitch."""
        lasts = (self.level - self._latest)[self.voltages].sum() > 0.3 * self.drops.sum()
        if not (self.witnessed and lasts and self.suddenness > SUDDEN / 2):
            return False
        if not (wiring := self.onset.wiring):
            return self.deepest > (0.1 if len(self.currents) else 0.3)
        opened = (self._latest < OPEN_PU * wiring.base) & (self.level > 10 * OPEN_PU * wiring.base)
        return self.deepest > (0.4 if (opened & ~self.layout.is_voltage).any() else 0.15)

    def is_repeat(self) -> bool:
        """Whether the voltages have just been through as much, as at each turn of a slipping machine."""
        until_ns = self.onset.t_ns - int(2.4 * self.cycle_ns)
        cycles = 12 if self.onset.wiring else 60  # with no rotor angles to tell of a slip, look further back
        since_ns = max(until_ns - cycles * self.cycle_ns, self.onset.floor_ns)
        spans = edges.spans(*self.rows, self.voltages, since_ns, until_ns)
        return bool((spans / self.level[self.voltages]).sum() > 0.7 * self.size)

    def keeps_falling(self, now_ns: int) -> bool:
        """Whether the voltages have gone on down since they were measured, as in a swing."""
        level, _, lowest, _, _ = self._survey(self.onset.t_ns, now_ns)[:, self.voltages]
        return bool((1 - lowest / level).sum() > 1.4 * self.size)

    def time_voltage_step(self, sign: float, guess_ns: int, floor_ns: int, now_ns: int) -> tuple[int, float]:
        """When the witnesses stepped, and by how much in all, in the units of `size`."""
        scale, span = self.level[self.voltages], (guess_ns, floor_ns, now_ns, self.cycle_ns)
        return edges.time_step(*self.rows, self.voltages, scale, sign, *span)

    def first_values(self, since_ns: int, until_ns: int) -> Floats:
        return edges.first_values(*self.rows, since_ns, until_ns)[: len(self.level)]

    def depth_pu(self, until_ns: int) -> float:
        lowest = self._survey(self.onset.t_ns, until_ns)[2]
        base = self.onset.wiring.base if self.onset.wiring else self.level
        return float(np.fmin.reduce(lowest[self.voltages] / base[self.voltages]))

    def late_pmus(self, now_ns: int) -> frozenset[str]:
        """PMUs that stood still at the fault's start, though they moved later, or nearly all others did."""
        level, layout = self.level, self.layout
        change = abs(self.first_values(self.start_ns + self.cycle_ns * 3 // 4, now_ns) - level)
        moved = change > np.maximum(_SEEN * level * np.where(layout.is_voltage, 1, 3), 4 * self._wander)
        still = self._pmus_with(layout.is_voltage & (change >= 0)) & ~self._pmus_with(moved) & ~self.witnesses
        if still.any() and np.count_nonzero(self.drops > 0.05 * level[self.voltages]) < 0.6 * self.reporting:
            columns = np.flatnonzero(layout.is_voltage & still[layout.pmu_of] & (level > 0))
            falls = edges.steepest(*self.rows, columns, -1.0, self.start_ns, now_ns)[1] / level[columns]
            still &= self._pmus_with(columns[(falls > 0.01) | (falls == 0)])
        # One that is only a frame or two late had made much less of its drop than the others by then.
        columns = np.flatnonzero(layout.is_voltage & (self._all_drops > 0.02 * level))
        begun = (level - self.first_values(self.start_ns, now_ns))[columns] / self._all_drops[columns]
        behind = columns[begun < 0.55 * edges.weighted_median(begun, np.ones(len(begun)))]
        late = still | (self._pmus_with(behind) & (self.suddenness > SUDDEN))
        return frozenset(layout.pmus[pmu] for pmu in np.flatnonzero(late))

    def is_smeared(self) -> bool:
        """Whether the voltages rang, or began to fall, well over a cycle early: the mark of a long filter."""
        early = self._survey(self.start_ns - 3 * self.cycle_ns, self.start_ns - self.cycle_ns * 5 // 4)
        level, wander, _, highest, latest = early[:, self.voltages]
        noise = wander + 1e-3 * level
        marks = np.maximum((highest - level - noise) / 0.01, (level - latest - noise) / 0.04) / self.drops
        return edges.weighted_median(marks, (self.drops / level) ** 2) > 1

    def in_gap(self, edge_ns: int, now_ns: int) -> bool:
        """Whether the witnesses were all silent for so long around an edge that its time is a guess."""
        return edges.silence(*self.rows, self.voltages, edge_ns, now_ns) > GAP_CYCLES * self.cycle_ns

    def _dead(self, drops: Floats, rises: Floats, feeding: Flags) -> Flags:
        """The voltages whose drop their own PMU's currents do not bear out."""
        level, pmu_of, is_current = self.level, self.layout.pmu_of, ~self.layout.is_voltage
        has_current = self._pmus_with(is_current & (level > 0))[pmu_of]
        dead = (level - drops <= _DEAD * level * has_current) & ~self._pmus_with(feeding)[pmu_of]
        if self.onset.wiring:  # a blown fuse takes a third of the voltage, and no current notices
            stirred = is_current & (np.maximum(drops, rises) > np.maximum(0.02 * level, 3 * self._wander))
            noticed = self._pmus_with(stirred)[pmu_of]
            # In a fault too a current may turn and keep its size, but then other PMUs bear the drop out.
            if not (~is_current & noticed & (drops > np.maximum(0.02 * level, 3 * self._wander))).any():
                dead |= has_current & (drops > 0.1 * level) & ~noticed
        return np.asarray(dead)

    def _survey(self, onset_ns: int, until_ns: int) -> Floats:
        found = edges.survey(*self.rows, onset_ns, until_ns, self.onset.floor_ns, self.cycle_ns)
        return found[:, : len(self.layout.channels)]  # channels that joined since take no part

    def _pmus_with(self, columns: Ints | Flags) -> Flags:
        found = np.zeros(len(self.layout.pmus), bool)
        found[self.layout.pmu_of[columns]] = True
        return found
