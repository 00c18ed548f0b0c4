"""From aligned instants to revisions of events. No I/O and no clock: all time is the data's own."""

from functools import lru_cache
from itertools import pairwise

import numpy as np

from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.follow import Follower, Revision
from tsadaemon.detection.edges import NEVER
from tsadaemon.detection.events import Event, event_id
from tsadaemon.detection.rotors import Rotors, Slip, is_calm
from tsadaemon.detection.sag import Wiring
from tsadaemon.detection.spikes import drop_spikes
from tsadaemon.detection.triggers import Triggers
from tsadaemon.estimation.fault import Fault
from tsadaemon.frames.recording import NS, Layout, Recording
from tsadaemon.grid.graph import losable_lines
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.pmu import report
from tsadaemon.grid.psse import shipped_case
from tsadaemon.grid.scenarios import line_fault
from tsadaemon.grid.simulator import simulate
from tsadaemon.stream.ring import Ring

__all__ = ["Monitor", "Revision", "warm_up"]

KEPT_S = 10.0
_BREAK_NS = 2 * NS  # a gap this long ends what was open
_STILL_NS, _CALM_STEP_NS = 3 * NS // 10, NS // 10  # together within the half second that arms the triggers
_LONGEST_REST_NS = 10 * NS  # after the last slip, so that noisy channels cannot keep the triggers off
_BEFORE_SLIP_NS = 3 * NS  # recorded of a slip with no fault before it
_WINDOW_S, _LONGEST_S = 0.1, 0.35  # with no bundle to say
_PIECE_ROWS = 512


class Monitor:
    """The same rows give the same revisions, however they are chunked."""

    def __init__(self, bundle: Bundle | None, run: str | None = None) -> None:
        self.bundle, self._run = bundle, run
        self.window_ns = round(NS * (bundle.window_s if bundle else _WINDOW_S))
        self.longest_ns = round(NS * (max(r.duration_s[1] for r in bundle.ranges) if bundle else _LONGEST_S))
        self.doubts: list[str] = []  # while there are any, no verdict is confident
        self.refusal: str | None = None  # while set, every verdict is `unassessable` for this reason
        self._ring = Ring(bundle.placement.layout if bundle else Layout(()), KEPT_S)
        self._follower: Follower | None = None
        self._last_id, self._slipped_ns = "", 0
        self._test = run is not None
        self._rotors = Rotors(self._ring, bundle.placement) if bundle else None
        self._arm(0)

    @property
    def idle(self) -> bool:
        """No fault is on, and no event is open."""
        return self.slipping or not (self._follower or self._triggers.busy)

    @property
    def verdict_due(self) -> bool:
        """A fault is on, or its window is open: other work should keep out of the way."""
        return not self.slipping and (
            self._triggers.busy or bool(self._follower and self._follower.event.fault_on)
        )

    @property
    def slipping(self) -> bool:
        """A slip was measured, and the grid has not been calm since."""
        return self._calm_due_ns != NEVER

    def push(self, aligned: Recording) -> list[Revision]:
        """Take rows that are later than all before them."""
        if self.bundle:
            aligned = aligned.in_layout(self.bundle.placement.layout)
        if len(aligned) == 1:
            return self._take(aligned)
        breaks = np.flatnonzero(np.diff(aligned.t_ns) > _BREAK_NS) + 1
        cuts = sorted({*range(0, len(aligned), _PIECE_ROWS), *breaks.tolist(), len(aligned)})
        return [revision for a, b in pairwise(cuts) for revision in self._take(aligned[a:b])]

    def fill(self, late: Recording) -> None:
        """Take slow PMUs' values for rows already pushed."""
        self._ring.fill(late.in_layout(self.bundle.placement.layout) if self.bundle else late)
        if self._follower:
            self._follower.event.fill(late.in_layout(self._ring.layout))

    def finish(self) -> list[Revision]:
        """The data has stopped: settle what is open on the frames it has. More may be pushed later."""
        revisions = self._advance(ended=True)
        if self._follower:
            self._keep(self._follower.close(self._ring.newest_ns), revisions)
        if not self.slipping:
            self._arm(self._ring.newest_ns)
        return revisions

    def recent(self, seconds: float) -> Recording:
        """The last rows, up to `KEPT_S` of them. Other threads may read them."""
        newest_ns = self._ring.newest_ns
        return self._ring.between(newest_ns - round(min(seconds, KEPT_S) * NS), newest_ns)

    def _take(self, rows: Recording) -> list[Revision]:
        broken = len(self._ring.t_ns) and rows.t_ns.item(0) - self._ring.newest_ns > _BREAK_NS
        revisions = self.finish() if broken else []
        self._test = rows.test or self._run is not None
        ring = self._ring
        ring.extend(rows)
        if self.bundle:
            channels = (self.bundle.placement.base, ring.layout.is_voltage, ring.layout.pmu_of)
            drop_spikes(ring.t_ns, ring.phasors, len(ring.t_ns) - len(rows), *channels)
        try:
            revisions += self._advance(ended=False)
        except Exception:
            self._arm(self._ring.newest_ns)  # triggers that have raised once would never run again
            raise
        if self._follower and not revisions:
            self._follower.prepare(self._ring.newest_ns)
        return revisions

    def _arm(self, now_ns: int) -> None:
        wiring = _wiring(self.bundle.placement) if self.bundle else None
        self._triggers = Triggers(self._ring, wiring, self.window_ns, self.longest_ns, now_ns)
        self._calm_due_ns = NEVER

    def _advance(self, ended: bool) -> list[Revision]:
        """Take the triggers' news, slips and the follower's appointments in the order of their frames."""
        revisions: list[Revision] = []
        ring = self._ring
        while not self.slipping or self._wait_for_calm():
            follower, triggers = self._follower, self._triggers
            due_ns = ring.first_from(max(follower.due_ns, triggers.now_ns)) if follower else None
            fault = triggers.advance(due_ns or ring.newest_ns, ended and not due_ns)
            now_ns = triggers.now_ns if fault else due_ns or ring.newest_ns
            if self._watch_rotors(now_ns, revisions):
                continue
            if fault:
                self._note(fault, now_ns, revisions)
            elif follower and due_ns:
                self._keep(follower.act(now_ns, triggers.clearing_seen), revisions)
            else:
                break
        return revisions

    def _watch_rotors(self, until_ns: int, revisions: list[Revision]) -> bool:
        """Whether a slip has ended an event."""
        follower = self._follower
        fault_on = bool(follower and follower.event.fault_on)
        while self._rotors and (slip := self._rotors.advance(until_ns, follower is not None, fault_on)):
            if revision := (follower or self._open_for(slip)).slipped(slip):
                self._keep(revision, revisions)
                return True
        return False

    def _note(self, fault: Fault, now_ns: int, revisions: list[Revision]) -> None:
        if self._follower and not self.bundle and self._follower.event.is_further(fault):
            self._keep(self._follower.close(now_ns), revisions)  # with no swing to follow, each stands alone
        if not self._follower:
            self._follower = self._open(Event(self._ring, fault.start_ns), fault.start_ns)
            if self._rotors:
                self._rotors.restart()
        if self._rotors and (self._follower.event.fault_on or self._follower.event.is_further(fault)):
            self._rotors.forget_dips()
        self._follower.note(fault)

    def _open_for(self, slip: Slip) -> Follower:
        return self._open(Event(self._ring, slip.apart_ns - _BEFORE_SLIP_NS), slip.apart_ns)

    def _open(self, event: Event, named_ns: int) -> Follower:
        name = event_id(named_ns, self._run)
        self._last_id = f"{self._last_id}b" if self._last_id.startswith(name) else name
        return Follower(self, event, self._last_id, self._test, self._rotors)

    def _keep(self, revision: Revision | None, revisions: list[Revision]) -> None:
        if revision:
            revisions.append(revision)
            if revision.final:
                self._follower = None
            if self._rotors and revision.message.outcome == "slipped":
                self._rotors.restart()
                self._slipped_ns = int(revision.recording.t_ns[-1])
                self._calm_due_ns = self._slipped_ns + _CALM_STEP_NS

    def _wait_for_calm(self) -> bool:
        """A slipping machine's dips are not new events, so the triggers rest until the voltages are calm."""
        while now_ns := self._ring.first_from(self._calm_due_ns):
            if self._slips_again(now_ns):
                self._slipped_ns = now_ns
            rested_ns = now_ns - self._slipped_ns
            if (
                is_calm(self._ring, now_ns, _STILL_NS, 0.02)  # as it also is at the first frame after a gap
                or (rested_ns >= NS and is_calm(self._ring, now_ns, NS // 2, 0.05))
                or rested_ns > _LONGEST_REST_NS
            ):
                self._arm(now_ns)
                if self._rotors:
                    self._rotors.restart()
                return True
            self._calm_due_ns = now_ns + _CALM_STEP_NS
        return False

    def _slips_again(self, until_ns: int) -> bool:
        slipped = False
        while self._rotors and self._rotors.advance(until_ns, following=True, fault_on=False):
            self._rotors.restart()
            slipped = True
        return slipped


def warm_up(bundle: Bundle | None) -> None:
    """Put one simulated fault through a monitor, so that the first real one finds every kernel loaded."""
    placement = bundle.placement if bundle else Placement(shipped_case())
    lines, rate_fps = losable_lines(placement.case), bundle.rate_fps if bundle else None
    scenario = line_fault(placement.case, int(lines[0]) if len(lines) else 0, 0.1)
    runs = simulate(placement.case, scenario, placement, 1.0, rate_fps=rate_fps)
    whole = report(placement, runs.phasors[0], np.random.default_rng(0), rate_fps=rate_fps)
    sparse = whole.copy()  # lines that no PMU sees are searched for by kernels of their own
    sparse.phasors[:, whole.layout.pmu_of < 3 * len(whole.layout.pmus) // 4] = np.nan
    for recording in whole, sparse:
        monitor = Monitor(bundle)
        monitor.push(recording)
        monitor.finish()


@lru_cache(maxsize=8)
def _wiring(placement: Placement) -> Wiring:
    case, ends = placement.case, placement.branch_columns
    seen = (ends >= 0).all(axis=1)
    charging = np.array([abs(branch.charging) + sum(map(abs, branch.shunts)) for branch in case.branches])
    return Wiring(round(NS / case.nominal_hz), placement.base, ends[seen], charging[seen])
