"""Raises and clears the measured hazards, and says whether the grid is calm."""

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, widened
from tsadaemon.detection import drift, oscillations, settling
from tsadaemon.detection.hazard import Hazard, HazardKind, HazardLimits
from tsadaemon.detection.islands import IslandDetector
from tsadaemon.detection.trends import STEP_NS, Samples, Trends, means_by_time
from tsadaemon.frames.recording import NS
from tsadaemon.grid.placement import Placement
from tsadaemon.stream.ring import Ring

_CLEARS_NS = NS  # a hazard has ended once it is measured to be gone for this long
_RECOVERED_PU, _BACK_IN_BAND = 0.01, 0.9  # the hysteresis of low voltage, and of frequency
_STEADY_HZ = 0.5  # between samples: a frequency that jumps more is a dead channel's noise
_LINGERS_NS = 6 * NS  # of watching after an abnormal sample: over half the slowest oscillation's period
_MODES_EVERY_NS = NS // 4  # half the fastest oscillation's period
_OUT_OF_SIGHT_NS = 60 * NS  # of silence, after which an event no longer waits for its hazard's end

_Found = tuple[Hazard | None, bool]  # what stands, and whether it is in sight


class HazardWatch:
    """Call `update` when the ring has grown, then `look` at each time that `next_ns` gives."""

    def __init__(self, ring: Ring, placement: Placement | None, limits: HazardLimits) -> None:
        self._ring, self._placement, self._limits = ring, placement, limits
        self._trends = Trends(ring, placement, limits)
        nodes = self._trends.nodes
        voltages = nodes.columns[: nodes.machines, :, 0]
        self._machine_voltages = np.where(voltages >= 0, self._trends.columns.searchsorted(voltages), -1)
        self.restart(0)

    def restart(self, now_ns: int) -> None:
        """Forget what stood, and all that was measured until now."""
        self.hazards: list[Hazard] = []
        self.running_away: list[int] = []  # the buses of drifting machines that are past saving
        self._since_ns = self._looked_ns = now_ns
        self._alert_until_ns = self._modes_due_ns = 0
        self._in_sight_ns: dict[HazardKind, int] = {}
        self._low = self._off = np.zeros(0, bool)  # by voltage
        # By machine, while its warning stands: when it was last seen to drift.
        self._creeping_ns = np.zeros(self._trends.nodes.machines, np.int64)
        self._mode: oscillations.Mode | None = None
        self._mode_in_sight = True
        self._islands = IslandDetector(self._ring, self._placement, self._trends) if self._placement else None

    def set_limits(self, limits: HazardLimits) -> None:
        self._limits = self._trends.limits = limits

    @property
    def usual_volts(self) -> Floats:
        return self._trends.usual_volts

    @property
    def is_alert(self) -> bool:
        """Something abnormal has lately been sampled, so a hazard may be about to be raised."""
        return self._looked_ns < self._alert_until_ns

    def update(self) -> None:
        self.skip(self._trends.newest_ns)  # those worth a look have had it
        self._trends.update()

    def next_ns(self, event_is_open: bool) -> int | None:
        """The next sample that is worth a look, if it has come. With an event open, all are."""
        sample_ns = self._trends.first_after(self._looked_ns, abnormal_only=False)
        if sample_ns is None or event_is_open or self.hazards or sample_ns < self._alert_until_ns:
            return sample_ns
        return self._trends.first_after(self._looked_ns, abnormal_only=True)

    def skip(self, until_ns: int) -> None:
        """Pass over the samples up to then."""
        self._looked_ns = max(self._looked_ns, until_ns)

    def look(self, now_ns: int, in_service: Flags | None) -> None:
        """Bring `hazards` up to the sample at `now_ns`. `in_service` is the detector's topology."""
        if self._trends.first_after(now_ns - 1, abnormal_only=True) == now_ns:
            self._alert_until_ns = now_ns + _LINGERS_NS
        self._looked_ns = now_ns
        found = (
            self._islands.look(now_ns, in_service) if self._islands else (None, True),
            self._drift(now_ns),
            self._oscillation(now_ns),
            self._low_voltage(now_ns),
            self._frequency(now_ns),
        )
        self.hazards = [hazard for hazard, _ in found if hazard]
        self._in_sight_ns = {
            hazard.kind: now_ns if in_sight else self._in_sight_ns.get(hazard.kind, now_ns)
            for hazard, in_sight in found
            if hazard
        }

    @property
    def out_of_sight(self) -> bool:
        """Hazards stand only because the PMUs that could show their end have long been silent."""
        return self._looked_ns - max(self._in_sight_ns.values(), default=self._looked_ns) > _OUT_OF_SIGHT_NS

    def is_depressed(self, now_ns: int, by: float) -> bool:
        """Whether any live voltage has been that share below its usual level, in the last half second."""
        share = self._trends.between(now_ns - NS // 2, now_ns).share
        return bool(((share > 0) & (share < 1 - by)).any())

    def rotor_unrest(self, now_ns: int) -> str | None:
        """Why the angles cannot be called settled yet, in a clause."""
        if (found := self._drift_now(now_ns)) and found.creeping.any():
            return "a machine's angle is still drifting"
        samples = self._trends.between(now_ns - settling.RECORD_NS, now_ns)
        has_grid = self._placement is not None  # with none, any voltage may be a machine's
        shares = drift.machine_voltages(samples, self._machine_voltages) if has_grid else samples.share
        swings = settling.lasting_swings(samples, self._limits)
        return swings or settling.unregulated_voltage(samples.t_ns, shares, has_grid)

    def unrest(self, now_ns: int) -> str | None:
        """Why the grid cannot be called calm yet, in a clause."""
        limits, samples = self._limits, self._trends.between(now_ns - settling.RECORD_NS, now_ns)
        if self._is_confirmed(abs(samples.off_hz[-1]) > limits.frequency_hz, samples):
            return "the frequency is out of its band"
        return (
            settling.voltage_trend(samples, limits)
            or settling.frequency_trend(samples, limits)
            or self.rotor_unrest(now_ns)
        )

    def _window(self, now_ns: int, span_ns: int) -> Samples | None:
        """The samples of that long, if the record reaches back so far."""
        samples = self._trends.between(now_ns - span_ns, now_ns)
        is_whole = len(samples.t_ns) and self._since_ns < samples.t_ns[0] <= now_ns - span_ns + NS // 100
        return samples if is_whole else None

    def _low_voltage(self, now_ns: int) -> _Found:
        limits, last = self._limits, self._trends.between(now_ns - _CLEARS_NS, now_ns)

        def is_low(samples: Samples, margin: float) -> Flags:
            under = samples.share < 1 - limits.low_voltage_drop + margin
            return np.asarray(under & (samples.v_pu > 0) & (samples.v_pu < limits.low_voltage_pu + margin))

        low = widened(self._low, len(self._trends.columns), False)
        if is_low(last, 0)[-1].any() and (samples := self._window(now_ns, round(limits.low_voltage_s * NS))):
            low |= _throughout(is_low(samples, 0), np.isnan(samples.v_pu))
        if low.any():
            low &= ~_throughout(~is_low(last, _RECOVERED_PU), np.isnan(last.v_pu))
        self._low = low
        if not low.any():
            return None, True
        lowest = np.fmin.reduce(np.where(last.v_pu > 0, last.v_pu, np.nan)[:, low], axis=None)
        hazard = self._at(np.flatnonzero(low), "low-voltage", v_pu=_rounded(lowest, 3))
        return hazard, bool(np.isfinite(lowest))

    def _frequency(self, now_ns: int) -> _Found:
        limits, last = self._limits, self._trends.between(now_ns - _CLEARS_NS, now_ns)
        off = widened(self._off, len(self._trends.columns), False)
        is_off_now = (abs(last.off_hz[-1]) > limits.frequency_hz).any()
        if is_off_now and (samples := self._window(now_ns, round(limits.frequency_s * NS))):
            lasting = _throughout(abs(samples.off_hz) > limits.frequency_hz, np.isnan(samples.off_hz))
            lasting &= ~(abs(np.diff(samples.off_hz, axis=0)) > _STEADY_HZ).any(axis=0)
            if self._is_confirmed(lasting, samples):
                off |= lasting
        if off.any():
            is_back = (abs(last.off_hz) < _BACK_IN_BAND * limits.frequency_hz) | (last.v_pu == 0)
            off &= ~_throughout(is_back, np.isnan(last.off_hz) & ~is_back)
        self._off = off
        if not off.any():
            return None, True
        # The worst of the last second: the warning outlasts the excursion by as much.
        offsets = np.where(off, means_by_time(last.t_ns, last.off_hz, _CLEARS_NS // 5, 6), np.nan)
        span, worst = np.unravel_index(np.nan_to_num(abs(offsets)).argmax(), offsets.shape)
        hz = _rounded(float(self._trends.nominal_hz[worst] + offsets[span, worst]), 2)
        return self._at(np.flatnonzero(off), "frequency", hz=hz), bool(np.isfinite(offsets[span, worst]))

    def _is_confirmed(self, off: Flags, samples: Samples) -> bool:
        """One PMU's frequency may be its clock's, or a starting unit's. So two must agree, given two."""
        pmus = self._ring.layout.pmu_of[self._trends.columns]
        reporting = np.isfinite(samples.off_hz).any(axis=0)
        return len(set(pmus[off].tolist())) >= min(max(len(set(pmus[reporting].tolist())), 1), 2)

    def _oscillation(self, now_ns: int) -> _Found:
        if now_ns >= self._modes_due_ns and (self._mode or now_ns < self._alert_until_ns):
            self._modes_due_ns = now_ns + _MODES_EVERY_NS
            first_ns = max(now_ns - oscillations.span_ns(self._limits), self._since_ns + NS // 5)
            samples = self._trends.between(min(first_ns, now_ns), now_ns)
            ended = oscillations.has_ended(self._mode, samples, self._limits) if self._mode else False
            found = oscillations.poorly_damped_mode(samples, self._limits)
            self._mode, self._mode_in_sight = found or (None if ended else self._mode), ended is not None
        if not (mode := self._mode):
            return None, True
        figures = {
            "hz": round(mode.hz, 3),
            "damping": round(mode.damping, 3) + 0.0,
            "amplitude_deg": round(mode.amplitude_deg, 1),
        }
        if not self._placement:
            return self._at(mode.nodes, "oscillation", **figures), self._mode_in_sight
        machines = mode.nodes[np.isin(mode.nodes, np.flatnonzero(self._placement.case.in_spread))]
        buses = self._trends.nodes.bus[machines if len(machines) else mode.nodes]
        numbers = list(dict.fromkeys(self._placement.case.bus_numbers[buses].tolist()))
        return Hazard("oscillation", numbers, **figures), self._mode_in_sight  # type: ignore[arg-type]

    def _drift_now(self, now_ns: int) -> drift.Drift | None:
        if not (self._placement and self._window(now_ns, drift.SHORTEST_RECORD_NS)):
            return None
        samples = self._trends.between(max(now_ns - drift.RECORD_NS, self._since_ns + STEP_NS), now_ns)
        return drift.drift_of(samples, self._machine_voltages, self._limits.drift_deg_per_s)

    def _drift(self, now_ns: int) -> _Found:
        standing, self.running_away = self._creeping_ns > 0, []
        if not (standing.any() or self.is_depressed(now_ns, drift.SUNK / 2)):
            return None, True
        if not (self._placement and (found := self._drift_now(now_ns))):
            return next((hazard for hazard in self.hazards if hazard.kind == "drift"), None), False
        # Half of a slow oscillation looks the same.
        raised = found.drifting & self._placement.case.in_spread & (self._mode is None)
        self._creeping_ns[raised | (standing & (found.lasting | ~found.seen))] = now_ns
        self._creeping_ns[self._creeping_ns < now_ns - _CLEARS_NS] = 0
        if not (drifting := self._creeping_ns > 0).any():
            return None, True
        case, fastest = self._placement.case, np.fmax.reduce(abs(found.deg_per_s[drifting]))
        self.running_away = case.buses_of(found.running_away & standing)
        hazard = Hazard("drift", case.buses_of(drifting), deg_per_s=_rounded(fastest, 1))
        return hazard, bool(found.seen[drifting].any())

    def _at(self, voltages: Ints, kind: HazardKind, **figures: float | None) -> Hazard:
        """A hazard at some voltages' buses or, with no bundle, their PMUs."""
        columns, layout = self._trends.columns[voltages], self._ring.layout
        if self._placement:
            buses = self._placement.case.bus_numbers[self._placement.bus[columns]].tolist()
            return Hazard(kind, buses, **figures)  # type: ignore[arg-type]
        pmus = list(dict.fromkeys(layout.pmus[pmu] for pmu in layout.pmu_of[columns]))
        return Hazard(kind, [], pmus=pmus, **figures)


def _throughout(holds: Flags, unmeasured: Flags) -> Flags:
    """By column of [sample, column]: it held from the first sample on, and was measured in most."""
    mostly_measured = 2 * unmeasured.sum(axis=0) < len(holds)
    return np.asarray((holds | unmeasured).all(axis=0) & mostly_measured & ~unmeasured[:2].all(axis=0))


def _rounded(value: float, digits: int) -> float | None:
    return round(float(value), digits) if np.isfinite(value) else None
