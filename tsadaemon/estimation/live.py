"""The estimate that is kept up to date in every frame: a linear state estimator with a prediction.

The channels, the loads and each machine's EMF, predicted from the frame before, give the bus voltages and the
machines' currents by weighted least squares. While the network is as the estimate believes, the weighted
residual J stays near its usual level however the rotors swing. When it jumps, something has been switched or
some data is bad, and `explain` chooses the hypotheses that are applied from then on.
"""

from typing import NamedTuple

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors, kernel
from tsadaemon.estimation import least_squares, noise, tracking
from tsadaemon.estimation.hypotheses import CHANCE, LARGEST_CURRENT_PU, Cause, best_explanation, table_of
from tsadaemon.estimation.measurement_model import NO_CURRENT_PU, MeasurementModel, Rows
from tsadaemon.estimation.observability import observability
from tsadaemon.estimation.pre_fault import PreFaultState
from tsadaemon.frames.recording import MISSING
from tsadaemon.grid.placement import MACHINE_CURRENT, VOLTAGE

JUMP = 1.5  # times the usual J + 30: the least that a hypothesis must explain to earn its penalty
NOISE_PER_CHANNEL = 0.3  # of J, from a PMU's noise alone
_FORGETTING = 0.9  # a frame, of the usual J
_STALE = 1.5  # the gain matrix is factored again once a weight has changed by this factor
_STIFF_FLOOR = 3e-6  # of a bus's own admittance: a tighter row would ruin the gain matrix's condition
_ANY_EMF_PU = 0.5  # the σ of an EMF that has no rotor behind it
_IDLE_SHARE, IDLE_FRAMES = 0.04, 2  # a unit that gives so little of its current, for so long, has tripped
_OPEN_SHARE = 0.01  # the same, where the current is measured
_UNMOVED_SIGMAS, _PLAINLY_MOVED_PU = 3.0, 0.03  # a PMU stands still, while other voltages have moved
_RETESTED_FRAMES = 2  # an edge is smeared over as many
_SWING_GROWTH = 3.0  # a frame: with nothing switched, the voltages cannot gather speed faster
_LIVE_PU = 0.5
_RESIDUAL, _USUAL, _AGITATION, _NEXT_AGITATION, _DEPARTURE, _LAST_DEPARTURE = range(6)


class _Past(NamedTuple):
    """What the frames so far say of the next."""

    raw: Phasors  # by channel, its last reading
    last: Phasors  # the same, calibrated and turned with the grid
    emfs: Phasors
    emf_steps: Floats
    idle_below: Floats  # by machine
    idle_frames: Ints
    numbers: Floats


class _Frame(NamedTuple):
    """The newest frame's estimate."""

    values: Phasors  # by channel, calibrated; NaN where lost or bad
    weights: Floats  # those that `factors` were made with
    factors: Phasors
    residuals: Phasors
    unknowns: Phasors
    turn: Phasors


class _Applied(NamedTuple):
    """The network, and the hypotheses on it."""

    coefficients: Phasors
    bad: Ints  # channels
    directions: Ints  # [direction, 2], as in the table of hypotheses
    anomalies: Phasors  # by direction: its estimate in the newest frame
    covariance: Phasors


class LiveEstimate:
    def __init__(self, model: MeasurementModel, before: PreFaultState) -> None:
        self.model, self.before, self.table = model, before, table_of(model)
        placement, state = model.placement, before.states[0]
        self.seen = observability(model, ~np.isnan(before.gains))
        voltages = np.flatnonzero(placement.kind == VOLTAGE)
        own_voltage = np.full(model.buses, -1)
        own_voltage[placement.bus[voltages]] = voltages
        self._quiet = before.lead_in.phasors * before.gains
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
        self._past = _Past(
            np.full(model.channels, MISSING, np.complex64),
            self._quiet.copy(),
            state.emfs(model, before.impedances),
            np.zeros(model.machines),
            np.zeros(model.machines),
            np.zeros(model.machines, np.int64),
            np.zeros(6),
        )
        count = len(model.rows.first) - 1
        self._frame = _Frame(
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
        self.estimate((before.lead_in.phasors * placement.base).astype(np.complex64))
        self.quiet_residual = self.residual + NOISE_PER_CHANNEL * np.count_nonzero(~np.isnan(self._quiet))
        self.usual = self.quiet_residual

    @property
    def residual(self) -> float:
        """The newest frame's J."""
        return float(self._past.numbers[_RESIDUAL])

    @property
    def usual(self) -> float:
        return float(self._past.numbers[_USUAL])

    @usual.setter
    def usual(self, residual: float) -> None:
        self._past.numbers[_USUAL] = residual

    @property
    def departure(self) -> float:
        """How far the newest frame's voltages are from their pre-fault sizes, in per unit."""
        return float(self._past.numbers[_DEPARTURE])

    @property
    def agitation(self) -> float:
        """How fast the newest frame's voltages move against one another, in per unit a frame."""
        return float(self._past.numbers[_NEXT_AGITATION])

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
        return self._past.idle_frames >= IDLE_FRAMES

    @property
    def lowest_voltage(self) -> float:
        """Of those measured in the newest frame at buses that were live."""
        channels = self._levels.voltages[self._levels.sizes[self._levels.voltages] > _LIVE_PU]
        return float(np.fmin.reduce(abs(self.values[channels]), initial=np.inf))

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
        return _follow(
            self.model.rows, self._levels, self._applied, self._past, self._frame, raw, first, stop
        )

    def estimate(self, raw: Phasors, is_switching: bool = False) -> bool:
        """Estimate one frame without accepting it. Returns whether J has jumped."""
        return _estimate(
            self.model.rows, self._levels, self._applied, self._past, self._frame, raw, is_switching
        )

    def accept(self, raw: Phasors) -> None:
        """The frame just estimated becomes the past."""
        self._retests -= 1
        _accept(self.model.rows, self._applied, self._past, self._frame, raw)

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
        return float(tracking.misfits_of(model.rows, network, self.values[None], self._past.emfs).sum())

    def explain(self, raw: Phasors) -> None:
        """Choose the hypotheses anew for this frame, and estimate it under them."""
        previous, frame = self.hypotheses, self._frame
        # A switching lets the EMFs move fast. If none is found, they must not have: it may lie behind one.
        for is_switching in (True, False):
            self._apply([])
            self.estimate(raw, is_switching)
            system, unmoved = (self._coefficients, frame.weights, frame.factors), self._unmoved()
            self._apply(
                best_explanation(
                    self.model, system, frame.residuals, unmoved | self.late, self._stopped(), previous
                )
            )
            if not self.estimate(raw) or self.places:
                break
        bad = np.zeros(len(unmoved), bool)
        bad[[self.table.element[k] for k in self.hypotheses if self.table.cause[k] == Cause.PMU]] = True
        self.late |= bad & unmoved & (self.departure > _PLAINLY_MOVED_PU)
        blamed = {
            k
            for k in self.hypotheses
            if self.table.cause[k] == Cause.PMU and not self.late[self.table.element[k]]
        }
        if blamed.difference(previous):
            self._retests = _RETESTED_FRAMES + 1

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
        self._applied = _Applied(
            self._coefficients, bad, directions, np.zeros(count, complex), np.zeros((count, count), complex)
        )


@kernel
def _estimate(
    rows: Rows,
    levels: noise.Levels,
    applied: _Applied,
    past: _Past,
    frame: _Frame,
    raw: Phasors,
    is_switching: bool,
) -> bool:
    values, numbers, count = frame.values, past.numbers, len(applied.directions)
    noise.read_frame(raw, past.raw, levels.gains, levels.voltage_of, values)
    for channel in applied.bad:
        values[channel] = np.nan
    turn, agitation, departure = noise.motion(levels, values, past.last, numbers[_AGITATION])
    if not (count or is_switching):
        agitation = min(agitation, _SWING_GROWTH * numbers[_AGITATION] + noise.EMF_FLOOR_PU)
        departure = min(departure, numbers[_LAST_DEPARTURE] + _SWING_GROWTH * agitation)
    frame.turn[0], numbers[_NEXT_AGITATION], numbers[_DEPARTURE] = turn, agitation, departure
    weights = np.empty(len(frame.weights))
    noise.weigh(levels, values, agitation, departure, past.emf_steps, weights)
    for row in range(len(weights)):
        if not (weights[row] <= _STALE * frame.weights[row] and frame.weights[row] <= _STALE * weights[row]):
            frame.weights[:] = weights
            least_squares.factor_gain(rows, applied.coefficients, weights, frame.factors)
            break

    # Side 0 is the frame. Each further side is a freed direction, which is then fitted to what side 0 leaves.
    sides = np.zeros((len(weights), 1 + count), np.complex128)
    for channel in range(len(values)):
        sides[channel, 0] = values[channel] if weights[channel] else 0
    for machine in range(len(past.emfs)):
        sides[len(weights) - len(past.emfs) + machine, 0] = past.emfs[machine] * turn
    for k in range(count):
        sides[applied.directions[k, 1], 1 + k] = -1
        if applied.directions[k, 0] >= 0:
            sides[applied.directions[k, 0], 1 + k] = 1
    unknowns = least_squares.fit(rows, applied.coefficients, frame.weights, frame.factors, sides)
    _fit_anomalies(sides, applied.anomalies, applied.covariance)
    total = 0.0
    for row in range(len(weights)):
        value = frame.residuals[row] = _less_anomalies(sides[row], applied.anomalies)
        total += value.real**2 + value.imag**2
    for unknown in range(len(unknowns)):
        frame.unknowns[unknown] = _less_anomalies(unknowns[unknown], applied.anomalies)
    numbers[_RESIDUAL] = total
    return bool(total + CHANCE > JUMP * (numbers[_USUAL] + CHANCE))


@kernel
def _fit_anomalies(sides: Phasors, anomalies: Phasors, covariance: Phasors) -> None:
    count = len(anomalies)
    right = np.zeros(count, np.complex128)
    covariance[:] = 0
    for i in range(count):
        covariance[i, i] = LARGEST_CURRENT_PU**-2
        for row in range(len(sides)):
            own = np.conj(sides[row, 1 + i])
            right[i] += own * sides[row, 0]
            for j in range(count):
                covariance[i, j] += own * sides[row, 1 + j]
    least_squares.invert(covariance)
    for i in range(count):
        anomalies[i] = 0
        for j in range(count):
            anomalies[i] += covariance[i, j] * right[j]


@kernel
def _less_anomalies(sides: Phasors, anomalies: Phasors) -> complex:
    value = complex(sides[0])
    for k in range(len(anomalies)):
        value -= anomalies[k] * sides[1 + k]
    return value


@kernel
def _accept(rows: Rows, applied: _Applied, past: _Past, frame: _Frame, raw: Phasors) -> bool:
    """Returns whether a unit is idle."""
    numbers, turn, machines = past.numbers, frame.turn[0], len(past.emfs)
    noise.remember(raw, past.raw)
    reported = False
    for channel, value in enumerate(frame.values):
        past.last[channel] = value if value == value else past.last[channel] * turn
        reported |= value == value
    if not reported:
        return False
    numbers[_USUAL] = max(numbers[_RESIDUAL], _FORGETTING * numbers[_USUAL])
    numbers[_AGITATION], numbers[_LAST_DEPARTURE] = numbers[_NEXT_AGITATION], numbers[_DEPARTURE]
    fell_idle = False
    for machine in range(machines):
        first = rows.first[len(rows.first) - 1 - machines + machine]
        voltage, current = frame.unknowns[rows.unknown[first]], frame.unknowns[rows.unknown[first + 1]]
        emf = voltage + applied.coefficients[first + 1] * current
        past.emf_steps[machine], past.emfs[machine] = noise.size_of(emf - past.emfs[machine] * turn), emf
        is_idle = noise.size_of(current) < past.idle_below[machine]
        past.idle_frames[machine] = past.idle_frames[machine] + 1 if is_idle else 0
        fell_idle |= past.idle_frames[machine] >= IDLE_FRAMES
    return fell_idle


@kernel
def _follow(
    rows: Rows,
    levels: noise.Levels,
    applied: _Applied,
    past: _Past,
    frame: _Frame,
    raw: Phasors,
    first: int,
    stop: int,
) -> tuple[int, bool]:
    is_switching = bool(len(applied.directions))
    for row in range(first, stop):
        if _estimate(rows, levels, applied, past, frame, raw[row], is_switching):
            return row, False
        if _accept(rows, applied, past, frame, raw[row]):
            return row, True
    return stop, False
