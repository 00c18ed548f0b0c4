"""Finds the disturbances of a known grid in the weighted residual of its live estimate.

    quiet      every frame is estimated, and the operating point is fitted anew from time to time
    a jump     hypothesis tests say whether it is bad data, which is set aside, or a place in the grid
    an episode the current at that place tells whether a fault is on, and times it
    settled    topology identification names what was switched, and the estimate goes on from there

Each decision is taken at a definite frame from the rows up to it, however the rows were chunked.
"""

from dataclasses import replace

import numpy as np

from tsadaemon.detection.disturbance import Disturbance, Findings
from tsadaemon.detection.episode import Episode
from tsadaemon.detection.identification import fault_buses, identify_episode
from tsadaemon.detection.timing import shows_early
from tsadaemon.estimation.frame_fit import JUMP
from tsadaemon.estimation.history import EventHistory
from tsadaemon.estimation.live import LiveEstimate
from tsadaemon.estimation.measurement_model import MeasurementModel
from tsadaemon.estimation.pre_fault import TooLittleData, pre_fault_state
from tsadaemon.estimation.quiet_phasors import SPAN_S
from tsadaemon.estimation.snapshot import Snapshot
from tsadaemon.estimation.stepwise import CHANCE
from tsadaemon.frames.recording import NS
from tsadaemon.stream.ring import Ring

_ARMING_NS = NS // 10  # of frames, for a first operating point
_REVIEW_NS = NS // 2  # between looks at whether the operating point needs fitting anew
_OLDEST_NS = 5 * NS  # of an operating point
_BUSES_A_SECOND = 400  # a large grid's is fitted no more often than this allows
SWING_NS = 5 * NS  # how long a fault is waited on, and its swings last
_LONGEST_SWING_NS, _CALM_PU = 25 * NS, 0.003  # of voltage_step
_STILL_FOR_NS = 2 * NS  # longer than a swing
_PRE_FAULT_GAP_CYCLES = 1.9  # before the frame at which J jumped
_FIRST_EDGE_NS = NS // 8  # from the end of the pre-fault frames
_EARLIER_ROWS = 4  # before an episode, for the level that its edge starts from
_SECOND_LOOK_CYCLES = 3  # after an episode, in which a further jump belongs to it


class ResidualDetector:
    """A `Detector`. A fault that outlasts `longest_ns` and is not plainly one is taken for a step in load."""

    def __init__(
        self, ring: Ring, model: MeasurementModel, prior: Snapshot, longest_ns: int, from_ns: int
    ) -> None:
        self._ring, self._model, self.prior, self._longest_ns = ring, model, prior, longest_ns
        self._cycle = round(NS / model.case.nominal_hz)
        self.now_ns = self._review_ns = from_ns
        self.live: LiveEstimate | None = None  # None until there has been enough data
        self._history: EventHistory | None = None  # while the live estimate rests on its pre-fault state
        self._reported: EventHistory | None = None  # the last that held a disturbance
        self._episode: Episode | None = None
        self._announced_ns: int | None = None  # what findings have said of the episode begins here
        self._swings_until_ns = self._calm_from_ns = 0
        self._second_look_ns = 0  # an episode that begins by then only finishes the last one's work

    @property
    def busy(self) -> bool:
        return self._episode is not None

    @property
    def timing_edge(self) -> bool:
        episode = self._episode
        if not episode or episode.onset_ns <= self._second_look_ns:
            return False
        if episode.fault_on:
            return self._announced_ns is None
        return episode.has_switching or episode.over_ns is not None

    def history(self) -> EventHistory | None:
        """That of the latest disturbance, up to `now_ns`."""
        if self._reported:
            self._catch_up(self._reported, self.now_ns)
        return self._reported

    def advance(self, until_ns: int, ended: bool = False) -> Findings | None:
        t_ns = self._ring.t_ns
        row, stop = t_ns.searchsorted((self.now_ns, until_ns), "right").tolist()
        while row < stop:
            row, findings = self._step(row, stop)
            self.now_ns = t_ns.item(row - 1)
            if findings:
                return findings
        return self._settle(self.now_ns) if ended and self._episode else None

    def _step(self, row: int, stop: int) -> tuple[int, Findings | None]:
        """Read one row or more. Returns the next one."""
        ring, live = self._ring, self.live
        if not (self._episode or (live and live.is_unsure)):
            if ring.t_ns.item(row) > self._review_ns:
                self._review(row)
                return row + 1, self._take(row) if self.live else None
            if ring.t_ns.item(stop - 1) > self._review_ns:
                stop = int(ring.t_ns.searchsorted(self._review_ns, "right"))
            row, is_idle = live.follow(ring.phasors, row, stop) if live else (stop, False)
            if row == stop:
                return row, None
            if is_idle:
                self._begin(row, row + 1)
                return row + 1, None
        return row + 1, self._take(row)

    def _take(self, row: int) -> Findings | None:
        """One frame, with all the tests."""
        assert self.live
        raw, findings = self._ring.phasors[row], None
        now_ns = self.now_ns = self._ring.t_ns.item(row)
        is_unsure = self.live.is_unsure or (self._episode and self._episode.wants_explaining(now_ns))
        if self.live.estimate(raw) or is_unsure:
            self._explain(row)
        if self._episode and self._episode.strikes_again(now_ns):
            findings = self._settle(self._ring.t_ns.item(row - 1), until_ns=now_ns - 2 * self._cycle)
            self._explain(row)
        if not self._episode and (self.live.places or self.live.idle.any()):
            self._begin(row, row)
        episode = self._episode
        if episode and not np.isnan(self.live.values).all():
            episode.note(now_ns)
        self.live.accept(raw)
        if findings or not episode:
            return findings
        if episode.first_ns is None or not episode.fault_on:
            return self._settle(now_ns) if episode.is_settled(now_ns) else None
        longest_ns = SWING_NS if episode.is_certain else self._longest_ns + 3 * self._cycle
        if now_ns - episode.first_ns > longest_ns:
            return self._settle(now_ns)
        return self._announce(episode) if episode.is_certain and self._announced_ns is None else None

    def _explain(self, row: int) -> None:
        assert self.live
        if self._history:
            self._catch_up(self._history, self._ring.t_ns.item(row) - 1)
        self.live.explain(self._ring.phasors[row])

    def _begin(self, row: int, next_row: int) -> None:
        """Open an episode. In a quiet grid, the frames just before it first give the pre-fault state."""
        ring, onset_ns = self._ring, self._ring.t_ns.item(row)
        if not self._history:
            end = int(ring.t_ns.searchsorted(onset_ns - _PRE_FAULT_GAP_CYCLES * self._cycle, "right"))
            if next_row == row and end and (live := self._fitted(ring.t_ns.item(end - 1))):
                if self.live:  # its measured noise is better than a new estimate's guess
                    live.usual = min(live.usual, self.live.usual)
                for raw in ring.phasors[end:row]:
                    if live.estimate(raw):
                        live.explain(raw)
                    live.accept(raw)
                if live.estimate(ring.phasors[row]):
                    live.explain(ring.phasors[row])
                self.live = live
                if not live.places:
                    return  # the old operating point was out of date
            assert self.live
            self._history = EventHistory(self._model, self.live.before)
        assert self.live
        earlier = slice(max(row - 10 * _EARLIER_ROWS, 0), row)
        earlier_ns = ring.t_ns[earlier][~np.isnan(ring.phasors[earlier]).all(axis=1)][-_EARLIER_ROWS:]
        self._episode = Episode(self.live, earlier_ns, onset_ns, onset_ns >= self._calm_from_ns, self._cycle)
        if next_row > row:
            self._episode.note(onset_ns)

    def _announce(self, episode: Episode) -> Findings:
        """A fault that is still on."""
        assert self._history
        start_ns = episode.start_ns()
        self._reported, self._history.fault_on_ns, self._announced_ns = self._history, start_ns, start_ns
        if not self._history.edges_ns:
            self._test_filter(self._history, start_ns)
        episode.rings = self._history.slow_filter
        buses = fault_buses(self._model.case, episode.peak.branch, episode.peak.bus)
        return Findings(start_ns, (Disturbance("fault", start_ns, buses, depth_pu=episode.depth_pu),))

    def _settle(self, now_ns: int, until_ns: int | None = None) -> Findings | None:
        """End the episode, on the frames up to `until_ns`."""
        episode, history, live, announced_ns = self._episode, self._history, self.live, self._announced_ns
        assert episode and history and live
        if episode.fault_on and episode.is_certain:
            findings = self._announce(episode)
            self._episode = self._announced_ns = self._history = self.live = None
            self._review_ns = now_ns
            return replace(findings, from_ns=min(findings.from_ns, announced_ns or findings.from_ns))
        self._episode = self._announced_ns = history.fault_on_ns = None
        self._catch_up(history, now_ns)
        history.set_aside_bad_channels(live.late)
        known, is_first = history.topologies[0], not history.edges_ns
        disturbances = identify_episode(episode, history, live, until_ns or now_ns)
        best = history.topologies[0]
        if is_first and any(one.kind != "load-loss" for one in disturbances):  # a load's step is too faint
            self._test_filter(history, episode.start_ns())
        if fault := next((one for one in disturbances if one.kind == "fault"), None):
            self._calm_from_ns = fault.t_ns + SWING_NS
        live.forget_emfs()
        live.discard(history.set_aside)
        live.set_network(best.in_service, best.online, best.loads)
        # What the new network leaves unexplained gets a second look, in case a switching was under way.
        live.usual = episode.usual
        if best is not known and episode.onset_ns > self._second_look_ns:
            self._second_look_ns = now_ns + _SECOND_LOOK_CYCLES * self._cycle
        else:
            live.tolerate(self._ring.between(now_ns, now_ns).phasors[0])
        self._swings_until_ns = max(
            self._swings_until_ns, now_ns + (SWING_NS if disturbances else round(SPAN_S * NS))
        )
        if not disturbances:
            return None
        self._reported = history
        return Findings(min(disturbances[0].t_ns, announced_ns or disturbances[0].t_ns), tuple(disturbances))

    def _test_filter(self, history: EventHistory, start_ns: int) -> None:
        """Only the first edge has a still grid before it to be told from."""
        if start_ns - history.t_ns[0] < _FIRST_EDGE_NS:
            rows = self._ring.between(
                start_ns - round(SPAN_S * NS), min(start_ns + 3 * self._cycle, self.now_ns)
            )
            phasors = history.before.quiet.steadied(rows, self._model.placement)[1] * history.before.gains
            history.slow_filter |= shows_early(rows.t_ns, phasors, start_ns, self._cycle)

    def _review(self, row: int) -> None:
        """Before this row is read: fit the operating point anew, if that is due and the grid is quiet."""
        ring, live, now_ns = self._ring, self.live, self._ring.t_ns.item(row)
        first = int(ring.t_ns.searchsorted(now_ns - round(SPAN_S * NS)))
        if now_ns - ring.t_ns.item(first) < _ARMING_NS and row - first < 3 * _EARLIER_ROWS:
            self._review_ns = now_ns if row == first or not live else now_ns + _ARMING_NS
            return
        self._review_ns = now_ns + _REVIEW_NS
        if self._reported and now_ns - self._reported.t_ns[0] < 2 * _LONGEST_SWING_NS:
            self._catch_up(self._reported, now_ns - 1)  # before the ring forgets them
        if live and self._history and live.voltage_step >= _CALM_PU:  # a swing stands still as it turns round
            self._swings_until_ns = max(self._swings_until_ns, now_ns + _STILL_FOR_NS)
        if live and not self._is_stale(live, row):
            return
        self.live, self._history = (
            self._fitted(ring.t_ns.item(row - 1)) or (None if self._history else live),
            None,
        )

    def _is_stale(self, live: LiveEstimate, row: int) -> bool:
        now_ns = self._ring.t_ns.item(row)
        age_ns = now_ns - live.before.quiet.origin_ns
        if self._history:
            return (
                now_ns >= self._swings_until_ns and live.voltage_step < _CALM_PU
            ) or age_ns > _LONGEST_SWING_NS
        has_joined = (np.isnan(live.before.quiet.phasors) & ~np.isnan(self._ring.phasors[row - 1])).any()
        has_crept = bool(live.hypotheses) or live.usual + CHANCE > JUMP * (live.quiet_residual + CHANCE)
        is_due = age_ns > _OLDEST_NS or has_joined or has_crept
        return bool(is_due and age_ns > self._model.buses * NS // _BUSES_A_SECOND)

    def _fitted(self, end_ns: int) -> LiveEstimate | None:
        rows = self._ring.between(end_ns - round(SPAN_S * NS), end_ns)
        earlier = self.live.before if self.live and not self._history else None
        try:
            return LiveEstimate(self._model, pre_fault_state(self._model, self.prior, rows, end_ns, earlier))
        except TooLittleData:
            return None

    def _catch_up(self, history: EventHistory, until_ns: int) -> None:
        bad = self.live.bad_channels if self.live else np.zeros(0, np.int64)
        history.extend(self._ring.between(int(history.t_ns[-1]) + 1, until_ns), bad)
