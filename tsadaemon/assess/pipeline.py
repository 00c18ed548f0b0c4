"""From frames to revisions. The service, `assess`, `evaluate` and drills all drive this one object."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import replace
from operator import attrgetter

import numpy as np

from tsadaemon.arrays import Flags, Floats
from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.data_checks.inspection import Inspection, inspect
from tsadaemon.assess.data_checks.operating_range import adaptation_needed
from tsadaemon.assess.data_checks.reporting import channel_findings, delivery_findings, state_of
from tsadaemon.assess.health import Health
from tsadaemon.assess.message import time_ns
from tsadaemon.assess.monitor import Monitor, Revision
from tsadaemon.detection.hazard import DEFAULT_LIMITS, HazardLimits
from tsadaemon.frames.frame import Frame
from tsadaemon.frames.recording import NS, Layout, Recording
from tsadaemon.stream import rows
from tsadaemon.stream.align import WAIT_S, Aligned, Aligner, LateValues
from tsadaemon.stream.health import SILENT_S, pmu_health, rate_fps
from tsadaemon.stream.roster import MAX_PMUS

# A stream that is silent for this long has ended, and its events are judged on what they have.
STOPPED_S = 2.0

_FIRST_CHECK_NS = 300_000_000  # before a disturbance can have its verdict
_CHECK_EVERY_NS = NS
_HEALTH_SPAN_S = 3.0
_PRIMING_S = 1.0
# While the grid is quiet, live rows go to the monitor in blocks this long, since a block costs little more
# than a row. No verdict waits, since none is due until 100 ms after a disturbance. A large grid needs those
# 100 ms for its own work, so its rows go singly.
_QUIET_BLOCK_NS, _MOST_CHANNELS_IN_BLOCKS = 60_000_000, 1000
_is_test, _stamp = attrgetter("test"), attrgetter("t_ns")


class Pipeline:
    """`now_s` is any monotonic clock, read when the data arrived. For a file, leave it out."""

    def __init__(
        self,
        bundle: Bundle | None,
        run: str | None = None,
        wait_s: float = WAIT_S,
        max_pmus: int = MAX_PMUS,
        hazards: HazardLimits = DEFAULT_LIMITS,
    ) -> None:
        self.bundle = bundle
        self.inspection: Inspection | None = None  # the latest
        self._run, self._hazards = run, hazards
        self._aligner = Aligner(_layout_of(bundle), wait_s, max_pmus)
        self._monitor = Monitor(bundle, run, hazards)
        self._next_bundle = bundle
        self._newest_ns: int | None = None
        self._check_due_ns = 0
        self._is_replay = False  # the last rows were marked as a test
        self._leap_ns = 0  # added to stamps, so that an event open at a leap second sees unbroken time
        self._moved_s = self._real_s = self._aligned_s = float("-inf")
        self._aligned: Aligned = []  # not yet given to the monitor
        self._quiet_block = range(0)  # the stamps of rows that may wait there

    @property
    def instants(self) -> int:
        return self._aligner.instants

    @property
    def verdict_due(self) -> bool:
        return self._monitor.verdict_due

    @property
    def slipping(self) -> bool:
        return self._monitor.slipping

    @property
    def in_service(self) -> Flags | None:
        return self._monitor.in_service

    @property
    def usual_volts(self) -> Floats:
        """By channel of `recent`. With no bundle, this stands in for 1 pu."""
        return self._monitor.watch.usual_volts

    @property
    def is_waiting(self) -> bool:
        """Whether `tick` may have anything urgent to do. Only a `push` or a `swap` can make it so."""
        return self._aligner.is_waiting or not self._monitor.idle

    def push(self, data: list[Frame] | Recording, now_s: float | None = None) -> list[Revision]:
        if now_s is not None and self._run is None and data:
            data = self._without_replayed(data, now_s)
        if not (aligned := self._aligner.push(data, now_s)):
            return []
        self._aligned += aligned
        self._aligned_s = now_s or 0.0
        may_wait = now_s is not None and (self._aligner.timeline.released_ns or -1) in self._quiet_block
        return [] if may_wait else self._feed([], self._aligned_s)

    def tick(self, now_s: float) -> list[Revision]:
        """End the waits that have run out. Call it often, and only after taking in what has arrived."""
        revisions = self._feed(self._aligner.tick(now_s), now_s)
        if now_s - self._moved_s >= STOPPED_S and not self._monitor.idle:
            revisions += self._monitor.finish()
            self._renew_if_due()
        return revisions

    def finish(self) -> list[Revision]:
        """The data has ended: assess any open event on the frames that it has."""
        revisions = self._feed(self._aligner.finish(), self._moved_s)
        if self.inspection is None and len(recent := self.recent(_HEALTH_SPAN_S)) > 2 and self._monitor.idle:
            self._adopt(inspect(recent, self.bundle))
        return revisions + self._monitor.finish()

    def swap(self, bundle: Bundle | None) -> None:
        """Go on with another bundle, without losing a frame. An open event is first finished with the old."""
        self._next_bundle = bundle
        old = self.bundle
        if bundle and old and bundle.as_trained is old.as_trained and bundle.placement is old.placement:
            self.bundle = bundle  # only the snapshot is new, and slow hazards need the history that is held
            self._monitor.use_snapshot_of(bundle)
        self._renew_if_due()

    def set_hazard_limits(self, limits: HazardLimits) -> None:
        self._hazards = limits
        self._monitor.watch.set_limits(limits)

    def set_wait(self, wait_s: float) -> None:
        self._aligner.timeline.wait_s = wait_s

    def recent(self, seconds: float) -> Recording:
        return self._monitor.recent(seconds)

    def arrival_s(self, revision: Revision) -> float | None:
        """When the frame arrived that completed the instant behind a revision that has just been returned."""
        history, message = self._aligner.timeline.history, revision.message
        if not history:
            return None
        end = message.window_end if message.revision == 1 and message.window_end else message.as_of
        assert end
        end_ns = time_ns(end) - self._leap_ns - 1000  # messages round to microseconds
        return history[min(bisect_left(history, end_ns, key=_stamp), len(history) - 1)].closed_s

    def health(self, now_s: float | None = None, span_s: float = _HEALTH_SPAN_S) -> Health:
        aligner, recent = self._aligner, self.recent(span_s)
        flowing = len(recent) > 0 and (now_s is None or now_s - self._moved_s < SILENT_S)
        pmus = pmu_health(recent, aligner, now_s, flowing)
        reporting = [name for name, pmu in pmus.items() if pmu.reporting]
        unknown = list(aligner.roster.unknown)
        findings = list(delivery_findings(pmus, unknown, aligner.timeline.wait_s))
        if flowing and self.inspection:
            findings += self.inspection.findings
            if self.bundle:
                findings += channel_findings(recent, reporting)
        adapt_command = None
        if self.bundle:
            x = self.inspection.x if flowing and self.inspection else None
            reasons, adapt_command = adaptation_needed(x, self.bundle)
            findings = [*reasons, *findings]
        state, reason = state_of(pmus, findings, self.bundle is not None)
        if state != "blind" and self.inspection is None:
            state, reason = "blind", "The first frames are only now arriving."
        return Health(
            state=state,
            reason=reason,
            reporting=reporting,
            missing=[name for name, pmu in pmus.items() if not pmu.reporting],
            unknown=unknown,
            pmus=pmus,
            rate_fps=rate_fps(recent.t_ns) if flowing else None,
            newest_ns=None if self._newest_ns is None else self._newest_ns - self._leap_ns,
            frames=aligner.frames,
            instants=aligner.instants,
            dropped=dict(aligner.dropped),
            findings=findings,
            adapt_command=adapt_command,
        )

    def _without_replayed(self, data: list[Frame] | Recording, now_s: float) -> list[Frame] | Recording:
        """Test frames among real ones are dropped: they could hide a fault, or have it reported as a test."""
        if not (data.test if isinstance(data, Recording) else any(map(_is_test, data))):
            self._real_s = now_s
            return data
        real = [] if isinstance(data, Recording) else [frame for frame in data if not frame.test]
        if real:
            self._real_s = now_s
        elif now_s - self._real_s >= STOPPED_S:
            return data
        count = data.stat.size if isinstance(data, Recording) else len(data)
        self._aligner.dropped["replayed"] += count - len(real)
        return real

    def _feed(self, aligned: Aligned, now_s: float) -> list[Revision]:
        """Give the monitor the rows that have waited, and then these."""
        revisions, waiting, self._aligned = [], self._aligned, []
        arrived_s = now_s if aligned else self._aligned_s
        for item in _in_blocks(waiting + aligned):
            if isinstance(item, Recording):
                if self._is_replay and not item.test:  # a real fault must not join a test's event
                    revisions += self._start_afresh()
                self._moved_s, self._is_replay = arrived_s, item.test
                revisions += self._watch(self._in_unbroken_time(item))
            elif isinstance(item, LateValues):
                self._monitor.fill(self._in_unbroken_time(item.rows))
            elif item.repeated_second:
                self._leap_ns += NS
            else:
                revisions += self._start_afresh()
        self._renew_if_due()
        # A verdict does not wait for slow PMUs. Following the event does, so that every row is whole.
        timeline, is_idle = self._aligner.timeline, self._monitor.idle
        timeline.wait_for_slow_pmus(not (is_idle or self.verdict_due))
        is_small = len(self._aligner.roster.layout.channels) <= _MOST_CHANNELS_IN_BLOCKS
        from_ns = timeline.released_ns or 0
        is_quiet = is_idle and self.inspection and not (self.slipping or self._monitor.watch.is_alert)
        self._quiet_block = range(
            from_ns, from_ns + _QUIET_BLOCK_NS * bool(is_quiet and is_small and not self._run)
        )
        return revisions

    def _in_unbroken_time(self, block: Recording) -> Recording:
        return replace(block, t_ns=block.t_ns + self._leap_ns) if self._leap_ns else block

    def _start_afresh(self) -> list[Revision]:
        """Close what is open, because the next rows do not go on from the last."""
        revisions = self._monitor.finish()
        self._monitor = Monitor(self.bundle, self._run, self._hazards)
        self._newest_ns, self._leap_ns, self.inspection, self._is_replay = None, 0, None, False
        return revisions

    def _watch(self, block: Recording) -> list[Revision]:
        """Checks fall at set data times, so that how the rows are cut into blocks changes nothing."""
        if self._newest_ns is None:
            self._check_due_ns = int(block.t_ns[0]) + _FIRST_CHECK_NS
        self._newest_ns = block.t_ns.item(-1)
        revisions = []
        while self._newest_ns >= self._check_due_ns:
            end = int(np.searchsorted(block.t_ns, self._check_due_ns)) + 1
            revisions += self._monitor.push(block[:end])
            self._check(int(block.t_ns[end - 1]))
            if end == len(block):
                return revisions
            block = block[end:]
        return revisions + self._monitor.push(block)

    def _check(self, t_ns: int) -> None:
        self._check_due_ns = t_ns + _FIRST_CHECK_NS
        if self.inspection and (self.slipping or not self._monitor.idle):
            return  # a fault is no time to judge scales, and the verdict needs the processor
        recent = self.recent(1.0)
        if recent.t_ns[-1] - recent.t_ns[0] < _FIRST_CHECK_NS // 2:
            recent = self.recent(_HEALTH_SPAN_S)  # just after a gap, or stamps are a second or more apart
            if len(recent) < 3 or self.inspection:
                return
        self._adopt(inspect(recent, self.bundle))
        self._check_due_ns = t_ns + _CHECK_EVERY_NS

    def _adopt(self, inspection: Inspection) -> None:
        self.inspection = inspection
        self._monitor.doubts = inspection.doubts
        self._monitor.refusal = inspection.refusal

    def _renew_if_due(self) -> None:
        """Between events, put in a monitor for the new bundle or the new time, armed with the last rows."""
        if self._next_bundle is self.bundle and not self._leap_ns:
            return
        if self.slipping or not self._monitor.idle:  # a new monitor would report the same slip again
            return
        if self._aligned:  # these rows may begin an event, so they go to the old monitor first
            self._quiet_block = range(0)
            return
        last_rows = self.recent(_PRIMING_S)
        if self._next_bundle is not self.bundle:
            self.bundle = self._next_bundle
            self._aligner.change_layout(_layout_of(self.bundle))
        self._monitor = Monitor(self.bundle, self._run, self._hazards)
        leap_ns, self._newest_ns, self._leap_ns, self.inspection = self._leap_ns, None, 0, None
        if len(last_rows):
            self._watch(
                rows.conformed(replace(last_rows, t_ns=last_rows.t_ns - leap_ns), self._aligner.roster)
            )


def _in_blocks(aligned: Aligned) -> Aligned:
    """With the rows joined, if there is nothing else and all are marked alike."""
    parts = [item for item in aligned if isinstance(item, Recording)]
    is_one_block = len(parts) == len(aligned) > 1 and len({part.test for part in parts}) == 1
    return [Recording.joined(parts)] if is_one_block else aligned


def _layout_of(bundle: Bundle | None) -> Layout | None:
    return bundle.placement.layout if bundle else None


def assess_recording(bundle: Bundle | None, chunks: Iterable[Recording]) -> Iterator[Revision]:
    pipeline = Pipeline(bundle)
    for chunk in chunks:
        yield from pipeline.push(chunk)
    yield from pipeline.finish()
