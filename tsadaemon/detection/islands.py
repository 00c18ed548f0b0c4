"""Islands: parts of the grid, with both generation and load, that no closed branch joins to the rest.

A branch that carries nothing may be open, lightly loaded, or seen through a dead current transformer. But
two parts that are joined cannot turn against each other while the ties between them stay idle.
"""

import numpy as np

from tsadaemon.arrays import Flags, Ints
from tsadaemon.detection.hazard import Hazard
from tsadaemon.detection.rotor_angles import IDLE_PU
from tsadaemon.detection.trends import Trends, median_of
from tsadaemon.frames.recording import NS
from tsadaemon.grid.case import FIRST_INTERNAL_BUS
from tsadaemon.grid.graph import islands
from tsadaemon.grid.placement import Placement
from tsadaemon.stream.ring import Ring

_LEAST_LOAD = 0.05  # of a part's generation: less is a station's own supply, and the unit has simply tripped
_CHARGING_MARGIN = 1.5  # for a voltage above 1 pu, and for errors in the file
_TURNING_NS = 2 * NS  # longer than a swing, and too short for a clock to drift far
# The evidence that a tie is open, from the weakest, and how far the parts must then turn against each other.
_NOTHING, _ONE_END_IDLE, _SAID_OPEN, _BOTH_ENDS_IDLE, _SAID_OPEN_AND_IDLE = range(5)
_TURNED_DEG = np.array([np.inf, 180.0, 45.0, 2.0, 0.0])
_REJOINED_DEG, _REJOINED_NS = 2.0, 10 * NS  # parts that keep this still are joined, where no tie is measured


def idle_branches(placement: Placement, ring: Ring, now_ns: int) -> tuple[Flags, Ints]:
    """The branches that carried nothing in the last tenth of a second, and how many ends each is seen from.

    A line that is open at one end still draws its charging current at the other.
    """
    ends = placement.branch_columns
    flows = np.fmax.reduce(abs(ring.between(now_ns - NS // 10, now_ns).phasors), axis=0, initial=np.nan)
    flows = np.where(ends >= 0, (flows / placement.base)[ends], np.nan)
    charging = abs(placement.case.admittances.sum(axis=(1, 2)))
    idle = (np.fmin(*flows.T) < IDLE_PU) & (np.fmax(*flows.T) < IDLE_PU + _CHARGING_MARGIN * charging)
    return idle, np.isfinite(flows).sum(axis=1)


class IslandDetector:
    def __init__(self, ring: Ring, placement: Placement, trends: Trends) -> None:
        self._ring, self._placement, self._trends = ring, placement, trends
        self._idle_ends = np.zeros(len(placement.case.branches), np.int64)  # as last measured
        self._open = np.zeros(len(placement.case.branches), bool)
        self._parts: list[Flags] = []  # the buses of each part but the largest
        self._split_ns, self._looked_ns = 0, 0
        self._confirmed = np.zeros(len(placement.case.bus_numbers), bool)

    def look(self, now_ns: int, in_service: Flags | None) -> tuple[Hazard | None, bool]:
        """The islands that stand, and whether they are in sight. `in_service` is the detector's topology."""
        case = self._placement.case
        idle, ends_seen = idle_branches(self._placement, self._ring, now_ns)
        self._idle_ends = np.where(ends_seen > 0, idle * ends_seen, self._idle_ends)
        said_open = np.zeros_like(idle) if in_service is None else ~in_service & (idle | (ends_seen == 0))
        # The detector may lose sight of a tie that no PMU measures, but the island is still there.
        said_open |= (self._confirmed[case.ends].sum(axis=1) == 1) & (ends_seen == 0)
        is_open = said_open | (self._idle_ends > 0)
        if not np.array_equal(is_open, self._open):
            parts = self._parts_of(islands(case, ~is_open))
            if not np.array_equal(parts, self._parts):
                self._split_ns = now_ns
            self._open, self._parts = is_open, parts
        if now_ns - self._looked_ns > NS:  # nothing says that the ties were idle in between
            self._split_ns = now_ns
        self._looked_ns = now_ns

        evidence = np.where(
            said_open,
            np.where(self._idle_ends, _SAID_OPEN_AND_IDLE, _SAID_OPEN),
            np.array([_NOTHING, _ONE_END_IDLE, _BOTH_ENDS_IDLE])[self._idle_ends],
        )
        confirmed = np.zeros_like(self._confirmed)
        for part in self._parts:
            ties = part[case.ends].sum(axis=1) == 1
            if self._is_island(part, int(evidence[ties].min(initial=_SAID_OPEN_AND_IDLE)), now_ns):
                confirmed |= part
        self._confirmed = confirmed
        if not confirmed.any():
            return None, True
        inside = confirmed[self._placement.bus[self._trends.columns]]
        samples = self._trends.between(now_ns, now_ns)
        hz = case.nominal_hz + median_of(samples.off_hz[-1, inside])
        buses = sorted(bus for bus in case.bus_numbers[confirmed].tolist() if bus < FIRST_INTERNAL_BUS)
        in_sight = np.isfinite(hz) or ends_seen[confirmed[case.ends].sum(axis=1) == 1].any()
        return Hazard("island", buses, hz=round(hz, 2) if np.isfinite(hz) else None), bool(in_sight)

    def _is_island(self, part: Flags, evidence: int, now_ns: int) -> bool:
        voltages = self._trends.between(now_ns, now_ns).v_pu[
            -1, part[self._placement.bus[self._trends.columns]]
        ]
        if np.fmax.reduce(voltages, initial=np.nan) == 0:  # it has gone dark
            return False
        if (self._confirmed & part).any():
            is_still = self._turned_deg(part, now_ns - _REJOINED_NS, now_ns) < _REJOINED_DEG
            return evidence != _SAID_OPEN or not is_still
        needed_deg, since_ns = _TURNED_DEG[evidence], max(self._split_ns, now_ns - _TURNING_NS)
        return bool(not needed_deg or self._turned_deg(part, since_ns, now_ns) > needed_deg)

    def _turned_deg(self, part: Flags, since_ns: int, now_ns: int) -> float:
        angles = self._trends.between(since_ns, now_ns).angles_deg
        moved, inside = angles[-1] - angles[0], part[self._trends.nodes.bus]
        return abs(median_of(moved[inside]) - median_of(moved[~inside]))

    def _parts_of(self, pieces: Ints) -> list[Flags]:
        case = self._placement.case
        load = np.bincount(pieces, np.maximum(case.load.real + case.shunt.real, 0))
        generation = np.bincount(pieces[case.machine_buses], abs(case.dispatch), len(load))
        viable = (generation > 0) & (load > _LEAST_LOAD * generation)
        viable[pieces[case.ac_island > 0]] = False  # these are islands by design, beyond DC lines
        viable[np.argmax(load * viable)] = False
        return [pieces == piece for piece in np.flatnonzero(viable)]
