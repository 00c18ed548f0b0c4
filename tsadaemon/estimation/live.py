"""The estimate that is kept up to date in every frame: a linear state estimator with a prediction.

The channels, the loads and each machine's EMF, predicted from the frame before, give the bus voltages and the
machines' currents by weighted least squares. While the network is as the estimate believes, the weighted
residual J stays near its usual level however the rotors swing. When it jumps, something has been switched or
some data is bad, and `explain` chooses the hypotheses that are applied from then on.
"""

import numpy as np

from tsadaemon.arrays import Flags, Ints, Phasors
from tsadaemon.estimation import frame_fit, noise, tracking
from tsadaemon.estimation.hypotheses import MOST_BUSES, Cause, best_explanation, table_of
from tsadaemon.estimation.measurement_model import NO_CURRENT_PU, MeasurementModel
from tsadaemon.estimation.observability import observability
from tsadaemon.estimation.pre_fault import PreFaultState
from tsadaemon.frames.recording import MISSING
from tsadaemon.grid.placement import MACHINE_CURRENT, VOLTAGE

NOISE_PER_CHANNEL = 0.3  # of J, from a PMU's noise alone
_STIFF_FLOOR = 3e-6  # of a bus's own admittance: a tighter row would ruin the gain matrix's condition
_ANY_EMF_PU = 0.5  # the σ of an EMF that has no rotor behind it
_IDLE_SHARE = 0.04  # a unit that gives so little of its current has tripped
_OPEN_SHARE = 0.01  # the same, where the current is measured
_UNMOVED_SIGMAS, _PLAINLY_MOVED_PU = 3.0, 0.03  # a PMU stands still, while other voltages have moved
_MOST_SEARCHES = 8  # in one frame of a large grid
_RETESTED_FRAMES = 2  # an edge is smeared over as many
_LIVE_PU = 0.5


class LiveEstimate:
    def __init__(self, model: MeasurementModel, before: PreFaultState) -> None:
        self.model, self.before, self.table = model, before, table_of(model)
        placement, state = model.placement, before.states[0]
        self.seen = observability(model, ~np.isnan(before.gains))
        voltages = np.flatnonzero(placement.kind == VOLTAGE)
        own_voltage = np.full(model.buses, -1)
        own_voltage[placement.bus[voltages]] = voltages
        self._quiet = before.quiet.phasors * before.gains
        self._levels = noise.Levels(
            before.gains / placement.base,
            abs(self._quiet),
            voltages,
            model.voltage_of,
            abs(state.loads),
            np.maximum(noise.LOAD_FLOOR_PU, _STIFF_FLOOR * model.bus_admittances),
            self.seen.loads,
            own_voltage,
            np.where(model.case.has_rotor, noise.EMF_FLOOR_PU, _ANY_EMF_PU),
        )
        self._past = frame_fit.Past(
            np.full(model.channels, MISSING, np.complex64),
            self._quiet.copy(),
            state.emfs(model, before.impedances),
            np.zeros(model.machines),
            np.zeros(model.machines),
            np.zeros(model.machines, np.int64),
            np.zeros(6),
        )
        count = len(model.rows.first) - 1
        self._frame = frame_fit.Frame(
            np.empty(model.channels, complex),
            np.zeros(count),
            np.empty(model.rows.pattern.size, complex),
            np.empty(count, complex),
            np.empty(model.buses + model.machines, complex),
            np.empty(1, complex),
        )
        self.hypotheses: list[int] = []
        self.places: list[int] = []  # those that concern the grid, and not the data
        self.late = np.zeros(len(voltages), bool)  # by PMU: it stood still while the grid moved
        self._retests = 0
        self.set_network(state.in_service, state.online, state.loads)
        # What the calibration leaves is the model's standing error, which is no jump.
        self.estimate((before.quiet.phasors * placement.base).astype(np.complex64))
        self.quiet_residual = self.residual + NOISE_PER_CHANNEL * np.count_nonzero(~np.isnan(self._quiet))
        self.usual = self.quiet_residual

    @property
    def residual(self) -> float:
        """The newest frame's J."""
        return float(self._past.numbers[frame_fit.RESIDUAL])

    @property
    def usual(self) -> float:
        return float(self._past.numbers[frame_fit.USUAL])

    @usual.setter
    def usual(self, residual: float) -> None:
        self._past.numbers[frame_fit.USUAL] = residual

    @property
    def deviation(self) -> float:
        """How far the newest frame's voltages are from their pre-fault sizes, in per unit."""
        return float(self._past.numbers[frame_fit.DEVIATION])

    @property
    def voltage_step(self) -> float:
        """How fast the newest frame's voltages move against one another, in per unit a frame."""
        return float(self._past.numbers[frame_fit.NEXT_VOLTAGE_STEP])

    @property
    def values(self) -> Phasors:
        """The newest frame in per unit, calibrated, with NaN where it is lost or bad."""
        return self._frame.values

    @property
    def voltage(self) -> Phasors:
        return self._frame.unknowns[: self.model.buses]

    @property
    def current(self) -> Phasors:
        return self._frame.unknowns[self.model.buses :]

    @property
    def anomalies(self) -> tuple[Phasors, Phasors]:
        """The estimates of the freed directions in the order of `places`, and their covariance."""
        return self._applied.anomalies, self._applied.covariance

    @property
    def bad_channels(self) -> Ints:
        return self._applied.bad

    @property
    def is_unsure(self) -> bool:
        """Data has just been blamed. A switching's edge can look like that, so the next frames are tested."""
        return self._retests > 0

    @property
    def idle(self) -> Flags:
        """The machines that are believed to be online, and give no current."""
        return self._past.idle_frames >= frame_fit.IDLE_FRAMES

    @property
    def lowest_voltage(self) -> float:
        """Of those measured in the newest frame at buses that were live."""
        channels = self._levels.voltages[self._levels.sizes[self._levels.voltages] > _LIVE_PU]
        return float(np.fmin.reduce(abs(self.values[channels]), initial=np.inf))

    def suspects(self, cause: Cause) -> tuple[int, ...]:
        """The channels, PMUs, buses, branches or machines that the present hypotheses blame."""
        return tuple(int(self.table.element[k]) for k in self.hypotheses if self.table.cause[k] == cause)

    def set_network(self, in_service: Flags, online: Flags, loads: Phasors) -> None:
        """It takes the place of the hypotheses that concern the grid."""
        self.in_service, self.online, self._loads = in_service, online, loads
        self._coefficients = self.model.coefficients(in_service, loads, self.before.impedances, online)
        self._frame.weights[:] = -1
        output = abs(self.before.states[0].current)
        is_watched = online & (_IDLE_SHARE * output > NO_CURRENT_PU)
        self._past.idle_below[:] = np.where(self.seen.outputs, _OPEN_SHARE, _IDLE_SHARE) * output * is_watched
        self._past.idle_frames[~is_watched] = 0
        self._apply([k for k in self.hypotheses if self.table.cause[k] <= Cause.PMU])

    def forget_emfs(self) -> None:
        """A freed place hides the machines behind it, so their EMFs have to be learnt anew."""
        self._past.emf_steps[~observability(self.model, ~np.isnan(self.values)).outputs] = _ANY_EMF_PU

    def discard(self, channels: Flags) -> None:
        """These are not read again."""
        self._levels.gains[channels] = MISSING

    def follow(self, raw: Phasors, first: int, stop: int) -> tuple[int, bool]:
        """Estimate and accept rows, until J jumps at one or a unit falls idle.

        Returns that row, or else `stop`; and whether it was a unit, in which case the row was accepted.
        """
        return frame_fit.follow(
            self.model.rows, self._levels, self._applied, self._past, self._frame, raw, first, stop
        )

    def estimate(self, raw: Phasors, is_switching: bool = False) -> bool:
        """Estimate one frame without accepting it. Returns whether J has jumped."""
        return frame_fit.estimate(
            self.model.rows, self._levels, self._applied, self._past, self._frame, raw, is_switching
        )

    def accept(self, raw: Phasors) -> None:
        """The frame just estimated becomes the past."""
        self._retests -= 1
        frame_fit.accept(self.model.rows, self._applied, self._past, self._frame, raw)

    def tolerate(self, raw: Phasors) -> None:
        """Take what is unexplained in the frame last accepted as usual."""
        self._past.raw[:] = MISSING  # or it would read as held
        self.estimate(raw)
        self.usual = max(self.usual, self.residual)
        self._past.raw[:] = raw

    def residual_without(self, branch: int) -> float:
        """The newest frame's J with this branch open, no place freed, and nothing assumed of the EMFs."""
        model, in_service = self.model, self.in_service & (np.arange(len(self.in_service)) != branch)
        coefficients = model.coefficients(in_service, self._loads, self.before.impedances, self.online)
        network = tracking.Network(coefficients, tracking.row_weights(model, self._loads, self.seen.loads))
        return float(
            tracking.squared_residuals(model.rows, network, self.values[None], self._past.emfs).sum()
        )

    def explain(self, raw: Phasors) -> None:
        """Choose the hypotheses anew for this frame, and estimate it under them.

        One search covers only a part of a large grid. So the PMUs found late stay out, and it is repeated
        while it finds more of them.
        """
        previous, is_large = self.hypotheses, self.model.buses > MOST_BUSES
        of_pmus = np.flatnonzero(self.table.cause == Cause.PMU)
        for _ in range(_MOST_SEARCHES if is_large else 1):
            late = self.late.copy()
            has_jumped = self._search(raw, of_pmus[late & is_large].tolist())
            if not has_jumped or np.array_equal(late, self.late):
                break
        if set(of_pmus[~self.late].tolist()).intersection(self.hypotheses).difference(previous):
            self._retests = _RETESTED_FRAMES + 1

    def _search(self, raw: Phasors, settled: list[int]) -> bool:
        """With the `settled` hypotheses taken as true. Returns whether J is still too high."""
        previous, frame = [k for k in self.hypotheses if k not in settled], self._frame
        # A switching lets the EMFs move fast. If none is found, they must not have: it may lie behind one.
        for is_switching in (True, False):
            self._apply(settled)
            self.estimate(raw, is_switching)
            system, unmoved = (self._coefficients, frame.weights, frame.factors), self._unmoved()
            suspects = (unmoved | self.late, self._stopped(), previous)
            self._apply(settled + best_explanation(self.model, system, frame.residuals, *suspects))
            if not (has_jumped := self.estimate(raw)) or self.places:
                break
        bad = np.zeros(len(unmoved), bool)
        bad[list(self.suspects(Cause.PMU))] = True
        self.late |= bad & unmoved & (self.deviation > _PLAINLY_MOVED_PU)
        return has_jumped

    def _stopped(self) -> Flags:
        """By machine: its measured current is what an open breaker leaves."""
        placement, stopped = self.model.placement, np.zeros(self.model.machines, bool)
        own = (placement.kind == MACHINE_CURRENT) & (abs(self.values[self.model.voltage_of]) > 0)
        machines = placement.element[own]
        stopped[machines] = abs(self.values[own]) < self._past.idle_below[machines]
        return stopped

    def _unmoved(self) -> Flags:
        """By PMU: all its channels still have their pre-fault sizes."""
        sizes, layout = self._levels.sizes, self.model.placement.layout
        allowed = _UNMOVED_SIGMAS * (noise.CHANNEL_SHARE * sizes + noise.CHANNEL_FLOOR_PU)
        return np.asarray(np.bincount(layout.pmu_of, abs(abs(self.values) - sizes) > allowed) == 0)

    def _apply(self, hypotheses: list[int]) -> None:
        table, self.hypotheses = self.table, hypotheses
        self.places = [k for k in hypotheses if table.cause[k] > Cause.PMU]
        rows = table.rows[[d for k in hypotheses for d in range(table.first[k], table.first[k + 1])]]
        bad, directions = rows[rows[:, 1] < 0, 0], rows[rows[:, 1] >= 0]
        count = len(directions)
        self._applied = frame_fit.Applied(
            self._coefficients, bad, directions, np.zeros(count, complex), np.zeros((count, count), complex)
        )
