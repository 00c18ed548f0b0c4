"""One episode: from a jump of the weighted residual until the network has stood still for a few cycles.

It holds at most one fault, and all that was switched with it.
"""

from bisect import bisect_left

import numpy as np

from tsadaemon.arrays import Ints
from tsadaemon.detection import timing
from tsadaemon.detection.fault_current import FaultCurrent, fault_currents
from tsadaemon.estimation.hypotheses import Cause
from tsadaemon.estimation.live import LiveEstimate
from tsadaemon.estimation.stepwise import CHANCE

_SETTLE_CYCLES = 3.1  # after an edge: time for two frames that it does not smear
_MOST_SETTLE_CYCLES = 5.0  # after a clearing, so that a wavering guess at a hidden place delays no verdict
_RINGING_CYCLES = 5.0  # of a long filter
_SHORTEST_CYCLES = 1.3  # no breaker or fuse is quicker
_PAUSE_CYCLES = 1.9  # a fault current that returns sooner than this had not stopped
_TIMED_CYCLES = 2.4  # after a fault first shows, its edge is over
_CERTAIN_SAG_PU, _CERTAIN_MVA = 0.15, 600.0  # no switching, reactor or step in load does as much
# The share of its peak at which a fault current is over, by whether it is measured and still flows as into
# a fault. Where it is not measured, the EMFs behind it are not either, and their errors leave this much.
_LEFTOVERS = {(True, True): 0.0, (True, False): 0.5, (False, True): 0.25, (False, False): 0.8}
_SUDDEN_FALL, _FALL_CYCLES = 0.78, 3.1  # to this share within so many cycles: a breaker has opened
_ELSEWHERE = 0.06  # of its peak: so little, at another place, is a matter of its own
_RETURNING = 0.4  # of its peak, to be a fault again: less may be a filter's ringing
_FITS_OPEN, _STEP_GROWTH = 0.01, 2.5  # a clearing's factors on that J, and on the voltages' speed
_STANDS_OUT = 8.0  # times the usual J: what a fault must add to it while the grid is swinging


class Episode:
    def __init__(
        self, live: LiveEstimate, earlier_ns: Ints, onset_ns: int, is_calm: bool, cycle_ns: int
    ) -> None:
        """`earlier_ns` are the last frames before it. `is_calm`: no fault has set the grid swinging."""
        self._live, self.onset_ns, self.is_calm, self._cycle = live, onset_ns, is_calm, cycle_ns
        self.usual = live.usual  # J before it
        self._t_ns = earlier_ns.tolist()
        self._currents = [(FaultCurrent(), FaultCurrent())] * len(earlier_ns)
        self._anomalies = [0.0] * len(earlier_ns)
        self._deviations = [0.0] * len(earlier_ns)
        self._places: set[int] = set()
        self._settles_ns = self._hidden_settles_ns = onset_ns + round(_SETTLE_CYCLES * cycle_ns)
        self.has_switching = False  # a branch or a machine is suspected, and not only loads
        self.first_ns: int | None = None  # the first frame with a fault current
        self.over_ns: int | None = None  # the first without it again
        self.peak = FaultCurrent()
        self._if_open: list[float] = []  # each frame's J with the faulted branch taken as open
        self._least_voltage_step = np.inf  # while the fault is on
        self.rings = False  # the PMUs' filters are known to be long ones
        self.is_certain = False  # it is a fault even if it never clears
        self.depth_pu, self._with_loads = np.inf, False
        self._has_fallen = self._was_open = False
        self._clear_ns: int | None = None

    @property
    def fault_on(self) -> bool:
        return self.first_ns is not None and self.over_ns is None

    def wants_explaining(self, now_ns: int) -> bool:
        """The first frames of an edge show too little to choose by, so the next ones choose again."""
        return (
            now_ns - max(self.onset_ns, self.over_ns or 0) < _TIMED_CYCLES * self._cycle
            and len(self._live.hypotheses) > 1
        )

    def strikes_again(self, now_ns: int) -> bool:
        """Whether the frame just estimated shows a new fault, after this episode's has cleared."""
        if self.over_ns is None or self._is_pausing(now_ns):
            return False
        current = self._fault_currents()[self._with_loads]
        return current.is_fault and current.pu > _RETURNING * self.peak.pu

    def note(self, now_ns: int) -> None:
        """Take in the frame just estimated."""
        live, is_pausing = self._live, self._is_pausing(now_ns)
        firm, loose = currents = self._fault_currents()
        self._t_ns.append(now_ns)
        self._currents.append(currents)
        self._anomalies.append(float(abs(live.anomalies[0]).sum()))
        self._deviations.append(live.deviation)
        self._note_places(now_ns)
        self._with_loads &= not firm.is_fault
        if self.first_ns is None:
            if self._begins(firm) or (self.is_calm and self._begins(loose)):
                self.first_ns, self._with_loads = now_ns, not self._begins(firm)
        elif self.over_ns is None:
            self.over_ns = now_ns if self._is_over(currents[self._with_loads]) else None
        elif is_pausing and self._resumes(currents[self._with_loads]):
            self.over_ns = self._clear_ns = None
        if self.first_ns is not None and self.over_ns is None:
            current = currents[self._with_loads]
            self.peak = max(self.peak, current, key=lambda each: each.pu)
            self.depth_pu = min(self.depth_pu, live.lowest_voltage)
            self.is_certain |= now_ns - self.first_ns >= _TIMED_CYCLES * self._cycle and self._is_plain(
                current
            )

    def is_settled(self, now_ns: int) -> bool:
        if self.rings and now_ns < (self.over_ns or self.onset_ns) + _RINGING_CYCLES * self._cycle:
            return False
        if self.fault_on or now_ns < self._settles_ns:
            return False
        if self.over_ns is None:
            return now_ns >= min(
                self._hidden_settles_ns, self.onset_ns + 2 * _MOST_SETTLE_CYCLES * self._cycle
            )
        self._clear_ns = self._clear_ns or self._time_clearing()
        latest_ns = min(self._hidden_settles_ns, self._clear_ns + _MOST_SETTLE_CYCLES * self._cycle)
        return now_ns >= max(self._clear_ns + _SETTLE_CYCLES * self._cycle, latest_ns, self.over_ns + 1)

    def start_ns(self) -> int:
        """When the fault began; with no fault, when the anomaly did."""
        t_ns = np.array(self._t_ns)
        if self.first_ns is None:
            return timing.time_rise(t_ns, np.array(self._anomalies), self.onset_ns, self._cycle)
        start_ns = timing.time_rise(t_ns, self._fault_sizes(), self.first_ns, self._cycle)
        if self.is_calm and not self.peak.is_measured and self.first_ns < self.onset_ns + 4 * self._cycle:
            # A hidden fault's first frames may be put down to something else, but the voltages sag at once.
            sag_ns = timing.time_rise(t_ns, np.array(self._deviations), self.onset_ns, self._cycle)
            return sag_ns if sag_ns < start_ns - self._cycle / 4 else start_ns
        return start_ns

    def fault(self) -> tuple[int, int | None] | None:
        """Its start and clearing, if there was one."""
        if self.first_ns is None or (self.over_ns is None and not self.is_certain):
            return None
        start_ns, clear_ns = self.start_ns(), None if self.over_ns is None else self._time_clearing()
        is_glitch = clear_ns is not None and clear_ns - start_ns < _SHORTEST_CYCLES * self._cycle
        return None if is_glitch and not self.is_certain else (start_ns, clear_ns)

    def silence_ns(self, at_ns: int) -> int:
        return timing.silence_ns(np.array(self._t_ns), at_ns)

    def _fault_currents(self) -> tuple[FaultCurrent, FaultCurrent]:
        """A machine hidden behind the fault swings unseen, and its old EMF goes on feeding a cleared fault.

        So a current that is not measured is over once the voltages have stepped, and the frame fits with the
        branch open and any EMFs.
        """
        currents, branch = fault_currents(self._live), self.peak.branch
        current = currents[self._with_loads]
        if branch is None or (current.is_measured and not self._was_open):
            return currents
        if_open = self._live.residual_without(branch)
        has_stepped = (
            current.branch == branch and self._live.voltage_step > _STEP_GROWTH * self._least_voltage_step
        )
        if (self._was_open or has_stepped) and if_open < _FITS_OPEN * np.median(self._if_open or 0.0):
            self._was_open = True
            return FaultCurrent(), FaultCurrent()
        if self.fault_on:
            self._if_open.append(if_open)
            self._least_voltage_step = min(self._least_voltage_step, self._live.voltage_step)
        return currents

    def _begins(self, current: FaultCurrent) -> bool:
        is_drawn = current.is_drawn or (self.is_calm and self._live.deviation > _CERTAIN_SAG_PU)
        stands_out = current.pu**2 > _STANDS_OUT * (self.usual + CHANCE) * current.sigma_pu**2
        return is_drawn and current.pu > current.least_pu and (self.is_calm or stands_out)

    def _is_plain(self, current: FaultCurrent) -> bool:
        """Whether no switching or step in load could look like this."""
        is_large = current.pu * self._live.model.case.base_mva > _CERTAIN_MVA and not self._with_loads
        leaks = current.branch is not None and current.is_measured
        return self._live.deviation > _CERTAIN_SAG_PU or is_large or leaks

    def _is_over(self, current: FaultCurrent) -> bool:
        if (
            not (self.is_certain or current.is_drawn)
            and current.is_measured
            and current.pu < current.least_pu
        ):
            return True  # the charging current of a line that has closed
        # A current that fades, or falls while the place stays dead, only shows the machines drawing apart.
        rows = bisect_left(self._t_ns, self._t_ns[-1] - _FALL_CYCLES * self._cycle)
        recent_pu = max(
            each[self._with_loads].pu for each in self._currents[min(rows, len(self._t_ns) - 2) :]
        )
        self._has_fallen |= current.pu < _SUDDEN_FALL * recent_pu and not current.is_dead
        is_drawn = current.is_drawn or (current.is_measured and current.branch is not None)
        leftover = (
            _LEFTOVERS[current.is_measured, is_drawn] if self._has_fallen and not current.is_dead else 0.0
        )
        if current.branch != self.peak.branch or self.rings:
            leftover = max(leftover, _ELSEWHERE)
        # A frame that shows too little to be sure of the fault does not show that it is over.
        return current.pu < max(min(current.least_pu, self.peak.pu / 2), leftover * self.peak.pu)

    def _is_pausing(self, now_ns: int) -> bool:
        if self.over_ns is None:
            return False
        return now_ns - self.over_ns < _PAUSE_CYCLES * self._cycle or self._t_ns[-1] == self.over_ns

    def _resumes(self, current: FaultCurrent) -> bool:
        share = (
            _ELSEWHERE * (current.branch != self.peak.branch)
            if current.is_measured and not self.rings
            else _RETURNING
        )
        return current.is_fault and current.pu > share * self.peak.pu

    def _fault_sizes(self) -> np.ndarray:
        return np.array([currents[self._with_loads].pu for currents in self._currents])

    def _time_clearing(self) -> int:
        assert self.over_ns is not None
        return timing.time_fall(
            np.array(self._t_ns), self._fault_sizes(), self.over_ns, self.start_ns(), self._cycle
        )

    def _note_places(self, now_ns: int) -> None:
        """Each new suspect may be a further switching, which has to settle too."""
        live, settles_ns = self._live, now_ns + round(_SETTLE_CYCLES * self._cycle)
        for place in set(live.places) - self._places:
            self._places.add(place)
            cause, element = live.table.cause[place], live.table.element[place]
            self.has_switching |= cause != Cause.BUS
            seen = {Cause.BRANCH: live.seen.flows, Cause.MACHINE: live.seen.outputs}.get(cause)
            if seen is not None and seen[element]:
                self._settles_ns = settles_ns
            elif not (cause == Cause.BUS and live.seen.loads[element]) or self.first_ns is None:
                self._hidden_settles_ns = settles_ns
