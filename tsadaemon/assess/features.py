"""What the networks see of the window after clearing. Training and serving both come through here.

Each quantity is smoothed onto a few fixed instants by a local parabola through whichever frames arrived,
so the frame rate and lost frames change only its noise. Angles are taken against the machines' mean
angle, which leaves nothing of the PMUs' reference or of its rotation.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors, kernel
from tsadaemon.assess.pseudo_measurements import OPEN_PU, PseudoMeasurements
from tsadaemon.grid.engine.dynamics import dynamics_of
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.scenarios import own_point

_STEP_S = 0.025  # between instants, and the width of the smoothing
_STAMP_SLACK_S = 1e-6
_LATEST_END_S = 0.05  # how long after `window_s` a frame may still close the window
_CURVATURE_RIDGE = 1e-3  # makes the parabola through two frames a line
_BUS_WEIGHT = 1e-3  # in the mean angle, against a machine's inertia: it counts only where none is seen

_BUS = ("voltage", "voltage angle", "unseen")
_BRANCH = ("active power", "reactive power", "in service")
MACHINE_QUANTITIES = (
    *("rotor angle", "speed", "acceleration", "EMF", "EMF slope", "EMF curvature"),
    *("active power", "active power slope", "reactive power", "reactive power slope", "unseen"),
)
# How an inverter recovers from a dip varies with its maker, whatever its file says, so no slope is used.
_INVERTER = ("active power", "reactive power", "unseen")
_PER_BUS, _PER_BRANCH, _PER_MACHINE = len(_BUS), len(_BRANCH), len(MACHINE_QUANTITIES)


@dataclass(frozen=True)
class Channel:
    element: str  # like `bus 16`, `branch 16-17` or `machine 38`
    quantity: str
    buses: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.element}: {self.quantity}"


class Features:
    """Without `flows`, branches and loads have no channels, which saves most of the work."""

    def __init__(self, placement: Placement, window_s: float, flows: bool = True) -> None:
        self.case = case = placement.case
        self.window_s, self.columns = window_s, len(placement.base)
        count = max(round(window_s / _STEP_S), 1)
        self.instants_s = np.arange(1, count + 1) * window_s / count
        self._pseudo_measurements = PseudoMeasurements(placement)
        self._ends = case.ends[: None if flows else 0]
        self._loads = np.setdiff1d(np.flatnonzero(case.load), case.machine_buses)[: None if flows else 0]
        first_branch = _PER_BUS * len(case.bus_numbers)
        first_machine = first_branch + _PER_BRANCH * len(self._ends)
        first_load = first_machine + _PER_MACHINE * len(case.machines)
        self.width = first_load + len(self._loads)
        # [element, quantity]: the index of each channel.
        self.bus_channels = np.arange(first_branch).reshape(-1, _PER_BUS)
        self.machine_channels = np.arange(first_machine, first_load).reshape(-1, _PER_MACHINE)
        self._unused = self.machine_channels[~case.has_rotor][
            :, ~np.isin(MACHINE_QUANTITIES, _INVERTER)
        ].ravel()
        stored_angle = np.angle(own_point(case).voltage[0])
        dynamics, flat = dynamics_of(case), np.ones((1, len(case.machines)), complex)
        self._grid = (
            self._ends,
            case.machine_buses,
            case.has_rotor / dynamics.start(flat, flat * dynamics.ratings).admittance[0],
            self._loads,
            np.r_[stored_angle, stored_angle[case.machine_buses]],
            _BUS_WEIGHT + np.r_[np.zeros(len(stored_angle)), dynamics.inertia],
            1 / case.nominal_hz,
        )

    @cached_property
    def channels(self) -> list[Channel]:
        case, numbers = self.case, self.case.bus_numbers.tolist()
        machine_buses = [numbers[machine.bus] for machine in case.machines]
        elements = [(f"bus {number}", _BUS, (number,)) for number in numbers]
        branches = [
            (f"branch {case.branch_name(k)}", _BRANCH, case.branch_buses(k)) for k in range(len(self._ends))
        ]
        machines = [
            (f"{'machine' if has_rotor else 'inverter'} {name}", MACHINE_QUANTITIES, (bus,))
            for bus, name, has_rotor in zip(machine_buses, case.machine_names, case.has_rotor, strict=True)
        ]
        loads = [(f"load {numbers[bus]}", ("conductance",), (numbers[bus],)) for bus in self._loads]
        return [
            Channel(element, quantity, buses)
            for group in (elements, branches, machines, loads)
            for element, quantities, buses in group
            for quantity in quantities
        ]

    def __call__(self, t_s: Floats, phasors_pu: Phasors) -> Floats:
        """[event, instant, channel], NaN where unseen, from [event, row] times and [event, row, column].

        Times are seconds after clearing, rising, and NaN for a row to pass over. Only the window is read.
        """
        if phasors_pu.shape != (*t_s.shape, self.columns):
            raise ValueError(f"phasors of shape {phasors_pu.shape} are not in the placement's layout")
        t_s = np.ascontiguousarray(t_s, np.float64)
        used = _window(t_s, self.window_s)
        slots = self._pseudo_measurements(used, np.ascontiguousarray(phasors_pu, np.complex64))
        features = np.empty((len(t_s), len(self.instants_s), self.width), np.float32)
        _describe(t_s, used, slots, self.instants_s, *self._grid, features)
        features[..., self._unused] = np.nan
        return features

    def blind(self, features: Floats) -> Flags:
        """The events in which no bus was seen."""
        return np.asarray(features[:, 0, self.bus_channels[:, -1]].all(axis=1))


@kernel
def _window(t_s: Floats, window_s: float) -> Flags:
    """The rows from clearing to the first at or after `window_s`."""
    used = np.zeros(t_s.shape, np.bool_)
    for event in range(len(t_s)):
        for row, t in enumerate(t_s[event]):
            used[event, row] = 0 <= t <= window_s + _LATEST_END_S
            if t >= window_s - _STAMP_SLACK_S:
                break
    return used


@kernel
def _describe(
    t_s: Floats,
    used: Flags,
    slots: Phasors,
    instants_s: Floats,
    ends: Ints,
    machine_buses: Ints,
    impedance: Phasors,
    loads: Ints,
    stored_angle: Floats,
    weight: Floats,
    cycle_s: float,
    features: Floats,
) -> None:
    machines, branches, instants = len(machine_buses), len(ends), len(instants_s)
    buses = len(weight) - machines
    first_branch = _PER_BUS * buses
    first_machine = first_branch + _PER_BRANCH * branches
    first_load = first_machine + _PER_MACHINE * machines
    # Rows of `series`: the angles of buses and machines, then the rest in the order of `features`.
    voltage, flow = buses + machines, 2 * buses + machines
    output = flow + 3 * branches
    load = output + 3 * machines
    fitted = np.empty((instants, 3, load + len(loads)))
    drawn = np.empty(buses)
    for event in range(len(t_s)):
        rows = np.flatnonzero(used[event])
        series = np.full((len(rows), load + len(loads)), np.nan)
        for k, row in enumerate(rows):
            known, now = slots[event, row], series[k]
            # Within a cycle of clearing the PMU's filter still blends in the fault; only a flux is spared.
            settled = t_s[event, row] >= cycle_s
            for machine in range(machines):
                terminal, current = known[machine_buses[machine]], known[len(known) - machines + machine]
                emf = terminal + impedance[machine] * current
                now[buses + machine] = np.arctan2(emf.imag, emf.real)
                now[output + 3 * machine] = np.sqrt(emf.real**2 + emf.imag**2)
                if settled:
                    power = emf * current.conjugate()
                    now[output + 3 * machine + 1], now[output + 3 * machine + 2] = power.real, power.imag
            if not settled:
                continue
            for bus in range(buses):
                now[bus] = np.arctan2(known[bus].imag, known[bus].real)
                now[voltage + bus] = np.sqrt(known[bus].real ** 2 + known[bus].imag ** 2)
            drawn[:] = 0
            for branch in range(branches):
                start, end = ends[branch, 0], ends[branch, 1]
                current = known[buses + 2 * branch]
                power = known[start] * current.conjugate()
                drawn[start] -= power.real
                drawn[end] -= (known[end] * known[buses + 2 * branch + 1].conjugate()).real
                at, squared = flow + 3 * branch, current.real**2 + current.imag**2
                if squared < OPEN_PU**2:
                    now[at], now[at + 1], now[at + 2] = 0, 0, -1
                elif not np.isnan(squared):
                    now[at], now[at + 1], now[at + 2] = power.real, power.imag, 1
            for index, bus in enumerate(loads):
                now[load + index] = drawn[bus] / (now[voltage + bus] ** 2 + 0.01)
        _unwrap(series, voltage)
        _smooth(t_s[event][rows], series, instants_s, fitted)
        _against_mean(fitted, stored_angle, weight)
        for instant in range(instants):
            out, fit = features[event, instant], fitted[instant]
            for bus in range(buses):
                at = _PER_BUS * bus
                out[at], out[at + 1], out[at + 2] = fit[0, voltage + bus], fit[0, bus], np.isnan(fit[0, bus])
            for index in range(3 * branches):
                value = fit[0, flow + index]
                out[first_branch + index] = 0 if index % 3 == 2 and np.isnan(value) else value
            for machine in range(machines):
                at, emf_at = first_machine + _PER_MACHINE * machine, output + 3 * machine
                for order in range(3):
                    out[at + order], out[at + 3 + order] = fit[order, buses + machine], fit[order, emf_at]
                for order in range(2):
                    out[at + 6 + order], out[at + 8 + order] = fit[order, emf_at + 1], fit[order, emf_at + 2]
                out[at + 10] = np.isnan(fit[0, buses + machine])
            for index in range(len(loads)):
                out[first_load + index] = fit[0, load + index]


@kernel
def _wrapped(angle: float) -> float:
    return float(angle - 2 * np.pi * np.rint(angle / (2 * np.pi)))


@kernel
def _unwrap(series: Floats, angles: int) -> None:
    for column in range(angles):
        last = np.nan
        for row in range(len(series)):
            if not np.isnan(series[row, column]):
                if not np.isnan(last):
                    series[row, column] = last + _wrapped(series[row, column] - last)
                last = series[row, column]


@kernel
def _smooth(t_s: Floats, series: Floats, instants_s: Floats, fitted: Floats) -> None:
    """Fills [instant, value | slope | curvature, column] from [row, column]; NaN with under two rows."""
    rows, columns = series.shape
    present = (series == series).astype(np.float64)
    values = np.where(series == series, series, 0.0)
    count = present.sum(axis=0)
    sums = np.empty((8, columns))
    for instant in range(len(instants_s)):
        sums[:] = 0
        for row in range(rows):
            x = (t_s[row] - instants_s[instant]) / _STEP_S
            # Heavy tails keep the fit well posed where only distant frames arrived.
            term = 1 / (1 + x * x / 4) ** 2
            for power in range(5):
                for column in range(columns):
                    sums[power, column] += term * present[row, column]
                if power < 3:
                    for column in range(columns):
                        sums[5 + power, column] += term * values[row, column]
                term *= x
        for column in range(columns):
            s0, s1, s2, s3 = sums[0, column], sums[1, column], sums[2, column], sums[3, column]
            s4 = sums[4, column] + _CURVATURE_RIDGE
            y0, y1, y2 = sums[5, column], sums[6, column], sums[7, column]
            # The normal equations, by their cofactors.
            c00, c01, c02 = s2 * s4 - s3 * s3, s2 * s3 - s1 * s4, s1 * s3 - s2 * s2
            c11, c12, c22 = s0 * s4 - s2 * s2, s1 * s2 - s0 * s3, s0 * s2 - s1 * s1
            scale = 1 / (s0 * c00 + s1 * c01 + s2 * c02) if count[column] >= 2 else np.nan
            fitted[instant, 0, column] = (c00 * y0 + c01 * y1 + c02 * y2) * scale
            fitted[instant, 1, column] = (c01 * y0 + c11 * y1 + c12 * y2) * scale / _STEP_S
            fitted[instant, 2, column] = (c02 * y0 + c12 * y1 + c22 * y2) * scale * 2 / _STEP_S**2


@kernel
def _against_mean(fitted: Floats, stored_angle: Floats, weight: Floats) -> None:
    """Turn the leading columns, which are angles, into departures from their stored values and their mean."""
    seen = np.flatnonzero(~np.isnan(fitted[0, 0, : len(weight)]))
    total, direction = 0.0, 0j
    for column in seen:
        total += weight[column]
        direction += weight[column] * np.exp(1j * (fitted[0, 0, column] - stored_angle[column]))
    reference = np.angle(direction)
    for column in seen:
        first = fitted[0, 0, column]
        shift = _wrapped(first - stored_angle[column] - reference) - first
        for instant in range(len(fitted)):
            fitted[instant, 0, column] += shift
    for instant in range(len(fitted)):
        for order in range(3):
            mean = 0.0
            for column in seen:
                mean += weight[column] * fitted[instant, order, column] / total
            for column in seen:
                fitted[instant, order, column] -= mean
