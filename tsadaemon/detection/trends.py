"""The slow record that hazards are judged on: voltages, frequencies and rotor angles, ten times a second.

Each voltage is compared with its own usual level, which follows it up within a minute and down within ten.
"""

from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors, kernel, widened
from tsadaemon.detection.hazard import HazardLimits
from tsadaemon.detection.rotor_angles import (
    IDLE_PU,
    SEEN,
    TRACKED,
    add_turns,
    angle_measurements,
    bus_angle_measurements,
    magnitude,
    measure_directions,
)
from tsadaemon.frames.recording import NS, Layout
from tsadaemon.grid.placement import Placement
from tsadaemon.stream.ring import Ring

STEP_NS = NS // 10
KEPT = 1400  # samples: enough for the slowest oscillation, and the most periods that a site may ask for
_SPARE = 640  # more than the rows that are ever added at once
_STAMP_SLACK_NS = 1_000_000  # stamps may be cut to milliseconds
_SLOW_PMU_NS = NS // 2  # how far back a PMU's newest frame is looked for
_LIVE = 0.3  # of 1 pu: a bus below this is dead
_RISES_S, _FALLS_S = 60.0, 600.0  # a level's time constants: a slow collapse must not become the usual
_MEAN_ANGLE_S = 2.0  # that of the mean that an angle swings about
_WORTH_A_LOOK = 0.6  # of an oscillation's threshold: a slow swing shows only in part against that mean
_ADOPTED_SAMPLES = NS // STEP_NS  # of an absurd but steady voltage, after which it is the level
_STEP, _NOTICED = 0.05, 0.01  # a sudden change of a voltage, and the least by which another PMU bears it out
_ABSURD = 1.5  # times its level: bad data, unless it stays for a second
_RESTORED = 1.08  # likewise, after a step that nothing else noticed: a transformer that read low is mended

# Rows of the state by channel: its newest magnitude and the one before, its usual level, the factor that
# undoes a failed transformer's error, its count of absurd samples, its angle, its frame's age in seconds,
# and its nominal frequency.
_SIZE, _BEFORE, _LEVEL, _GAIN, _ABSURD_FOR, _ANGLE, _AGE, _NOMINAL = range(8)
_V_PU, _SHARE, _OFF_HZ = range(3)


@dataclass(frozen=True)
class Samples:
    """NaN is unmeasured."""

    t_ns: Ints
    v_pu: Floats  # [sample, voltage]; 0 for a dead bus. With no bundle, the same as `share`
    share: Floats  # of the voltage's usual level
    off_hz: Floats  # from the nominal frequency
    angles_deg: Floats  # [sample, node], against the others' common movement


@kernel
def _is_witnessed(column: int, pmu_of: Ints, is_voltage: Flags, state: Floats) -> bool:
    """Whether anything else noticed a voltage's step, or nothing could have. Else its fuse has blown."""
    step, could = state[_SIZE, column] / state[_BEFORE, column], False
    for other in range(len(pmu_of)):
        change = state[_SIZE, other] / state[_BEFORE, other]
        if change == change and (pmu_of[other] == pmu_of[column]) != is_voltage[other]:
            could = True
            least = _NOTICED if is_voltage[other] else 3 * _NOTICED
            if abs(change - 1) > least and (is_voltage[other] or abs(change - step) > least):
                return True
    return not could


@kernel
def _sample_voltages(
    t: Ints,
    z: Phasors,
    freq: Floats,
    row: int,
    elapsed_s: float,
    channels: tuple[Ints, Flags, Floats],
    state: Floats,
    out: Floats,
) -> None:
    pmu_of, is_voltage, base = channels
    rows, fed = np.full(freq.shape[1], row), np.zeros(freq.shape[1], np.int64)  # 1: all currents are idle
    for column in range(len(pmu_of)):
        if is_voltage[column] and z[row, column] != z[row, column]:
            for earlier in range(row - 1, np.searchsorted(t, t[row] - _SLOW_PMU_NS) - 1, -1):
                if z[earlier, column] == z[earlier, column]:
                    rows[pmu_of[column]] = earlier
                    break
    for column in range(len(pmu_of)):
        size = magnitude(z[rows[pmu_of[column]], column])
        state[_BEFORE, column], state[_SIZE, column] = state[_SIZE, column], size if size > 0 else np.nan
        if not is_voltage[column]:
            fed[pmu_of[column]] |= 1 if size < IDLE_PU * base[column] else 2

    out[:] = np.nan
    for k, column in enumerate(np.flatnonzero(is_voltage)):  # type: ignore[assignment]
        pmu, size, level = pmu_of[column], state[_SIZE, column], state[_LEVEL, column]
        step, angle = size / state[_BEFORE, column], np.angle(z[rows[pmu], column])
        age_s = (t[row] - t[rows[pmu]]) / NS
        turned = (angle - state[_ANGLE, column] + np.pi) % (2 * np.pi) - np.pi
        off_hz = turned / (2 * np.pi * (elapsed_s - age_s + state[_AGE, column]))
        state[_ANGLE, column], state[_AGE, column] = angle, age_s
        if size != size:
            continue
        if fed[pmu] == 1 or size < _LIVE * (base[column] if base[column] > 0 else level):
            out[_V_PU, k] = out[_SHARE, k] = 0.0
            continue
        is_absurd = not size <= _ABSURD * level or (
            size > _RESTORED * level
            and (
                state[_ABSURD_FOR, column] > 0
                or (step > 1 + _STEP and not _is_witnessed(column, pmu_of, is_voltage, state))
            )
        )
        state[_ABSURD_FOR, column] = state[_ABSURD_FOR, column] + 1 if is_absurd else 0
        if state[_ABSURD_FOR, column]:
            if not (
                abs(step - 1) < _STEP and (level != level or state[_ABSURD_FOR, column] > _ADOPTED_SAMPLES)
            ):
                continue
            level, state[_ABSURD_FOR, column] = size, 0
        if size > (1 - _STEP) * level:
            state[_GAIN, column] = 1.0
        elif abs(step - 1) > _STEP and not _is_witnessed(column, pmu_of, is_voltage, state):
            state[_GAIN, column] = max(state[_GAIN, column] / step, 1.0) if step < _ABSURD else level / size
        size *= state[_GAIN, column]
        if size > (1 - _STEP) * level:
            level += (size - level) * min(elapsed_s, 1.0) / (_RISES_S if size > level else _FALLS_S)
        state[_LEVEL, column] = level
        out[_V_PU, k], out[_SHARE, k] = size / (base[column] if base[column] > 0 else level), size / level
        if 40 < freq[rows[pmu], pmu] < 70:
            state[_NOMINAL, column] = 50.0 if freq[rows[pmu], pmu] < 55 else 60.0
            out[_OFF_HZ, k] = freq[rows[pmu], pmu] - state[_NOMINAL, column]
        elif abs(step - 1) < _STEP and abs(off_hz) < np.inf:
            out[_OFF_HZ, k] = off_hz


@kernel
def _sample(
    t: Ints,
    z: Phasors,
    freq: Floats,
    channels: tuple[Ints, Flags, Floats],
    nodes: tuple[Ints, Phasors, Floats, int],
    limits: Floats,
    memory: tuple[Floats, Phasors, Floats, Ints, Floats],
    record: tuple[Ints, Floats, Floats, Flags],
    count: int,
) -> int:
    """Add a sample for the first frame of each tenth of a second. Gives the new count."""
    state, bearings, turned, clocks, mean = memory
    times, voltages, angles, abnormal = record
    low_pu, drop, band_hz, swing_deg = limits
    places = np.cumsum(channels[1]) - 1  # of each channel among the voltages
    while count < len(times):
        last_ns = times[count - 1] if count else t[0] - STEP_NS
        row = np.searchsorted(t, ((last_ns + _STAMP_SLACK_NS) // STEP_NS + 1) * STEP_NS - _STAMP_SLACK_NS)
        if row == len(t):
            break
        now_ns, elapsed_s, out = t[row], (t[row] - last_ns) / NS, voltages[count]
        _sample_voltages(t, z, freq, row, elapsed_s, channels, state, out)
        measure_directions(now_ns, z[row], nodes[0], nodes[1], nodes[2], nodes[3], bearings, clocks)
        add_turns(now_ns, 1.0, 3 * STEP_NS // 2, bearings, turned, clocks)
        lowest, highest = np.inf, -np.inf
        for node in range(len(turned)):
            angles[count, node] = np.nan
            # The bus of a unit that is cut off turns with it, and says nothing of the grid.
            is_dead = node >= nodes[3] and out[_V_PU, places[nodes[0][node, 0, 0]]] == 0
            if clocks[SEEN, node] == clocks[TRACKED, node] == now_ns and not is_dead:
                angles[count, node] = np.degrees(turned[node])
                away = angles[count, node] - mean[node]
                mean[node] += away * min(elapsed_s / _MEAN_ANGLE_S, 1.0)
                lowest, highest = min(lowest, away), max(highest, away)
        abnormal[count] = highest - lowest > _WORTH_A_LOOK * swing_deg
        for k in range(out.shape[1]):
            low = 0 < out[_V_PU, k] < low_pu and out[_SHARE, k] < 1 - drop
            abnormal[count] |= low or abs(out[_OFF_HZ, k]) > band_hz
        times[count] = now_ns
        count += 1
    return count


class Trends:
    """Samples whatever the ring has gained. Readers ask by time, so how rows were chunked changes nothing."""

    def __init__(self, ring: Ring, placement: Placement | None, limits: HazardLimits) -> None:
        self._ring, self._placement, self.limits = ring, placement, limits
        self._count, self._due_ns, self._layout = 0, 0, Layout(())
        self.newest_ns = 0  # of the samples
        self.nodes = angle_measurements(placement) if placement else bus_angle_measurements(self._layout)
        self._state, self._angle_state = np.zeros((8, 0)), self.nodes.blank_state()
        self._mean_deg = np.zeros(len(self.nodes.bus))
        self._t_ns, self._abnormal = np.zeros(KEPT + _SPARE, np.int64), np.zeros(KEPT + _SPARE, bool)
        self._voltages = np.zeros((KEPT + _SPARE, 3, 0), np.float32)
        self._angles = np.zeros((KEPT + _SPARE, len(self.nodes.bus)))
        self._adopt(ring.layout)

    @property
    def nominal_hz(self) -> Floats:
        """By voltage; NaN where neither a bundle nor the PMU says."""
        known = self._placement.case.nominal_hz if self._placement else self._state[_NOMINAL, self.columns]
        return np.broadcast_to(known, len(self.columns))

    @property
    def usual_volts(self) -> Floats:
        """Each channel's usual level; NaN for currents, and for voltages not yet live or far above it."""
        level, absurd_for = self._state[[_LEVEL, _ABSURD_FOR]]
        return widened(np.where(absurd_for > 0, np.nan, level), len(self._ring.layout.channels))

    def update(self) -> None:
        ring = self._ring
        if ring.newest_ns < self._due_ns:
            return
        if ring.layout is not self._layout:
            self._adopt(ring.layout)
        record = (self._t_ns, self._voltages, self._angles, self._abnormal)
        rows = ring.between(self._due_ns - _SLOW_PMU_NS, ring.newest_ns)
        if self._count + len(rows) > KEPT + _SPARE and self._count > KEPT:
            for array in record:
                array[:KEPT] = array[self._count - KEPT : self._count]
            self._count = KEPT
        nodes = (self.nodes.columns, self.nodes.weights, self.nodes.per_unit, self.nodes.machines)
        memory = (self._state, *self._angle_state, self._mean_deg)
        limits = self.limits
        marks = np.array(
            [limits.low_voltage_pu, limits.low_voltage_drop, limits.frequency_hz, limits.oscillation_deg],
            float,
        )
        given = (rows.t_ns, rows.phasors, rows.freq, self._channels, nodes, marks)
        self._count = _sample(*given, memory, record, self._count)
        self.newest_ns = self._t_ns.item(self._count - 1)
        steps = (self.newest_ns + _STAMP_SLACK_NS) // STEP_NS
        self._due_ns = (steps + 1) * STEP_NS - _STAMP_SLACK_NS

    def first_after(self, t_ns: int, abnormal_only: bool) -> int | None:
        """The time of the next sample, or of the next with anything abnormal in it, if that has come."""
        if t_ns >= self.newest_ns:
            return None
        first = int(self._t_ns[: self._count].searchsorted(t_ns, "right"))
        if abnormal_only:
            first += int(self._abnormal[first : self._count].argmax())
        return self._t_ns.item(first) if self._abnormal[first] or not abnormal_only else None

    def between(self, first_ns: int, last_ns: int) -> Samples:
        """From the last sample at or before `first_ns`, if there is one."""
        start, stop = self._t_ns[: self._count].searchsorted([first_ns + _STAMP_SLACK_NS, last_ns], "right")
        rows = slice(max(start - 1, stop - KEPT, 0), stop)
        voltages = self._voltages[rows]
        return Samples(
            self._t_ns[rows],
            voltages[:, _V_PU],
            voltages[:, _SHARE],
            voltages[:, _OFF_HZ],
            self._angles[rows],
        )

    def _adopt(self, layout: Layout) -> None:
        """A ring's new channels go after the others, so what is known of those stays in place."""
        self._layout, self.columns = layout, np.flatnonzero(layout.is_voltage)
        base = self._placement.base if self._placement else np.full(len(layout.channels), np.nan)
        self._channels = (layout.pmu_of, layout.is_voltage, base)
        self._state = widened(self._state, len(base))
        self._state[_ABSURD_FOR] = np.nan_to_num(self._state[_ABSURD_FOR])
        self._voltages = widened(self._voltages, len(self.columns))
        if not self._placement:
            self.nodes = bus_angle_measurements(layout)
            count, (bearings, turned, clocks) = len(self.nodes.bus), self._angle_state
            self._angle_state = (
                widened(bearings, count, 0),
                widened(turned, count, 0),
                widened(clocks, count, 0),
            )
            self._mean_deg, self._angles = widened(self._mean_deg, count, 0), widened(self._angles, count)


def median_of(values: Floats) -> float:
    """Of those that were measured; NaN if none was."""
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) else np.nan


def means_by_time(t_ns: Ints, values: Floats, span_ns: int, count: int) -> Floats:
    """[span, column]: the mean of the measured values in each of the last `count` spans, the oldest first."""
    ages = (t_ns[-1] - t_ns + STEP_NS // 10) // span_ns
    members, known = (ages == np.arange(count)[::-1, None]).astype(float), np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return np.asarray(members @ np.where(known, values, 0) / (members @ known))
