"""What the PMUs saw at each plant's terminals during an event, ready to be played back.

A plant has a record if a PMU measures it there, or at the far side of its step-up transformer. Nothing is
estimated from further away, so that no error of the network's model is laid at a plant's door.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors
from tsadaemon.estimation.quiet_phasors import quiet_phasors
from tsadaemon.frames.recording import MISSING, NS, Recording
from tsadaemon.grid.case import Case
from tsadaemon.grid.placement import MACHINE_CURRENT, VOLTAGE, Placement

MOST_PLANTS = 40  # of more, those that the event moved most
_LONGEST_NS, _BEFORE_NS, _SETTLING_NS = 8 * NS, NS // 20, NS // 8
_LONGEST_GAP_S, _LEAST_S = 0.11, 0.3
_IDLE_PU = 0.02  # of its rating
_SUDDEN_PU, _SUDDEN_OVER_NOISE = 0.01, 3.0  # a voltage's second difference at a switching
_VOLTAGE_JUMP_PU, _JUMP_OVER_NOISE, _CURRENT_JUMP_PU = 0.02, 6.0, 0.2
_OUT_OF_STEP_RAD_S = 2 * np.pi * 3.0


@dataclass(frozen=True)
class TerminalRecords:
    """Row 0 is the steady state. Phasors are [row, plant], per unit on the system base."""

    case: Case  # with these plants alone
    machines: Ints  # their places in the whole case
    t_ns: Ints
    voltages: Phasors  # with gaps bridged
    currents: Phasors
    is_sudden: Flags  # [row]: near a switching, which the PMUs' filter blurs
    is_usable: Flags  # [row, plant]

    @property
    def t_s(self) -> Floats:
        return np.asarray((self.t_ns - self.t_ns[0]) / NS)


@np.errstate(invalid="ignore")
def terminal_records(
    placement: Placement,
    recording: Recording,
    start_ns: int,
    last_switching_ns: int,
    distrusted: Collection[str] = (),
) -> TerminalRecords | None:
    """From just before `start_ns`, leaving out the `distrusted` PMUs. None if no plant has a record."""
    case, quiet = placement.case, quiet_phasors(recording, placement, start_ns - _BEFORE_NS)
    first, last = recording.t_ns.searchsorted([quiet.origin_ns + NS // 1000, start_ns + _LONGEST_NS])
    rows = recording[first:last]
    if len(rows) < 3:
        return None
    phasors = quiet.steadied(rows, placement)[1]
    phasors[1:][rows.phasors[1:] == rows.phasors[:-1]] = MISSING  # a value that is held
    phasors = np.vstack([quiet.phasors, phasors])
    phasors[:, np.isin(placement.layout.pmus, list(distrusted))[placement.layout.pmu_of]] = MISSING
    t_ns = np.r_[quiet.origin_ns, rows.t_ns]
    t_s = (t_ns - t_ns[0]) / NS

    found = [_at_terminals(placement, phasors, machine) for machine in range(len(case.machines))]
    voltages, currents = np.stack(found, axis=-1)
    ratings = np.array([machine.rating for machine in case.machines])
    loading = abs(currents) / ratings
    came = ~np.isnan(voltages + currents)
    chosen = np.flatnonzero(came[0] & (loading[0] > _IDLE_PU) & (abs(voltages[0]) > 0.5))
    if not len(chosen):
        return None
    moved = np.fmax.reduce(abs(abs(voltages[:, chosen]) - abs(voltages[0, chosen])))
    chosen = np.sort(chosen[np.argsort(-moved)[:MOST_PLANTS]])
    came, currents = came[:, chosen], currents[:, chosen]
    voltages = np.column_stack([_bridged(t_s, voltages[:, m], came[:, k]) for k, m in enumerate(chosen)])

    bends = _bends(t_s, voltages)
    is_sudden = _sudden(bends)
    has_ended = _has_ended(t_s, voltages, loading[:, chosen], came, is_sudden)
    is_late = t_ns > last_switching_ns + _SETTLING_NS
    has_ended |= _has_jumped(bends, currents / ratings[chosen], voltages, came, is_late)
    is_usable = came & ~is_sudden[:, None] & ~has_ended
    is_usable[0] = False
    keep = (is_usable * t_s[:, None]).max(axis=0) > _LEAST_S
    keep &= is_usable.sum(axis=0) > 10
    if not keep.any():
        return None
    machines, until = chosen[keep], np.flatnonzero(is_usable[:, keep].any(axis=1))[-1] + 1
    return TerminalRecords(
        replace(case, machines=tuple(case.machines[m] for m in machines)),
        machines,
        t_ns[:until],
        voltages[:until, keep],
        np.nan_to_num(currents[:until, keep]),
        is_sudden[:until],
        is_usable[:until, keep],
    )


def _at_terminals(placement: Placement, phasors: Phasors, machine: int) -> Phasors:
    """[(voltage, current), row], from one PMU throughout: a change of instrument would look like a step."""
    case, bus = placement.case, placement.case.machine_buses[machine]

    def column(kind: int, element: int) -> Phasors:
        found = np.flatnonzero((placement.kind == kind) & (placement.element == element))
        return phasors[:, found[0]] if len(found) else np.full(len(phasors), MISSING)

    own = np.array([column(VOLTAGE, bus), column(MACHINE_CURRENT, machine)])
    is_alone = len(case.links[bus]) == 1 and not case.load[bus] and (case.machine_buses == bus).sum() == 1
    if not (is_alone and np.isnan(own[:, 0]).any()):
        return own
    far, branch = case.links[bus][0]
    end = int(case.ends[branch, 1] == far)
    if (channel := placement.branch_columns[branch, end]) < 0:
        return own
    y, far_voltage = case.admittances[branch], column(VOLTAGE, far)
    voltage = (phasors[:, channel] - y[end, end] * far_voltage) / y[end, 1 - end]
    return np.array(
        [voltage, y[1 - end, end] * far_voltage + (y[1 - end, 1 - end] + case.shunt[bus]) * voltage]
    )


def _bridged(t_s: Floats, voltage: Phasors, came: Flags) -> Phasors:
    size, angle = abs(voltage[came]), np.unwrap(np.angle(voltage[came]))
    return np.asarray(np.interp(t_s, t_s[came], size) * np.exp(1j * np.interp(t_s, t_s[came], angle)))


def _bends(t_s: Floats, voltages: Phasors) -> Floats:
    """The second difference of each voltage's logarithm, in which steady turning does not count."""
    logs = np.log(abs(voltages).clip(0.05)) + 1j * np.unwrap(np.angle(voltages), axis=0)
    bends = abs(np.diff(np.diff(logs, axis=0) / np.diff(t_s)[:, None], axis=0)) * np.median(np.diff(t_s))
    return np.pad(bends, ((1, 1), (0, 0)))


def _sudden(bends: Floats) -> Flags:
    """The rows at which some voltage bends sharply, and their neighbours."""
    sharpest = bends.max(axis=1)
    is_sharp = sharpest > max(_SUDDEN_PU, _SUDDEN_OVER_NOISE * np.median(sharpest))
    return np.asarray(np.convolve(is_sharp, [1, 1, 1], "same") > 0)


def _has_jumped(bends: Floats, currents: Phasors, voltages: Phasors, came: Flags, is_late: Flags) -> Flags:
    """A jump that no switching explains is bad data or a clock's step, and ends a record."""
    latest = np.maximum.accumulate(np.where(came, np.arange(len(came))[:, None], 0))
    held = np.take_along_axis(currents * np.exp(-1j * np.angle(voltages)), latest, axis=0)
    jumps = abs(np.diff(held, axis=0, prepend=held[:1])) > _CURRENT_JUMP_PU
    jumps |= bends > np.maximum(_VOLTAGE_JUMP_PU, _JUMP_OVER_NOISE * np.median(bends, axis=0))
    return np.logical_or.accumulate(jumps & is_late[:, None])


def _has_ended(t_s: Floats, voltages: Phasors, loading: Floats, came: Flags, is_sudden: Flags) -> Flags:
    """A record ends at a long gap, where the plant trips, and where it runs out of step."""
    heard_s = np.maximum.accumulate(np.where(came, t_s[:, None], 0))
    is_lost = t_s[:, None] - np.vstack([heard_s[:1], heard_s[:-1]]) > _LONGEST_GAP_S
    has_tripped = ~np.logical_or.accumulate((loading > _IDLE_PU)[::-1])[::-1]
    turning = abs(np.gradient(np.unwrap(np.angle(voltages), axis=0), t_s, axis=0))
    is_out_of_step = (turning > _OUT_OF_STEP_RAD_S) & ~is_sudden[:, None]
    return np.logical_or.accumulate(is_lost | has_tripped | is_out_of_step)
