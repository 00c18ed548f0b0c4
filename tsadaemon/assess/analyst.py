"""What the monitor asks of a bundle: which disturbances there have been, and what will come of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from tsadaemon.arrays import Flags
from tsadaemon.assess.assessor import Assessor
from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.message import Assessment
from tsadaemon.detection.disturbance import Disturbance, Findings
from tsadaemon.detection.sag import Wiring
from tsadaemon.detection.spikes import drop_spikes
from tsadaemon.detection.triggers import Triggers
from tsadaemon.estimation.fault import Fault
from tsadaemon.frames.recording import NS, Recording
from tsadaemon.grid.placement import Placement
from tsadaemon.stream.ring import Ring


@dataclass(frozen=True, slots=True)
class _Triggered(Disturbance):
    fault: Fault | None = None


class Analyst:
    """The `Detector` of a stream with a bundle, and the source of each event's assessor."""

    in_service: Flags | None = None

    def __init__(self, bundle: Bundle, ring: Ring, from_ns: int) -> None:
        self._bundle, self._ring = bundle, ring
        self.rearm(from_ns)

    @property
    def now_ns(self) -> int:
        return self._triggers.now_ns

    @property
    def busy(self) -> bool:
        return self._triggers.busy

    @property
    def timing_edge(self) -> bool:
        return self._triggers.clearing_seen

    def rearm(self, from_ns: int) -> None:
        """Start afresh, as after a gap, a slip or an error."""
        bundle, self._last = self._bundle, None
        longest_ns = round(NS * max(ranges.duration_s[1] for ranges in bundle.ranges))
        wiring = _wiring(bundle.placement)
        self._triggers = Triggers(self._ring, wiring, round(NS * bundle.window_s), longest_ns, from_ns)

    def screen(self, new_rows: int) -> None:
        """Called as rows join the ring, before anything reads them."""
        ring = self._ring
        channels = (self._bundle.placement.base, ring.layout.is_voltage, ring.layout.pmu_of)
        drop_spikes(ring.t_ns, ring.phasors, len(ring.t_ns) - new_rows, *channels)

    def advance(self, until_ns: int, ended: bool = False) -> Findings | None:
        if not (fault := self._triggers.advance(until_ns, ended)):
            return None
        last, self._last = self._last, fault
        from_ns = min(last.start_ns, fault.start_ns) if last and last.clear_ns is None else fault.start_ns
        told = {"clear_ns": fault.clear_ns, "depth_pu": fault.depth_pu, "in_gap": fault.in_gap}
        return Findings(from_ns, (_Triggered("fault", fault.start_ns, fault=fault, **told),))  # type: ignore[arg-type]

    def assessor(self) -> "EventAssessor":
        return EventAssessor(self._bundle)


class EventAssessor:
    """For one run of disturbances. Recordings are in the bundle's layout, and run from the lead-in."""

    def __init__(self, bundle: Bundle) -> None:
        self._case, self._assessor = bundle.case, Assessor(bundle)

    def prepare(self, recording: Recording, disturbances: Sequence[Disturbance]) -> None:
        self._assessor.prepare(recording, _faults(disturbances))

    def assess(self, recording: Recording, disturbances: Sequence[Disturbance]) -> Assessment:
        """A fault that is still on is assessed as if it cleared at the last row."""
        found, last = self._assessor.assess(recording, _faults(disturbances)), disturbances[-1]
        if not (found.line and last.clear_ns):
            return found
        branch = self._case.find_branch("{}-{}:{}".format(*found.line, found.circuit))
        opened = Disturbance("branch-open", last.clear_ns, found.line, found.circuit, branch)
        return replace(found, disturbances=(*disturbances[:-1], replace(last, buses=found.line), opened))


def _faults(disturbances: Sequence[Disturbance]) -> list[Fault]:
    return [one.fault for one in disturbances if isinstance(one, _Triggered) and one.fault]


@lru_cache(maxsize=8)
def _wiring(placement: Placement) -> Wiring:
    case, ends = placement.case, placement.branch_columns
    seen = (ends >= 0).all(axis=1)
    charging = np.array([abs(branch.charging) + sum(map(abs, branch.shunts)) for branch in case.branches])
    return Wiring(round(NS / case.nominal_hz), placement.base, ends[seen], charging[seen])
