"""Joins a bundle's residual detector and assessor to the monitor, live and for stored events."""

from collections.abc import Sequence

import numpy as np

from tsadaemon.arrays import Flags
from tsadaemon.assess import reasons
from tsadaemon.assess.assessor import Assessor
from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.evidence import Evidence
from tsadaemon.assess.message import Assessment
from tsadaemon.detection.detector import ResidualDetector
from tsadaemon.detection.disturbance import Disturbance, Findings
from tsadaemon.detection.spikes import drop_spikes
from tsadaemon.estimation.history import EventHistory
from tsadaemon.estimation.measurement_model import measurement_model
from tsadaemon.estimation.pre_fault import TooLittleData
from tsadaemon.frames.recording import NS, Recording
from tsadaemon.stream.ring import Ring


class BundleDetector:
    """The `Detector` of a stream with a bundle, and the source of each event's assessor."""

    def __init__(self, bundle: Bundle, ring: Ring, from_ns: int) -> None:
        self.bundle, self._ring = bundle, ring
        self._earlier: EventHistory | None = None
        self.residual = _detector(bundle, ring, from_ns)

    @property
    def now_ns(self) -> int:
        return self.residual.now_ns

    @property
    def busy(self) -> bool:
        return self.residual.busy

    @property
    def timing_edge(self) -> bool:
        return self.residual.timing_edge

    @property
    def in_service(self) -> Flags | None:
        """The branches, as the live estimate has them."""
        return self.residual.live.in_service if self.residual.live else None

    def rearm(self, from_ns: int) -> None:
        """Start afresh, as after a gap, a slip or an error."""
        self._earlier, self.residual = self.history(), _detector(self.bundle, self._ring, from_ns)

    def screen(self, new_rows: int) -> None:
        """Called as rows join the ring, before anything reads them."""
        ring = self._ring
        channels = (self.bundle.placement.base, ring.layout.is_voltage, ring.layout.pmu_of)
        drop_spikes(ring.t_ns, ring.phasors, len(ring.t_ns) - new_rows, *channels)

    def advance(self, until_ns: int, ended: bool = False) -> Findings | None:
        return self.residual.advance(until_ns, ended)

    def history(self) -> EventHistory | None:
        return self.residual.history() or self._earlier

    def assessor(self) -> "EventAssessor":
        return EventAssessor(self)


class EventAssessor:
    """For one run of disturbances. Recordings are in the bundle's layout, from before the first."""

    def __init__(self, detector: BundleDetector) -> None:
        self._detector, self._bundle = detector, detector.bundle
        self._assessor: Assessor | None = None

    def prepare(self, recording: Recording, disturbances: Sequence[Disturbance]) -> None:
        if history := self._detector.history():
            self._for(history).prepare(int(recording.t_ns[-1]), disturbances)

    def assess(self, recording: Recording, disturbances: Sequence[Disturbance]) -> Assessment:
        """A fault that is still on is assessed as if it cleared at the last row."""
        if not (history := self._detector.history()):
            return Assessment("unassessable", reasons.cannot_assess(disturbances, "its frames are gone"))
        if _has_more(recording, history):
            history = replay(self._bundle, recording)[0] or history
        return self._for(history).assess(int(recording.t_ns[-1]), disturbances)

    def _for(self, history: EventHistory) -> Assessor:
        if not self._assessor or self._assessor.history is not history:
            self._assessor = Assessor(self._bundle, history)
        return self._assessor


def replay(bundle: Bundle, recording: Recording) -> tuple[EventHistory | None, list[Disturbance]]:
    """What the detector finds in a whole recording: the history of its last disturbance, and all of them."""
    ring, found = Ring(bundle.placement.layout, np.ptp(recording.t_ns) / NS), list[Disturbance]()
    ring.extend(recording.in_layout(bundle.placement.layout))
    detector = _detector(bundle, ring, 0)
    while findings := detector.advance(ring.newest_ns, ended=True):
        found = [*(one for one in found if one.t_ns < findings.from_ns), *findings.disturbances]
    return detector.history(), found


def evidence_in(bundle: Bundle, recording: Recording) -> Evidence:
    """What the look-ahead makes of a stored event's frames. Raises `TooLittleData`."""
    history, disturbances = replay(bundle, recording)
    if not (history and disturbances):
        raise TooLittleData("its frames show no disturbance")
    return Assessor(bundle, history).gather(int(recording.t_ns[-1]), disturbances)[0]


def _detector(bundle: Bundle, ring: Ring, from_ns: int) -> ResidualDetector:
    longest_ns = round(NS * max(ranges.duration_s[1] for ranges in bundle.ranges))
    return ResidualDetector(ring, measurement_model(bundle.placement), bundle.prior, longest_ns, from_ns)


def _has_more(recording: Recording, history: EventHistory) -> bool:
    """Whether slow PMUs have since filled in the pre-fault frames, which the history had to do without."""
    quiet = history.before.quiet
    row = int(recording.t_ns.searchsorted(quiet.origin_ns))
    return row < len(recording) and bool((np.isnan(quiet.phasors) & ~np.isnan(recording.phasors[row])).any())
